"""Reads lengths of time, like `7d`, and times that may be given as so long ago."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from playbook_runtime.errors import shorten
from playbook_runtime.values import convert

_LENGTH = re.compile(r"([0-9]{1,9}(?:\.[0-9]+)?)([smhd])")
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400}
_LONGEST = 36_500 * _SECONDS["d"]


class Period(NamedTuple):
    """The clocks from `since`, and before `until`. An end that is None is open."""

    since: datetime | None = None
    until: datetime | None = None


ALL_TIME = Period()


def read_length(text: str) -> timedelta:
    """Return a length as a condition spells it, or raise ValueError."""
    found = _LENGTH.fullmatch(text.strip())
    if found is None or not 1 <= (seconds := float(found[1]) * _SECONDS[found[2]]) <= _LONGEST:
        raise ValueError(
            f"should be from 1s to 36500d, like 90m, 12h or 7d, but is {shorten(text)}"
        )
    return timedelta(seconds=seconds)


def read_cut_off(text: str) -> datetime:
    """As `read_time`, for a time before which all is erased, so a likely slip is refused."""
    if _LENGTH.fullmatch(text.strip()) and read_length(text) < timedelta(days=1):
        raise ValueError(
            f"should be at least a day ago, but is {shorten(text)}; `m` is minutes, so write "
            "six months as 180d"
        )
    if (moment := read_time(text)) > datetime.now(UTC):
        raise ValueError(f"should be in the past, but is {shorten(text)}, which would erase all")
    return moment


def read_time(text: str) -> datetime:
    """Return a time, a date's midnight in UTC, or the time so long ago. Else raise ValueError."""
    if _LENGTH.fullmatch(text.strip()):
        return datetime.now(UTC) - read_length(text)
    try:
        moment: datetime = convert(text, "datetime")
    except ValueError:
        wanted = "a time like 2026-01-31T09:30:00Z, a date, or so long ago, like 7d"
        raise ValueError(f"should be {wanted}, but is {shorten(text)}") from None
    return moment
