"""Whether two fits can be compared, as far as can be told without their rows."""

import math

import numpy as np

from fastml._core.errors import warn
from fastml._core.triangles import lengths
from fastml._core.values import Floats, quote
from fastml.inference._fits import Fit

DIFFERENT_ROWS = "anova needs fits of the same rows, response and weights"
# Sums over the same rows agree to this share of their spread, in whatever order they are added.
_ALIKE = 1e-10
_ROUNDING = 1e-14


def require_nested(smaller: Fit, larger: Fit) -> float:
    """Refuse fits that cannot be nested, and return how far the RSS or the deviance falls."""
    if (linear := larger.is_linear) != smaller.is_linear:
        raise TypeError("anova compares models of one kind: both linear, or both logistic.")
    _require_same_rows(smaller, larger)
    before, after = (
        fit.summary.rss if linear else fit.summary.deviance for fit in (smaller, larger)
    )
    slack = larger.model._rounding_of(0) if linear else _ALIKE**0.5
    if smaller.summary.df_resid == larger.summary.df_resid:
        raise ValueError("The models are not nested: they have equally many coefficients.")
    if after**0.5 > before**0.5 * (1 + _ALIKE) + slack:
        raise ValueError("The models are not nested: the one with more coefficients fits worse.")
    names, others = smaller.given.schema_.names, larger.given.schema_.names
    if names is not None and others is not None and (absent := sorted({*names} - {*others})):
        warn(f"The test holds only if the models are nested, but the larger lacks {quote(absent)}.")
    return max(float(before - after), 0.0)


def _require_same_rows(*fits: Fit) -> None:
    counts = [fit.summary.n_obs for fit in fits]
    if counts[0] != counts[1]:
        raise ValueError(
            f"{DIFFERENT_ROWS}, but one has {counts[0]:,.0f} rows and the other {counts[1]:,.0f}. "
            "Drop the rows with gaps from the frame before fitting either."
        )
    ours, theirs = map(_signature, fits)
    for name in filter(theirs.__contains__, ours):
        (value, spread), (other, other_spread) = ours[name], theirs[name]
        if not math.isclose(
            value, other, rel_tol=_ROUNDING, abs_tol=_ALIKE * max(spread, other_spread)
        ):
            raise ValueError(f"{DIFFERENT_ROWS}, but they differ in {name}.")


def _signature(fit: Fit) -> dict[str, tuple[float, float]]:
    """Return figures that depend on the rows alone, each with the scale of its rounding."""
    model, summary = fit.model, fit.summary
    means: Floats
    if fit.is_linear:
        factor = model.factor_
        means = factor.mean
        spreads = lengths(factor.root(True)) / np.sqrt(factor.weight)
        figures = {
            "the total weight": (factor.weight, factor.weight),
            "the mean of the response": (means[-1], spreads[-1]),
            "the spread of the response": (spreads[-1], spreads[-1] + 1e-4 * abs(means[-1])),
        }
    else:
        means, totals = model.likelihood_.mean, model.likelihood_.class_weights
        # A slope's standard error is at least the inverse of its column's length.
        errors = summary.std_err[int(model.fit_intercept) :][: len(means)]
        spreads = np.nan_to_num(1 / errors, nan=np.inf)
        figures = {f"the count of class {k}": (total, 0) for k, total in enumerate(totals)}
    if fit.given.schema_.names is not None:
        for name, mean, spread in zip(fit.names, means, spreads, strict=False):
            figures[f"the mean of {name!r}"] = mean, spread
    return figures
