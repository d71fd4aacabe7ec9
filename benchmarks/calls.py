"""The public calls that the sweep times, and the random tables that it gives them."""

from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple
from uuid import uuid4

import joblib
import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse, special
from sklearn.base import is_regressor

Calls = dict[str, Callable[[], object]]

N_COLUMNS = 13
# How to make a table, and a vector, of each form.
FORMS: dict[str, tuple[Callable[[Any], Any], Callable[[Any], Any]]] = {
    "numpy": (np.asarray, np.asarray),
    "pandas": (lambda X: pd.DataFrame(X).add_prefix("x"), pd.Series),
    "polars": (partial(pl.DataFrame, orient="row"), pl.Series),
    "sparse": (
        lambda X: sparse.csr_array(X * (np.indices(X.shape).sum(axis=0) % 5 == 0)),
        np.asarray,
    ),
}
_USES = "predict", "predict_proba", "score", "transform"


class Case(NamedTuple):
    """An estimator, or a function or splitter with the names of its `arguments` in `inputs`.

    Its time grows as rows ** `power`, and `peer` is the other package that has it, if any.
    """

    path: str
    parameters: dict[str, Any] = {}
    arguments: tuple[Any, ...] = ()
    cells: str = "numbers"
    power: int = 1
    peer: str | None = "sklearn"


def _each(module: str, names: str, *fields: Any, **named: Any) -> list[Case]:
    return [Case(f"{module}.{name}", *fields, **named) for name in names.split()]


def _both(family: str, *fields: Any, **named: Any) -> list[Case]:
    return [Case(family + task, *fields, **named) for task in ("Classifier", "Regressor")]


