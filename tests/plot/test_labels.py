"""Users' names are drawn as they are, never as mathematics or markup."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from fastml import plot
from fastml.linear_model import LinearRegression
from fastml.tree import DecisionTreeClassifier

# As mathematics, each of these is an error.
NAMES = [r"_a $\bad$ <b>", "$x^^2$ & 5%"]
X = pd.DataFrame(np.random.default_rng(0).random((20, 2)), columns=NAMES)
Y = np.array(NAMES * 10)
SCORES = dict(X.items())
DRAWINGS = {
    "plot_tree": lambda ax: plot.plot_tree(DecisionTreeClassifier().fit(X, Y), ax=ax),
    "roc": lambda ax: plot.roc(Y, SCORES, ax=ax),
    "precision_recall": lambda ax: plot.precision_recall(Y, SCORES, ax=ax),
    "cost_curve": lambda ax: plot.cost_curve(Y, SCORES, ax=ax),
    "confusion": lambda ax: plot.confusion(Y, Y[::-1], ax=ax),
    "sankey": lambda ax: plot.sankey(Y, Y[::-1], ax=ax),
    "validation_curve": lambda ax: plot.validation_curve(NAMES, [1, 2], [0, 1], ax=ax),
    "learning_curve": lambda ax: plot.learning_curve(
        [1], [1], [0], score_name="".join(NAMES), ax=ax
    ),
    "importances": lambda ax: plot.importances([1, 2], NAMES, ax=ax),
    "correlation": lambda ax: plot.correlation(X, ax=ax),
    "rss_contours": lambda ax: plot.rss_contours(LinearRegression().fit(X, range(20)), ax=ax),
    "decision_regions": lambda ax: plot.decision_regions(
        DecisionTreeClassifier().fit(X, Y), X, Y, ax=ax
    ),
}


@pytest.mark.parametrize("name", DRAWINGS)
def test_names_stay_text(name):
    ax = Figure().subplots()
    assert DRAWINGS[name](ax) is ax
    ax.figure.draw_without_rendering()
    shown = "".join(text.get_text() for text in ax.figure.findobj(Text))
    assert all(name in shown for name in NAMES)


def test_a_long_name_keeps_both_ends_on_one_line():
    (tick,) = plot.importances([1], ["start\n" + "x" * 200 + "end"]).get_yticklabels()
    assert tick.get_text() == r"start\nxxxxxxxx…xxxxxxxxxxxend"
