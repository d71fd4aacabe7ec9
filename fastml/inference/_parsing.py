"""From a formula's text to its terms.

formulaic expands the formula's operators. The Python inside a factor is never run as text: its
syntax tree is translated into an `Expression`, and whatever has no translation is refused.
"""

import ast
import re
from collections.abc import Container, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastml._core.values import quote
from fastml.inference._bases import LEARNERS
from fastml.inference._contrasts import CONTRASTS, TREATMENT
from fastml.inference._expressions import (
    FUNCTIONS,
    Call,
    Constant,
    Expression,
    Transform,
    Variable,
    variables_of,
)

_OPERATORS = {
    ast.Add: "add",
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.FloorDiv: "floor_divide",
    ast.Mod: "mod",
    ast.Pow: "power",
    ast.USub: "negative",
    ast.UAdd: "positive",
    ast.Invert: "logical_not",
    ast.BitAnd: "logical_and",
    ast.BitOr: "logical_or",
    ast.Eq: "equal",
    ast.NotEq: "not_equal",
    ast.Lt: "less",
    ast.LtE: "less_equal",
    ast.Gt: "greater",
    ast.GtE: "greater_equal",
}
_NUMBERS = {"pi": np.pi, "e": np.e, "inf": np.inf}
_NUMPY = re.compile(r"^(np|numpy)\.")
_QUOTED = re.compile(r"""'[^']*'|"[^"]*"|`([^`]*)`""")
_DOTTED_NAME = re.compile(r"([^\W\d][\w.]*)\s*(\()?")
_COLOURS = re.compile(r"\x1b\[[\d;]*m")


@dataclass
class Operand:
    """One factor of a term. `C(...)` declares it categorical, and may choose how it is coded."""

    text: str
    expression: Expression
    declared: bool = False
    contrast: str = TREATMENT
    reference: Any = None
    levels: list[Any] | None = None


@dataclass
class Formula:
    """`terms` are products of `factors`, given by position, with the simplest first."""

    response: Operand
    factors: list[Operand]
    terms: list[tuple[int, ...]]
    intercept: bool


def parse(text: str, names: list[str], context: Mapping[str, Any], reserved: list[str]) -> Formula:
    """Read a formula over columns of these `names`. A dot leaves out the `reserved` ones."""
    from formulaic.errors import FormulaicError

    try:
        return _parse(text, names, _Translator(set(names), context), reserved)
    except (FormulaicError, SyntaxError) as error:
        raise ValueError(f"Cannot read the formula: {_COLOURS.sub('', str(error))}") from None


def users_names(text: str, namespace: Mapping[str, Any], columns: Container[str]) -> dict[str, Any]:
    """Return the functions and constants that a formula takes from its author's namespace."""
    found = {}
    for name, is_called in _DOTTED_NAME.findall(_QUOTED.sub("''", text)):
        root, *attributes = name.split(".")
        value = namespace.get(root)
        for attribute in attributes:
            value = getattr(value, attribute, None)
        if is_called:
            known = _NUMPY.sub("", name) in FUNCTIONS or name in LEARNERS or name in ("C", "I", "Q")
            known |= name in CONTRASTS
            wanted = callable(value) and not known and root not in columns
        else:
            wanted = np.isscalar(value) or isinstance(value, list | tuple)
        if wanted and name not in columns:
            found[name] = value
    return found


