"""Scores along a parameter or along the number of rows, and the importance of columns."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from fastml._core.canvas import canvas, label, legend, name_axes, name_ticks
from fastml._core.interop import final_model
from fastml._core.parameters import Choice, Integer
from fastml._core.values import Floats

# Values that span this ratio, and are nearer to even on a logarithmic axis, get one.
_LOGARITHMIC_RANGE = 30


def validation_curve(
    param_range: Sequence[Any],
    train_scores: ArrayLike,
    test_scores: ArrayLike,
    *,
    param_name: str = "Parameter",
    score_name: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """Draw training and validation scores along a parameter, and return the axes.

    Parameters
    ----------
    param_range : sequence
        The parameter's values. Unless all are numbers, they are spaced evenly.
    train_scores, test_scores : array-like of shape (n_values, n_splits)
        From `fastml.model_selection.validation_curve`. A band spans one standard deviation.
    param_name, score_name : str
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    """
    values = list(param_range)
    curves = {"Training": _by_split(train_scores, "train_scores", len(values))}
    curves["Validation"] = _by_split(test_scores, "test_scores", len(values))
    ax = canvas(ax)
    if all(isinstance(v, Real) and not isinstance(v, bool) and math.isfinite(v) for v in values):
        x = np.array(values, float)
        ax.set_xscale("log" if _is_geometric(np.sort(x)) else "linear")
    else:
        x = np.arange(len(values), dtype=float)
        name_ticks(ax.xaxis, values)
    order, lines = x.argsort(), []
    for scores in curves.values():
        mean, deviation = scores.mean(1)[order], scores.std(1)[order]
        lines += ax.plot(x[order], mean, marker="o", markersize=4)
        colour = lines[-1].get_color()
        ax.fill_between(x[order], mean - deviation, mean + deviation, fc=colour, alpha=0.2)
    name_axes(ax, param_name, score_name)
    legend(ax, lines, list(curves), "best")
    return ax


def learning_curve(
    train_sizes: Sequence[int],
    train_scores: ArrayLike,
    test_scores: ArrayLike,
    *,
    score_name: str = "Score",
    ax: Axes | None = None,
) -> Axes:
    """Draw what `fastml.model_selection.learning_curve` returns, as `validation_curve` does."""
    names = {"param_name": "Training rows", "score_name": score_name}
    return validation_curve(train_sizes, train_scores, test_scores, **names, ax=ax)


def importances(
    values: Any, names: Sequence[Any] | None = None, *, top: int | None = 25, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each column, the most important first, and return the axes.

    Parameters
    ----------
    values : fitted model, result of `permutation_importance`, or array-like of shape (n_columns,)
        A model, or a pipeline or search that ends in one, gives its `feature_importances_`.
        Permutations get a line of one standard deviation.
    names : sequence, optional
        The columns' names, such as `X.columns`. By default, those that came with the values.
    top : int or None, default=25
        The most columns to show.
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    """
    (Integer(1) | Choice(None)).check("top", top)
    deviations = None
    if hasattr(values, "fit"):
        model = final_model(values)
        names = getattr(model, "feature_names_in_", None) if names is None else names
        values = model.feature_importances_
    elif isinstance(values, Mapping):
        names = values.get("feature_names") if names is None else names
        values, deviations = values["importances_mean"], values["importances_std"]
    sizes = np.asarray(values, float)
    names = [f"x{index}" for index in range(sizes.size)] if names is None else list(names)
    if not names or sizes.shape != (len(names),):
        raise ValueError(f"There are {len(names)} names for importances of shape {sizes.shape}.")

    shown = np.argsort(-sizes, kind="stable")[:top]
    ax = canvas(ax, 6.4, min(1.2 + 0.25 * len(shown), 40))
    ax.barh(range(len(shown)), sizes[shown], xerr=None if deviations is None else deviations[shown])
    name_ticks(ax.yaxis, (label(names[index]) for index in shown))
    ax.set_ylim(len(shown) - 0.4, -0.6)
    caption = "Importance" if deviations is None else "Fall in score when shuffled"
    ax.set_xlabel(caption + (f" (top {top} of {len(sizes):,})" if len(shown) < len(sizes) else ""))
    return ax


def _by_split(scores: ArrayLike, name: str, n_values: int) -> Floats:
    table = np.asarray(scores, float)
    if not n_values or table.shape[:1] != (n_values,):
        raise ValueError(f"{name} needs a row for each of {n_values} values; got {table.shape}.")
    return table.reshape(n_values, -1)


def _is_geometric(rising: Floats) -> bool:
    if not 0 < _LOGARITHMIC_RANGE * rising[0] <= rising[-1]:
        return False
    middle, ends = np.median(rising), rising[[0, -1]]
    return bool(abs(middle - np.sqrt(ends.prod())) < abs(middle - ends.mean()))
