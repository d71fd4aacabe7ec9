"""What forests and bagging share: members' draws of rows, warm starts and out-of-bag scores."""

import sys
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import warn
from fastml._core.memory import require_memory
from fastml._core.parameters import VERBOSE, Boolean, Choice, Integer, Real, Rule, Satisfies
from fastml._core.scores import accuracy, r_squared
from fastml._core.threads import Job
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import Weights
from fastml._core.workers import Draft, selected_workers
from fastml.ensemble._bootstrap import Draw, Drawer, Sampling
from fastml.ensemble._copies import Ensemble
from fastml.ensemble._out_of_bag import call_metric

_Made = TypeVar("_Made")


class Bagged(Ensemble):
    """An ensemble whose members each learn from their own draw of the rows."""

    _rules: ClassVar[Mapping[str, Rule]] = {
        **Ensemble._rules,
        "bootstrap": Boolean(),
        "oob_score": Boolean() | Satisfies(callable, "a metric(y_true, y_pred)"),
        "verbose": VERBOSE,
        "warm_start": Boolean(),
        "max_samples": Integer(1) | Real(0, closed="neither") | Choice(None),
    }
    _noun: ClassVar[str]  # what messages call a member

    bootstrap: bool
    oob_score: bool | Callable[..., float]
    verbose: int
    warm_start: bool
    max_samples: float | None

    classes_: Array
    oob_score_: float

    @property
    def estimators_samples_(self) -> list[NDArray[np.intp]]:
        """The rows that each member drew, in order, each as often as it was drawn."""
        self._check_fitted()
        drawer = Drawer(draws := self._draws())
        require_memory(8 * drawer.n_draws, f"the rows of every {self._noun}")
        with Job(self.n_jobs, cost=drawer.cost, label="Redrawing rows") as job:
            return job.map(lambda draw: drawer.rows(draw, job), draws)

    def _draws(self) -> list[Draw]:
        raise NotImplementedError

    @property
    def _continued(self) -> Self | None:
        """The earlier fit that this one adds to, if any."""
        return self._previous if self.warm_start else None

    def _kept_members(self) -> list[Any]:
        if not (earlier := self._continued):
            return []
        if hasattr(self, "classes_") and not np.array_equal(earlier.classes_, self.classes_):
            raise ValueError(
                f"With warm_start=True, y must have the classes of the earlier fit, "
                f"{quote(earlier.classes_, 20)}; it has {quote(self.classes_, 20)}."
            )
        if self.n_estimators < len(earlier):
            raise ValueError(
                f"With warm_start=True, n_estimators={self.n_estimators} must be at least the "
                f"{len(earlier)} {self._noun}s that the model already has."
            )
        if self.n_estimators == len(earlier):
            warn(f"With warm_start=True, fit adds no {self._noun}s unless n_estimators rises.")
        return list(earlier.estimators_)

    def _require_scorable(self, sampling: Sampling) -> None:
        """Refuse to score out of bag with kept members that drew from other rows."""
        if self.oob_score and not all(sampling.covers(draw.sampling) for draw in self._draws()):
            raise ValueError(
                f"oob_score needs every {self._noun} to have been drawn from these rows, but this "
                f"warm start adds to {self._noun}s that were not."
            )

    def _new_seeds(self, used: set[int]) -> list[list[int]]:
        """Return the seeds of the members still to fit, whose rows' seeds are not yet `used`."""
        # If `estimators_` was trimmed, the seeds in use need not be the first ones.
        unused = [pair for pair in self._draw_seeds() if pair[0] not in used]
        return unused[: self.n_estimators - len(self)]

    def _share_out(
        self, make: Callable[[Self, range], list[_Made]], count: int, verb: str
    ) -> list[_Made]:
        """Return `make(self, range(count))`, in batches on any workers that the caller selected."""
        if count < 2 or not (workers := selected_workers(self.n_jobs)):
            return make(self, range(count))
        draft = Draft(self, estimators_=[], verbose=0)
        made = workers.map_batches(lambda batch: make(draft.open(), batch), count, "Fitting")
        for index in range(count):
            self._report(index, verb)
        return made

    def _report(self, index: int, verb: str) -> None:
        """Tell a verbose caller that a new member is ready."""
        if self.verbose:
            number = len(self) + index + 1
            sys.stderr.write(f"{verb} {self._noun} {number} of {self.n_estimators}\n")

    def _score_out_of_bag(
        self, sums: Floats, n_votes: Floats, targets: Array, weights: Weights | None, n_present: int
    ) -> None:
        """Store and score each row's mean output from the members that did not draw it."""
        scored = np.flatnonzero(n_votes)
        if n_uncovered := n_present - len(scored):
            warn(
                f"Every {self._noun} drew {n_uncovered:,} of the {n_present:,} rows, so those have "
                f"no out-of-bag prediction and stay out of oob_score_. More {self._noun}s would "
                "cover them."
            )
        with np.errstate(invalid="ignore"):
            means = np.divide(sums, n_votes[:, None], out=sums)
        metric: Callable[..., float]
        if self._estimator_type == "classifier":
            self.oob_decision_function_, metric = means, accuracy
            truth = self.classes_[targets[scored]]
            predicted = self.classes_[means.argmax(axis=1)[scored]]
        else:
            self.oob_prediction_, metric = means[:, 0], r_squared
            truth, predicted = targets[scored], means[scored, 0]
        weights = None if weights is None else weights[scored]
        if not len(scored):
            self.oob_score_ = np.nan
        elif callable(self.oob_score):
            self.oob_score_ = call_metric(self.oob_score, truth, predicted, weights)
        else:
            self.oob_score_ = metric(truth, predicted, weights)
