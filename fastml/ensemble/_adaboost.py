"""The AdaBoost estimators."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np

from fastml._core.estimator import Classifier, Regressor
from fastml._core.interop import count_rows
from fastml._core.members import predict_positions
from fastml._core.memory import require_memory
from fastml._core.parameters import Choice, Rule
from fastml._core.random import RandomState
from fastml._core.table import Table
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._core.vectors import read_finite_numbers
from fastml._kernels.boost import weighted_medians
from fastml._kernels.nodes import NODE
from fastml._kernels.votes import first_best
from fastml.ensemble._boosting import Boosting
from fastml.ensemble._copies import Lesson
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from fastml.tree._descent import Descent
from fastml.tree._structure import Tree

# How much longer a walk takes with its part in a median.
_MEDIAN_EFFORT = 1.5
# A perfect regression tree with no more leaves than this has found the targets' own steps.
_FEW_LEAVES = 8


class AdaBoostClassifier(Boosting, Classifier):
    """A weighted vote of classifiers, each fitted to the last one's mistakes, by SAMME.

    A member with weighted error e among K classes weighs log((1 - e) / e) + log(K - 1).

    Parameters
    ----------
    estimator : classifier or None, default=None
        The member to copy. None is a tree of depth 1.
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which are copies of `estimator_`.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 for the rounds after an early end.
    classes_, feature_importances_ : ndarray
    n_classes_, n_features_in_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostClassifier
    >>> X, y = [[1], [2], [3], [4], [5]], ["out", "in", "in", "out", "out"]
    >>> model = AdaBoostClassifier(n_estimators=3).fit(X, y)
    >>> list(model.staged_score(X, y))
    [0.8, 0.8, 1.0]
    """

    loss = "zero_one"

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        random_state: RandomState = None,
        resample: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def predict(self, X: Any) -> Array:
        """Return the class with the most weight of votes; the first in `classes_` wins a tie."""
        return self._predict(X, "predict")

    def decision_function(self, X: Any) -> Floats:
        """Return each class's share of the votes, less the mean share of the others.

        For two classes it is one column: the second's value less the first's.
        """
        return self._predict(X, "decision_function")

    def predict_proba(self, X: Any) -> Floats:
        """Return the softmax of the classes' decision values over K - 1. It is not calibrated."""
        return self._predict(X, "predict_proba")

    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        return self._predict(X, "predict_log_proba")

    def staged_decision_function(self, X: Any) -> Iterator[Floats]:
        """Yield what `decision_function` would give after each round."""
        return self._stages(X, "decision_function")

    def staged_predict_proba(self, X: Any) -> Iterator[Floats]:
        """Yield what `predict_proba` would give after each round."""
        return self._stages(X, "predict_proba")

    def _default_estimator(self) -> Any:
        return DecisionTreeClassifier(max_depth=1)

    def _odds_of_chance(self, lesson: Lesson) -> float:
        return int(np.count_nonzero(np.bincount(lesson.targets, lesson.weights))) - 1

    def _refuse_misleading(self, error: float) -> None:
        raise ValueError(
            f"The first {type(self.estimator_).__name__} is wrong on {error:.1%} of the weight, "
            "which is worse than chance, so there is nothing to boost. Use a stronger "
            "estimator, such as a deeper tree."
        )

    def _outputs(self, member: Any, X: Any) -> Array:
        return predict_positions(member, X, self.classes_)

    def _walker(self, trees: list[Tree]) -> tuple[list[Tree], Descent] | None:
        if not np.array_equal(self.estimators_[0].classes_, self.classes_):
            return None
        voters = list(map(_as_voter, trees, self._weights))
        return voters, Descent(voters)

    def _predict_path(self, X: Any, values: Sequence[int], method: str) -> Iterator[Array]:
        X, walker, weights = self._read_input(X), self._prepared(), self._weights
        n_rows = count_rows(X)
        require_memory(16 * n_rows * self.n_classes_, "a vote for each row and class")
        votes = np.zeros((n_rows, self.n_classes_))
        for start, stop in pairwise([0, *(min(value, len(self)) for value in values)]):
            if walker and start < stop:
                voters, whole = walker
                descent = whole if stop - start == len(self) else Descent(voters[start:stop])
                descent.add_votes(X := voters[0].schema.read(X), None, votes, self.n_jobs)
            else:
                self._add_votes(X, range(start, stop), votes)
            yield self._output(votes, weights[:stop].sum(), method)

    def _add_votes(self, X: Any, members: range, votes: Floats) -> None:
        cells, firsts = votes.reshape(-1), np.arange(0, votes.size, self.n_classes_)
        with self._asking_members():
            for index in members:
                chosen = self._outputs(self.estimators_[index], X)
                cells[firsts + chosen] += self.estimator_weights_[index]

    def _output(self, votes: Floats, total: float, method: str) -> Array:
        if method == "predict":
            return self._labels(first_best(votes))
        n_others = max(self.n_classes_ - 1, 1)
        margins = (votes * (self.n_classes_ / total) - 1) / n_others
        if method == "decision_function":
            return margins[:, 1] - margins[:, 0] if self.n_classes_ == 2 else margins
        shares = np.exp(margins / n_others)
        shares /= np.einsum("ij->i", shares)[:, None]
        return np.asarray(shares if method == "predict_proba" else np.log(shares))


