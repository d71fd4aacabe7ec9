"""Logistic regression: two classes or softmax, with or without a penalty."""

import math
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.design import Design
from fastml._core.errors import ConvergenceWarning, warn
from fastml._core.estimator import fitting
from fastml._core.linear import SoftmaxClassifier
from fastml._core.moments import Moments, moments
from fastml._core.parameters import Boolean, Choice, Real
from fastml._core.primal.estimator import PrimalClassifier, read_examples
from fastml._core.primal.newton import minimise
from fastml._core.primal.objective import MOST_PARAMETERS, Objective
from fastml._core.primal.passes import Columns, Kind, Loss, Passes
from fastml._core.table import Table
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import counts_rows
from fastml.linear_model._likelihood import Likelihood, find_aliased, maximise_likelihood
from fastml.linear_model._logistic_summary import (
    LogisticSummary,
    describe_separation,
    robust_covariance,
    summarise,
)
from fastml.linear_model._sandwich import Sandwich, check_cov_type

_ALL_SEPARATED = (
    "The columns separate the classes completely, so the slopes have no finite estimates. Use a "
    "finite C."
)
_TOO_WEAK = (
    "The columns separate the classes completely, and the penalty of C={:g} is too weak to settle "
    "the slopes. Lower C."
)
# A smaller loss is too flat for Newton's steps to follow.
_VANISHED = 1e-12


