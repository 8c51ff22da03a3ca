"""Parses text straight into nodes. Lark's own trees and tokens go no further than this file."""

import math
import re
from datetime import timedelta
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, Token, Transformer, UnexpectedInput, UnexpectedToken

from playbook_grammar import nodes
from playbook_grammar.errors import ParseError
from playbook_grammar.nodes import Node, Span
from playbook_grammar.syntax_errors import explain_syntax_error

MAX_BYTES = 64 * 1024
MAX_NESTING = 100
# Operators also deepen the tree, and a pair of brackets may hold one of each precedence.
_MAX_OPERATOR_DEPTH = 400
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_LARGEST_DIGITS = 77
_HAVE_THEIR_OWN_WITHIN = ("peak", "sequence")  # it is between rows, and not back from the clock


def parse_expression(text: str) -> Node:
    """Parse a condition or a formula, or raise ParseError."""
    if len(text) > MAX_BYTES // 4 and len(text.encode(errors="replace")) > MAX_BYTES:
        help = "split it into rules, or move long lists into `definitions` as YAML lists"
        message = "this expression is longer than the limit of 64 KiB"
        raise ParseError(message, (0, 1), help, code="limit-exceeded")
    try:
        tree: Any = _parser().parse(text, start="expression")
    except UnexpectedInput as error:
        at_end = isinstance(error, UnexpectedToken) and error.token.type == "$END"
        position = len(text) if at_end else error.pos_in_stream or 0
        raise explain_syntax_error(text, position) from None
    if len(text) > MAX_NESTING:
        _check_depth(tree)
    assert isinstance(tree, Node)
    return tree


def parse_reference(text: str) -> nodes.Reference:
    """Parse `catalog_id@version`, or raise ParseError."""
    try:
        tree: Any = _parser().parse(text, start="reference")
    except UnexpectedInput:
        message = "a catalog reference is an id, `@` and a version"
        raise ParseError(message, (0, len(text)), "write it like `logins@1.0.0`") from None
    assert isinstance(tree, nodes.Reference)
    return tree


def _check_depth(tree: Node) -> None:
    stack = [(tree, 0, 0)]
    while stack:
        node, brackets, operators = stack.pop()
        children = nodes.children(node)
        brackets += isinstance(
            node, nodes.Group | nodes.Call | nodes.ListOf | nodes.Not | nodes.Minus
        )
        if isinstance(node, nodes.Not | nodes.Minus) and isinstance(node.operand, nodes.Group):
            brackets -= 1
        operators += bool(children) and not isinstance(node, nodes.Group)
        if brackets > MAX_NESTING or operators > _MAX_OPERATOR_DEPTH:
            raise ParseError(
                f"this expression is nested past the limit of {MAX_NESTING} levels"
                if brackets > MAX_NESTING
                else f"this expression chains past the limit of {_MAX_OPERATOR_DEPTH} operators",
                (node.span.start, node.span.start + 1),
                "split it into several rules, or remove brackets that are not needed",
                code="limit-exceeded",
            )
        stack.extend([(child, brackets, operators) for child in children])


@cache
def _parser() -> Lark:
    return Lark(
        Path(__file__).with_name("playbook.lark").read_text(encoding="utf-8"),
        parser="lalr",
        start=["expression", "reference"],
        transformer=_Build(),
    )


def _span(first: Any, last: Any) -> Span:
    start: Any = first.start_pos if type(first) is Token else first.span.start
    end: Any = last.end_pos if type(last) is Token else last.span.end
    return Span(start, end)


def _number(token: Token, digits: str) -> int | float:
    if digits.isdigit() and len(digits) <= _LARGEST_DIGITS:
        return int(digits)
    if digits.isdigit() or not math.isfinite(float(digits)):
        raise ParseError("this number is too large", _span(token, token))
    return float(digits)


