"""Synthetic minority oversampling (Chawla, Bowyer, Hall and Kegelmeyer 2002)."""

from typing import Any

import numpy as np

from fastml._core.estimator import Traits
from fastml._core.features import STANDARDIZE
from fastml._core.parameters import CATEGORICAL_FEATURES, N_JOBS, RANDOM_STATE, Integer
from fastml._core.random import RandomState
from fastml._core.table import Table
from fastml._core.values import TIME_KINDS, Array
from fastml.imbalance._blend import Blend
from fastml.imbalance._samplers import ClassDraw, Sampler
from fastml.imbalance._strategy import strategy_rule
from fastml.neighbors import NearestNeighbors


class SMOTE(Sampler):
    """Add rows to the smaller classes, each between a row and one of its nearest in the class.

    Numbers are interpolated, so integer columns become floats. A category is the commonest among
    the row's neighbours, where the nearest breaks a tie. A date is that of the nearer end.

    Parameters
    ----------
    {shared}
    k_neighbors : int, default=5
        How many neighbours a row chooses from. A smaller class uses all that it has.
    standardize : bool or "auto", default="auto"
        Whether distances count each number in its class's standard deviations. "auto" does so if
        the table has categories or dates.
    categorical_features : list, optional
        Columns of numbers that stand for categories.
    n_jobs : int or None, default=None
        The most threads to use; None means every usable core.

    Attributes
    ----------
    sample_indices_ : ndarray
        The position in X of each row returned or, for a new one, of the row that it started from.
    sampling_strategy_ : dict
        The rows added, by label.

    Examples
    --------
    >>> X = [[1, "b"], [2, "b"], [7, "a"], [8, "a"], [9, "c"]]
    >>> X, y = SMOTE().fit_resample(X, [1, 1, 0, 0, 0])
    >>> bool(1 <= X[-1, 0] <= 2), X[-1, 1], y[-1]
    (True, 'b', 1)
    """

    _rules = {
        "sampling_strategy": strategy_rule("minority"),
        "random_state": RANDOM_STATE,
        "k_neighbors": Integer(1),
        "standardize": STANDARDIZE,
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }
    _traits = Traits(sparse=True)
    _grows = True

    k_neighbors: int
    standardize: bool | str
    categorical_features: Any
    n_jobs: int | None

    def __init__(
        self,
        *,
        sampling_strategy: Any = "auto",
        random_state: RandomState = None,
        k_neighbors: int = 5,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def _pick(self, n_rows: int, count: int, rng: np.random.Generator) -> Array:
        """Start from every row equally often, as nearly as can be."""
        times = np.full(n_rows, count // n_rows)
        times[rng.choice(n_rows, count % n_rows, replace=False, shuffle=False)] += 1
        return np.arange(n_rows).repeat(times)

    def _build(self, X: Any, draws: list[ClassDraw], rng: np.random.Generator) -> Any:
        table = self._learn_table(X, self.categorical_features)
        table.require_finite(allow_missing=False)
        sources, special = self.sample_indices_, table.schema.special
        n_new = sum(len(draw.picks) for draw in draws)
        n_kept = first = len(sources) - n_new
        ends, steps = np.empty(n_new, np.intp), rng.random(n_new)
        donors = {j: sources.copy() for j, column in special.items() if column.is_categorical}
        for rows, picks in filter(lambda draw: len(draw.picks), draws):
            near = rows.take(self._neighbours(table.take(rows)))
            chosen = picks * near.shape[1] + rng.integers(near.shape[1], size=len(picks))
            last = first + len(picks)
            ends[first - n_kept : last - n_kept] = near.take(chosen)
            for index, donor in donors.items():
                donor[first:last] = _commonest(table.column(index), near).take(picks)
            first = last
        if times := [index for index, column in special.items() if column.kind in TIME_KINDS]:
            nearer = np.where(steps < 0.5, sources[n_kept:], ends)
            donors |= dict.fromkeys(times, np.concatenate([sources[:n_kept], nearer]))
        return Blend(sources, ends, steps, donors, self.n_jobs).of(X, table)

    def _neighbours(self, members: Table) -> Array:
        """Return the nearest other rows of each of a class's rows. A lone row has only itself."""
        if members.n_rows == 1:
            return np.zeros((1, 1), np.intp)
        search = NearestNeighbors(
            n_neighbors=min(self.k_neighbors, members.n_rows - 1),
            standardize=self.standardize,
            n_jobs=self.n_jobs,
        )
        return np.asarray(search.fit(members).kneighbors(return_distance=False))


def _commonest(column: Array, near: Array) -> Array:
    """Return, for each line of `near`, the first of its rows that has the line's commonest code."""
    codes = np.fmax(column[near.T], -1)  # A gap is a level too.
    votes = np.zeros(codes.shape, np.int32)
    for line in codes:
        votes += codes == line
    return np.asarray(near[np.arange(len(near)), votes.argmax(axis=0)])
