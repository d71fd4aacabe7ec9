"""Plots of 1,000,000 rows, from the arrays to the rendered picture. They have no peer."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks.workload import OURS, Trial, Workload

N_ROWS = 1_000_000


def drawing(name: str) -> Trial:
    from matplotlib import pyplot

    from fastml import plot
    from fastml.linear_model import LinearRegression, LogisticRegression

    pyplot.switch_backend("agg")
    rng = np.random.default_rng(0)
    X, letters = rng.normal(size=(N_ROWS, 10)), rng.integers(26, size=(2, N_ROWS))
    y = X[:, 0] + X[:, 1] + rng.standard_t(5, N_ROWS)
    inputs: dict[str, Callable[[], tuple[Any, ...]]] = {
        **dict.fromkeys(("roc", "precision_recall", "cost_curve"), lambda: (y > 0, X[:, 0])),
        **dict.fromkeys(("confusion", "sankey"), lambda: tuple(letters)),
        "correlation": lambda: (X,),
        "diagnostics": lambda: (LinearRegression().fit(X, y), X, y),
        "decision_regions": lambda: (LogisticRegression().fit(X[:, :2], y > 0), X[:, :2], y > 0),
    }
    arguments = inputs[name]()

    def run() -> None:
        getattr(plot, name)(*arguments)
        pyplot.gcf().canvas.draw()
        pyplot.close()

    return Trial(run, lambda _: np.nan, N_ROWS)


MAIN: list[Workload] = []
EXTRA = [
    Workload(f"plot-{name}", {OURS: partial(drawing, name)})
    for name in (
        *("roc", "precision_recall", "cost_curve", "confusion", "sankey"),
        *("correlation", "diagnostics", "decision_regions"),
    )
]
LARGE: list[Workload] = []