class _Build(Transformer[Token, Node]):
    """One method for each `->` of the grammar."""

    def any_of(self, parts: list[Node]) -> Node:
        return nodes.Logic("or", tuple(parts), span=_span(parts[0], parts[-1]))

    def all_of(self, parts: list[Node]) -> Node:
        return nodes.Logic("and", tuple(parts), span=_span(parts[0], parts[-1]))

    def negate(self, parts: list[Any]) -> Node:
        return nodes.Not(parts[1], span=_span(*parts))

    def compare(self, parts: list[Any]) -> Node:
        left, op, right = parts
        return nodes.Comparison(op.value, left, right, span=_span(left, right))

    def word_test(self, parts: list[Any]) -> Node:
        left, negated, op, right = parts
        return nodes.Comparison(op.lower(), left, right, bool(negated), span=_span(left, right))

    def null_test(self, parts: list[Any]) -> Node:
        left, negated, null = parts
        right = self.constant([null])
        return nodes.Comparison("is", left, right, bool(negated), span=_span(left, null))

    def arithmetic(self, parts: list[Any]) -> Node:
        left, op, right = parts
        return nodes.Arithmetic(op.value, left, right, span=_span(left, right))

    def minus(self, parts: list[Any]) -> Node:
        return nodes.Minus(parts[1], span=_span(*parts))

    def number(self, parts: list[Token]) -> Node:
        [token] = parts
        return nodes.Literal(_number(token, token.value), token.value, span=_span(token, token))

    def duration(self, parts: list[Token]) -> Node:
        [token] = parts
        try:
            value = timedelta(seconds=_number(token, token[:-1]) * _SECONDS[token[-1]])
        except OverflowError:
            raise ParseError("this duration is too long", _span(token, token)) from None
        return nodes.Literal(value, token.value, span=_span(token, token))

    def text(self, parts: list[Token]) -> Node:
        [token] = parts
        value = token[1:-1]
        if "\\" in value:
            value = re.sub(r"""\\(['"\\])""", r"\1", value)
        return nodes.Literal(value, span=_span(token, token))

    def constant(self, parts: list[Token]) -> Node:
        [token] = parts
        value = {"TRUE": True, "FALSE": False, "NULL": None}[token.type]
        return nodes.Literal(value, span=_span(token, token))

    def field(self, parts: list[Token]) -> Node:
        [token] = parts
        owner, name = token.split(".")
        return nodes.Field(owner, name, span=_span(token, token))

    def name(self, parts: list[Token]) -> Node:
        [token] = parts
        return nodes.Name(token.value, span=_span(token, token))

    def call(self, parts: list[Any]) -> Node:
        function, arguments = parts[0].lower(), [part for part in parts[2:-1] if part is not None]
        words = [each.word for each in arguments if isinstance(each, nodes.Clause)]
        if words == ["within"] and function not in _HAVE_THEIR_OWN_WITHIN:
            value, clause = arguments[:2]
            arguments[:2] = [nodes.Within(value, clause.value, span=_span(value, clause))]
        return nodes.Call(function, tuple(arguments), span=_span(parts[0], parts[-1]))

    def clause(self, parts: list[Any]) -> Node:
        return nodes.Clause(" ".join(parts[0].lower().split()), parts[1], span=_span(*parts))

    def list_of(self, parts: list[Any]) -> Node:
        items = tuple(part for part in parts[1:-1] if part is not None)
        return nodes.ListOf(items, span=_span(parts[0], parts[-1]))

    def group(self, parts: list[Any]) -> Node:
        return nodes.Group(parts[1], span=_span(parts[0], parts[2]))

    def group_within(self, parts: list[Any]) -> Node:
        opening, value, _, duration, closing = parts
        inner = nodes.Within(value, duration, span=_span(value, duration))
        return nodes.Group(inner, span=_span(opening, closing))

    def where(self, parts: list[Node]) -> Node:
        return nodes.Where(parts[0], parts[1], span=_span(*parts))

    def reference(self, parts: list[Token]) -> Node:
        return nodes.Reference(parts[0].value, parts[1].value, span=_span(*parts))