class LogisticRegression(PrimalClassifier, SoftmaxClassifier):
    """Logistic regression for two classes, and softmax regression for more.

    The fit minimises `C` times the weighted log loss, plus `l1_ratio` times the L1 norm of the
    slopes, plus `1 - l1_ratio` times half their squared L2 norm. Columns need no scaling for it to
    converge. With `C=np.inf`, `summary` gives standard errors and tests.

    Parameters
    ----------
    penalty : {"deprecated", "l2", "l1", "elasticnet", None}, default="deprecated"
        The older way to choose the penalty. By default, `C` and `l1_ratio` choose it.
    C : float, default=1.0
        The weight of the loss against the penalty. Infinity means no penalty.
    l1_ratio : float, default=0.0
        The L1 part of the penalty, from 0 to 1.
    dual, intercept_scaling, random_state, solver, verbose
        Checked, and without effect: one solver serves all, and never penalises the intercept.
    tol : float, default=1e-4
        The fit stops when a Newton step promises less than `tol**2` of the objective.
    fit_intercept : bool, default=True
        Whether the model has an intercept.
    class_weight : dict, "balanced" or None, default=None
        A factor for the weights of each class's rows.
    max_iter : int, default=100
        The most times that the solver may measure the curvature; -1 leaves that to it.
    warm_start : bool, default=False
        Whether to start from the last fit, if that had the same classes and number of columns.
    n_jobs : int or None, default=None
        The most threads to use. None means every usable core.
    firth : bool, default=False
        Use Firth's penalty in place of any other. It keeps estimates finite under separation, and
        removes most of their bias in small samples.
    categorical_features : list or None, default=None
        Further columns to read as categories.

    Attributes
    ----------
    classes_ : ndarray
        The labels that have any weight, sorted.
    coef_ : ndarray of shape (1, n_terms) or (n_classes, n_terms)
        The slopes, for the columns that `indicators_.names` lists.
    intercept_ : ndarray of shape (1,) or (n_classes,)
        The intercepts.
    n_iter_ : ndarray of shape (1,)
        The iterations used.
    aliased_, separated_ : list of str
        Without a penalty: the columns that repeat earlier ones, whose slopes are 0, and those that
        separate the classes, whose slopes have no finite estimate.

    Examples
    --------
    >>> from fastml.linear_model import LogisticRegression
    >>> X, y = [[0]] * 4 + [[1]] * 4, [0, 0, 0, 1, 0, 1, 1, 1]
    >>> table = LogisticRegression(C=float("inf")).fit(X, y).summary()
    >>> table.odds_ratio.round(3).tolist(), table.std_err.round(3).tolist()
    ([0.333, 9.0], [1.155, 1.633])
    """

    _rules = {
        **PrimalClassifier._rules,
        "penalty": Choice("deprecated", "l2", "l1", "elasticnet", None),
        "C": Real(0, math.inf, closed="right"),
        "l1_ratio": Real(0, 1) | Choice(None),
        "intercept_scaling": Real(0, closed="neither"),
        "solver": Choice("lbfgs", "liblinear", "newton-cg", "newton-cholesky", "sag", "saga"),
        "warm_start": Boolean(),
        "firth": Boolean(),
    }

    penalty: str | None
    C: float
    l1_ratio: float | None
    warm_start: bool
    firth: bool

    def __init__(
        self,
        penalty: str | None = "deprecated",
        *,
        C: float = 1.0,
        l1_ratio: float | None = 0.0,
        dual: bool = False,
        tol: float = 1e-4,
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        random_state: Any = None,
        solver: str = "lbfgs",
        max_iter: int = 100,
        verbose: int = 0,
        warm_start: bool = False,
        n_jobs: int | None = None,
        firth: bool = False,
        categorical_features: Any = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model. A whole `sample_weight` counts its row that many times."""
        table = self._learn_table(X, self.categorical_features)
        self.classes_, codes, weights = read_examples(
            y, sample_weight, self.class_weight, table.n_rows
        )
        design, has_tests = self._learn_design(table, weights)
        found = moments(design, weights, diagonal=not has_tests)
        columns = Columns(design, weights, found, self.fit_intercept)
        passes = Passes(columns, codes, len(self.classes_), Loss(Kind.LOGISTIC))
        self._fit_passes(passes, found, has_tests, has_tests and counts_rows(weights))
        return self

    def _learn_design(self, table: Table, weights: Floats | None) -> tuple[Design, bool]:
        """Choose the indicator columns. Also say whether the fit will have tests."""
        penalised = any(self._strengths())
        self.indicators_ = table.indicators(
            weights, drop_first=self.fit_intercept and not penalised
        )
        design, n_classes = Design(table, self.indicators_, self.n_jobs), len(self.classes_)
        size = (design.n_columns + 1) * (1 if n_classes == 2 else n_classes)
        if self.firth and size > MOST_PARAMETERS:
            raise ValueError(
                f"firth=True takes at most {MOST_PARAMETERS:,} coefficients, but this model has "
                f"{size:,}. Use a finite C instead."
            )
        return design, not penalised and size <= MOST_PARAMETERS

    def _fit_passes(self, passes: Passes, found: Moments, has_tests: bool, counted: bool) -> None:
        """Fit from sums over the rows alone. Weights are `counted` if they repeat rows."""
        (ridge, lasso), columns, n_classes = self._strengths(), passes.columns, len(self.classes_)
        penalised = bool(ridge or lasso)
        slopes = np.append(np.ones(len(columns.centre)), 0)
        fixed, start = (slopes == 0) & (not self.fit_intercept), self._earlier_fit(columns.centre)
        self.likelihood_: Likelihood | None = None
        if has_tests:
            fixed[:-1] = find_aliased(found, self.fit_intercept, self.n_jobs)
            counted = counted and self.class_weight is None
            solution, self.likelihood_ = maximise_likelihood(
                passes, found, fixed, counted, self.firth, self.tol, self._budget, start
            )
        else:
            objective = Objective(passes, ridge * slopes, lasso * slopes if lasso else None, fixed)
            floor = 0 if penalised else columns.weight
            solution = minimise(objective, self.tol, self._budget, start, floor)
        theta = solution.theta.reshape(len(fixed), -1)
        if n_classes > 2 and not lasso:
            theta = theta - theta.mean(axis=1, keepdims=True)
        self._adopt(theta, columns.centre)
        if n_classes > 2 and lasso:
            self.intercept_ -= self.intercept_.mean()
        self.n_iter_ = np.array([solution.n_iter], np.int32)
        self._name_faults(theta, columns)
        if solution.converged:
            # Without a Hessian, only complete separation shows: no row is on the wrong side.
            if not (penalised or has_tests) and _loses_less(passes, theta, math.log(2)):
                warn(_ALL_SEPARATED, ConvergenceWarning)
        elif penalised and _loses_less(passes, theta, _VANISHED):
            warn(_TOO_WEAK.format(self.C), ConvergenceWarning)
        else:
            self._warn_unconverged(solution.n_iter)

    def summary(
        self,
        X: Any = None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        cov_type: str = "nonrobust",
        groups: ArrayLike | None = None,
        maxlags: int | None = None,
        baseline: Any = None,
    ) -> LogisticSummary:
        """Return the coefficients with z tests and odds ratios, and the model's deviance.

        Parameters
        ----------
        X, y, sample_weight
            The training rows again. Only robust errors need them.
        cov_type : {"nonrobust", "HC0", "HC1", "HC2", "HC3", "cluster", "HAC"}
            The kind of standard errors.
        groups : array-like, optional
            Each row's cluster, for "cluster".
        maxlags : int, optional
            How many rows apart errors may be correlated, for "HAC".
        baseline : label, optional
            The class that the others are compared with; by default, the first.
        """
        self._check_fitted()
        check_cov_type(cov_type, groups, maxlags)
        likelihood, covariance = self.likelihood_, None
        if likelihood is not None and cov_type != "nonrobust":
            if X is None or y is None:
                raise ValueError(
                    f"cov_type={cov_type!r} needs the training rows again: summary(X, y, ...)."
                )
            design = Design(self._read_table(X), self.indicators_, self.n_jobs)
            examples = read_examples(y, sample_weight, self.class_weight, design.n_rows)
            totals = np.bincount(examples.codes, examples.weights)
            same_classes = np.array_equal(examples.classes, self.classes_)
            if not (same_classes and np.allclose(totals, likelihood.class_weights, atol=0)):
                raise ValueError(
                    "Robust errors need the X, y and sample_weight of the fit, whose classes "
                    f"{quote(self.classes_)} weighed {quote(likelihood.class_weights)}; got "
                    f"{quote(examples.classes)}, which weigh {quote(totals)}."
                )
            sandwich = Sandwich(cov_type, groups, maxlags, design.n_rows)
            theta = self._theta(likelihood.centre)
            covariance = robust_covariance(sandwich, design, examples, theta, likelihood)
        return summarise(self, baseline, cov_type, covariance)

    def _strengths(self) -> tuple[float, float]:
        """Return the weights of the L2 and the L1 penalty."""
        if self.firth and (self.C not in (1, math.inf) or self.l1_ratio or self.penalty == "l1"):
            raise ValueError(
                "firth=True takes the place of any other penalty, so leave C, l1_ratio and penalty "
                f"alone; got C={self.C}, l1_ratio={self.l1_ratio} and penalty={self.penalty!r}."
            )
        if self.penalty == "elasticnet" and self.l1_ratio is None:
            raise ValueError("l1_ratio must be a float in [0, 1] if penalty is 'elasticnet'.")
        if self.firth or self.penalty is None:
            return 0.0, 0.0
        share = {"l1": 1.0, "l2": 0.0}.get(self.penalty, self.l1_ratio or 0.0)
        return (1 - share) / self.C, share / self.C

    def _theta(self, centre: Floats) -> Floats:
        """Undo `_adopt`."""
        coef = self._dense_coef()
        return np.vstack([coef.T, self.intercept_ + np.einsum("kj,j", coef, centre)])

    def _earlier_fit(self, centre: Floats) -> Floats | None:
        earlier = self._previous
        if not self.warm_start or earlier is None or earlier.coef_.shape[1] != len(centre):
            return None
        return earlier._theta(centre) if np.array_equal(earlier.classes_, self.classes_) else None

    def _name_faults(self, theta: Floats, columns: Columns) -> None:
        self.aliased_: list[str] = []
        self.separated_: list[str] = []
        if (likelihood := self.likelihood_) is None:
            return
        names: Array = self.indicators_.names
        self.aliased_ = names[likelihood.aliased].tolist()
        effects = np.abs(theta[:-1]).max(axis=1) * np.sqrt(columns.variances)
        order = np.argsort(-effects, kind="stable")
        self.separated_ = names[order[likelihood.unbounded[order].any(axis=(1, 2))]].tolist()
        if self.separated_:
            warn(describe_separation(self.separated_), ConvergenceWarning)

    def _check_state(self) -> None:
        super()._check_state()
        if (likelihood := self.likelihood_) is None:
            return
        (k, p), n_classes = self.coef_.shape, len(self.classes_)
        arrays = likelihood.centre, likelihood.covariance, likelihood.aliased, likelihood.unbounded
        if [(array.shape, array.dtype.name) for array in arrays] != [
            ((p,), "float64"),
            ((p + 1, k, p + 1, k), "float64"),
            ((p,), "bool"),
            ((p + 1, n_classes, n_classes), "bool"),
        ]:
            raise self._damaged("its tests do not fit its terms")


def _loses_less(passes: Passes, theta: Floats, loss: float) -> bool:
    """Whether all of the rows together lose less than the lightest would with this loss."""
    lightest = passes.gather(_least_weight, min)
    return passes.sweep(np.ascontiguousarray(theta), "none").loss < lightest * loss


def _least_weight(passes: Passes) -> float:
    weights = passes.columns.weights
    return 1.0 if weights is None else float(weights[weights > 0].min())
