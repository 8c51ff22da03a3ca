"""Reads a Plan from JSON data, checking the shape of everything that it reads.

Expressions go in one table, each node once, as `[op, type, value, argument indexes...]` with
arguments before their users. So a long list is stored once, and depth needs no recursion.
"""

import builtins
import math
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from types import NoneType
from typing import Any, Literal, get_args, get_origin

from playbook_runtime.expressions.builtins import find
from playbook_runtime.expressions.tree import (
    MAX_HEIGHT,
    MAX_NODES,
    STRUCTURE,
    Expr,
    tests_a_fold,
)
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.values import Type, convert

_TYPES = frozenset(get_args(Type))
_MICROSECOND = timedelta(microseconds=1)
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "boolean": (bool,), "integer": (int,), "float": (float, str), "number": (int, float, str),
    "string": (str,), "date": (str,), "datetime": (str,), "duration": (int,), "null": (NoneType,),
}  # fmt: skip

_Reader = Callable[[Any, list[Expr]], Any]


class UnknownOperationError(LookupError):
    """A bundle has an operation that this release lacks."""


def decode(content: dict[str, Any]) -> Plan:
    """Read what `writing.encode` wrote. ValueError says what does not fit."""
    nodes: list[Expr] = []
    for entry in _expect(content.get("expressions"), list):
        try:
            nodes.append(_read_node(entry, nodes))
        except (ValueError, TypeError, OverflowError) as error:
            raise ValueError(f"expression {len(nodes)}: {error}") from None
    plan: Plan = _reader(Plan)(content.get("playbook"), nodes)
    # Formats 1 to 3 have no `origin`, and tell a custom query by its lack of SQL.
    queries = [
        query._replace(origin="custom") if query.origin == "database" and not query.sql else query
        for query in plan.queries
    ]
    return plan._replace(queries=tuple(queries))


def _read_node(entry: Any, nodes: list[Expr]) -> Expr:
    op, type, value, *indexes = _expect(entry, list)
    if _expect(op, str) not in STRUCTURE and find(op) is None:
        raise UnknownOperationError(op)
    if type not in _TYPES:
        raise ValueError("unknown type")
    if op == "const":
        value = _read_constant(value, type)
    elif op == "table":
        pairs = [_expect(pair, list) for pair in _expect(value, list)]
        value = frozenset((_expect(k, str, int, bool), _read_constant(v, type)) for k, v in pairs)
    elif (
        op == "list"
        and type == "string"
        and {str}.issuperset(map(builtins.type, _expect(value, list)))
    ):
        value = frozenset(value)  # a word list may be long
    elif op == "list":
        value = frozenset(_read_constant(item, type) for item in _expect(value, list))
    elif op == "column":
        query, column = _expect(value, list)
        value = (_expect(query, str), _expect(column, str))
    else:
        _expect(value, str, NoneType)
    node = Expr(op, type, tuple([_read_reference(index, nodes) for index in indexes]), value)
    # Lowering adds nodes to the MAX_NODES that an author may write.
    if node.height > MAX_HEIGHT or node.size > 4 * MAX_NODES:
        raise ValueError("too deep or too large")
    if tests_a_fold(node):  # `fold` kept more characters when formats 1 to 3 were built
        from playbook_runtime.expressions.folded import with_texts_as_folded

        return with_texts_as_folded(node)
    return node


def _read_constant(value: Any, type: Type) -> Any:
    _expect(value, *_JSON_TYPES.get(type, ()))
    if type == "duration":
        return value * _MICROSECOND
    if type in ("float", "number") and not isinstance(value, int):
        return convert(value, "float")
    return convert(value, type) if type in ("date", "datetime") else value


def _read_reference(index: Any, nodes: list[Expr]) -> Expr:
    if not 0 <= _expect(index, int) < len(nodes):
        raise ValueError("refers to an expression that is not there")
    node: Expr = nodes[index]
    return node


def _expect(value: Any, *types: type) -> Any:
    if type(value) not in types or (type(value) is float and not math.isfinite(value)):
        raise ValueError(f"unexpected {type(value).__name__}")
    return value


@cache
def _reader(annotation: Any) -> _Reader:
    """Build the function that reads one field of the plan's records, from its annotation."""
    origin, args = get_origin(annotation), get_args(annotation)
    if annotation is Any:
        return lambda value, nodes: value
    if annotation == "InputField":  # inside itself, so its reader is not built yet
        return lambda value, nodes: _reader(InputField)(value, nodes)
    if annotation is Expr:
        return _read_reference
    if origin is Literal:
        return lambda value, nodes: args[args.index(value)]
    if origin is tuple:
        item = _reader(args[0])
        return lambda value, nodes: tuple([item(each, nodes) for each in _expect(value, list)])
    if NoneType in args:
        present = _reader(args[0])
        return lambda value, nodes: None if value is None else present(value, nodes)
    if hasattr(annotation, "_fields"):
        return _record_reader(annotation)
    types = (int, float) if annotation is float else (annotation,)
    return lambda value, nodes: _expect(value, *types)


def _record_reader(record: Any) -> _Reader:
    readers = {name: _reader(kind) for name, kind in record.__annotations__.items()}
    required = readers.keys() - record._field_defaults.keys()

    def read(value: Any, nodes: list[Expr]) -> Any:
        if not required <= _expect(value, dict).keys() <= readers.keys():
            odd = sorted((required - value.keys()) | (value.keys() - readers.keys()))
            raise ValueError(f"missing or unknown field {odd[0]!r}")
        fields = {}
        for name, item in value.items():
            try:
                fields[name] = readers[name](item, nodes)
            except ValueError as error:
                raise ValueError(f"{name}: {error}") from None
        return record(**fields)

    return read
