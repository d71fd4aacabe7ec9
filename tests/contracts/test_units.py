"""A column's or a target's units do not change the answer."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from .support import (
    assert_close,
    converged,
    every_regressor,
    for_estimators,
    make,
    numeric_problem,
    outputs,
    parameters_of,
    reads_counts,
)

# A penalty on coefficients has the columns' units, unless the model is set up like this.
UNIT_FREE = {
    "Ridge": {"alpha": 0},
    "RidgeCV": {"alphas": [1e-30]},
    "LogisticRegression": {"C": np.inf},
    "LinearSVC": {"standardize": True},
}
UNCENTRED = ("LogisticRegression", "LinearSVC")


@for_estimators(lambda cls: not reads_counts(cls))
@pytest.mark.parametrize(
    ("scale", "shift"),
    [(1, 1e9), (1e-9, 0), ([1e-9, 1, 1e9, 1, 1], [0, -1e9, 0, 1e9, 0])],
    ids=["shifted", "scaled", "each column its own"],
)
def test_units_of_columns(cls, scale, shift):
    X, y, queries = numeric_problem(cls)
    # A distance mixes the columns, so their separate units matter until they are standardised.
    settings = {"standardize": not np.isscalar(scale), **converged(cls)}
    if "final_estimator" in parameters_of(cls):
        # A held-out row may lie midway between two others, where rounding could send it either way.
        settings["cv"] = [(np.arange(len(y)),) * 2]
    settings |= UNIT_FREE.get(cls.__name__, {})
    model = make(cls, **settings).fit(X * scale + shift, y)
    expected = outputs(make(cls, **settings).fit(X, y), queries)
    # An intercept that cancels the shift is rounded as the shifted input is.
    rounding = (cls.__name__ in UNCENTRED) * 16 * np.spacing(np.abs(shift).max())
    found = outputs(model, queries * scale + shift)
    if "reg_param" in parameters_of(cls):  # Its scores are log-densities, which are per unit.
        found["decision_function"] += np.log(scale * np.ones(X.shape[1])).sum()
    assert_close(found, expected, atol=1e-9 + rounding)


@every_regressor
@pytest.mark.parametrize(("scale", "shift"), [(1, 1e9), (1e-9, 0)], ids=["shifted", "scaled"])
def test_units_of_the_target(cls, scale, shift):
    X, y, queries = numeric_problem(cls)
    converted = y * scale + shift
    model, twin = make(cls), make(cls)
    rounding = 64 * np.spacing(np.abs(converted).max())
    if "epsilon" in parameters_of(cls):  # These parameters are in the target's unit.
        settings = {"C": 1, "epsilon": 0.1, "tol": 1e-13}
        model.set_params(**settings)
        twin.set_params(**{name: value * scale for name, value in settings.items()})
    if "shift" in parameters_of(cls):
        twin.set_params(shift=model.shift * scale - shift)
    expected = model.fit(X, y).predict(queries) * scale + shift
    assert_allclose(twin.fit(X, converted).predict(queries), expected, rtol=0, atol=rounding)