def _parse(text: str, names: list[str], translator: "_Translator", reserved: list[str]) -> Formula:
    from formulaic.parser import DefaultFormulaParser

    parser = DefaultFormulaParser(feature_flags=DefaultFormulaParser.FeatureFlags.TWOSIDED)
    others = {"__formulaic_variables_available__": names}
    tree: Any = parser.get_ast(text, context=others)
    if _symbol(tree) != "~" or len(tree.args) != 2:
        raise ValueError(f"A formula reads 'response ~ terms'; got {text!r}.")
    if _symbol(tree.args[0]):
        raise ValueError(
            "The left side of a formula is one column or call. Put arithmetic inside I(), as in "
            "'I(a - b) ~ x'."
        )
    left = tree.args[0].to_factor()
    if left.eval_method.value == "lookup":  # the frame may lack it, when it comes as y
        response = Operand(left.expr, Variable(left.expr))
    else:
        response = translator.factor(left)
    used = [*variables_of(response.expression), *reserved]
    others = {
        "__formulaic_variables_available__": [name for name in names if name not in used],
        "__formulaic_variables_used_lhs__": [],
    }
    _refuse_idle_powers(tree.args[1], others)
    expanded = sorted(tree.args[1].to_terms(context=others), key=lambda term: len(term.factors))
    products = [term.factors for term in expanded if not _is_intercept(term)]
    distinct = {factor.expr: factor for product in products for factor in product}
    places = {name: place for place, name in enumerate(distinct)}
    if response.text in distinct:
        raise ValueError(
            f"{response.text} is on both sides of the formula. Remove it on the right."
        )
    if not expanded:
        raise ValueError(f"The formula {text!r} has neither terms nor an intercept.")
    return Formula(
        response,
        [translator.factor(factor) for factor in distinct.values()],
        [tuple(places[factor.expr] for factor in product) for product in products],
        len(products) < len(expanded),
    )


def _symbol(node: Any) -> str:
    return node.operator.symbol if hasattr(node, "operator") else ""


def _is_intercept(term: Any) -> bool:
    return [(f.expr, f.eval_method.value) for f in term.factors] == [("1", "literal")]


def _refuse_idle_powers(tree: Any, context: Mapping[str, Any]) -> None:
    """Refuse `x**2`, `x^2` and `x*x`, all of which a formula would take as plain `x`."""
    pending = [tree]
    while pending:
        node = pending.pop()
        pending += getattr(node, "args", [])
        symbol = _symbol(node)
        if symbol in ("**", "^"):
            left, power = node.args
            terms = left.to_terms(context=context)
            idle = len(terms) == 1 or set(node.to_terms(context=context)) == set(terms)
        elif symbol in ("*", ":"):
            left, power = node.args[0], 2
            idle = not _symbol(left) and str(left) == str(node.args[1])
        else:
            continue
        if idle:
            base = "x" if _symbol(left) else left
            raise ValueError(
                f"In a formula, {symbol} crosses terms, so here it would leave {base} as it is. "
                f"Write I({base}**{power}) for the power, or poly({base}, 2) for a polynomial."
            )


