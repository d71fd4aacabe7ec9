"""The coefficient table of a logistic regression, and its robust errors."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from fastml._core.blas import single_threaded_blas, transformed
from fastml._core.blocks import map_blocks
from fastml._core.design import Design
from fastml._core.primal.estimator import Examples
from fastml._core.primal.objective import MOST_PARAMETERS
from fastml._core.values import Array, Floats, quote
from fastml.linear_model._likelihood import (
    Likelihood,
    extended_rows,
    margin_covariances,
    probabilities,
    uncentre,
)
from fastml.linear_model._sandwich import UNDEFINED, Sandwich, square_scores
from fastml.linear_model._summary import INTERCEPT, Summary

if TYPE_CHECKING:
    from fastml.linear_model._logistic import LogisticRegression

_PENALISED = (
    "A penalty shrinks the coefficients, so tests of them would not be valid. For valid tests, "
    "fit with C=np.inf, or with firth=True."
)
_TOO_WIDE = f"A model of more than {MOST_PARAMETERS:,} coefficients has no tests."
_UNCOUNTED = (
    "With class_weight, or a sample_weight that is not whole, the weights count no rows, and the "
    "classical tests are withheld. Ask for robust errors: summary(X, y, sample_weight, "
    "cov_type='HC3'). Precision weights belong to fastml.inference.ols(..., weights=)."
)
_UNCONVERGED = "The fit did not converge, so its tests are withheld. Its warning names a remedy."


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class LogisticSummary(Summary):
    """Log-odds against a baseline class, with z tests. A softmax lists its classes in turn.

    Attributes
    ----------
    baseline : label
        The class that the others are compared with.
    n_obs : float
        The total weight of the rows.
    df_model, df_resid : float
        The number of estimated slopes, and `n_obs` less that of all estimated coefficients.
    log_likelihood, null_log_likelihood : float
        Of this model, and of the one with no slopes.
    has_tests : bool
        Whether the likelihood supports the classical tests.
    """

    baseline: Any
    n_obs: float = math.nan
    df_model: float = math.nan
    df_resid: float = math.nan
    log_likelihood: float = math.nan
    null_log_likelihood: float = math.nan
    has_tests: bool = False

    @property
    def odds_ratio(self) -> Floats:
        """The factor by which a unit of each term multiplies the odds."""
        with np.errstate(over="ignore"):
            return np.exp(self.coef)

    @property
    def deviance(self) -> float:
        """Minus twice the log-likelihood."""
        return -2 * self.log_likelihood

    @property
    def null_deviance(self) -> float:
        """The deviance of the model with no slopes."""
        return -2 * self.null_log_likelihood

    @property
    def pseudo_r2(self) -> float:
        """McFadden's R^2: the share of the null deviance that the slopes remove."""
        return 1 - self.deviance / self.null_deviance

    @property
    def lr_statistic(self) -> float:
        """The likelihood-ratio statistic of all slopes against 0."""
        return max(self.null_deviance - self.deviance, 0) if self.has_tests else math.nan

    @property
    def lr_p_value(self) -> float:
        """The p-value of `lr_statistic`, on `df_model` degrees of freedom."""
        from scipy.special import chdtrc

        return float(chdtrc(self.df_model, self.lr_statistic)) if self.df_model else math.nan

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return self.deviance + 2 * (self.n_obs - self.df_resid)

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return self.deviance + math.log(self.n_obs) * (self.n_obs - self.df_resid)

    def _columns(self) -> dict[str, Any]:
        return super()._columns() | {"odds ratio": self.odds_ratio}

    def _facts(self) -> dict[str, Any]:
        figures = {
            "Rows": int(self.n_obs) if self.n_obs.is_integer() else self.n_obs,
            "Deviance": self.deviance,
            "Null deviance": self.null_deviance,
            "Pseudo R2": self.pseudo_r2,
            f"Likelihood ratio, {self.df_model:.0f} df": self.lr_statistic,
            "p of the likelihood ratio": self.lr_p_value,
            "AIC": self.aic,
            "BIC": self.bic,
        }
        known = {label: value for label, value in figures.items() if not math.isnan(value)}
        return {"Baseline class": str(self.baseline)} | known | super()._facts()


