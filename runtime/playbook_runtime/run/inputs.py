"""Converts and validates a case's inputs."""

import math
from collections.abc import Mapping, Sequence
from datetime import UTC, date, datetime, timedelta
from fractions import Fraction
from typing import Any

from playbook_runtime.errors import InputError, shorten
from playbook_runtime.patterns import plain_matcher
from playbook_runtime.plan import InputField
from playbook_runtime.values import as_built_in, convert

LONGEST_SESSION_ID = 200
LONGEST_LIST = 10_000
_1970 = datetime(1970, 1, 1, tzinfo=UTC)


def validate_inputs(fields: Sequence[InputField], given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a typed value, perhaps null, for each declared input. Other keys are dropped."""
    return {field.name: validate_input(field, given.get(field.name)) for field in fields}


def validate_input(field: InputField, given: object) -> Any:
    """Return one input's typed value, or raise InputError. Objects become a tuple of dicts."""
    try:
        value = _epoch(given) if field.epoch else convert(given, field.type)
        if value is None:
            value = convert(field.default, field.type)
    except ValueError as error:
        raise InputError(field.name, _without_secrets(field, given, str(error))) from None
    if value is None:
        if field.required:
            raise InputError(field.name, "is required")
        return None
    if type(value) is not tuple:
        _check_text(field, value)
        return value
    if len(value) > LONGEST_LIST:
        problem = f"has {len(value):,} items, past the limit of {LONGEST_LIST:,}"
        raise InputError(field.name, problem)
    if field.fields:
        from playbook_runtime.run.events import typed_objects

        return typed_objects(field, value)
    for item in value:
        if item is not None:
            _check_text(field, item)
    return value


def _check_text(field: InputField, value: Any) -> None:
    if isinstance(value, str) and not value.isascii():
        try:
            value.encode()
        except UnicodeEncodeError:
            raise InputError(field.name, "is not valid Unicode text") from None
    if field.pattern is not None:
        text = str(value).lower() if isinstance(value, bool) else _as_text(value)
        if not plain_matcher(field.pattern, whole=True)(text):
            problem = f"should match the pattern {shorten(field.pattern)}, but is {shorten(text)}"
            raise InputError(field.name, _without_secrets(field, value, problem))


def _without_secrets(field: InputField, given: object, problem: str) -> str:
    """Quote no value that is never stored, and no object or list, which may hold anything."""
    wanted, is_list = problem.partition(", but is ")[0], field.type.endswith("[]")
    if isinstance(given, Mapping):
        return f"{wanted}, but is an object"
    if isinstance(given, list | tuple):
        return f"{wanted}, but {'has an item of another type' if is_list else 'is a list'}"
    if is_list and isinstance(given, str) and "pattern" not in wanted:
        return f"{wanted}; as text, it is written in JSON, between [ and ]"
    return wanted if field.never_store else problem


def _epoch(given: object) -> Any:
    """Read seconds since 1970. A stored input comes back as a time, so that is taken too."""
    given = as_built_in(given)
    if isinstance(given, date) or (isinstance(given, str) and given.strip()[4:5] == "-"):
        return convert(given, "datetime")
    if (seconds := convert(given, "number")) is None:
        return None
    # 10^11 is the year 5138 in seconds, and 1973 in milliseconds.
    if abs(seconds) >= 10**11 or seconds < -(10**10):
        raise ValueError(
            f"should be seconds since 1970, but is {shorten(given)}, which is too large"
        )
    if isinstance(seconds, int):
        return _1970 + timedelta(seconds=seconds)
    # Rounded up, a clock would have its own event in its past.
    return _1970 + timedelta(microseconds=math.floor(Fraction(str(seconds)) * 10**6))


def validate_session_id(given: object) -> str:
    """Return a session id that is fit to store and to show, or raise InputError."""
    if not isinstance(given, str):
        problem = f"should be text, but is {shorten(given)}"
    elif not given.strip():
        problem = "should not be empty"
    elif len(given) > LONGEST_SESSION_ID:
        problem = f"should have at most {LONGEST_SESSION_ID} characters, but has {len(given):,}"
    elif not given.isprintable():
        problem = f"should be printable, but is {shorten(given)}"
    else:
        return given
    raise InputError("session_id", problem)


def _as_text(value: Any) -> str:
    return str(value.isoformat() if hasattr(value, "isoformat") else value)
