"""What plots share: axes, colours, users' labels as plain text, and thinning.

This module imports matplotlib, so only `fastml.plot` imports it at the top of a file.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes

from fastml._core.values import Array, Floats, visible

# Without these, matplotlib reads `$` as mathematics and, under TeX, `_` and `<` as markup.
PLAIN: dict[str, Any] = {"parse_math": False, "usetex": False}
GUIDE: dict[str, Any] = {"color": "0.55", "linestyle": "--", "linewidth": 0.9}

_LONGEST_LABEL = 30
_LEGEND_ROWS = 26
# Up to this many points are all drawn. More are thinned to one for each cell of a grid.
MOST_POINTS = 5_000
_POINT_CELLS = 150
# A line keeps a point wherever it enters another cell of a grid that is finer than the pixels.
_LINE_CELLS = 2_000


def canvas(ax: Axes | None, width: float = 6.4, height: float = 4.8) -> Axes:
    """Return `ax`, or else the axes of a new figure of this size in inches."""
    if ax is None:
        return new_axes(1, 1, width, height)[0]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be matplotlib Axes, or None for a new figure; got {ax!r:.80}.")
    return ax


def new_axes(n_rows: int, n_columns: int, width: float, height: float) -> list[Axes]:
    from matplotlib import pyplot  # which picks a back end, and so is left alone if axes are given

    # An empty current figure was made for this plot, to choose its size.
    is_waiting = pyplot.get_fignums() and not pyplot.gcf().axes
    figure = pyplot.gcf() if is_waiting else pyplot.figure(figsize=(width, height))
    figure.set_layout_engine("constrained")
    return list(figure.subplots(n_rows, n_columns, squeeze=False).ravel())


def colours(count: int) -> Floats:
    """Return RGBA rows, all different up to 60 of them."""
    maps = [colormaps[name](range(20)) for name in ("tab20", "tab20b", "tab20c")]
    strong_first = np.concatenate([maps[0][::2], maps[1][::4], maps[1][2::4], maps[0][1::2]])
    return np.resize(np.concatenate([strong_first, maps[1][1::2], maps[2]]), (count, 4))


def label(value: Any) -> str:
    """Return a user's name on one line. A long one keeps both ends, where names tend to differ."""
    text, half = visible(str(value)), _LONGEST_LABEL // 2
    return text if len(text) <= _LONGEST_LABEL else f"{text[:half]}…{text[1 - half :]}"


def name_axes(ax: Axes, x: str, y: str, title: str | None = None) -> None:
    ax.set_xlabel(x, **PLAIN)
    ax.set_ylabel(y, **PLAIN)
    if title is not None:
        ax.set_title(title, **PLAIN)


def name_ticks(axis: Any, names: Iterable[Any]) -> None:
    """Label the places 0, 1, ... of an axis, slanted if they would collide."""
    texts = [label(name) for name in names]
    style = dict(PLAIN, fontsize="small" if len(texts) > 12 else None)
    if axis.axis_name == "x" and len(texts) * (1 + max(map(len, texts))) > 60:
        style |= {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axis.set_ticks(range(len(texts)), texts, **style)


def legend(ax: Axes, handles: Sequence[Any], texts: Sequence[str], place: str) -> None:
    """Add to the axes' legend. A long one stands beside them."""
    if (earlier := ax.get_legend()) is not None:
        handles = [*earlier.legend_handles, *handles]
        texts = [*(text.get_text() for text in earlier.get_texts()), *texts]
    style: dict[str, Any] = {"loc": place}
    if len(texts) > 6:
        n_columns = -(-len(texts) // _LEGEND_ROWS)
        style = {"loc": "center left", "bbox_to_anchor": (1, 0.5), "ncols": n_columns}
        style |= {"fontsize": "x-small", "labelspacing": 0.3, "frameon": False}
    for text in ax.legend(handles, texts, **style).get_texts():
        text.set(**PLAIN)


def thin_line(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Return enough of a line's points to draw the same picture."""
    if len(x) <= MOST_POINTS:
        return x, y
    cells = _cells(x, y, _LINE_CELLS)
    kept = np.flatnonzero(np.concatenate([[True], cells[1:-1] != cells[:-2], [True]]))
    return x[kept], y[kept]


def thin_points(x: Floats, y: Floats) -> tuple[Array, Array]:
    """Return which finite points to draw, and how many each stands for. Lone points all stay."""
    rows = np.flatnonzero(np.isfinite(x) & np.isfinite(y))
    if len(rows) <= MOST_POINTS:
        return rows, np.ones_like(rows)
    cells = _cells(x[rows], y[rows], _POINT_CELLS)
    counts = np.bincount(cells)
    chosen = np.empty(len(counts), np.intp)
    chosen[cells] = rows
    return chosen[counts > 0], counts[counts > 0]


def cloud(ax: Axes, x: Floats, y: Floats) -> None:
    """Draw points; if they are thinned, darker where they are denser."""
    rows, counts = thin_points(x, y)
    if counts.max(initial=1) == 1:
        ax.scatter(x[rows], y[rows], s=12, alpha=0.6, linewidths=0)
        return
    order = counts.argsort()
    shades = colormaps["Blues"](0.45 + 0.55 * np.log(counts[order]) / np.log(counts.max()))
    ax.scatter(x[rows[order]], y[rows[order]], s=7, c=shades, linewidths=0, rasterized=True)


def _cells(x: Floats, y: Floats, size: int) -> Array:
    def steps(values: Floats) -> Array:
        low = values.min()
        return np.asarray((values - low) * (size / (values.max() - low or 1)), np.int32)

    return np.asarray(steps(x) * (size + 1) + steps(y))
