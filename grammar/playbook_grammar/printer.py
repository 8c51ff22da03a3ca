"""Prints a syntax tree in the one standard style."""

import re
from datetime import timedelta

from playbook_grammar import nodes
from playbook_grammar.nodes import Node

_OR, _AND, _NOT, _TEST, _SUM, _PRODUCT, _SIGNED, _ATOM = range(8)


def print_expression(node: Node) -> str:
    """Return text that parses back to `node`. Brackets are kept, and added where needed."""
    return _print(node, _OR)


def quote(text: str) -> str:
    """Return `text` as a literal, with as few escapes as will do."""
    mark = '"' if "'" in text and '"' not in text else "'"
    # A backslash stands for itself unless a quote, a backslash or the end follows it.
    escaped = re.sub(r"""\\(?=['"\\]|\Z)""", r"\\\\", text)
    return mark + escaped.replace(mark, "\\" + mark) + mark


def _print(node: Node, context: int) -> str:
    text, strength = _spell(node)
    return f"({text})" if strength < context else text


def _spell(node: Node) -> tuple[str, int]:
    match node:
        case nodes.Logic(op, operands):
            strength = _OR if op == "or" else _AND
            return f" {op} ".join([_print(each, strength + 1) for each in operands]), strength
        case nodes.Not(operand):
            return f"not {_print(operand, _NOT)}", _NOT
        case nodes.Comparison(op, left, right, negated):
            if negated:
                op = "is not" if op == "is" else f"not {op}"
            return f"{_print(left, _SUM)} {op} {_print(right, _SUM)}", _TEST
        case nodes.Arithmetic(op, left, right):
            strength = _SUM if op in "+-" else _PRODUCT
            return f"{_print(left, strength)} {op} {_print(right, strength + 1)}", strength
        case nodes.Minus(operand):
            return f"-{_print(operand, _SIGNED)}", _SIGNED
        case nodes.Where(value, condition):
            return f"{_print(value, _OR)} where {_print(condition, _OR)}", _OR
    return _atom(node), _ATOM


def _atom(node: Node) -> str:
    match node:
        case nodes.Group(inner):
            return f"({_print(inner, _OR)})"
        case nodes.Call(function, arguments):
            return f"{function}({', '.join([_print(each, _OR) for each in arguments])})"
        case nodes.ListOf(items):
            return f"[{', '.join([_print(each, _OR) for each in items])}]"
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
