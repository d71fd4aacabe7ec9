"""An ensemble's trees are stored together, and come back as the members that they were."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from fastml import clone
from fastml.ensemble import (
    AdaBoostClassifier,
    AdaBoostRegressor,
    BaggingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
    _grove,
)
from fastml.tree import C45Classifier

from .support import forged, json_of, loaded, places_in, round_trip, saved

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "size": np.where(rng.random(400) < 0.1, np.nan, rng.normal(size=400)),
        "kind": rng.choice(list("abcd"), 400),
        "town": pd.Categorical(np.arange(400) % 80),
    }
)
LABELS, WEIGHTS = rng.integers(0, 3, 400) + 9 * (X["size"] > 0), rng.random(400)
ARRAYS = "words impurity leaf_weights leaf_counts leaf_classes leaf_shares level_ranks"
COPIERS = [round_trip, lambda model: pickle.loads(pickle.dumps(model)), copy.deepcopy]


def assert_same_members(twin, model):
    assert type(twin.estimators_) is list
    for ours, theirs in zip(twin, model, strict=True):
        assert ours.get_params() == theirs.get_params()
        for name in ARRAYS.split():
            assert_array_equal(getattr(ours.tree_, name), getattr(theirs.tree_, name), strict=True)
    assert_array_equal(twin.predict(X), model.predict(X))


def is_joint(model):
    return b"fastml.Grove" in saved(model)


@pytest.mark.parametrize("copier", COPIERS, ids=["file", "pickle", "deepcopy"])
@pytest.mark.parametrize("bundle_nodes", [1, 500, 10**6])
@pytest.mark.parametrize(
    ("model", "weights"),
    [
        (RandomForestClassifier(6), None),
        (RandomForestClassifier(6, max_depth=5, bootstrap=False), WEIGHTS),
        (RandomForestClassifier(3, max_samples=10**6, max_depth=1), None),
        (RandomForestRegressor(6, quantiles=True), None),
        (RandomForestRegressor(6, min_samples_split=1000), None),
        (AdaBoostClassifier(n_estimators=6), None),
        (AdaBoostRegressor(n_estimators=6), None),
        (BaggingClassifier(n_estimators=6), WEIGHTS),
    ],
    ids=repr,
)
def test_every_tree_comes_back_bit_for_bit(model, weights, bundle_nodes, copier, monkeypatch):
    monkeypatch.setattr(_grove, "_BUNDLE_NODES", bundle_nodes)
    model = clone(model).set_params(random_state=0).fit(X, LABELS, weights)
    assert is_joint(model)
    assert_same_members(copier(model), model)


def test_each_tree_keeps_its_rows_and_targets():
    model = RandomForestRegressor(5, quantiles=True).fit(X, WEIGHTS)
    twin = round_trip(model)
    assert_array_equal(twin.estimators_samples_, model.estimators_samples_)
    assert_array_equal(twin.predict_quantiles(X, 0.3), model.predict_quantiles(X, 0.3))


def test_members_that_differ_keep_their_differences():
    warmed = RandomForestClassifier(3, warm_start=True).fit(X, LABELS)
    warmed.set_params(n_estimators=5, max_depth=2).fit(X, LABELS)
    noted = RandomForestClassifier(3).fit(X, LABELS)
    noted[2].note = "mine"
    for model in warmed, noted, BaggingClassifier(C45Classifier(), 3).fit(X, LABELS):
        assert not is_joint(model)
        assert_same_members(round_trip(model), model)
    assert round_trip(noted)[2].note == "mine"


@pytest.mark.parametrize("member", [1, 2, 3])
def test_a_child_in_the_next_tree_is_refused(member):
    model = RandomForestClassifier(4, random_state=0).fit(X, LABELS)
    model[member].tree_.nodes["right"][0] = model[member].tree_.node_count
    with pytest.raises(ValueError, match="a child's index"):
        round_trip(model)


def test_a_seed_that_is_not_a_number_is_refused():
    model = RandomForestClassifier(3, random_state=0).fit(X, LABELS)
    description = json_of(content := saved(model), "model.json")
    ((seeds, index),) = [(c, k) for c, k in places_in(description) if c[k] == model[2].random_state]
    seeds[index] = "7"
    with pytest.raises(ValueError, match="not seeded trees"):
        loaded(forged(content, "model.json", description))
