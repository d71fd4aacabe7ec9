"""Forests on samples that are drawn across all partitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import fastml
from fastml import distributed
from fastml.ensemble import RandomForestClassifier, RandomForestRegressor
from tests.distributed.support import scattered, uneven_table

pytestmark = pytest.mark.usefixtures("client")

X, LABELS, NUMBERS, WEIGHTS = uneven_table()


@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_a_table_that_fits_a_worker_gives_the_forest_of_one_machine(weights):
    forest = RandomForestClassifier(30, class_weight="balanced", random_state=0)
    spread = None if weights is None else scattered(weights)
    there = distributed.fit(fastml.clone(forest), scattered(X), scattered(LABELS), spread)
    forest.fit(X, LABELS, weights)
    assert there.schema_ == forest.schema_
    assert_array_equal(there.predict_proba(X), forest.predict_proba(X))


def test_sparse_partitions_are_joined():
    table = sparse.random_array((len(X), 30), density=0.05, format="csr", rng=0)
    forest, y = RandomForestRegressor(4, random_state=0), NUMBERS.to_numpy()
    there = distributed.fit(fastml.clone(forest), scattered(table), scattered(y))
    assert_array_equal(there.predict(table), forest.fit(table, y).predict(table))


@pytest.mark.parametrize("n_trees", [3, 20])
def test_every_tree_sees_all_of_a_sorted_table(n_trees):
    x = np.arange(600.0)
    forest = RandomForestRegressor(n_trees, bootstrap=False, random_state=0)
    distributed.fit(forest, scattered(x[:, None]), scattered(x), sample_rows=100)
    assert len(forest) == n_trees
    seen = [set(tree.predict(x[:, None])) for tree in forest]
    for rows in seen:
        assert abs(len(rows) - 100) < 5
        assert_allclose(np.histogram(list(rows), [0, 150, 400, 600])[0], [25, 42, 33], atol=3)
    # The samples share no rows, and with enough trees they leave none out.
    assert len(set.union(*seen)) == min(sum(map(len, seen)), 600)


@pytest.mark.parametrize("n_trees", [13, 25])
def test_many_samples_share_no_rows_and_each_spans_a_sorted_table(n_trees):
    x = np.arange(5000.0)
    spread = [scattered(values, [0, 900, 900, 901, 3000, 5000]) for values in (x[:, None], x)]
    forest = RandomForestRegressor(n_trees, bootstrap=False, random_state=0)
    distributed.fit(forest, *spread, sample_rows=200)
    seen = [np.unique(tree.predict(x[:, None])) for tree in forest]
    for rows in seen:
        assert abs(len(rows) - 200) < 10
        assert_allclose(np.histogram(rows, 4, (0, 5000))[0], 50, atol=25)
    rows = np.concatenate(seen)
    assert len(set(rows)) == len(rows)
    assert (len(rows) == len(x)) == (n_trees == 25)


def test_a_class_that_a_sample_lacks_keeps_its_column(tmp_path):
    y = LABELS.where(LABELS.index != 400, "once")
    forest = RandomForestClassifier(6, bootstrap=False, random_state=0)
    distributed.fit(forest, scattered(X), scattered(y), sample_rows=100)
    assert forest.classes_.tolist() == ["maybe", "no", "once", "yes"]
    assert forest.predict_proba(X)[400, 2] == pytest.approx(1 / 6)
    fastml.save(forest, tmp_path / "forest")
    assert_array_equal(fastml.load(tmp_path / "forest").predict(X), forest.predict(X))
    with pytest.raises(ValueError, match="fitted on a cluster"):
        _ = forest.estimators_samples_


def test_rows_of_no_weight_are_in_no_leaf_and_quantiles_work():
    forest = RandomForestRegressor(8, quantiles=True, random_state=0)
    y = NUMBERS.where(WEIGHTS > 0, 1e6)
    distributed.fit(forest, *map(scattered, (X, y, WEIGHTS)), sample_rows=200)
    assert forest.predict_quantiles(X, 1.0).max() <= NUMBERS.max()


@pytest.mark.parametrize(("n_trees", "n_rows"), [(2, 300), (84, 100)])
def test_the_workers_memory_sizes_the_samples(n_trees, n_rows, client, monkeypatch):
    workers = {
        "small": {"status": "running", "memory_limit": 6 * 2**20, "nthreads": 4},
        "large": {"status": "running", "memory_limit": 0, "nthreads": 1},
    }
    monkeypatch.setattr(client, "scheduler_info", lambda **_: {"workers": workers})
    forest = RandomForestRegressor(n_trees, bootstrap=False)
    distributed.fit(forest, scattered(X), scattered(NUMBERS))
    assert all(abs(tree.tree_.n_node_samples[0] - n_rows) < 5 for tree in forest)
