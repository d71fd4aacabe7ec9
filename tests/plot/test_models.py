"""Plots of fitted models."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from fastml import plot
from fastml.compose import make_column_transformer
from fastml.inference import diagnose, ols
from fastml.linear_model import LinearRegression
from fastml.pipeline import make_pipeline
from fastml.preprocessing import StandardScaler
from fastml.svm import SVC
from fastml.tree import DecisionTreeClassifier

RNG = np.random.default_rng(0)
X = RNG.normal(size=(80, 3)) @ [[1, 0.5, 0], [0, 1, 0.5], [0, 0, 1]]
Y = X @ [1, 2, 3] + RNG.normal(size=80)
FIT = LinearRegression().fit(X, Y)


def points(ax, layer=0):
    return np.asarray(ax.collections[layer].get_offsets())


def test_each_diagnostic_shows_its_two_quantities():
    found = diagnose(FIT, X, Y)
    expected = [
        (found.fitted, Y),
        (found.fitted, found.residuals),
        (found.fitted, found.studentized),
        (stats.norm.ppf((np.arange(80) + 0.5) / 80), np.sort(found.studentized)),
        (found.leverage, found.studentized),
        (np.arange(80), found.residuals),
    ]
    for ax, pair in zip(plot.diagnostics(FIT, X, Y), expected, strict=True):
        assert_allclose(points(ax).T, pair)


def test_the_trend_follows_a_curve_that_the_fit_missed():
    x = np.linspace(-1, 1, 3_000)
    model = ols("y ~ x", frame := pd.DataFrame({"x": x, "y": x + x * x}))
    fitted, trend = plot.diagnostics(model, frame, kind="residual").lines[0].get_data()
    assert_allclose(trend, (fitted - 1 / 3) ** 2 - 1 / 3, atol=0.01)


def test_a_thinned_cloud_keeps_its_outliers_and_numbers_them():
    x = RNG.normal(size=(100_000, 1))
    y = x[:, 0] + RNG.normal(size=len(x))
    y[[5, 77_777]] += [30, -20]
    found = diagnose(LinearRegression().fit(x, y), x, y)
    ax = plot.diagnostics(found, kind="studentized")
    assert len(points(ax)) < 10_000
    assert np.isin(found.studentized[[5, 77_777]], points(ax)[:, 1]).all()
    assert [text.get_text() for text in ax.texts][:2] == ["5", "77777"]


def test_diagnostics_take_one_axes_for_each_kind():
    _, axes = pyplot.subplots(2)
    assert list(plot.diagnostics(FIT, X, Y, kind=["qq", "order"], ax=axes)) == list(axes)
    with pytest.raises(ValueError, match="needs 6 Axes"):
        plot.diagnostics(FIT, X, Y, ax=axes)
    with pytest.raises(ValueError, match="kind must be"):
        plot.diagnostics(FIT, X, Y, kind="pie")


def test_along_a_contour_the_refitted_rss_is_that_of_the_f_test():
    ax = plot.rss_contours(FIT, ["x0", "x2"])
    others, rss = np.column_stack([np.ones(80), X[:, 1]]), np.square(Y - FIT.predict(X)).sum()
    for line, level in zip(ax.lines, [0.5, 0.8, 0.95, 0.99], strict=False):
        remainders = Y[:, None] - X[:, [0, 2]] @ line.get_xydata().T
        expected = rss * (1 + 2 * stats.f.ppf(level, 2, 76) / 76)
        assert_allclose(np.linalg.lstsq(others, remainders)[1], expected)
        assert line.get_label() == f"{expected:.6g} ({level:.0%})"
    with pytest.raises(ValueError, match="terms must be two of"):
        plot.rss_contours(FIT, ["x0", "x0"])


def test_the_correlation_matrix_is_numpys():
    assert_allclose(plot.correlation(X).images[0].get_array(), np.corrcoef(X.T))


@pytest.mark.parametrize("library", [pd, pl])
def test_regions_have_the_colour_of_the_rows_in_them(library):
    frame = library.DataFrame({"across": [0, 0, 9, 9], "up": [0, 1, 0, 1]})
    pick = make_column_transformer(("passthrough", ["up", "across"]))
    model = make_pipeline(pick, DecisionTreeClassifier()).fit(frame, y := list("abcc"))
    ax = plot.decision_regions(model, frame, y, resolution=2)
    corners = ax.images[0].get_array()
    for (across, up), colour in zip(points(ax), ax.collections[0].get_facecolors(), strict=True):
        assert_allclose(corners[int(up), int(across > 0)], 0.75 + 0.25 * colour)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("across", "up")


def test_a_machine_gets_margins_and_rings_only_on_its_training_rows():
    plane, y = X[:, :2] * [1, 100], Y > 0
    model = make_pipeline(StandardScaler(), SVC(kernel="linear")).fit(plane, y)
    ax = plot.decision_regions(model, plane, y)
    for level, path in zip([-1, 0, 1], ax.collections[0].get_paths(), strict=True):
        assert_allclose(model.decision_function(path.vertices), level, atol=1e-6)
    assert_array_equal(points(ax, 2), plane[model[-1].support_])
    assert len(plot.decision_regions(model, plane[::-1], y[::-1]).collections) == 2


def test_regions_need_a_classifier_of_two_numbers():
    model = DecisionTreeClassifier().fit(
        frame := pd.DataFrame({"a": [0, 1], "b": ["x", "y"]}), [0, 1]
    )
    with pytest.raises(ValueError, match="numbers, but 'b'"):
        plot.decision_regions(model, frame)
    with pytest.raises(ValueError, match="2 columns; it has 3"):
        plot.decision_regions(model, X)
    with pytest.raises(TypeError, match="needs a classifier"):
        plot.decision_regions(FIT, X)
