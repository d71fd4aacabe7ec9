"""Time each estimator beside scikit-learn's from every kind of table, and print the worst cases."""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import cache, partial
from itertools import pairwise, product
from pkgutil import resolve_name
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.base import is_classifier

from benchmarks.measure import in_own_process, least_seconds
from benchmarks.report import matching, print_header, print_row, ratio
from benchmarks.workload import OURS, REFERENCE

LIBRARIES = {OURS: "fastml", REFERENCE: "sklearn"}
N_COLUMNS = 20
SECONDS_OF_REPEATS = 0.02
FORMS: dict[str, Callable[[np.ndarray], Any]] = {
    "numpy": np.asarray,
    "pandas": lambda X: pd.DataFrame(X).add_prefix("x"),
    "polars": pl.DataFrame,
    # Each column keeps its values in every fifth row.
    "sparse": lambda X: sparse.csr_array(X * (np.indices(X.shape).sum(axis=0) % 5 == 0)),
}


class Case(NamedTuple):
    """An estimator and what it needs beyond its defaults. Its time grows as rows ** `power`."""

    path: str
    parameters: dict[str, Any] = {}
    cells: str = "numbers"
    power: int = 1


class Key(NamedTuple):
    estimator: str
    method: str
    form: str
    n_rows: int


def _wrapping(path: str, **parameters: Any) -> Case:
    return Case(path, parameters)


_LOGISTIC, _RIDGE = Case("linear_model.LogisticRegression"), Case("linear_model.Ridge")
_BAYES, _SCALER = Case("naive_bayes.BernoulliNB"), Case("preprocessing.StandardScaler")
_CLASSIFIERS = [("linear", _LOGISTIC), ("bayes", _BAYES)]
_REGRESSORS = [("ridge", _RIDGE), ("plain", Case("linear_model.LinearRegression"))]
_ALPHAS = {"alpha": np.logspace(-3, 3, 10)}
_CASES = [
    _wrapping("compose.ColumnTransformer", transformers=[("scale", _SCALER, slice(0, 10))]),
    Case("compose.TransformedTargetRegressor"),
    Case("discriminant_analysis.LinearDiscriminantAnalysis"),
    Case("discriminant_analysis.QuadraticDiscriminantAnalysis"),
    *(
        Case(family + task)
        for family in ("dummy.Dummy", "ensemble.AdaBoost", "ensemble.Bagging")
        for task in ("Classifier", "Regressor")
    ),
    Case("ensemble.RandomForestClassifier"),
    Case("ensemble.RandomForestRegressor"),
    _wrapping("ensemble.StackingClassifier", estimators=_CLASSIFIERS),
    _wrapping("ensemble.StackingRegressor", estimators=_REGRESSORS),
    _wrapping("ensemble.VotingClassifier", estimators=_CLASSIFIERS),
    _wrapping("ensemble.VotingRegressor", estimators=_REGRESSORS),
    Case("feature_selection.SelectKBest"),
    Case("impute.SimpleImputer", cells="gaps"),
    Case("linear_model.LinearRegression"),
    _LOGISTIC,
    _RIDGE,
    Case("linear_model.RidgeCV"),
    _wrapping("model_selection.GridSearchCV", estimator=_RIDGE, param_grid=_ALPHAS),
    _wrapping("model_selection.RandomizedSearchCV", estimator=_RIDGE, param_distributions=_ALPHAS),
    _wrapping("multiclass.OneVsOneClassifier", estimator=_LOGISTIC),
    _wrapping("multiclass.OneVsRestClassifier", estimator=_LOGISTIC),
    _wrapping("multiclass.OutputCodeClassifier", estimator=_LOGISTIC),
    _BAYES,
    Case("naive_bayes.CategoricalNB", cells="counts"),
    Case("naive_bayes.ComplementNB", cells="counts"),
    Case("naive_bayes.GaussianNB"),
    Case("naive_bayes.MultinomialNB", cells="counts"),
    Case("neighbors.KNeighborsClassifier", power=2),
    Case("neighbors.KNeighborsRegressor", power=2),
    Case("neighbors.NearestNeighbors", power=2),
    _wrapping("pipeline.Pipeline", steps=[("scale", _SCALER), ("model", _LOGISTIC)]),
    Case("preprocessing.FunctionTransformer"),
    Case("preprocessing.MinMaxScaler"),
    Case("preprocessing.OneHotEncoder", cells="counts"),
    Case("preprocessing.OrdinalEncoder", cells="counts"),
    Case("preprocessing.PolynomialFeatures"),
    Case("preprocessing.RobustScaler"),
    _SCALER,
    Case("svm.LinearSVC"),
    Case("svm.SVC", power=2),
    Case("svm.SVR", power=2),
    Case("tree.DecisionTreeClassifier"),
    Case("tree.DecisionTreeRegressor"),
]
CASES = {case.path.partition(".")[2]: case for case in _CASES}