_LOGISTIC, _RIDGE = Case("linear_model.LogisticRegression"), Case("linear_model.Ridge")
_BAYES, _SCALER = Case("naive_bayes.BernoulliNB"), Case("preprocessing.StandardScaler")
_IMPUTER = Case("impute.SimpleImputer", cells="gaps")
_CLASSIFIERS = {"estimators": [("linear", _LOGISTIC), ("bayes", _BAYES)]}
_REGRESSORS = {"estimators": [("ridge", _RIDGE), ("plain", Case("linear_model.LinearRegression"))]}
_ALPHAS, _FEW = [0.1, 1.0, 10.0], {"n_estimators": 5}
_CASES = [
    Case("compose.ColumnTransformer", {"transformers": [("scale", _SCALER, slice(0, 10))]}),
    Case("compose.TransformedTargetRegressor"),
    *_each("discriminant_analysis", "LinearDiscriminantAnalysis QuadraticDiscriminantAnalysis"),
    *_both("dummy.Dummy"),
    *_both("ensemble.AdaBoost", _FEW),
    *_both("ensemble.Bagging", _FEW),
    *_both("ensemble.RandomForest", _FEW),
    *_each("ensemble", "StackingClassifier VotingClassifier", _CLASSIFIERS),
    *_each("ensemble", "StackingRegressor VotingRegressor", _REGRESSORS),
    Case("feature_selection.SelectKBest"),
    *_each("feature_selection", "BestSubsetSelector StepwiseSelector", peer=None),
    Case("feature_selection.f_classif", {}, ("X", "labels")),
    Case("feature_selection.f_regression", {}, ("X", "y")),
    *_each("imbalance", "RandomOverSampler RandomUnderSampler", peer="imblearn"),
    Case("imbalance.SMOTE", power=2, peer="imblearn"),
    Case("imbalance.RescaledClassifier", {"estimator": _LOGISTIC}, peer=None),
    _IMPUTER,
    Case("inspection.partial_dependence", {"grid_resolution": 5}, (_RIDGE, "X", [0])),
    Case("inspection.permutation_importance", {"n_repeats": 1}, (_RIDGE, "X", "y")),
    *_each("linear_model", "LinearRegression LogisticRegression Ridge RidgeCV"),
    Case("linear_model.LogLinearRegression", peer=None),
    *_each(
        "metrics",
        "accuracy_score balanced_accuracy_score classification_report cohen_kappa_score "
        "confusion_matrix hamming_loss matthews_corrcoef precision_recall_fscore_support "
        "zero_one_loss",
        arguments=("labels", "guesses"),
    ),
    *_each(
        "metrics",
        "f1_score jaccard_score precision_score recall_score",
        {"average": "macro"},
        ("labels", "guesses"),
    ),
    *_each(
        "metrics",
        "average_precision_score brier_score_loss log_loss precision_recall_curve roc_auc_score "
        "roc_curve",
        arguments=("is_high", "chances"),
    ),
    *_each(
        "metrics",
        "explained_variance_score max_error mean_absolute_error mean_absolute_percentage_error "
        "mean_gamma_deviance mean_pinball_loss mean_poisson_deviance mean_squared_error "
        "mean_squared_log_error median_absolute_error r2_score",
        arguments=("y", "estimates"),
    ),
    Case("metrics.pairwise_distances", {}, ("X", "head")),
    Case("model_selection.GridSearchCV", {"estimator": _RIDGE, "param_grid": {"alpha": _ALPHAS}}),
    Case(
        "model_selection.RandomizedSearchCV",
        {"estimator": _RIDGE, "param_distributions": {"alpha": _ALPHAS}, "n_iter": 2},
    ),
    *_each(
        "model_selection",
        "GroupKFold GroupShuffleSplit KFold LeaveOneGroupOut RepeatedKFold RepeatedStratifiedKFold "
        "ShuffleSplit StratifiedGroupKFold StratifiedKFold StratifiedShuffleSplit TimeSeriesSplit",
        arguments=("y", "labels", "groups"),
    ),
    *_each(
        "model_selection",
        "cross_val_predict cross_val_score learning_curve",
        arguments=(_RIDGE, "X", "y"),
    ),
    Case("model_selection.train_test_split", {}, ("X", "y")),
    Case(
        "model_selection.validation_curve",
        {"param_name": "alpha", "param_range": _ALPHAS},
        (_RIDGE, "X", "y"),
    ),
    *_each(
        "multiclass",
        "OneVsOneClassifier OneVsRestClassifier OutputCodeClassifier",
        {"estimator": _LOGISTIC},
    ),
    *_each("naive_bayes", "BernoulliNB GaussianNB"),
    *_each("naive_bayes", "CategoricalNB ComplementNB MultinomialNB", cells="counts"),
    Case("naive_bayes.NaiveBayes", peer=None),
    *_both("neighbors.KNeighbors"),
    Case("neighbors.KDTree", {}, ("X",)),
    Case("neighbors.NearestNeighbors"),
    Case("pipeline.FeatureUnion", {"transformer_list": [("scale", _SCALER), ("fill", _IMPUTER)]}),
    Case("pipeline.Pipeline", {"steps": [("scale", _SCALER), ("model", _LOGISTIC)]}),
    *_each("preprocessing", "FunctionTransformer MinMaxScaler PolynomialFeatures RobustScaler"),
    *_each("preprocessing", "OneHotEncoder OrdinalEncoder", cells="counts"),
    Case("preprocessing.LabelEncoder", {}, ("labels",)),
    _SCALER,
    Case("svm.LinearSVC"),
    *_each("svm", "SVC SVR", power=2),
    *_both("tree.DecisionTree"),
    *_each("tree", "C45Classifier ID3Classifier ObliqueTreeClassifier", peer=None),
]
CASES = {case.path.partition(".")[2]: case for case in _CASES}


