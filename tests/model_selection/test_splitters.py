import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn import model_selection as theirs
from sklearn.dummy import DummyClassifier

from fastml import model_selection as ours

rng = np.random.default_rng(0)
X = np.arange(206).reshape(103, 2)
Y = rng.choice(["c", "a", "b"], 103, p=[0.6, 0.25, 0.15])
GROUPS = rng.integers(0, 17, 103) / 2
SEEDED = {"random_state": 3}
SHUFFLED = {"shuffle": True, **SEEDED}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("KFold", {}),
        ("KFold", SHUFFLED),
        ("StratifiedKFold", {"n_splits": 4}),
        ("StratifiedKFold", SHUFFLED),
        ("RepeatedKFold", SEEDED),
        ("RepeatedStratifiedKFold", SEEDED),
        ("GroupKFold", {}),
        ("GroupKFold", SHUFFLED),
        ("LeaveOneGroupOut", {}),
        ("LeaveOneOut", {}),
        ("PredefinedSplit", {"test_fold": np.arange(103) % 4 - 1}),
        ("TimeSeriesSplit", {}),
        ("TimeSeriesSplit", {"gap": 3, "test_size": 7, "max_train_size": 70}),
        ("ShuffleSplit", SEEDED),
        ("ShuffleSplit", {"train_size": 0.5, "test_size": 9, **SEEDED}),
        ("StratifiedShuffleSplit", {"train_size": 0.7, **SEEDED}),
        ("GroupShuffleSplit", SEEDED),
    ],
)
def test_a_seed_gives_scikit_learns_splits(name, options):
    arguments = X, Y, GROUPS if "Group" in name else None
    found, expected = (getattr(module, name)(**options) for module in (ours, theirs))
    assert found.get_n_splits(*arguments) == expected.get_n_splits(*arguments)
    for split, other in zip(found.split(*arguments), expected.split(*arguments), strict=True):
        assert_array_equal(split[0], other[0])
        assert_array_equal(split[1], other[1])
    assert repr(found).startswith(f"{name}(")


@pytest.mark.parametrize("options", [SEEDED, {"shuffle": False}, {"stratify": Y == "a", **SEEDED}])
def test_train_test_split_equals_scikit_learns(options):
    found, expected = (m.train_test_split(X, Y, **options) for m in (ours, theirs))
    for part, other in zip(found, expected, strict=True):
        assert_array_equal(part, other)


def test_containers_stay_what_they_are():
    column = {"a": np.arange(103)}
    frame = pd.DataFrame(column, index=np.arange(103)[::-1])
    given = [frame, frame["a"], pl.DataFrame(column), pa.table(column), list(range(103))]
    rows, _, matrix, _, *parts = ours.train_test_split(np.arange(103), sparse.csr_array(X), *given)
    assert_array_equal(matrix.toarray(), X[rows])
    for whole, part in zip(given, parts[::2], strict=True):
        assert type(part) is type(whole)
        assert_array_equal(np.ravel(part), rows)


def test_the_bootstrap_tests_exactly_the_rows_that_it_did_not_draw():
    splits = list(ours.Bootstrap(200, **SEEDED).split(X))
    for train, test in splits:
        assert len(train) == 103
        assert_array_equal(test, np.setdiff1d(np.arange(103), train))
    assert np.mean([len(test) for _, test in splits]) / 103 == pytest.approx(0.366, abs=0.01)
    assert [len(test) for _, test in ours.Bootstrap(20).split([0, 1])] == [1] * 20


def test_a_generator_gives_fresh_splits_on_each_call():
    splitter = ours.ShuffleSplit(1, random_state=np.random.default_rng(0))
    assert set(next(splitter.split(X))[1]) != set(next(splitter.split(X))[1])


def test_a_class_too_small_for_the_folds_is_named():
    with pytest.warns(UserWarning, match="'rare', has only 2 rows, fewer than n_splits=5"):
        list(ours.StratifiedKFold().split(X, ["rare"] * 2 + ["common"] * 101))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: ours.KFold(1), "'n_splits'.*integer >= 2"),
        (lambda: ours.KFold(random_state=0), "unless shuffle=True"),
        (lambda: next(ours.KFold().split(X[:3])), "more than the number of rows"),
        (lambda: next(ours.GroupKFold().split(X)), "needs groups"),
        (lambda: next(ours.GroupKFold().split(X, groups=Y)), "more than the number of groups"),
        (lambda: next(ours.StratifiedKFold().split(X, Y[1:])), "y has 102 values for 103 rows"),
        (lambda: next(ours.StratifiedKFold().split(X, GROUPS)), "y is continuous"),
        (lambda: next(ours.TimeSeriesSplit(gap=30).split(X)), "Too many splits"),
        (lambda: ours.train_test_split(X, Y[1:]), r"lengths \[103, 102\]"),
        (lambda: ours.train_test_split(X, test_size=103), "0 to train on"),
        (lambda: ours.train_test_split(X[:4], stratify=list("aaab")), "'b', have only 1 row"),
    ],
    ids=range(11),
)
def test_errors_name_their_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


def test_scikit_learn_routes_groups_to_our_splitters():
    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": ours.GroupKFold(3), "params": {"groups": GROUPS}}
        assert len(theirs.cross_val_score(DummyClassifier(), X, Y, **options)) == 3


def test_stratifying_on_several_columns_takes_their_combinations():
    strata = pd.DataFrame({"kind": Y, "odd": np.arange(103) % 2})
    found = ours.train_test_split(X, stratify=strata, **SEEDED)
    joined = strata["kind"] + strata["odd"].astype(str)
    assert_array_equal(found[1], ours.train_test_split(X, stratify=joined, **SEEDED)[1])


@pytest.mark.parametrize("strata", [GROUPS % 2, np.column_stack([GROUPS % 1, GROUPS > 4])])
def test_stratify_takes_fractions_as_classes(strata):
    found = ours.train_test_split(X, stratify=strata, **SEEDED)
    expected = theirs.train_test_split(X, stratify=strata, **SEEDED)
    for side, expected_side in zip(found, expected, strict=True):
        assert_array_equal(side, expected_side)


@pytest.mark.parametrize("options", [{}, SHUFFLED])
def test_stratified_groups_stay_whole_and_are_as_even_as_scikit_learns(options):
    def unevenness(module, seed):
        rng = np.random.default_rng(seed)
        groups = (rng.random(1000) ** 2 * 60).astype(int)
        y = np.digitize(rng.normal(size=60)[groups] + rng.normal(size=1000), [0, 2])
        splits = list(module.StratifiedGroupKFold(**options).split(y, y, groups))
        assert_array_equal(np.sort(np.concatenate([test for _, test in splits])), range(1000))
        assert not any(set(groups[train]) & set(groups[test]) for train, test in splits)
        return np.std([np.bincount(y[test], minlength=3) / np.bincount(y) for _, test in splits])

    found, expected = (np.mean([unevenness(m, seed) for seed in range(8)]) for m in (ours, theirs))
    assert found <= expected


def test_stratified_groups_follow_the_seed_and_find_an_even_split():
    groups = np.arange(12).repeat(np.arange(12) // 2 + 1)
    y = groups % 2

    def tests(**options):
        splitter = ours.StratifiedGroupKFold(3, **options)
        return [test.tolist() for _, test in splitter.split(y, y, groups)]

    assert [np.bincount(y[test]).tolist() for test in tests()] == [[7, 7]] * 3
    assert tests(**SHUFFLED) == tests(**SHUFFLED) != tests(shuffle=True, random_state=4)
