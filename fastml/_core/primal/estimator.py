"""What the classifiers on the primal solver share: their examples and their coefficients."""

from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from fastml._core.errors import ConvergenceWarning, warn
from fastml._core.estimator import Traits
from fastml._core.linear import LinearClassifier
from fastml._core.parameters import (
    CATEGORICAL_FEATURES,
    N_JOBS,
    RANDOM_STATE,
    Boolean,
    Choice,
    Instance,
    Integer,
    Real,
)
from fastml._core.targets import encode_labels
from fastml._core.values import Array, Floats, quote
from fastml._core.weights import class_weights, read_weights

# What max_iter=-1 stands for.
_OWN_BUDGET = 1000


class Examples(NamedTuple):
    """The classes that have any weight, each row's position among them, and its whole weight."""

    classes: Array
    codes: NDArray[np.int32]
    weights: Floats | None


def read_examples(y: Any, sample_weight: Any, class_weight: Any, n_rows: int) -> Examples:
    classes, codes = encode_labels(y, n_rows)
    weights = read_weights(sample_weight, n_rows)
    factors = class_weights(class_weight, classes, codes, weights)
    return weigh_examples(classes, codes, weights, factors)


def weigh_examples(
    classes: Array, codes: NDArray[np.int32], weights: Floats | None, factors: Floats | None
) -> Examples:
    """Apply each class's factor, and drop the classes that are left with no weight."""
    if factors is not None:
        weights = factors[codes] if weights is None else factors[codes] * weights
    if weights is not None and not (present := np.bincount(codes, weights) > 0).all():
        classes, codes = classes[present], (present.cumsum(dtype=np.int32) - 1).clip(0)[codes]
    if len(classes) < 2:
        raise ValueError(
            f"y must have at least 2 classes of positive weight, but has 1 class: {quote(classes)}."
        )
    return Examples(classes, codes, None if weights is None else np.ascontiguousarray(weights))


class PrimalClassifier(LinearClassifier):
    """A linear classifier that minimises a penalised loss."""

    _traits = Traits(sparse=True)
    _rules = {
        "dual": Boolean() | Choice("auto"),
        "tol": Real(0),
        "fit_intercept": Boolean(),
        "class_weight": Instance(dict) | Choice("balanced", None),
        "random_state": RANDOM_STATE,
        "max_iter": Integer(-1),
        "verbose": Integer(0) | Boolean(),
        "categorical_features": CATEGORICAL_FEATURES,
        "n_jobs": N_JOBS,
    }

    tol: float
    max_iter: int
    fit_intercept: bool
    class_weight: Any
    categorical_features: Any
    n_jobs: int | None

    def sparsify(self) -> Self:
        """Keep `coef_` as a sparse matrix, which saves space after an L1 penalty."""
        from scipy.sparse import csr_matrix

        self._check_fitted()
        self.coef_ = csr_matrix(self.coef_)
        return self

    def densify(self) -> Self:
        """Undo `sparsify`."""
        self._check_fitted()
        self.coef_ = self._dense_coef()
        return self

    @property
    def _budget(self) -> int:
        return _OWN_BUDGET if self.max_iter == -1 else self.max_iter

    def _check_state(self) -> None:
        super()._check_state()
        coef: Any = self.coef_
        if not isinstance(coef, np.ndarray):
            coef.check_format()

    def _adopt(self, theta: Floats, centre: Floats) -> None:
        """Keep the solver's parameters, a column for each margin, in the table's own terms."""
        self.coef_ = np.ascontiguousarray(theta[:-1].T)
        self.intercept_ = theta[-1] - np.einsum("kj,j", self.coef_, centre)

    def _warn_unconverged(self, n_iter: int) -> None:
        remedy = "Raise max_iter" if n_iter >= self._budget else "Rounding stopped it. Raise tol"
        warn(
            f"{type(self).__name__} did not converge to tol={self.tol} in {n_iter} iterations. "
            f"{remedy}, lower C, or centre and scale the columns.",
            ConvergenceWarning,
        )
