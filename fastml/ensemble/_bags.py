"""What the two bagging estimators share: drawing rows and columns, and averaging the members."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fastml._core.interop import count_rows, fits_job, take_rows, takes_weights
from fastml._core.members import count_cells
from fastml._core.memory import require_memory
from fastml._core.parameters import Boolean, Integer, Real, Rule
from fastml._core.rows import Rows
from fastml._core.threads import Job
from fastml._core.values import Array, Floats
from fastml.ensemble._bagged import Bagged
from fastml.ensemble._bootstrap import Draw, Drawer, Sampling, count_draws, digest
from fastml.ensemble._copies import Copies, Lesson
from fastml.ensemble._nursery import Nursery, is_plain_tree, plain_trees
from fastml.ensemble._out_of_bag import sum_out_of_bag
from fastml.ensemble._subspaces import Subspaces, count_columns, draw_columns
from fastml.tree._descent import Descent
from fastml.tree._structure import Tree

_BAGGING_PARAMETERS = """\
n_estimators : int, default=10
    The number of members.
max_samples : int, float or None, default=None
    How many rows each member draws. A float is a share: of the total weight with `bootstrap`, and
    otherwise of the rows that have any. None is as many rows as have any weight.
max_features : int or float, default=1.0
    How many columns each member draws. A float is a share.
bootstrap : bool, default=True
    Whether rows are drawn with replacement, in proportion to `sample_weight`. If not, the members
    get the weights.
bootstrap_features : bool, default=False
    Whether columns are drawn with replacement.
oob_score : bool or callable, default=False
    Whether to predict and score each row with the members that did not draw it. A callable is the
    metric, `metric(y_true, y_pred)`; it gets `sample_weight` too if it has that parameter.
warm_start : bool, default=False
    Whether `fit` keeps the members it has and adds to them, up to `n_estimators`.
verbose : int, default=0
    If positive, write a line to standard error for each member.
