"""Errors name their cause, and leave the estimator as it was."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from fastml._core.errors import NotFittedError

from .support import (
    OUTPUT_METHODS,
    every_class,
    every_estimator,
    fingerprint,
    for_estimators,
    is_linear,
    make,
    mixed_problem,
    numeric_problem,
    outputs,
    parameters_of,
    reads_counts,
)


def with_value(values, value):
    changed = np.array(values, dtype=float)
    changed[17] = value
    return changed


def assert_refused(model, call, cause):
    before = fingerprint(model)
    with pytest.raises((ValueError, TypeError), match=cause):
        call()
    assert fingerprint(model) == before


# Each case spoils a good frame and its 240 targets, and gives what the message must mention.
BAD_TRAINING_DATA = {
    "infinity": (lambda X, y: (X.assign(count=with_value(y, np.inf)), y), "count"),
    "complex numbers": (lambda X, y: (X.assign(count=y + 1j), y), "count"),
    "numbers as text": (lambda X, y: (X.assign(count=["n/a", *map(str, y[1:])]), y), "count"),
    "identifiers": (lambda X, y: (X.assign(count=[f"row-{i}" for i in X.index]), y), "count"),
    "no rows": (lambda X, y: (X[:0], y[:0]), "0 sample|no rows"),
    "no columns": (lambda X, y: (np.empty((len(y), 0)), y), "0 feature"),
    "three dimensions": (lambda X, y: (np.zeros((len(y), 2, 2)), y), "240, 2, 2"),
    "no y": (lambda X, y: (X, None), r"\by\b.*None"),
    "short y": (lambda X, y: (X, y[1:]), "239"),
    "missing y": (lambda X, y: (X, with_value(y, np.nan)), r"\by\b"),
    "missing nullable y": (lambda X, y: (X, pd.array([None, *y[1:]], "Float64")), r"\by\b"),
    "short weights": (lambda X, y: (X, y, np.ones(239)), "sample_weight"),
    "a negative weight": (lambda X, y: (X, y, with_value(np.ones(240), -1)), "sample_weight"),
    "a missing weight": (lambda X, y: (X, y, with_value(np.ones(240), np.nan)), "sample_weight"),
    "no weight at all": (lambda X, y: (X, y, np.zeros(240)), "sample_weight"),
}


@every_estimator
@pytest.mark.parametrize("case", BAD_TRAINING_DATA)
def test_bad_training_data(cls, case):
    spoil, cause = BAD_TRAINING_DATA[case]
    arguments = spoil(*mixed_problem(cls))
    X, y, _ = numeric_problem(cls)
    for model in (make(cls), make(cls).fit(X, y)):
        assert_refused(model, lambda model=model: model.fit(*arguments), cause)


@every_class
def test_every_parameter_is_checked(cls):
    X, y, _ = numeric_problem(cls)
    for name in parameters_of(cls):
        model = make(cls).fit(X, y).set_params(**{name: 12345j})
        assert_refused(model, lambda model=model: model.fit(X, y), f"{name}.* must be .*12345j")


@every_estimator
def test_bad_queries(cls):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    for count in (with_value(y, -np.inf), "text"):
        assert_refused(model, lambda count=count: model.predict(frame.assign(count=count)), "count")
    X, y, _ = numeric_problem(cls)
    model.fit(X, y)
    assert_refused(model, lambda: model.predict(X[:, :4]), "4 features.* 5 features")


@every_estimator
def test_use_before_fit(cls):
    X, _, _ = numeric_problem(cls)
    for name in filter(lambda name: hasattr(make(cls), name), OUTPUT_METHODS):
        with pytest.raises(NotFittedError, match=cls.__name__):
            getattr(make(cls), name)(X)
    fitted = [name for name in dir(cls) if name[0] != "_" == name[-1]]
    assert [name for name in fitted if hasattr(make(cls), name)] == []


@every_estimator
def test_missing_numbers_work_or_their_column_is_named(cls):
    frame, y = mixed_problem(cls)
    gappy = frame.assign(count=with_value(y, np.nan))
    model = make(cls).fit(frame, y)
    if cls._traits.missing:
        assert np.isfinite(model.predict(gappy)).all()
        assert np.isfinite(model.fit(gappy, y).predict(gappy)).all()
    else:
        assert_refused(model, lambda: model.predict(gappy), "count")
        assert_refused(model, lambda: model.fit(gappy, y), "count")


@for_estimators(lambda cls: cls._traits.sparse)
def test_a_vast_sparse_table_works_or_is_refused_with_its_size(cls):
    n_rows = 200_000
    rows = np.arange(40)
    X = sparse.csr_array((np.ones(40), (rows, rows % 2)), shape=(n_rows, 1_000_000))
    try:
        model = make(cls, n_estimators=1, max_depth=1)
        if "kernel" in parameters_of(cls):  # Solving it takes time in the square of the rows.
            model.set_params(tol=10.0)
        outcome = model.fit(X, np.arange(n_rows) % 2).n_features_in_
    except MemoryError as error:
        outcome = str(error)
    assert outcome == 1_000_000 or "GiB" in outcome


@every_estimator
@pytest.mark.parametrize(
    "X",
    [
        np.zeros((40, 3)),
        np.tile([[-1.7e308], [1.7e308], [5e-324], [0.0]], (10, 1)),
        np.random.default_rng(0).normal(size=(2, 300)),
    ],
    ids=["constant", "extreme", "wide"],
)
def test_degenerate_tables_give_finite_answers(cls, X):
    model, y = make(cls, scoring="neg_max_error", n_neighbors=2), np.arange(len(X)) % 2
    if reads_counts(cls):
        X = np.abs(X).clip(max=1000).round()
    if is_linear(cls) and X.max() > 1e154:
        assert_refused(model, lambda: model.fit(X, y), "overflow")
        return
    model.fit(X, y)
    assert all(np.isfinite(values).all() for values in outputs(model, X).values())
