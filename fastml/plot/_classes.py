"""True against predicted classes, as a matrix and as flows."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from numpy.typing import ArrayLike

from fastml._core.canvas import PLAIN, canvas, colours, label, name_axes
from fastml._core.values import Array, Floats
from fastml.metrics import confusion_matrix
from fastml.metrics._inputs import read_labels, read_pairs
from fastml.plot._matrix import MOST_NAMES, draw_matrix

# The share of a Sankey diagram's height that lies between its bars, and the width of a bar.
_GAPS = 0.2
_BAR = 0.03


def confusion(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    normalize: str | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the confusion matrix, and return the axes.

    The parameters are those of `fastml.metrics.confusion_matrix`. `ax` is by default a new figure.
    """
    classes, matrix = _tabulate(y_true, y_pred, labels, sample_weight, normalize)
    write = "{:,}".format if matrix.dtype.kind == "i" else _short
    ax = draw_matrix(ax, matrix, classes, lambda value: write(value) if value else "", "Blues", 0)
    name_axes(ax, "Predicted class", "True class")
    return ax


def sankey(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    *,
    labels: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw flows from the true classes to the predicted ones, and return the axes.

    A flow has its true class's colour, and errors are the stronger. See `confusion`.
    """
    classes, matrix = _tabulate(y_true, y_pred, labels, sample_weight, None)
    if not matrix.any():
        raise ValueError("No row is both of one of the labels and predicted as one of them.")
    ax = canvas(ax, 8, float(np.clip(0.3 * len(classes), 4.5, 20)))
    shares, palette = matrix / matrix.sum(), colours(len(classes))
    sources, targets = _bar_tops(shares.sum(1)), _bar_tops(shares.sum(0))
    true, predicted = np.nonzero(shares)
    widths = shares[true, predicted]
    starts = sources[true] + shares.cumsum(1)[true, predicted] - widths
    ends = targets[predicted] + shares.cumsum(0)[true, predicted] - widths
    faces = palette[true]
    faces[:, 3] = np.where(true == predicted, 0.25, 0.75)
    ax.add_collection(
        PolyCollection(_ribbons(starts, ends, widths), facecolors=faces, linewidths=0)
    )

    for x, tops, totals, side in (0, sources, matrix.sum(1), -1), (1, targets, matrix.sum(0), 1):
        heights = totals / matrix.sum()
        ax.bar(x + side * _BAR / 2, heights, _BAR, tops, color=palette)
        for name, total, middle in zip(classes, totals, tops + heights / 2, strict=True):
            text, align = f"{label(name)}  {total:,.10g}", "right" if side < 0 else "left"
            ax.text(x + 1.5 * side * _BAR, middle, text, ha=align, va="center", size=8, **PLAIN)
    ax.set(xlim=(-_BAR, 1 + _BAR), ylim=(1.01 + _GAPS, -0.01), yticks=[], frame_on=False)
    ax.set_xticks([0, 1], ["True", "Predicted"])
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    return ax


def _tabulate(
    y_true: ArrayLike,
    y_pred: ArrayLike,
    labels: ArrayLike | None,
    weights: ArrayLike | None,
    normalize: str | None,
) -> tuple[Array, Array]:
    classes = read_pairs(y_true, y_pred, weights).classes if labels is None else read_labels(labels)
    if len(classes) > MOST_NAMES:
        raise ValueError(
            f"There are {len(classes):,} classes, but a plot has room for {MOST_NAMES}. "
            "Choose some with labels=."
        )
    options = {"labels": labels, "sample_weight": weights, "normalize": normalize}
    return classes, confusion_matrix(y_true, y_pred, **options)  # type: ignore[arg-type]


def _short(value: float) -> str:
    return f"{value:.2f}" if value < 10 else f"{value:,.0f}"


def _bar_tops(heights: Floats) -> Floats:
    gaps = np.linspace(0, _GAPS, len(heights))
    return np.asarray(heights.cumsum() - heights + gaps)


def _ribbons(starts: Floats, ends: Floats, widths: Floats) -> list[Floats]:
    """Return the outline of a band from each start at x = 0 to its end at x = 1."""
    x = np.linspace(0, 1, 33)
    tops = starts[:, None] + (ends - starts)[:, None] * (x * x * (3 - 2 * x))
    heights = np.hstack([tops, tops[:, ::-1] + widths[:, None]])
    return list(np.stack(np.broadcast_arrays(np.append(x, x[::-1]), heights), axis=-1))
