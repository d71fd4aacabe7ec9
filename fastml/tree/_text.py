"""Write a tree as indented text, or as rules."""

import math
from functools import partial
from typing import Any

from fastml._core.parameters import Boolean, Choice, Integer
from fastml._core.values import visible
from fastml.tree._names import check_export, column_namer, name_classes
from fastml.tree._outline import Condition, Outline, rounded
from fastml.tree._single import DecisionTree

_RULES = {"decimals": Integer(0), "show_missing": Boolean()}
_TEXT_RULES = _RULES | {
    "max_depth": Integer(0) | Choice(None),
    "spacing": Integer(1),
    "show_weights": Boolean(),
}


def export_text(
    decision_tree: DecisionTree,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    max_depth: int | None = 10,
    spacing: int = 3,
    decimals: int = 2,
    show_weights: bool = False,
    show_missing: bool = False,
) -> str:
    """Return a fitted tree as text, with a line for each branch and each leaf.

    Parameters
    ----------
    decision_tree : any of fastml's single trees
    feature_names, class_names : list of str, optional
        Names to use instead of those seen in `fit`. Classes are in the order of `classes_`.
    max_depth : int or None, default=10
        The depth of the last splits to show; the root's is 0.
    spacing : int, default=3
        The width of each level's indent.
    decimals : int, default=2
        The digits after the point. A number gets more where so few would misstate it.
    show_weights : bool, default=False
        Whether a classifier's leaves show the weight of each class.
    show_missing : bool, default=False
        Whether every split says where gaps go. Otherwise nothing is said of a column whose gaps
        always follow the heavier branch.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_text
    >>> tree = DecisionTreeClassifier().fit([["red"], ["green"], ["amber"]], ["stop", "go", "stop"])
    >>> print(export_text(tree, feature_names=["light"]), end="")
    |--- light in {amber, red}
    |   |--- class: stop
    |--- light = green
    |   |--- class: go
    """
    check_export("export_text", _TEXT_RULES, locals())
    tree, classes = decision_tree.tree_, name_classes(decision_tree, class_names)
    depths, ends = tree.compute_node_depths(), tree.subtree_ends()
    padded = partial(_padded, decimals)
    indent, twig = f"|{' ' * spacing}", f"|{'-' * spacing} "
    verdicts = [f"class: {visible(label)}" for label in classes or ()]

    def listed(numbers: Any) -> str:
        return f"[{', '.join(padded(rounded(number, decimals)) for number in numbers)}]"

    def ending(node: int, depth: int) -> str:
        if (end := ends.item(node)) > node + 1:
            height = depths[node:end].max() - depth
            return f"truncated branch of depth {height}"
        value = tree.value[node, 0]
        if not classes:
            return f"value: {listed(value.tolist())}"
        verdict = verdicts[int(value.argmax())]
        if not show_weights:
            return verdict
        return f"weights: {listed(value * tree.weighted_n_node_samples[node])} {verdict}"

    def line(depth: int, text: str) -> str:
        return f"{indent * depth}{twig}{text}\n"

    name = column_namer(decision_tree, feature_names, visible, "feature_{}")
    lines, conditions = [], dict[int, Condition]()
    for node, depth, _, branches, _ in Outline(
        tree, max_depth, name=name, number=padded, decimals=decimals, show_missing=show_missing
    ):
        conditions |= branches
        if depth:
            subject, relation, value = conditions.pop(node)
            lines.append(line(depth - 1, f"{subject} {relation.replace('>', '> ')} {value}"))
        if not branches:
            lines.append(line(depth, ending(node, depth)))
    return "".join(lines)


def export_rules(
    decision_tree: DecisionTree,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    decimals: int = 2,
    show_missing: bool = False,
) -> str:
    """Return a fitted tree as rules: a line for each leaf, with one condition for each column.

    A rule's support is the weight of its training rows, and its confidence the share of that in its
    class. A regressor's rules give their targets' standard deviation instead.

    Parameters
    ----------
    decision_tree, feature_names, class_names, decimals, show_missing
        As for `export_text`.

    Examples
    --------
    >>> from fastml.tree import DecisionTreeClassifier, export_rules
    >>> tree = DecisionTreeClassifier().fit([[5], [15], [25], [35]], ["no", "yes", "yes", "no"])
    >>> print(export_rules(tree, feature_names=["age"], decimals=1), end="")
    if age <= 10.0 then no (support 1, confidence 100.0%)
    if 10.0 < age <= 30.0 then yes (support 2, confidence 100.0%)
    if age > 30.0 then no (support 1, confidence 100.0%)
    """
    check_export("export_rules", _RULES, locals())
    tree, classes = decision_tree.tree_, name_classes(decision_tree, class_names)
    padded = partial(_padded, decimals)

    def conclusion(leaf: int) -> str:
        value, weight = tree.value[leaf, 0], rounded(tree.weighted_n_node_samples[leaf], decimals)
        support = f"support {repr(weight).removesuffix('.0')}"
        if classes:
            return f"{visible(classes[value.argmax()])} ({support}, confidence {value.max():.1%})"
        mean, deviation = (rounded(x, decimals) for x in (value[0], math.sqrt(tree.impurity[leaf])))
        return f"{padded(mean)} ({support}, deviation {padded(deviation)})"

    def premise(conditions: list[Condition]) -> str:
        clauses = [" ".join(condition) for condition in conditions]
        if len(clauses) > 1:
            clauses = [f"({text})" if text.endswith(" or missing") else text for text in clauses]
        return f"if {' and '.join(clauses)} then" if clauses else "always"

    name = column_namer(decision_tree, feature_names, visible, "feature_{}")
    outline = Outline(
        tree, None, name=name, number=padded, decimals=decimals, show_missing=show_missing
    )
    return "".join(f"{premise(terms)} {conclusion(leaf)}\n" for leaf, terms in outline.rules())


def _padded(decimals: int, number: float) -> str:
    text = f"{number:.{decimals}f}"
    return text if float(text) == number and abs(number) < 1e16 else repr(number)
