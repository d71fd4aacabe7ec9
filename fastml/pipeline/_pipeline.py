"""Chain transformers, samplers and a final estimator into one estimator."""

from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import (
    Named,
    NamedParts,
    address,
    addressed_to,
    available_if,
    default_names,
    named_list,
)
from fastml._core.estimator import Traits
from fastml._core.interop import count_rows, estimator_type, is_fitted, is_ours, runs_users_code
from fastml._core.output import to_array
from fastml._core.parameters import Boolean, Choice, Instance, Satisfies
from fastml._core.rows import Rows
from fastml._core.steps import (
    fit_transform_present,
    is_sampler,
    is_transformer,
    splits_any_rows,
)
from fastml._core.table import Table
from fastml._core.transformer import Output, Transformer
from fastml._core.weights import read_weights
from fastml.pipeline._chain import (
    Steps,
    accepts_table,
    all_or_nothing,
    applied,
    fit_chain,
    is_skipped,
    output_names,
    pass_through,
)


def _last_has(method: str) -> Callable[["Pipeline"], bool]:
    return lambda pipeline: hasattr(pipeline._last, method)


def _only_transforms(pipeline: "Pipeline") -> bool:
    return is_skipped(pipeline._last) or is_transformer(pipeline._last)


def _is_invertible(pipeline: "Pipeline") -> bool:
    return all(hasattr(step, "inverse_transform") for _, step in applied(pipeline._entries()))


