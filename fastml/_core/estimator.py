"""The estimator protocol: parameters, fitted state, cloning and scores."""

import copy
import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, cached_property, wraps
from types import MappingProxyType
from typing import Any, ClassVar, Self, SupportsIndex, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fastml._core import sklearn_glue
from fastml._core.display import show_call
from fastml._core.errors import InvalidParameterError, NotFittedError, recognisable
from fastml._core.parameters import Rule
from fastml._core.schema import Schema, read_table
from fastml._core.scores import accuracy, r_squared
from fastml._core.table import Table
from fastml._core.targets import encode_labels, read_targets
from fastml._core.weights import read_weights

_Value = TypeVar("_Value")
_Fit = TypeVar("_Fit", bound=Callable[..., Any])


@dataclass(frozen=True, kw_only=True)
class Traits:
    """The input that an estimator takes: missing numbers, and sparse matrices."""

    missing: bool = False
    sparse: bool = False
    # Whether a table that a wrapper has encoded serves as well as the caller's own rows.
    tables: bool = True
    # False for an estimator that looks only at the shape of X and at its column names.
    reads_values: bool = True


class Estimator:
    """The base of every estimator.

    A subclass stores each argument of `__init__` under its own name and does nothing else there,
    gives each a rule in `_rules`, and decorates `fit` with `fitting`. Whatever it derives from
    its fitted state later is a `cached_property`, which refitting and pickling both drop.
    """

    _rules: ClassVar[Mapping[str, Rule]] = {}
    _traits: ClassVar[Traits] = Traits()
    _estimator_type: ClassVar[str | None] = None
    # Documentation that siblings share. It replaces "{shared}" in their docstrings.
    _shared_parameters: ClassVar[str] = ""

    schema_: Schema
    n_features_in_: int
    feature_names_in_: NDArray[Any]

    # During `fit`: the estimator as it was fitted before, if it was. Read it; never change it.
    _previous: Self | None = None
    # The attributes that the last fit set.
    _learned: tuple[str, ...] = ()
    _requests: sklearn_glue.Requests = MappingProxyType({})

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__doc__ and "{shared}" in cls.__doc__:
            cls.__doc__ = inspect.cleandoc(cls.__doc__).replace("{shared}", cls._shared_parameters)

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the parameters; if `deep`, those of inner estimators too, as `outer__inner`."""
        params = {name: getattr(self, name) for name in self._defaults()}
        if deep:
            for name, value in list(params.items()):
                if has_params(value):
                    params |= {f"{name}__{key}": v for key, v in value.get_params().items()}
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters, those of inner estimators as `outer__inner`. `fit` checks the values."""
        own = self.get_params(deep=False)
        nested: dict[str, dict[str, Any]] = {}
        for key, value in params.items():
            name, separator, inner_key = key.partition("__")
            if name not in own or (separator and not has_params(params.get(name, own[name]))):
                raise InvalidParameterError(
                    f"Invalid parameter {key!r} for {type(self).__name__}, "
                    f"whose parameters are {', '.join(sorted(own))}."
                )
            if separator:
                nested.setdefault(name, {})[inner_key] = value
        for name, inner_params in nested.items():
            params.get(name, own[name]).set_params(**inner_params)
        for name in params.keys() & own.keys():
            setattr(self, name, params[name])
        return self

    def __repr__(self) -> str:
        defaults, params = self._defaults(), self.get_params(deep=False)
        changed = {name: v for name, v in params.items() if repr(v) != repr(defaults[name])}
        return show_call(type(self).__name__, changed)

    def __getstate__(self) -> dict[str, Any]:
        return self._state()

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        if self.__sklearn_is_fitted__():
            self._check_params()  # now, while the model can still be mended, and not on loading
        return super().__reduce_ex__(protocol)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self.__sklearn_is_fitted__():
            self._check_params()
            self._check_state()

    def _state(self) -> dict[str, Any]:
        """Return the attributes, less those that are derived from the others."""
        state = vars(self).copy()
        for name in self._cached_names():
            state.pop(name, None)
        return state

    @classmethod
    @cache
    def _defaults(cls) -> dict[str, Any]:
        """Return the default of each parameter, in the order of its signature."""
        return {
            name: parameter.default
            for name, parameter in inspect.signature(cls).parameters.items()
            if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        }

    @classmethod
    @cache
    def _cached_names(cls) -> frozenset[str]:
        members = inspect.getmembers_static(cls)
        return frozenset(name for name, member in members if isinstance(member, cached_property))

    def _parts(self) -> list[Any]:
        """Return the estimators among the parameters, named lists of them included."""
        values = list(self.get_params(deep=False).values())
        for entries in [value for value in values if isinstance(value, list | tuple)]:
            values += [entry[1] for entry in entries if isinstance(entry, tuple) and entry[1:]]
        return [
            value for value in values if hasattr(value, "fit") or hasattr(value, "fit_resample")
        ]

    def _keep_params(self, arguments: dict[str, Any]) -> None:
        """Store the `locals()` of an `__init__` that does nothing else."""
        vars(self).update(arguments)
        del vars(self)["self"]

    def _check_state(self) -> None:
        """Raise `ValueError` if loaded state is unsafe for a kernel. Subclasses extend this."""
        if type(self.schema_) is not Schema:
            raise self._damaged("it has no schema")
        if self.n_features_in_ != self.schema_.n_columns:
            raise self._damaged(f"its schema does not have {self.n_features_in_} columns")

    def _damaged(self, fault: str) -> ValueError:
        return ValueError(f"This {type(self).__name__} is damaged: {fault}.")

    def _check_params(self) -> None:
        for name, rule in self._rules.items():
            if not rule.accepts(value := getattr(self, name)):
                rule.check(f"The {name!r} parameter of {type(self).__name__}", value)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise recognisable(NotFittedError)(
                f"This {type(self).__name__} is not fitted yet. Call 'fit' before using it."
            )

    def _learn_table(self, X: Any, categorical_features: Any = None) -> Table:
        """Read the training table, and remember its schema."""
        table = read_table(X, categorical_features, getattr(self, "n_jobs", None))
        self._adopt_schema(table.schema)
        return table

    def _adopt_schema(self, schema: Schema) -> None:
        """Take `schema` as that of the training table, which marks the estimator as fitted."""
        self.schema_ = schema
        self.n_features_in_ = schema.n_columns
        if schema.names is not None:
            self.feature_names_in_ = schema.names
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_

    def _read_table(self, X: Any) -> Table:
        """Read a table by the schema learned in `fit`."""
        self._check_fitted()
        return self.schema_.read(X, getattr(self, "n_jobs", None))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "schema_")

    def __sklearn_clone__(self) -> Self:
        twin: Self = _from_params(self)
        if self._requests:
            twin._requests = self._requests
        return twin

    def __sklearn_tags__(self) -> Any:
        traits = self._traits
        return sklearn_glue.tags(self._estimator_type, missing=traits.missing, sparse=traits.sparse)

    def get_metadata_routing(self) -> Any:
        """Tell scikit-learn's routing what to pass: `sample_weight`, unless set otherwise."""
        return sklearn_glue.metadata_request(type(self), self._requests)

    def set_fit_request(self, **requests: bool | str | None) -> Self:
        """Choose what scikit-learn's routing passes to `fit`: True, False, None or an alias."""
        self._requests = sklearn_glue.amend_requests(type(self), self._requests, "fit", requests)
        return self

    def set_partial_fit_request(self, **requests: bool | str | None) -> Self:
        """Choose what scikit-learn's routing passes to `partial_fit`."""
        self._requests = sklearn_glue.amend_requests(
            type(self), self._requests, "partial_fit", requests
        )
        return self

    def set_score_request(self, **requests: bool | str | None) -> Self:
        """Choose what scikit-learn's routing passes to `score`: True, False, None or an alias."""
        self._requests = sklearn_glue.amend_requests(type(self), self._requests, "score", requests)
        return self