class _Translator:
    """Turns the Python of a factor into an `Expression`."""

    def __init__(self, columns: set[str], context: Mapping[str, Any]) -> None:
        self._columns, self._context = columns, context

    def factor(self, parsed: Any) -> Operand:
        text = parsed.expr
        if parsed.eval_method.value == "lookup":
            return Operand(text, self._variable(text))
        source = _QUOTED.sub(lambda m: m[0] if m[1] is None else f"Q({m[1]!r})", text)
        node = ast.parse(source, mode="eval").body
        if isinstance(node, ast.Call) and ast.unparse(node.func) == "C" and node.args:
            factor = Operand(text, self._expression(node.args[0]), declared=True)
            self._read_coding(factor, node)
        else:
            factor = Operand(text, self._expression(node))
        if not variables_of(factor.expression):
            raise ValueError(
                f"{text} reads no column. Put arithmetic inside I(), as in I(2 * x), and a name "
                "with spaces between backticks."
            )
        return factor

    def _read_coding(self, factor: Operand, declaration: ast.Call) -> None:
        keywords = {keyword.arg: keyword.value for keyword in declaration.keywords}
        if "levels" in keywords:
            factor.levels = levels = self._option(keywords.pop("levels"))
            if not isinstance(levels, list) or len(set(map(repr, levels))) < len(levels):
                raise ValueError(f"The levels of {factor.text} must be a list without repeats.")
        for node in [*declaration.args[1:], *keywords.values()]:
            call = node if isinstance(node, ast.Call) else ast.Call(node, [], [])
            factor.contrast = ast.unparse(call.func).removeprefix("contr.").capitalize()
            options = [*call.args, *(keyword.value for keyword in call.keywords)]
            if factor.contrast not in CONTRASTS or len(options) > (factor.contrast == TREATMENT):
                raise ValueError(
                    f"{factor.text} has an unknown coding. Use one of {', '.join(CONTRASTS)}, as "
                    "in C(x, Sum). Only Treatment takes an option: its reference level."
                )
            factor.reference = self._option(options[0]) if options else None

    def _expression(self, node: ast.expr) -> Expression:
        match node:
            case ast.Name() | ast.Attribute() if (name := ast.unparse(node)) in self._columns:
                return Variable(name)
            case ast.Constant() | ast.Name() | ast.Attribute():
                if isinstance(value := self._option(node), int | float | str):
                    return Constant(value)
            case ast.BinOp(op=ast.BitXor()):
                power = ast.unparse(node).replace("^", "**")
                raise ValueError(f"^ is not a power in {ast.unparse(node)}. Write {power}.")
            case ast.BinOp(a, op, b) | ast.Compare(a, [op], [b]) if type(op) in _OPERATORS:
                return Call(_OPERATORS[type(op)], [self._expression(a), self._expression(b)], {})
            case ast.UnaryOp(unary, a) if type(unary) in _OPERATORS:
                return Call(_OPERATORS[type(unary)], [self._expression(a)], {})
            case ast.Call():
                return self._call(node)
        raise ValueError(
            f"A formula cannot compute {ast.unparse(node)}. It takes columns, numbers, arithmetic, "
            "comparisons and functions; add anything else to the frame as a column."
        )

    def _call(self, node: ast.Call) -> Expression:
        name = ast.unparse(node.func)
        keywords = {str(keyword.arg): self._option(keyword.value) for keyword in node.keywords}
        if name == "I" and len(node.args) == 1:
            return self._expression(node.args[0])
        if name == "Q" and len(node.args) == 1:
            return self._variable(self._option(node.args[0]))
        if name in LEARNERS and node.args:
            options = list(map(self._option, node.args[1:]))
            return Transform(name, [self._expression(node.args[0])], options, keywords)
        arguments = list(map(self._expression, node.args))
        if (known := _NUMPY.sub("", name)) in FUNCTIONS:
            if keywords or len(arguments) != FUNCTIONS[known]:
                raise ValueError(f"In a formula, {name} takes {FUNCTIONS[known]} argument(s).")
            return Call(known, arguments, {})
        if not callable(self._context.get(name)):
            raise ValueError(
                f"The formula calls {name}, which is no function in sight. Use NumPy's row-wise "
                f"functions, {', '.join(LEARNERS)}, C, I, or a function of your own."
            )
        return Call(self._context[name], arguments, keywords)

    def _option(self, node: ast.expr) -> Any:
        """Return a literal, or the value of a name that is not a column's."""
        if isinstance(node, ast.List | ast.Tuple):
            return list(map(self._option, node.elts))
        name = ast.unparse(node)
        if _NUMPY.match(name) and name.partition(".")[2] in _NUMBERS:
            return _NUMBERS[name.partition(".")[2]]
        if name in self._context:
            return np.asarray(self._context[name]).tolist()
        if isinstance(node, ast.Name | ast.Attribute):
            self._variable(name)  # most likely a misspelt column
        try:
            return ast.literal_eval(node)
        except ValueError:
            raise ValueError(f"The option {name} in the formula must be a constant.") from None

    def _variable(self, name: str) -> Variable:
        if name not in self._columns:
            raise ValueError(
                f"The formula names {name!r}, which is no column of the frame. Its columns are "
                f"{quote(sorted(self._columns), 20)}."
            )
        return Variable(name)
