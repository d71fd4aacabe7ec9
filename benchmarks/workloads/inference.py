"""Formulas, diagnostics and selection. The score is a figure on which all contenders agree."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.workload import OURS, REFERENCE, Trial, Workload

STATSMODELS = "statsmodels"
NUMBERS = [f"x{j}" for j in range(10)]
TERMS = f"{' + '.join(NUMBERS)} + town * kind + x0:x1 + x2:kind + I(x3**2) + np.log(size)"

Run = Callable[[], float]


def study(n_rows: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(n_rows, len(NUMBERS))), columns=NUMBERS)
    frame["town"] = rng.choice(list("abcdefgh"), n_rows)
    frame["kind"] = rng.choice(["flat", "house", "plot"], n_rows)
    frame["size"] = rng.lognormal(size=n_rows)
    frame["y"] = frame.x0 - frame.x1 / 2 + (frame.town == "b") + rng.normal(size=n_rows)
    return frame.assign(sold=(frame.y > 0).astype(int))


def correlated(n_rows: int, n_columns: int) -> tuple[np.ndarray, np.ndarray]:
    """Neighbouring columns are correlated, and every third one matters."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, n_columns))
    X[:, 1:] += X[:, :-1] / 2
    return X, X[:, ::3] @ rng.uniform(0.2, 1, len(X[0, ::3])) + rng.normal(size=n_rows)


def fitted(who: str, kind: str, frame: pd.DataFrame) -> Any:
    formula = f"{'y' if kind == 'ols' else 'sold'} ~ {TERMS}"
    if who == OURS:
        return getattr(import_module("fastml.inference"), kind)(formula, frame)
    return getattr(import_module("statsmodels.formula.api"), kind)(formula, frame).fit(disp=0)


def summarising(kind: str, who: str, frame: pd.DataFrame) -> Run:
    def run() -> float:
        model = fitted(who, kind, frame)
        return float(sum(model.summary().std_err if who == OURS else model.bse))

    return run


def predicting(n_rows: int | None, who: str, frame: pd.DataFrame) -> Run:
    model, rows = fitted(who, "ols", frame), frame[:n_rows]
    return lambda: float(model.predict(rows).mean())


def testing_terms(who: str, frame: pd.DataFrame) -> Run:
    model = fitted(who, "ols", frame)
    if who == OURS:
        return lambda: float(import_module("fastml.inference").anova(model).statistic.max())
    return lambda: float(import_module("statsmodels.api").stats.anova_lm(model, typ=2).F.max())


def diagnosing(who: str, frame: pd.DataFrame) -> Run:
    """statsmodels studentises externally by a refit for each row, so it is spared that."""
    model = fitted(who, "ols", frame)
    if who == OURS:
        diagnose = import_module("fastml.inference").diagnose
        return lambda: float(diagnose(model, frame).cooks_distance.max())
    stats = import_module("statsmodels.stats.api")

    def run() -> float:
        stats.durbin_watson(model.resid)
        stats.het_breuschpagan(model.resid, model.model.exog)
        return float(model.get_influence().cooks_distance[0].max())

    return run


def inflating(who: str, X: np.ndarray, y: np.ndarray) -> Run:
    if who == OURS:
        return lambda: max(import_module("fastml.inference").vif(X).values())
    vif = import_module("statsmodels.stats.outliers_influence").variance_inflation_factor
    columns = np.column_stack([X, np.ones(len(X))])
    return lambda: max(vif(columns, j) for j in range(X.shape[1]))


def correlating(who: str, X: np.ndarray, y: np.ndarray) -> Run:
    if who == OURS:
        return lambda: float(import_module("fastml.inference").correlation(X).matrix.mean())
    return lambda: float(np.corrcoef(X, rowvar=False).mean())


def scoring(name: str, who: str, X: np.ndarray, y: np.ndarray) -> Run:
    test = getattr(
        import_module(f"{'fastml' if who == OURS else 'sklearn'}.feature_selection"), name
    )
    target = y if name == "f_regression" else np.digitize(y, [-1, 1])
    return lambda: float(np.log(test(X, target)[0].max()))


def selecting(direction: str, who: str, X: np.ndarray, y: np.ndarray) -> Run:
    """scikit-learn refits for each candidate. It gets the training rows as its one fold."""
    size = len(X[0, ::3])
    if who == REFERENCE:
        selector = import_module("sklearn.feature_selection").SequentialFeatureSelector(
            import_module("sklearn.linear_model").LinearRegression(),
            n_features_to_select=size,
            direction=direction,
            cv=[(np.arange(len(y)),) * 2],
        )
    elif direction == "best":
        selector = import_module("fastml.feature_selection").BestSubsetSelector()
    else:
        selector = import_module("fastml.feature_selection").StepwiseSelector(
            direction, n_features_to_select=size
        )
    return lambda: float(selector.fit(X, y).get_support()[::3].mean())


def on_frame(name: str, job: Callable[..., Run], n_rows: int, target: float = 2) -> Workload:
    def trial(who: str) -> Trial:
        frame = study(n_rows)
        return Trial(job(who, frame), float, frame.size)

    return Workload(name, {who: partial(trial, who) for who in (OURS, STATSMODELS)}, target)


def on_array(name: str, job: Callable[..., Run], shape: tuple[int, int], *peers: str) -> Workload:
    def trial(who: str) -> Trial:
        X, y = correlated(*shape)
        return Trial(job(who, X, y), float, X.size)

    return Workload(
        name, {who: partial(trial, who) for who in (OURS, *peers)}, 2 if peers else None
    )


MAIN = [
    on_frame("formula-ols-200k-rows", partial(summarising, "ols"), 200_000),
    on_frame("formula-logit-200k-rows", partial(summarising, "logit"), 200_000),
    on_frame("diagnose-200k-rows", diagnosing, 200_000),
    on_array("f-regression-1m-rows", partial(scoring, "f_regression"), (1_000_000, 50), REFERENCE),
    on_array("stepwise-forward", partial(selecting, "forward"), (10_000, 30), REFERENCE),
]
EXTRA = [
    on_frame("formula-ols-300-rows", partial(summarising, "ols"), 300),
    on_frame("formula-logit-1k-rows", partial(summarising, "logit"), 1000),
    on_frame("formula-predict-200k-rows", partial(predicting, None), 200_000),
    on_frame("formula-predict-1-row", partial(predicting, 1), 1000),
    on_frame("anova-terms", testing_terms, 1000),
    on_frame("diagnose-300-rows", diagnosing, 300, 1),
    on_array("vif", inflating, (20_000, 30), STATSMODELS),
    on_array("correlation-1m-rows", correlating, (1_000_000, 50), "numpy"),
    on_array("f-regression-wide", partial(scoring, "f_regression"), (500, 20_000), REFERENCE),
    on_array("f-regression-100-rows", partial(scoring, "f_regression"), (100, 10), REFERENCE),
    on_array("f-classif-1m-rows", partial(scoring, "f_classif"), (1_000_000, 50), REFERENCE),
    on_array("stepwise-backward", partial(selecting, "backward"), (2000, 30), REFERENCE),
    on_array("stepwise-forward-600-columns", partial(selecting, "forward"), (5000, 600)),
    on_array("stepwise-backward-600-columns", partial(selecting, "backward"), (5000, 600)),
    on_array("best-subset-60-columns", partial(selecting, "best"), (1000, 60)),
]
LARGE: list[Workload] = []
