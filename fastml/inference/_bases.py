"""The transforms in a formula that learn from the training rows, and what they learn.

Each `apply` returns one value a row, or several columns in an array of shape (n_columns, n_rows).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml._core.parameters import Integer
from fastml._core.values import Floats

_DEGREE = Integer(1, 100)
# A power with less than this share left, beside the lower ones, is only rounding.
_LEAST_NEW = 1e-10


class Standard(NamedTuple):
    """A shift and a change of unit."""

    mean: float
    unit: float

    def apply(self, x: Floats) -> Floats:
        return (x - self.mean) / self.unit


class Polynomials(NamedTuple):
    """Polynomials by their recurrence: `p[k+1] = ((x - a) p[k] - b p[k-1]) / c`, from p[0] = 1."""

    steps: Floats  # a, b and c for each degree

    def apply(self, x: Floats) -> Floats:
        columns = np.empty((len(self.steps), len(x)))
        before, last = np.zeros(1), np.ones(1)
        for column, (a, b, c) in zip(columns, self.steps, strict=True):
            np.divide((x - a) * last - b * before, c, out=column)
            before, last = last, column
        return columns


class Splines(NamedTuple):
    """B-splines but for the first, which an intercept would alias. The end pieces extend."""

    knots: Floats
    degree: int

    def apply(self, x: Floats) -> Floats:
        from scipy.interpolate import BSpline

        n_splines = len(self.knots) - self.degree - 1
        return np.asarray(BSpline(self.knots, np.eye(n_splines)[:, 1:], self.degree)(x).T)


Basis = Standard | Polynomials | Splines


def center(x: Floats) -> Standard:
    return Standard(float(x.mean()), 1.0)


def scale(x: Floats, ddof: int = 1) -> Standard:
    return Standard(float(x.mean()), float(x.std(ddof=ddof)) or 1.0)


def standardize(x: Floats, ddof: int = 0) -> Standard:
    return scale(x, ddof)


def poly(x: Floats, degree: int = 1, raw: bool = False) -> Polynomials:
    """Learn polynomials that are orthonormal over these rows, or plain powers if `raw`."""
    _DEGREE.check("degree", degree)
    steps = np.tile([0.0, 0.0, 1.0], (degree, 1))
    before, last = np.ones_like(x), np.ones_like(x)
    for power in range(0 if raw else degree):
        a = _dot(x * last, last) / _dot(last, last)
        raised = (x - a) * last
        b = _dot(raised, before) / _dot(before, before) if power else 0.0
        new = raised - b * before
        c = _dot(new, new) ** 0.5
        if c <= _LEAST_NEW * _dot(raised, raised) ** 0.5 or x.min() == x.max():
            raise ValueError(f"degree {degree} needs more than {degree} distinct values.")
        steps[power] = a, b, c
        before, last = last, new / c
    return Polynomials(steps)


def bs(
    x: Floats, df: int | None = None, knots: Sequence[float] | None = None, degree: int = 3
) -> Splines:
    """Learn `df` splines with knots at even quantiles, or those with the given inner `knots`."""
    _DEGREE.check("degree", degree)
    if df is not None:
        Integer(degree, len(x)).check("df", df)
        if knots is not None:
            raise ValueError("give df or knots, not both.")
        knots = np.quantile(x, np.linspace(0, 1, df - degree + 2)[1:-1]).tolist()
    inner, low, high = np.sort(np.array(knots or [], float)), x.min(), x.max()
    if low == high or not ((low < inner) & (inner < high)).all():
        raise ValueError(f"the knots {inner.tolist()} must lie between {low:g} and {high:g}.")
    return Splines(np.concatenate([[low] * (degree + 1), inner, [high] * (degree + 1)]), degree)


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would round by its number of threads


LEARNERS: dict[str, Callable[..., Basis]] = {
    learn.__name__: learn for learn in (center, scale, standardize, poly, bs)
}
