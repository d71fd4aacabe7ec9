"""Any table and any allowed parameters give finite answers, or an error that gives a reason."""

import math
import traceback
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import fastml
from fastml._core.estimator import Regressor
from fastml._core.interop import takes_weights
from fastml._core.parameters import Boolean, Choice, Integer, Real

from .support import every_class, make, outputs

# The work grows with these, so a huge one is slow by right.
REPEATS = {"n_estimators", "n_iter", "max_iter", "max_samples", "degree"}
# The first changes no answer, and the second the layout of one.
LEFT_ALONE = {"verbose", "flatten_transform"}
DTYPES = [np.float64, np.float32, np.float16, np.int64, np.uint8, bool, ">f8", object]
LAYOUTS = [np.asarray, np.asfortranarray, lambda X: X[::-1, ::-1]]


def edge_values(name, rule):
    """List a rule's choices, and numbers at and near the ends of its ranges."""
    values = []
    for part in rule._alternatives():
        if isinstance(part, Choice):
            values += part._options
        elif isinstance(part, Boolean):
            values += [False, True]
        elif isinstance(part, Integer):
            values += [part._low, part._low + 1, 3] + [50, 2**31, 2**70] * (name not in REPEATS)
        elif isinstance(part, Real):
            values += [0.0, 1e-9, 0.3, 0.5, 0.999, 1.0, 30.0, math.inf]
    return [value for value in values if rule.accepts(value)]


def draw_parameters(cls, rng):
    options = {name: edge_values(name, rule) for name, rule in sorted(cls._rules.items())}
    return {
        name: values[rng.integers(len(values))]
        for name, values in options.items()
        if values and rng.random() < 2.5 / len(options) and name not in LEFT_ALONE
    } | {"random_state": 0}


def draw_table(cls, rng):
    n_rows, n_columns = rng.choice([1, 2, 3, 5, 9, 17, 33, 70]), rng.choice([1, 2, 3, 9, 20])
    X = rng.exponential(3, (n_rows, n_columns)) * (rng.random((n_rows, n_columns)) < 0.7)
    X = X.round() if rng.random() < 0.5 else X
    for column in X.T:
        column[:] = [column, column, X[:, 0], 0, 3][rng.integers(5)]
    if cls._traits.missing and rng.random() < 0.2:
        return np.where(rng.random(X.shape) < rng.random(n_columns) * 1.2, np.nan, X)
    if cls._traits.sparse and rng.random() < 0.2:
        return sparse.csr_array(X)
    return LAYOUTS[rng.integers(len(LAYOUTS))](X.astype(DTYPES[rng.integers(len(DTYPES))]))


def draw_targets(cls, n_rows, rng):
    rows = np.arange(n_rows)
    options = [rows % 2, rows % 3, rows, rows * 0, (rows == 0) * 1]
    if issubclass(cls, Regressor):
        options += [rng.normal(size=n_rows), rng.normal(size=n_rows).astype(np.float32)]
    return options[rng.integers(len(options))]


def draw_weights(n_rows, rng):
    uneven = 10 ** rng.uniform(-8, 3, n_rows)
    options = [
        None,
        None,
        rng.integers(0, 3, n_rows),
        uneven,
        np.arange(n_rows) == 0,
        uneven / 1e30,
    ]
    return options[rng.integers(len(options))]


def is_deliberate(error):
    """Say whether fastml's own `raise` is the source, and not an accident inside a library."""
    frame = traceback.extract_tb(error.__traceback__)[-1]
    is_ours = Path(frame.filename).is_relative_to(Path(fastml.__file__).parent)
    return is_ours and frame.line.startswith("raise")


@every_class
@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@settings(max_examples=settings().max_examples // 2)
@given(seed=st.integers(0, 2**32))
def test_odd_problems_give_finite_answers_or_a_reason(cls, seed):
    rng = np.random.default_rng(seed)
    model, X = make(cls, **draw_parameters(cls, rng)), draw_table(cls, rng)
    y, weights = draw_targets(cls, X.shape[0], rng), draw_weights(X.shape[0], rng)
    try:
        model.fit(X, y, **({"sample_weight": weights} if takes_weights(model) else {}))
        answers = outputs(model, X)
    except (ValueError, TypeError, MemoryError) as error:
        if not is_deliberate(error):
            raise
        return
    keeps_gaps = (X != X).sum() > 0
    lacks_a_class = weights is not None and set(y[weights > 0]) != set(y)
    for name, values in answers.items():
        values = values.toarray() if sparse.issparse(values) else np.asarray(values, float)
        assert len(values) == X.shape[0], (model, name)
        is_gap = np.isnan(values) & keeps_gaps & (name == "transform")
        is_log_of_zero = np.isinf(values) & lacks_a_class & (name == "decision_function")
        assert (np.isfinite(values) | is_gap | is_log_of_zero).all(), (model, name)
