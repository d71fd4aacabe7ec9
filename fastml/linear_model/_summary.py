"""Tables of results that print as text and as HTML."""

import math
import textwrap
from dataclasses import dataclass
from html import escape
from numbers import Integral
from typing import Any

import numpy as np

from fastml._core.parameters import Real
from fastml._core.values import Floats

INTERCEPT = "Intercept"
FRACTIONAL_WEIGHTS = (
    "The weights are not whole numbers, so they count no rows, and the classical tests are "
    "withheld. For precision weights, the inverse of each row's variance, use "
    "fastml.inference.ols(..., weights=). For any others, ask for robust errors: "
    "summary(X, y, sample_weight, cov_type='HC3')."
)
_NOTE_WIDTH = 88


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Report:
    """A table, with a title above it and single figures and notes below."""

    title: str
    notes: tuple[str, ...] = ()

    def __repr__(self) -> str:
        facts = [[label, _show(value)] for label, value in self._facts().items()]
        notes = [textwrap.fill(note, _NOTE_WIDTH) for note in self.notes]
        parts = [self.title, _align(self._cells()), _align(facts), *notes]
        return "\n\n".join(filter(None, parts))

    def _repr_html_(self) -> str:
        cells = self._cells()
        head = "".join(_html_row(row, "th") for row in cells[:1])
        body = "".join(_html_row(row, "td") for row in cells[1:])
        facts = "".join(_html_row([k, _show(value)], "td") for k, value in self._facts().items())
        notes = "".join(f"<p>{escape(note)}</p>" for note in self.notes)
        # The classes keep a notebook from reading the dollar signs in names as mathematics.
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'
            f"<table><caption>{escape(self.title)}</caption><thead>{head}</thead>"
            f"<tbody>{body}</tbody></table><table>{facts}</table>{notes}</div>"
        )

    def _columns(self) -> dict[str, Any]:
        """Return the table's columns by header. The first names the rows."""
        return {}

    def _facts(self) -> dict[str, Any]:
        """Return the single figures by label."""
        return {}

    def _cells(self) -> list[list[str]]:
        columns = [[header, *map(_show, values)] for header, values in self._columns().items()]
        return [list(row) for row in zip(*columns, strict=True)]


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class Summary(Report):
    """A model's coefficients with their tests. NaN marks what cannot be estimated.

    Attributes
    ----------
    terms : list of str
        The name of each coefficient, the intercept first.
    coef, std_err : ndarray of shape (n_terms,)
        The estimates and their standard errors.
    covariance : ndarray of shape (n_terms, n_terms), or None
        The covariance of the estimates, if the model has tests.
    df_test : float
        The degrees of freedom of the t tests. Infinity makes them z tests.
    cov_type : str
        The kind of standard errors.
    """

    terms: list[str]
    coef: Floats
    std_err: Floats
    covariance: Floats | None = None
    df_test: float = math.inf
    cov_type: str = "nonrobust"

    @property
    def statistic(self) -> Floats:
        """Each coefficient over its standard error: t or z."""
        with np.errstate(divide="ignore", invalid="ignore"):
            return self.coef / self.std_err

    @property
    def p_value(self) -> Floats:
        """The two-sided p-value of each coefficient against 0."""
        from scipy.special import ndtr, stdtr

        below = -np.abs(self.statistic)
        tail = ndtr(below) if self.df_test == math.inf else stdtr(self.df_test, below)
        return np.asarray(2 * tail)

    def conf_int(self, level: float = 0.95) -> Floats:
        """Return the lower and the upper confidence limit of each term, as two columns."""
        if Real(0, 0.5, closed="neither").accepts(level):  # statsmodels takes alpha in this place.
            raise ValueError(
                f"level is the share that the intervals cover, from 0.5 up. For an alpha of "
                f"{level}, pass {1 - level:g}."
            )
        margin = critical_value(level, self.df_test) * self.std_err
        return np.column_stack([self.coef - margin, self.coef + margin])

    def _columns(self) -> dict[str, Any]:
        letter = "z" if self.df_test == math.inf else "t"
        lower, upper = self.conf_int().T
        return {
            "": self.terms,
            "coef": self.coef,
            "std err": self.std_err,
            letter: self.statistic,
            "p": [f"{p:.3g}" for p in self.p_value],
            "2.5%": lower,
            "97.5%": upper,
        }

    def _facts(self) -> dict[str, Any]:
        return {} if self.cov_type == "nonrobust" else {"Standard errors": self.cov_type}


def critical_value(level: float, df: float) -> float:
    """Return how many standard errors an interval at `level` reaches to each side."""
    from scipy.special import ndtri, stdtrit

    Real(0, 1, closed="neither").check("level", level)
    tail = (1 - level) / 2
    return -float(ndtri(tail) if df == math.inf else stdtrit(df, tail))


def _show(value: Any) -> str:
    if isinstance(value, Integral):
        return f"{int(value):,}"
    return f"{value:.6g}" if isinstance(value, float | np.floating) else str(value)


def _align(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join([name.ljust(widths[0]), *map(str.rjust, cells, widths[1:])])
        for name, *cells in rows
    )


def _html_row(cells: list[str], tag: str) -> str:
    name, *others = map(escape, cells)
    return f"<tr><th>{name}</th>{''.join(f'<{tag}>{cell}</{tag}>' for cell in others)}</tr>"
