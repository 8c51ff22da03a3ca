"""Reads lists and tables, and gives their entries the type of what they are compared with."""

import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from itertools import islice
from typing import Any

from playbook_compiler.checker.imports import MAX_ENTRIES
from playbook_compiler.checker.scope import Items, Scope, Site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Mapping, Scalar, Sequence, resolve
from playbook_compiler.source import Place
from playbook_grammar import nodes, parse_expression
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import NULL, Expr
from playbook_runtime.numbers import from_spelling
from playbook_runtime.values import TYPE_WORDS, Type, common_type, convert

_TYPES: dict[type, Type] = {bool: "boolean", int: "integer", float: "float", str: "string"}
_MOST_REPORTED = 10


def read_list(node: Sequence, report: Report) -> Items | None:
    """Read a YAML list, or report why its items do not mix."""
    kind: Type = "null"
    constants = set()
    others: tuple[Expr, ...] = ()
    for item in node.items:
        assert isinstance(item, Scalar)
        value = resolve(item.data())
        if value is None:
            if not item.text:
                report.add("invalid-value", item.place, "this item is empty", "remove it")
            others = (NULL,)
            continue
        own = _TYPES[type(value)]
        if own != kind:
            if (shared := common_type((kind, own))) is None:
                message = f"this list mixes {TYPE_WORDS[kind]} and {TYPE_WORDS[own]}"
                help = (
                    "if every item is text, put quotes around those that look like something else"
                )
                report.add("type-mismatch", item.place, message, help)
                return None
            kind = shared
        constants.add(from_spelling(item.text) if own == "float" else value)
    return Items(kind, frozenset(constants), others)


def read_table(node: Mapping, name: Place, report: Report) -> Items | None:
    """Read a table's keys as text, and its values, which must be of one type."""
    if not 0 < len(node.keys) <= MAX_ENTRIES:
        code = "limit-exceeded" if node.keys else "invalid-value"
        message = f"a table needs a key, and has a limit of {MAX_ENTRIES:,}"
        report.add(code, name, message, "write it like `{US: 500, NO: 300}`")
        return None
    kind: Type = "null"
    pairs = set()
    for key, item in node.values.items():
        assert isinstance(item, Scalar)
        own, value = _table_value(item)
        if (shared := common_type((kind, own))) is None:
            message = f"this table mixes {TYPE_WORDS[kind]} and {TYPE_WORDS[own]}"
            help = "if every value is text, put quotes around those that look like something else"
            report.add("type-mismatch", item.place, message, help)
            return None
        kind = shared
        pairs.add((key, value))
    return Items(kind, frozenset(pairs), form="table")


def _table_value(item: Scalar) -> tuple[Type, Any]:
    value = resolve(item.data())
    if not item.style and re.fullmatch(r"[0-9]{1,8}(\.[0-9]+)?[smhd]", item.text):
        duration = parse_expression(item.text)
        assert isinstance(duration, nodes.Literal)
        return "duration", duration.value
    own = _TYPES[type(value)]
    return own, from_spelling(item.text) if own == "float" else value


@lru_cache(maxsize=8)
def converted(texts: frozenset[Any], kind: Type) -> frozenset[Any]:
    """Return texts as values of another type. ValueError says what one of them should be."""
    return frozenset(as_type(text, kind) for text in sorted(texts))


def as_type(text: str, kind: Type) -> Any:
    """As `convert`, but no text stands for null."""
    if (value := convert(text, kind)) is None:
        raise ValueError(f"should be {TYPE_WORDS[kind]}, but is {shorten(text)}")
    return value


def report_entries(
    scope: Scope, site: Site, node: nodes.Node, code: str, problem: Callable[[Any], str | None]
) -> None:
    """Report the first few entries that have a problem, each where it was typed."""
    faults = (
        (e, place, found) for e, place in _entries(scope, site, node) if (found := problem(e))
    )
    first = list(islice(faults, _MOST_REPORTED + 1))
    for number, (entry, place, found) in enumerate(first[:_MOST_REPORTED], 1):
        message, _, help = found.partition("; ")
        if number == _MOST_REPORTED < len(first):
            message += ", and more such entries follow"
        scope.report.add(code, place, f"{shorten(entry)} {message}", help or "mend it or remove it")


def _entries(scope: Scope, site: Site, node: nodes.Node) -> Iterator[tuple[Any, Place]]:
    at, target = scope.follow(site, node)
    named = scope.definitions.get(target.name) if isinstance(target, nodes.Name) else None
    if named and isinstance(named.body, Sequence):
        yield from ((v, x.place) for x in named.body.items if (v := resolve(x.data())) is not None)
    elif named and isinstance(named.body, Mapping):
        yield from ((key, typed.place) for key, typed in named.body.keys.items())
    elif isinstance(target, nodes.ListOf):
        for item in target.items:
            yield from _entries(scope, at, item)
    elif isinstance(target, nodes.Literal) and target.value is not None:
        yield target.value, at.place(target.span)
    elif isinstance(target, nodes.Minus):
        yield from (
            (-value, at.place(target.span)) for value, _ in _entries(scope, at, target.operand)
        )
