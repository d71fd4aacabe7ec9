"""The tables of An Introduction to Statistical Learning, by formula."""

import json

import pandas as pd
import pytest

from fastml.inference import logit, ols, vif

FIELDS = {"coef": "coef", "se": "std_err", "t": "statistic", "z": "statistic", "p": "p_value"}
FIGURES = {"rse": "rse", "r2": "r2", "F": "f_statistic"}
# The book's names for terms, where a formula's differ.
SPELLINGS = {
    "horsepower2": "I(horsepower ** 2)",
    "(Direction == Up)": "I(Direction == 'Up')",
}


@pytest.fixture
def case(request, data_folder):
    folder = data_folder / "textbook"
    expected = json.loads((folder / "expected.json").read_text("utf-8"))[f"islr_{request.param}"]
    frame = pd.read_csv(folder / expected["file"])
    return expected, frame.assign(income=frame.income / 1000) if "income" in frame else frame


def cases(*names):
    return pytest.mark.parametrize("case", names, indirect=True)


def value(entry):
    return pytest.approx(entry["recomputed"], rel=1e-5, abs=1e-12)


def spelled(text):
    for theirs, ours in SPELLINGS.items():
        text = text.replace(theirs, ours)
    return "student[T.Yes]" if text == "student" else text


def assert_terms_match(table, expected):
    assert sorted(table.terms) == sorted(map(spelled, expected["terms"]))
    for term, entries in expected["terms"].items():
        for key, entry in entries.items():
            assert getattr(table, FIELDS[key])[table.terms.index(spelled(term))] == value(entry)


@cases(
    "table_3.1_3.2",
    "table_3.4_3.6",
    "table_3.9",
    "table_3.10",
    "table_3.11_model_1",
    "table_3.11_model_2",
    "lab_carseats",
)
def test_least_squares(case):
    expected, frame = case
    table = ols(spelled(expected["model"]), frame).summary()
    assert_terms_match(table, expected)
    for key in FIGURES.keys() & expected.keys():
        assert getattr(table, FIGURES[key]) == value(expected[key])


@cases("table_4.1", "table_4.2", "table_4.3", "lab_smarket_logistic")
def test_logistic_regression(case):
    expected, frame = case
    model = logit(spelled(expected["model"]), frame)
    assert_terms_match(model.summary(), expected)
    for prediction in expected.get("predictions", []):
        row = pd.DataFrame([prediction["at"]]).replace({"student": {0: "No", 1: "Yes"}})
        assert model.predict_proba(row)[0, 1] == value(prediction["probability"])


@cases("intervals")
def test_intervals(case):
    expected, frame = case
    model, row = ols(expected["model"], frame), pd.DataFrame([expected["at"]])
    for kind in ("confidence", "prediction"):
        limits = [limit[0] for limit in model.predict_interval(row, kind)]
        assert limits == list(map(value, expected[f"{kind}_95"]))


@cases("vif_credit", "vif_advertising")
def test_variance_inflation(case):
    expected, frame = case
    factors = expected["vif"]
    assert vif(frame[list(factors)]) == {name: value(entry) for name, entry in factors.items()}
