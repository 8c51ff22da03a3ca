"""The types of the language, and conversion of outside values to them and back to JSON."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, Literal

from playbook_runtime.errors import shorten
from playbook_runtime.numbers import (
    SAFE_INTEGER,
    Exact,
    as_whole,
    from_single,
    from_spelling,
    has_more_digits,
    spelling,
)

# `number` holds integers or floats; `any` is a column that nothing gave a type. Only an input
# is an `object[]`, and rules read it as a query.
Type = Literal[
    "boolean", "integer", "float", "number", "string", "date", "datetime", "duration", "null",
    "any", "string[]", "integer[]", "object[]",
]  # fmt: skip
Row = Mapping[str, Any]

NUMERIC: frozenset[Type] = frozenset({"integer", "float", "number"})
ORDERED: frozenset[Type] = NUMERIC | {"datetime", "duration"}
ITEM_TYPES: dict[Type, Type] = {"string[]": "string", "integer[]": "integer"}
TYPE_WORDS: dict[Type, str] = {
    "boolean": "true or false",
    "integer": "a whole number",
    "float": "a number",
    "number": "a number",
    "string": "text",
    "date": "a date",
    "datetime": "a date and time",
    "duration": "a duration",
    "null": "null",
    "any": "of no known type",
    "string[]": "a list of texts",
    "integer[]": "a list of whole numbers",
    "object[]": "a list of objects",
}
# Wider than any SQL integer or DECIMAL, and narrow enough that conversion stays cheap.
LARGEST_INTEGER = 10**77

_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,4})?"
_PLAIN = frozenset({str, int, bool, type(None)})
_BUILT_IN = _PLAIN | {float, date, datetime}
_AS_IS: dict[Type, type] = {"string": str, "boolean": bool, "date": date}
_BOOLEANS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def common_type(types: Iterable[Type]) -> Type | None:
    """Return the type that holds values of all these types, or None if they do not mix."""
    distinct = set(types) - {"null"}
    if len(distinct) <= 1:
        return next(iter(distinct), "null")
    return "number" if distinct <= NUMERIC else None


def convert(value: object, to: Type) -> Any:
    """Return `value` as type `to`, or raise ValueError saying why it is not one."""
    if type(value) is _AS_IS.get(to):
        return value
    if type(value) is int and to == "integer" and abs(value) <= LARGEST_INTEGER:
        return value
    if type(value) not in _BUILT_IN:
        value = as_built_in(value)
    if value is None or _is_nan(value):
        return None
    try:
        return _CONVERTERS[to](value)
    except (ValueError, TypeError, ArithmeticError, RecursionError):
        example = {"date": " like 2026-01-31", "datetime": " like 2026-01-31T09:30:00Z"}
        wanted = TYPE_WORDS[to] + example.get(to, "")
        found = "empty text" if type(value) is str and not value else shorten(value)
        if isinstance(value, list | tuple) and not to.endswith("[]"):
            found += "; declare a list column as `string[]`, or unnest it to one row for each item"
        raise ValueError(f"should be {wanted}, but is {found}") from None


def as_built_in(value: Any) -> Any:
    """Return a value of NumPy or pandas as Python's own, and any other as it is."""
    # By name and duck type, because neither library need be installed.
    kind = type(value)
    if not kind.__module__.startswith(("numpy", "pandas")):
        return value
    if kind.__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(value, datetime):
        return datetime.combine(value.date(), value.timetz())  # without its nanoseconds
    if not hasattr(value, "dtype") or not hasattr(value, "ndim"):
        return value
    if value.ndim:
        return [as_built_in(each) for each in value]
    if value.dtype.kind in "Mm":  # a time or a duration, whose nanoseconds come as an integer
        plain = value.item()
        if isinstance(plain, int):
            plain = value.astype(f"{value.dtype.kind}8[us]").item()
        return value if isinstance(plain, int) else plain
    # A short float stands for its shortest spelling.
    if value.dtype == "float32":
        return from_single(float(value))
    return float(str(value)) if value.dtype == "float16" else value.item()


def to_json(value: Any) -> Any:
    """Return a value that strict JSON can hold, for anything a database may return."""
    if (kind := type(value)) is dict:
        return {str(key): x if type(x) in _PLAIN else to_json(x) for key, x in value.items()}
    if kind is list:
        return [x if type(x) in _PLAIN else to_json(x) for x in value]
    if kind is datetime:
        return value.isoformat()
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else str(value)
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, Mapping):
        return {str(key): to_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_json(item) for item in value]
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return value.total_seconds()
    if isinstance(value, bytes | bytearray | memoryview):
        return value.hex()
    if _is_decimal(value) and value.is_finite() and abs(value) < LARGEST_INTEGER:
        return to_json(_number(value))
    return str(value)


