"""The classification examples of "An Introduction to Statistical Learning", with their answers."""

import json

import numpy as np
import pandas as pd
from sklearn.metrics import confusion_matrix


def example(data_folder, name):
    expected = json.loads((data_folder / "textbook" / "expected.json").read_text("utf-8"))[name]
    return expected, pd.read_csv(data_folder / "textbook" / expected["file"])


def smarket(data_folder, model):
    expected, table = example(data_folder, f"islr_lab_smarket_{model}")
    X, y, early = table[expected["features"]], table["Direction"], table["Year"] < 2005
    return expected, X[early], y[early], X[~early], y[~early]


def default_table(data_folder, name):
    expected, table = example(data_folder, name)
    return expected, table[["balance", "student"]], table["default"] == "Yes"


def confusion_at(risks, y):
    return {
        f"confusion_threshold_0_{tenths}": confusion_matrix(risks > tenths / 10, y).tolist()
        for tenths in (5, 2)
    }


def assert_published(found, expected):
    for value, entry in zip(np.ravel(found), np.ravel(expected), strict=True):
        assert abs(value - entry["published"]) <= 0.5 * 10 ** -entry["decimals"]
