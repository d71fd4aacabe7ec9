import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from joblib import Memory
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import (
    cluster,
    decomposition,
    linear_model,
    manifold,
    model_selection,
    neighbors,
    preprocessing,
)
from sklearn.base import BaseEstimator

from fastml import clone
from fastml.compose import make_column_transformer
from fastml.impute import SimpleImputer
from fastml.pipeline import Pipeline, make_pipeline, make_union
from fastml.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PolynomialFeatures,
    StandardScaler,
)
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

rng = np.random.default_rng(0)
X = rng.normal(size=(120, 3))
y = X @ [1, 2, 3] + rng.normal(size=120)
COUNTS = rng.integers(0, 4, 120)
FRAME = pd.DataFrame(
    {
        "x": np.where(COUNTS == 3, np.nan, X[:, 0]),
        "size": pd.Categorical(rng.choice([*"SML"], 120), [*"SML"], ordered=True),
        "colour": rng.choice(["red", "blue", "green"], 120),
    }
)


class Recorder(BaseEstimator):
    def fit(self, X, y, sample_weight=None, groups=None, X_val=None):
        self.seen_ = {"X": X, "y": y, "weights": sample_weight, "groups": groups, "X_val": X_val}
        return self

    def predict(self, X):
        return np.zeros(len(X))


class EveryThird(BaseEstimator):
    def fit_resample(self, X, y):
        self.sample_indices_ = np.arange(0, len(y), 3)
        return X[::3], y[::3]


class Mirror(BaseEstimator):
    def fit_resample(self, X, y):
        return np.vstack([X, -X]), np.tile(y, 2)


def in_polars(frame):
    return pl.from_pandas(frame).cast({"size": pl.Enum([*"SML"])})


