"""Reads one case as a caller sent it: an event or a request as JSON, or inputs by name."""

import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime.errors import InputError, PlaybookError, closest, shorten
from playbook_runtime.numbers import from_spelling
from playbook_runtime.plan import InputField
from playbook_runtime.values import convert

MAX_BYTES = 1 << 20
MAX_DEPTH = 100
REPEATED = "is a repeated key"
_TOO_DEEP = f"is nested deeper than the limit of {MAX_DEPTH}"


class BadJsonError(ValueError):
    """`problem` ends a sentence about what is at `path`. It quotes no value."""

    def __init__(self, problem: str, path: Sequence[str] = ()) -> None:
        super().__init__(problem, path)
        self.problem, self.path = problem, list(path)

    def about(self, whole: str) -> str:
        """Return the sentence. `whole` names the text."""
        return f"{shorten('.'.join(self.path), 200) if self.path else whole} {self.problem}"


class _Fault(NamedTuple):
    """Stands where the parser met a fault, because the parser does not know the path."""

    problem: str


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members: dict[str, Any] = {}
    for key, value in pairs:
        members[key] = _Fault(REPEATED) if key in members else value
    return members


_DECODER = json.JSONDecoder(
    object_pairs_hook=_object,
    parse_float=from_spelling,
    # Python's parser takes NaN, which a run would then read as a missing value.
    parse_constant=lambda _: _Fault("should be a finite number"),
)


def parse_case(data: bytes | bytearray) -> Any:
    """Parse JSON in which numbers keep their digits, or raise BadJsonError."""
    try:
        value = _DECODER.decode(data.decode("utf-8-sig"))
    except UnicodeDecodeError:
        raise BadJsonError("is not UTF-8") from None
    except json.JSONDecodeError as error:
        raise BadJsonError(f"is not valid JSON: {error}") from None
    except ValueError:
        raise BadJsonError("holds a number with too many digits") from None
    except RecursionError:
        raise BadJsonError(_TOO_DEEP) from None
    _check(value, 1)
    return value


def _check(value: object, depth: int) -> None:
    if isinstance(value, _Fault):
        raise BadJsonError(value.problem)
    if not isinstance(value, dict | list):
        return
    if depth > MAX_DEPTH:
        raise BadJsonError(_TOO_DEEP)
    for step, item in value.items() if isinstance(value, dict) else enumerate(value):
        try:
            _check(item, depth + 1)
        except BadJsonError as error:
            error.path.insert(0, str(step))
            raise


def read_event(path: Path) -> Any:
    """Return the event in a file, or on standard input for `-`, within the service's limits."""
    is_piped = str(path) == "-"
    name = "standard input" if is_piped else path
    try:
        with nullcontext(sys.stdin.buffer) if is_piped else path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise BadJsonError("is over the limit of 1 MiB")
        event = parse_case(data)
    except OSError as error:
        raise PlaybookError(f"{name}: {error.strerror}") from None
    except BadJsonError as error:
        advice = "; for many events, give --cases" if "Extra data" in error.problem else ""
        raise PlaybookError(f"{name}: {error.about('the event')}{advice}") from None
    if not isinstance(event, dict | list):
        raise PlaybookError(f"{name}: the event should be a JSON object")
    return event


def stray_fields(fields: Sequence[InputField], given: Mapping[str, Any]) -> Iterator[InputError]:
    """Yield each undeclared key in a list of objects, lest a misspelt field be read as null."""
    for field in (each for each in fields if each.fields):
        names, items = [each.name for each in field.fields], None
        with suppress(ValueError):  # a run says what is wrong with it
            items = convert(given.get(field.name), field.type)
        for index, item in enumerate(items or ()):
            for key in item if isinstance(item, Mapping) else ():
                if key not in names:
                    near = closest(key, names)
                    help = f"did you mean `{near}`?" if near else f"use {', '.join(names)}"
                    problem = f"has the unknown field {shorten(key)}; {help}"
                    yield InputError(field.name, problem, f"{field.name}.{index}")
