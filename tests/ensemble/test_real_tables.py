"""Held-out scores are within noise of scikit-learn's."""

import numpy as np
import pandas as pd
import pytest
import sklearn.ensemble

import fastml.ensemble

N_TREES = 30
# The rows to take from each table; half are held out.
ROWS = {
    "adult": 8000,
    "california_housing": 5000,
    "flights": 8000,
    "isolet_1560": 1560,
    "letter": 8000,
    "magic": 6000,
    "mnist_5k": 3000,
    "shuttle": 8000,
}


def as_codes(frame):
    text = frame.select_dtypes(exclude="number")
    return frame.assign(**{name: text[name].factorize(sort=True)[0] for name in text})


@pytest.mark.parametrize("name", ROWS)
@pytest.mark.filterwarnings("ignore:Categories not seen in fit")
def test_held_out_rows_are_predicted_as_well_as_by_scikit_learn(name, data_folder):
    frame = pd.read_csv(data_folder / "tables" / f"{name}.csv.gz")
    frame = frame.sample(ROWS[name], random_state=0)
    y, half = frame.pop(frame.columns[-1]).to_numpy(), len(frame) // 2
    is_regression = name == "california_housing"

    def losses(package, X):
        cls = package.RandomForestRegressor if is_regression else package.RandomForestClassifier
        predicted = cls(N_TREES, random_state=0).fit(X[:half], y[:half]).predict(X[half:])
        return (predicted - y[half:]) ** 2 if is_regression else 1.0 * (predicted != y[half:])

    codes = as_codes(frame)
    theirs = losses(sklearn.ensemble, codes)
    for X in [codes] if codes.equals(frame) else [codes, frame]:
        excess = losses(fastml.ensemble, X) - theirs
        assert excess.mean() <= 3 * excess.std() / np.sqrt(len(excess))
