"""Values certified by NIST, and printed in An Introduction to Statistical Learning."""

import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from fastml.linear_model import LinearRegression

NIST = ["Norris", "Pontius", "NoInt1", "NoInt2", "Filip", "Longley"]
NIST += [f"Wampler{number}" for number in range(1, 6)]
DIGITS = {"Filip": 7, "Wampler4": 7, "Wampler5": 5.5}
ISLR = ["table_3.1_3.2", "table_3.4_3.6", "table_3.9", "table_3.10", "lab_carseats"]
ISLR += ["table_3.11_model_1", "table_3.11_model_2"]


@pytest.fixture
def read(data_folder):
    def read_case(name):
        case = json.loads((data_folder / "textbook/expected.json").read_text("utf-8"))[name]
        path = data_folder / "textbook" / case["file"]
        return case, pd.read_csv(path)

    return read_case


@pytest.mark.parametrize("name", NIST)
def test_nist_certified_values(read, name):
    case, frame = read(f"nist_{name}")
    y, X = frame.pop("y"), frame.to_numpy(float)
    if case["powers_of_x"]:
        X = X ** np.arange(1, case["powers_of_x"][-1] + 1)
    table = LinearRegression(fit_intercept=case["intercept"]).fit(X, y).summary()
    rtol = 10.0 ** -DIGITS.get(name, 9)
    atol = 1e-9 * (name in ("Wampler1", "Wampler2"))  # These fits are perfect.
    assert_allclose(table.coef, case["coef"], rtol=rtol)
    assert_allclose(table.std_err, case["se"], rtol=rtol, atol=10 * atol)
    assert_allclose(table.rse, case["residual_sd"], rtol=rtol, atol=10 * atol)
    assert_allclose(table.r2, case["r2"], rtol=rtol)


@pytest.mark.parametrize("name", ISLR)
def test_islr_tables(read, name):
    case, frame = read(f"islr_{name}")
    terms = {term.replace("[T.", "_").rstrip("]"): found for term, found in case["terms"].items()}
    columns = dict.fromkeys(term.partition("[")[0] for term in list(case["terms"])[1:])
    formulas = {c: c.replace(":", "*").replace("horsepower2", "horsepower**2") for c in columns}
    X = pd.DataFrame({column: frame.eval(formula) for column, formula in formulas.items()})
    table = LinearRegression().fit(X, frame[case["model"].split()[0]]).summary()
    assert table.terms == list(terms)
    found = {"coef": table.coef, "se": table.std_err, "t": table.statistic, "p": table.p_value}
    for index, values in enumerate(terms.values()):
        for key, value in values.items():
            assert_allclose(found[key][index], value["recomputed"], rtol=1e-8)
    for key, value in {"rse": table.rse, "r2": table.r2, "F": table.f_statistic}.items():
        if key in case:
            assert_allclose(value, case[key]["recomputed"], rtol=1e-10)
    for term, limits in case.get("ci95", {}).items():
        expected = [limit["recomputed"] for limit in limits]
        assert_allclose(table.conf_int()[table.terms.index(term)], expected, rtol=1e-10)


def test_islr_intervals(read):
    case, frame = read("islr_intervals")
    model = LinearRegression().fit(frame[["TV", "radio"]], frame["sales"])
    at = pd.DataFrame([case["at"]])
    assert_allclose(model.predict(at), case["prediction"]["recomputed"], rtol=1e-10)
    for kind in ("confidence", "prediction"):
        expected = [[limit["recomputed"]] for limit in case[f"{kind}_95"]]
        assert_allclose(model.predict_interval(at, kind), expected, rtol=1e-10)
