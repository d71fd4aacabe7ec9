"""The best of all subsets of columns."""

from itertools import pairwise
from typing import Any

import numpy as np

from fastml._core.errors import ConvergenceWarning, warn
from fastml._core.parameters import Integer
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._kernels.best_subset import SubsetSearch
from fastml.feature_selection._criteria import Criterion, SubsetSelector, add_every_term
from fastml.linear_model._submodel import Submodel

MOST_FEATURES = 64
# With indicators. One node's work grows with the cube of this, and Ctrl-C waits for it.
MOST_COLUMNS = 256
# Up to this many features, the search ends too soon to need a thread of its own.
_FEW_FEATURES = 12
# Below this, the bound that rests on independence prunes nothing, and may be rounding.
_LEAST_INDEPENDENCE = 1e-8


class BestSubsetSelector(SubsetSelector):
    """Keep the subset of columns whose least-squares fit is the best of all, by a criterion.

    The rows are read once, and branch and bound then proves the choice. X may have up to 64
    columns, or 256 with indicators.

    Parameters
    ----------
    criterion : {"bic", "aic", "cp", "adj_r2"}, default="bic"
    n_features_to_select : int, optional
        Consider only subsets of exactly this many columns.
    max_nodes : int, default=20_000_000
        After this many nodes of the search, keep the best subset so far, with a warning.
    categorical_features : list of str, int or bool, optional
        Numeric columns to take as categories.
    n_jobs : int or None, default=None

    Attributes
    ----------
    support_ : ndarray of bool, of shape (n_columns,)
    score_ : float
        The criterion of the chosen subset.

    Examples
    --------
    >>> import numpy as np
    >>> X = np.random.default_rng(0).normal(size=(200, 5))
    >>> y = X[:, 1] - 2 * X[:, 3] + np.random.default_rng(1).normal(size=200)
    >>> BestSubsetSelector().fit(X, y).get_support(indices=True).tolist()
    [1, 3]
    """

    _rules = {**SubsetSelector._rules, "max_nodes": Integer(1, 2**62)}

    def __init__(
        self,
        criterion: str = "bic",
        *,
        n_features_to_select: int | None = None,
        max_nodes: int = 20_000_000,
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.criterion = criterion
        self.n_features_to_select = n_features_to_select
        self.max_nodes = max_nodes
        self.categorical_features = categorical_features
        self.n_jobs = n_jobs

    def _check_width(self, n_terms: int, n_columns: int) -> None:
        super()._check_width(n_terms, n_columns)
        if n_terms > MOST_FEATURES or n_columns > MOST_COLUMNS:
            raise ValueError(
                f"BestSubsetSelector takes up to {MOST_FEATURES} columns, or {MOST_COLUMNS} with "
                f"indicators, but X has {n_terms:,}, or {n_columns:,} with indicators. Use "
                "StepwiseSelector, or narrow X first with SelectKBest."
            )

    def _search(self, model: Submodel, n: float) -> Array:
        n_terms, wanted = len(model.members), self.n_features_to_select
        criterion = Criterion(self.criterion, model, n)
        if wanted is None:
            add_every_term(model.copy(), n, "Comparing subsets of every size")
        else:  # an aliased column takes up a place, so it earns nothing by adding no rank
            for table in (criterion.factors, criterion.offsets):
                table[:wanted] = table[wanted]
        search = SubsetSearch(
            model.matrix,
            model.starts,
            criterion.factors,
            criterion.offsets,
            wanted or 0,
            wanted or n_terms,
            criterion.least_rss**0.5,
            find_independence(model.matrix, model.starts),
        )
        with Job(1, cost=float(n_terms > _FEW_FEATURES), label="Searching subsets") as job:
            [(bits, ended)] = job.map(lambda most: search.run(most, job.stop), [self.max_nodes])
        if wanted and not bits:
            raise ValueError(
                f"{wanted} columns and an intercept would fit any {n:g} rows. Select fewer."
            )
        if not ended:
            warn(
                f"The search stopped after max_nodes={self.max_nodes:,}, so a better subset may "
                "exist. Raise max_nodes, or offer fewer columns.",
                ConvergenceWarning,
            )
        model.add([term for term in range(n_terms) if bits >> term & 1])
        while not wanted:  # a column that the others alias costs nothing, so it may have come along
            members = np.flatnonzero(model.members)
            if not len(idle := members[model.losses(members).ranks == 0]):
                break
            model.remove(idle[-1:])
        self.score_ = criterion.value(model.rss, model.rank)
        return model.members


def find_independence(root: Floats, starts: Array) -> float:
    """Return the least eigenvalue of the products of terms that are each made orthonormal."""
    columns = root[:, :-1]
    if not 0 < columns.shape[1] <= len(root) or (np.diff(starts) == 0).any():
        return 0.0
    if np.linalg.norm(columns, -2) ** 2 < _LEAST_INDEPENDENCE:
        return 0.0
    bases = np.hstack([np.linalg.qr(columns[:, a:b])[0] for a, b in pairwise(starts)])
    return float(np.linalg.norm(bases, -2) ** 2)
