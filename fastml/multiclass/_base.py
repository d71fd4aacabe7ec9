"""What the strategies share: each member learns one split of some of the classes into two sides."""

import copy
from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.estimator import Classifier, clone, fitting
from fastml._core.interop import count_rows, is_pairwise, take_rows
from fastml._core.members import Wrapper, count_cells, member_rule
from fastml._core.memory import require_memory
from fastml._core.parameters import N_JOBS
from fastml._core.rows import Rows, pairs_with
from fastml._core.table import Table
from fastml._core.targets import encode_labels, group_rows, positions
from fastml._core.values import Array, Floats, quote
from fastml._core.votes import Stakes, Tally

# The margins that are held at once: more take memory, and fewer leave threads idle.
BATCH_MARGINS = 2**19
_LEAST_BATCH = 8
_BYTES_A_MEMBER = 1000
# A quick member's prediction on fewer cells is mostly Python, and a slow one uses threads itself.
_THREADED_QUERY_CELLS = 2**15

Write = Callable[[Floats, Array], Any]

# How each method's output becomes a margin, from the most telling method to the least.
_MARGINS: dict[str, Write] = {
    "decision_function": lambda line, values: np.copyto(line, values.ravel()),
    "predict_proba": lambda line, chances: np.subtract(chances[:, 1], chances[:, 0], out=line),
    "predict": lambda line, labels: np.subtract(2 * labels, 1, out=line),
}


def members_have(method: str) -> Callable[["Dichotomies"], bool]:
    """Return the test of whether a wrapper's members, fitted or not, have a method."""
    return lambda wrapper: hasattr(getattr(wrapper, "estimators_", [wrapper.estimator])[0], method)


