from collections import Counter

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from imblearn import over_sampling, under_sampling
from imblearn.pipeline import make_pipeline as their_pipeline
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.linear_model import LogisticRegression

from fastml.imbalance import SMOTE, RandomOverSampler, RandomUnderSampler
from fastml.model_selection import GroupKFold, cross_val_score
from fastml.neighbors import KNeighborsClassifier
from fastml.pipeline import make_pipeline
from fastml.preprocessing import StandardScaler
from fastml.tree import DecisionTreeClassifier

RNG = np.random.default_rng(0)
Y = RNG.permutation(np.repeat(["a", "b", "c"], [20, 90, 40]))
X = RNG.normal(size=(150, 3))
FRAME = pd.DataFrame(
    {
        "size": X[:, 0],
        "count": np.arange(150),
        "colour": RNG.choice(["red", "blue", None], 150),
        "grade": pd.Categorical(Y, ["c", "b", "a"], ordered=True),
        "open": X[:, 1] > 0,
        "day": pd.date_range("2020-01-01", periods=150, tz="Europe/Rome"),
    }
)

every_sampler = pytest.mark.parametrize("cls", [RandomUnderSampler, RandomOverSampler, SMOTE])


@every_sampler
@pytest.mark.parametrize("case", range(7))
def test_classes_get_the_sizes_that_imbalanced_learn_gives(cls, case):
    grows = cls is not RandomUnderSampler
    counts = {"c": 55 if grows else 7}
    named = ["auto", "all", "not minority", "not majority", "minority" if grows else "majority"]
    strategy = [*named, counts, 0.7][case]
    y = Y == "a" if strategy == 0.7 else Y
    theirs = getattr(over_sampling if grows else under_sampling, cls.__name__)
    ours, theirs = (kind(sampling_strategy=strategy) for kind in (cls, theirs))
    assert Counter(ours.fit_resample(X, y)[1]) == Counter(theirs.fit_resample(X, y)[1])
    assert ours.sampling_strategy_ == theirs.sampling_strategy_


@pytest.mark.parametrize(
    ("sampler", "y", "cause"),
    [
        (SMOTE(sampling_strategy=0.5), Y, "ratio only for two classes"),
        (SMOTE(sampling_strategy=0.01), Y == "a", "which has 20, but this sampler only adds"),
        (SMOTE(sampling_strategy={"z": 5}), Y, "names 'z'"),
        (SMOTE(sampling_strategy={"a": 30.5}), Y, r"\['a'\] must be an integer"),
        (SMOTE(sampling_strategy=lambda y: 3), Y, "returns must be a dict"),
        (SMOTE(sampling_strategy="majority"), Y, "must be 'auto'"),
        (RandomUnderSampler(sampling_strategy={"a": 21}), Y, "only removes"),
        (RandomOverSampler(), ["a"] * 150, "one class"),
    ],
)
def test_impossible_sizes_are_refused(sampler, y, cause):
    with pytest.raises(ValueError, match=cause):
        sampler.fit_resample(X, y)
    assert not hasattr(sampler, "sample_indices_")


def test_too_many_rows_are_refused_with_the_size():
    with pytest.raises(MemoryError, match="GiB"):
        SMOTE(sampling_strategy=lambda y: {"a": 10**13}).fit_resample(X, Y)


@pytest.mark.parametrize(
    "sampler", [RandomOverSampler(), RandomUnderSampler(), RandomUnderSampler(replacement=True)]
)
def test_every_row_of_a_class_is_as_likely_to_be_drawn(sampler):
    draws = [sampler.set_params(random_state=s).fit(X, Y).sample_indices_ for s in range(200)]
    times = np.bincount(np.concatenate(draws))[Y == "c"]
    assert stats.chisquare(times - 200 * isinstance(sampler, RandomOverSampler)).pvalue > 0.01
    repeats = len(set(draws[0])) < len(draws[0])
    assert repeats == getattr(sampler, "replacement", True)


@every_sampler
@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda X: X.astype(np.float32),
        sparse.csr_array,
        sparse.csr_matrix,
        pd.DataFrame,
        pl.DataFrame,
        lambda X: pa.table(list(X.T), names=list("uvw")),
    ],
    ids=["Fortran order", "float32", "CSR", "CSR matrix", "pandas", "polars", "Arrow"],
)
def test_containers_come_back_as_given_with_the_same_rows(cls, convert):
    expected, labels = cls(random_state=0).fit_resample(X, Y)
    given = convert(X)
    found, y = cls(random_state=0).fit_resample(given, pd.Series(Y, name="y"))
    assert (type(found), getattr(found, "dtype", 0)) == (type(given), getattr(given, "dtype", 0))
    assert_allclose(found.toarray() if sparse.issparse(found) else found, expected, atol=1e-5)
    assert (y.name, y.tolist(), y.index.is_unique) == ("y", labels.tolist(), True)


@every_sampler
def test_a_row_of_weight_zero_is_absent_and_weights_follow_their_rows(cls):
    weights = np.arange(150) % 4
    sampler, present = cls(random_state=0), weights > 0
    found, y, kept = sampler.fit_resample(X, Y, sample_weight=weights)
    assert_array_equal(found, cls(random_state=0).fit_resample(X[present], Y[present])[0])
    assert_array_equal(y, Y[sampler.sample_indices_])
    assert_array_equal(kept, weights[sampler.sample_indices_])


@every_sampler
def test_resampling_never_sees_a_test_fold(cls):
    scores = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        noise, y = rng.normal(size=(600, 3)), rng.permutation(600) < 100
        model = make_pipeline(cls(random_state=seed), KNeighborsClassifier())
        scores.append(cross_val_score(model, noise, y, scoring="roc_auc"))
    assert 0.45 < np.mean(scores) < 0.55


