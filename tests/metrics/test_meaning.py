"""What scikit-learn has no answer for: our own metrics, weights, and errors."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import exceptions
from sklearn import metrics as theirs
from sklearn.linear_model import LinearRegression, LogisticRegression

from fastml import metrics
from fastml.exceptions import UndefinedMetricWarning

rng = np.random.default_rng(0)
Y, PREDICTED = rng.integers(0, 2, (2, 90))
SCORES = (rng.integers(0, 6, 90) + 2 * Y) / 8
REGRESSION_WORDS = ("deviance", "_error", "r2", "variance")


def test_small_integers_do_not_wrap():
    y, predicted = np.array([[10, 200], [30, 100]], np.uint8)
    assert metrics.mean_squared_error(y, predicted) == 5200
    assert metrics.mean_absolute_error(y, predicted) == 60


@pytest.mark.parametrize(
    ("y", "scores", "expected"),
    [([1, 1, 0, 1, 0], [5, 4, 3, 2, 1], 2 / 3), ([1, 1, 0, 0], [2, 1, 1, 0], 0.75)],
)
def test_break_even_point(y, scores, expected):
    assert metrics.break_even_point(y, scores) == pytest.approx(expected)


@pytest.mark.parametrize("scores", [SCORES, -SCORES, Y, np.ones(90), rng.random(90) + Y / 2])
def test_the_cost_curve_is_the_lower_envelope_of_every_threshold(scores):
    false, true, _ = theirs.roc_curve(Y, scores, drop_intermediate=False)
    grid = np.linspace(0, 1, 4001)
    envelope = (np.outer(1 - grid, false) + np.outer(grid, 1 - true)).min(1)
    places, costs, thresholds, area = metrics.cost_curve(Y, scores)
    assert_allclose(np.interp(grid, places, costs), envelope, atol=1e-12)
    assert area == pytest.approx(np.trapezoid(envelope, grid), abs=1e-6)
    for place, threshold in zip((places[1:] + places[:-1]) / 2, thresholds, strict=True):
        called = scores >= threshold
        cost = place * (~called[Y == 1]).mean() + (1 - place) * called[Y == 0].mean()
        assert cost == pytest.approx(np.interp(place, places, costs))


def test_costs_go_by_true_then_predicted_label():
    cost = partial(
        metrics.cost_sensitive_error, list("aabb"), list("baab"), sample_weight=[2, 1, 1, 1]
    )
    assert cost([[0, 10], [1, 0]]) == cost({"a": {"b": 10}, "b": {"a": 1}}) == 21 / 5
    assert cost([[0, 10], [1, 0]], labels=["b", "a"]) == 12 / 5


@pytest.mark.parametrize(
    ("metric", "output"),
    [
        (partial(metrics.f1_score, average="macro"), PREDICTED),
        (metrics.confusion_matrix, PREDICTED),
        (metrics.roc_auc_score, SCORES),
        (partial(metrics.roc_auc_score, multi_class="ovo"), np.c_[1 - SCORES, SCORES]),
        (metrics.roc_curve, SCORES),
        (metrics.break_even_point, SCORES),
        (lambda *a, **k: metrics.cost_curve(*a, **k).expected_cost, SCORES),
        (metrics.log_loss, SCORES),
        (metrics.median_absolute_error, SCORES),
        (metrics.max_error, SCORES),
        (metrics.r2_score, SCORES),
    ],
)
def test_a_weight_repeats_or_removes_its_row(metric, output):
    counts = np.arange(90) % 4
    y = np.where(counts, Y, 7)
    expected = metric(y.repeat(counts), output.repeat(counts, axis=0))
    assert_allclose(metric(y, output, sample_weight=counts), expected)


@pytest.mark.parametrize(
    ("metric", "output"),
    [(metrics.f1_score, ["ham", "spam"]), (metrics.specificity_score, ["ham", "ham"])]
    + [
        (getattr(metrics, name), [0.2, 0.7])
        for name in ("roc_curve", "average_precision_score", "break_even_point", "cost_curve")
    ],
)
def test_text_labels_need_pos_label(metric, output):
    with pytest.raises(ValueError, match=r"pos_label.*'ham', 'spam'"):
        metric(["spam", "ham"], output)


@pytest.mark.parametrize(
    ("metric", "arguments", "cause"),
    [
        (metrics.accuracy_score, ([0, 1], [0, 1, 1]), "y_pred has 3 values for 2 rows"),
        (metrics.accuracy_score, ([], []), "y_true is empty"),
        (metrics.accuracy_score, (["0", "1"], [0, 1]), "Text never equals a number"),
        (metrics.accuracy_score, (["a", None], ["a", "b"]), "y_true has missing labels"),
        (metrics.accuracy_score, ([0, 1], [0.2, 0.9]), "y_pred is continuous"),
        (metrics.f1_score, ([0, 1, 2], [0, 1, 2]), "Choose average="),
        (metrics.roc_auc_score, ([0, 1], [0.5, np.nan]), r"y_score .*\(NaN\), first in row 1"),
        (metrics.roc_auc_score, ([0, 1], np.eye(2)), r"y_score\[:, 1\]"),
        (metrics.roc_auc_score, ([0, 1, 2], [1, 2, 3]), "needs a column for each"),
        (metrics.log_loss, ([0, 1], [[0.5, 0.5], [np.nan, 1]]), "y_proba .*NaN"),
        (metrics.log_loss, ([0, 1], np.eye(2)[[0, 1, 1]]), "y_proba has 3 values for 2 rows"),
        (metrics.log_loss, ([0, 1], [0.5, 1.5]), "must hold probabilities"),
        (metrics.log_loss, ([1, 1], [0.5, 0.5]), "Give labels"),
        (metrics.mean_squared_error, ([0, 1], [0, np.inf]), "y_pred holds infinity"),
        (metrics.cost_sensitive_error, ([0, 1], [1, 0], np.eye(3)), "a row and a column for each"),
        (metrics.cost_sensitive_error, ([0, 1], [1, 0], {0: {1: 2}}), r"no entry \[1\]\[0\]"),
        (metrics.auc, ([0, 2, 1], [0, 1, 1]), "neither increasing nor decreasing"),
        (metrics.get_scorer, ("mean_squared_error",), "nearest are 'neg_mean_squared_error'"),
        (metrics.get_scorer, (metrics.f1_score,), r"make_scorer\(f1_score\)"),
    ],
)
def test_errors_name_their_cause(metric, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        metric(*arguments)


@pytest.mark.parametrize(
    "category",
    [UndefinedMetricWarning, exceptions.UndefinedMetricWarning],
    ids=["ours", "theirs"],
)
@pytest.mark.parametrize(
    ("metric", "y", "output", "cause", "expected"),
    [
        (metrics.precision_score, [0, 1], [0, 0], "no row is predicted as 1", 0),
        (metrics.recall_score, [0, 0], [0, 0], "no row of y_true is 1", 0),
        (metrics.roc_auc_score, [1, 1], [0.1, 0.2], "y_true has only 1", np.nan),
        (metrics.break_even_point, [0, 0], [0.1, 0.2], "no positive row", np.nan),
        (metrics.top_k_accuracy_score, [0, 1], [0.9, 0.1], "k=2, all 2 classes", 1),
        (metrics.r2_score, [1], [1], "fewer than two rows", np.nan),
    ],
)
def test_an_undefined_metric_says_why(category, metric, y, output, cause, expected):
    with pytest.warns(category, match=cause):
        assert_allclose(metric(y, output), expected)


@pytest.mark.parametrize("name", metrics.get_scorer_names())
def test_every_named_scorer(name):
    X, w = (
        np.c_[SCORES, PREDICTED, np.arange(90) % 3],
        None if "ovo" in name or "max" in name else 1.0 + PREDICTED,
    )
    is_regression = any(word in name for word in REGRESSION_WORDS) and name != "neg_error_rate"
    y = Y + PREDICTED if "_ov" in name or name.endswith(("macro", "k_accuracy")) else Y
    y = y + 2 if "deviance" in name else y
    model = (LinearRegression() if is_regression else LogisticRegression(C=100)).fit(X, y)
    if name in theirs.get_scorer_names():
        expected = theirs.get_scorer(name)(
            model, X, y, **({} if w is None else {"sample_weight": w})
        )
    elif name.startswith("specificity"):
        average = name.partition("_")[2] or "binary"
        expected = metrics.specificity_score(y, model.predict(X), average=average, sample_weight=w)
    else:
        margins = model.decision_function(X)
        expected = {
            "neg_error_rate": model.score(X, y, w) - 1,
            "break_even_point": metrics.break_even_point(y, margins, sample_weight=w),
            "neg_expected_cost": -metrics.cost_curve(y, margins, sample_weight=w).expected_cost,
        }[name]
    assert metrics.get_scorer(name)(model, X, y, w) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["predict_proba", "decision_function"])
def test_a_scorer_takes_the_scores_of_its_positive_class(method):
    X, y = SCORES[:, None], np.array(["no", "yes"])[Y]
    model = LogisticRegression().fit(X, y)
    scorer = metrics.make_scorer(
        metrics.average_precision_score, response_method=method, pos_label="no"
    )
    assert scorer(model, X, y) == pytest.approx(theirs.average_precision_score(1 - Y, -SCORES))


def test_average_precision_refuses_both_columns_of_two_classes():
    with pytest.raises(ValueError, match=r"y_score\[:, 1\]"):
        metrics.average_precision_score([0, 1], [[0.9, 0.1], [0.2, 0.8]])


def test_brier_score_takes_the_greater_of_two_numbers_as_positive():
    assert metrics.brier_score_loss([1, 2], [0.1, 0.7]) == pytest.approx((0.1**2 + 0.3**2) / 2)
