"""Where a classifier of two columns predicts each class."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from fastml._core.canvas import MOST_POINTS, canvas, colours, label, legend, name_axes, thin_points
from fastml._core.editing import Editor
from fastml._core.interop import estimator_type, final_model, take_rows
from fastml._core.members import predict_positions
from fastml._core.parameters import Integer
from fastml._core.schema import read_table
from fastml._core.table import Table
from fastml._core.targets import encode_labels, group_rows, positions
from fastml._core.values import Array, Floats, quote

_BORDER = 0.05  # of each column's range
_MOST_RESOLUTION = 2_000


def decision_regions(
    model: Any, X: Any, y: ArrayLike | None = None, *, resolution: int = 250, ax: Axes | None = None
) -> Axes:
    """Colour the plane by the predicted class, draw the rows on it, and return the axes.

    A support vector machine of two classes also gets its margins, dashed. If X and y are its
    training rows, its support vectors are ringed.

    Parameters
    ----------
    model : fitted classifier, or a pipeline or search that ends in one
    X : array or data frame of shape (n_rows, 2)
        Two numeric columns, which set the extent.
    y : array-like of shape (n_rows,), optional
        The true classes. Without them, no rows are drawn.
    resolution : int, default=250
        The number of predictions along each axis.
    ax : matplotlib Axes, optional
        By default, those of a new figure.
    """
    Integer(2, _MOST_RESOLUTION).check("resolution", resolution)
    if estimator_type(model) != "classifier":
        raise TypeError(f"decision_regions needs a classifier; got {type(model).__name__}.")
    table = read_table(X)
    first, second = _two_numbers(table)
    xs, ys = _span(first, resolution), _span(second, resolution)
    grid = _like(X, *(axis.ravel() for axis in np.meshgrid(xs, ys)))
    classes, machine = np.asarray(model.classes_), final_model(model)
    predicted = predict_positions(model, grid, classes).reshape(resolution, resolution)
    codes = None if y is None else _class_positions(y, table.n_rows, classes)

    ax, palette = canvas(ax, 7, 5), colours(len(classes))
    extent = xs[0], xs[-1], ys[0], ys[-1]
    ax.imshow(0.75 + 0.25 * palette[predicted], origin="lower", extent=extent, aspect="auto")
    if len(classes) == 2 and type(machine).__name__.endswith("SVC"):
        margins = np.reshape(model.decision_function(grid), predicted.shape)
        ax.contour(xs, ys, margins, [-1, 0, 1], colors="k", linewidths=1, linestyles=["--", "-"])
    if codes is not None:
        rows = _thinned(first, second, codes)
        size = 16 if table.n_rows <= MOST_POINTS else 3
        ax.scatter(first[rows], second[rows], size, palette[codes[rows]], linewidths=0)
        if _was_fitted_on(machine, codes):
            rows = machine.support_[thin_points(*(v[machine.support_] for v in (first, second)))[0]]
            ax.scatter(first[rows], second[rows], 3 * size, "none", edgecolors="k", linewidths=0.6)
    keys = [Line2D([], [], color=colour, marker="o", linestyle="") for colour in palette]
    legend(ax, keys, [label(name) for name in classes], "upper right")
    name_axes(ax, *(label(column.name) for column in table.schema.columns))
    ax.set(xlim=extent[:2], ylim=extent[2:])
    return ax


def _two_numbers(table: Table) -> tuple[Floats, Floats]:
    if table.n_columns != 2:
        raise ValueError(f"decision_regions needs X to have 2 columns; it has {table.n_columns}.")
    if others := [column.name for column in table.schema.special.values()]:
        raise ValueError(f"decision_regions needs numbers, but {quote(others)} has none.")
    table.require_finite()
    return table.column(0).astype(float), table.column(1).astype(float)


def _span(values: Floats, resolution: int) -> Floats:
    low, high = np.nanmin(values), np.nanmax(values)
    border = _BORDER * (high - low or abs(high) or 1)
    return np.linspace(low - border, high + border, resolution)


def _like(X: Any, first: Floats, second: Floats) -> Any:
    """Return two columns in the container of X, since a pipeline may pick them by name."""
    if not hasattr(type(X), "columns"):
        return np.column_stack([first, second])
    editor = Editor(take_rows(X, np.zeros(len(first), np.intp)))
    editor.fill(0, first)
    editor.fill(1, second)
    return editor.X


def _class_positions(y: ArrayLike, n_rows: int, classes: Array) -> Array:
    labels, codes = encode_labels(y, n_rows)
    if (places := positions(labels, classes)).min() < 0:
        raise ValueError(f"y has {quote(labels[places < 0])}, which the model does not know.")
    return np.asarray(places[codes])


def _thinned(first: Floats, second: Floats, codes: Array) -> Array:
    """Thin each class on its own, so that a stray row shows, and mix them so that none hides."""
    by_class = group_rows(codes, codes.max() + 1)
    kept = [rows[thin_points(first[rows], second[rows])[0]] for rows in by_class]
    return np.random.default_rng(0).permutation(np.concatenate(kept))


def _was_fitted_on(machine: Any, codes: Array) -> bool:
    """Say whether this is an SVC whose support vectors, which lie in order of class, fit y."""
    if not hasattr(machine, "n_support_") or machine.shape_fit_[0] != len(codes):
        return False
    expected = np.repeat(np.arange(len(machine.n_support_)), machine.n_support_)
    return np.array_equal(codes[machine.support_], expected)
