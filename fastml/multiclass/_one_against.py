"""One class against one, and one against the rest."""

from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.composite import available_if
from fastml._core.interop import is_ours, take_rows
from fastml._core.linear import SoftmaxClassifier
from fastml._core.parameters import VERBOSE
from fastml._core.table import Table
from fastml._core.values import Array, Floats
from fastml._core.votes import Stakes, pair_stakes
from fastml._kernels.votes import as_shares, first_best
from fastml.multiclass._base import Dichotomies, members_have


class OneVsOneClassifier(Dichotomies):
    """Fit a member for each pair of classes. The most votes win, and margins break a tie.

    Parameters
    ----------
    estimator : classifier
        Its margin is its `decision_function`, or else the difference of its two probabilities.
    n_jobs : int or None, default=None
        The most threads. None means every usable core, but runs foreign members one at a time.

    Attributes
    ----------
    estimators_ : list
        The members for the pairs (0, 1), (0, 2), ... (1, 2), ... of `classes_`.
    pairwise_indices_ : list or None
        With a precomputed kernel or metric, each member's training rows; None stands for all.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = OneVsOneClassifier(DecisionTreeClassifier()).fit([[1], [5], [9]], ["a", "b", "c"])
    >>> model.predict([[6]])
    array(['b'], dtype='<U1')
    """

    def __init__(self, estimator: Any, *, n_jobs: int | None = None) -> None:
        self._keep_params(locals())

    def predict(self, X: Any) -> Array:
        """Return the class that `decision_function` ranks first."""
        return self._labels(first_best(self._tally(X).ranking()))

    def decision_function(self, X: Any) -> Floats:
        """Return each class's votes, plus under a third of a vote for its summed margins.

        With two classes, only the second one's.
        """
        ranking = self._tally(X).ranking()
        return ranking[:, 1] if self.n_classes_ == 2 else ranking

    def _plan(self) -> None:
        n_pairs = self.n_classes_ * (self.n_classes_ - 1) // 2
        self._require_room(n_pairs, 2 * n_pairs)

    @cached_property
    def _stakes(self) -> Stakes:
        return pair_stakes(self.n_classes_)


class OneVsRestClassifier(Dichotomies):
    """Fit a member for each class, against all of the others. The most confident wins.

    Parameters
    ----------
    estimator : classifier
        Its confidence is its `predict_proba`, or else its `decision_function`.
    n_jobs : int or None, default=None
        The most threads. None means every usable core, but runs foreign members one at a time.
    verbose : int, default=0
        Has no effect: a long call shows a progress bar.

    Attributes
    ----------
    estimators_ : list
        A member for each of `classes_`. With two classes, only the second one's.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier
    >>> model = OneVsRestClassifier(DecisionTreeClassifier()).fit([[1], [5], [9]], ["a", "b", "c"])
    >>> model.predict_proba([[6]])
    array([[0., 1., 0.]])
    """

    _rules = {**Dichotomies._rules, "verbose": VERBOSE}

    def __init__(self, estimator: Any, *, n_jobs: int | None = None, verbose: int = 0) -> None:
        self._keep_params(locals())

    @property
    def multilabel_(self) -> bool:
        self._check_fitted()
        return False

    def predict(self, X: Any) -> Array:
        """Return the class whose member is the most confident."""
        X = self._read_input(X)
        # Our logistic members all turn margins into probabilities by one rising function.
        member = self.estimators_[0]
        is_logistic = is_ours(member) and isinstance(member, SoftmaxClassifier)
        if is_logistic or not hasattr(member, "predict_proba"):
            margins = self._all_margins(X)
            return self._labels(margins[0] > 0 if len(margins) == 1 else first_best(margins.T))
        chances = self._chances(X)
        best = first_best(chances.T)
        if self._margin_method == "decision_function" and self.n_classes_ > 2:
            # Far from the boundaries, probabilities round to 0 or 1 where margins still differ.
            tied = chances == chances.max(axis=0)
            rows = np.flatnonzero(tied.sum(axis=0, dtype=np.int32) > 1)
            if len(rows):
                far = X.subset(rows) if isinstance(X, Table) else take_rows(X, rows)
                best[rows] = np.where(tied[:, rows], self._all_margins(far), -np.inf).argmax(axis=0)
        return self._labels(best)

    @available_if(members_have("predict_proba"))
    def predict_proba(self, X: Any) -> Floats:
        """Return the members' probabilities, scaled to sum to 1. If all are 0, classes are even."""
        return as_shares(self._chances(self._read_input(X)).T)

    @available_if(members_have("decision_function"))
    def decision_function(self, X: Any) -> Floats:
        """Return each member's decision value; with two classes, one value a row."""
        margins = self._all_margins(self._read_input(X))
        return margins[0] if len(margins) == 1 else margins.T

    def _plan(self) -> None:
        self._require_room(self.n_classes_, self.n_classes_**2)

    @cached_property
    def _stakes(self) -> Stakes:
        code = 2 * np.eye(self.n_classes_, dtype=np.int8) - 1
        return Stakes.of_code(code[:, 1:] if self.n_classes_ == 2 else code)

    def _all_margins(self, X: Any) -> Floats:
        return self._margins(X, range(len(self.estimators_)))

    def _chances(self, X: Any) -> Floats:
        """Return the probability that each class's member gives it, with a line a class."""
        members = range(len(self.estimators_))
        own = self._lines(X, members, "predict_proba", lambda line, p: np.copyto(line, p[:, 1]))
        return np.concatenate([1 - own, own]) if len(own) == 1 else own