def to_exact_json(value: Any) -> Any:
    """As `to_json`, but a number with more digits than a float becomes text, which keeps them."""
    if isinstance(value, Mapping):
        return {str(key): to_exact_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_exact_json(item) for item in value]
    return spelling(value) if has_more_digits(value) else to_json(value)


def _is_decimal(value: object) -> bool:
    # By duck type, because importing `decimal` would slow every start.
    return hasattr(value, "as_tuple")


def _is_nan(value: Any) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    return _is_decimal(value) and bool(value.is_nan())


def _number(value: Any) -> int | float | None:
    if isinstance(value, str):
        from decimal import Decimal

        text = value.strip()
        if text.lower() == "nan":
            return None
        if not re.fullmatch(_NUMBER, text):
            raise ValueError
        value = Decimal(text)
    if isinstance(value, bool):
        raise TypeError
    if isinstance(value, int):
        if abs(value) > LARGEST_INTEGER:
            raise ValueError
        return int(value)
    if _is_decimal(value):
        if abs(value) <= LARGEST_INTEGER and value == int(value):
            return int(value)
        if math.isfinite(value):
            return from_spelling(str(value))
    elif isinstance(value, float) and math.isfinite(value):
        if type(value) is Exact:
            return value
        return float(value) if abs(value) < SAFE_INTEGER else from_spelling(float.__repr__(value))
    raise TypeError


def _integer(value: object) -> int | None:
    number = _number(value)
    if isinstance(number, float):
        whole = as_whole(number)
        if whole is None or abs(whole) > LARGEST_INTEGER:
            raise ValueError
        return whole
    return number


def _float(value: object) -> float | None:
    number = _number(value)
    if isinstance(number, int):
        return float(number) if abs(number) < SAFE_INTEGER else Exact(number, 1)
    return number


def _boolean(value: object) -> bool:
    if isinstance(value, str):
        value = _BOOLEANS.get(value.strip().lower())
    if value not in (0, 1):
        raise ValueError
    return bool(value)


def _string(value: object) -> str:
    if isinstance(value, str):
        return str(value)
    if isinstance(value, date):
        return value.isoformat()
    # Ids and addresses have one spelling as text. Floats and booleans have several.
    if type(value) is int or type(value).__module__ in ("uuid", "ipaddress"):
        return str(value)
    if _is_decimal(value):
        return str(_integer(value))
    raise TypeError


def _datetime(value: object) -> datetime:
    if isinstance(value, str):
        text = value.strip().upper().removesuffix(" UTC")
        # Without this check, an id such as 20260131 would pass for a date.
        if text[4:5] != "-":
            raise ValueError
        value = datetime.fromisoformat(text)
    if isinstance(value, datetime):
        return value.replace(tzinfo=UTC) if value.tzinfo is None else value.astimezone(UTC)
    if isinstance(value, date):
        return datetime(value.year, value.month, value.day, tzinfo=UTC)
    raise TypeError


def _date(value: object) -> date:
    moment = _datetime(value)
    if moment.time() != time():
        raise ValueError
    return moment.date()


def _duration(value: object) -> timedelta:
    if isinstance(value, timedelta):
        return value
    if (seconds := _number(value)) is None:
        raise ValueError
    return timedelta(seconds=seconds)


def _list(value: object, item: Type) -> tuple[Any, ...]:
    if isinstance(value, str):  # SQLite and CSV files hold a list as JSON
        from playbook_runtime.strict_json import EXACT_JSON

        value = EXACT_JSON.decode(value)
    if not isinstance(value, list | tuple):
        raise TypeError
    return tuple([convert(each, item) for each in value])


_CONVERTERS: dict[Type, Callable[[Any], Any]] = {
    "boolean": _boolean,
    "integer": _integer,
    "float": _float,
    "number": _number,
    "string": _string,
    "date": _date,
    "datetime": _datetime,
    "duration": _duration,
    "any": lambda value: value,
    "string[]": lambda value: _list(value, "string"),
    "integer[]": lambda value: _list(value, "integer"),
    "object[]": lambda value: _list(value, "any"),
}
