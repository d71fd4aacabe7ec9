"""Write the current format's sample files: `python tests/files/samples.py`.

Files that exist are left alone. Once released, they are what later releases must still open.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.stats

import fastml
from fastml import (
    compose,
    discriminant_analysis,
    dummy,
    ensemble,
    feature_selection,
    imbalance,
    impute,
    inference,
    linear_model,
    model_selection,
    multiclass,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
    tree,
)
from fastml._files.archive import FORMAT_VERSION
from fastml.pipeline import make_pipeline

METHODS = ("predict", "predict_proba", "decision_function")


def table(n_rows, start):
    """Return rows from a formula, since a random stream may differ in a later NumPy."""
    index = np.arange(start, start + n_rows)
    return pd.DataFrame(
        {
            "length": 1 + index * 37 % 101 / 10.3,
            "width": index * 53 % 89 / 7.1,
            "colour": np.array(["red", "grün", "blue", None])[index * index // 3 % 4],
            "day": np.datetime64("2020-01-01", "us") + (index * 29 % 97).astype("m8[D]"),
        }
    )


def outputs(model):
    """Return all that a model says of some new rows."""
    rows = table(8, 1000)
    found = {name: getattr(model, name)(rows) for name in METHODS if hasattr(model, name)}
    if hasattr(model, "summary") and getattr(model, "C", np.inf) == np.inf:
        found["std_err"] = model.summary().std_err
    if getattr(model, "quantiles", False):
        found["quantiles"] = model.predict_quantiles(rows, [0.1, 0.9])
    return {name: np.asarray(values).tolist() for name, values in found.items()}


def fitted_models():
    X = table(90, 0)
    noise = np.arange(90) * 61 % 83 / 9
    amount = X["length"] + X["width"] + 4 * (X["colour"] == "red") + noise
    label = np.array(["low", "middle", "top"])[np.digitize(amount, [14, 20])]
    small_tree, logistic = tree.DecisionTreeClassifier(max_depth=3), linear_model.LogisticRegression
    parts = [("tree", small_tree), ("logistic", logistic())]
    prepare = compose.make_column_transformer(
        (preprocessing.OneHotEncoder(sparse_output=False), ["colour"]),
        (preprocessing.FunctionTransformer(np.log), ["length"]),
        (preprocessing.PolynomialFeatures(), ["width"]),
    )
    classifiers = {
        "tree": tree.DecisionTreeClassifier(min_samples_leaf=3),
        "c45": tree.C45Classifier(),
        "oblique": tree.ObliqueTreeClassifier(max_depth=3),
        "forest": ensemble.RandomForestClassifier(3, max_depth=4, oob_score=False),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=3),
        "bagging": ensemble.BaggingClassifier(logistic(), 2, max_features=3),
        "voting": ensemble.VotingClassifier(parts, voting="soft"),
        "stacking": ensemble.StackingClassifier(parts),
        "neighbours": neighbors.KNeighborsClassifier(weights="distance"),
        "svc": svm.SVC(probability=True),
        "linear-svc": svm.LinearSVC(),
        "logistic": logistic(C=np.inf),
        "lda": discriminant_analysis.LinearDiscriminantAnalysis(),
        "qda": discriminant_analysis.QuadraticDiscriminantAnalysis(reg_param=0.1),
        "naive-bayes": naive_bayes.NaiveBayes(),
        "counts": make_pipeline(prepare, naive_bayes.MultinomialNB()),
        "one-vs-one": multiclass.OneVsOneClassifier(logistic()),
        "one-vs-rest": multiclass.OneVsRestClassifier(logistic()),
        "output-code": multiclass.OutputCodeClassifier(logistic()),
        "imbalance": make_pipeline(imbalance.SMOTE(), imbalance.RescaledClassifier(small_tree)),
        "dummy": dummy.DummyClassifier(),
        "search": model_selection.RandomizedSearchCV(
            logistic(),
            {"C": scipy.stats.loguniform(0.1, 10)},
            n_iter=2,
            scoring="f1_macro",
            cv=model_selection.StratifiedKFold(2),
        ),
    }
    regressors = {
        "quantile-forest": ensemble.RandomForestRegressor(2, max_depth=3, quantiles=True),
        "svr": svm.SVR(),
        "least-squares": linear_model.LinearRegression(),
        "ridge": linear_model.RidgeCV(),
        "target": compose.TransformedTargetRegressor(func=np.log, inverse_func=np.exp),
        "pipeline": make_pipeline(
            impute.SimpleImputer(add_indicator=True),
            preprocessing.StandardScaler(),
            feature_selection.StepwiseSelector(),
            neighbors.KNeighborsRegressor(weights="distance"),
        ),
    }
    for models, y in (classifiers, label), (regressors, amount):
        yield from ((name, model.fit(X, y)) for name, model in models.items())
    halves = model_selection.check_cv([(np.arange(45), np.arange(45, 90))])
    for name, scoring in ("grid", None), ("cost-grid", "neg_expected_cost"):
        search = model_selection.GridSearchCV(logistic(), {"C": [1, 2]}, scoring=scoring, cv=halves)
        yield name, search.fit(X, label == "top")
    frame = X.assign(amount=amount, top=label == "top")
    yield "ols", inference.ols("amount ~ np.log(length) * width + poly(width, 2):length", frame)
    yield "splines", inference.ols("amount ~ bs(length, df=4) + cr(width, df=3) - 1", frame)
    yield "logit", inference.logit("top ~ scale(length) + I(width ** 2) + C(length > 5)", frame)


if __name__ == "__main__":
    folder = Path(__file__).with_name(f"version_{FORMAT_VERSION}")
    folder.mkdir(exist_ok=True)
    for name, model in fitted_models():
        if not (path := folder / f"{name}.fastml").exists():
            fastml.save(model, path)
            path.with_suffix(".json").write_text(json.dumps(outputs(model)) + "\n")
