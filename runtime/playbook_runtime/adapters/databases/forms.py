"""Sorts a column's cells by how they are written: as numbers, as times, or as words."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.amounts import read_amount
from playbook_runtime.adapters.files.dates import read_time

LAST_JULIAN_DAY = 5_373_484
# A large number may be a time since 1970. These are the least that is taken for each unit.
_COUNTS = {
    "nanoseconds": 1e17, "microseconds": 1e14, "milliseconds": 1e11, "seconds": LAST_JULIAN_DAY + 1
}  # fmt: skip
# `digits`, `numeral` and `amount` are text: `007`, `-9.5` and `95 EUR`.
NUMBERS = {"number", *_COUNTS, "digits", "numeral", "amount"}

_DAY = "[0-9]{4}-[0-9][0-9]-[0-9][0-9]"
_REAL_DAY = "[0-9]{4}-(?:0[1-9]|1[0-2])-(?:0[1-9]|[12][0-9]|3[01])"
_CLOCK = r"(?:[01][0-9]|2[0-4]):[0-5][0-9](?::[0-5][0-9](?:\.[0-9]+)?)?"
_PHONE = r"\+(?: *[0-9]){7,} *"
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
# A `time` is written as SQLite's bound ones are. A `padded` one has other decimals, and a `utc`
# one says so: they sort rightly too, except against the same moment.
_TEXT = re.compile(
    rf"(?P<empty>)|(?P<digits>[0-9]+)|(?P<date>{_DAY})"
    rf"|(?P<time>{_REAL_DAY} [0-2][0-9]:[0-5][0-9]:[0-5][0-9](?:\.(?!0{{6}})[0-9]{{6}})?)"
    rf"|(?P<padded>{_REAL_DAY} {_CLOCK})"
    rf"|(?P<utc>{_REAL_DAY} {_CLOCK} ?(?:[Zz]|[+-]00:00|\+00|(?:\+0000 )?UTC))"
    rf"|(?P<T>{_REAL_DAY}T{_CLOCK})|(?P<T_utc>{_REAL_DAY}T{_CLOCK} ?(?:[Zz]|[+-]00:00))"
    rf"|{_REAL_DAY}[ T]{_CLOCK} ?(?P<offset>[+-][0-9][0-9]:[0-9][0-9])"
    rf"|(?P<unreadable_time>{_DAY}.[0-9].*)"
    r"|(?P<local_date>(?:[0-9][0-9]?[/.-][0-9][0-9]?[/.-][0-9]{4}|[0-9]{2}(?:\.[0-9]{2}){2}"
    r"|[0-9]{4}[/-](?:[0-9][/-][0-9][0-9]?|[0-9][0-9][/-][0-9]))(?:[ ,].*)?)"
    rf"|(?P<word>{_PHONE}|{_OCTET}(?:\.{_OCTET}){{3}}|\D*)"
    r"|(?P<numeral> *[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{1,3})? *)",
    re.DOTALL,
)
_LONG = 40  # characters
_NO_LOCAL_DATE = re.compile(r"[0-9]{4}|[0-9.]+$")  # a year comes first, or it may be a version
_UNIT = re.compile(r"\s?%$|(?<=[0-9])\s[^\W\d]{1,8}$")
_ALL_NINES = str.maketrans("12345678", "9" * 8)


class Form(NamedTuple):
    """The cells of a column that are written in one way."""

    distinct: int
    example: Any
    lengths: frozenset[int]  # of `digits`


Forms = Mapping[str, Form]


def read_forms(cells: Iterable[Any]) -> Forms:
    """Sort distinct cells, none of them null, by their form."""
    groups: dict[str, list[Any]] = {}
    for cell in cells:
        groups.setdefault(form_of(cell), []).append(cell)
    return {
        # The example is the least cell, so that one with a leading zero is chosen if there is any.
        form: Form(
            len(group),
            min((cell for cell in group if cell != "0"), default="0"),
            frozenset(map(len, group) if form == "digits" else ()),
        )
        for form, group in groups.items()
    }


def form_of(cell: Any) -> str:
    """Return a cell's form. Each offset from UTC is a form of its own, such as `+02:00`."""
    if isinstance(cell, int | float):
        return next((name for name, least in _COUNTS.items() if cell >= least), "number")
    if not isinstance(cell, str):
        return "bytes"
    if found := _TEXT.fullmatch(cell):
        return found["offset"] or str(found.lastgroup)
    if len(cell) >= _LONG:
        return "word"
    if not _NO_LOCAL_DATE.match(cell) and read_time(cell):
        return "local_date"
    return "amount" if _is_amount(cell.translate(_ALL_NINES)) else "word"


@lru_cache(1024)
def _is_amount(text: str) -> bool:
    return read_amount(_UNIT.sub("", text.strip())) is not None
