"""What a model may hold comes back as it was, and anything else is refused by name."""

import datetime
import json
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import sklearn
from numpy.testing import assert_array_equal
from scipy import sparse
from sklearn.tree import DecisionTreeRegressor as ForeignTree

import fastml
from fastml._files.names import FOREIGN, PARTS, look_up, name_of
from fastml.compose import ColumnTransformer, TransformedTargetRegressor, make_column_selector
from fastml.ensemble import RandomForestClassifier
from fastml.impute import SimpleImputer
from fastml.metrics import fbeta_score, get_scorer, get_scorer_names, make_scorer
from fastml.model_selection import RandomizedSearchCV, StratifiedKFold
from fastml.neighbors import KDTree, KNeighborsRegressor
from fastml.pipeline import make_pipeline
from fastml.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from fastml.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .support import members_of, round_trip, saved

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"size": RNG.random(60), "größe": RNG.choice(["é", "是", '"<'], 60)})
LABELS = np.where(FRAME["size"] > 0.5, "big", "small")


@pytest.mark.parametrize(
    "value",
    [
        *(None, True, 2**80, -0.0, 5e-324, np.inf, -np.inf, np.nan, "是\x00\udc80", b"\xff\x00"),
        *((1, ("a", [2.5])), {1: "a", ("b", None): {}}, frozenset({1})),
        pytest.param({3, "c"}, id="set"),  # Its order differs from process to process.
        *(range(1, 9, 2), slice(None, "b"), Decimal("1.10"), datetime.timedelta(-1, 2, 3)),
        datetime.date(2020, 2, 29),
        datetime.datetime(2020, 2, 29, 1, 2, 3, 4, datetime.UTC),
        *(np.float32(0.1), np.uint64(2**63), np.str_("a"), np.str_(""), np.True_),
        *(np.datetime64("2020-01", "M"), np.dtype("f4"), np.dtype(object), np.dtype("M8[ns]")),
    ],
    ids=ascii,
)
def test_plain_values_keep_their_type_and_bits(value):
    (twin,) = round_trip([value])
    assert type(twin) is type(value)
    assert twin == value if isinstance(value, set) else repr(twin) == repr(value)


@pytest.mark.parametrize(
    "array",
    [
        *(np.arange(6).astype(code) for code in [*"?BqedDOT", "U3", "S2", "M8[D]", "m8[ns]"]),
        np.arange(24.0).reshape(2, 3, 4).copy("F"),
        np.arange(24.0).reshape(4, 6)[::-2, 1::2],
        np.arange(300_000.0),
        np.empty((0, 3)),
        np.array(2.5),
        np.array([[None, (1, 2)], ["a", 0.5]], object),
    ],
    ids=lambda array: f"{array.dtype}{array.shape}",
)
def test_arrays_keep_their_dtype_shape_and_order(array):
    twin = round_trip([array, array.copy()])[0]
    assert_array_equal(twin, array, strict=True)
    assert twin.flags.fnc == array.flags.fnc
    assert twin.flags.writeable


def test_arrays_come_back_in_the_byte_order_of_the_machine():
    assert_array_equal(round_trip(np.arange(3, dtype=">i4")), np.arange(3, dtype="i4"), strict=True)


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csr_matrix, sparse.csc_array])
def test_sparse_matrices_stay_sparse(kind):
    twin = round_trip(kind(np.eye(3, 4)))
    assert type(twin) is kind
    assert_array_equal(twin.toarray(), np.eye(3, 4))


@pytest.mark.parametrize("bits", FOREIGN["numpy.random"].split())
@pytest.mark.parametrize("kind", [np.random.RandomState, np.random.Generator])
def test_random_states_go_on_from_where_they_were(kind, bits):
    random = kind(getattr(np.random, bits)(3))
    random.normal()
    assert_array_equal(round_trip(random).normal(size=700), random.normal(size=700))


def test_every_listed_name_finds_its_way_back():
    names = [f"{module}.{name}" for module, listed in FOREIGN.items() for name in listed.split()]
    for thing in map(look_up, [*names, *(f"fastml.{part}" for part in PARTS)]):
        assert round_trip([thing])[0] is thing


def test_every_named_scorer_is_stored():
    scorers = [get_scorer(name) for name in get_scorer_names()]
    assert round_trip(scorers) == scorers


def test_classes_are_stored_by_their_public_names():
    assert name_of(DecisionTreeClassifier) == "fastml.tree.DecisionTreeClassifier"


