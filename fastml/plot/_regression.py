"""Plots that check a least-squares fit."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastml import inference
from fastml._core.canvas import GUIDE, canvas, cloud, label, name_axes, new_axes, thin_points
from fastml._core.parameters import Choice
from fastml._core.values import Floats, quote
from fastml.inference._diagnosis import Diagnosis
from fastml.inference._findings import OUTLYING
from fastml.plot._matrix import MOST_NAMES, draw_matrix

_STUDENTIZED = "Studentised residual"
# Each numbered row has its own side, since they may lie close together.
_NUMBER_PLACES = [((4, -2), "left"), ((-4, -2), "right"), ((0, -11), "center")]
# The trend's bins have equal counts, as judged on about this many rows.
_SAMPLED_ROWS = 20_000
_CONFIDENCE_LEVELS = np.array([0.5, 0.8, 0.95, 0.99])


def diagnostics(
    model: Any,
    X: Any = None,
    y: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    *,
    kind: str | Sequence[str] | None = None,
    ax: Any = None,
) -> Any:
    """Draw the checks of a least-squares fit, and return the axes: an array, unless of one `kind`.

    Numbers mark the positions of the most extreme rows.

    Parameters
    ----------
    model, X, y, sample_weight
        As for `fastml.inference.diagnose`. `model` may also be its result, alone.
    kind : str or list of str, optional
        Which to draw, by default all: "observed", "residual" and "studentized" against the fitted
        values, each with a trend line; "qq"; "leverage"; "order", the residuals in row order.
    ax : matplotlib Axes, or one for each kind, optional
        By default, those of a new figure.
    """
    kinds = list(_PANELS) if kind is None else [kind] if isinstance(kind, str) else list(kind)
    for name in kinds or [""]:
        Choice(*_PANELS).check("kind", name)
    if ax is not None and np.size(ax) != len(kinds):
        raise ValueError(f"ax needs {len(kinds)} Axes, for {quote(kinds, 6)}; got {np.size(ax)}.")
    found = (
        model if isinstance(model, Diagnosis) else inference.diagnose(model, X, y, sample_weight)
    )
    if ax is None:
        n_rows = -(-len(kinds) // 3)
        n_columns = -(-len(kinds) // n_rows)
        ax = new_axes(n_rows, n_columns, 4.2 * n_columns, 3.5 * n_rows)
        for spare in ax[len(kinds) :]:
            spare.remove()
    axes = np.ravel(ax)[: len(kinds)]
    for name, panel in zip(kinds, axes, strict=True):
        _PANELS[name](canvas(panel), found)
    return axes[0] if isinstance(kind, str) else axes


def correlation(X: Any, *, sample_weight: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
    """Draw the matrix of `fastml.inference.correlation`, and return the axes."""
    table = inference.correlation(X, sample_weight=sample_weight)
    if len(table.names) > MOST_NAMES:
        raise ValueError(
            f"X has {len(table.names):,} columns, counting each level of a category, but a plot "
            f"has room for {MOST_NAMES}."
        )
    return draw_matrix(ax, table.matrix, table.names, "{:.2f}".format, "RdBu_r", -1, 1)


def rss_contours(model: Any, terms: Sequence[str] | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw the residual sum of squares around two coefficients' estimates, and return the axes.

    At each point the other coefficients take their best values. The contours bound the two's joint
    confidence regions at 50, 80, 95 and 99%.

    Parameters
    ----------
    model : fitted LinearRegression, or the result of `ols`
    terms : pair of str, optional
        Two of the names in `model.summary().terms`. By default, the last two.
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    """
    from scipy.special import fdtri

    summary = model.summary()
    if not hasattr(summary, "rss"):
        raise TypeError(f"rss_contours needs a least-squares fit; got {type(model).__name__}.")
    names = summary.terms[-2:] if terms is None else list(terms)
    if len(names) != 2 or len({*names} & {*summary.terms}) != 2:
        raise ValueError(f"terms must be two of {quote(summary.terms, 20)}; got {quote(names)}.")
    pair = [summary.terms.index(name) for name in names]
    centre, errors = summary.coef[pair], summary.std_err[pair]
    if not (errors > 0).all():
        raise ValueError(f"{quote(names)} do not both have standard errors. See model.summary().")

    # In standard errors from the estimates, the RSS rises by a quadratic of their correlation.
    r = summary.covariance[pair[0], pair[1]] / errors[0] / errors[1]
    rises = 2 * fdtri(2, summary.df_resid, _CONFIDENCE_LEVELS)
    angles = np.linspace(0, 2 * np.pi, 241)
    ellipse = errors[:, None] * np.cos([angles, angles - np.arccos(np.clip(r, -1, 1))])
    ax = canvas(ax)
    for level, rise in zip(_CONFIDENCE_LEVELS, rises, strict=True):
        caption = f"{summary.rss + rise * summary.rse**2:.6g} ({level:.0%})"
        ax.plot(*(centre[:, None] + np.sqrt(rise) * ellipse), label=caption)
    ax.plot(*centre, "ko", label=f"{summary.rss:.6g}")
    ax.legend(title="RSS", fontsize="small")
    name_axes(ax, *(f"Coefficient of {label(name)}" for name in names))
    return ax


