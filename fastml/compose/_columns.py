"""A transformer for each group of columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fastml._core.composite import (
    Named,
    default_names,
    named_list,
)
from fastml._core.estimator import clone
from fastml._core.parameters import Real
from fastml._core.picking import pick_columns
from fastml._core.side_by_side import PART, NameStyle, SideBySide
from fastml._core.slicing import selectable, take_columns
from fastml._core.steps import reads_tables


class ColumnTransformer(SideBySide):
    """Transform groups of columns separately, and put the results side by side.

    Parameters
    ----------
    transformers : list of (name, transformer, columns)
        A transformer may also be "drop" or "passthrough". Columns are names, positions, a slice, a
        mask, or a function of X that returns those. One bare name or position passes a 1-D column.
    remainder : "drop", "passthrough" or a transformer, default="drop"
        What becomes of the other columns. Dropped ones are never read, and may later be absent.
    sparse_threshold : float, default=0.3
        The output is sparse if some part is, all are numbers, and less than this share is stored.
    {shared}

    Attributes
    ----------
    transformers_ : list of (name, fitted transformer, columns)
        The remainder is last, if there are columns left for it.
    named_transformers_ : dict
    output_indices_ : dict
        The slice of the output columns that each part makes.
    sparse_output_ : bool
    """

    _rules = {
        **SideBySide._rules,
        "transformers": named_list(3, "(name, transformer, columns) triples"),
        "remainder": PART,
        "sparse_threshold": Real(0, 1),
    }
    _reads_tables = True
    _list_name = "transformers"

    transformers: Sequence[tuple[str, Any, Any]]
    remainder: Any
    transformers_: list[tuple[str, Any, Any]]

    def __init__(
        self,
        transformers: Sequence[tuple[str, Any, Any]],
        *,
        remainder: Any = "drop",
        sparse_threshold: float = 0.3,
        n_jobs: int | None = None,
        transformer_weights: dict[str, float] | None = None,
        verbose: bool = False,
        verbose_feature_names_out: NameStyle = True,
    ) -> None:
        self._keep_params(locals())

    @property
    def named_transformers_(self) -> Named:
        return Named((name, part) for name, part, _ in self.transformers_)

    def __getitem__(self, name: str) -> Any:
        return self.named_transformers_[name]

    @property
    def _fitted_parts(self) -> Sequence[Any]:
        return getattr(self, "transformers_", [])

    def _plan(self, X: Any) -> None:
        schema = self.schema_
        entries = [
            (name, part, key(X) if callable(key) else key) for name, part, key in self.transformers
        ]
        positions = [pick_columns(key, schema, "A selection") for *_, key in entries]
        if rest := sorted(set(range(schema.n_columns)).difference(*positions)):
            by_name = any(isinstance(item, str) for *_, key in entries for item in np.ravel(key))
            key = [schema.columns[j].name for j in rest] if by_name else rest
            entries.append(("remainder", self.remainder, key))
            positions.append(rest)
        self.transformers_ = [(name, clone(part, safe=False), key) for name, part, key in entries]
        self.output_indices_ = dict.fromkeys([*self.named_transformers_, "remainder"], slice(0, 0))
        self._positions = {
            place: chosen
            for place, chosen in enumerate(positions)
            if chosen and entries[place][1] != "drop"
        }

    def _opened(self, X: Any) -> Any:
        return selectable(X)

    def _input_of(self, place: int, X: Any, positions: list[int]) -> Any:
        _, part, key = self.transformers_[place]
        if isinstance(part, str):
            return take_columns(X, positions, False, True)
        return take_columns(X, positions, np.isscalar(key), reads_tables(part))

    def _check_state(self) -> None:
        super()._check_state()
        if not all(0 <= place < len(self.transformers_) for place in self._positions):
            raise self._damaged("see transformers_")


def make_column_transformer(
    *transformers: tuple[Any, Any],
    remainder: Any = "drop",
    sparse_threshold: float = 0.3,
    n_jobs: int | None = None,
    verbose: bool = False,
    verbose_feature_names_out: NameStyle = True,
) -> ColumnTransformer:
    """Return a `ColumnTransformer` of (transformer, columns) pairs, named after their classes."""
    names = default_names([part for part, _ in transformers])
    return ColumnTransformer(
        [(name, part, key) for name, (part, key) in zip(names, transformers, strict=True)],
        remainder=remainder,
        sparse_threshold=sparse_threshold,
        n_jobs=n_jobs,
        verbose=verbose,
        verbose_feature_names_out=verbose_feature_names_out,
    )