def test_a_search_keeps_its_distributions_scorer_splitter_and_results():
    prepare = ColumnTransformer(
        [
            (
                "text",
                OneHotEncoder(dtype=np.float32),
                make_column_selector(dtype_exclude=np.number),
            ),
            ("logs", FunctionTransformer(np.log1p), FRAME.columns[:1]),
            ("gaps", SimpleImputer(), [True, False]),
        ]
    )
    search = RandomizedSearchCV(
        make_pipeline(prepare, DecisionTreeClassifier(class_weight={"big": 2, "small": 1})),
        [
            {"decisiontreeclassifier__max_depth": scipy.stats.randint(1, high=9)},
            {"decisiontreeclassifier__ccp_alpha": scipy.stats.loguniform(1e-3, 1)},
        ],
        scoring=make_scorer(fbeta_score, beta=2, pos_label="big"),
        cv=StratifiedKFold(3, shuffle=True, random_state=1),
        random_state=0,
    ).fit(FRAME, LABELS)
    twin = round_trip(search)
    assert twin.score(FRAME, LABELS) == search.score(FRAME, LABELS)
    assert pd.DataFrame(twin.cv_results_).equals(pd.DataFrame(search.cv_results_))
    refitted = fastml.clone(twin).fit(FRAME, LABELS)
    assert refitted.cv_results_["params"] == search.cv_results_["params"]
    assert refitted.best_score_ == search.best_score_


def test_settings_outside_the_parameters_are_kept():
    scaler = StandardScaler().set_output(transform="pandas")
    with sklearn.config_context(enable_metadata_routing=True):
        scaler.set_fit_request(sample_weight=False)
    twin = round_trip(scaler.fit(FRAME[["size"]]))
    assert twin.transform(FRAME).equals(scaler.transform(FRAME))
    assert twin._requests == scaler._requests


def test_a_target_transform_and_a_kd_tree_are_stored():
    X, y = RNG.random((30, 2)), RNG.random(30)
    model = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.log, inverse_func=np.exp)
    twins = round_trip({"model": model.fit(X, y), "points": KDTree(X)})
    assert_array_equal(twins["model"].predict(X), model.predict(X))
    assert_array_equal(twins["points"].query(X)[1][:, 0], np.arange(30))


def test_shared_parts_are_stored_once_and_stay_shared():
    forest = RandomForestClassifier(3, random_state=0).fit(FRAME, LABELS)
    twin = round_trip(forest)
    assert all(tree.tree_.schema is twin.schema_ for tree in twin.estimators_)


def test_one_model_gives_one_file_which_other_programs_can_read():
    model = DecisionTreeClassifier(min_impurity_decrease=0.0).fit(FRAME, LABELS)
    before = saved([model, np.nan])
    model.predict(FRAME)
    assert saved([round_trip(model), np.nan]) == saved([model, np.nan]) == before
    json.loads(members_of(before)["model.json"], parse_constant=pytest.fail)


class OwnTree(DecisionTreeRegressor):
    pass


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (FunctionTransformer(lambda x: x), r"FunctionTransformer\.func: .*<lambda> is not"),
        (FunctionTransformer(np.load), r"numpy\.load is not"),
        (FunctionTransformer(fastml.save), r"fastml\._files\.save is not"),
        (make_pipeline(ForeignTree()), r"Pipeline\.steps: sklearn\..*DecisionTreeRegressor is not"),
        (make_pipeline(KNeighborsRegressor(metric=max)), r"\.steps\.metric: builtins\.max is not"),
        (OwnTree(), "OwnTree is not"),
        ([scipy.stats.cauchy()], "rv_continuous_frozen is not"),
        ([np.zeros(2, "i4,f8")], r"numpy\.ndarray is not"),
    ],
)
def test_anything_else_is_refused_by_name_and_nothing_is_written(model, message, tmp_path):
    with pytest.raises(TypeError, match=message):
        fastml.save(model, tmp_path / "model")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dump", [saved, pickle.dumps])
def test_a_model_that_would_not_load_is_not_saved(dump):
    model = DecisionTreeClassifier().fit(FRAME, LABELS).set_params(max_depth=-1)
    with pytest.raises(ValueError, match="max_depth"):
        dump(model)


def test_an_attribute_that_hides_a_method_is_refused_on_saving():
    model = DecisionTreeClassifier()
    model.score = 0.9
    with pytest.raises(ValueError, match="overrides score"):
        saved(model)
