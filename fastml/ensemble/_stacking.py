"""Stacked generalisation (Wolpert 1992)."""

from collections.abc import Callable, Sequence
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.estimator import Classifier, Regressor, clone
from fastml._core.interop import estimator_type, is_fitted, takes_tables
from fastml._core.members import class_scores, member_rule, predict_positions
from fastml._core.output import side_by_side, to_array, to_frame
from fastml._core.parameters import Boolean, Choice, Satisfies
from fastml._core.reshape import join_columns, with_unseen_as_levels
from fastml._core.rows import Rows
from fastml._core.schema import Schema, read_table, unseen_reported
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml._core.workers import Draft
from fastml.ensemble._committee import Committee, Members

_METHODS = ("predict_proba", "decision_function", "predict")

_SHARED_PARAMETERS = """\
cv : int, splitter, list of (train, test) or "prefit", optional
    By default 5 unshuffled folds: of whole groups if `fit` gets groups, and else stratified for
    a classifier. The final estimator learns from the rows that some split tests, and a row's
    outputs from several splits are averaged. With "prefit", the members are used as they are,
    so `fit` should get rows that they have not seen.
passthrough : bool, default=False
    Whether the final estimator gets the columns of X too, after the members' outputs.
{shared}

Attributes
----------
estimators_ : list
    The members, fitted on all of the rows. `named_estimators_` gives them by name.
final_estimator_ : estimator
stack_method_ : list of str
    The method called on each member."""


def _is_folds(value: Any) -> bool:
    if isinstance(value, Integral):
        return int(value) > 1
    return not isinstance(value, str) and (hasattr(value, "split") or np.iterable(value))


def _final_has(method: str) -> Callable[["Stacking"], bool]:
    return lambda self: hasattr(getattr(self, "final_estimator_", self._final), method)


class Stacking(Committee):
    """A committee whose members' outputs on unseen rows train a final estimator."""

    _rules = {
        **Committee._rules,
        "final_estimator": member_rule("an estimator") | Choice(None),
        "cv": Satisfies(_is_folds, "2 or more folds, a splitter, a list of splits")
        | Choice("prefit", None),
        "passthrough": Boolean(),
    }
    _shared_parameters = _SHARED_PARAMETERS.format(shared=Committee._shared_parameters)

    final_estimator: Any
    cv: Any
    passthrough: bool
    final_estimator_: Any
    _passed: Schema | None

    def _fit(self, rows: Rows) -> None:
        """Fit the members on all rows, and the final estimator on their out-of-fold outputs."""
        from fastml.ensemble._out_of_fold import out_of_fold  # Slow to import.

        members, prefit = list(self._kept.values()), isinstance(self.cv, str)
        X, rows = rows.X, self._learn_rows(rows, [] if prefit else members)
        given = rows.X
        self.stack_method_ = list(map(self._method_of, members))
        if prefit:
            self._member_names, self.estimators_ = list(self._kept), members
            outputs = self._outputs(given)
        else:
            self._fit_members(rows)
            stratified, draft = self._estimator_type == "classifier", Draft(self, estimators_=[])
            rows, outputs = out_of_fold(
                rows,
                members,
                lambda train, X: draft.open()._fold_outputs(train, X),
                self.cv,
                stratified=stratified,
                n_jobs=self.n_jobs,
            )
        self._widths = [output.shape[1] for output in outputs]
        self._passed = None
        if self.passthrough:
            self._passed = read_table(given, None, self.n_jobs, lenient=True).schema
        features = self._for_final(self._features(outputs, rows.X), X)
        self.final_estimator_ = clone(self._final)
        self._on_final(features, lambda final, X: rows._replace(X=X, params={}).fit(final))

    def predict(self, X: Any, **predict_params: Any) -> Any:
        """Return the final estimator's prediction from the members' outputs."""
        features = self._for_final(self._new_features(X), X)
        return self._on_final(features, lambda final, X: final.predict(X, **predict_params))

    def transform(self, X: Any) -> Any:
        """Return what the final estimator gets: the members' outputs and, if passed through, X."""
        return self._present(self._new_features(X), X)

    @property
    def _final(self) -> Any:
        return self._default_final() if self.final_estimator is None else self.final_estimator

    def _default_final(self) -> Any:
        raise NotImplementedError

    def _method_of(self, member: Any) -> str:
        return "predict"

    def _output_of(self, member: Any, method: str, X: Any) -> Array:
        """Return a member's output, with a row a row."""
        output = np.asarray(getattr(member, method)(X))
        return output.reshape(len(output), -1)

    def _outputs(self, X: Any) -> list[Array]:
        calls = list(zip(self.estimators_, self.stack_method_, strict=True))
        return self._map(lambda call: self._output_of(*call, X), calls, X, alike=False)

    def _fold_outputs(self, train: Rows, X: Any) -> list[Array]:
        return [
            self._output_of(self._fit_member(name, train), method, X)
            for name, method in zip(self._member_names, self.stack_method_, strict=True)
        ]

    def _new_features(self, X: Any) -> Any:
        given = self._read_input(X)
        return self._features(self._outputs(given), given)

    def _features(self, outputs: Sequence[Array], X: Any) -> Any:
        """Join the members' outputs, and X if it passes through: in a table, unless sparse."""
        joined = np.concatenate(outputs, axis=1, dtype=np.float64)
        if self._passed is None:
            return joined
        with unseen_reported():
            table = with_unseen_as_levels(self._passed.read(X, self.n_jobs))
        if table.is_sparse:
            return side_by_side([joined, table.data], sparse_result=True)
        own = Table(Schema(joined.shape[1], None, {}), joined, len(joined))
        return join_columns([own, table], self._labels_out)

    def _for_final(self, features: Any, X: Any) -> Any:
        """Decode a table for a foreign estimator: as a frame like X, unless it is all numbers."""
        if not isinstance(features, Table) or takes_tables(self._final):
            return features
        library = type(X).__module__.partition(".")[0]
        if features.schema.is_numeric or library not in ("pandas", "polars"):
            return to_array(features)
        return to_frame(features, self.get_feature_names_out(), library, None)

    def _on_final(self, features: Any, function: Callable[..., Any], *arguments: Any) -> Any:
        """Return `function(final_estimator_, features, *arguments)`, within `n_jobs`."""

        def call(final: Any) -> Any:
            return function(final, features, *arguments)

        return self._map(call, [self.final_estimator_], features, alike=False)[0]

    def _names_out(self, names: list[str]) -> list[str]:
        return self._output_names(self._widths) + (names if self._passed else [])

    def _check_state(self) -> None:
        super()._check_state()
        if self._estimator_type == "classifier":
            self._check_classes([self.final_estimator_])

    def _check_params(self) -> None:
        super()._check_params()
        if (kind := estimator_type(self.final_estimator)) not in (self._estimator_type, None):
            raise ValueError(
                f"final_estimator should be a {self._estimator_type}, but "
                f"{type(self.final_estimator).__name__} is a {kind}."
            )
        for name, member in self._kept.items() if isinstance(self.cv, str) else ():
            if not is_fitted(member):
                raise ValueError(f"cv is 'prefit', but the member {name!r} is not fitted.")


