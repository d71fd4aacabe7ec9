"""What a drawing of a tree shows in each node's box, whoever draws it."""

import colorsys
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np

from fastml._core.parameters import Boolean, Choice, Integer
from fastml._core.values import Floats, visible
from fastml.tree._names import column_namer, name_classes
from fastml.tree._outline import Outline, Stop, rounded
from fastml.tree._single import DecisionTree

_SWITCHES = ("filled", "impurity", "node_ids", "proportion", "rounded", "show_missing")
BOX_RULES = {
    "max_depth": Integer(0) | Choice(None),
    "label": Choice("all", "root", "none"),
    "precision": Integer(0),
    **dict.fromkeys(_SWITCHES, Boolean()),
}

_FIRST_HUE = 25 / 360  # orange
_SATURATION, _BRIGHTNESS = 0.75, 0.9
_CUT_OFF_COLOUR = "#C0C0C0"


class Boxes:
    """One tree under one set of options, as plain text. A subclass may write markup instead."""

    _subscript, _hash, _at_most = "[{}]", "#", "<="

    def __init__(self, model: DecisionTree, options: dict[str, Any]) -> None:
        self._tree, self._options = model.tree_, options
        self._criterion = "entropy" if model.criterion == "gain_ratio" else model.criterion
        given = options["class_names"]
        if isinstance(given, bool | np.bool_):
            count = self._tree.class_count if given else 0
            self._classes = [f"y{self._subscript.format(index)}" for index in range(count)]
        else:
            self._classes = [self._escape(name) for name in name_classes(model, given)]
        self.outline = Outline(
            self._tree,
            options["max_depth"],
            name=column_namer(model, options["feature_names"], self._escape, f"x{self._subscript}"),
            number=repr,
            decimals=options["precision"],
            show_missing=options["show_missing"],
        )

    def rows(self, stop: Stop) -> list[str]:
        if self._is_cut_off(stop):
            return ["(...)"]
        is_titled = {"all": True, "root": not stop.depth, "none": False}[self._options["label"]]
        return [title * is_titled + text for title, text in self._facts(stop)]

    def colour(self, stop: Stop) -> str:
        if self._is_cut_off(stop):
            return _CUT_OFF_COLOUR
        return "#" + bytes(round(255 * part) for part in self._colours[stop.node].tolist()).hex()

    def _is_cut_off(self, stop: Stop) -> bool:
        return self._options["max_depth"] is not None and stop.depth > self._options["max_depth"]

    def _escape(self, text: str) -> str:
        return visible(text)

    def _facts(self, stop: Stop) -> Iterator[tuple[str, str]]:
        """Yield each row of a node's box, as its title and its text."""
        tree, node, options = self._tree, stop.node, self._options
        if options["node_ids"]:
            yield "node ", f"{self._hash}{node}"
        if stop.branches and stop.is_multiway:
            yield "", stop.branches[node + 1].subject
        elif stop.branches:
            subject, relation, value = stop.branches[node + 1]
            relation = relation.replace("<=", self._at_most)
            yield "", f"{subject} {relation} {self._escape(value)}"
        if options["impurity"]:
            yield f"{self._criterion} = ", self._number(tree.impurity[node])
        n_rows, n_all = tree.n_node_samples[node], tree.n_node_samples[0]
        yield "samples = ", f"{n_rows / n_all:.1%}" if options["proportion"] else str(n_rows)
        yield "value = ", self._value(node)
        if self._classes:
            yield "class = ", self._classes[tree.value[node].argmax()]

    def _value(self, node: int) -> str:
        value = self._tree.value[node, 0]
        if not self._tree.class_count:
            return self._number(value[0])
        if self._options["proportion"]:
            texts = [self._number(share) for share in value]
        else:
            texts = [self._number(w) for w in value * self._tree.weighted_n_node_samples[node]]
            if all(text.endswith(".0") for text in texts):
                texts = [text.removesuffix(".0") for text in texts]
        return f"[{', '.join(texts)}]"

    def _number(self, value: float) -> str:
        return repr(rounded(value, self._options["precision"]))

    @cached_property
    def _colours(self) -> Floats:
        """Return each node's red, green and blue: its class's hue, paler for a smaller lead."""
        values = self._tree.value[:, 0]
        if self._tree.class_count:
            second, first = np.sort(np.pad(values, [(0, 0), (1, 0)]))[:, -2:].T
            strengths = (first - second) / (1 - second)
        else:
            strengths = (values[:, 0] - values.min()) / (np.ptp(values) or 1)
        hues = (_FIRST_HUE + np.arange(values.shape[1]) / values.shape[1]) % 1
        palette = np.array([colorsys.hsv_to_rgb(hue, _SATURATION, _BRIGHTNESS) for hue in hues])
        return np.asarray(1 - strengths[:, None] * (1 - palette[values.argmax(axis=1)]))