class AdaBoostRegressor(Boosting, Regressor):
    """The weighted median of regressors, each fitted to the last one's worst rows, by AdaBoost.R2.

    A member with weighted mean loss e weighs log((1 - e) / e).

    Parameters
    ----------
    estimator : regressor or None, default=None
        The member to copy. None is a tree of depth 3.
    loss : {"linear", "square", "exponential"}, default="linear"
        With r a row's absolute error over the largest: r, r^2 or 1 - exp(-r).
    {shared}

    Attributes
    ----------
    estimators_ : list
        The fitted members, which are copies of `estimator_`.
    estimator_weights_, estimator_errors_ : ndarray of shape (n_estimators,)
        0 and 1 for the rounds after an early end.
    feature_importances_ : ndarray
    n_features_in_ : int
    feature_names_in_ : ndarray
        Present if the training table named its columns.

    Examples
    --------
    >>> from fastml.ensemble import AdaBoostRegressor
    >>> X = [[x] for x in range(20)]
    >>> AdaBoostRegressor().fit(X, [x // 2 for x in range(20)]).predict([[0], [19]])
    array([0., 9.])
    """

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Boosting._rules,
        "loss": Choice("linear", "square", "exponential"),
    }

    def __init__(
        self,
        estimator: Any = None,
        *,
        n_estimators: int = 50,
        learning_rate: float = 1.0,
        loss: str = "linear",
        random_state: RandomState = None,
        resample: bool = False,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    def predict(self, X: Any) -> Floats:
        """Return the least prediction with half of the members' weight at or below it."""
        return self._predict(X, "predict")

    def _default_estimator(self) -> Any:
        return DecisionTreeRegressor(max_depth=3)

    def _odds_of_chance(self, lesson: Lesson) -> float:
        return 1

    def _knows_by_heart(self, member: Any) -> bool:
        return hasattr(member, "get_n_leaves") and member.get_n_leaves() > _FEW_LEAVES

    def _outputs(self, member: Any, X: Any) -> Floats:
        name = f"The output of {type(member).__name__}.predict"
        return read_finite_numbers(np.ravel(member.predict(X)), count_rows(X), name)

    def _walker(self, trees: list[Tree]) -> "_Means":
        return _Means(trees)

    def _predict_path(self, X: Any, values: Sequence[int], method: str) -> Iterator[Floats]:
        X, means, weights = self._read_input(X), self._prepared(), self._weights
        if means and list(values) == [len(self)]:
            yield means.medians(X, weights, self.n_jobs)
            return
        members = self.estimators_[: values[-1]]
        require_memory(8 * count_rows(X) * len(members), "a prediction for each row and member")
        outputs = np.empty((count_rows(X), len(members)))
        for start, stop in pairwise([0, *(min(value, len(self)) for value in values)]):
            with self._asking_members():
                for index in range(start, stop):
                    outputs[:, index] = self._outputs(members[index], X)
            yield weighted_medians(outputs, weights[:stop].copy())


class _Means:
    """The leaves' means of some regression trees, laid end to end."""

    def __init__(self, trees: list[Tree]) -> None:
        self._schema, self._descent = trees[0].schema, Descent(trees)
        self._numbers = np.concatenate([tree.nodes["number"] for tree in trees])
        self._firsts = np.cumsum([0] + [tree.node_count for tree in trees[:-1]])

    def medians(self, table: Table, weights: Floats, n_jobs: int | None) -> Floats:
        table, weights = self._schema.read(table), weights.copy()
        medians = np.empty(table.n_rows)

        def fill(rows: slice, job: Job) -> None:
            leaves = np.empty((rows.stop - rows.start, len(weights)), np.int64)
            self._descent.find(table, rows, leaves, job)
            leaves += self._firsts
            medians[rows] = weighted_medians(self._numbers.take(leaves), weights)

        self._descent.each_block(table, n_jobs, fill, 4 * len(weights), _MEDIAN_EFFORT)
        return medians


def _as_voter(tree: Tree, weight: float) -> Tree:
    """Return a tree to walk only, whose leaves give `weight` to their likeliest classes."""
    words, is_leaf = tree.words.copy(), tree.is_leaf
    nodes = words.view(NODE)[:, 0]
    winners = tree._class_shares(nodes["first"][is_leaf], nodes["second"][is_leaf]).argmax(axis=1)
    nodes["first"][is_leaf], nodes["second"][is_leaf] = winners, 1
    return Tree(
        tree.schema,
        tree.class_count,
        nodes=words,
        impurity=tree.impurity,
        leaf_weights=tree.leaf_weights,
        leaf_counts=tree.leaf_counts,
        leaf_classes=np.arange(tree.class_count, dtype=np.int32),
        leaf_shares=np.full(tree.class_count, weight),
        level_ranks=tree.level_ranks,
    )
