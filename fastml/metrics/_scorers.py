"""Scorers: metrics that ask a fitted model for its output, and for which more is better."""

import difflib
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from operator import attrgetter
from typing import Any, Self

import numpy as np

from fastml._core.interop import takes_argument
from fastml._core.parameters import Choice
from fastml._core.sklearn_glue import helper_request
from fastml._core.values import Array, quote
from fastml.metrics import _curves, _deviance, _labels, _probabilities, _rates, _regression
from fastml.metrics._inputs import find_positive

METHOD = Choice("predict", "predict_proba", "predict_log_proba", "decision_function")
_SEVERAL = list, tuple, set, Mapping
_RANKING_METHODS = ("decision_function", "predict_proba")


@dataclass
class Scorer:
    """A metric as `scorer(estimator, X, y, sample_weight=None)`. `make_scorer` builds one."""

    metric: Callable[..., Any]
    methods: tuple[str, ...] = ("predict",)
    sign: int = 1
    options: Mapping[str, Any] = field(default_factory=dict)
    weights_request: bool | str | None = True

    def __call__(self, estimator: Any, X: Any, y_true: Any, sample_weight: Any = None) -> float:
        method = self.method_of(estimator)
        return self.judge(estimator, getattr(estimator, method)(X), y_true, sample_weight)

    def __repr__(self) -> str:
        settings = {"response_method": self.methods, "greater_is_better": self.sign > 0}
        listed = ", ".join(f"{key}={v!r}" for key, v in {**settings, **self.options}.items())
        return f"make_scorer({getattr(self.metric, '__name__', self.metric)}, {listed})"

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's routing to pass weights."""
        return helper_request(type(self), "score", {"sample_weight": self.weights_request})

    def set_score_request(self, *, sample_weight: bool | str | None = True) -> Self:
        """Ask scikit-learn's routing for weights under another name or, with False, ignore them."""
        self.weights_request = sample_weight
        return self

    # scikit-learn's searches, tuned thresholds and LogisticRegressionCV read a scorer by these.
    _score_func = property(attrgetter("metric"))
    _response_method = property(attrgetter("methods"))
    _sign = property(attrgetter("sign"))
    _kwargs = property(attrgetter("options"))

    def _accept_sample_weight(self) -> bool:
        return True

    def method_of(self, estimator: Any) -> str:
        """Name the method of the estimator whose output the metric takes."""
        for method in self.methods:
            if hasattr(estimator, method):
                return method
        raise AttributeError(
            f"{self!r} needs {' or '.join(self.methods)}, which {type(estimator).__name__} lacks."
        )

    def judge(self, estimator: Any, output: Array, y_true: Any, sample_weight: Any) -> float:
        """Score what the estimator's `method_of` returned."""
        options, method = dict(self.options), self.method_of(estimator)
        if method != "predict" and hasattr(estimator, "classes_"):
            classes = np.asarray(estimator.classes_)
            if len(classes) == 2:
                output = self._of_positive_class(output, classes, options)
            if self.metric in _TOLD_THE_CLASSES:  # since a fold may lack some
                options.setdefault("labels", classes)
        if sample_weight is not None and self.weights_request is not False:
            options["sample_weight"] = sample_weight
        return self.sign * float(_call(self.metric, y_true, output, **options))

    def _of_positive_class(self, output: Array, classes: Array, options: dict[str, Any]) -> Array:
        label = options.get("pos_label")
        if label is None and self.metric is _curves.average_precision_score:
            label = 1
        if label is None and self.metric is _probabilities.brier_score_loss:
            label = options["pos_label"] = classes[1]  # the loss is the same for either class
        place = 1 if label is None else find_positive(classes, label)
        return output[:, place] if output.ndim == 2 else output if place else -output


_TOLD_THE_CLASSES = (
    _curves.roc_auc_score,
    _curves.top_k_accuracy_score,
    _probabilities.log_loss,
    _probabilities.brier_score_loss,
)