def _observed(ax: Axes, found: Diagnosis) -> None:
    _against_fitted(ax, found, found.observed, "Observed")
    ax.axline((float(np.nanmean(found.fitted)),) * 2, slope=1, **GUIDE)


def _residual(ax: Axes, found: Diagnosis) -> None:
    _against_fitted(ax, found, found.residuals, "Residual")
    ax.axhline(0, **GUIDE)


def _studentized(ax: Axes, found: Diagnosis) -> None:
    _against_fitted(ax, found, found.studentized, _STUDENTIZED)
    _mark_outliers(ax, found.fitted, found, found.outliers)


def _qq(ax: Axes, found: Diagnosis) -> None:
    from scipy.special import ndtri

    ordered = np.sort(found.studentized[np.isfinite(found.studentized)])
    expected = ndtri((np.arange(len(ordered)) + 0.5) / len(ordered))
    rows, _ = thin_points(expected, ordered)
    cloud(ax, expected[rows], ordered[rows])
    ax.axline((0, 0), slope=1, **GUIDE)
    name_axes(ax, "Normal quantile", _STUDENTIZED)


def _leverage(ax: Axes, found: Diagnosis) -> None:
    cloud(ax, found.leverage, found.studentized)
    ax.axvline(found.mean_leverage, **GUIDE)
    ax.ticklabel_format(axis="x", scilimits=(-2, 2))
    influence = np.nan_to_num(found.cooks_distance, nan=-1)
    count = min(len(_NUMBER_PLACES), len(influence))
    strongest = influence.argpartition(-count)[-count:]
    _mark_outliers(ax, found.leverage, found, strongest)
    name_axes(ax, "Leverage", _STUDENTIZED)


def _order(ax: Axes, found: Diagnosis) -> None:
    rows = np.arange(len(found.residuals), dtype=float)
    cloud(ax, rows, found.residuals)
    ax.plot(*_trend(rows, found.residuals), color="C3")
    ax.axhline(0, **GUIDE)
    name_axes(ax, "Row", "Residual")


def _against_fitted(ax: Axes, found: Diagnosis, values: Floats, name: str) -> None:
    cloud(ax, found.fitted, values)
    ax.plot(*_trend(found.fitted, values), color="C3")
    name_axes(ax, "Fitted", name)


def _mark_outliers(ax: Axes, x: Floats, found: Diagnosis, rows: Any) -> None:
    for limit in -OUTLYING, OUTLYING:
        ax.axhline(limit, **GUIDE)
    for row, (offset, side) in zip(rows, _NUMBER_PLACES, strict=False):
        point = x[row], found.studentized[row]
        ax.annotate(str(row), point, offset, textcoords="offset points", size="small", ha=side)


def _trend(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return the means of x and of y in bins of x that hold equal numbers of rows."""
    known = np.isfinite(x) & np.isfinite(y)
    x, y = x[known], y[known]
    if not len(x):
        return x, y
    n_bins = min(round(len(x) ** 0.4), 32)
    edges = np.quantile(x[:: 1 + len(x) // _SAMPLED_ROWS], np.arange(1, n_bins) / n_bins)
    bins = edges.searchsorted(x)
    counts = np.bincount(bins)
    x_means, y_means = (np.bincount(bins, v)[counts > 0] / counts[counts > 0] for v in (x, y))
    return x_means, y_means


_PANELS: dict[str, Callable[[Axes, Diagnosis], None]] = {
    "observed": _observed,
    "residual": _residual,
    "studentized": _studentized,
    "qq": _qq,
    "leverage": _leverage,
    "order": _order,
}
