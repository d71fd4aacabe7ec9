"""Moving a classifier's threshold, by the class ratio or by costs."""

from typing import Any

import numpy as np

from fastml._core.costs import read_costs
from fastml._core.estimator import Classifier, clone
from fastml._core.members import Wrapper, class_scores, member_rule
from fastml._core.parameters import ARRAY, Choice, Instance
from fastml._core.rows import Rows
from fastml._core.values import Array, Floats
from fastml._kernels.votes import as_shares, first_best


class RescaledClassifier(Wrapper, Classifier):
    """Fit a classifier as usual, and correct its answers for the classes' sizes or for costs.

    Parameters
    ----------
    estimator : classifier with `predict_proba`
        It should not balance the classes itself.
    costs : square array-like, dict of dicts, or None, default=None
        `costs[true][predicted]`, in the order of `classes_` or by label. With costs, `predict`
        gives the class of least expected cost, and the probabilities are the estimator's own.
        Without, each probability is divided by its class's share of the training weight.

    Attributes
    ----------
    estimator_ : classifier
    class_prior_ : ndarray of shape (n_classes,)
        Each class's share of the training weight.
    costs_ : ndarray of shape (n_classes, n_classes), or None

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> X, y = [[0]] * 5 + [[1]] * 4, ["well"] * 8 + ["ill"]
    >>> RescaledClassifier(DecisionTreeClassifier()).fit(X, y).predict([[0], [1]])
    array(['well', 'ill'], dtype='<U4')
    """

    _rules = {
        "estimator": member_rule("a classifier", "predict_proba"),
        "costs": ARRAY | Instance(dict) | Choice(None),
    }

    estimator: Any
    costs: Any

    def __init__(self, estimator: Any, costs: Any = None) -> None:
        self._keep_params(locals())

    def _fit(self, rows: Rows) -> None:
        rows, codes = self._learn_targets(self._learn_input(rows, [self.estimator]))
        totals = np.bincount(codes, rows.weights)
        self.class_prior_ = totals / totals.sum()
        self.costs_ = None if self.costs is None else read_costs(self.costs, self.classes_)
        self.estimator_ = rows.fit(clone(self.estimator))

    def predict(self, X: Any) -> Array:
        """Return the most probable class or, with costs, the cheapest; the first wins a tie."""
        chances = self._chances(X)
        if self.costs_ is None:
            return self._labels(first_best(chances, self._divisors))
        return self._labels(first_best(np.einsum("tp,tr->pr", -self.costs_, chances.T.copy()).T))

    def predict_proba(self, X: Any) -> Floats:
        """Return the probabilities that even classes would give or, with costs, the plain ones."""
        chances = self._chances(X)
        return as_shares(chances, self._divisors) if self.costs_ is None else chances

    @property
    def _divisors(self) -> Floats:
        """The priors, but infinity for a class of no weight, whose probability stays 0."""
        return np.where(self.class_prior_ > 0, self.class_prior_, np.inf)

    def _chances(self, X: Any) -> Floats:
        X = self._read_input(X)
        return class_scores(self.estimator_, X, self.classes_)

    def _check_state(self) -> None:
        super()._check_state()
        self._check_classes([self.estimator_])
        shape = self.classes_.shape
        if not (
            self.class_prior_.shape == shape
            and (self.costs_ is None or self.costs_.shape == 2 * shape)
        ):
            raise self._damaged("its arrays do not agree")
