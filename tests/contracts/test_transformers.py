"""Transformers take the same tables, weights and threads as models, and name what they make."""

import copy
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from fastml import clone, pipeline
from fastml._core.errors import NotFittedError
from fastml.tree import DecisionTreeRegressor

from .support import (
    PACKAGES,
    assert_passes_in_fork,
    every_transformer,
    fingerprint,
    for_transformers,
    make,
    mixed_problem,
    numeric_problem,
    put_together,
    take_apart,
)
from .test_state import damaged_versions
from .test_tables import DENSE, SPARSE


def make_dense(cls, **settings):
    return make(cls, sparse_output=False, **settings)


def dense(values):
    return values.toarray() if sparse.issparse(values) else values


def assert_same_cells(found, expected):
    pd.testing.assert_frame_equal(pd.DataFrame(dense(found)), pd.DataFrame(dense(expected)))


@every_transformer
@pytest.mark.parametrize("container", DENSE | SPARSE)
def test_containers_give_the_same_output_and_stay_untouched(cls, container):
    X, y, _ = numeric_problem(cls)
    model, given = make(cls, with_mean=False), (DENSE | SPARSE)[container](X)
    if container in SPARSE and not cls._traits.sparse:
        with pytest.raises(TypeError, match="sparse"):
            model.fit(given, y)
        return
    before, expected = pickle.dumps(given), dense(clone(model).fit_transform(X, y))
    for found in map(dense, (model.fit_transform(given, y), model.transform(given))):
        assert_allclose(found, expected, rtol=1e-7 if found.dtype == np.float32 else 1e-14)
        found.fill(7)
    assert pickle.dumps(given) == before


@every_transformer
@pytest.mark.parametrize(
    "convert",
    [pl.from_pandas, pa.Table.from_pandas, lambda frame: frame[frame.columns[::-1]]],
    ids=["polars", "Arrow", "columns reversed"],
)
def test_mixed_frames_are_interchangeable(cls, convert):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    assert_same_cells(model.transform(convert(frame)), model.transform(frame))
    with pytest.raises(ValueError, match="colour"):
        model.transform(convert(frame.drop(columns="colour")))


@every_transformer
def test_a_row_is_transformed_alike_alone_and_in_a_batch(cls):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    batch = dense(model.transform(frame))
    for row in (0, 37):
        assert_same_cells(model.transform(frame[row : row + 1]), batch[row : row + 1])


@every_transformer
def test_weights_repeat_rows_and_zero_leaves_them_out(cls):
    X, y, _ = numeric_problem(cls)
    counts = np.random.default_rng(1).integers(0, 4, len(X))
    X[counts == 0] += 1001
    if cls._traits.missing:
        X[::5, 0] = np.nan
    repeated, settings = X.repeat(counts, axis=0), {"min_frequency": 12}
    found = make(cls, **settings).fit(X, y, counts).transform(repeated)
    assert_allclose(
        dense(found), dense(make(cls, **settings).fit_transform(repeated, y.repeat(counts))), 1e-12
    )


@every_transformer
def test_the_same_bits_at_any_thread_count(cls, monkeypatch):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(0, 9, (300_000, 4)) / 7, rng.random(300_000)
    y, results = (X.sum(axis=1) > 2).astype(int), []
    for n_threads in (1, 7):
        monkeypatch.setenv("FASTML_NUM_THREADS", str(n_threads))
        model = make(cls)
        results.append((pickle.dumps(model.fit_transform(X, y, weights)), fingerprint(model)))
    assert results[0] == results[1]


@every_transformer
def test_bad_input_is_named_and_changes_nothing(cls):
    frame, y = mixed_problem(cls)
    with pytest.raises(NotFittedError, match=cls.__name__):
        make(cls).transform(frame)
    model = make(cls).fit(frame, y)
    before = fingerprint(model)
    for arguments, cause in [
        ((frame.assign(count=1j), y), "count"),
        ((frame[:0], y[:0]), "0 sample"),
        ((frame, y, -np.ones(len(frame))), "sample_weight"),
    ]:
        with pytest.raises(ValueError, match=cause):
            model.fit(*arguments)
        assert fingerprint(model) == before


