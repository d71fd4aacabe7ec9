"""A square matrix whose rows and columns have the same names."""

from collections.abc import Callable, Collection
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from fastml._core.canvas import canvas, label, name_ticks
from fastml._core.values import Array

MOST_NAMES = 100
# Past this many names, the cells are too small for their values.
_MOST_WRITTEN = 30


def draw_matrix(
    ax: Axes | None,
    matrix: Array,
    names: Collection[Any],
    write: Callable[[Any], str],
    colour_map: str,
    low: float,
    high: float | None = None,
) -> Axes:
    """Colour each cell on a scale from `low` to `high`, and `write` its value if there is room."""
    size = len(names)
    side = float(np.clip(0.32 * size, 3.6, 16)) + 0.06 * max(len(label(name)) for name in names)
    ax = canvas(ax, side + 1.8, side + 0.7)
    image = ax.imshow(
        matrix, colour_map, vmin=low, vmax=high, interpolation="nearest", aspect="auto"
    )
    ax.figure.colorbar(image, cax=ax.inset_axes((1.03, 0, 0.035, 1)))
    name_ticks(ax.xaxis, names)
    name_ticks(ax.yaxis, names)
    if size <= _MOST_WRITTEN:
        texts = [write(value) for value in matrix.ravel().tolist()]
        cell_points = 0.75 * 72 * min(ax.bbox.size) / ax.figure.dpi / size
        points = min(10, 1.5 * cell_points / max(2, *map(len, texts)))
        is_dark = image.to_rgba(matrix)[..., :3].mean(2).ravel() < 0.5
        for cell, text in enumerate(texts):
            if text:
                colour = "white" if is_dark[cell] else "black"
                style = {"ha": "center", "va": "center", "size": points, "in_layout": False}
                ax.text(cell % size, cell // size, text, style, color=colour)
    return ax
