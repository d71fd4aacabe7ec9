"""What the two AdaBoosts share: the rounds, and the rows' weights between them."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from functools import cached_property
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.interop import fits_job, takes_weights
from fastml._core.members import count_cells
from fastml._core.parameters import Boolean, Real, Rule
from fastml._core.rows import Rows
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml._core.weights import Weights
from fastml._kernels.boost import RowWeights
from fastml._kernels.resample import RowSampler
from fastml.ensemble._copies import Copies, Lesson
from fastml.ensemble._nursery import is_plain_tree, plain_trees
from fastml.ensemble._rounds import Round, tree_rounds
from fastml.tree._structure import Tree

_BOOSTING_PARAMETERS = """\
n_estimators : int, default=50
    The most rounds. Boosting ends early at a perfect member, or one no better than chance.
learning_rate : float, default=1.0
    A factor on each member's weight, and so on how far it moves the rows' weights.
resample : bool, default=False
    Whether each round draws its rows by weight, instead of giving the member the weights. A member
    that takes no weights always gets drawn rows.
"""

# A round leaves its own member at chance exactly, so rounding must not put that one ahead.
_CHANCE_MARGIN = 1e-12


class Boosting(Copies):
    """Members fitted one after another, each with more weight on the last one's mistakes."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Copies._rules,
        "learning_rate": Real(0, 1e100, closed="right"),  # the members' weights stay finite
        "resample": Boolean(),
    }
    _shared_parameters = _BOOSTING_PARAMETERS + Copies._shared_parameters

    learning_rate: float
    resample: bool
    loss: str
    _score_of: Callable[..., float]

    estimator_weights_: Floats
    estimator_errors_: Floats

    def _fit(self, rows: Rows) -> None:
        lesson = self._learn_lesson(self._learn_input(rows, self._parts()))
        seeds, n_cells = self._draw_seeds(), count_cells(lesson.X)
        with (
            fits_job(self.n_jobs, self._parts(), len(seeds), n_cells, "Boosting") as job,
            self._asking_members(),
        ):
            job.map(lambda seeds: self._boost(lesson, seeds, job), [seeds])
        self._prepared()  # now, so that predicting changes nothing

    @property
    def feature_importances_(self) -> Floats:
        """The mean of the members' importances, by their weights."""
        self._check_fitted()
        importances = [member.feature_importances_ for member in self.estimators_]
        return np.asarray(np.average(importances, axis=0, weights=self._weights))

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield what `predict` would give after each round."""
        return self._stages(X, "predict")

    def staged_score(
        self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Iterator[float]:
        """Yield what `score` would give after each round."""
        return (self._score_of(predicted, y, sample_weight) for predicted in self.staged_predict(X))

    def _odds_of_chance(self, lesson: Lesson) -> float:
        """Return the odds of error at which a member is worthless."""
        raise NotImplementedError

    def _outputs(self, member: Any, X: Any) -> Array:
        """Return a member's predictions: numbers, or positions among the classes."""
        raise NotImplementedError

    def _walker(self, trees: list[Tree]) -> Any:
        """Return what predicts with all of these trees at once."""
        raise NotImplementedError

    def _stages(self, X: Any, method: str) -> Iterator[Array]:
        self._check_fitted()
        return self._predict_path(X, range(1, len(self) + 1), method)

    @property
    def _weights(self) -> Floats:
        return np.asarray(self.estimator_weights_[: len(self)], np.float64)

    def _prepared(self) -> Any:
        """Return the `_walker` of the members, or None if they are not all plain trees."""
        # People trim and reweigh an ensemble by editing its attributes.
        if self._kept_walker[:2] != (self.estimators_, self._weights.tobytes()):
            vars(self).pop("_kept_walker", None)
        return self._kept_walker[2]

    @cached_property
    def _kept_walker(self) -> tuple[list[Any], bytes, Any]:
        trees = plain_trees(self.estimators_)
        return list(self.estimators_), self._weights.tobytes(), trees and self._walker(trees)

    def _boost(self, lesson: Lesson, seeds: list[list[int]], job: Job) -> None:
        self.estimators_ = []
        self.estimator_weights_, self.estimator_errors_ = np.zeros(len(seeds)), np.ones(len(seeds))
        first = np.ones(lesson.n_rows) if lesson.weights is None else lesson.weights
        rows = RowWeights(first, lesson.targets.astype(np.float64), self.loss)
        self._add_members(
            lesson, rows, seeds, self.resample or not takes_weights(self.estimator_), job
        )

    def _add_members(
        self, lesson: Lesson, rows: RowWeights, seeds: list[list[int]], draws: bool, job: Job
    ) -> None:
        odds, n_draws = self._odds_of_chance(lesson), lesson.n_present
        chance = odds / (odds + 1)
        with self._rounds(lesson, draws) as fit_round:
            for index, (row_seed, seed) in islice(enumerate(seeds), len(self), None):
                weights = rows.weights
                if draws:
                    sampler = RowSampler(lesson.n_rows, weights)
                    weights = sampler.count_draws(row_seed, n_draws, job.stop)
                job.raise_if_stopped()
                member, outputs = fit_round(weights, seed)
                error = rows.judge(outputs)
                if not (error or draws) and self._knows_by_heart(member):
                    break
                is_useful = 0 < error < chance - _CHANCE_MARGIN
                if index and error and not is_useful:
                    return
                if error > chance + _CHANCE_MARGIN:
                    self._refuse_misleading(error)
                weight = 1.0  # of a perfect member, or a worthless one that must stand alone
                if is_useful:
                    weight = self.learning_rate * (np.log(odds * (1 - error)) - np.log(error))
                self.estimators_.append(member)
                self.estimator_weights_[index], self.estimator_errors_[index] = weight, error
                if not is_useful:
                    return
                rows.reweigh(weight)
                job.advance()
        if len(self) < len(seeds):  # Drawing leaves rows out, on which such a member can be judged.
            self._add_members(lesson, rows, seeds, True, job)

    def _knows_by_heart(self, member: Any) -> bool:
        """Say whether a perfect member would be perfect under any weights, on any targets."""
        return False

    def _refuse_misleading(self, error: float) -> None:
        """Raise, unless a first member that is worse than chance should stand alone."""

    def _rounds(self, lesson: Lesson, draws: bool) -> AbstractContextManager[Round]:
        if is_plain_tree(self.estimator_) and not lesson.params:
            return tree_rounds(
                self.estimator_, lesson, draws, self.n_jobs or self.estimator_.n_jobs
            )

        def fit_round(weights: Weights, seed: int) -> tuple[Any, Floats]:
            teach = lesson.teach_drawn if draws else lesson.teach
            member = teach(self._new_member(seed), weights.copy())
            return member, np.ascontiguousarray(self._outputs(member, lesson.X), np.float64)

        return nullcontext(fit_round)

    def _check_state(self) -> None:
        super()._check_state()
        weights = self.estimator_weights_
        if weights.ndim != 1 or len(weights) < len(self) or not np.isfinite(weights).all():
            raise self._damaged("see estimator_weights_")
