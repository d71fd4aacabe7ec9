"""Least squares by a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._core.estimator import Regressor
from fastml._core.parameters import Choice, Satisfies
from fastml._core.table import Table
from fastml._core.targets import read_targets
from fastml._core.values import Floats, Values
from fastml._core.vectors import read_finite_numbers
from fastml.inference._excerpt import Excerpt
from fastml.inference._model import Examples, FormulaModel, callers_names
from fastml.linear_model import LinearRegression


class FormulaRegressor(FormulaModel, Regressor):
    """The estimator that `ols` returns."""

    _rules = {
        **FormulaModel._rules,
        "weights": Satisfies(lambda w: isinstance(w, str) or np.ndim(w) == 1, "a name or an array")
        | Choice(None),
    }

    weights: Any

    def __init__(
        self,
        formula: str,
        *,
        weights: Any = None,
        missing: str = "raise",
        context: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def predict_interval(
        self, X: Any, kind: str = "prediction", level: float = 0.95, *, precision: Any = 1.0
    ) -> tuple[Floats, Floats]:
        """Return the lower and upper limits for each row's new value, or its mean ("confidence").

        `precision` is the weight of the new rows, on the scale of `weights`.
        """
        rows, table = self._complete_rows(X)
        if np.ndim(precision):
            precision = read_finite_numbers(precision, rows.n_given, "precision")[rows.positions]
        lower, upper = self.model_.predict_interval(table, kind, level, precision=precision)
        return rows.spread(lower), rows.spread(upper)

    def _fit_model(self, table: Table, examples: Examples) -> Any:
        model = LinearRegression(fit_intercept=self.coding_.formula.intercept, n_jobs=self.n_jobs)
        fit = model.fit if self.weights is None else model._fit_precision
        return fit(table, examples.y, examples.weights)

    def _targets(self, response: Values, rows: Excerpt) -> Floats:
        return read_finite_numbers(response, rows.n_rows, self.coding_.formula.response.text)

    def _agree(self, ours: Floats, theirs: Values, n_rows: int) -> bool:
        # The caller may have computed the left side in float32.
        return np.allclose(read_targets(theirs, n_rows), ours, 1e-6, 0)


def ols(
    formula: str,
    data: Any = None,
    *,
    weights: Any = None,
    missing: str = "raise",
    n_jobs: int | None = None,
) -> FormulaRegressor:
    """Fit least squares by a formula. It needs formulaic, the extra `formula`.

    Parameters
    ----------
    formula : str
        Such as "log(price) ~ area * district + poly(age, 2)".
    data : data frame or dict of columns, optional
        Without it, the model is returned unfitted, as for `cross_val_score`.
    weights : str or array-like of shape (n_rows,), optional
        Precision weights, the inverse of each row's variance, or the name of their column.
    missing : {"raise", "drop"}, default="raise"
        What to do about rows with a gap in a column that the formula reads.
    n_jobs : int or None, default=None

    Returns
    -------
    estimator
        With `summary`, `predict`, `predict_interval` and `score`, all of which take raw frames.

    Examples
    --------
    >>> model = ols("y ~ x", {"x": [1, 2, 3, 4, 5], "y": [2, 4, 5, 4, 5]})
    >>> model.summary().std_err.round(6).tolist()
    [0.938083, 0.282843]
    >>> model.predict({"x": [10]}).round(6).tolist()
    [8.2]
    """
    if np.ndim(weights):
        weights = np.array(weights, np.float64)
    context = callers_names(formula, data)
    model = FormulaRegressor(
        formula, weights=weights, missing=missing, context=context, n_jobs=n_jobs
    )
    return model if data is None else model.fit(data)
