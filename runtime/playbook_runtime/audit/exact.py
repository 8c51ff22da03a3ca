"""Keeps what a result's JSON loses, so that a replay sees the very values that the run saw.

A column's declared type restores most values. Any other value that is not plain JSON is kept
beside the result as `[query, row, column, [kind, content]]`.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from ipaddress import ip_address
from typing import Any
from uuid import UUID

from playbook_runtime.audit.masking import NOT_STORED
from playbook_runtime.numbers import Exact, spelling
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.values import convert

_PLAIN = frozenset({type(None), bool, int, str})
_NOT_IN_JSON = ("date", "datetime", "string[]", "integer[]")


def exact_values(plan: Plan, evidence: Mapping[str, Any]) -> list[list[Any]]:
    """List the values of a result's evidence that JSON and the declared types cannot restore."""
    found = []
    for query in plan.queries:
        rows = evidence.get(query.id)
        if not rows or not isinstance(rows, list):
            continue
        restorable = {name for name, kind in query.columns if kind not in ("any", "duration")}
        fractional = [name for name, kind in query.columns if kind in ("float", "number")]
        for index, row in enumerate(rows):
            for name in fractional:
                if type(row[name]) is Exact:
                    found.append([query.id, index, name, ["decimal", spelling(row[name])]])
            if row.keys() <= restorable:
                continue
            for name, value in row.items():
                if name not in restorable and not _is_plain(value):
                    found.append([query.id, index, name, _tag(value)])
    return found


def restore_evidence(plan: Plan, shown: Mapping[str, Any], exact: list[Any]) -> dict[str, Any]:
    """Return a result's evidence from its JSON form and its `exact_values`."""
    columns = {query.id: dict(query.columns) for query in plan.queries}
    evidence: dict[str, Any] = dict(shown)
    for query, rows in shown.items():
        if isinstance(rows, list):
            typed = {n: kind for n, kind in columns[query].items() if kind in _NOT_IN_JSON}
            evidence[query] = [
                row
                | {n: convert(row[n], kind) for n, kind in typed.items() if row[n] != NOT_STORED}
                for row in rows
            ]
    for query, index, name, tagged in exact:
        kind = columns[query].get(name, "any")
        evidence[query][index][name] = (
            convert(_untag(tagged), "float") if kind in ("float", "number") else _untag(tagged)
        )
    return evidence


def restore_inputs(fields: Sequence[InputField], shown: Mapping[str, Any]) -> dict[str, Any]:
    """Return a case's inputs, or an item of one of its lists, from their exact JSON form."""
    inputs = {}
    for field in fields:
        value = shown[field.name]
        if field.fields and value is not None:
            value = tuple(restore_inputs(field.fields, item) for item in value)
        elif value != NOT_STORED:
            value = convert(value, field.type)
        inputs[field.name] = value
    return inputs


@dataclass(frozen=True)
class _Opaque:
    """Stands for a value of a driver's own class, of which only the text is known."""

    text: str

    def __str__(self) -> str:
        return self.text


def _is_plain(value: Any) -> bool:
    if type(value) is list:
        return all(map(_is_plain, value))
    if type(value) is dict:
        return all(type(key) is str and _is_plain(item) for key, item in value.items())
    return type(value) in _PLAIN or (type(value) is float and math.isfinite(value))


def _tag(value: Any) -> list[Any]:
    if value is None or isinstance(value, str | int):
        return ["plain", value]
    if isinstance(value, Mapping):
        return ["map", [[_tag(key), _tag(item)] for key, item in value.items()]]
    if isinstance(value, list | tuple):
        return ["list" if isinstance(value, list) else "tuple", [_tag(item) for item in value]]
    if isinstance(value, bytes | bytearray | memoryview):
        return ["bytes", value.hex()]
    if isinstance(value, timedelta):
        return ["duration", [value.days, value.seconds, value.microseconds]]
    for kind in (datetime, date, time, float, Decimal, UUID):
        if isinstance(value, kind):
            return [kind.__name__.lower(), str(value)]
    is_address = type(value).__name__ in ("IPv4Address", "IPv6Address")
    return ["address" if is_address else "other", str(value)]


def _untag(tagged: list[Any]) -> Any:
    kind, content = tagged
    return _READERS[kind](content)


_READERS: dict[str, Callable[[Any], Any]] = {
    "plain": lambda value: value,
    "map": lambda pairs: {_untag(key): _untag(item) for key, item in pairs},
    "list": lambda items: list(map(_untag, items)),
    "tuple": lambda items: tuple(map(_untag, items)),
    "bytes": bytes.fromhex,
    "duration": lambda parts: timedelta(*parts),
    "datetime": datetime.fromisoformat,
    "date": date.fromisoformat,
    "time": time.fromisoformat,
    "float": float,
    "decimal": Decimal,
    "uuid": UUID,
    "address": ip_address,
    "other": _Opaque,
}