def build(part: Any, library: str) -> Any:
    """Replace each case, at any depth of lists and tuples, with the library's estimator."""
    if isinstance(part, Case):
        parameters = {name: build(value, library) for name, value in part.parameters.items()}
        return resolve_name(f"{library}.{part.path}")(**parameters)
    if isinstance(part, list | tuple):
        return type(part)(build(item, library) for item in part)
    return part


@cache
def table(n_rows: int, cells: str, form: str) -> tuple[Any, np.ndarray, np.ndarray]:
    """Return X, a noisy target that is not linear in it, and that target cut into three classes."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    y = X @ rng.normal(size=N_COLUMNS) + 2 * X[:, 0] * X[:, 1] + rng.normal(size=n_rows)
    if cells == "counts":
        X = np.floor(3 * np.abs(X)).astype(np.int64)
    elif cells == "gaps":
        X[X > 1.5] = np.nan
    return FORMS[form](X), y, np.digitize(y, np.quantile(y, [0.45, 0.75]))


def time_calls(model: Any, X: Any, y: np.ndarray) -> Iterator[tuple[str, float]]:
    """Yield the seconds of `fit`, then of using the model on the same rows."""
    use = next(name for name in ("predict", "transform", "kneighbors") if hasattr(model, name))
    for method, arguments in ("fit", (X, y)), (use, (X,)):
        yield method, least_seconds(partial(getattr(model, method), *arguments), SECONDS_OF_REPEATS)


def sweep(
    contender: str, names: list[str], forms: list[str], sizes: list[int], budget: float
) -> dict[Key, float]:
    """Return the seconds of each call. Input that the contender refuses is left out."""
    warnings.simplefilter("ignore")
    seconds = {}
    for name, form in product(names, forms):
        case, last = CASES[name], None
        model = build(case, LIBRARIES[contender])
        has_classes = is_classifier(model) or not hasattr(model, "predict")
        for n_rows in sizes:
            if last and last[1] * (n_rows / last[0]) ** case.power > budget:
                break
            X, y, labels = table(n_rows, case.cells, form)
            measure = partial(time_calls, model, X, labels if has_classes else y)
            try:
                if last is None:
                    list(measure())  # The first calls pay for imports.
                times = dict(measure())
            except (TypeError, ValueError):
                if form != "sparse":
                    raise
                break
            seconds |= {Key(name, method, form, n_rows): time for method, time in times.items()}
            last = n_rows, max(times.values())
    return seconds


def print_ratios(ours: dict[Key, float], theirs: dict[Key, float], n_shown: int) -> None:
    leads = {key: theirs[key] / ours[key] for key in ours if key in theirs}
    below = [sum(lead < bound for lead in leads.values()) for bound in (1, 2)]
    print(f"\nOf {len(leads)} calls, {below[0]} are below 1x and {below[1]} below 2x.")
    print_header("estimator", "call", "input", "rows", f"{OURS}, s", f"{REFERENCE}, s", "ratio")
    for key in sorted(leads, key=leads.__getitem__)[:n_shown]:
        cells = f"{key.n_rows:,}", f"{ours[key]:.3g}", f"{theirs[key]:.3g}", ratio(leads[key])
        print_row(*key[:3], *cells)


def print_growth(ours: dict[Key, float], sizes: list[int], n_shown: int) -> None:
    rows = []
    for (small, large), key in product(pairwise(sizes), ours):
        if key.n_rows == large:
            before, after = ours[key._replace(n_rows=small)], ours[key]
            growth = (after / before) ** (1 / np.log10(large / small))
            rows.append((growth, key, f"{small:,} to {large:,}", f"{before:.3g} to {after:.3g}"))
    print_header("estimator", "call", "input", "rows", f"{OURS}, s", "growth at 10x the rows")
    for growth, key, *cells in sorted(rows, reverse=True)[:n_shown]:
        print_row(*key[:3], *cells, ratio(growth))


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.sweep", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="regular expressions that pick estimators")
    parser.add_argument("--rows", nargs="+", type=int, default=[100, 10_000, 1_000_000])
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=list(FORMS))
    parser.add_argument("--skip", choices=[REFERENCE])
    parser.add_argument("--budget", type=float, default=30, help="seconds a call; default: 30")
    parser.add_argument("--worst", type=int, default=30, help="rows of each table; default: 30")
    arguments = parser.parse_args()

    names, sizes = matching(CASES, arguments.patterns), sorted(set(arguments.rows))
    if not names:
        parser.error(f"no estimator matches; there are {', '.join(CASES)}")
    settings = names, arguments.forms, sizes, arguments.budget
    ours = in_own_process(sweep, OURS, *settings)
    if not arguments.skip:
        print_ratios(ours, in_own_process(sweep, REFERENCE, *settings), arguments.worst)
    if len(sizes) > 1:
        print_growth(ours, sizes, arguments.worst)


if __name__ == "__main__":
    main()
