"""Ridge regression, and the choice of its penalty by exact leave-one-out."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import fitting
from fastml._core.moments import Moments
from fastml._core.parameters import (
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Choice,
    Integer,
    Real,
    Rule,
    Satisfies,
)
from fastml._core.values import Floats
from fastml.linear_model._base import (
    Fit,
    LinearRegressor,
    check_factor,
    count_present,
    fit_problem,
    has_lone_level,
    solve_penalised,
)
from fastml.linear_model._factor import Factor
from fastml.linear_model._inference import FittedRows
from fastml.linear_model._left_out import LeftOut
from fastml.linear_model._solvers import Problem
from fastml.metrics import get_scorer
from fastml.model_selection import GridSearchCV

_SOLVERS = Choice("auto", "svd", "cholesky", "lsqr", "sparse_cg", "sag", "saga", "lbfgs")


def _one_or_more(rule: Rule) -> Rule:
    def is_list(value: Any) -> bool:
        is_flat = isinstance(value, Sequence) or getattr(value, "ndim", 0) == 1
        return is_flat and len(value) > 0 and all(map(rule.accepts, value))

    return rule | Satisfies(is_list, "a list of such")


def _gives_splits(value: Any) -> bool:
    return not isinstance(value, str) and (hasattr(value, "split") or isinstance(value, Iterable))


class _Penalised(LinearRegressor):
    def _adopt_fit(self, coef: Floats, statistics: Factor | Moments) -> None:
        """As in scikit-learn, a y of one column gives flat coefficients, but an array intercept."""
        is_column = coef.shape[1] == 1 and not self._is_flat
        self._is_flat = coef.shape[1] == 1
        self._adopt(coef, statistics)
        if is_column and self._centred:
            self.intercept_ = np.array([self.intercept_])


class Ridge(_Penalised):
    """Least squares with a penalty of `alpha` times the sum of the squared coefficients.

    The intercept is not penalised. Columns are used in their own units, and each level of a
    categorical column has a coefficient.

    Parameters
    ----------
    alpha : float or array-like of shape (n_targets,), default=1.0
        The strength of the penalty.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    max_iter : int, optional
        The most steps of iteration, which large sparse tables use. By default, 10,000.
    tol : float, default=1e-4
        Iteration ends at this relative gradient, or at 1e-8 if that is less.
    positive : bool, default=False
        Whether to keep the coefficients from being negative.
    copy_X, solver, random_state
        They have no effect: X is never changed, and its shape decides the solver.
    n_jobs : int, optional
        The most threads to use. By default, every core.

    Attributes
    ----------
    coef_ : ndarray of shape (n_terms,) or (n_targets, n_terms)
        One coefficient for each of `indicators_.names`.
    intercept_ : float or ndarray of shape (n_targets,)
        The prediction for a row of zeros.
    n_iter_ : ndarray of shape (n_targets,)
        The steps of iteration; 1 for a direct solution.
    solver_ : {"cholesky", "sparse_cg"}
        Whether the solution was direct or iterated.

    Examples
    --------
    >>> Ridge(alpha=2).fit([[10], [11], [12]], [5, 7, 9]).coef_.round(6)
    array([1.])
    """

    _rules = {
        "alpha": _one_or_more(Real(0)),
        "fit_intercept": Boolean(),
        "copy_X": Boolean(),
        "max_iter": Integer(1) | Choice(-1, None),
        "tol": Real(0),
        "solver": _SOLVERS,
        "positive": Boolean(),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }

    alpha: Any
    max_iter: int | None
    tol: float
    positive: bool

    def __init__(
        self,
        alpha: ArrayLike = 1.0,
        *,
        fit_intercept: bool = True,
        copy_X: bool = True,
        max_iter: int | None = None,
        tol: float = 1e-4,
        solver: str = "auto",
        positive: bool = False,
        random_state: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit one target, or each column of `y`. A weight counts its row that many times."""
        problem = self._learn_problem(X, y, sample_weight)
        fit = fit_problem(
            problem,
            self._alphas(problem.targets.shape[1]),
            _is_wide(problem),
            positive=self.positive,
            tol=self.tol,
            max_iter=self.max_iter,
        )
        return self._keep(fit)

    def _fit_factor(self, factor: Factor, rows: FittedRows) -> Self:
        """Fit from the statistics of rows alone, given `indicators_`."""
        p = len(self.indicators_.sources)
        alphas, is_wide = self._alphas(len(factor.origin) - p), rows.n_present < p + self._centred
        factor = factor.penalised(least := alphas.min(), p)
        solution = solve_penalised(factor, p, alphas - least, self._centred, self.positive, is_wide)
        return self._keep(Fit(solution, factor))

    @property
    def _drops_first(self) -> bool:
        return self.fit_intercept and not np.any(self.alpha)

    def _alphas(self, n_targets: int) -> Floats:
        alphas = np.array(self.alpha, np.float64, ndmin=1)
        if len(alphas) not in (1, n_targets):
            raise ValueError(f"alpha has {len(alphas)} values, but y has {n_targets} target(s).")
        return np.resize(alphas, n_targets)

    def _keep(self, fit: Fit) -> Self:
        solution, statistics, steps = fit
        n_targets = solution.coef.shape[1]
        self._adopt_fit(solution.coef, statistics)
        self.n_iter_ = np.ones(n_targets, int) if steps is None else steps
        self.solver_ = "cholesky" if steps is None else "sparse_cg"
        # With the penalty in it, from which a search reaches any larger one.
        self._factor = statistics if isinstance(statistics, Factor) and np.all(self.alpha) else None
        return self

    def _path(self) -> tuple[str, Callable[..., Any]]:
        return "alpha", min

    def _predict_path(self, X: Any, values: Sequence[float], method: str) -> Iterator[Floats]:
        if self._factor is None:
            raise ValueError("This fit has no factor to share.")
        design, stage = self._design(X), object.__new__(Ridge)
        vars(stage).update(vars(self))
        for value in values:
            extra = np.full(len(self._rounding), value - self.alpha)
            p, factor = design.n_columns, self._factor
            stage._adopt(
                solve_penalised(factor, p, extra, self._centred, self.positive).coef, factor
            )
            yield stage._combine(design)

    def _predict_left_out(
        self, X: Any, y: Any, sample_weight: Any, values: Sequence[float] | None, method: str
    ) -> list[Floats] | None:
        problem = self._read_problem(X, y, sample_weight)
        alphas = np.array([self.alpha] if values is None else values, np.float64)
        if self.positive or alphas.ndim > 1 or not alphas.all() or has_lone_level(problem):
            return None
        errors = LeftOut(problem, alphas, _is_wide(problem), self._factor).errors()
        predicted = (problem.targets[:, None] - errors).transpose(1, 0, 2)
        return list(predicted[..., 0] if self._is_flat else predicted)

    def _check_state(self) -> None:
        super()._check_state()
        check_factor(self, self._factor)


