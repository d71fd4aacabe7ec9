"""The candidates of a search."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np

from fastml._core.random import RandomState, draw_seeds

Grid = Mapping[str, Any] | Sequence[Mapping[str, Any]]


class ParameterGrid(Sequence[dict[str, Any]]):
    """Every combination of some parameters' values, from one dict of lists or several.

    Examples
    --------
    >>> list(ParameterGrid({"b": [1, 2], "a": [True]}))
    [{'a': True, 'b': 1}, {'a': True, 'b': 2}]
    """

    def __init__(self, param_grid: Grid) -> None:
        self.param_grid = read_grids(param_grid, allow_distributions=False)

    def __iter__(self) -> Iterator[dict[str, Any]]:
        for grid in self.param_grid:
            yield from (dict(zip(grid, values, strict=True)) for values in product(*grid.values()))

    def __len__(self) -> int:
        return sum(map(_size, self.param_grid))

    def __getitem__(self, index: Any) -> Any:
        index = range(len(self))[index]
        for grid in self.param_grid:
            if index < (size := _size(grid)):
                places = np.unravel_index(index, list(map(len, grid.values()))) if grid else ()
                return {name: grid[name][place] for name, place in zip(grid, places, strict=True)}
            index -= size
        raise IndexError(index)


class ParameterSampler:
    """`n_iter` random candidates, from lists of values or distributions with an `rvs` method.

    If all are lists, no candidate is drawn twice, so there may be fewer than `n_iter`.
    """

    def __init__(
        self, param_distributions: Grid, n_iter: int, *, random_state: RandomState = None
    ) -> None:
        self.param_distributions = read_grids(param_distributions, allow_distributions=True)
        self.n_iter, self.random_state = n_iter, random_state

    def __iter__(self) -> Iterator[dict[str, Any]]:
        grids = self.param_distributions
        generator = np.random.default_rng(draw_seeds(self.random_state, 1))
        if self._is_finite:
            every = ParameterGrid(grids)
            yield from (every[i] for i in generator.choice(len(every), len(self), replace=False))
            return

        def draw(values: Any) -> Any:
            if hasattr(values, "rvs"):
                return values.rvs(random_state=generator)
            return values[generator.integers(len(values))]

        for _ in range(self.n_iter):
            yield {name: draw(values) for name, values in draw(grids).items()}

    def __len__(self) -> int:
        if not self._is_finite:
            return self.n_iter
        return min(self.n_iter, sum(map(_size, self.param_distributions)))

    @property
    def _is_finite(self) -> bool:
        return not any(hasattr(v, "rvs") for g in self.param_distributions for v in g.values())


def read_grids(grids: Grid, *, allow_distributions: bool) -> list[dict[str, Any]]:
    """Return a list of dicts, each with its names sorted."""
    listed = [grids] if isinstance(grids, Mapping) else grids
    if not (
        isinstance(listed, Sequence) and listed and all(isinstance(g, Mapping) for g in listed)
    ):
        raise TypeError(f"The parameter grid must be a dict or a list of dicts; got {grids!r}.")
    for name, values in (item for grid in listed for item in grid.items()):
        is_list = isinstance(values, Sequence | np.ndarray) and not isinstance(values, str)
        if not (len(values) if is_list else allow_distributions and hasattr(values, "rvs")):
            raise ValueError(
                f"The values of {name!r} must be a list of at least one; got {values!r}. "
                "Wrap a single value in a list."
            )
    return [{name: grid[name] for name in sorted(grid)} for grid in listed]


def _size(grid: Mapping[str, Any]) -> int:
    return math.prod(map(len, grid.values()))