def summarise(
    model: "LogisticRegression", baseline: Any, cov_type: str, robust: Floats | None
) -> LogisticSummary:
    """Compare each class with the baseline. `robust` replaces the fit's own covariance."""
    labels, likelihood = model.classes_.tolist(), model.likelihood_
    if baseline is not None and baseline not in list(model.classes_):
        raise ValueError(f"baseline must be one of {quote(labels, 20)}; got {baseline!r}.")
    base = 0 if baseline is None else list(model.classes_).index(baseline)
    others = [k for k in range(len(labels)) if k != base]
    contrasts = (np.eye(len(labels))[others] - np.eye(len(labels))[base])[
        :, -len(model.intercept_) :
    ]
    names = [*model.indicators_.names, INTERCEPT]
    has_intercept = model.fit_intercept if likelihood is None else likelihood.has_intercept
    shown = np.arange(-1 if has_intercept else 0, len(names) - 1)
    theta = model._theta(np.zeros(len(names) - 1))[shown]
    prefixes = [f"{labels[k]}: " for k in others] if len(others) > 1 else [""]
    table: dict[str, Any] = {
        "title": "Logistic regression" if len(others) == 1 else "Softmax regression",
        "terms": [prefix + names[j] for prefix in prefixes for j in shown],
        "coef": np.einsum("ak,jk->aj", contrasts, theta).ravel(),
        "baseline": labels[base],
    }
    size = len(table["terms"])
    if likelihood is None:
        note = _PENALISED if any(model._strengths()) else _TOO_WIDE
        return LogisticSummary(**table, std_err=np.full(size, np.nan), notes=(note,))

    covariance = uncentre(likelihood.covariance if robust is None else robust, likelihood.centre)
    covariance = np.einsum("ak,jklm->ajlm", contrasts, covariance[shown][:, :, shown])
    covariance = np.einsum("bm,ajlm->ajbl", contrasts, covariance).reshape(size, size)
    withheld = likelihood.unbounded[:, others, base].T | np.append(likelihood.aliased, False)
    withheld = withheld[:, shown].ravel()
    notes = []
    if model.aliased_:
        notes.append(f"Aliased with earlier terms, and so left out: {quote(model.aliased_, 20)}.")
    if model.separated_:
        notes.append(describe_separation(model.separated_))
    if robust is not None and np.isnan(robust).any():
        notes.append(UNDEFINED.format(cov_type))
    if not likelihood.converged or (robust is None and not likelihood.counted):
        notes.append(_UNCOUNTED if likelihood.converged else _UNCONVERGED)
        withheld[:] = True
    covariance[withheld] = covariance[:, withheld] = np.nan
    if likelihood.firth:
        table["title"] += " with Firth's penalty"
    n_terms = int((~likelihood.aliased).sum()) + has_intercept
    return LogisticSummary(
        **table,
        std_err=np.sqrt(covariance.diagonal().clip(0)),
        covariance=covariance,
        cov_type=cov_type,
        notes=tuple(notes),
        n_obs=likelihood.weight,
        df_model=len(others) * (n_terms - likelihood.has_constant),
        df_resid=likelihood.weight - len(others) * n_terms,
        log_likelihood=likelihood.log_likelihood,
        null_log_likelihood=likelihood.null_log_likelihood,
        has_tests=likelihood.counted and likelihood.converged and not likelihood.firth,
    )


def describe_separation(names: list[str]) -> str:
    return (
        f"Separation by {quote(names, 10)}: some rows are classified perfectly, so these "
        "coefficients have no finite estimates, and their tests are withheld. Fit with firth=True, "
        "or with a finite C."
    )


def robust_covariance(
    sandwich: Sandwich,
    design: Design,
    examples: Examples,
    theta: Floats,
    likelihood: Likelihood,
) -> Floats:
    """Return the sandwich that takes the place of `likelihood.covariance`."""
    _, codes, weights = examples
    k, bread = theta.shape[1], likelihood.covariance.reshape(theta.size, theta.size)
    free, centre = np.flatnonzero(bread.diagonal()), likelihood.centre
    chances = probabilities(design.product(theta[:-1], theta[-1], centre))
    residuals = (codes[:, None] == np.arange(k) + (k == 1)) - chances

    def inflate(rows: slice) -> None:
        spread = margin_covariances(extended_rows(design, rows, centre), likelihood.covariance)
        if weights is not None and not likelihood.counted:
            spread *= weights[rows, None, None]
        residuals[rows] = _inflate(sandwich, chances[rows], spread, residuals[rows])

    def scores(rows: slice | Array) -> Floats:
        values = extended_rows(design, rows, centre)
        products = (values[:, :, None] * residuals[rows, None]).reshape(len(values), -1)
        return np.asarray(products if len(free) == theta.size else products[:, free])

    def square(scales: Floats | None) -> Floats:
        errors = residuals[:, 0] if weights is None else np.where(weights > 0, residuals[:, 0], 0)
        return square_scores(design, centre, errors, scales)[np.ix_(free, free)]

    if sandwich.needs_leverage:
        with single_threaded_blas():
            map_blocks(
                inflate, design.n_rows, residuals.size * theta.size, "Leverage", design.n_jobs
            )
    quick = square if k == 1 and design.is_sparse else None
    meat, _ = sandwich.meat(scores, len(free), weights, likelihood.counted, design.n_jobs, quick)
    return transformed(meat, bread[free], design.n_jobs).reshape(theta.shape * 2)


def _inflate(sandwich: Sandwich, p: Floats, spread: Floats, residuals: Floats) -> Floats:
    """Undo each row's pull on its residuals, given the covariance `spread` of its margins.

    A softmax has a matrix of leverages, L L' spread, where L L' = diag(p) - p p'. They come from
    the symmetric L' spread L, whose axes stay apart even for a row that is classified perfectly.
    """
    if p.shape[1] == 1:
        return residuals * sandwich.inflation(p * (1 - p) * spread[:, 0])
    roots = (np.eye(p.shape[1]) - p[:, :, None]) * np.sqrt(p)[:, None]
    leverages, axes = np.linalg.eigh(roots.mT @ spread @ roots)
    axes, inflation = roots @ axes, sandwich.inflation(leverages)
    # This is (inflation - 1) / leverage, in a form that holds at a leverage of 0.
    gains = inflation if sandwich.cov_type == "HC3" else inflation**2 / (1 + inflation)
    pulls = np.einsum("ika,ikl,il->ia", axes, spread, residuals)
    return np.asarray(residuals + np.einsum("ika,ia->ik", axes, gains * pulls))