@every_sampler
def test_a_pipeline_on_a_raw_frame_equals_its_steps(cls):
    weights, groups = 1 + np.arange(150) % 3, np.arange(150) % 5
    frame = FRAME.drop(columns="grade")
    model = make_pipeline(cls(random_state=0), DecisionTreeClassifier(max_depth=4))
    by_hand = DecisionTreeClassifier(max_depth=4)
    by_hand.fit(*cls(random_state=0).fit_resample(frame, Y, weights))
    assert_array_equal(
        model.fit(frame, Y, weights).predict_proba(frame), by_hand.predict_proba(frame)
    )
    scores = cross_val_score(model, FRAME, Y, sample_weight=weights, groups=groups, cv=GroupKFold())
    assert scores.tolist() == [1] * 5


@every_sampler
def test_in_imbalanced_learns_pipeline(cls):
    expected = LogisticRegression().fit(*cls(random_state=0).fit_resample(X, Y)).coef_
    model = their_pipeline(cls(random_state=0), LogisticRegression()).fit(X, Y)
    assert_allclose(model[-1].coef_, expected)


def test_new_rows_lie_evenly_between_a_row_and_its_nearest_in_the_class():
    sampler = SMOTE(k_neighbors=3, sampling_strategy={"a": 3010}, random_state=0)
    found, _ = sampler.fit_resample(X, Y)
    assert_array_equal(found[:150], X)
    starts, own = X[sampler.sample_indices_[150:]], X[Y == "a"]
    assert set(Counter(sampler.sample_indices_[150:]).values()) == {149, 150}
    ways = own[cdist(starts, own).argsort(axis=1)[:, 1:4]] - starts[:, None]
    steps = (found[150:] - starts)[:, None] / ways
    on_line = np.ptp(steps, axis=2) < 1e-9
    assert (on_line.sum(axis=1) == 1).all()
    assert stats.chisquare(on_line.sum(axis=0)).pvalue > 0.01
    assert stats.kstest(steps[on_line][:, 0], "uniform").pvalue > 0.01


def test_narrow_integers_do_not_wrap_and_a_class_may_be_smaller_than_k():
    column = np.array([[10], [20], *[[100]] * 8], np.uint8)
    new = SMOTE(random_state=0).fit_resample(column, [1] * 2 + [0] * 8)[0][10:]
    assert len(new) == 6
    assert ((new > 10) & (new < 20)).all()
    assert SMOTE().fit_resample([[1.5], [7], [8]], [1, 0, 0])[0].tolist()[3:] == [[1.5]]


@pytest.mark.parametrize(
    "convert",
    [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas],
    ids=["pandas", "polars", "Arrow"],
)
def test_a_mixed_frame_keeps_its_types_and_gains_no_new_category(convert):
    expected, y = SMOTE(random_state=0).fit_resample(FRAME, Y)
    pd.testing.assert_frame_equal(expected[:150], FRAME.astype({"count": float}))
    assert expected["grade"].tolist() == y.tolist()
    assert expected["day"].isin(FRAME["day"]).all()
    found, _ = SMOTE(random_state=0).fit_resample(convert(FRAME), Y)
    assert found.equals(convert(expected))


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_a_category_is_the_commonest_among_the_neighbours(convert):
    rare = [[0, 7], [1, 5], [2, 5], [3, 9], [90, 9], [91, 9], [92, 9], [93, 5]]
    sampler = SMOTE(k_neighbors=3, categorical_features=[1], standardize=False)
    given = convert(np.array(rare + [[500, 1]] * 16))
    found, _ = sampler.fit_resample(given, [1] * 8 + [0] * 16)
    assert type(found) is type(given)
    # Row 1's neighbours have 5, 7 and 9, and the nearest breaks the tie.
    assert sparse.csr_array(found).toarray()[24:, 1].tolist() == [5, 5, 5, 5, 9, 9, 9, 9]


def test_records_give_the_rows_of_their_frame():
    frame = FRAME[["size", "grade"]]
    found, _ = SMOTE(random_state=0).fit_resample(frame.to_records(index=False), Y)
    assert_array_equal(found, SMOTE(random_state=0).fit_resample(frame, Y)[0])


def test_the_same_rows_at_any_thread_count_and_in_any_units():
    rng = np.random.default_rng(0)
    table, y = rng.normal(size=(40_000, 8)), rng.random(40_000) < 0.05
    one, many = (SMOTE(random_state=0, n_jobs=n).fit_resample(table, y)[0] for n in (1, 7))
    assert_array_equal(one, many)
    assert_allclose(SMOTE(random_state=0).fit_resample(table * 1e-9, y)[0] * 1e9, one, atol=1e-9)


def test_smote_names_a_column_with_gaps():
    with pytest.raises(ValueError, match="'size' has missing values"):
        SMOTE().fit_resample(FRAME.assign(size=FRAME["size"].shift()), Y)


@pytest.mark.parametrize("weights", [None, RNG.integers(1, 4, 150)], ids=["plain", "weighted"])
def test_a_pipeline_that_ends_with_a_sampler_resamples(weights):
    over, under = (
        SMOTE(sampling_strategy={"a": 60}, random_state=0),
        RandomUnderSampler(random_state=0),
    )
    scaled = StandardScaler().fit_transform(X, Y, weights)
    expected = under.fit_resample(*over.fit_resample(scaled, Y, weights))
    both = make_pipeline(StandardScaler(), over, under)
    for found, wanted in zip(both.fit_resample(X, Y, weights), expected, strict=True):
        assert_array_equal(found, wanted, strict=True)
    with pytest.raises(TypeError, match="Step 'pipeline' must be a transformer"):
        make_pipeline(both, DecisionTreeClassifier()).fit(X, Y)
