"""Prediction for classifiers that score each class, and for those whose scores are linear."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fastml._core.design import Design
from fastml._core.estimator import Classifier
from fastml._core.indicators import Indicators
from fastml._core.softmax import best_classes, softmax
from fastml._core.values import Floats


class LinearClassifier(Classifier):
    """Scores rows by `coef_` and `intercept_`: one row for two classes, or one for each class."""

    indicators_: Indicators
    coef_: Floats
    intercept_: Floats

    def decision_function(self, X: Any) -> Floats:
        """Return each class's score or, for two classes, how far the second leads the first."""
        design = Design(self._read_table(X), self.indicators_, getattr(self, "n_jobs", None))
        scores = design.product(self._dense_coef().T, self.intercept_)
        return scores[:, 0] if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the class with the highest score for each row."""
        scores = self.decision_function(X)
        return best_classes(scores, self.classes_, getattr(self, "n_jobs", None))

    def _dense_coef(self) -> Floats:
        """Return `coef_` as an array, also after `sparsify`."""
        coef: Any = self.coef_
        return coef if isinstance(coef, np.ndarray) else np.asarray(coef.toarray())

    def _check_state(self) -> None:
        super()._check_state()
        n_scores = 1 if len(self.classes_) == 2 else len(self.classes_)
        if not (
            self.indicators_.schema == self.schema_
            and self.indicators_.is_intact()
            and self.coef_.shape == (n_scores, len(self.indicators_.sources))
            and self.coef_.dtype == np.float64
            and np.shape(self.intercept_) in ((), (n_scores,))
        ):
            raise self._damaged("its coefficients do not fit its columns")


class SoftmaxClassifier(LinearClassifier):
    """A linear classifier whose scores are log-probabilities, up to a constant for each row."""

    def predict_proba(self, X: Any) -> Floats:
        """Return the probability of each class, in the order of `classes_`."""
        return softmax(self.decision_function(X), getattr(self, "n_jobs", None))

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of each probability, accurate even where that underflows."""
        return softmax(self.decision_function(X), getattr(self, "n_jobs", None), log=True)