class StackingClassifier(Stacking, Classifier):
    """Let a final classifier learn from what the members say of rows that they have not seen.

    Parameters
    ----------
    estimators : list of (name, estimator)
        "drop" in place of an estimator leaves it out.
    final_estimator : classifier, optional
        By default, `LogisticRegression`.
    stack_method : {"auto", "predict_proba", "decision_function", "predict"}, default="auto"
        The members' output; "auto" takes the first that each has. Of two probabilities only the
        second is kept, and a label becomes its position in `classes_`.
    {shared}
    """

    _rules = {**Stacking._rules, "stack_method": Choice("auto", *_METHODS)}

    stack_method: str

    def __init__(
        self,
        estimators: Members,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        stack_method: str = "auto",
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
    ) -> None:
        self._keep_params(locals())

    @available_if(_final_has("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the final estimator's probabilities."""
        return self._final_scores("predict_proba", X)

    @available_if(_final_has("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Return the final estimator's decision values."""
        return self._final_scores("decision_function", X)

    def _final_scores(self, method: str, X: Any) -> Floats:
        features = self._for_final(self._new_features(X), X)
        return np.asarray(self._on_final(features, class_scores, self.classes_, method))

    def _default_final(self) -> Any:
        from fastml.linear_model import LogisticRegression

        return LogisticRegression()

    def _needs(self) -> tuple[str, tuple[str | None, ...]]:
        method = "predict" if self.stack_method == "auto" else self.stack_method
        return method, ("classifier", "regressor")

    def _method_of(self, member: Any) -> str:
        methods = _METHODS if self.stack_method == "auto" else [self.stack_method]
        return next(method for method in methods if hasattr(member, method))

    def _output_of(self, member: Any, method: str, X: Any) -> Array:
        if not hasattr(member, "classes_"):
            return super()._output_of(member, method, X)
        if method == "predict":
            return predict_positions(member, X, self.classes_)[:, None]
        scores = class_scores(member, X, self.classes_, method)
        if method == "predict_proba" and len(self.classes_) == 2:
            return scores[:, 1:]
        if method == "decision_function" and len(member.classes_) < len(self.classes_):
            # A class that the member never saw gets a low score, but one that can be learned from.
            known = np.isin(self.classes_, member.classes_)
            scores[:, ~known] = scores[:, known].min(axis=1, keepdims=True)
        return scores.reshape(len(scores), -1)


class StackingRegressor(Stacking, Regressor):
    """Let a final regressor learn from what the members predict for rows that they have not seen.

    Parameters
    ----------
    estimators : list of (name, regressor)
        "drop" in place of a regressor leaves it out.
    final_estimator : regressor, optional
        By default, `RidgeCV`.
    {shared}
    """

    def __init__(
        self,
        estimators: Members,
        final_estimator: Any = None,
        *,
        cv: Any = None,
        n_jobs: int | None = None,
        passthrough: bool = False,
        verbose: int = 0,
    ) -> None:
        self._keep_params(locals())

    def fit_transform(self, X: Any, y: ArrayLike, **fit_params: Any) -> Any:  # type: ignore[override]
        """Fit, and return `transform` of the same rows, which the members have then seen."""
        return super().fit_transform(X, y, **fit_params)

    def _default_final(self) -> Any:
        from fastml.linear_model import RidgeCV

        return RidgeCV()
