"""`partial_fit` gives the model that `fit` would, whichever batch first brings a category."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastml import clone
from fastml.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from fastml.linear_model import LinearRegression
from fastml.naive_bayes import BernoulliNB, CategoricalNB, MultinomialNB, NaiveBayes

MODELS = [
    LinearRegression(),
    LinearRegression(fit_intercept=False),
    LinearDiscriminantAnalysis(),
    LinearDiscriminantAnalysis(shrinkage=0.2),
    QuadraticDiscriminantAnalysis(),
    NaiveBayes(),
    CategoricalNB(),
    MultinomialNB(),
    BernoulliNB(),
]


@pytest.mark.filterwarnings("ignore:Categories not seen")
@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_later_batches_may_bring_new_categories(model):
    rng, towns = np.random.default_rng(0), ["m", "mkp", "m", "zbk", ["a", None, "p"]]
    X = pd.DataFrame(
        {
            "town": [town for names in towns for town in rng.choice(list(names), 40)],
            "rooms": rng.integers(5, size=200),
            "flat": (rng.random(200) < 0.5) | (np.arange(200) < 80),
        }
    )
    y, weights = rng.integers(3, size=200), rng.integers(3, size=200)
    y[:40], weights[:80][X["town"][:80] == "k"] = 1, 0
    whole, batched = clone(model).fit(X, y, weights), clone(model)
    is_regression = isinstance(model, LinearRegression)
    options = {} if is_regression else {"classes": [0, 1, 2]}
    for rows in np.split(np.arange(200), 5):
        batched.partial_fit(X.iloc[rows], y[rows], sample_weight=weights[rows], **options)
        batched = pickle.loads(pickle.dumps(batched))
    assert batched.schema_ == whole.schema_
    X.loc[0, "town"] = "never seen"
    method = "predict" if is_regression else "predict_proba"
    assert_allclose(getattr(batched, method)(X), getattr(whole, method)(X), atol=1e-9)
    if is_regression:
        assert_allclose(batched.coef_, whole.coef_, atol=1e-9)
        assert_allclose(batched.summary().std_err, whole.summary().std_err)
