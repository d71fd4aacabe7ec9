"""Split a model's expected loss into bias, variance and noise."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fastml._core.estimator import clone
from fastml._core.interop import count_rows, estimator_type
from fastml._core.memory import require_memory
from fastml._core.parameters import Choice
from fastml._core.random import RandomState
from fastml._core.rows import Rows
from fastml._core.targets import encode_column, positions
from fastml._core.values import Array
from fastml._core.vectors import read_finite_numbers, read_vector
from fastml._core.weights import read_weights
from fastml.model_selection._draws import Bootstrap
from fastml.model_selection._splits import Splits
from fastml.model_selection._splitter import Split


class BiasVariance(NamedTuple):
    """Means over the test rows. The main prediction is the models' mean, or their commonest label.

    Attributes
    ----------
    loss : float
        The models' mean loss against `y_test`.
    bias : float
        The main prediction's loss against the true function or, without one, against `y_test`,
        when it includes the noise. For squared loss this is the squared bias.
    variance : float
        The models' mean loss against the main prediction.
    noise : float or None
        The true function's loss against `y_test`, if it was given.
    """

    loss: float
    bias: float
    variance: float
    noise: float | None


def bias_variance(
    estimator: Any,
    X: Any,
    y: ArrayLike,
    X_test: Any,
    y_test: ArrayLike,
    *,
    loss: str = "auto",
    true_function: Callable[[Any], ArrayLike] | ArrayLike | None = None,
    n_rounds: int = 100,
    sample_weight: ArrayLike | None = None,
    test_weight: ArrayLike | None = None,
    random_state: RandomState = None,
    n_jobs: int | None = None,
) -> BiasVariance:
    """Fit on bootstrap draws of the training rows, and decompose the loss on the test rows.

    Squared loss is bias plus variance, exactly; given the true function, it is bias plus variance
    plus noise up to the test rows' sampling error. The parts of 0-1 loss do not add up: variance
    helps on the rows where the main prediction is wrong.

    Parameters
    ----------
    estimator : estimator
    X, y, X_test, y_test
        The training rows and the test rows.
    loss : {"auto", "squared", "zero_one"}, default="auto"
        "auto" is 0-1 loss for a classifier, and else squared loss.
    true_function : callable or array-like, optional
        The noiseless targets of the test rows, or a function of `X_test` that gives them.
    n_rounds : int, default=100
        The number of fits.
    sample_weight, test_weight : array-like, optional
        The weights of the training rows and of the test rows.
    random_state : int, RandomState, Generator or None, default=None
    n_jobs : int or None, default=None
    """
    Choice("auto", "squared", "zero_one").check("loss", loss)
    is_squared = loss == "squared" or (loss == "auto" and estimator_type(estimator) != "classifier")
    n_tested = count_rows(X_test)
    weights = read_weights(test_weight, n_tested)
    read = read_finite_numbers if is_squared else _read_labels
    observed = read(y_test, n_tested, "y_test")
    ideal = true_function(X_test) if callable(true_function) else true_function
    truth = observed if ideal is None else read(ideal, n_tested, "true_function")

    given = Rows.read(X, y, sample_weight, None, None)
    draws = Splits.of(Bootstrap(n_rounds, random_state=random_state), estimator, given)
    require_memory(16 * n_rounds * n_tested, "each round's predictions")
    rows = given.encoded_for([estimator], n_jobs)

    def predict(draw: Split, estimator: Any) -> Array:
        return read(
            rows.take(draw[0]).fit(clone(estimator)).predict(X_test), n_tested, "the prediction"
        )

    rounds = [
        p for (p,) in draws.map(predict, [estimator], rows, n_jobs=n_jobs, callers=[estimator])
    ]
    main = np.mean(rounds, axis=0) if is_squared else _commonest(rounds)

    def mean_loss(predictions: Sequence[Array], target: Array) -> float:
        total = sum((one - target) ** 2 if is_squared else one != target for one in predictions)
        return float(np.average(total, weights=weights) / len(predictions))

    noise = None if ideal is None else mean_loss([truth], observed)
    return BiasVariance(
        mean_loss(rounds, observed), mean_loss([main], truth), mean_loss(rounds, main), noise
    )


def _read_labels(labels: Any, n_rows: int, name: str) -> Array:
    classes, codes = encode_column(read_vector(labels, n_rows, name), name)
    return classes.take(codes)


def _commonest(rounds: list[Array]) -> Array:
    """Return each row's commonest label; the first in sorted order wins a tie."""
    n_rows = len(rounds[0])
    coded = [encode_column(read_vector(labels, n_rows, "y"), "y") for labels in rounds]
    classes = np.unique(np.concatenate([known for known, _ in coded]))
    votes = np.zeros((n_rows, len(classes)), np.int32)
    for known, codes in coded:
        votes[np.arange(n_rows), positions(known, classes).take(codes)] += 1
    return np.asarray(classes.take(votes.argmax(1)))
