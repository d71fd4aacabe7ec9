"""Write a tree in Graphviz's DOT language."""

import html
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, TextIO

from fastml._core.parameters import Boolean, Choice, Instance, Satisfies
from fastml._core.values import visible
from fastml.tree._boxes import BOX_RULES, Boxes
from fastml.tree._names import check_export
from fastml.tree._outline import Stop
from fastml.tree._single import DecisionTree

_RULES = {
    **BOX_RULES,
    "out_file": Satisfies(lambda file: hasattr(file, "write"), "an open file")
    | Satisfies(lambda path: isinstance(path, str | os.PathLike), "a path")
    | Choice(None),
    "fontname": Instance(str),
    **dict.fromkeys(("leaves_parallel", "rotate", "special_characters"), Boolean()),
}


def export_graphviz(
    decision_tree: DecisionTree,
    out_file: str | os.PathLike[str] | TextIO | None = None,
    *,
    max_depth: int | None = None,
    feature_names: Any = None,
    class_names: Any = None,
    label: str = "all",
    filled: bool = False,
    leaves_parallel: bool = False,
    impurity: bool = True,
    node_ids: bool = False,
    proportion: bool = False,
    rotate: bool = False,
    rounded: bool = False,
    special_characters: bool = False,
    precision: int = 3,
    fontname: str = "helvetica",
    show_missing: bool = False,
) -> str | None:
    """Describe a fitted tree to Graphviz, which draws it: `dot -Tpng tree.dot -o tree.png`.

    A row takes a two-way split's first arrow if it meets the condition in the box. The arrows of a
    multiway split are labelled with their levels.

    Parameters
    ----------
    decision_tree : any of fastml's single trees
    out_file : path or open text file, optional
        Where to write. Without it, the text is returned.
    max_depth : int or None, default=None
        The depth of the last nodes to show; the root's is 0.
    feature_names : list of str, optional
        Names to use instead of those seen in `fit`.
    class_names : list of str or bool, optional
        Names to use instead of `classes_`, in its order. True gives positions, and False nothing.
    label : {"all", "root", "none"}, default="all"
        Which boxes say what their numbers are.
    filled : bool, default=False
        Whether to colour each box by its leading class and its lead, or by its mean target.
    leaves_parallel : bool, default=False
        Whether to line up all the leaves.
    impurity : bool, default=True
        Whether to show each node's impurity.
    node_ids : bool, default=False
        Whether to show each node's index in `tree_`.
    proportion : bool, default=False
        Whether to show rows and classes as shares, not totals.
    rotate : bool, default=False
        Whether the tree grows to the right, not down.
    rounded : bool, default=False
        Whether boxes have round corners.
    special_characters : bool, default=False
        Whether to use subscripts and the sign for "at most", which PostScript may lack.
    precision : int, default=3
        The digits after the point. A number gets more where so few would misstate it.
    fontname : str, default="helvetica"
    show_missing : bool, default=False
        Whether every split says where gaps go. Otherwise nothing is said of a column whose gaps
        always follow the heavier branch.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeRegressor, export_graphviz
    >>> tree = DecisionTreeRegressor().fit([[1], [2]], [5, 9])
    >>> print(export_graphviz(tree, feature_names=["age"], impurity=False).splitlines()[3])
    0 [label="age <= 1.5\\nsamples = 2\\nvalue = 7.0"] ;
    """
    options = dict(locals())
    check_export("export_graphviz", _RULES, options)
    text = "\n".join(_Drawing(decision_tree, options).lines())
    if out_file is None:
        return text
    if isinstance(out_file, str | os.PathLike):
        Path(out_file).write_text(text, "utf-8")
    else:
        out_file.write(text)
    return None


class _Drawing(Boxes):
    """One tree under one set of `export_graphviz`'s options."""

    def __init__(self, model: DecisionTree, options: dict[str, Any]) -> None:
        self._is_html = options["special_characters"]
        if self._is_html:
            self._subscript, self._hash, self._at_most = "<SUB>{}</SUB>", "&#35;", "&le;"
        super().__init__(model, options)

    def lines(self) -> Iterator[str]:
        options, ranks = self._options, defaultdict[int | None, list[str]](list)
        captions: dict[int, str] = {}
        yield from self._preamble()
        for stop in self.outline:
            fill = f', fillcolor="{self.colour(stop)}"' if options["filled"] else ""
            yield f"{stop.node} [label={self._quoted(self.rows(stop))}{fill}] ;"
            if stop.depth:
                yield f"{stop.parent} -> {stop.node}{captions.pop(stop.node, '')} ;"
            captions |= self._captions(stop)
            ranks[stop.depth if stop.branches else None].append(str(stop.node))
        if options["leaves_parallel"]:
            for depth in sorted(ranks, key=lambda depth: depth is None):
                yield f"{{rank=same ; {'; '.join(ranks[depth])}}} ;"
        yield "}"

    def _preamble(self) -> Iterator[str]:
        options = self._options
        font = f'fontname="{_in_quotes(visible(options["fontname"]))}"'
        styles = ", ".join(style for style in ("filled", "rounded") if options[style])
        style = f'style="{styles}", color="black", ' if styles else ""
        yield "digraph Tree {"
        yield f"node [shape=box, {style}{font}] ;"
        if options["leaves_parallel"]:
            yield "graph [ranksep=equally, splines=polyline] ;"
        yield f"edge [{font}] ;"
        if options["rotate"]:
            yield "rankdir=LR ;"

    def _captions(self, stop: Stop) -> dict[int, str]:
        """Return the attributes of the arrows from a node, for those that have any."""
        if stop.is_multiway:
            return {
                child: f" [label={self._quoted([self._escape(condition.answer)])}]"
                for child, condition in stop.branches.items()
            }
        return {} if stop.depth else {child: self._caption(child == 1) for child in stop.branches}

    def _caption(self, is_first: bool) -> str:
        angle = 45 if is_first != self._options["rotate"] else -45
        return f' [labeldistance=2.5, labelangle={angle}, headlabel="{is_first}"]'

    def _quoted(self, rows: list[str]) -> str:
        return f"<{'<br/>'.join(rows)}>" if self._is_html else '"' + r"\n".join(rows) + '"'

    def _escape(self, text: str) -> str:
        """Make the user's text plain text in a label. Its line breaks stay line breaks."""
        rows = [visible(row) for row in text.split("\n")]
        # Graphviz reads entities and backslashes in both kinds of label.
        if self._is_html:
            return "<br/>".join(html.escape(row).replace("\\", "\\\\") for row in rows)
        return r"\n".join(_in_quotes(row).replace("&", "&amp;") for row in rows)


def _in_quotes(text: str) -> str:
    return text.replace("\\", "\\\\").replace('"', '\\"')
