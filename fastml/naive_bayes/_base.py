"""What every kind of naive Bayes shares."""

from typing import Any

import numpy as np

from fastml._core.generative import PRIORS, Generative, Statistics, log
from fastml._core.moments import Codes
from fastml._core.parameters import Boolean, Real
from fastml._core.values import Floats

# Unless `force_alpha` is set, smoothing is at least the first. The second keeps logarithms finite,
# so that a row which every class rules out still has probabilities.
_LEAST_ALPHA, _LEAST_FORCED_ALPHA = 1e-10, 1e-300

SMOOTHING = """alpha : float, default=1.0
    The count added to every value in every class, so that none is impossible.
force_alpha : bool, default=True
    If False, `alpha` is at least 1e-10.
fit_prior : bool, default=True
    Whether a class's prior is its share of the weight. If False, all are equal.
class_prior : array-like of shape (n_classes,), optional
    The probability of each class, instead."""
INPUT = """categorical_features : list of names, positions or booleans, optional
    Columns to treat as categories, besides text, categorical and boolean ones.
n_jobs : int, optional
    The most threads to use. By default, every core."""


class Naive(Generative[Statistics]):
    class_count_: Floats

    def predict_joint_log_proba(self, X: Any) -> Floats:
        """Return the logarithm of each class's prior times its likelihood of the row."""
        return self._scores(self._read_rows(X))


class Smoothed(Naive[Statistics]):
    """Naive Bayes on counts alone, under scikit-learn's parameters for that."""

    _rules = {
        **Generative._rules,
        "alpha": Real(0),
        "force_alpha": Boolean(),
        "fit_prior": Boolean(),
        "class_prior": PRIORS,
    }

    alpha: Any
    force_alpha: bool
    fit_prior: bool

    class_log_prior_: Floats

    @property
    def _smoothing(self) -> Floats:
        return smoothing(self.alpha, self.force_alpha)

    def _set_priors(self, counts: Floats) -> None:
        self.class_count_ = counts
        priors = self._priors("class_prior", counts if self.fit_prior else np.sign(counts))
        self.class_log_prior_ = log(priors)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        tags.classifier_tags.poor_score = True  # on its checks' blobs, which are not counts
        return tags


def class_totals(codes: Codes, n_classes: int, weights: Floats | None) -> Floats:
    """Return each class's weight."""
    return np.bincount(codes, weights, n_classes).astype(np.float64)


def smoothing(alpha: Any, forced: bool = True) -> Floats:
    """Return the count to add to every value."""
    return np.maximum(
        np.asarray(alpha, np.float64), _LEAST_FORCED_ALPHA if forced else _LEAST_ALPHA
    )