class Classifier(Estimator):
    """An estimator that predicts labels."""

    _estimator_type = "classifier"

    classes_: NDArray[Any]

    def predict(self, X: Any) -> NDArray[Any]:
        """Return a label for each row."""
        raise NotImplementedError

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return the weighted share of rows that are predicted correctly."""
        return self._score_of(self.predict(X), y, sample_weight)

    @staticmethod
    def _score_of(predicted: NDArray[Any], y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        classes, codes = encode_labels(y, len(predicted))
        return accuracy(classes.take(codes), predicted, read_weights(sample_weight, len(predicted)))


class Regressor(Estimator):
    """An estimator that predicts numbers."""

    _estimator_type = "regressor"

    def predict(self, X: Any) -> NDArray[np.float64]:
        """Return a number for each row."""
        raise NotImplementedError

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2: the weighted share of the variance of `y` that the predictions explain."""
        return self._score_of(self.predict(X), y, sample_weight)

    @staticmethod
    def _score_of(predicted: NDArray[Any], y: ArrayLike, sample_weight: ArrayLike | None) -> float:
        targets = read_targets(y, len(predicted))
        return r_squared(targets, predicted, read_weights(sample_weight, len(predicted)))


def fitting(fit: _Fit) -> _Fit:
    """Make a `fit` method check its parameters, and take effect entirely or not at all.

    The method runs on a draft that holds nothing of any earlier fit, and the estimator takes
    the draft's state in one step at the end. A warm start finds the earlier fit in `_previous`.
    """

    @wraps(fit)
    def fit_draft(self: Estimator, *args: Any, **kwargs: Any) -> Estimator:
        if "_previous" in vars(self):  # Already a draft: a subclass has called `super().fit`.
            fit(self, *args, **kwargs)
            return self
        self._check_params()
        kept = self._state()
        for name in (*self._learned, "_learned"):
            kept.pop(name, None)
        draft = object.__new__(type(self))
        vars(draft).update(kept)
        draft._previous = self if self.__sklearn_is_fitted__() else None
        fit(draft, *args, **kwargs)
        del draft._previous
        draft._learned = tuple(name for name in vars(draft) if name not in kept)
        self.__dict__ = vars(draft)
        return self

    return cast("_Fit", fit_draft)


def clone(estimator: _Value, *, safe: bool = True) -> _Value:
    """Return an unfitted estimator with copies of the same parameters.

    Parameters
    ----------
    estimator : estimator, or a list, tuple, set or dict of them
        One of fastml's, or any that follows scikit-learn's conventions.
    safe : bool, default=True
        Whether to refuse what is not an estimator. If False, it is deep-copied.
    """
    given: Any = estimator
    twin: Any
    if type(given) is dict:
        twin = {key: clone(value, safe=safe) for key, value in given.items()}
    elif type(given) in (list, tuple, set, frozenset):
        twin = type(given)(clone(value, safe=safe) for value in given)
    elif hasattr(given, "__sklearn_clone__") and not isinstance(given, type):
        twin = given.__sklearn_clone__()
    elif has_params(given):
        twin = _from_params(given)
    elif safe:
        raise TypeError(f"Cannot clone {given!r}: it is not an instance with a get_params method.")
    else:
        twin = copy.deepcopy(given)
    return cast("_Value", twin)


def _from_params(estimator: Any) -> Any:
    return type(estimator)(**clone(estimator.get_params(deep=False), safe=False))


def has_params(value: Any) -> bool:
    """Say whether this is an estimator, and not the class of one."""
    return hasattr(value, "get_params") and not isinstance(value, type)