@pytest.mark.parametrize("convert", [pd.DataFrame, in_polars])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_names_and_categories_reach_the_final_model(convert, output):
    columns = make_column_transformer(
        (preprocessing.RobustScaler(), ["x"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    model = make_pipeline(SimpleImputer(), StandardScaler(), columns, DecisionTreeRegressor())
    model.set_output(transform=output).fit(convert(FRAME), y)
    x, size, colour = model[-1].schema_.columns
    assert (x.name, x.kind, colour.name, colour.kind) == ("x", "number", "colour", "category")
    assert (size.levels.tolist(), size.ordered) == ([*"SML"], True)
    expected = DecisionTreeRegressor().fit(filled := FRAME.fillna(FRAME[["x"]].mean()), y)
    assert_allclose(model.predict(FRAME), expected.predict(filled))


def test_names_survive_a_foreign_step():
    frame = pd.DataFrame(X, columns=[*"abc"])
    model = make_pipeline(
        StandardScaler(),
        preprocessing.RobustScaler(),
        PolynomialFeatures(),
        DecisionTreeRegressor(),
    ).fit(frame, y)
    assert model[-1].feature_names_in_[3:6].tolist() == ["c", "a^2", "a b"]
    assert_allclose(model.predict(frame[[*"cab"]]), y)


def test_an_unseen_category_reaches_the_model_which_warns_once():
    model = make_pipeline(SimpleImputer(), StandardScaler(), DecisionTreeRegressor()).fit(FRAME, y)
    with pytest.warns(UserWarning, match="'colour' has 'mauve'") as caught:
        model.predict(FRAME.assign(colour="mauve"))
    assert len(caught) == 1


def test_doubtful_text_is_refused_by_a_model_but_not_by_an_encoder():
    frame = pd.DataFrame({"rooms": ["1", "2", "3+", None] * 30})
    with pytest.raises(ValueError, match="'rooms' is text, but holds mostly numbers"):
        make_pipeline(SimpleImputer(), DecisionTreeRegressor()).fit(frame, y)
    model = make_pipeline(SimpleImputer(), OneHotEncoder(), DecisionTreeRegressor()).fit(frame, y)
    assert model[-1].feature_names_in_.tolist() == ["rooms_1", "rooms_2", "rooms_3+"]
    make_pipeline(SimpleImputer(), DecisionTreeRegressor(categorical_features=[0])).fit(frame, y)


def test_foreign_steps_give_scikit_learns_answer():
    def steps(scaler):
        return scaler, "passthrough", decomposition.PCA(2), linear_model.Ridge()

    ours = make_pipeline(*steps(StandardScaler())).fit(X, y)
    theirs = sklearn.pipeline.make_pipeline(*steps(preprocessing.StandardScaler())).fit(X, y)
    assert list(ours.named_steps) == list(theirs.named_steps)
    assert_allclose(ours.predict(X), theirs.predict(X))
    assert_allclose(ours[:-1].inverse_transform(X[:, :2]), theirs[:-1].inverse_transform(X[:, :2]))
    assert_array_equal(ours[:-1].get_feature_names_out(), ["pca0", "pca1"])


def test_weights_reach_every_step():
    model = make_pipeline(StandardScaler(), preprocessing.MaxAbsScaler(), linear_model.Ridge())
    expected = model.fit(X.repeat(COUNTS, 0), y.repeat(COUNTS)).predict(X)
    assert_allclose(model.fit(X, y, COUNTS).predict(X), expected)
    assert model[:-1].fit_transform(X, y, COUNTS).shape == X.shape
    with pytest.raises(TypeError, match=r"KNeighborsRegressor\.fit takes no sample_weight"):
        make_pipeline(neighbors.KNeighborsRegressor()).fit(X, y, COUNTS)


def test_a_category_of_no_weight_is_absent():
    model = make_pipeline(OneHotEncoder(), DecisionTreeRegressor())
    model.fit(FRAME[["colour"]], y, FRAME["colour"] != "red")
    assert model[-1].feature_names_in_.tolist() == ["colour_blue", "colour_green"]


def test_a_sampler_acts_in_fit_only_and_takes_weights_and_groups_along():
    model = make_pipeline(EveryThird(), StandardScaler(), Recorder())
    seen = model.fit(X, y, COUNTS + 1, np.arange(120))[-1].seen_
    assert_array_equal([seen["y"], seen["weights"]], [y[::3], COUNTS[::3] + 1])
    assert_array_equal(seen["groups"], range(0, 120, 3))
    assert len(model.predict(X)) == len(model[:-1].fit_transform(X, y)) == 120


def test_a_sampler_that_makes_rows_cannot_carry_weights():
    model = make_pipeline(Mirror(), Recorder())
    assert len(model.fit(X, y)[-1].seen_["X"]) == 240
    with pytest.raises(TypeError, match=r"Mirror .* sample_weight cannot follow"):
        model.fit(X, y, COUNTS)


def test_arguments_go_to_their_steps_and_tables_among_them_are_transformed():
    model = make_pipeline(StandardScaler(), Recorder(), transform_input=["X_val"])
    seen = model.fit(X, y, X_val=X[:5], recorder__sample_weight=COUNTS)[-1].seen_
    assert_array_equal(seen["X_val"], seen["X"][:5])
    assert seen["weights"] is COUNTS
    assert model[0].n_samples_seen_ == 120
    with pytest.raises(TypeError, match="takes 'typo'"):
        model.fit(X, y, typo=1)


def test_a_failure_in_the_last_step_leaves_the_first_as_it_was():
    model = make_pipeline(make_pipeline(StandardScaler()), DecisionTreeClassifier()).fit(X, y > 0)
    with pytest.raises(ValueError, match="continuous"):
        model.fit(X + 100, y)
    assert model.score(X, y > 0) == 1


def test_methods_follow_the_last_step():
    model = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X, y > 0)
    assert sklearn.base.is_classifier(model)
    assert model.classes_.tolist() == [False, True]
    assert model.predict_proba(X).shape == (120, 2)
    assert not any(hasattr(model, name) for name in ("transform", "decision_function"))
    assert model.named_steps.standardscaler is model["standardscaler"] is model[0]


def test_scikit_learn_can_search_over_steps_and_their_parameters():
    model = Pipeline([("terms", "passthrough"), ("fit", linear_model.Ridge())])
    grid = {"terms": ["passthrough", PolynomialFeatures()], "fit__alpha": [1e-3, 1e3]}
    best = model_selection.GridSearchCV(model, grid).fit(X, X[:, 0] ** 2).best_estimator_
    assert (type(best["terms"]), best["fit"].alpha) == (PolynomialFeatures, 1e-3)


@pytest.mark.parametrize(
    ("steps", "cause"),
    [
        ([], "empty"),
        ([("a", StandardScaler()), ("a", Recorder())], "unique"),
        ([("a", Recorder()), ("b", Recorder())], "'a' must be a transformer"),
        ([("a", StandardScaler)], "'a' must be an estimator"),
    ],
)
def test_bad_steps_are_named(steps, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        Pipeline(steps).fit(X, y)


def test_plain_functions_need_no_fit():
    assert_array_equal(make_pipeline(FunctionTransformer(np.abs)).transform(X), abs(X))


@pytest.mark.parametrize("earlier", [[], [StandardScaler()]], ids=["alone", "scaled"])
def test_fit_predict_takes_weights(earlier):
    model = make_pipeline(*earlier, cluster.KMeans(2, random_state=0))
    assert_array_equal(
        model.fit_predict(X, sample_weight=COUNTS + 1), model.fit(X, None, COUNTS + 1).predict(X)
    )


@pytest.fixture
def echoing_tree(monkeypatch):
    """A final step whose shortcuts return the first column that they are given."""
    hooks = {
        "_path": lambda self: ("ccp_alpha", min),
        "_predict_path": lambda self, table, *_: [table.column(0)],
        "_predict_left_out": lambda self, table, *_: [table.column(0)],
    }
    for name, hook in hooks.items():
        monkeypatch.setattr(DecisionTreeRegressor, name, hook, raising=False)
    return DecisionTreeRegressor()


def test_a_search_finds_the_last_steps_path_on_transformed_rows(echoing_tree):
    model = make_pipeline(StandardScaler(), echoing_tree).fit(X, y)
    assert model._path() == ("decisiontreeregressor__ccp_alpha", min)
    assert_array_equal(model._predict_path(X, [0], "predict"), [model[0].transform(X)[:, 0]])
    assert make_pipeline(linear_model.Ridge())._path() is None


@pytest.mark.parametrize(
    ("step", "table", "is_offered"),
    [
        (PolynomialFeatures(), X, True),
        (PolynomialFeatures(), FRAME[["colour"]], False),
        (StandardScaler(), X, False),
        (EveryThird(), X, False),
    ],
    ids=["products", "indicators", "scaler", "sampler"],
)
def test_the_leave_one_out_shortcut_needs_steps_that_ignore_the_rows(
    echoing_tree, step, table, is_offered
):
    model = make_pipeline(step, echoing_tree).fit(table, y)
    assert (model._predict_left_out(table, y, None, None, "predict") is not None) == is_offered


def test_the_manuals_example_runs():
    page = (Path(__file__).parents[1] / "docs" / "pipelines.md").read_text("utf-8")
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], names := {})
    assert names["model"].predict(names["flats"]).tolist() == [90, 110, 160, 240]


@pytest.mark.parametrize("container", [np.asarray, pl.Series])
@pytest.mark.parametrize("nested", [False, True])
def test_weights_do_not_let_a_target_encoder_show_each_row_its_own_target(container, nested):
    ids = np.arange(120)[:, None] // 2
    encoder = preprocessing.TargetEncoder(cv=model_selection.KFold(3))
    part = make_pipeline(encoder) if nested else encoder
    found = make_column_transformer((part, [0])).fit_transform(ids, y, container(COUNTS + 1))
    assert_allclose(found, encoder.fit_transform(ids, y))


@pytest.mark.parametrize("step", [StandardScaler(), SimpleImputer(), PolynomialFeatures()])
@pytest.mark.parametrize("model", [linear_model.Ridge(), DecisionTreeRegressor()])
def test_numbers_in_text_never_slip_past_a_numeric_step(step, model):
    frame = pd.DataFrame({"price": ["100.5", "200", "300.5", "300.5"]})
    with pytest.raises(ValueError, match="'price' is text, but holds mostly numbers"):
        make_pipeline(step, model).fit(frame, [1, 2, 3, 4])


@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
@pytest.mark.parametrize(
    "wrap",
    [
        make_pipeline,
        lambda encoder: make_column_transformer((encoder, ["id"])),
        lambda encoder: make_column_transformer((make_pipeline(encoder, SimpleImputer()), ["id"])),
    ],
    ids=["pipeline", "columns", "nested"],
)
def test_weights_of_zero_do_not_let_a_target_encoder_leak(wrap, output):
    ids, kept = pd.DataFrame({"id": np.arange(120) % 30}, index=range(500, 380, -1)), COUNTS > 0
    encoder = preprocessing.TargetEncoder(cv=model_selection.KFold(3))
    expected = np.empty((120, 1))
    expected[kept] = encoder.fit_transform(ids[kept], y[kept])
    expected[~kept] = encoder.transform(ids[~kept])
    found = wrap(encoder).set_output(transform=output).fit_transform(ids, y, COUNTS)
    assert_allclose(found, expected)
    if output == "pandas":
        assert_array_equal(found.index, ids.index)


def test_a_sampler_does_not_let_a_target_encoder_leak():
    ids, encoder = (
        np.arange(120)[:, None] % 10,
        preprocessing.TargetEncoder(cv=model_selection.KFold(3)),
    )
    with pytest.raises(ValueError, match=r"'targetencoder' keeps each row's target out"):
        make_pipeline(EveryThird(), encoder).fit_transform(ids, y)
    seen = make_pipeline(EveryThird(), encoder, Recorder()).fit(ids, y)[-1].seen_["X"]
    assert_allclose(seen, encoder.fit_transform(ids[::3], y[::3]))


def test_a_model_with_fixed_folds_gets_no_leaked_target():
    ids, kept = np.arange(120)[:, None] % 30, COUNTS > 0
    encoder, model = preprocessing.TargetEncoder(cv=model_selection.KFold(3)), Recorder()
    model.cv = [(np.arange(60), np.arange(60, 120))]
    seen = make_pipeline(encoder, model).fit(ids, y, COUNTS)[-1].seen_["X"]
    assert_allclose(seen[~kept], encoder.transform(ids[~kept]))
    assert_allclose(seen[kept], encoder.fit_transform(ids[kept], y[kept]))


@pytest.mark.parametrize(
    "steps",
    [
        [preprocessing.OneHotEncoder()],
        [preprocessing.FunctionTransformer(), OneHotEncoder()],
        [preprocessing.FunctionTransformer(), SimpleImputer()],
    ],
)
def test_sparse_and_text_outputs_keep_their_rows_under_weights_of_zero(steps):
    words = pd.DataFrame({"word": np.array(list("abc"))[np.arange(120) % 3]})
    model = make_column_transformer((make_pipeline(*steps), ["word"]), sparse_threshold=0)
    assert_array_equal(model.fit_transform(words, y, COUNTS), model.fit_transform(words, y))


def test_a_step_that_cannot_leave_rows_out_is_refused_by_name():
    encoder = preprocessing.TargetEncoder(cv=list(model_selection.KFold(3).split(X)))
    with pytest.raises(ValueError, match=r"TargetEncoder cannot leave out .* by position"):
        make_pipeline(encoder).fit_transform(X, y, COUNTS)
    with pytest.raises(ValueError, match=r"TSNE cannot leave out .* no transform"):
        make_pipeline(manifold.TSNE()).fit_transform(X, y, COUNTS)


def test_a_long_pipeline_prints_whole_with_a_line_for_each_step():
    model = make_pipeline(*(StandardScaler() for _ in range(20)), DecisionTreeRegressor())
    lines = [line.strip() for line in repr(model).splitlines()]
    assert lines[:3] == ["Pipeline(", "steps=[", "('standardscaler-1', StandardScaler()),"]
    assert lines[22:] == ["('decisiontreeregressor', DecisionTreeRegressor()),", "],", ")"]


class Counted(preprocessing.FunctionTransformer):
    n_fits = 0

    def fit(self, X, y=None):
        Counted.n_fits += 1
        return super().fit(X, y)


@pytest.mark.parametrize("as_memory", [str, partial(Memory, verbose=0)], ids=["path", "object"])
def test_memory_fits_a_foreign_step_once_for_each_input(as_memory, tmp_path, monkeypatch):
    monkeypatch.setattr(Counted, "n_fits", 0)
    X = pd.DataFrame({"size": np.arange(30.0), "colour": ["red", "blue", "green"] * 10})
    y = X["size"] ** 2
    columns = make_column_transformer((Counted(np.sqrt), ["size"]), remainder="passthrough")
    steps = [("columns", columns), ("tree", DecisionTreeRegressor())]
    cached = Pipeline(steps, memory=as_memory(tmp_path))

    for depth in 1, 2, 3:
        cached.set_params(tree__max_depth=depth).fit(X, y)
    assert Counted.n_fits == 1
    assert steps[0][1] is columns
    assert not hasattr(columns, "transformers_")
    assert_array_equal(cached.predict(X), clone(Pipeline(steps)).fit(X, y).predict(X))

    Counted.n_fits = 0
    cached.fit(X.assign(size=X["size"] + 1), y)
    cached.fit(X, y, sample_weight=np.arange(1, 31))
    cached.set_params(columns__counted__func=np.log1p).fit(X, y)
    assert Counted.n_fits == 3


@pytest.mark.parametrize(
    "wrap", [make_pipeline, make_union, lambda part: make_column_transformer((part, [0]))]
)
@pytest.mark.parametrize("again", [clone, lambda whole: whole.set_output(transform=None)])
def test_a_foreign_part_keeps_its_own_choice_of_output(wrap, again):
    whole = again(wrap(preprocessing.FunctionTransformer(np.sqrt)))
    assert whole.fit_transform([[4.0], [9.0]]).tolist() == [[2], [3]]


def test_a_tuple_of_tables_passes_through_the_earlier_steps():
    class Watcher(BaseEstimator):
        def fit(self, X, y, X_val):
            self.seen_ = [table.tolist() for table in X_val]
            return self

    model = make_pipeline(StandardScaler(), Watcher(), transform_input=["X_val"])
    assert model.fit([[0], [2]], [0, 1], X_val=([[3]], [[5]]))[-1].seen_ == [[[2]], [[4]]]


@pytest.mark.parametrize("library", [pd, pl])
def test_a_function_that_renames_its_columns_hands_on_the_new_names(library):
    suffixed = FunctionTransformer(feature_names_out=lambda _, names: names + "_same")
    model = make_pipeline(suffixed, StandardScaler()).fit(library.DataFrame({"a": [1, 2]}))
    assert model.get_feature_names_out().tolist() == ["a_same"]


def test_a_part_may_give_a_polars_frame_with_no_columns():
    parts = (FunctionTransformer(lambda X: X.select([])), ["a"]), ("passthrough", ["a"])
    found = make_column_transformer(*parts).fit_transform(pl.DataFrame({"a": [1, 2]}))
    assert found.tolist() == [[1], [2]]
