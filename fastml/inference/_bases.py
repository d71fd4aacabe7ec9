"""The transforms in a formula that learn from the training rows, and what they learn.

Each `apply` returns one value a row, or several columns in an array of shape (n_columns, n_rows).
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from fastml._core.parameters import Choice, Integer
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


class NaturalSplines(NamedTuple):
    """The natural cubic spline through each column of `values`. It is straight beyond the knots."""

    knots: Floats
    values: Floats

    def apply(self, x: Floats) -> Floats:
        from scipy.interpolate import CubicSpline

        spline = CubicSpline(self.knots, self.values, bc_type="natural")
        inside = x.clip(self.knots[0], self.knots[-1])
        columns, beyond = spline(inside).T, x != inside
        columns[:, beyond] += spline(inside[beyond], 1).T * (x - inside)[beyond]
        return np.asarray(columns)


Basis = Standard | Polynomials | Splines | NaturalSplines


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
    ends = _knots(x, None if df is None else df - degree, knots)
    return Splines(np.pad(ends, degree, "edge"), degree)


def cr(
    x: Floats,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    constraints: str | None = None,
) -> NaturalSplines:
    """Learn `df` natural splines, each 1 at a knot of its own, or as many whose means are 0."""
    Choice("center", None).check("constraints", constraints)
    distinct, is_centred = np.unique(x), constraints is not None
    if df is not None or knots is None:
        Integer(2 - is_centred, len(distinct) - is_centred).check("df", df)
    ends = _knots(distinct, None if df is None else df - 2 + is_centred, knots)
    splines = NaturalSplines(ends, np.eye(len(ends)))
    if not is_centred:
        return splines
    means = splines.apply(x).mean(axis=1, keepdims=True)
    return NaturalSplines(ends, np.linalg.qr(means, "complete").Q[:, 1:])


def _knots(x: Floats, n_inner: int | None, given: Sequence[float] | None) -> Floats:
    """Return the ends of x, with the given knots between them, or some at even quantiles."""
    if n_inner is not None:
        if given is not None:
            raise ValueError("give df or knots, not both.")
        given = np.quantile(x, np.linspace(0, 1, n_inner + 2)[1:-1]).tolist()
    inner, low, high = np.sort(np.array(given or [], float)), x.min(), x.max()
    if low == high or not ((low < inner) & (inner < high)).all():
        raise ValueError(f"the knots {inner.tolist()} must lie between {low:g} and {high:g}.")
    return np.concatenate([[low], inner, [high]])


def _dot(a: Floats, b: Floats) -> float:
    return float(np.einsum("i,i", a, b))  # BLAS would round by its number of threads


LEARNERS: dict[str, Callable[..., Basis]] = {
    learn.__name__: learn for learn in (center, scale, standardize, poly, bs, cr)
}
