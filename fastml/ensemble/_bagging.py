"""The bagging estimators."""

from typing import Any

import numpy as np

from fastml._core.composite import available_if
from fastml._core.estimator import Classifier, Regressor
from fastml._core.interop import count_rows
from fastml._core.members import class_scores, predict_positions
from fastml._core.values import Array, Floats
from fastml._kernels.votes import first_best
from fastml.ensemble._bags import Bagging
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor


class BaggingClassifier(Bagging, Classifier):
    """The mean probabilities of classifiers that each learn from a draw of rows and columns.

    Parameters
    ----------
    estimator : classifier or None, default=None
        The member to copy; None is a full tree. One without `predict_proba` casts a vote.
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which are copies of `estimator_`.
    estimators_samples_, estimators_features_ : list of ndarray
        Each member's rows and columns.
    classes_ : ndarray
    n_classes_, n_features_in_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.
    oob_decision_function_ : ndarray of shape (n_rows, n_classes)
        With `oob_score`: each row's probabilities from the members that did not draw it, or NaN.
    oob_score_ : float
        With `oob_score`: the accuracy of those, or the given metric's value.

    Examples
    --------
    >>> from fastml.ensemble import BaggingClassifier
    >>> from fastml.neighbors import KNeighborsClassifier
    >>> X, y = [[1], [2], [3], [7], [8], [9]], [0, 0, 0, 1, 1, 1]
    >>> BaggingClassifier(KNeighborsClassifier(1), random_state=0).fit(X, y).predict([[0], [10]])
    array([0, 1])
    """

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any) -> Array:
        """Return each row's most probable class; the first in `classes_` wins a tie."""
        return self._predict(X, "predict")

    def predict_proba(self, X: Any) -> Floats:
        """Return the mean of the members' probabilities, or each class's share of their votes."""
        return self._predict(X, "predict_proba")

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return self._predict(X, "predict_log_proba")

    @available_if(lambda self: hasattr(self._template, "decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Return the mean of the members' decision values, of those that saw every class."""
        X = self._read_input(X)
        n_classes = self.n_classes_

        def decide(member: Any, X: Any) -> Any:
            return member.decision_function(X) if len(member.classes_) == n_classes else None

        count = sum(len(member.classes_) == n_classes for member in self.estimators_)
        if not count:
            raise ValueError("No member drew every class, so none has their decision values.")
        answers = self._ask(decide, range(len(self)), X)
        return np.asarray(sum(values for values in answers if values is not None) / count)

    def _default_estimator(self) -> Any:
        return DecisionTreeClassifier()

    def _values(self, member: Any, X: Any) -> Floats:
        if hasattr(member, "predict_proba"):
            return class_scores(member, X, self.classes_)
        votes = np.zeros((count_rows(X), self.n_classes_))
        votes[np.arange(len(votes)), predict_positions(member, X, self.classes_)] = 1
        return votes

    def _output(self, means: Floats, method: str) -> Array:
        if method == "predict":
            return self._labels(first_best(means))
        with np.errstate(divide="ignore"):
            return means if method == "predict_proba" else np.log(means)

    def _path(self) -> Any:
        # Decision values are no function of the mean probabilities.
        return None if hasattr(self, "decision_function") else super()._path()


class BaggingRegressor(Bagging, Regressor):
    """The mean of regressors that each learn from a draw of rows and columns.

    Parameters
    ----------
    estimator : regressor or None, default=None
        The member to copy; None is a full tree.
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which are copies of `estimator_`.
    estimators_samples_, estimators_features_ : list of ndarray
        Each member's rows and columns.
    n_features_in_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.
    oob_prediction_ : ndarray of shape (n_rows,)
        With `oob_score`: each row's prediction from the members that did not draw it, or NaN.
    oob_score_ : float
        With `oob_score`: the R^2 of those, or the given metric's value.

    Examples
    --------
    >>> from fastml.ensemble import BaggingRegressor
    >>> X, y = [[0]] * 20 + [[1]] * 20, [5] * 20 + [9] * 20
    >>> BaggingRegressor(random_state=0).fit(X, y).predict([[0], [1]])
    array([5., 9.])
    """

    def predict(self, X: Any) -> Floats:
        """Return the mean of the members' predictions."""
        return self._predict(X, "predict")

    def _default_estimator(self) -> Any:
        return DecisionTreeRegressor()

    def _values(self, member: Any, X: Any) -> Floats:
        return np.asarray(member.predict(X)).reshape(count_rows(X), 1)

    def _output(self, means: Floats, method: str) -> Floats:
        return means[:, 0]
