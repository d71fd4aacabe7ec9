import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import pipeline as theirs
from sklearn import preprocessing
from sklearn.decomposition import PCA
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer

import fastml
from fastml import pipeline as ours
from fastml.feature_selection import SelectKBest
from fastml.linear_model import LogisticRegression
from fastml.model_selection import GridSearchCV
from fastml.preprocessing import FunctionTransformer, MinMaxScaler, StandardScaler
from fastml.tree import DecisionTreeClassifier

FRAME = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)), columns=["a", "b", "c"])
Y = FRAME["b"] > 0
TEXTS = ["the red fox", "a red hen", "the hen and the fox"]


@pytest.mark.parametrize("n_jobs", [None, 2])
@pytest.mark.parametrize("output", ["default", "pandas", "polars"])
def test_values_and_names_equal_scikit_learns(output, n_jobs):
    def build(module, scaler, **options):
        parts = [("pca", PCA(2)), ("no", "drop"), ("raw", "passthrough"), ("z", scaler)]
        union = module.FeatureUnion(parts, transformer_weights={"z": 3}, **options)
        return union.set_output(transform=output)

    found = build(ours, StandardScaler(), n_jobs=n_jobs)
    expected = build(theirs, preprocessing.StandardScaler())
    assert_allclose(found.fit_transform(FRAME), expected.fit_transform(FRAME), atol=1e-12)
    assert_allclose(found.transform(FRAME[:5]), expected.transform(FRAME[:5]), atol=1e-12)
    assert type(found.transform(FRAME)) is type(expected.transform(FRAME))
    assert_array_equal(found.get_feature_names_out(), expected.get_feature_names_out())
    assert found["pca"] is found.named_transformers.pca
    assert_allclose(found["pca"].components_, expected["pca"].components_)


@pytest.mark.parametrize("container", [list, pd.Series])
def test_texts_reach_vectorisers_and_the_output_stays_sparse(container):
    found, expected = (
        module.make_union(CountVectorizer(), TfidfVectorizer(analyzer="char"))
        for module in (ours, theirs)
    )
    for union in found, expected:
        union.fit(container(TEXTS))
    new = container(TEXTS[:2])
    assert_allclose(found.transform(new).toarray(), expected.transform(new).toarray())
    assert_array_equal(found.get_feature_names_out(), expected.get_feature_names_out())


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])
def test_columns_are_matched_by_name(container):
    union = ours.make_union("passthrough", PCA(1)).fit(container(FRAME))
    moved = container(FRAME[["c", "a", "b"]].assign(spare=1.0))
    assert_allclose(union.transform(moved), union.transform(container(FRAME)))
    with pytest.raises(ValueError, match="'a'"):
        union.transform(container(FRAME[["b", "c"]]))


def test_categories_and_names_reach_the_model_and_its_file(tmp_path):
    frame = FRAME[["a"]].assign(side=np.where(Y, "up", "down"))
    union = ours.make_union("passthrough", SelectKBest(k=1))
    model = ours.make_pipeline(MinMaxScaler(), union, DecisionTreeClassifier()).fit(frame, Y)
    names = ["passthrough__a", "passthrough__side", "selectkbest__side"]
    assert list(model[-1].feature_names_in_) == names
    assert model[-1].schema_.columns[1].kind == "category"
    fastml.save(model, tmp_path / "model")
    assert_array_equal(fastml.load(tmp_path / "model").predict(frame), Y)


def test_a_search_sets_and_drops_parts():
    model = ours.make_pipeline(ours.make_union(PCA(1), SelectKBest()), LogisticRegression())
    grid = [{"featureunion__selectkbest": ["drop"]}, {"featureunion__selectkbest__k": [1]}]
    assert GridSearchCV(model, grid).fit(FRAME, Y).best_index_ == 1


def test_a_failed_fit_leaves_every_part_as_it_was():
    def refuse_few(X):
        return X[:, : 3 // (len(X) > 10)]

    scaler, X = StandardScaler(), FRAME.to_numpy()
    union = ours.make_union(scaler, FunctionTransformer(refuse_few)).fit(X)
    with pytest.raises(ZeroDivisionError):
        union.fit(X[:5])
    assert_allclose(scaler.mean_, X.mean(0))
