"""Prints a syntax tree in the one standard style."""

import re
from collections.abc import Callable
from datetime import timedelta

from playbook_grammar import nodes
from playbook_grammar.nodes import Node

_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGNED, _ATOM = range(8)
_Show = Callable[[Node, int], str]  # a part, in brackets if it binds more loosely than this


def print_expression(node: Node) -> str:
    """Return text that parses back to `node`. Brackets are kept, and added where needed."""
    # From the leaves up, because a tree can be deeper than Python's recursion limit.
    spelt: dict[int, tuple[str, int]] = {}

    def show(part: Node, context: int) -> str:
        text, strength = spelt[id(part)]
        return f"({text})" if strength < context else text

    for each in reversed(list(nodes.descendants(node))):
        spelt[id(each)] = _spell(each, show)
    return show(node, _OR)


def quote(text: str) -> str:
    """Return `text` as a literal, with as few escapes as will do."""
    mark = '"' if "'" in text and '"' not in text else "'"
    # A backslash stands for itself unless a quote, a backslash or the end follows it.
    escaped = re.sub(r"""\\(?=['"\\]|\Z)""", r"\\\\", text)
    return mark + escaped.replace(mark, "\\" + mark) + mark


def _spell(node: Node, show: _Show) -> tuple[str, int]:
    match node:
        case nodes.Logic(op, operands):
            strength = _OR if op == "or" else _AND
            return f" {op} ".join([show(each, strength + 1) for each in operands]), strength
        case nodes.Not(operand):
            return f"not {show(operand, _NOT)}", _NOT
        case nodes.Comparison(op, left, right, negated):
            if negated:
                op = "is not" if op == "is" else f"not {op}"
            return f"{show(left, _SUM)} {op} {show(right, _SUM)}", _TEST
        case nodes.Arithmetic(op, left, right):
            strength = _SUM if op in "+-" else _PRODUCT
            return f"{show(left, strength)} {op} {show(right, strength + 1)}", strength
        case nodes.Minus(operand):
            return f"-{show(operand, _SIGNED)}", _SIGNED
        case nodes.Where(value, condition):
            return f"{show(value, _OR)} where {show(condition, _OR)}", _OR
        case nodes.Within(value, duration):
            return f"{show(value, _OR)} within {show(duration, _OR)}", _OR
    return _atom(node, show), _ATOM


def _atom(node: Node, show: _Show) -> str:
    match node:
        case nodes.Group(inner):
            return f"({show(inner, _OR)})"
        case nodes.Call(function, arguments):
            gaps = [" " if isinstance(each, nodes.Clause) else ", " for each in arguments]
            shown = [gap + show(each, _OR) for gap, each in zip(gaps, arguments, strict=True)]
            return f"{function}({''.join(shown).removeprefix(', ')})"
        case nodes.Clause(word, value):
            return f"{word} {show(value, _OR)}"
        case nodes.ListOf(items):
            return f"[{', '.join([show(each, _OR) for each in items])}]"
        case nodes.Field(owner, name):
            return f"{owner}.{name}"
        case nodes.Name(name):
            return name
        case nodes.Reference(catalog_id, version):
            return f"{catalog_id}@{version}"
        case nodes.Literal(str(value)):
            return quote(value)
        case nodes.Literal(None):
            return "null"
        case nodes.Literal(timedelta() as value, spelling):
            return spelling or f"{value.total_seconds():f}s"
        case nodes.Literal(value, spelling):
            return spelling or repr(value).lower()
    raise TypeError(f"not a syntax node: {node!r}")