def make_scorer(
    score_func: Callable[..., Any],
    *,
    response_method: str | Sequence[str] = "predict",
    greater_is_better: bool = True,
    **kwargs: Any,
) -> Scorer:
    """Turn a metric into a scorer for `scoring=`.

    Parameters
    ----------
    score_func : callable
        `score_func(y_true, output, **kwargs)`. It gets `sample_weight` when there are weights.
    response_method : str or list of str, default="predict"
        The model's method that gives the output; of a list, the first that it has. With two
        classes, scores and probabilities are those of `pos_label`, or else of the later class.
    greater_is_better : bool, default=True
        If False, the scorer returns the metric negated.
    **kwargs
        Passed to the metric.

    Examples
    --------
    >>> from fastml.metrics import fbeta_score
    >>> scorer = make_scorer(fbeta_score, beta=2, pos_label="spam")
    """
    if not callable(score_func):
        raise TypeError(f"score_func must be a metric(y_true, y_pred); got {score_func!r}.")
    methods = (response_method,) if isinstance(response_method, str) else tuple(response_method)
    for method in methods:
        METHOD.check("response_method", method)
    return Scorer(score_func, methods, 1 if greater_is_better else -1, kwargs)


def get_scorer_names() -> list[str]:
    """Return every name that `scoring=` takes."""
    return sorted(_named_scorers())


def get_scorer(scoring: Any) -> Any:
    """Return the scorer of this name. A scorer, or None, is returned as it is."""
    if isinstance(scoring, str):
        if scoring not in _named_scorers():
            near = difflib.get_close_matches(scoring, get_scorer_names(), cutoff=0.5)
            hint = f" The nearest are {quote(near)}." if near else ""
            raise ValueError(
                f"scoring={scoring!r} is not a valid scoring value.{hint} "
                "fastml.metrics.get_scorer_names() lists them all."
            )
        return replace(_named_scorers()[scoring])  # A copy, which the caller may change.
    if scoring is not None and not callable(scoring):
        raise TypeError(f"scoring must be a name or a scorer(estimator, X, y); got {scoring!r}.")
    if inspect.isfunction(scoring) and takes_argument(scoring, "y_true") and _is_metric(scoring):
        raise ValueError(
            f"scoring={scoring.__name__} is a metric, not a scorer(estimator, X, y). "
            f"Pass make_scorer({scoring.__name__}), or its name."
        )
    return scoring


def check_scoring(
    estimator: Any = None, scoring: Any = None, *, allow_none: bool = False, raise_exc: bool = True
) -> Any:
    """Return the scorer for `scoring`; for None, one that calls the estimator's own `score`.

    For a list or dict of them, it returns a dict of scores. A scorer's error is always raised.
    """
    Choice(True).check("raise_exc", raise_exc)
    if isinstance(scoring, _SEVERAL):
        return partial(apply_scorers, read_scorers(estimator, scoring))
    if scoring is not None:
        return get_scorer(scoring)
    if hasattr(estimator, "score"):
        return own_score
    if allow_none:
        return None
    raise TypeError(f"{type(estimator).__name__} has no score method, so scoring must be given.")


def read_scorers(estimator: Any, scoring: Any) -> dict[str, Any]:
    """Return by name the scorers of any `scoring=`. A single one is called "score"."""
    if not isinstance(scoring, _SEVERAL):
        return {"score": check_scoring(estimator, scoring)}
    if not scoring or not all(isinstance(name, str) for name in scoring):
        raise ValueError(
            f"Several scores must be a list of names or a dict of scorers; got {scoring!r}."
        )
    if not isinstance(scoring, Mapping):
        scoring = {
            name: name for name in (sorted(scoring) if isinstance(scoring, set) else scoring)
        }
    return {name: check_scoring(estimator, one) for name, one in scoring.items()}


def apply_scorers(
    scorers: Mapping[str, Any], model: Any, X: Any, y: Any = None, sample_weight: Any = None
) -> dict[str, float]:
    """Return the scores by name, predicting once for all. A callable may return a dict of them."""
    outputs: dict[str, Array] = {}
    scores: dict[str, float] = {}
    weights = {} if sample_weight is None else {"sample_weight": sample_weight}
    for name, scorer in scorers.items():
        if isinstance(scorer, Scorer):
            if (method := scorer.method_of(model)) not in outputs:
                outputs[method] = getattr(model, method)(X)
            scores[name] = scorer.judge(model, outputs[method], y, sample_weight)
        else:
            found = _call(scorer, model, *_given(X, y), **weights)
            named = found if isinstance(found, Mapping) else {name: found}
            scores |= {key: float(value) for key, value in named.items()}
    return scores


