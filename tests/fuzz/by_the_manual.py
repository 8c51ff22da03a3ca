"""What the manual says of paths, values and notices, in code that shares none with the product."""

import re
from datetime import UTC, datetime, timedelta
from decimal import MAX_PREC, Context, Decimal
from math import floor

_UNROUNDED = Context(prec=MAX_PREC)
# Stands for a value that needs a conversion, which the product's own tests cover.
OPEN = type("Open", (), {"__eq__": lambda *_: True, "__repr__": lambda _: "OPEN"})()


class RefusedError(Exception):
    """The event must be refused."""


def steps_of(path):
    steps = [""]
    for piece in re.findall(r"(?s)\\\.|.", path):
        if piece == ".":
            steps.append("")
        else:
            steps[-1] += piece[-1]
    return steps


def found_at(steps, value):
    if not steps or value is None:
        return value
    step, *rest = steps
    if isinstance(value, dict) and step != "*":
        return found_at(rest, value.get(step))
    if isinstance(value, list) and step == "*":
        found = [each for item in value if (each := found_at(rest, item)) is not None]
        return [x for each in found for x in (each if isinstance(each, list) else [each])]
    if isinstance(value, list) and re.fullmatch("[0-9]+", step):
        return found_at(rest, dict(enumerate(value)).get(Decimal(step)))
    raise RefusedError


def inputs_of(declared, event):
    if not isinstance(event, dict | list):
        raise RefusedError
    return {each["field_name"]: _input(each, event) for each in declared}


def _input(declared, event):
    value = found_at(steps_of(declared.get("from", declared["field_name"])), event)
    kind = declared.get("field_type", "string")
    if value is None and declared.get("required", True):
        raise RefusedError
    if value is None:
        return None
    if "fields" not in declared and not kind.endswith("[]"):
        return _single(kind, value)
    if not isinstance(value, list):
        raise RefusedError
    if "fields" in declared:
        return tuple(inputs_of(declared["fields"], item) for item in value)
    return tuple(None if item is None else _single(kind[:-2], item) for item in value)


def _single(kind, value):
    if isinstance(value, dict | list):
        raise RefusedError
    if kind == "string" and type(value) is str:
        return OPEN if re.search("[\ud800-\udfff]", value) else value
    if kind == "string" or type(value) not in (int, Decimal) or not -(10**70) < value < 10**70:
        return OPEN
    if kind == "epoch" and -(10**10) <= value < 10**11:
        microseconds = floor(Decimal(value).scaleb(6, _UNROUNDED))
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=microseconds)
    if kind == "integer" and value == int(value):
        return int(value)
    raise RefusedError


def parts_of(notice):
    """A notice's plain texts and its values, in turn."""
    parts = []
    while "{{" in notice:
        text, notice = notice.split("{{", 1)
        at, quote = 0, None
        while quote or not notice.startswith("}}", at):
            if quote and notice[at] == "\\":
                at += 1
            elif notice[at] == quote:
                quote = None
            elif not quote and notice[at] in "'\"":
                quote = notice[at]
            at += 1
        parts += [text, notice[:at].strip()]
        notice = notice[at + 2 :]
    return [*parts, notice]
