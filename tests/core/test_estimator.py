import pickle
from functools import cached_property
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import r2_score
from sklearn.model_selection import cross_validate
from sklearn.utils import get_tags

from fastml._core.errors import NotFittedError
from fastml._core.estimator import Regressor, Traits, clone, fitting
from fastml._core.parameters import Real

X = np.arange(8.0).reshape(4, 2)
Y = np.array([1.0, 2.0, 4.0, 9.0])
WEIGHTS = np.array([1.0, 3.0, 1.0, 4.0])


class Mean(Regressor):
    _rules: ClassVar = {"shift": Real(0)}
    _traits = Traits(missing=True)

    def __init__(self, shift=0.0, *, inner=None, error=None):
        self.shift = shift
        self.inner = inner
        self.error = error

    @fitting
    def fit(self, X, y, sample_weight=None):
        self._learn_table(X)
        self.mean_ = np.average(y, weights=sample_weight) + self.shift
        self.history_ = [*(self._previous.history_ if self._previous else []), self.mean_]
        if sample_weight is not None:
            self.weighted_ = self._weighted = True
        if self.error:
            raise self.error
        return self

    @cached_property
    def _prediction(self):
        return self.mean_

    def predict(self, X):
        return np.full(self._read_table(X).n_rows, self._prediction)


@pytest.fixture
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def test_parameters_nest():
    model = Mean(inner=Mean()).set_params(shift=1, inner__inner__alpha=3, inner__inner=Ridge())
    assert model.get_params(deep=False) == {"shift": 1, "inner": model.inner, "error": None}
    assert model.get_params()["inner__inner__alpha"] == model.inner.inner.alpha == 3


@pytest.mark.parametrize("key", ["shfit", "error__depth", "inner__shfit"])
def test_an_unknown_parameter_is_named_and_nothing_is_set(key):
    model = Mean(inner=Mean())
    with pytest.raises(ValueError, match=r"'(shfit|error__depth)' for Mean.* error, inner, shift"):
        model.set_params(shift=1, **{key: 2})
    assert model.shift == 0


def test_repr_shows_what_differs_from_the_defaults():
    assert repr(Mean()) == "Mean()"
    assert (
        repr(Mean(np.ones(2), inner=Mean(1))) == "Mean(shift=array([1., 1.]), inner=Mean(shift=1))"
    )
    assert repr(Mean(1, inner="x" * 70)) == f"Mean(\n    shift=1,\n    inner='{'x' * 70}',\n)"
    assert len(repr(Mean(inner=list(range(10_000))))) < 500


def test_parameters_are_checked_by_fit():
    model = Mean(shift=-1)
    with pytest.raises(ValueError, match=r"'shift' parameter of Mean must be .*; got -1\."):
        model.fit(X, Y)


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_fit_changes_nothing(error):
    unfitted, fitted = Mean(error=error), Mean().fit(X, Y).set_params(error=error)
    for model in (unfitted, fitted):
        before = pickle.dumps(model)
        with pytest.raises(error):
            model.fit(X[:, :1], -Y, WEIGHTS)
        assert pickle.dumps(model) == before
    with pytest.raises(NotFittedError, match="This Mean is not fitted"):
        unfitted.predict(X)


def test_a_refit_forgets_the_last_fit_but_not_the_users_attributes():
    model = Mean().fit(pd.DataFrame(X, columns=["a", "b"]), Y, WEIGHTS)
    assert list(model.feature_names_in_) == ["a", "b"]
    assert model.predict(pd.DataFrame({"a": [0], "b": [0]})) == 47 / 9
    model.note_ = "mine"
    assert model.fit(X, Y) is model
    assert vars(model).keys() == vars(Mean().fit(X, Y)).keys() | {"note_"}
    assert model.predict(X[:1]) == 4


def test_a_fit_can_build_on_the_previous_one():
    model = Mean().fit(X, Y).fit(X, 2 * Y).fit(X, 3 * Y)
    assert model.history_ == [4, 8, 12]
    assert model._previous is None


@pytest.mark.parametrize("decorate", [fitting, lambda fit: fit])
def test_a_subclass_may_extend_fit(decorate):
    class Centred(Mean):
        @decorate
        def fit(self, X, y):
            self.centre_ = y[0]
            return super().fit(X, y - self.centre_)

    model = Centred().fit(X, Y).fit(X, 2 * Y)
    assert (model.centre_, model.history_) == (2, [3, 6])


def test_pickles_hold_no_derived_state_and_are_checked():
    model = Mean().fit(X, Y)
    model.predict(X)
    assert "_prediction" not in vars(pickle.loads(pickle.dumps(model)))
    model.n_features_in_ = 3
    with pytest.raises(ValueError, match="Mean is damaged"):
        pickle.loads(pickle.dumps(model))


@pytest.mark.parametrize("cloner", [clone, sklearn.clone], ids=["ours", "theirs"])
def test_a_clone_is_unfitted_and_shares_nothing(cloner):
    model = Mean(2, inner=[("ridge", Ridge(3).fit(X, Y)), {"array": np.ones(2)}]).fit(X, Y)
    twin = cloner(model)
    assert repr(twin) == repr(model)
    assert not hasattr(twin, "mean_")
    assert not hasattr(twin.inner[0][1], "coef_")
    assert twin.inner[1]["array"] is not model.inner[1]["array"]


def test_clone_takes_foreign_estimators():
    class Plain:
        def __init__(self, size):
            self.size = size

        def get_params(self, deep):
            return {"size": self.size}

    frozen = FrozenEstimator(Ridge().fit(X, Y))
    assert clone(frozen) is frozen
    assert clone(Plain(3)).size == 3


@pytest.mark.parametrize("value", [Mean, "text", [Mean(), 1]])
def test_clone_refuses_what_is_not_an_estimator(value):
    with pytest.raises(TypeError, match="Cannot clone"):
        clone(value)


def test_tags_follow_the_traits():
    tags = get_tags(Mean())
    assert tags.estimator_type == "regressor"
    assert (tags.input_tags.allow_nan, tags.input_tags.sparse) == (True, False)


@pytest.mark.usefixtures("routing")
def test_routed_weights_reach_fit_and_score_unless_redirected():
    def score(model, **params):
        folds = [([0, 1], [2, 3])]
        return cross_validate(model, X, Y, cv=folds, params=params)["test_score"][0]

    expected = r2_score([4, 9], [1.75, 1.75], sample_weight=[1, 4])
    assert score(Mean(), sample_weight=WEIGHTS) == pytest.approx(expected)
    model = Mean().set_fit_request(sample_weight="cost").set_score_request(sample_weight=False)
    model = pickle.loads(pickle.dumps(model.fit(X, Y)))
    assert score(model, cost=WEIGHTS) == pytest.approx(r2_score([4, 9], [1.75, 1.75]))


@pytest.mark.usefixtures("routing")
def test_bad_requests_are_refused():
    with pytest.raises(TypeError, match=r"takes the metadata \['sample_weight'\]; got \['groups'"):
        Mean().set_fit_request(groups=True)
    with pytest.raises(ValueError, match="valid identifier"):
        Mean().set_score_request(sample_weight="not a name")


def test_a_request_that_would_be_ignored_is_refused():
    with pytest.raises(RuntimeError, match="enable_metadata_routing=True"):
        Mean().set_fit_request(sample_weight=False)
