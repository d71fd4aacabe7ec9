"""Robust covariances: bread @ meat @ bread, where the meat is the variance of the summed scores."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fastml._core.blas import single_threaded_blas
from fastml._core.blocks import BLOCK_CELLS, map_blocks
from fastml._core.design import Design
from fastml._core.memory import require_memory
from fastml._core.moments import moments
from fastml._core.parameters import Choice, Integer
from fastml._core.targets import encode_column
from fastml._core.values import Array, Floats
from fastml._core.vectors import read_vector

Scores = Callable[[slice | Array], Floats]

# Closer to 1 than this, a leverage is 1 but for rounding: the row alone decides its own fit.
FULL_LEVERAGE = 1 - 1e-10
UNDEFINED = "A row has leverage 1, which leaves {} errors undefined. HC0 and HC1 are defined."
_COV_TYPES = Choice("nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC")


class Sandwich:
    """One kind of robust standard errors, with its arguments checked."""

    def __init__(self, cov_type: str, groups: Any, maxlags: int | None, n_rows: int) -> None:
        check_cov_type(cov_type, groups, maxlags)
        self.cov_type, self.maxlags, self.n_rows = cov_type, maxlags, n_rows
        self.needs_leverage = cov_type in ("HC2", "HC3")
        if groups is not None:
            column = read_vector(groups, n_rows, "groups")
            self.clusters = encode_column(column, "groups", fractions=True)[1]

    def inflation(self, leverage: Floats) -> Floats:
        """Return the factor that undoes each row's pull on its own residual."""
        rest = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        return 1 / (np.sqrt(rest) if self.cov_type == "HC2" else rest)

    def meat(
        self,
        scores: Scores,
        n_terms: int,
        weights: Floats | None,
        counted: bool,
        n_jobs: int | None = None,
        square: Callable[[Floats | None], Floats] | None = None,
    ) -> tuple[Floats, float]:
        """Return the variance of the summed scores, and the degrees of freedom of its tests.

        `scores(rows)` gives a fresh row of `n_terms` for each of the rows. Weights repeat rows if
        they are `counted`, and multiply their scores otherwise. `square(scales)`, if given, is a
        quicker way to the products of all of the scores, each row times its scale.
        """
        present = None if weights is None else np.flatnonzero(weights)
        n = self.n_rows if present is None else len(present)
        if weights is not None and counted:
            n = int(weights.sum())
        correction = 1 / (n - n_terms) if n > n_terms else np.nan
        with single_threaded_blas():
            if self.cov_type == "cluster":
                rows = _Rows(_scaled(scores, weights), present, self.n_rows, n_terms, n_jobs)
                meat, n_clusters = _between_clusters(rows, self.clusters)
                return meat * n_clusters / (n_clusters - 1) * (n - 1) * correction, n_clusters - 1
            if self.cov_type == "HAC":
                if weights is not None and counted:
                    require_memory(8 * n, f"The {n:,} rows that sample_weight counts")
                    present, weights = np.repeat(np.arange(self.n_rows), weights.astype(int)), None
                # The default is Newey and West's rule of thumb.
                lags = int(4 * (n / 100) ** (2 / 9)) if self.maxlags is None else self.maxlags
                if lags >= n:
                    raise ValueError(f"maxlags must be less than the {n:,} rows; got {lags:,}.")
                rows = _Rows(_scaled(scores, weights), present, self.n_rows, n_terms, n_jobs)
                return _across_lags(rows, lags), n - n_terms
            scales = np.sqrt(weights) if weights is not None and counted else weights
            rows = _Rows(_scaled(scores, scales), present, self.n_rows, n_terms, n_jobs)
            meat = square(scales) if square else rows.add_up(lambda at: _square(rows.scores(at)))
        return meat * (n * correction if self.cov_type == "HC1" else 1), n - n_terms


def check_cov_type(cov_type: str, groups: Any, maxlags: int | None) -> None:
    """Refuse an unknown kind of standard errors, and arguments that belong to another kind."""
    _COV_TYPES.check("cov_type", cov_type)
    (Integer(0) | Choice(None)).check("maxlags", maxlags)
    if (groups is not None) != (cov_type == "cluster"):
        raise ValueError("cov_type='cluster' needs groups, and no other cov_type takes them.")
    if maxlags is not None and cov_type != "HAC":
        raise ValueError(f"maxlags is for cov_type='HAC'; got cov_type={cov_type!r}.")