@every_transformer
def test_extreme_numbers_give_finite_output_or_an_error_that_says_so(cls):
    X = np.tile([[-1.7e308, 5e-324], [1.7e308, 0], [1.7e308, 0]], (10, 1))
    try:
        outcome = np.isfinite(dense(make(cls).fit_transform(X, np.arange(30) % 3))).all()
    except ValueError as error:
        multiplies = PACKAGES[cls] == "feature_selection"
        cause = "products overflow float64" if multiplies else "too large for float64"
        outcome = cause in str(error)
    assert outcome


@every_transformer
@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
@pytest.mark.filterwarnings("ignore:No features were selected")  # their y is noise
def test_scikit_learns_checks_of_names_and_containers(cls, check):
    model = make_dense(cls, handle_unknown="use_encoded_value", unknown_value=-1)
    if "sparse_output" in model.get_params():
        model.set_params(handle_unknown="ignore")
    getattr(estimator_checks, check)(cls.__name__, model)


@every_transformer
@pytest.mark.parametrize("library", [pd, pl], ids=["pandas", "polars"])
@pytest.mark.parametrize("cloner", [clone, sklearn.clone], ids=["ours", "theirs"])
def test_frames_come_out_with_their_names(cls, library, cloner):
    frame, y = mixed_problem(cls)
    frame.index = frame.index[::-1]
    model = cloner(make_dense(cls).set_output(transform=library.__name__))
    found = model.fit_transform(frame, y)
    assert isinstance(found, library.DataFrame)
    assert list(found.columns) == model.get_feature_names_out().tolist()
    assert library is pl or found.index.equals(frame.index)


@every_transformer
def test_names_reach_the_final_model_of_a_pipeline(cls):
    frame, y = mixed_problem(cls)
    model = pipeline.make_pipeline(make(cls), DecisionTreeRegressor()).fit(frame, y)
    assert_array_equal(model[-1].feature_names_in_, model[0].get_feature_names_out())
    assert model.score(frame, y) > 0.99


@every_transformer
def test_inside_scikit_learns_tools_with_routed_weights(cls):
    X, y, _ = numeric_problem(cls)
    weights = 1.0 + np.arange(len(y)) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        model = make_pipeline(
            make_column_transformer((make_dense(cls), slice(0, 5))),
            Ridge().set_fit_request(sample_weight=True),
        ).fit(X, y, sample_weight=weights)
    expected = make_dense(cls).fit_transform(X, y, weights)
    assert_array_equal(model[0].transform(X), expected)


@every_transformer
def test_copies_transform_the_same(cls):
    frame, y = mixed_problem(cls)
    model = make(cls).fit(frame, y)
    expected = model.transform(frame)
    for twin in (pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        assert_same_cells(twin.transform(frame), expected)


@for_transformers(lambda cls: cls._traits.sparse)
def test_a_vast_sparse_table_works_or_is_refused_with_its_size(cls):
    rows = np.arange(40)
    X = sparse.csr_array((np.ones(40), (rows, rows % 2)), shape=(200_000, 1_000_000))
    try:
        outcome = make(cls, with_mean=False).fit_transform(X, np.arange(200_000) % 2).shape
    except (MemoryError, ValueError) as error:
        outcome = str(error)
    assert outcome == X.shape or "GiB" in outcome or "takes up to" in outcome


@every_transformer
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_transformer_raises_or_still_works_but_never_crashes(cls):
    frame, y = mixed_problem(cls, n_rows=40)
    skeleton, arrays, _ = take_apart(make(cls).fit(frame, y))

    def in_child():
        for index, array in enumerate(arrays):
            if array.ndim == 0 or array.dtype.kind not in "biuf":
                continue
            for _, damaged in damaged_versions(array):
                try:
                    model = put_together(skeleton, [*arrays[:index], damaged, *arrays[index + 1 :]])
                    assert model.transform(frame).shape[0] == len(frame)
                except ValueError:
                    continue

    assert_passes_in_fork(in_child)
