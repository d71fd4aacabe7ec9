"""Support vector classification."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.composite import available_if
from fastml._core.estimator import Classifier, fitting
from fastml._core.memory import require_memory
from fastml._core.parameters import RANDOM_STATE, Boolean, Choice, Instance
from fastml._core.random import RandomState, draw_seeds
from fastml._core.targets import encode_labels
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import class_weights, read_weights
from fastml.svm._base import KernelMachine
from fastml.svm._dual import Solutions
from fastml.svm._kernel import RowIds
from fastml.svm._pairs import Pairs, pairs_of
from fastml.svm._probability import couple, fit_sigmoid

N_FOLDS = 5
# What a machine's problem and solution take, apart from their rows.
_BYTES_A_MACHINE = 256
# Small machines are solved together up to this many rows, which saves Python's time.
_ROWS_A_TASK = 1024


def _gives_probabilities(model: "SVC") -> bool:
    return model.probability != "deprecated" and bool(model.probability)


class SVC(KernelMachine, Classifier):
    """A support vector classifier: the widest margin between each pair of classes.

    Parameters
    ----------
    C : float, default=1
        The cost of a row inside the margin, times its weight. Infinity is the hard margin, and
        classes that cannot be separated are then an error.
    probability : bool, default="deprecated"
        Whether to learn `predict_proba`, from five folds. `predict` then gives the most probable
        class. The default is scikit-learn's, and means False.
    class_weight : dict or "balanced", optional
        A factor of C for each class.
    decision_function_shape : {"ovr", "ovo"}, default="ovr"
        Whether `decision_function` has a column for each class, or for each pair.
    break_ties : bool, default=False
        Whether tied votes go by the margins, and not by the order of `classes_`.
    random_state : int, RandomState or Generator, optional
        Draws the folds for probabilities.
    {shared}

    Attributes
    ----------
    classes_ : ndarray
        The labels that have any weight.
    support_, support_vectors_ : ndarray
        The support vectors' training rows, and their values as the kernel gets them, by class.
    n_support_ : ndarray of shape (n_classes,)
    dual_coef_ : ndarray of shape (n_classes - 1, n_vectors)
        Each vector's signed multiplier against each other class.
    intercept_, n_iter_ : ndarray of shape (n_pairs,)
        The pairs are (0, 1), (0, 2) ... (1, 2) ...
    probA_, probB_ : ndarray of shape (n_pairs,)
        With `probability`, a pair's first class has the log-odds `-(probA_ * f + probB_)`, where f
        is the margin in its favour.
    fit_status_ : int
        0, or 1 if the solver stopped short of `tol`.

    Examples
    --------
    >>> from fastml.svm import SVC
    >>> model = SVC(kernel="linear", C=10).fit([[0], [1], [3], [4]], ["a", "a", "b", "b"])
    >>> model.decision_function([[1], [3], [5]]).round(3)
    array([-1.,  1.,  3.])
    """

    _rules = {
        **KernelMachine._rules,
        "probability": Boolean() | Choice("deprecated"),
        "class_weight": Instance(Mapping) | Choice("balanced", None),
        "decision_function_shape": Choice("ovr", "ovo"),
        "break_ties": Boolean(),
        "random_state": RANDOM_STATE,
    }
    _impossible = "the classes cannot be separated"

    probability: bool | str
    class_weight: Mapping[Any, float] | str | None
    decision_function_shape: str
    break_ties: bool
    random_state: RandomState

    def __init__(
        self,
        *,
        C: float = 1.0,
        kernel: str | Callable[..., Any] = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        probability: bool | str = "deprecated",
        tol: float = 1e-3,
        cache_size: float = 200,
        class_weight: Mapping[Any, float] | str | None = None,
        verbose: bool | int = False,
        max_iter: int = -1,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: RandomState = None,
        standardize: bool | str = "auto",
        categorical_features: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self._keep_params(locals())

    @fitting
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit a machine to each pair of classes. A row's weight multiplies its C."""
        table = self._learn_table(X, self.categorical_features)
        classes, codes = encode_labels(y, table.n_rows)
        weights = read_weights(sample_weight, table.n_rows)
        rows, codes, costs = self._learn_classes(classes, codes, weights)
        if len(rows) < table.n_rows:  # A class of no weight is absent from the statistics too.
            is_present = np.bincount(rows, minlength=table.n_rows).astype(np.float64)
            weights = is_present if weights is None else weights * is_present
        matrix, source = self._learn_kernel(table, weights, rows)

        pairs, sizes, bounds = self._pairs, np.bincount(codes), self._bounds(costs)
        n_pairs, size = len(pairs.first), int(np.sort(sizes)[-2:].sum())
        folds = self._draw_folds(codes) if _gives_probabilities(self) else []
        step = max(_ROWS_A_TASK // size, 1)
        posers = [
            partial(pairs.pose, slice(start, start + step), sizes, limits)
            for limits in (bounds, *(np.where(held, 0, bounds) for held in folds))
            for start in range(0, n_pairs, step)
        ]
        solutions = self._solve(source, rows, posers, (n_pairs * (1 + len(folds)), size))

        self.n_iter_ = solutions.n_steps[:n_pairs].copy()
        support, coefficients = pairs.share_support(codes, solutions)
        self._keep_support(
            matrix,
            rows[support],
            np.bincount(codes[support], minlength=len(sizes)),
            self._sign * coefficients,
            self._sign * solutions.intercepts[:n_pairs],
        )
        sigmoids = _calibrate(pairs, sizes, costs, folds, solutions) if folds else []
        self.probA_, self.probB_ = -np.array(sigmoids).reshape(-1, 2).T
        return self

    def decision_function(self, X: Any) -> Floats:
        """Return the margins.

        With two classes that is one number a row, positive for the second. With more, "ovo" gives
        one for each pair, positive for its first, and "ovr" each class's votes, plus less than a
        third for its margins.
        """
        self._check_fitted()
        if len(self.classes_) == 2:
            return self._map_values(X, np.ravel)
        by_pair = self.decision_function_shape == "ovo"
        return self._map_values(X, np.ascontiguousarray if by_pair else self._pairs.scores)

    def predict(self, X: Any) -> Array:
        """Return the class with the most votes or, with `probability`, the most probable one."""
        self._check_fitted()
        if self.probA_.size:
            return self.classes_[self._map_values(X, lambda v: self._chances(v).argmax(axis=1))]
        if len(self.classes_) == 2:
            return self.classes_.take(self.decision_function(X) > 0)
        count = self._pairs.scores if self.break_ties else self._pairs.votes
        return self.classes_[self._map_values(X, lambda values: count(values).argmax(axis=1))]

    @available_if(_gives_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Return each row's probability of each class."""
        self._check_fitted()
        if not self.probA_.size:
            raise ValueError("This SVC was fitted without probability=True. Fit it again.")
        return self._map_values(X, self._chances)

    @available_if(_gives_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of `predict_proba`."""
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    @property
    def _pairs(self) -> Pairs:
        return pairs_of(len(self.classes_))

    @property
    def _sign(self) -> int:
        """A machine is positive for its first class, but a lone one for its second."""
        return -1 if len(self.classes_) == 2 else 1

    def _learn_classes(
        self, classes: Array, codes: RowIds, weights: Floats | None
    ) -> tuple[RowIds, Array, Floats]:
        """Return the rows that have any weight, by class, with their classes and weights."""
        factors = class_weights(self.class_weight, classes, codes, weights)
        factors = np.ones(len(classes)) if factors is None else factors
        costs = factors[codes] if weights is None else factors[codes] * weights
        rows = np.flatnonzero(costs).astype(np.int32)
        rows = rows[codes[rows].argsort(kind="stable")]
        present = np.bincount(codes[rows], minlength=len(classes)) > 0
        self.classes_, self.class_weight_ = classes[present], factors[present]
        if (n_classes := len(self.classes_)) < 2:
            raise ValueError(
                f"SVC needs two classes or more, but y has only one class, {quote(self.classes_)}, "
                "among the rows of positive weight."
            )
        n_bytes = n_classes * (n_classes * _BYTES_A_MACHINE / 2 + 8 * len(rows))
        require_memory(n_bytes, f"a machine for each pair of {n_classes:,} classes")
        return rows, (present.cumsum() - 1)[codes[rows]], costs[rows]

    def _draw_folds(self, codes: Array) -> list[Array]:
        """Deal each class's rows out at random, and return a mask for each fold."""
        draws = np.random.default_rng(draw_seeds(self.random_state, 1)).random(len(codes))
        folds = np.empty(len(codes), np.intp)
        folds[np.lexsort([draws, codes])] = np.arange(len(codes)) % N_FOLDS
        return [folds == fold for fold in range(N_FOLDS)]

    def _chances(self, values: Floats) -> Floats:
        return couple(-(self._sign * self.probA_ * values + self.probB_), self._pairs)

    def _join(self, sums: Floats) -> Floats:
        return self._pairs.join(sums)

    def _is_intact(self) -> bool:
        n_classes = self.classes_.size
        n_pairs = n_classes * (n_classes - 1) // 2
        return (
            self.classes_.ndim == 1
            and n_classes >= 2
            and self._has_layout(n_classes, n_classes - 1, n_pairs)
            and self.probA_.shape == self.probB_.shape in ((0,), (n_pairs,))
            and self.probA_.dtype == self.probB_.dtype == np.float64
        )


def _calibrate(
    pairs: Pairs, sizes: Array, costs: Floats, folds: list[Array], solutions: Solutions
) -> list[tuple[float, float]]:
    """Fit each pair's sigmoid to the margins that each fold got while it was held out."""
    # A fold that holds all of one class trains on the other alone, which then wins by any margin.
    values = np.nan_to_num(solutions.held_out, nan=0, posinf=1, neginf=-1)
    trials, n_pairs = np.split(values, solutions.n_held_out.cumsum()[:-1]), len(pairs.first)
    members, sigmoids = np.split(np.arange(len(costs)), sizes.cumsum()[:-1]), []
    for pair, (first, second) in enumerate(zip(pairs.first, pairs.second, strict=True)):
        places = np.concatenate([members[first], members[second]])
        margins = np.empty(len(places))
        for held, trial in zip(folds, trials[n_pairs + pair :: n_pairs], strict=True):
            margins[held[places]] = trial
        sigmoids.append(fit_sigmoid(margins, np.arange(len(places)) < sizes[first], costs[places]))
    return sigmoids
