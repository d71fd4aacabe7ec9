"""Logistic regression by a formula."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from fastml._core.estimator import Classifier
from fastml._core.parameters import Boolean
from fastml._core.table import Table
from fastml._core.targets import encode_labels
from fastml._core.values import Floats, Values
from fastml.inference._model import Examples, FormulaModel, callers_names
from fastml.linear_model import LogisticRegression


class FormulaClassifier(FormulaModel, Classifier):
    """The estimator that `logit` returns."""

    _rules = {**FormulaModel._rules, "firth": Boolean()}

    firth: bool

    def __init__(
        self,
        formula: str,
        *,
        firth: bool = False,
        missing: str = "raise",
        context: Mapping[str, Any] | None = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability of each of `classes_`."""
        return self._apply("predict_proba", X)

    def decision_function(self, X: Any) -> Floats:
        """Return each row's log-odds of the second class, or a score for each of several."""
        return self._apply("decision_function", X)

    def _fit_model(self, table: Table, examples: Examples) -> Any:
        intercept = self.coding_.formula.intercept
        model = LogisticRegression(
            C=np.inf, fit_intercept=intercept, firth=self.firth, n_jobs=self.n_jobs
        )
        self.classes_ = model.fit(table, examples.y, examples.weights).classes_
        return model

    def _agree(self, ours: Values, theirs: Values, n_rows: int) -> bool:
        return all(map(np.array_equal, encode_labels(ours, n_rows), encode_labels(theirs, n_rows)))


def logit(
    formula: str,
    data: Any = None,
    *,
    firth: bool = False,
    missing: str = "raise",
    n_jobs: int | None = None,
) -> FormulaClassifier:
    """Fit unpenalised logistic regression by a formula. It needs formulaic, the extra `formula`.

    Parameters
    ----------
    formula : str
        Such as "default ~ balance + student". The left side has two or more classes of any type.
    data : data frame or dict of columns, optional
        Without it, the model is returned unfitted, as for `cross_val_score`.
    firth : bool, default=False
        Use Firth's correction, which keeps the estimates finite where the classes are separated.
    missing : {"raise", "drop"}, default="raise"
        What to do about rows with a gap in a column that the formula reads.
    n_jobs : int or None, default=None

    Returns
    -------
    estimator
        With `summary`, `predict` (labels), `predict_proba` and `score`, which take raw frames.

    Examples
    --------
    >>> trial = {"dose": [0, 0, 0, 0, 1, 1, 1, 1], "cured": [0, 0, 0, 1, 0, 1, 1, 1]}
    >>> logit("cured ~ dose", trial).summary().odds_ratio.round(3).tolist()
    [0.333, 9.0]
    """
    context = callers_names(formula, data)
    model = FormulaClassifier(formula, firth=firth, missing=missing, context=context, n_jobs=n_jobs)
    return model if data is None else model.fit(data)