def square_scores(
    design: Design, origin: Floats | None, errors: Floats, scales: Floats | None
) -> Floats:
    """Return the products of the scores (x - origin, 1) * error * scale, from the moments."""
    if np.isnan(errors).any():
        return np.full((design.n_columns + 1,) * 2, np.nan)
    found = moments(design, np.square(errors if scales is None else errors * scales))
    mean = np.append(found.origin - (0 if origin is None else origin) + found.offset, 1)
    return np.asarray(np.pad(found.products, (0, 1)) + np.outer(mean, found.weight * mean))


class _Rows:
    """The scores of the rows at `positions`, or of all, as a sequence to pass over in blocks."""

    def __init__(
        self, scores: Scores, positions: Array | None, n_rows: int, n_terms: int, n_jobs: int | None
    ) -> None:
        self._scores, self.positions, self._n_terms, self._n_jobs = (
            scores,
            positions,
            n_terms,
            n_jobs,
        )
        self.count = n_rows if positions is None else len(positions)

    def scores(self, span: slice) -> Floats:
        return self._scores(span if self.positions is None else self.positions[span])

    def add_up(self, task: Callable[[slice], Floats], least_rows: int = 0) -> Floats:
        """Return the sum of the task's square matrices over the blocks."""
        # Blocks grow with the matrices, so that all of those together stay small.
        cells = max(BLOCK_CELLS // 4, self._n_terms * max(least_rows, 16 * self._n_terms))
        n_cells = self.count * self._n_terms
        parts = map_blocks(task, self.count, n_cells, "Robust errors", self._n_jobs, cells)
        return np.asarray(sum(parts))


def _scaled(scores: Scores, scales: Floats | None) -> Scores:
    return scores if scales is None else lambda rows: scores(rows) * scales[rows, None]


def _square(block: Floats) -> Floats:
    return block.T @ block


def _between_clusters(rows: _Rows, clusters: Array) -> tuple[Floats, int]:
    """Return the products of the clusters' summed scores, and the number of clusters."""
    positions = np.arange(rows.count) if rows.positions is None else rows.positions
    rows.positions = positions[np.argsort(clusters[positions], kind="stable")]
    starts = np.flatnonzero(np.diff(clusters[rows.positions], prepend=-1))
    if len(starts) < 2:
        raise ValueError("Clustered errors need at least 2 clusters, but groups has 1.")
    # A cluster may run on past its block: the sums at the blocks' two ends are joined afterwards.
    ends: dict[tuple[int, int], Floats] = {}

    def within(span: slice) -> Floats:
        first, last = np.searchsorted(starts, [span.start + 1, span.stop])
        sums = np.add.reduceat(rows.scores(span), np.r_[0, starts[first:last] - span.start])
        ends[first - 1, span.start], ends[last - 1, span.start] = sums[0].copy(), sums[-1].copy()
        return _square(sums[1:-1])

    meat = rows.add_up(within)
    keys = sorted(ends)
    firsts = np.flatnonzero(np.diff([cluster for cluster, _ in keys], prepend=-1))
    return meat + _square(np.add.reduceat([ends[key] for key in keys], firsts)), len(starts)


def _across_lags(rows: _Rows, lags: int) -> Floats:
    """Return Newey and West's estimate, with Bartlett's weights.

    Two rows j apart share lags + 1 - j windows of lags + 1 rows, so the weighted sum over all
    lags is the plain sum of products of the windows' totals, at any number of lags.
    """

    def within(span: slice) -> Floats:
        first = max(0, span.start - lags)
        totals = rows.scores(slice(first, span.stop))
        if span.stop == rows.count:  # The last windows hang over the end.
            totals = np.vstack([totals, np.zeros((lags, totals.shape[1]))])
        np.cumsum(totals, axis=0, out=totals)
        totals[lags + 1 :] -= totals[: -lags - 1].copy()
        return _square(totals[span.start - first :])

    return rows.add_up(within, least_rows=lags) / (lags + 1)