class Dichotomies(Wrapper, Classifier):
    """A classifier made of two-class members. A subclass says which, in `_plan` and `_stakes`."""

    _rules = {"estimator": member_rule("a classifier"), "n_jobs": N_JOBS}

    estimator: Any
    estimators_: list[Any]

    def _fit(self, rows: Rows) -> None:
        """Fit each member on the rows of its classes, labelled 0 and 1."""
        pairwise = is_pairwise(self.estimator)
        rows = self._learn_input(rows, [self.estimator])
        labels, codes = encode_labels(rows.y, rows.n_rows)
        self._learn_classes(labels[np.bincount(codes, rows.weights) > 0])
        rows_of = self._divider(rows, labels, codes)

        def fit_member(member: int) -> tuple[Any, Array | None]:
            part, kept = rows_of(member)
            if kept is not None and pairwise:
                part = part._replace(X=pairs_with(part.X, kept))
            return part.fit(clone(self.estimator)), kept if pairwise else None

        fitted = self._map(fit_member, range(self._n_members), rows.X, alike=True)
        self.estimators_ = [member for member, _ in fitted]
        self.pairwise_indices_ = [kept for _, kept in fitted] if pairwise else None

    @available_if(members_have("partial_fit"))
    @fitting
    def partial_fit(
        self,
        X: Any,
        y: ArrayLike,
        classes: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        **partial_fit_params: Any,
    ) -> Self:
        """Show the members one more batch. The first call needs `classes`: every label to come."""
        # Later batches may bring new categories, which only the members can learn.
        rows = self._learn_input(Rows(X, y, sample_weight, None, partial_fit_params), [])
        given = None if classes is None else encode_labels(classes, count_rows(classes))[0]
        if (earlier := self._previous) is not None:
            if given is not None and given.tolist() != earlier.classes_.tolist():
                raise ValueError(f"classes must be {quote(earlier.classes_, 20)}, as at first.")
            vars(self).update(earlier._state(), _encodes=False)
            del self._learned
            self.estimators_ = copy.deepcopy(earlier.estimators_)
        elif given is None:
            raise ValueError("classes must be passed on the first call to partial_fit.")
        else:
            self._learn_classes(given)
            self.estimators_ = [clone(self.estimator) for _ in range(self._n_members)]
            self.pairwise_indices_ = None
        labels, codes = encode_labels(y, count_rows(X))
        if len(strange := labels[positions(labels, self.classes_) < 0]):
            raise ValueError(f"y has {quote(strange)}, but classes is {quote(self.classes_, 20)}.")
        rows_of = self._divider(rows, labels, codes)

        def update(member: int) -> None:
            part, _ = rows_of(member)
            weighted = {} if part.weights is None else {"sample_weight": part.weights}
            if len(part.y):
                self.estimators_[member].partial_fit(
                    part.X, part.y, classes=np.arange(2), **weighted, **part.params
                )

        self._map(update, range(self._n_members), rows.X, alike=True)
        return self

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)

    def _plan(self) -> None:
        """Settle whatever `_stakes` needs besides `classes_`."""

    @cached_property
    def _stakes(self) -> Stakes:
        raise NotImplementedError

    @property
    def _n_members(self) -> int:
        return int(self._stakes.members[-1]) + 1

    def _learn_classes(self, classes: Array) -> None:
        if len(classes) < 2:
            raise ValueError(
                f"{type(self).__name__} needs two classes or more, but y has one class: "
                f"{quote(classes)}."
            )
        self.classes_ = classes
        self._plan()

    def _require_room(self, n_members: int, n_stakes: int) -> None:
        what = f"{n_members:,} members for {self.n_classes_:,} classes"
        require_memory(_BYTES_A_MEMBER * n_members + 32 * n_stakes, what)

    def _divider(
        self, rows: Rows, labels: Array, codes: Array
    ) -> Callable[[int], tuple[Rows, Array | None]]:
        """Return a function that gives a member its rows and, unless they are all, their places."""
        places = positions(labels, self.classes_).take(codes)
        if rows.weights is not None:
            places[rows.weights == 0] = self.n_classes_  # which is on no member's side
        stakes, by_class = self._stakes, group_rows(places, self.n_classes_ + 1)
        counts = np.array(list(map(len, by_class)))

        def rows_of(member: int) -> tuple[Rows, Array | None]:
            _, classes, sides = stakes.between(member, member + 1)
            side_of = np.zeros(len(counts), np.intp)
            side_of[classes] = sides > 0
            if counts[classes].sum() == len(places):
                return rows._replace(y=side_of.take(places)), None
            kept = np.sort(np.concatenate([by_class[place] for place in classes]))
            # With the whole table's levels, every member can read the same encoded queries.
            X = rows.X.subset(kept) if isinstance(rows.X, Table) else take_rows(rows.X, kept)
            return rows.follow(kept, X, side_of.take(places.take(kept))), kept

        return rows_of

    def _lines(self, X: Any, members: range, method: str, write: Write) -> Floats:
        """Return a line for each of some members, which `write` fills from its output."""
        lines = np.empty((len(members), count_rows(X)))

        def ask(member: int) -> None:
            kept = self.pairwise_indices_[member] if self.pairwise_indices_ else None
            given = X if kept is None else pairs_with(X, kept)
            output = getattr(self.estimators_[member], method)(given)
            write(lines[member - members.start], np.asarray(output))

        self._map(ask, members, X, alike=count_cells(X) >= _THREADED_QUERY_CELLS)
        return lines

    def _margins(self, X: Any, members: range) -> Floats:
        """Return how far some members lean to their positive side, with a line a member."""
        method = self._margin_method
        return self._lines(X, members, method, _MARGINS[method])

    @property
    def _margin_method(self) -> str:
        return next(method for method in _MARGINS if hasattr(self.estimators_[0], method))

    def _tally(self, X: Any) -> Tally:
        """Count the members' votes, a batch at a time: they may far outnumber the classes."""
        X = self._read_input(X)
        n_rows, n_members = count_rows(X), len(self.estimators_)
        tally = Tally(self.n_classes_, n_rows)
        step = max(_LEAST_BATCH, BATCH_MARGINS // max(n_rows, 1))
        for start in range(0, n_members, step):
            members = range(n_members)[start : start + step]
            stakes = self._stakes.between(start, members.stop)
            tally.add(stakes, self._margins(X, members))
        return tally

    def _check_state(self) -> None:
        super()._check_state()
        if not (
            self.classes_.ndim == 1
            and self.n_classes_ > 1
            and self._is_planned()
            and len(self.estimators_) == self._n_members
        ):
            raise self._damaged("its members do not match its classes")

    def _is_planned(self) -> bool:
        """Say whether what `_plan` settled is intact."""
        return True
