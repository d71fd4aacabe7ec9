"""Labels as the positions of their classes."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import Estimator, fitting
from fastml._core.interop import count_rows
from fastml._core.targets import encode_column, positions
from fastml._core.values import Array, quote
from fastml._core.vectors import read_vector


class LabelEncoder(Estimator):
    """Number the classes of one column from 0, in sorted order.

    fastml's own models need no such step, for their labels or for their columns.

    Attributes
    ----------
    classes_ : ndarray

    Examples
    --------
    >>> LabelEncoder().fit_transform(["spam", "ham", "spam"]).tolist()
    [1, 0, 1]
    """

    classes_: Array

    def __init__(self) -> None:
        pass

    def fit(self, y: ArrayLike) -> Self:
        """Learn the classes."""
        return self._adopt(_encode(y)[0])

    def fit_transform(self, y: ArrayLike) -> Array:
        """Learn the classes, and return each label's position among them."""
        classes, codes = _encode(y)
        self._adopt(classes)
        return codes.astype(np.intp)

    def transform(self, y: ArrayLike) -> Array:
        """Return each label's position in `classes_`."""
        self._check_fitted()
        labels, codes = _encode(y)
        places = positions(labels, self.classes_)
        if (places < 0).any():
            raise ValueError(f"y contains previously unseen labels: {quote(labels[places < 0])}.")
        return np.asarray(places.take(codes))

    def inverse_transform(self, y: ArrayLike) -> Array:
        """Return the class at each position."""
        self._check_fitted()
        places, codes = _encode(y)
        is_known = np.isin(places, np.arange(len(self.classes_)))
        if not is_known.all():
            raise ValueError(
                f"y must hold positions below {len(self.classes_)}; got {quote(places[~is_known])}."
            )
        return np.asarray(self.classes_[places.astype(np.intp)].take(codes))

    @fitting
    def _adopt(self, classes: Array) -> Self:
        self.classes_ = classes
        return self

    def _check_state(self) -> None:
        if np.ndim(self.classes_) != 1:
            raise self._damaged("see classes_")

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "classes_")


def _encode(y: Any) -> tuple[Array, Array]:
    return encode_column(read_vector(y, count_rows(y), "y"), "y", fractions=True)
