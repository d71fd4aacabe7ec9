"""The least-squares problem that subset selectors share, and the criteria that rank subsets."""

import math
from typing import Any

import numpy as np

from fastml._core.design import Design
from fastml._core.estimator import Traits
from fastml._core.memory import require_memory
from fastml._core.moments import moments
from fastml._core.parameters import CATEGORICAL_FEATURES, N_JOBS, Choice, Integer
from fastml._core.table import Table
from fastml._core.targets import read_targets
from fastml._core.triangles import lapack
from fastml._core.values import Array, Floats
from fastml._core.weights import Weights, counts_rows
from fastml.feature_selection._selector import Selector
from fastml.linear_model._factor import factorize
from fastml.linear_model._submodel import Submodel

CRITERIA = Choice("aic", "bic", "cp", "adj_r2")
# A score must fall below this share of another to beat it; a smaller gain may be rounding.
TIE = 1 - 1e-10


class Criterion:
    """Ranks a subset by `score = RSS * factors[rank] + offsets[rank]`, the lower the better.

    Each criterion is a monotone function of such a score. A subset that leaves no residual
    degree of freedom scores infinity.
    """

    def __init__(self, name: str, model: Submodel, n: float) -> None:
        self._name, self.n, self._length = name, n, model.length
        # Below this RSS the fit is perfect, and a further term would only fit the rounding.
        self.least_rss = float(model.noise[-1] + model.noise[:-1].sum()) ** 2
        ranks = np.arange(len(model.noise) + len(model.members) + 1.0)
        self.factors, self.offsets = np.ones_like(ranks), np.zeros_like(ranks)
        allowed = ranks < max(n - 1, 1)
        if name == "cp":
            self._variance = self._full_variance(model)
            self.offsets = 2 * self._variance * ranks
        elif name == "adj_r2":
            self.factors[allowed] = 1 / np.maximum(n - 1 - ranks[allowed], 1)
        else:
            self._penalty = math.log(n) if name == "bic" else 2
            self.factors[allowed] = np.exp(self._penalty * ranks[allowed] / n)
        self.offsets[~allowed] = np.inf

    def score(self, rss: Floats | float, rank: Array | int) -> Any:
        return np.maximum(rss, self.least_rss) * self.factors[rank] + self.offsets[rank]

    def value(self, rss: float, rank: int) -> float:
        """Return the criterion as textbooks and `summary` give it, counting the intercept."""
        n = self.n
        if self._name == "cp":
            return rss / self._variance - n + 2 * (rank + 1)
        if self._name == "adj_r2":
            return 1 - rss * (n - 1) / max(n - 1 - rank, 1)
        with np.errstate(divide="ignore"):
            log_variance = float(np.log(rss / n) + 2 * np.log(self._length))
        return n * (log_variance + math.log(2 * math.pi) + 1) + self._penalty * (rank + 1)

    def _full_variance(self, model: Submodel) -> float:
        full = model.copy()
        add_every_term(full, self.n, "criterion='cp'")
        return max(full.rss, self.least_rss) / (self.n - 1 - full.rank)


def add_every_term(model: Submodel, n: float, purpose: str) -> None:
    """Make the full model, and refuse one that leaves nothing to estimate the noise from."""
    model.add(np.arange(len(model.members)))
    if model.rank >= n - 1:
        raise ValueError(
            f"{purpose} needs the fit on all columns, and that needs more rows than its "
            f"{model.rank + 1} coefficients; n_samples={n:g}. Use forward selection by BIC."
        )


class SubsetSelector(Selector):
    """A selector that judges subsets of columns by their least-squares fit, with an intercept."""

    _traits = Traits(sparse=True)
    _rules = {
        "criterion": CRITERIA,
        "n_features_to_select": Integer(1) | Choice(None),
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }

    n_features_to_select: int | None
    n_jobs: int | None

    def _search(self, model: Submodel, n: float) -> Array:
        """Return the mask of terms to keep, given the empty model of `n` rows."""
        raise NotImplementedError

    def _check_width(self, n_terms: int, n_columns: int) -> None:
        if (self.n_features_to_select or 0) > n_terms:
            raise ValueError(
                f"n_features_to_select is {self.n_features_to_select}, but X has only "
                f"{n_terms} feature(s)."
            )

    def _choose(self, table: Table, y: Any, weights: Weights | None) -> Array:
        indicators = table.indicators(weights, drop_first=True)
        self._check_width(table.n_columns, len(indicators.sources))
        design = Design(table, indicators, self.n_jobs, read_targets(y, table.n_rows))
        if design.n_rows < design.n_columns:
            root, noise = _centred_rows(design, weights)
        else:
            factor = factorize(design, weights)
            root, noise = factor.root(True), factor.noise(True)
        n = count_observations(weights, table.n_rows)
        with lapack():
            return self._search(Submodel(root, noise, indicators.sources, table.n_columns), n)


def count_observations(weights: Weights | None, n_rows: int) -> float:
    """Return the n of a test: the total of whole weights, or else the rows that have any."""
    if weights is None:
        return n_rows
    return float(weights.sum() if counts_rows(weights) else np.count_nonzero(weights))


def _centred_rows(design: Design, weights: Weights | None) -> tuple[Floats, Floats]:
    """Return a wide table itself, which is smaller than its factor, and its columns' rounding."""
    require_memory(24 * design.n_rows * design.n_columns, "Selection on this wide table")
    spread = moments(design, weights, diagonal=True)
    rows = design.rows(slice(0, design.n_rows), spread.origin) - spread.offset
    if weights is not None:
        rows *= np.sqrt(weights)[:, None]
    sizes = np.hypot(np.hypot.reduce(rows, axis=0), spread.mean * np.sqrt(spread.weight))
    return rows, 8 * np.finfo(float).eps * sizes
