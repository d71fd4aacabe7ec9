"""Drawings of trees."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot

from fastml.tree import (
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    ID3Classifier,
    ObliqueTreeClassifier,
    plot_tree,
)

RNG = np.random.default_rng(0)
FRAME = pd.DataFrame({"a": RNG.random(300), "b": RNG.random(300), "c": RNG.choice([*"xyz"], 300)})
Y = np.where(FRAME["c"] == "x", 2, FRAME["a"] > FRAME["b"])


def boxes(ax):
    return [text for text in ax.texts if "samples" in text.get_text() or text.get_text() == "(...)"]


def test_a_box_says_what_its_node_does():
    tree = DecisionTreeRegressor().fit(pd.DataFrame({"age": [1, 2]}), [5, 9])
    root, left, right = boxes(plot_tree(tree, impurity=False))
    assert root.get_text() == "age <= 1.5\nsamples = 2\nvalue = 7.0"
    assert left.get_text() == "samples = 1\nvalue = 5.0"
    assert left.get_position()[0] < root.get_position()[0] < right.get_position()[0]


def test_a_multiway_split_has_its_levels_on_the_branches():
    texts = [text.get_text() for text in plot_tree(ID3Classifier().fit(FRAME[["c"]], Y)).texts]
    assert texts[0].startswith("c\n")
    assert texts[1::2] == ["x", "y", "z"]


@pytest.mark.parametrize("cls", [DecisionTreeClassifier, ID3Classifier, ObliqueTreeClassifier])
@pytest.mark.parametrize("size", [None, (14, 6)])
def test_every_node_has_a_box_and_none_overlaps_another(cls, size):
    model = cls(max_depth=4).fit(FRAME, Y)
    if size:
        pyplot.figure(figsize=size)
    ax = plot_tree(model, filled=True)
    ax.figure.draw_without_rendering()
    extents = [text.get_window_extent() for text in boxes(ax)]
    assert len(extents) == model.tree_.node_count
    assert len(pyplot.get_fignums()) == 1
    assert not any(first.overlaps(second) for first, second in combinations(extents, 2))


def test_a_large_tree_is_cut_off_or_refused():
    tree = DecisionTreeRegressor().fit(np.arange(4096)[:, None], np.arange(4096))
    texts = [text.get_text() for text in boxes(plot_tree(tree))]
    assert (len(texts), texts.count("(...)")) == (63, 32)
    with pytest.raises(ValueError, match=r"8,191 boxes.*Lower max_depth"):
        plot_tree(tree, max_depth=20)
