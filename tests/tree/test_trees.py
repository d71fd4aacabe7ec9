"""Small cases with known answers, extreme shapes, and the stated limits."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse import csr_array

from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor
from tests.tree_oracle import assert_same_splits, certify, new_tree
from tests.tree_samples import draw_table, draw_targets, draw_weights, each_task, generator

LARGEST = np.finfo(float).max
both_trees = pytest.mark.parametrize("cls", [DecisionTreeClassifier, DecisionTreeRegressor])


def column(values):
    return np.asarray(values)[:, None]


@both_trees
@pytest.mark.parametrize(
    ("x", "threshold"),
    [(1.7e9 + np.arange(4), 1700000001.5), (np.arange(1, 5) * 1e-9, 2.5e-9)],
    ids=["timestamps", "nanometres"],
)
def test_close_values_are_told_apart(cls, x, threshold):
    model = cls().fit(column(x), [0, 0, 1, 1])
    assert model.tree_.threshold[0] == pytest.approx(threshold, rel=1e-15, abs=0)
    assert_array_equal(model.predict(column(x)), [0, 0, 1, 1])


@both_trees
@pytest.mark.parametrize("low", [1.0, 1 + 2.0**-52, -1.0, 0.0, -5e-324, 5e-324, 1.5e-323, -LARGEST])
def test_adjacent_floats_are_told_apart(cls, low):
    X = column([low, np.nextafter(low, np.inf)])
    model = cls().fit(X, [0, 1])
    assert model.tree_.threshold[0] == low
    assert_array_equal(model.predict(X), [0, 1])


@pytest.mark.parametrize(("x", "middle"), [((-LARGEST, LARGEST), 0), ((1e308, 1.5e308), 1.25e308)])
def test_a_midpoint_does_not_overflow(x, middle):
    assert DecisionTreeClassifier().fit(column(x), [0, 1]).tree_.threshold[0] == middle


def test_the_two_zeros_are_one_value():
    assert DecisionTreeClassifier().fit(column([-0.0, 0.0]), [0, 1]).get_n_leaves() == 1


def test_gaps_are_split_from_values():
    X, y = [[np.nan, 0], [np.nan, 1], [5, 0], [6, 1]], [10, 10, 20, 20]
    model = DecisionTreeRegressor(max_depth=1).fit(X, y)
    assert_array_equal(model.tree_.impurity, [25, 0, 0])
    assert_array_equal(model.predict([*X, [LARGEST, 0], [-LARGEST, 0]]), [*y, 20, 20])


@both_trees
def test_gaps_are_split_from_a_constant(cls):
    X = column([7, 7, np.nan, np.nan])
    assert_array_equal(cls().fit(X, [0, 0, 1, 1]).predict(X), [0, 0, 1, 1])


@both_trees
def test_a_tie_goes_to_the_first_column_for_every_seed(cls):
    for seed in [None, *range(20)]:
        assert cls(random_state=seed).fit([[0, 0], [1, 1]], [0, 1]).predict([[0, 1]]) == 0


def test_entropy_is_in_bits():
    tree = DecisionTreeClassifier(criterion="entropy").fit(column(range(4)), list("abcd")).tree_
    assert_allclose(tree.impurity, [2, 1, 0, 0, 1, 0, 0])


def test_a_class_that_a_leaf_lacks_has_no_probability():
    model = DecisionTreeClassifier().fit(column([0, 0, 1, 2]), list("abcd"), [1, 3, 1, 0])
    assert_array_equal(model.predict_proba([[0], [2]]), [[0.25, 0.75, 0, 0], [0, 0, 1, 0]])
    assert_array_equal(model.predict_log_proba([[2]]), [[-np.inf, -np.inf, 0, -np.inf]])


def test_equal_targets_are_predicted_exactly_and_never_split():
    rng = generator("equal")
    X = rng.normal(size=(500, 2))
    model = DecisionTreeRegressor().fit(X, np.full(500, 0.1), rng.random(500))
    assert model.get_n_leaves() == 1
    assert model.predict(X[:1]) == 0.1
    assert_array_equal(model.feature_importances_, [0, 0])


@pytest.mark.parametrize("scale", [1e-300, 1e-200, 1e-9, 1e135])
@pytest.mark.parametrize("limit", [{"max_depth": 5}, {"max_leaf_nodes": 9}], ids=str)
def test_the_scale_of_the_target_changes_no_split(scale, limit):
    rng = generator("scale")
    X, y = rng.normal(size=(200, 3)), rng.normal(size=200)
    plain, scaled = (DecisionTreeRegressor(**limit).fit(X, y * s) for s in (1, scale))
    assert_same_splits(scaled.tree_, plain.tree_)
    assert_allclose(scaled.predict(X), plain.predict(X) * scale, rtol=1e-12)


@each_task
@pytest.mark.parametrize("scale", [5e-324, 1e-300, 1e300])
def test_the_scale_of_the_weights_changes_nothing(criterion, n_classes, scale):
    rng = generator(criterion, n_classes)
    X, weights = rng.normal(size=(200, 3)), rng.integers(1, 1000, 200)
    y = draw_targets(rng, X, n_classes, noise=1)
    limits = {"min_weight_fraction_leaf": 0.0123, "ccp_alpha": 0.003}
    plain, scaled = (new_tree(criterion, **limits).fit(X, y, weights * s) for s in (1, scale))
    assert_same_splits(scaled.tree_, plain.tree_)
    assert_allclose(scaled.tree_.value, plain.tree_.value, rtol=1e-12)
    assert_allclose(scaled.feature_importances_, plain.feature_importances_, rtol=1e-9)


@pytest.mark.parametrize(("limit", "n_leaves"), [(0.5, 2), (0.5 + 1e-9, 1)])
def test_a_gain_that_just_meets_the_limit_is_enough(limit, n_leaves):
    model = DecisionTreeClassifier(min_impurity_decrease=limit).fit(column([0, 1]), [0, 1])
    assert model.get_n_leaves() == n_leaves


@both_trees
@pytest.mark.parametrize("weight", [1, 0.1, 1 / 3, 0.7])
@pytest.mark.parametrize("n_rows", [2, 6, 30, 1000])
def test_a_leaf_that_just_meets_the_weight_limit_is_enough(cls, weight, n_rows):
    x = np.arange(n_rows)
    model = cls(min_weight_fraction_leaf=0.5).fit(column(x), x > 0, np.full(n_rows, weight))
    assert_array_equal(model.tree_.n_node_samples, [n_rows, n_rows // 2, n_rows // 2])


@both_trees
@pytest.mark.parametrize(
    ("name", "n_leaves"),
    [("max_depth", 4), ("max_leaf_nodes", 4), ("min_samples_leaf", 1), ("min_samples_split", 1)],
)
def test_limits_beyond_any_machine_integer(cls, name, n_leaves):
    assert cls(**{name: 10**30}).fit(column(range(4)), range(4)).get_n_leaves() == n_leaves


@each_task
def test_an_unreached_limit_on_leaves_changes_nothing(criterion, n_classes):
    rng = generator(criterion, n_classes)
    X = draw_table(rng, 1500, 20)
    y, weights = draw_targets(rng, X, n_classes), draw_weights(rng, 1500)
    free, limited = (new_tree(criterion, max_leaf_nodes=n).fit(X, y, weights) for n in (None, 1500))
    assert_same_splits(limited.tree_, free.tree_)
    assert_array_equal(limited.tree_.value, free.tree_.value)


@each_task
def test_each_alpha_of_the_path_gives_its_subtree(criterion, n_classes):
    rng = generator(criterion, n_classes)
    X = np.column_stack([rng.integers(0, 6, 150), rng.normal(size=150)])
    X[::11, 1] = np.nan
    y = draw_targets(rng, X, n_classes, noise=1)
    model = new_tree(criterion, categorical_features=[0], max_depth=4)
    path = model.cost_complexity_pruning_path(X, y)
    assert not hasattr(model, "tree_")
    assert (np.diff(path.ccp_alphas) >= 0).all()
    for alpha, impurity in dict(zip(path.ccp_alphas, path.impurities, strict=True)).items():
        tree = model.set_params(ccp_alpha=alpha).fit(X, y).tree_
        assert tree.impurity[model.apply(X)].mean() == pytest.approx(impurity, rel=1e-12, abs=0)
        certify(model.set_params(max_leaf_nodes=tree.n_leaves), X, y, categories=[0])
        model.set_params(max_leaf_nodes=None)
    assert tree.node_count == 1


@pytest.mark.parametrize("settings", [{}, {"max_leaf_nodes": 10**6}, {"n_jobs": 1}], ids=str)
def test_a_tree_as_deep_as_its_rows(settings):
    X, y = column(range(3000)), np.arange(3000) % 2
    model = DecisionTreeClassifier(**settings).fit(X, y)
    assert model.get_depth() == 2999
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), y)
    assert model.decision_path(X[-1:]).sum() == 3000
    assert_array_equal(model.tree_.value[0], [[0.5, 0.5]])
    assert model.cost_complexity_pruning_path(X, y).impurities[-1] == pytest.approx(0.5)


def test_every_row_may_be_its_own_class():
    X, y = column(range(1500)), generator("classes").permutation(1500)
    assert_array_equal(DecisionTreeClassifier(criterion="entropy").fit(X, y).predict(X), y)


@both_trees
def test_a_sparse_table_with_nothing_stored(cls):
    X = csr_array((4, 50))
    assert_array_equal(cls().fit(X, [1, 1, 1, 1]).predict(X), [1, 1, 1, 1])
    assert cls().fit(X, [0, 1, 0, 1]).get_n_leaves() == 1


def test_targets_whose_squares_overflow_are_refused():
    X = column([0, 1])
    assert_array_equal(DecisionTreeRegressor().fit(X, [-1e140, 1e140]).predict(X), [-1e140, 1e140])
    with pytest.raises(ValueError, match=r"y reaches 1e\+141 .* beyond 1e\+140"):
        DecisionTreeRegressor().fit(X, [0, -1e141])


def test_a_table_past_the_limit_is_refused_with_its_size(monkeypatch):
    monkeypatch.setattr("fastml.tree._growing.MAX_ROWS", 4)
    assert DecisionTreeClassifier().fit(np.eye(4), range(4)).get_n_leaves() == 4
    with pytest.raises(ValueError, match=r"5 rows.*at most 4"):
        DecisionTreeClassifier().fit(np.eye(5), range(5))


def test_work_that_cannot_fit_in_memory_is_refused_with_its_size(monkeypatch):
    X, y = column(range(3000)), np.arange(3000)
    model = DecisionTreeClassifier(criterion="entropy").fit(X, y)
    monkeypatch.setattr("fastml._core.memory._memory_limit", lambda: 2**18)
    for work, words in [
        (lambda: model.fit(X, y), "3,000 rows with 3,000 classes"),
        (lambda: model.predict_proba(X), "each row and class"),
        (lambda: model.tree_.value, "each node and class"),
        (lambda: model.decision_path(X), "paths of 3,000 rows"),
    ]:
        with pytest.raises(MemoryError, match=f"{words} would need"):
            work()


@both_trees
@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("splitter", "random"),
        ("monotonic_cst", [1]),
        ("criterion", "huber"),
        ("max_depth", 0),
        ("max_features", 1.5),
        ("max_leaf_nodes", 1),
        ("min_samples_split", 1),
        ("min_samples_leaf", 1.0),
        ("min_weight_fraction_leaf", 0.6),
        ("min_impurity_decrease", np.nan),
        ("ccp_alpha", -1),
    ],
)
def test_a_bad_or_unsupported_setting_is_refused_by_name(cls, name, value):
    with pytest.raises(ValueError, match=name):
        cls(**{name: value}).fit([[0], [1]], [0, 1])


@both_trees
def test_several_targets_are_refused(cls):
    with pytest.raises(ValueError, match=r"\by\b"):
        cls().fit([[0], [1]], [[0, 1], [1, 0]])
