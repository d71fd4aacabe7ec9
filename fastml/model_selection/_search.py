"""Choose an estimator's parameters by cross-validation."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from time import perf_counter
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.errors import FitFailedWarning, warn
from fastml._core.estimator import Estimator, Traits, clone, fitting
from fastml._core.interop import estimator_type, fits_job
from fastml._core.members import count_cells
from fastml._core.parameters import (
    N_JOBS,
    RANDOM_STATE,
    VERBOSE,
    Boolean,
    Instance,
    Integer,
    Satisfies,
)
from fastml._core.random import RandomState
from fastml._core.rows import Rows
from fastml._core.values import Array, quote
from fastml.metrics._scorers import apply_scorers, read_scorers
from fastml.model_selection._grids import Grid, ParameterGrid, ParameterSampler
from fastml.model_selection._paths import configure
from fastml.model_selection._splits import Splits
from fastml.model_selection._trials import ERROR_SCORE, Contest, Results, rank


def _delegate(name: str) -> Any:
    def method(self: "Search", X: Any) -> Any:
        self._check_fitted()
        return getattr(self.best_estimator_, name)(X)

    method.__name__, method.__doc__ = name, f"Call `{name}` of the best estimator."
    return available_if(lambda search: search.refit and hasattr(search._model, name))(method)


def _forward(name: str) -> property:
    return property(lambda search: getattr(search.best_estimator_, name))


class Search(Estimator):
    """What the searches share: all but the making of candidates."""

    _rules = {
        "estimator": Satisfies(lambda value: hasattr(value, "fit"), "an estimator"),
        "n_jobs": N_JOBS,
        "refit": Boolean() | Instance(str) | Satisfies(callable, "a function of cv_results_"),
        "verbose": VERBOSE,
        "pre_dispatch": Integer(1) | Instance(str),
        "error_score": ERROR_SCORE,
        "return_train_score": Boolean(),
    }
    # Candidates, scorers and splitters may each need the caller's own rows.
    _traits = Traits(missing=True, sparse=True, tables=False)

    estimator: Any
    scoring: Any
    n_jobs: int | None
    refit: bool | str | Callable[[dict[str, Any]], int]
    cv: Any
    verbose: int
    error_score: float | str
    return_train_score: bool

    best_estimator_: Any

    predict = _delegate("predict")
    predict_proba = _delegate("predict_proba")
    predict_log_proba = _delegate("predict_log_proba")
    decision_function = _delegate("decision_function")
    score_samples = _delegate("score_samples")
    transform = _delegate("transform")
    inverse_transform = _delegate("inverse_transform")

    classes_ = _forward("classes_")
    n_features_in_ = _forward("n_features_in_")
    feature_names_in_ = _forward("feature_names_in_")

    @fitting
    def fit(
        self,
        X: Any,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Score every candidate on every split, then fit the best on all rows.

        Weights are used both to fit and to score. Groups go to the splitter, and `params` to `fit`.
        """
        scorers = read_scorers(self.estimator, self.scoring)
        self.multimetric_ = list(scorers) != ["score"]
        if self.multimetric_:
            self._deciding_score(scorers)
        settings = list(self._candidates())
        models = [configure(self.estimator, setting) for setting in settings]
        contest = Contest(
            models,
            settings,
            scorers,
            self.n_jobs,
            self.error_score,
            self.return_train_score,
            verbose=self.verbose,
        )
        given = Rows.read(X, y, sample_weight, groups, params)
        rows = contest.encode(given)
        results = contest.run(rows, Splits.of(self.cv, models[0], given))
        self.multimetric_ = list(results.test) != ["score"]
        self.scorer_ = scorers["score"] if list(scorers) == ["score"] else scorers
        self.n_splits_ = results.fit_time.shape[1]
        self.cv_results_ = _tabulate(settings, results)
        self._choose(results)
        if self.refit:
            start = perf_counter()
            self.best_estimator_ = self._refit(models[self.best_index_], rows)
            self.refit_time_ = perf_counter() - start
        return self

    def score(
        self, X: Any, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Score the best estimator as the search scored it."""
        self._check_fitted()
        if not self.refit:
            raise AttributeError("With refit=False there is no best estimator to score.")
        scorers = self.scorer_ if isinstance(self.scorer_, dict) else {"score": self.scorer_}
        scores = apply_scorers(scorers, self.best_estimator_, X, y, sample_weight)
        return scores[self.refit if self.refit in scores else next(iter(scores))]

    @property
    def _model(self) -> Any:
        return getattr(self, "best_estimator_", self.estimator)

    @property
    def _estimator_type(self) -> str | None:  # type: ignore[override]
        return estimator_type(self.estimator)

    def _candidates(self) -> Iterable[dict[str, Any]]:
        raise NotImplementedError

    def _refit(self, model: Any, rows: Rows) -> Any:
        """Fit within `n_jobs`. Without that limit, the model shows its own progress."""
        if self.n_jobs is None:
            return rows.fit(clone(model))
        with fits_job(self.n_jobs, [model], 1, count_cells(rows.X), "Refitting") as job:
            return job.map(rows.fit, [clone(model)])[0]

    def _deciding_score(self, names: Iterable[str]) -> str | None:
        if not self.multimetric_:
            return "score"
        if callable(self.refit) or not self.refit:
            return None
        if not isinstance(self.refit, str) or self.refit not in names:
            raise ValueError(
                f"With several scores, refit must name the one that decides ({quote(names)}), "
                f"or be False or a function; got {self.refit!r}."
            )
        return self.refit

    def _choose(self, results: Results) -> None:
        table, name = self.cv_results_, self._deciding_score(results.test)
        for score in results.test:
            is_undefined = np.isnan(table[f"mean_test_{score}"])
            if score == name and is_undefined.all():
                raise next(iter(results.errors.values()), None) or ValueError(
                    f"Every candidate's {score} is NaN on some split, so none can be chosen. "
                    "Use a scoring that is defined on every split, or larger test folds."
                )
            is_undefined[list(results.errors)] = False
            if is_undefined.any():
                listed = quote(np.array(table["params"])[is_undefined])
                message = (
                    f"These candidates' {score} is NaN on some split, so they rank last: {listed}."
                )
                warn(message, FitFailedWarning)
        if callable(self.refit):
            self.best_index_ = self.refit(table)
            Integer(0, len(table["params"]) - 1).check("The result of refit", self.best_index_)
        elif name is not None:
            self.best_index_ = int(table[f"rank_test_{name}"].argmin())
            self.best_score_ = float(table[f"mean_test_{name}"][self.best_index_])
        else:
            return
        self.best_params_ = table["params"][self.best_index_]

    def _check_state(self) -> None:
        """The best estimator checks its own."""

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "cv_results_")

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import get_tags

        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.input_tags, tags.target_tags = inner.input_tags, inner.target_tags
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags


class GridSearchCV(Search):
    """Cross-validate every combination of some parameters, and fit the best on all rows.

    Where one fit gives exactly the scores of many candidates, as for `n_neighbors`, `n_estimators`
    and `ccp_alpha`, only that fit is made.

    Parameters
    ----------
    estimator : estimator
    param_grid : dict of lists, or a list of such dicts
        The values to try for each parameter.
    refit : bool, str or callable, default=True
        Whether to fit the best candidate. With several scores, the name of the one that decides.
        A callable gets `cv_results_` and returns the best candidate's position.
    scoring, n_jobs, cv, verbose, pre_dispatch, error_score, return_train_score
        As in `cross_validate`. A candidate that fails or scores NaN is reported, and ranks last.

    Attributes
    ----------
    cv_results_ : dict of arrays
        Each candidate's parameters, scores, ranks and times, ready to become a data frame.
    best_estimator_ : estimator
    best_params_ : dict
    best_score_ : float
    best_index_ : int
        Of equal candidates, the first.
    n_splits_ : int
    refit_time_ : float
    scorer_ : scorer, or dict of them
    multimetric_ : bool

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[1], [2], [3]] * 5, ["low", "middle", "high"] * 5
    >>> GridSearchCV(DecisionTreeClassifier(), {"max_depth": [1, 2, 3]}).fit(X, y).best_params_
    {'max_depth': 2}
    """

    _rules = {**Search._rules, "param_grid": Instance(Mapping, list, tuple)}

    param_grid: Grid

    def __init__(
        self,
        estimator: Any,
        param_grid: Grid,
        *,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self._keep_params(locals())

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return ParameterGrid(self.param_grid)


class RandomizedSearchCV(Search):
    """Cross-validate random combinations of some parameters, and fit the best on all rows.

    Parameters
    ----------
    estimator : estimator
    param_distributions : dict, or a list of dicts
        For each parameter, a list of values, or a distribution such as SciPy's.
    n_iter : int, default=10
        The number of candidates. If all are lists, none is drawn twice.
    random_state : int, RandomState, Generator or None, default=None
    scoring, n_jobs, refit, cv, verbose, pre_dispatch, error_score, return_train_score
        As in `GridSearchCV`, which has the same attributes.
    """

    _rules = {
        **Search._rules,
        "param_distributions": Instance(Mapping, list, tuple),
        "n_iter": Integer(1),
        "random_state": RANDOM_STATE,
    }

    param_distributions: Grid
    n_iter: int
    random_state: RandomState

    def __init__(
        self,
        estimator: Any,
        param_distributions: Grid,
        *,
        n_iter: int = 10,
        scoring: Any = None,
        n_jobs: int | None = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        cv: Any = None,
        verbose: int = 0,
        pre_dispatch: int | str = "2*n_jobs",
        random_state: RandomState = None,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
    ) -> None:
        self._keep_params(locals())

    def _candidates(self) -> Iterable[dict[str, Any]]:
        return ParameterSampler(
            self.param_distributions, self.n_iter, random_state=self.random_state
        )


def _tabulate(settings: Sequence[dict[str, Any]], results: Results) -> dict[str, Any]:
    table: dict[str, Any] = {}
    for name, times in ("fit_time", results.fit_time), ("score_time", results.score_time):
        table |= {f"mean_{name}": times.mean(1), f"std_{name}": times.std(1)}
    for name in dict.fromkeys(name for setting in settings for name in setting):
        table[f"param_{name}"] = _column(name, settings)
    table["params"] = list(settings)
    for side, by_name in ("test", results.test), ("train", results.train):
        for name, scores in by_name.items():
            table |= {f"split{i}_{side}_{name}": column for i, column in enumerate(scores.T)}
            with np.errstate(invalid="ignore"):
                means, spreads = scores.mean(1), scores.std(1)
            table |= {f"mean_{side}_{name}": means, f"std_{side}_{name}": spreads}
            if side == "test":
                table[f"rank_test_{name}"] = rank(means, list(results.errors))
    return table


def _column(name: str, settings: Sequence[Mapping[str, Any]]) -> Array:
    values = [setting[name] for setting in settings if name in setting]
    are_numbers = all(isinstance(value, int | float | np.number) for value in values)
    column = np.zeros(len(settings), np.array(values).dtype if are_numbers else object)
    for index, setting in enumerate(settings):
        if name in setting:
            column[index] = setting[name]
    return np.ma.MaskedArray(column, [name not in setting for setting in settings])