"""

# Members' outputs wait to be added in order: so many at a time, for each thread.
_OUTPUTS_A_THREAD = 4


class Bagging(Copies, Bagged):
    """The mean of members that each learn from their own draw of rows and columns."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Copies._rules,
        **Bagged._rules,
        "max_features": Integer(1) | Real(0, 1, closed="right"),
        "bootstrap_features": Boolean(),
    }
    _shared_parameters = _BAGGING_PARAMETERS + Copies._shared_parameters
    _noun = "member"

    max_features: float
    bootstrap_features: bool

    estimators_features_: list[NDArray[np.intp]]
    _drawn: list[Draw]

    def __init__(
        self,
        estimator: Any = None,
        n_estimators: int = 10,
        *,
        max_samples: float | None = None,
        max_features: float = 1.0,
        bootstrap: bool = True,
        bootstrap_features: bool = False,
        oob_score: bool | Callable[..., float] = False,
        warm_start: bool = False,
        n_jobs: int | None = None,
        random_state: Any = None,
        verbose: int = 0,
    ) -> None:
        self._keep_params(locals())

    def _fit(self, rows: Rows) -> None:
        if self.oob_score and not self.bootstrap:
            raise ValueError("oob_score needs bootstrap=True.")
        if earlier := self._continued:
            rows = rows._replace(X=earlier._read_input(rows.X)).checked()
            self._encodes = earlier._encodes
            self._adopt_schema(earlier.schema_)
        else:
            rows = self._learn_input(rows, self._parts())
        lesson = self._learn_lesson(rows)
        sampling, self.estimators_ = self._plan_sampling(lesson), self._kept_members()
        self._drawn = earlier._drawn[: len(self)] if earlier else []
        self.estimators_features_ = earlier.estimators_features_[: len(self)] if earlier else []
        self._require_scorable(sampling)
        seeds = self._new_seeds({draw.seed for draw in self._drawn})
        draws = [Draw(sampling, row_seed) for row_seed, _ in seeds]
        columns = self._draw_columns(own_seeds := [seed for _, seed in seeds])

        def fit_batch(model: Bagging, batch: range) -> list[Any]:
            with model._asking_members():
                return model._fit_members(lesson, draws, columns, own_seeds, batch)

        self.estimators_ += self._share_out(fit_batch, len(draws), "Fitted")
        self._drawn += draws
        self.estimators_features_ += columns
        if self.oob_score:
            with self._asking_members():
                votes = self._sum_out_of_bag(lesson)
            self._score_out_of_bag(*votes, lesson.targets, lesson.weights, lesson.n_present)
        self._walker()  # now, so that predicting changes nothing

    def _values(self, member: Any, X: Any) -> Floats:
        """Return the rows that a member adds to the mean: probabilities, or one number."""
        raise NotImplementedError

    def _output(self, means: Floats, method: str) -> Array:
        """Return what `method` makes of the members' mean values."""
        raise NotImplementedError

    @property
    def _width(self) -> int:
        return len(getattr(self, "classes_", [None]))

    def _draws(self) -> list[Draw]:
        return self._drawn[: len(self)]

    def _plan_sampling(self, lesson: Lesson) -> Sampling:
        weights = None if lesson.weights is None else lesson.weights.copy()
        is_uneven = weights is not None and np.ptp(weights[weights > 0]) > 0
        replaces = bool(self.bootstrap or (is_uneven and not takes_weights(self.estimator_)))
        n_draws = count_draws(self.max_samples, lesson.n_present, weights if replaces else None)
        if not replaces and n_draws > lesson.n_present:
            raise ValueError(
                f"max_samples={self.max_samples} asks for {n_draws:,} of {lesson.n_present:,} "
                "rows, which needs bootstrap=True."
            )
        return Sampling(lesson.n_rows, digest(lesson.targets), n_draws, weights, replaces)

    def _draw_columns(self, seeds: list[int]) -> list[NDArray[np.intp]]:
        n_columns, replaces = self.n_features_in_, self.bootstrap_features
        count = count_columns(self.max_features, n_columns, replaces)
        if count == n_columns and not replaces:
            return [np.arange(n_columns)] * len(seeds)
        is_raw_frame = not self._encodes and self.schema_.labels is not None
        columns = [draw_columns(n_columns, count, replaces, seed) for seed in seeds]
        return list(map(np.unique, columns)) if is_raw_frame else columns  # A name stands once.

    def _fit_members(
        self,
        lesson: Lesson,
        draws: list[Draw],
        columns: list[NDArray[np.intp]],
        seeds: list[int],
        batch: range,
    ) -> list[Any]:
        if not batch:
            return []
        drawer, subspaces = Drawer(draws), Subspaces(self.schema_, lesson.X)
        has_all_columns = all(map(subspaces.is_whole, columns))
        replaces, weights = draws[0].sampling.replaces, lesson.weights
        weights = None if replaces or not takes_weights(self.estimator_) else weights
        nursery = None
        if is_plain_tree(self.estimator_) and has_all_columns and not lesson.params:
            nursery = Nursery(self.estimator_, lesson, ties_by_seed=True)
            cost = nursery.cost(len(batch)) + drawer.cost
            job = Job(self.n_jobs, cost=cost, label="Growing trees", total=len(batch))
        else:
            job = fits_job(self.n_jobs, self._parts(), len(batch), count_cells(lesson.X), "Bagging")
        # An encoded table marks its own categories, whose positions a draw of columns changes.
        settings = {"categorical_features": None} if self._encodes and not has_all_columns else {}
        with job:
            training = nursery and nursery.train(job)

            def fit_member(index: int) -> Any:
                counts, seed = drawer.counts(draws[index], job), seeds[index]
                if nursery and training:
                    counts = nursery.weigh_classes(counts if weights is None else counts * weights)
                    member = nursery.adopt(
                        training.grow_alone(counts, seed, are_drawn=replaces), seed
                    )
                else:
                    own = replace(lesson, X=subspaces.take(columns[index]))
                    member = own.teach_drawn(self._new_member(seed, **settings), counts, weights)
                job.advance()
                self._report(index, "Fitted")
                return member

            return job.map(fit_member, batch)

    def _sum_out_of_bag(self, lesson: Lesson) -> tuple[Floats, Floats]:
        if walker := self._walker():
            trees, _ = walker
            table = trees[0].schema.read(lesson.X)
            return sum_out_of_bag(trees, self._draws(), table, lesson.weights, self.n_jobs)
        drawer, subspaces = Drawer(self._draws()), Subspaces(self.schema_, lesson.X)
        is_present = True if lesson.weights is None else lesson.weights > 0

        def predict_unseen(index: int, job: Job) -> tuple[Array, Floats]:
            rows = np.flatnonzero((drawer.counts(self._drawn[index], job) == 0) & is_present)
            if not len(rows):
                return rows, np.empty((0, self._width))
            X = take_rows(subspaces.take(self.estimators_features_[index]), rows)
            return rows, self._values(self.estimators_[index], X)

        sums, n_votes = self._new_sums(lesson.n_rows), np.zeros(lesson.n_rows)
        for rows, values in self._each_member(predict_unseen, range(len(self)), lesson.X):
            sums[rows] += values
            n_votes[rows] += 1
        return sums, n_votes

    def _each_member(
        self, task: Callable[[int, Job], Any], members: range, X: Any
    ) -> Iterator[Any]:
        """Yield `task(index, job)` for some members in order, holding few results at a time."""
        with fits_job(
            self.n_jobs, self._parts(), len(members), count_cells(X), "Predicting"
        ) as job:
            step = _OUTPUTS_A_THREAD * job.n_threads
            for start in range(0, len(members), step):
                with self._asking_members():
                    results = job.map(lambda index: task(index, job), members[start : start + step])
                job.advance(len(results))
                yield from results

    def _ask(
        self, question: Callable[[Any, Any], Floats], members: range, X: Any
    ) -> Iterator[Floats]:
        """Yield `question(member, its columns of X)` for some members."""
        subspaces = Subspaces(self.schema_, X)

        def ask(index: int, _: Job) -> Floats:
            columns = self.estimators_features_[index]
            return question(self.estimators_[index], subspaces.take(columns))

        return self._each_member(ask, members, X)

    def _new_sums(self, n_rows: int) -> Floats:
        require_memory(16 * n_rows * self._width, "a value for each row and class")
        return np.zeros((n_rows, self._width))

    def _predict_path(self, X: Any, values: Sequence[int], method: str) -> Iterator[Array]:
        X, walker = self._read_input(X), self._walker()
        sums = self._new_sums(count_rows(X))
        for start, stop in pairwise([0, *values]):
            if walker:
                trees, whole = walker
                descent = whole if stop - start == len(self) else Descent(trees[start:stop])
                descent.add_votes(X := trees[0].schema.read(X), None, sums, self.n_jobs)
            else:
                for added in self._ask(self._values, range(start, stop), X):
                    sums += added
            yield self._output(sums / stop, method)

    def _walker(self) -> tuple[list[Tree], Descent] | None:
        """Return the members' trees and their descent, if they are plain and have every column."""
        if self._kept_walker[0] != self.estimators_:  # People trim an ensemble by editing that.
            vars(self).pop("_kept_walker", None)
        return self._kept_walker[1]

    @cached_property
    def _kept_walker(self) -> tuple[list[Any], tuple[list[Tree], Descent] | None]:
        every = np.arange(self.n_features_in_)
        is_whole = all(np.array_equal(columns, every) for columns in self.estimators_features_)
        trees = plain_trees(self.estimators_) if is_whole else None
        if trees is None or trees[0].max_n_classes != self._width:
            return list(self.estimators_), None
        return list(self.estimators_), (trees, Descent(trees))

    def _check_state(self) -> None:
        super()._check_state()
        features = self.estimators_features_
        if len(features) < len(self) or not all(map(self._has_columns, self.estimators_, features)):
            raise self._damaged("see estimators_features_")

    def _has_columns(self, member: Any, columns: Array) -> bool:
        """Say whether these could be the columns that a member was fitted on."""
        if columns.dtype.kind != "i" or columns.shape != (
            getattr(member, "n_features_in_", columns.size),
        ):
            return False
        if not ((columns >= 0) & (columns < self.n_features_in_)).all():
            return False
        names, own = self.schema_.names, getattr(member, "feature_names_in_", None)
        return names is None or own is None or np.array_equal(names[columns], own)