def need_only_outputs(scorers: Mapping[str, Any]) -> bool:
    """Say whether the scorers leave X to the model, so that it may be an encoded table."""
    return all(one is own_score or isinstance(one, Scorer) for one in scorers.values())


def metrics_of(scorers: Mapping[str, Any]) -> list[Any]:
    """Return the functions that the scorers run."""
    return [one.metric if isinstance(one, Scorer) else one for one in scorers.values()]


def own_score(estimator: Any, X: Any, y_true: Any = None, **weights: Any) -> float:
    """Score a model by its own `score` method."""
    return float(_call(estimator.score, *_given(X, y_true), **weights))


def _given(X: Any, y: Any) -> tuple[Any, ...]:
    """Leave out a y of None, which the score of an unsupervised model need not take."""
    return (X,) if y is None else (X, y)


def _call(function: Any, /, *args: Any, **options: Any) -> Any:
    """Call a scorer or metric, and explain a refusal of weights."""
    try:
        return function(*args, **options)
    except TypeError as error:
        # A signature would not tell, since wrappers pass any keyword on.
        refused = "unexpected keyword argument 'sample_weight'" in str(error)
        if not (refused and "sample_weight" in options):
            raise
        raise TypeError(
            f"{getattr(function, '__qualname__', function)} takes no sample_weight, so the score "
            "would ignore the weights. Give it a sample_weight parameter, choose another scoring, "
            "or pass no weights."
        ) from error


def _is_metric(function: Any) -> bool:
    return any(takes_argument(function, name) for name in ("y_pred", "y_score", "y_proba"))


def _expected_cost(y_true: Any, y_score: Any, **options: Any) -> float:
    return _curves.cost_curve(y_true, y_score, **options).expected_cost


@cache
def _named_scorers() -> dict[str, Scorer]:
    scorers = {
        "accuracy": Scorer(_labels.accuracy_score),
        "balanced_accuracy": Scorer(_labels.balanced_accuracy_score),
        "matthews_corrcoef": Scorer(_labels.matthews_corrcoef),
        "neg_error_rate": Scorer(_labels.error_rate, sign=-1),
        "neg_log_loss": Scorer(_probabilities.log_loss, ("predict_proba",), -1),
        "neg_brier_score": Scorer(_probabilities.brier_score_loss, ("predict_proba",), -1),
        "roc_auc": Scorer(_curves.roc_auc_score, _RANKING_METHODS),
        "average_precision": Scorer(_curves.average_precision_score, _RANKING_METHODS),
        "top_k_accuracy": Scorer(_curves.top_k_accuracy_score, _RANKING_METHODS),
        "break_even_point": Scorer(_curves.break_even_point, _RANKING_METHODS),
        "neg_expected_cost": Scorer(_expected_cost, _RANKING_METHODS, -1),
        "r2": Scorer(_regression.r2_score),
        "explained_variance": Scorer(_regression.explained_variance_score),
    }
    for name in "precision", "recall", "specificity", "f1", "jaccard":
        metric = getattr(_rates, f"{name}_score")
        scorers[name] = Scorer(metric)
        for average in "macro", "micro", "weighted":
            scorers[f"{name}_{average}"] = make_scorer(metric, average=average)
    for scheme in "ovr", "ovo":
        for suffix, average in ("", "macro"), ("_weighted", "weighted"):
            options = {"multi_class": scheme, "average": average}
            scorer = Scorer(_curves.roc_auc_score, ("predict_proba",), options=options)
            scorers[f"roc_auc_{scheme}{suffix}"] = scorer
    for loss in (
        _regression.max_error,
        _regression.mean_absolute_error,
        _regression.mean_absolute_percentage_error,
        _deviance.mean_gamma_deviance,
        _deviance.mean_poisson_deviance,
        _regression.mean_squared_error,
        _regression.mean_squared_log_error,
        _regression.median_absolute_error,
        _regression.root_mean_squared_log_error,
        _regression.root_mean_squared_error,
    ):
        scorers[f"neg_{loss.__name__}"] = Scorer(loss, sign=-1)
    return scorers