@cache
def inputs(n_rows: int, cells: str, form: str) -> dict[str, Any]:
    """Return a table, a positive target that is not linear in it, and what metrics compare."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, N_COLUMNS))
    estimates = np.exp((X @ np.linspace(-1, 2, N_COLUMNS) + 2 * X[:, 0] * X[:, 1]) / 10)
    y = estimates * rng.lognormal(sigma=0.1, size=n_rows)
    cuts = np.quantile(y, [0.45, 0.75])
    vectors = {
        "y": y,
        "estimates": estimates,
        "labels": np.digitize(y, cuts),
        "guesses": np.digitize(estimates, cuts),
        "is_high": y > cuts[0],
        "chances": special.expit(estimates - cuts[0]),
        "groups": rng.integers(10, size=n_rows),
    }
    if cells == "counts":
        X = np.minimum(3 * np.abs(X), 6).astype(np.int64)
    elif cells == "gaps":
        X[X > 1.5] = np.nan
    as_table, as_vector = FORMS[form]
    tables = {"X": as_table(X), "head": as_table(X[:20])}
    return tables | {name: as_vector(values) for name, values in vectors.items()}


def build(part: Any, package: str) -> Any:
    """Replace each case, at any depth of lists and tuples, with the package's estimator."""
    if isinstance(part, Case):
        parameters = {name: build(value, package) for name, value in part.parameters.items()}
        return _find(part, package)(**parameters)
    if isinstance(part, list | tuple):
        return type(part)(build(item, package) for item in part)
    return part


def function_calls(case: Case, package: str, data: dict[str, Any]) -> Calls:
    """Return the one call of a case with `arguments`. An estimator among them comes fitted."""

    def argument(given: Any) -> Any:
        if isinstance(given, Case):
            return build(given, package).fit(data["X"][:100], data["y"][:100])
        return data[given] if isinstance(given, str) else given

    subject, arguments = _find(case, package), list(map(argument, case.arguments))
    if hasattr(subject, "split"):
        return {"split": lambda: sum(1 for _ in subject().split(*arguments))}
    if hasattr(subject, "fit_transform"):
        return {"fit_transform": partial(subject().fit_transform, *arguments)}
    return {"call": partial(subject, *arguments, **case.parameters)}


def fit_calls(model: Any, data: dict[str, Any]) -> Calls:
    method = "fit_resample" if hasattr(model, "fit_resample") else "fit"
    return {method: partial(getattr(model, method), data["X"], _target(model, data))}


def use_calls(model: Any, data: dict[str, Any]) -> Calls:
    """Return the calls in which a fitted model reads rows."""
    X, y = data["X"], _target(model, data)
    methods = [name for name in _USES if hasattr(model, name)]
    if not methods and hasattr(model, "kneighbors"):
        methods = ["kneighbors"]
    return {
        name: partial(getattr(model, name), *((X, y) if name == "score" else (X,)))
        for name in methods
    }


def output_calls(model: Any, package: str, folder: Path) -> Calls:
    """Return the calls that write out a fitted model. joblib saves the peers' models."""
    save, load = joblib.dump, joblib.load
    if package == "fastml":
        save, load = resolve_name("fastml.save"), resolve_name("fastml.load")
    paths: list[Path] = []

    def save_anew() -> None:  # Replacing a file would wait for the disk.
        paths.append(folder / uuid4().hex)
        save(model, paths[-1])

    calls: Calls = {"save": save_anew, "load": lambda: load(paths[-1])}
    if hasattr(model, "get_depth"):
        for name in "export_text", "export_graphviz":
            calls[name] = partial(resolve_name(f"{package}.tree.{name}"), model, max_depth=10)
    return calls


def _find(case: Case, package: str) -> Any:
    module, name = case.path.split(".")
    if package == "imblearn":
        module = "under_sampling" if "Under" in name else "over_sampling"
    return resolve_name(f"{package}.{module}.{name}")


def _target(model: Any, data: dict[str, Any]) -> Any:
    takes_numbers = is_regressor(model) or type(model).__name__.endswith("Selector")
    return data["y" if takes_numbers else "labels"]