class Pipeline(NamedParts):
    """Pass a table through some steps in turn.

    Column names and categories go from step to step, and sample weights and groups reach them all.

    Parameters
    ----------
    steps : list of (name, estimator)
        All but the last are transformers, or samplers (with `fit_resample`), which act in `fit`
        only. "passthrough" or None skips a step. The steps are fitted in place.
    transform_input : list of str, optional
        Arguments of `fit` that are tables or tuples of them, such as validation rows, and are to
        pass through the steps before the one that takes them.
    memory : str or joblib.Memory, optional
        Where to cache the fits of transformers that are, or hold, another library's code. Copies
        of those are fitted, and replace them in `steps`. The last step is never cached.
    verbose : bool, default=False
        Whether to print the time that each step takes to fit.

    Attributes
    ----------
    named_steps : dict
        The steps by name, also as attributes. `pipeline[name]`, `[0]` and `[:-1]` work too.

    Examples
    --------
    >>> from fastml.impute import SimpleImputer
    >>> from fastml.tree import DecisionTreeRegressor
    >>> model = Pipeline([("fill", SimpleImputer()), ("tree", DecisionTreeRegressor())])
    >>> model.fit([[1, "red"], [None, "blue"], [5, "red"]], [10, 20, 30]).predict([[3, "blue"]])
    array([20.])
    """

    _rules = {
        "steps": named_list(2, "(name, estimator) pairs"),
        "transform_input": Instance(list, tuple) | Choice(None),
        "memory": Instance(str)
        | Satisfies(lambda value: hasattr(value, "cache"), "a joblib.Memory")
        | Choice(None),
        "verbose": Boolean() | Choice(0, 1),
    }
    _traits = Traits(missing=True, sparse=True)
    _list_name = "steps"

    def __init__(
        self,
        steps: Steps,
        *,
        transform_input: Sequence[str] | None = None,
        memory: Any = None,
        verbose: bool = False,
    ) -> None:
        self.steps, self.transform_input = steps, transform_input
        self.memory, self.verbose = memory, verbose

    def __len__(self) -> int:
        return len(self.steps)

    def __getitem__(self, key: int | str | slice) -> Any:
        if not isinstance(key, slice):
            return dict(self.steps)[key] if isinstance(key, str) else self.steps[key][1]
        if key.step not in (None, 1):
            raise ValueError(f"A slice of a Pipeline must have a step of 1; got {key.step}.")
        return type(self)(**self.get_params(deep=False)).set_params(steps=self.steps[key])

    @property
    def named_steps(self) -> Named:
        return Named(self.steps)

    def __getattr__(self, name: str) -> Any:
        """Take the fitted attributes from the steps that have them."""
        if name == "classes_":
            return self._last.classes_
        if name in ("n_features_in_", "feature_names_in_") and (steps := applied(self._entries())):
            return getattr(steps[0][1], name)
        return object.__getattribute__(self, name)

    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Fit each step on the output of the one before. If any fails, all stay as they were.

        Parameters
        ----------
        X, y : the table and the targets
        sample_weight : array-like of shape (n_rows,), optional
            Given to every step. No step sees the rows of weight 0.
        groups : array-like of shape (n_rows,), optional
            Given to the steps that split rows by them.
        **params
            `name__key` is an argument for the `fit` of the step of that name, and a plain `key` for
            each step that takes it.
        """
        self._check_params()
        rows = Rows(X, y, sample_weight, groups, address(params, "fit", self.steps))
        self._fit(rows.present() if self._may_drop_rows() else rows, None)
        return self

    @available_if(_only_transforms)
    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        **params: Any,
    ) -> Any:
        """Fit, and transform the same rows: all of them, whatever a sampler drew."""
        return self._fit_transform(X, y, sample_weight, groups, False, **params)

    @available_if(_last_has("fit_resample"))
    def fit_resample(
        self, X: Any, y: Any, sample_weight: ArrayLike | None = None, **params: Any
    ) -> tuple[Any, ...]:
        """Fit, and return the last sampler's X and y; if weights are given, its weights too."""
        self._check_params()
        rows = Rows(X, y, sample_weight, None, address(params, "fit_resample", self.steps))
        drawn = self._fit(rows.present(), False)
        return drawn[:2] if sample_weight is None else drawn[:3]

    @available_if(_last_has("fit_predict"))
    def fit_predict(self, X: Any, y: Any = None, **params: Any) -> Any:
        """Fit the earlier steps, and return the last one's `fit_predict` of their output."""
        params = address(params, "fit", self.steps)
        own = addressed_to(params, self.steps[-1][0])
        params = {k: v for k, v in params.items() if not k.startswith(f"{self.steps[-1][0]}__")}
        prepared = self[:-1].fit_transform(X, y, **params) if len(self) > 1 else X
        return self._last.fit_predict(prepared, y, **own)

    @available_if(_last_has("predict"))
    def predict(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's prediction."""
        return self._last.predict(self._prepare(X), **params)

    @available_if(_last_has("predict_proba"))
    def predict_proba(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's probabilities."""
        return self._last.predict_proba(self._prepare(X), **params)

    @available_if(_last_has("predict_log_proba"))
    def predict_log_proba(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's log-probabilities."""
        return self._last.predict_log_proba(self._prepare(X), **params)

    @available_if(_last_has("decision_function"))
    def decision_function(self, X: Any, **params: Any) -> Any:
        """Transform X, and return the last step's decision values."""
        return self._last.decision_function(self._prepare(X), **params)

    @available_if(_last_has("score_samples"))
    def score_samples(self, X: Any) -> Any:
        """Transform X, and return the last step's score for each row."""
        return self._last.score_samples(self._prepare(X))

    @available_if(_last_has("score"))
    def score(
        self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None, **params: Any
    ) -> Any:
        """Transform X, and return the last step's score."""
        if sample_weight is not None:
            params["sample_weight"] = sample_weight
        return self._last.score(self._prepare(X), y, **params)

    @available_if(_only_transforms)
    def transform(self, X: Any, **params: Any) -> Any:
        """Pass X through every step but the samplers."""
        return self._transform(X, False, **params)

    @available_if(_is_invertible)
    def inverse_transform(self, X: Any, **params: Any) -> Any:
        """Undo every step, from the last to the first."""
        self._check_fitted()
        params = address(params, "inverse_transform", self.steps)
        for name, step in reversed(applied(self.steps)):
            X = step.inverse_transform(X, **addressed_to(params, name))
        return X

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Any:
        """Return the names of the output columns. `pipeline[:-1]` gives those that a model sees."""
        return output_names(self.steps, input_features)

    def set_output(self, *, transform: Output | None = None) -> Self:
        """Choose what each transformer returns: "default" arrays, "pandas" or "polars" frames."""
        for _, step in self.steps:
            if transform is not None and hasattr(step, "set_output"):
                step.set_output(transform=transform)
        return self

    @property
    def _last(self) -> Any:
        return entries[-1][1] if (entries := self._entries()) else None

    @property
    def _estimator_type(self) -> str | None:  # type: ignore[override]
        return estimator_type(self._last)

    @property
    def _reads_tables(self) -> bool:
        return accepts_table(self.steps, False)

    def _check_params(self) -> None:
        super()._check_params()
        if not self.steps:
            raise ValueError("steps is empty, but a Pipeline needs at least one.")
        for place, (name, step) in enumerate(self.steps, 1):
            is_last = place == len(self.steps)
            # The transformers of an inner pipeline that resamples would not act after `fit`.
            resamples = is_sampler(step) and not hasattr(step, "steps")
            usable = hasattr(step, "fit") if is_last else is_transformer(step) or resamples
            if isinstance(step, type) or not (usable or is_skipped(step)):
                kind = "an estimator" if is_last else "a transformer, a sampler"
                raise TypeError(f"Step {name!r} must be {kind} or 'passthrough'; got {step!r}.")

    def _may_drop_rows(self) -> bool:
        """Say whether no step has folds that are given as positions, which would then shift."""
        return all(splits_any_rows(getattr(step, "cv", None)) for _, step in self.steps)

    def _fit(self, rows: Rows, encoded: bool | None) -> Rows:
        """Fit the steps. Return the last one's output, unless `encoded` is None."""
        with all_or_nothing(self):
            if self.memory is not None:
                self.steps = list(self.steps)  # The caller's list keeps its unfitted steps.
            options = self.transform_input or (), self.memory, self.verbose
            return fit_chain(self.steps, rows, encoded, *options)

    def _fit_transform(
        self, X: Any, y: Any, sample_weight: Any, groups: Any, encoded: bool, **params: Any
    ) -> Any:
        self._check_params()
        weights = None if sample_weight is None else read_weights(sample_weight, count_rows(X))
        drops_rows = weights is not None and not weights.all() and self._may_drop_rows()
        resamples = any(is_sampler(step) for _, step in self.steps)
        if resamples:
            self._refuse_cross_fitting()
        if resamples or (drops_rows and not runs_users_code(self)):
            return self.fit(X, y, weights, groups, **params)._transform(X, encoded)
        # A step's own `fit_transform` may keep each row's target out of that row's output.
        rows = Rows(X, y, weights, groups, address(params, "fit", self.steps))

        def fit_transform(rows: Rows) -> Any:
            return _handed_out(self._fit(rows, encoded).X, encoded)

        if not drops_rows:
            return fit_transform(rows)
        return fit_transform_present(
            self, rows, fit_transform, lambda X: self._transform(X, encoded)
        )

    def _refuse_cross_fitting(self) -> None:
        """A sampler breaks the link between a step's out-of-fold output and the caller's rows."""
        for name, part in self.get_params().items():
            if hasattr(part, "cv") and "fit_transform" in vars(type(part)):
                raise ValueError(
                    f"Step {name!r} keeps each row's target out of its output by cross-fitting, "
                    "which fit_transform cannot do in a pipeline that has a sampler. Put the "
                    "steps in one pipeline with the final estimator, and call fit."
                )

    def _transform(self, X: Any, encoded: bool, **params: Any) -> Any:
        self._check_fitted()
        params = address(params, "transform", self.steps)
        return _handed_out(pass_through(self.steps, X, len(self.steps), encoded, params), encoded)

    def _prepare(self, X: Any) -> Any:
        """Return X as the last step takes it."""
        self._check_fitted()
        return pass_through(self.steps, X, len(self.steps) - 1)

    def _path(self) -> tuple[str, Callable[..., Any]] | None:
        """Offer searches the last step's path, since the earlier steps do not depend on it."""
        last = self._last
        path = last._path() if is_ours(last) and hasattr(last, "_path") else None
        return None if path is None else (f"{self.steps[-1][0]}__{path[0]}", path[1])

    def _predict_path(self, X: Any, values: Any, method: str) -> Any:
        return self._last._predict_path(self._prepare(X), values, method)

    def _predict_left_out(
        self, X: Any, y: Any, sample_weight: Any, values: Any, method: str
    ) -> Any:
        """Forward to the last step, unless it saw other rows or a left-out row shaped its input."""
        last, earlier = self._last, [step for _, step in self.steps[:-1] if not is_skipped(step)]
        unchanged = sample_weight is None or np.all(sample_weight)
        independent = all(is_ours(s) and getattr(s, "_ignores_rows", False) for s in earlier)
        if not (unchanged and independent and is_ours(last) and hasattr(last, "_predict_left_out")):
            return None
        return last._predict_left_out(self._prepare(X), y, sample_weight, values, method)

    def _check_state(self) -> None:
        """Check nothing: each step has checked its own state."""

    def __sklearn_is_fitted__(self) -> bool:
        steps = [step for _, step in applied(self._entries()) if not _is_stateless(step)]
        return all(map(is_fitted, steps[-1:]))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        steps = [step for _, step in applied(self._entries()) if hasattr(step, "__sklearn_tags__")]
        if inner := [step.__sklearn_tags__() for step in steps]:
            for name in ("target_tags", "classifier_tags", "regressor_tags", "transformer_tags"):
                setattr(tags, name, getattr(inner[-1], name))
            if tags.transformer_tags:
                tags.transformer_tags.preserves_dtype = ["float64"]
            tags.input_tags.pairwise = inner[0].input_tags.pairwise
            tags.input_tags.sparse = all(each.input_tags.sparse for each in inner)
            tags.input_tags.allow_nan = inner[0].input_tags.allow_nan
        return tags


def make_pipeline(
    *steps: Any,
    memory: Any = None,
    transform_input: Sequence[str] | None = None,
    verbose: bool = False,
) -> Pipeline:
    """Return a `Pipeline` whose steps are named after their classes, in lower case."""
    named = list(zip(default_names(steps), steps, strict=True))
    return Pipeline(named, transform_input=transform_input, memory=memory, verbose=verbose)


def _is_stateless(step: Any) -> bool:
    return isinstance(step, Transformer) and not step._traits.reads_values


def _handed_out(X: Any, encoded: bool) -> Any:
    return to_array(X) if isinstance(X, Table) and not encoded else X
