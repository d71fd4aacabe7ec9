"""Plots of scores show the metrics' own numbers."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from fastml import plot
from fastml.ensemble import RandomForestRegressor
from fastml.inspection import permutation_importance
from fastml.model_selection import GridSearchCV
from fastml.pipeline import make_pipeline
from fastml.preprocessing import StandardScaler

RNG = np.random.default_rng(0)
Y = RNG.choice(["ham", "spam"], 200)
SCORES = {"good": (Y == "spam") + RNG.normal(size=200), "_bad": RNG.random(200).round(1)}
WEIGHTS = RNG.integers(0, 4, 200)


def captions(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def ticks(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def test_each_model_gets_its_roc_curve_and_area():
    ax = plot.roc(Y, SCORES, sample_weight=WEIGHTS)
    for (name, scores), line, caption in zip(SCORES.items(), ax.lines, captions(ax), strict=False):
        area = metrics.roc_auc_score(Y, scores, sample_weight=WEIGHTS)
        assert caption == f"{name} (AUC {area:.3f})"
        assert metrics.auc(*line.get_data()) == pytest.approx(area)
    assert len(captions(ax)) == 2


def test_precision_steps_enclose_the_average_precision_and_a_dot_marks_the_break_even_point():
    ax = plot.precision_recall(Y, SCORES["good"])
    area = metrics.average_precision_score(Y, SCORES["good"], pos_label="spam")
    even = (Y[np.argsort(-SCORES["good"])][: (Y == "spam").sum()] == "spam").mean()
    assert captions(ax) == [f"AP {area:.3f}, BEP {even:.3f}"]
    assert metrics.auc(*ax.lines[0].get_path().vertices.T) == pytest.approx(area)
    assert_allclose(ax.collections[0].get_offsets(), [[even, even]])


def test_a_cost_curve_is_the_envelope_of_the_thresholds():
    ax = plot.cost_curve([0, 1, 0, 1], [0.1, 0.3, 0.6, 0.9])
    assert_allclose(ax.lines[0].get_xydata(), [[0, 0], [0.5, 0.25], [1, 0]])
    assert captions(ax) == ["expected cost 0.125"]


def test_probabilities_of_many_classes_give_a_curve_for_each_or_for_the_one_chosen():
    y, scores = RNG.choice(list("abc"), 90), RNG.dirichlet([1] * 3, 90)
    areas = metrics.roc_auc_score(y, scores, multi_class="ovr", average=None)
    assert captions(plot.roc(y, scores)) == [
        f"{c} (AUC {a:.3f})" for c, a in zip("abc", areas, strict=True)
    ]
    assert captions(plot.roc(y, scores, pos_label="b")) == [f"AUC {areas[1]:.3f}"]
    with pytest.raises(ValueError, match="covers 1 classes, but y_true has 3"):
        plot.roc(y, scores[:, 0])


def test_both_columns_of_two_classes_give_the_curve_of_the_later():
    both = np.column_stack([-SCORES["good"], SCORES["good"]])
    assert captions(plot.roc(Y, both)) == captions(plot.roc(Y, SCORES["good"]))


def test_a_second_call_adds_to_the_legend_in_another_colour():
    ax = plot.roc(Y, {"first": SCORES["good"]})
    assert plot.roc(Y, {"second": SCORES["_bad"]}, ax=ax) is ax
    assert [caption.split()[0] for caption in captions(ax)] == ["first", "second"]
    assert len({line.get_color() for line in ax.get_legend().legend_handles}) == 2


def test_a_long_curve_is_thinned_without_changing_its_shape():
    y = RNG.random(200_000) < 0.3
    scores = y + RNG.normal(size=len(y))
    x, heights = plot.roc(y, scores).lines[0].get_data()
    assert len(x) < 5_000
    assert metrics.auc(x, heights) == pytest.approx(metrics.roc_auc_score(y, scores), abs=1e-4)


def test_the_confusion_matrix_has_true_classes_down_the_side():
    ax = plot.confusion(list("aaab"), list("abbb"), labels=["b", "a"])
    assert_array_equal(ax.images[0].get_array(), [[1, 0], [2, 1]])
    assert ticks(ax.xaxis) == ticks(ax.yaxis) == ["b", "a"]
    assert {text.get_position(): text.get_text() for text in ax.texts} == {
        (0, 0): "1",
        (0, 1): "2",
        (1, 1): "1",
    }


def test_each_flow_is_as_wide_as_its_weight_and_joins_its_two_bars():
    ax = plot.sankey(list("aab"), list("abb"), sample_weight=[5, 2, 3])
    bars = np.array([(bar.get_y(), bar.get_y() + bar.get_height()) for bar in ax.patches])
    flows = zip(ax.collections[0].get_paths(), [(0, 2, 0.5), (0, 3, 0.2), (1, 3, 0.3)], strict=True)
    for path, (source, target, share) in flows:
        for x, bar in (0, source), (1, target):
            edge = path.vertices[path.vertices[:, 0] == x, 1]
            assert np.ptp(edge) == pytest.approx(share)
            assert bars[bar, 0] - 1e-9 <= edge.min() < edge.max() <= bars[bar, 1] + 1e-9


@pytest.mark.parametrize("draw", [plot.confusion, plot.sankey])
def test_too_many_classes_are_refused_with_the_remedy(draw):
    with pytest.raises(ValueError, match=r"100,000 classes.*labels="):
        draw(np.arange(100_000), np.arange(100_000))


@pytest.mark.parametrize(
    ("values", "scale", "x"),
    [
        ([3, 1, 2], "linear", [1, 2, 3]),
        ([1, 0.01, 100], "log", [0.01, 1, 100]),
        ([50, 1, 100], "linear", [1, 50, 100]),
    ],
)
def test_a_validation_curve_joins_the_means_in_order(values, scale, x):
    ax = plot.validation_curve(values, np.ones((3, 2)), np.outer(values, [1, 3]))
    assert ax.get_xscale() == scale
    assert_allclose(ax.lines[1].get_xydata(), np.outer(x, [1, 2]))


def test_values_that_are_not_all_numbers_are_spaced_evenly():
    ax = plot.validation_curve([2, 9, None], np.ones((3, 2)), np.zeros((3, 2)))
    assert ticks(ax.xaxis) == ["2", "9", "None"]
    with pytest.raises(ValueError, match="test_scores needs a row for each of 2"):
        plot.learning_curve([10, 20], np.ones((2, 5)), np.ones((5, 2)))


def test_importances_are_named_and_sorted():
    X = pd.DataFrame(RNG.random((100, 3)), columns=["none", "much", "some"])
    y = 9 * X["much"] + 3 * X["some"]
    model = make_pipeline(StandardScaler(), RandomForestRegressor(10, random_state=0)).fit(X, y)
    shuffled = permutation_importance(model, X, y, random_state=0)
    assert ticks(plot.importances(model).yaxis) == ["much", "some", "none"]
    search = GridSearchCV(model, {}, cv=2).fit(X, y)
    assert ticks(plot.importances(search).yaxis) == ["much", "some", "none"]
    assert ticks(plot.importances(shuffled, ["a", "b", "c"]).yaxis) == ["b", "c", "a"]
    ax = plot.importances(shuffled, top=2)
    assert ticks(ax.yaxis) == ["much", "some"]
    assert_allclose([bar.get_width() for bar in ax.patches], shuffled.importances_mean[1:])


def test_a_refused_call_leaves_no_figure():
    with pytest.raises(ValueError, match="one class"):
        plot.roc([1, 1], [0.2, 0.3])
    with pytest.raises(TypeError, match="ax must be"):
        plot.roc(Y, SCORES, ax="left")
    assert not pyplot.get_fignums()
