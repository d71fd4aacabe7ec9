"""Ensembles whose members are copies of one estimator."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any, ClassVar

import numpy as np

from fastml._core.estimator import Estimator, clone
from fastml._core.interop import (
    estimator_type,
    is_pairwise,
    take_rows,
    takes_weights,
)
from fastml._core.members import Wrapper, member_rule
from fastml._core.parameters import N_JOBS, RANDOM_STATE, Choice, Integer, Rule
from fastml._core.random import RandomState, draw_seeds
from fastml._core.rows import Rows
from fastml._core.schema import unseen_reported
from fastml._core.values import Array
from fastml._core.weights import Weights
from fastml.dummy import DummyClassifier
from fastml.ensemble._grove import Grove

MAX_MEMBERS = 10**6


class Ensemble(Estimator):
    """An estimator that is also the sequence of its members."""

    _rules: ClassVar[Mapping[str, Rule]] = {"n_estimators": Integer(1, MAX_MEMBERS)}

    n_estimators: int
    random_state: RandomState
    n_jobs: int | None
    estimators_: list[Any]

    def __len__(self) -> int:
        return len(self.estimators_)

    def __getitem__(self, index: Any) -> Any:
        return self.estimators_[index]

    def __bool__(self) -> bool:
        return True

    def __getstate__(self) -> dict[str, Any]:
        state = self._state()
        grove = Grove.of(self.estimators_, self.n_jobs) if "estimators_" in state else None
        return state | {"estimators_": grove} if grove else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if type(grove := state.get("estimators_")) is Grove:
            state = state | {"estimators_": grove.members(state["n_jobs"])}
        super().__setstate__(state)

    def _path(self) -> tuple[str, Callable[..., Any]]:
        """Let a search score every `n_estimators` from the first members of one fit."""
        return "n_estimators", max

    def _draw_seeds(self) -> list[list[int]]:
        """Return for each member a seed for its rows, and one for all else."""
        seeds: list[list[int]]
        seeds = draw_seeds(self.random_state, 2 * self.n_estimators).reshape(-1, 2).tolist()
        return seeds


@dataclass(frozen=True)
class Lesson:
    """The training data as members take it. Where there are classes, `targets` are their codes."""

    X: Any
    y: Any
    targets: Array
    weights: Weights | None
    groups: Any = None
    params: Mapping[str, Any] = field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def n_present(self) -> int:
        return self.n_rows if self.weights is None else int(np.count_nonzero(self.weights))

    def teach(self, member: Any, weights: Weights | None, rows: Array | None = None) -> Any:
        """Fit a member with these weights, on all the rows or on some."""
        every = Rows(self.X, self.y, weights, self.groups, self.params)
        return (every if rows is None else every.take(rows)).fit(member)

    def teach_drawn(self, member: Any, counts: Weights, weights: Weights | None = None) -> Any:
        """Fit a member on rows that were drawn so many times each, and perhaps have weights too.

        Counts become weights where they can, which is quicker, and keeps a member that splits its
        rows from testing on copies of those that it trained on.
        """
        if is_pairwise(member):
            raise ValueError(
                f"Rows cannot be drawn for a {type(member).__name__} with a precomputed kernel or "
                "metric, whose columns are rows too. Name the kernel or metric instead."
            )
        rows = np.flatnonzero(counts)
        if self.targets.dtype.kind == "i" and not np.ptp(self.targets[rows]):
            member = DummyClassifier()  # Most classifiers refuse a single class.
            return member.fit(take_rows(self.X, rows), take_rows(self.y, rows))
        if counts.max() == 1:
            return self.teach(member, weights, rows)
        if takes_weights(member) and not _counts_neighbors(member):
            return self.teach(member, counts, rows)
        return self.teach(member, None, rows.repeat(counts[rows].astype(np.intp)))


class Copies(Wrapper, Ensemble):
    """An ensemble of seeded copies of `estimator`."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Ensemble._rules,
        "estimator": member_rule("an estimator") | Choice(None),
        "random_state": RANDOM_STATE,
        "n_jobs": N_JOBS,
    }
    _shared_parameters = """\
random_state : int, RandomState, Generator or None, default=None
    Seeds the draws, and every `random_state` in each member.
n_jobs : int or None, default=None
    The most threads. None means every usable core, but runs foreign members one at a time."""

    estimator: Any
    estimator_: Any

    def _default_estimator(self) -> Any:
        raise NotImplementedError

    @property
    def _template(self) -> Any:
        return self._default_estimator() if self.estimator is None else self.estimator

    def _parts(self) -> list[Any]:
        return [self._template]

    def _check_params(self) -> None:
        super()._check_params()
        if (kind := estimator_type(self._template)) not in (self._estimator_type, None):
            raise ValueError(
                f"The estimator of {type(self).__name__} should be a {self._estimator_type}, but "
                f"{type(self.estimator).__name__} is a {kind}."
            )

    def _learn_lesson(self, rows: Rows) -> Lesson:
        self.estimator_ = clone(self._template)
        rows, targets = self._learn_targets(rows)
        return Lesson(rows.X, rows.y, targets, rows.weights, rows.groups, rows.params)

    def _new_member(self, seed: int, **settings: Any) -> Any:
        """Return a copy of the estimator, with the `settings` in each part that has them."""
        member = clone(self.estimator_)
        generator = np.random.default_rng(seed)
        changes = {}
        for name in sorted(member.get_params()):
            if (own_name := name.rpartition("__")[2]) == "random_state":
                changes[name] = int(generator.integers(2**31))
            elif own_name in settings:
                changes[name] = settings[own_name]
        return member.set_params(**changes) if changes else member

    def _predict(self, X: Any, method: str) -> Array:
        self._check_fitted()
        return next(self._predict_path(X, [len(self)], method))

    def _predict_path(self, X: Any, values: Sequence[int], method: str) -> Iterator[Array]:
        """Yield the output of `method` from each of these ascending numbers of members."""
        raise NotImplementedError

    @contextmanager
    def _asking_members(self) -> Iterator[None]:
        """Keep members quiet about categories that the ensemble knows, or has warned of."""
        with unseen_reported() if self._encodes else nullcontext():
            yield

    def _check_state(self) -> None:
        super()._check_state()
        if not self.estimators_:
            raise self._damaged("it has no members")
        if self._estimator_type == "classifier":
            self._check_classes(self.estimators_)


def _counts_neighbors(member: Any) -> bool:
    """Say whether a model takes so many rows as neighbours, so that a weight is not a repeat."""
    return any(name.endswith("n_neighbors") for name in member.get_params())
