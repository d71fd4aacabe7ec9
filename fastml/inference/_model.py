"""What linear and logistic models share when they are given by a formula."""

import sys
from collections import ChainMap
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import Estimator, Traits, fitting
from fastml._core.parameters import N_JOBS, Choice, Instance
from fastml._core.schema import Schema
from fastml._core.table import Table
from fastml._core.values import Array, Floats, Values
from fastml._core.vectors import read_finite_numbers
from fastml._core.weights import Weights, read_weights
from fastml.inference._coding import Coding
from fastml.inference._excerpt import Excerpt, open_frame
from fastml.inference._expressions import Variable, evaluate, variables_of
from fastml.inference._parsing import parse, users_names


class Examples(NamedTuple):
    """The rows of a frame that a model uses, with their response and weights."""

    rows: Excerpt
    y: Any
    weights: Weights | None
    n_incomplete: int


class FormulaModel(Estimator):
    """A formula, and `model_`, the plain model that is fitted on the formula's columns."""

    _traits = Traits(tables=False)
    _rules = {
        "formula": Instance(str),
        "missing": Choice("raise", "drop"),
        "context": Instance(Mapping) | Choice(None),
        "n_jobs": N_JOBS,
    }

    formula: str
    missing: str
    context: Mapping[str, Any] | None
    n_jobs: int | None
    model_: Any

    @fitting
    def fit(self, X: Any = None, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the formula to a frame.

        Parameters
        ----------
        X : data frame, or dict of columns
        y : array-like of shape (n_rows,), optional
            The values of the formula's left side, which are needed only if X lacks that column.
        sample_weight : array-like of shape (n_rows,), optional
            A row of weight 0 is absent, and an integer weight repeats a row.
        """
        if X is None:
            raise TypeError(
                "fit needs a frame. A model that was made with one is fitted already: leave out "
                "fit(), and read the results from summary()."
            )
        frame = open_frame(X)
        labels = list(frame.labels or [])
        reserved = [self._precision] * isinstance(self._precision, str)
        self.coding_ = Coding(parse(self.formula, labels, self.context or {}, reserved))
        examples = self._examples(frame, y, sample_weight, self._precision)
        self.n_dropped_ = examples.n_incomplete
        table = self.coding_.learn(examples.rows, examples.weights, self.n_jobs)
        self.model_ = self._fit_model(table, examples)
        used = self.coding_.variables
        self._adopt_schema(Schema(len(used), used, {}))
        return self

    @property
    def coef_(self) -> Floats:
        """The coefficients, as `get_feature_names_out` names them."""
        return np.asarray(self.model_.coef_)

    @property
    def intercept_(self) -> Any:
        return self.model_.intercept_

    def get_feature_names_out(self) -> Array:
        """Return the name of each column that the formula makes."""
        self._check_fitted()
        return np.array(self.coding_.outputs.names, dtype=object)

    def predict(self, X: Any) -> Array:
        """Return one value for each row. Under missing="drop", a row with a gap gets a gap."""
        return self._apply("predict", X)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """Return R^2 or accuracy against the formula's left side, on the rows that `fit` takes."""
        self._check_fitted()
        rows, response, weights, _ = self._examples(X, y, sample_weight, None)
        return float(self.model_.score(self.coding_.read(rows, self.n_jobs), response, weights))

    def summary(
        self,
        X: Any = None,
        y: Any = None,
        sample_weight: ArrayLike | None = None,
        *,
        groups: Any = None,
        **options: Any,
    ) -> Any:
        """Return the table of coefficients and tests.

        It takes the options of the plain model's `summary`. Robust errors need the frame again
        as `X`, and `groups` may name one of its columns.
        """
        self._check_fitted()
        arguments: tuple[Any, ...] = ()
        if X is not None:
            frame = open_frame(X)
            rows, response, weights, _ = self._examples(frame, y, sample_weight, self._precision)
            arguments = self.coding_.read(rows, self.n_jobs), response, weights
            if isinstance(groups, str):
                groups = Excerpt(frame, [groups]).columns[groups]
            groups = None if groups is None else rows.cut(groups, "groups")
        table = self.model_.summary(*arguments, groups=groups, **options)
        notes = [f"Rows left out for missing values: {self.n_dropped_:,}."] * bool(self.n_dropped_)
        return replace(table, title=f"{table.title}: {self.formula}", notes=(*table.notes, *notes))

    @property
    def _precision(self) -> Any:
        """The precision weights or the name of their column, if the model has any."""
        return getattr(self, "weights", None)

    def _fit_model(self, table: Table, examples: Examples) -> Any:
        raise NotImplementedError

    def _examples(self, X: Any, y: Any, sample_weight: Any, precision: Any) -> Examples:
        response = self.coding_.formula.response
        names = variables_of(response.expression)
        # Only a plain column can come from y: for log(price), y might be the price or its log.
        from_y = y is not None and isinstance(response.expression, Variable)
        extra = {names[0]: y} if from_y else {}
        names += self.coding_.variables + [precision] * isinstance(precision, str)
        rows = Excerpt(open_frame(X), names, extra)
        rows.drop_gaps(self.missing == "drop")
        n_incomplete = rows.n_given - rows.n_rows
        if (weights := _read_weights(rows, sample_weight, precision)) is not None:
            rows.keep(weights > 0)
            weights = weights[weights > 0]
        if not rows.n_rows:
            raise ValueError(f"No row has every column of {self.formula!r} and some weight.")
        values = self._targets(evaluate(response.expression, rows.columns, response.text), rows)
        if y is not None and not self._agree(values, rows.cut(y, "y"), rows.n_rows):
            raise ValueError(
                f"y differs from {response.text}, the left side of the formula. Pass those values, "
                "or no y at all."
            )
        return Examples(rows, values, weights, n_incomplete)

    def _targets(self, response: Values, rows: Excerpt) -> Any:
        """Return the left side's values as the plain model takes them."""
        return response

    def _agree(self, ours: Any, theirs: Values, n_rows: int) -> bool:
        raise NotImplementedError

    def _apply(self, method: str, X: Any) -> Array:
        """Call one of the plain model's methods on the complete rows of a frame."""
        rows, table = self._complete_rows(X)
        return rows.spread(getattr(self.model_, method)(table))

    def _complete_rows(self, X: Any) -> tuple[Excerpt, Table]:
        self._check_fitted()
        rows = Excerpt(open_frame(X), self.coding_.variables)
        rows.drop_gaps(self.missing == "drop")
        return rows, self.coding_.read(rows, self.n_jobs)

    def _check_state(self) -> None:
        super()._check_state()
        if not (type(self.coding_) is Coding and self.coding_.is_intact()):
            raise self._damaged("see its formula")


def _read_weights(rows: Excerpt, sample_weight: Any, precision: Any) -> Weights | None:
    """Return either kind of weights, for the rows that are kept so far."""
    if precision is None:
        weights = read_weights(sample_weight, rows.n_given)
        return weights if weights is None else weights[rows.positions]
    if sample_weight is not None:
        raise ValueError("A model with precision weights cannot take sample_weight as well.")
    if isinstance(precision, str):
        column = rows.columns[precision]
    elif len(precision) == rows.n_given:
        column = rows.cut(precision, "weights")
    else:
        raise ValueError(
            f"weights has {len(precision):,} values for {rows.n_given:,} rows. To have weights "
            "follow their rows into folds, name a column of the frame."
        )
    weights = read_finite_numbers(column, rows.n_rows, "weights")
    if (weights < 0).any():
        raise ValueError(f"weights must not be negative, but one is {weights.min()}.")
    return weights


def callers_names(formula: str, data: Any) -> dict[str, Any] | None:
    """Return what the formula needs from the code that called `ols` or `logit`."""
    Instance(str).check("formula", formula)
    caller = sys._getframe(2)
    columns = [] if data is None else open_frame(data).labels or []
    return users_names(formula, ChainMap(caller.f_locals, caller.f_globals), columns) or None
