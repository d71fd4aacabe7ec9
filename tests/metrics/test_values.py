"""Metrics equal scikit-learn's on inputs with ties and weights."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics as theirs

from fastml import metrics as ours

AVERAGES = ["micro", "macro", "weighted", None]
RATES = ["precision_score", "recall_score", "f1_score", "jaccard_score"]
NAMES = np.array(["ant", "bee", "cat", "dog"])


@pytest.fixture(params=[(0, 37, False), (1, 300, True), (2, 2100, False), (3, 2100, True)])
def draw(request):
    seed, n_rows, weighted = request.param
    rng = np.random.default_rng(seed)
    return rng, n_rows, rng.integers(1, 9, n_rows) / 4 if weighted else None


def assert_same(name, *arguments, **options):
    found, expected = (getattr(m, name)(*arguments, **options) for m in (ours, theirs))
    pairs = zip(found, expected, strict=True) if isinstance(found, tuple) else [(found, expected)]
    for part, expected_part in pairs:
        assert np.shape(part) == np.shape(expected_part), name
        assert_allclose(part, expected_part, rtol=1e-11, atol=1e-14, err_msg=f"{name} {options}")


@pytest.mark.parametrize(
    "relabel",
    [lambda y: y, lambda y: y - 1, lambda y: 15 * y + 1, lambda y: y * 1.0, NAMES.take],
    ids=["small", "negative", "large", "floats", "text"],
)
def test_metrics_of_many_labels(draw, relabel):
    rng, n_rows, w = draw
    y, predicted = relabel(rng.integers(0, 4, (2, n_rows)))
    some = relabel(np.array([2, 0]))
    for name in "accuracy_score", "zero_one_loss":
        assert_same(name, y, predicted, sample_weight=w)
        assert_same(name, y, predicted, sample_weight=w, normalize=False)
    for normalize in "true", "pred", "all", None:
        assert_same("confusion_matrix", y, predicted, sample_weight=w, normalize=normalize)
    assert_same("confusion_matrix", y, predicted, sample_weight=w, labels=some)
    assert_same("balanced_accuracy_score", y, predicted, sample_weight=w, adjusted=True)
    assert_same("hamming_loss", y, predicted, sample_weight=w)
    assert_same("matthews_corrcoef", y, predicted, sample_weight=w)
    for weights in "linear", "quadratic", None:
        assert_same("cohen_kappa_score", y, predicted, sample_weight=w, weights=weights)
    assert_same("precision_recall_fscore_support", y, predicted, sample_weight=w, beta=0.5)
    for name, average in zip(RATES, rng.permutation(AVERAGES), strict=True):
        assert_same(name, y, predicted, sample_weight=w, average=average)
        assert_same(name, y, predicted, sample_weight=w, average=average, labels=some)


@pytest.mark.filterwarnings("ignore:The number of unique classes")
@pytest.mark.parametrize("n_classes", [31, 32, 255, 700])
def test_any_number_of_classes(draw, n_classes):
    rng, n_rows, w = draw
    y, predicted = rng.integers(0, n_classes, (2, n_rows))
    predicted[::2] = y[::2]
    for zero_division in 0, 1, np.nan:
        options = {"average": "macro", "zero_division": zero_division, "sample_weight": w}
        assert_same("precision_score", y, predicted, **options)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: y.astype(bool),
        lambda y: y.astype(">i4"),
        lambda y: y.astype(np.uint8),
        lambda y: y.repeat(2)[::2],
        lambda y: y.tolist(),
        lambda y: pd.Series(y, dtype="category"),
        lambda y: pd.Series(y, dtype="Int64"),
        pl.Series,
    ],
    ids=["bool", "big-endian", "uint8", "strided", "list", "category", "nullable", "polars"],
)
def test_labels_in_any_container(convert):
    y, predicted = np.random.default_rng(0).integers(0, 2, (2, 80))
    for name in "f1_score", "roc_auc_score":
        expected = getattr(theirs, name)(y, predicted)
        assert getattr(ours, name)(convert(y), convert(predicted)) == pytest.approx(expected)
        assert getattr(ours, name)(convert(y), predicted) == pytest.approx(expected)


def test_long_inputs_are_summed_over_blocks():
    rng = np.random.default_rng(0)
    y, predicted, w = rng.integers(0, 3, (3, 1_100_000))
    expected = np.bincount(3 * y + predicted, w).reshape(3, 3)
    assert (ours.confusion_matrix(y, predicted, sample_weight=w) == expected).all()


def test_rates_of_two_labels(draw):
    rng, n_rows, w = draw
    y, predicted = NAMES[rng.integers(0, 2, (2, n_rows))]
    for name in RATES:
        assert_same(name, y, predicted, sample_weight=w, pos_label="ant")
    for beta in 0, 0.3, 2, np.inf:
        assert_same("fbeta_score", y, predicted, sample_weight=w, pos_label="bee", beta=beta)
    found = ours.specificity_score(y, predicted, pos_label="ant", sample_weight=w)
    assert found == pytest.approx(
        theirs.recall_score(y, predicted, pos_label="bee", sample_weight=w)
    )


def test_specificity_of_many_labels(draw):
    rng, n_rows, w = draw
    y, predicted = rng.integers(0, 4, (2, n_rows))
    true, false = theirs.multilabel_confusion_matrix(y, predicted, sample_weight=w)[:, 0].T
    found = ours.specificity_score(y, predicted, average=None, sample_weight=w)
    assert_allclose(found, true / (true + false))
    found = ours.specificity_score(y, predicted, average="micro", sample_weight=w)
    assert_allclose(found, true.sum() / (true + false).sum())


@pytest.mark.parametrize("labels", [None, ["cat", "ant"]])
def test_the_report(draw, labels):
    rng, n_rows, w = draw
    y, predicted = NAMES[rng.integers(0, 4, (2, n_rows))]
    options = {"labels": labels, "sample_weight": w, "digits": 3}
    found, expected = (m.classification_report(y, predicted, **options) for m in (ours, theirs))
    assert found == expected
    found, expected = (
        m.classification_report(y, predicted, output_dict=True, **options) for m in (ours, theirs)
    )
    assert found == {name: pytest.approx(row) for name, row in expected.items()}


@pytest.mark.parametrize("n_values", [1, 2, 10, 10**9])
def test_curves_and_areas_under_ties(draw, n_values):
    rng, n_rows, w = draw
    y, scores = rng.random(n_rows) < 0.3, rng.integers(0, n_values, n_rows) - 3.0
    for drop in True, False:
        assert_same("roc_curve", y, scores, sample_weight=w, drop_intermediate=drop)
        assert_same("precision_recall_curve", y, scores, sample_weight=w, drop_intermediate=drop)
    for max_fpr in None, 0.25, 1:
        assert_same("roc_auc_score", y, scores, sample_weight=w, max_fpr=max_fpr)
    assert_same("roc_auc_score", NAMES[y.astype(int)], scores, sample_weight=w)
    assert_same("average_precision_score", y, scores, sample_weight=w)
    precision, recall, _ = ours.precision_recall_curve(y, scores)
    assert_same("auc", recall, precision)


def test_metrics_of_probabilities(draw):
    rng, n_rows, w = draw
    y, shares = NAMES[rng.integers(0, 4, n_rows)], rng.multinomial(8, [0.25] * 4, n_rows) / 8
    for average in AVERAGES:
        assert_same("roc_auc_score", y, shares, multi_class="ovr", average=average, sample_weight=w)
        assert_same("average_precision_score", y, shares, average=average, sample_weight=w)
    for average in "macro", "weighted":
        assert_same("roc_auc_score", y, shares, multi_class="ovo", average=average)
    for name in "log_loss", "brier_score_loss":
        assert_same(name, y, shares, sample_weight=w)
        assert_same(name, y == "ant", shares[:, 0], sample_weight=w)
        assert_same(name, np.where(y == "bee", "cat", y), shares, labels=NAMES)
    assert_same("log_loss", y, shares, sample_weight=w, normalize=False)


@pytest.mark.parametrize("multioutput", ["uniform_average", "raw_values", [1, 3]])
def test_regression_metrics(draw, multioutput):
    rng, n_rows, w = draw
    y, predicted = rng.integers(-5, 20, (2, n_rows, 2)) / 4
    for name in (
        "mean_squared_error",
        "root_mean_squared_error",
        "mean_absolute_error",
        "median_absolute_error",
        "mean_absolute_percentage_error",
        "r2_score",
        "explained_variance_score",
    ):
        assert_same(name, y, predicted, sample_weight=w, multioutput=multioutput)
        assert_same(name, y[:, :1], predicted[:, 0], sample_weight=w)
    assert_same("r2_score", y, predicted, sample_weight=w, multioutput="variance_weighted")
    assert_same("max_error", y[:, 0], predicted[:, 0])


@pytest.mark.parametrize("n_threads", [1, 2, 7])
def test_roc_auc_on_any_number_of_threads(monkeypatch, n_threads):
    monkeypatch.setenv("FASTML_NUM_THREADS", str(n_threads))
    y = np.arange(90_001) < 900
    assert_same("roc_auc_score", y, np.random.default_rng(0).integers(0, 500, len(y)) + 9 * y)


@pytest.mark.parametrize("name", ["mean_squared_log_error", "root_mean_squared_log_error"])
def test_logarithmic_errors_are_scikit_learns_and_need_values_above_minus_one(name):
    metric, oracle = getattr(ours, name), getattr(theirs, name)
    truth, predicted, weights = np.random.default_rng(0).random((3, 50)) * 9
    expected = oracle(truth, predicted, sample_weight=weights)
    found = metric([*truth, -5], [*predicted, 0], sample_weight=[*weights, 0])
    assert found == pytest.approx(expected)
    with pytest.raises(ValueError, match="above -1, but y_pred has -1"):
        metric([1, 2], [1, -1])


@pytest.mark.parametrize("alpha", [0, 0.05, 0.5, 1])
def test_pinball_loss(draw, alpha):
    rng, n_rows, w = draw
    assert_same("mean_pinball_loss", *rng.normal(size=(2, n_rows, 2)), alpha=alpha, sample_weight=w)


@pytest.mark.parametrize("k", [1, 2, 3])
def test_top_k_accuracy_with_ties(draw, k):
    rng, n_rows, w = draw
    y, scores = NAMES[rng.integers(0, 4, n_rows)], rng.integers(0, 4, (n_rows, 5)) / 4
    assert_same("top_k_accuracy_score", y, scores[:, :4], k=k, sample_weight=w)
    options = {"labels": [*NAMES, "elk"], "normalize": False, "sample_weight": w}
    assert_same("top_k_accuracy_score", y, scores, k=k, **options)
    for column in scores[:, 0], scores[:, 0] - 0.25:
        assert_same("top_k_accuracy_score", y > "bee", column, k=1, sample_weight=w)


@pytest.mark.parametrize("power", [-1, 0, 1, 1.5, 2, 3])
def test_deviances(draw, power):
    rng, n_rows, w = draw
    y, predicted = rng.poisson(2, n_rows) + (power >= 2) - (power <= 0), rng.gamma(3, size=n_rows)
    assert_same("mean_tweedie_deviance", y, predicted, sample_weight=w, power=power)
    if name := {1: "mean_poisson_deviance", 2: "mean_gamma_deviance"}.get(power):
        assert_same(name, np.tile(y, 20), np.tile(predicted, 20))


@pytest.mark.parametrize(
    ("y", "predicted", "power", "cause"),
    [(1, 0, 1, "y_pred above 0"), (-1, 1, 1, "0 or more"), (0, 1, 2, "y_true above 0")],
)
def test_a_deviance_refuses_values_outside_its_range_unless_absent(y, predicted, power, cause):
    deviance = partial(ours.mean_tweedie_deviance, [2, y], [2, predicted], power=power)
    assert deviance(sample_weight=[1, 0]) == 0
    with pytest.raises(ValueError, match=cause):
        deviance()


def test_corners_that_scripts_reach():
    assert_same("explained_variance_score", [1.0], [3.0])
    assert ours.log_loss(y_true=[0, 1], y_pred=[0.5, 0.5]) == pytest.approx(np.log(2))
    with pytest.raises(TypeError, match="once"):
        ours.log_loss([0, 1], [0.5, 0.5], y_pred=[0.5, 0.5])
    assert ours.confusion_matrix([0, 0], [0, 0], sample_weight=[2**62] * 2).item() == 2.0**63