class RidgeCV(_Penalised):
    """Ridge regression that chooses `alpha`, by default by exact leave-one-out from one fit.

    Parameters
    ----------
    alphas : array-like, default=(0.1, 1.0, 10.0)
        The penalties to try; 0 needs `cv`. Of equally good ones, the first wins.
    fit_intercept : bool, default=True
        Whether to fit an intercept.
    scoring : str or scorer, optional
        By default, the negated mean squared error; or R^2 if `cv` is given. Leave-one-out scores
        the predictions of all rows together.
    cv : int, splitter or iterable, optional
        Folds to use in place of leave-one-out.
    gcv_mode : {"auto", "svd", "eigen"}, optional
        It has no effect: the shape of X decides.
    store_cv_results : bool, default=False
        Whether to keep `cv_results_`. Only for leave-one-out.
    alpha_per_target : bool, default=False
        Whether each target gets its own penalty. Only for leave-one-out.
    n_jobs : int, optional
        The most threads to use. By default, every core.

    Attributes
    ----------
    alpha_, best_score_ : float or ndarray of shape (n_targets,)
        The chosen penalty, and its score.
    cv_results_ : ndarray of shape (n_rows, n_alphas) or (n_rows, n_targets, n_alphas)
        Each row's squared error when left out or, with `scoring`, its prediction.
    coef_, intercept_
        As for `Ridge`.
    """

    _rules = {
        "alphas": _one_or_more(Real(0)),
        "fit_intercept": Boolean(),
        "scoring": Satisfies(lambda v: isinstance(v, str) or callable(v), "a scorer or its name")
        | Choice(None),
        "cv": Integer(2)
        | Satisfies(_gives_splits, "a splitter, an iterable of splits")
        | Choice(None),
        "gcv_mode": Choice("auto", "svd", "eigen", None),
        "store_cv_results": Boolean(),
        "alpha_per_target": Boolean(),
        "n_jobs": N_JOBS,
    }

    alphas: Any
    scoring: Any
    cv: Any
    store_cv_results: bool
    alpha_per_target: bool
    alpha_: Any

    def __init__(
        self,
        alphas: ArrayLike = (0.1, 1.0, 10.0),
        *,
        fit_intercept: bool = True,
        scoring: Any = None,
        cv: Any = None,
        gcv_mode: str | None = None,
        store_cv_results: bool = False,
        alpha_per_target: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> Self:
        """Score each penalty, and fit with the best. A row is left out with all of its weight."""
        problem = self._learn_problem(X, y, sample_weight)
        alphas, n_targets = np.array(self.alphas, np.float64, ndmin=1), problem.targets.shape[1]
        if self.cv is not None:
            self._search(X, y, sample_weight, groups, alphas)
            fit = fit_problem(problem, np.full(n_targets, self.alpha_), _is_wide(problem))
            self._adopt_fit(fit.solution.coef, fit.statistics)
            return self
        if not alphas.all():
            raise ValueError("The 'alphas' parameter may hold 0 only if cv is given, as in cv=5.")
        left_out = LeftOut(problem, alphas, _is_wide(problem))
        scores = self._score_left_out(left_out, problem)
        best = scores.argmax(axis=0)
        self.alpha_, self.best_score_ = alphas[best], scores.max(axis=0)
        self._adopt_fit(*left_out.fit(np.resize(self.alpha_, n_targets)))
        return self

    @property
    def _drops_first(self) -> bool:
        return False

    def _search(self, X: Any, y: Any, sample_weight: Any, groups: Any, alphas: Floats) -> None:
        if self.store_cv_results or self.alpha_per_target:
            raise ValueError("store_cv_results and alpha_per_target need cv=None.")
        search = GridSearchCV(
            Ridge(fit_intercept=self.fit_intercept, n_jobs=self.n_jobs),
            {"alpha": alphas.tolist()},
            scoring=self.scoring,
            cv=self.cv,
            refit=False,
            error_score="raise",
            n_jobs=self.n_jobs,
        ).fit(X, y, sample_weight=sample_weight, groups=groups)
        self.alpha_, self.best_score_ = search.best_params_["alpha"], search.best_score_

    def _score_left_out(self, left_out: LeftOut, problem: Problem) -> Floats:
        """Return a score for each alpha, or for each alpha and target."""
        _, targets, weights, _ = problem
        is_flat = targets.shape[1] == 1
        apart = self.alpha_per_target and not is_flat
        if self.scoring is not None or self.store_cv_results:
            errors = left_out.errors()
            results = errors**2 if self.scoring is None else targets[:, None] - errors
        if self.store_cv_results:
            self.cv_results_ = results[..., 0] if is_flat else results.transpose(0, 2, 1)
        if self.scoring is None:
            scores = -left_out.mean_squares()
            return scores if apart else np.asarray(scores.mean(axis=1))
        scorer = get_scorer(self.scoring)

        def judge(index: int, columns: int | slice) -> float:
            # The rows that the scorer hands to this model are already its predictions.
            options = {} if weights is None else {"sample_weight": weights}
            return float(
                scorer(_Echo(), results[:, index, columns], targets[:, columns], **options)
            )

        indices = range(results.shape[1])
        if apart:
            return np.array([[judge(i, j) for j in range(targets.shape[1])] for i in indices])
        return np.array([judge(i, 0 if is_flat else slice(None)) for i in indices])


class _Echo(LinearRegressor):
    """Stands in for a model whose predictions are already known."""

    def predict(self, X: Any) -> Floats:
        return np.asarray(X)


def _is_wide(problem: Problem) -> bool:
    return count_present(problem) < problem.design.n_columns + problem.centred
