"""Values on their way to ClickHouse, and back."""

import re
from collections.abc import Mapping
from datetime import date, datetime, time, timedelta
from functools import cache
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.numbers import from_single
from playbook_runtime.parameters import Binder, slot_values, without_zone
from playbook_runtime.plan import Sql
from playbook_runtime.sql.results import Mender

PARAMETER = "playbook_{}"  # with the value's position, from 1
_TYPES = {
    "boolean": "Bool",
    "float": "Float64",
    "integer": "Int64",
    "number": "Float64",
    "date": "Date32",
    "datetime": "DateTime64(6, 'UTC')",
}
_KINDS = {
    "boolean": "Bool",
    "integer": r"U?Int\d+",
    "float": r"B?Float\d+",
    "decimal": r"Decimal\d*",
    "text": r"String|FixedString|Enum\d*|IPv[46]",
    "uuid": "UUID",
    "date": "Date|Date32",
    "timestamp": r"DateTime\d*",
    "list": "Array",
}
_WRAPPER = re.compile(r"(?:Nullable\(|LowCardinality\(|SimpleAggregateFunction\(\w+, )(.*)\)", re.S)


def binder(sql: Sql) -> Binder:
    """Return a binder that writes each slot as `{name:Type}`, which the server fills in."""
    # Repeats share a name, so that GROUP BY recognises an expression from SELECT.
    slots = list(dict.fromkeys(sql.slots))
    get_values = slot_values(slots, without_zone)
    positions = [slots.index(slot) for slot in sql.slots]

    def bind(parameters: Mapping[str, Any], now: datetime) -> tuple[str, list[Any]]:
        pairs = [
            _placed(PARAMETER.format(index + 1), slots[index].type, value)
            for index, value in enumerate(get_values(parameters, now))
        ]
        rest = (pairs[at][0] + text for at, text in zip(positions, sql.fragments[1:], strict=True))
        return sql.fragments[0] + "".join(rest), [value for _, value in pairs]

    return bind


def _placed(name: str, kind: str, value: Any) -> tuple[str, Any]:
    """Return a placeholder, and the value to send for it."""
    declared = _TYPES.get(kind, "String")
    if value is None:
        # A null that is typed as text could not be compared with a number or a UUID.
        return (f"{{{name}:Nullable({declared})}}" if kind in _TYPES else " NULL "), None
    if isinstance(value, timedelta):
        if value.microseconds:
            return f"toIntervalMicrosecond({{{name}:Int64}})", value // timedelta(microseconds=1)
        return f"toIntervalSecond({{{name}:Int64}})", value // timedelta(seconds=1)
    if isinstance(value, date):
        if not 1900 <= value.year <= 2299:  # it would take the nearest that it has
            raise EvidenceError(f"ClickHouse has only the years 1900 to 2299, and not {value.year}")
        declared, value = _TYPES["datetime" if isinstance(value, datetime) else "date"], str(value)
    elif isinstance(value, time):
        declared, value = "String", str(value)
    elif type(value) is int:
        if value.bit_length() > 255:
            raise EvidenceError("a parameter is too large for any of ClickHouse's whole numbers")
        declared = "Int64" if value.bit_length() < 64 else "Int256"
    elif isinstance(value, float):
        value = float(value)
    return f"{{{name}:{declared}}}", value


def kind_of(declared: str) -> str:
    """Return the kind of one of ClickHouse's types, as `Inspector.describe` names it."""
    name = _bare(declared).partition("(")[0]
    return next((kind for kind, names in _KINDS.items() if re.fullmatch(names, name)), "other")


def names_no_zone(declared: str) -> bool:
    """Say whether a type is a time whose day and hour are those of the server's own zone."""
    return re.fullmatch(r"DateTime(64\(\d\))?", _bare(declared)) is not None


@cache
def mender(declared: str) -> Mender | None:
    """Return what makes a value of this type as other engines give it, if it is not so already."""
    name, _, inside = _bare(declared).partition("(")
    if name == "Array" and (mend := mender(inside[:-1])):
        return lambda items: [None if item is None else mend(item) for item in items]
    menders: dict[str, Mender] = {"Float32": from_single, "FixedString": _unpadded}
    return menders.get(name)


def _bare(declared: str) -> str:
    while wrapped := _WRAPPER.fullmatch(declared):
        declared = wrapped[1]
    return declared


def _unpadded(value: bytes) -> str | bytes:
    try:
        return value.rstrip(b"\0").decode()
    except UnicodeDecodeError:
        return value  # a hash or the like, which a text column then refuses
