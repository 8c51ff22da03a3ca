"""Checks the stored values that a query uses, on any engine.

The compiler says what a query does with each column. This asks the database what those columns
hold, and refuses a query whose answer would be wrong with no error from the engine.
"""

import math
import re
from collections.abc import Iterator, Mapping
from time import monotonic
from typing import Any, NamedTuple, NoReturn, Protocol

from playbook_runtime.adapters.databases.forms import NUMBERS, Forms, form_of, read_forms
from playbook_runtime.errors import EvidenceError, shorten
from playbook_runtime.plan import Facts, Name, Origin, Query, Use
from playbook_runtime.sql.results import RefusedError
from playbook_runtime.values import NUMERIC

_ID_WORDS = "id|key|phone|msisdn|number|no|card|pan|account|user|iban|imei|hash|code"
_ID_NAME = re.compile(rf"(?i:(?:^|[\W_])(?:{_ID_WORDS})s?)$|[a-z](?:Id|ID)s?$")
_WHOLE = "0|-?[1-9][0-9]*"
_PLAIN = {"integer": _WHOLE, "fraction": r"-?(0|[1-9][0-9]*)(\.[0-9]+)?"}
# Text that some engine casts to a number.
_CASTS = r"\s*[+-]?([0-9._]+([eE][+-]?[0-9]+)?|0[xXbB]\w+)\s*"
_PATIENCE = 100  # checks are made again after this many times as long as they took
_SLOW = 0.05  # seconds


class Stored(NamedTuple):
    """A column that has been found.

    Its kind is text, integer, fraction, local (a time with no zone), loose (each cell has its own
    type) or other.
    """

    table: Name
    column: Name
    kind: str


class Guard(NamedTuple):
    """A text parameter is refused if it fits `risky` and not `safe`. RE2 can read both."""

    parameter: str
    safe: str
    risky: str
    why: str

    def refusal(self, parameters: Mapping[str, Any]) -> EvidenceError | None:
        """Return the error for a case's value, if it is refused."""
        text = parameters.get(self.parameter)
        if text is None or re.fullmatch(self.safe, text) or not re.fullmatch(self.risky, text):
            return None
        return EvidenceError(f"`:{self.parameter}` is the text {shorten(text)}, {self.why}")


class Vetted(Protocol):
    """What the checks need from a store."""

    # Whether the engine turns text into a number to compare it with one, and any text at that.
    orders_text_as_numbers: bool
    takes_words_for_numbers: bool

    def kinds(self, select: str) -> list[tuple[str, str]]:
        """Return the name and the kind of each column of a SELECT, or raise RefusedError."""

    def cells(self, stored: Stored, few: bool) -> list[Any]:
        """Return the distinct cells in a sample of a column, which is smaller if `few`."""

    def place(self, stored: Stored, cell: Any) -> str:
        """Say where a cell is."""


class Columns:
    """What a database's columns are known to hold. A store drops it when it is out of date."""

    def __init__(self, store: Vetted) -> None:
        self.store = store
        self.expires = math.inf  # on the monotonic clock
        self.state = object()  # replaced when the queries that passed must be checked again
        self._made, self._spent = monotonic(), 0.0
        self._kinds: dict[tuple[str, Name], list[tuple[str, str]]] = {}
        self._forms: dict[tuple[Stored, tuple[str, ...], bool], Forms] = {}
        self._slow: set[object] = set()  # the keys of those too slow to read for every case

    def may_have_changed(self, *, quick: float = 0, least: float = 0) -> None:
        """Expire now if the checks took under `quick` seconds, or else after `least` or more."""
        patience = max(least, _PATIENCE * self._spent)
        self.expires = 0 if self._spent < quick else self._made + patience
        # An empty column passed only for lack of values, so read it again unless that is slow.
        for key, forms in list(self._forms.items()):
            if not forms and key not in self._slow:
                self._forms.pop(key, None)
                self.state = object()

    def find(self, origin: Origin) -> list[Stored]:
        """Return the column that an origin means, or none, or all those of a `*`."""
        column = origin.column
        for table in origin.tables:
            if column.plain != "*":
                if kinds := self._described(column.written, table):
                    return [Stored(table, column, kinds[0][1])]
                continue
            kinds = self._described("*", table)
            if column.written.isdecimal():
                kinds = kinds[int(column.written) :][:1]
            return [Stored(table, Name(name.lower(), f'"{name}"'), kind) for name, kind in kinds]
        return []

    def forms(self, stored: Stored, ruled_out: tuple[str, ...] = (), few: bool = False) -> Forms:
        """Return the forms of a column's cells, leaving out the values that the query rules out."""
        key, started = (stored, ruled_out, few), monotonic()
        if (forms := self._forms.get(key)) is None:
            cells = self.store.cells(stored, few)
            forms = read_forms(x for x in cells if x is not None and x not in ruled_out)
            if cells and monotonic() - started > _SLOW:
                self._slow.add(key)
            self._forms[key] = forms
            self._spent += monotonic() - started
        return forms

    def refuse(self, stored: Stored, cell: Any, why: str) -> NoReturn:
        """Raise the error that names a cell."""
        shown = shorten(cell) if cell != "" else "empty text"
        raise EvidenceError(f"{self.store.place(stored, cell)} has {shown} {why}")

    def _described(self, column: str, table: Name) -> list[tuple[str, str]]:
        if (column, table) not in self._kinds:
            started = monotonic()
            try:
                kinds = self.store.kinds(f"SELECT {column} FROM {table.written}")
            except RefusedError:  # the table has no such column
                kinds = []
            self._kinds[column, table] = kinds
            self._spent += monotonic() - started
        return self._kinds[column, table]


def vet(facts: Facts, columns: Columns) -> list[Guard]:
    """Raise EvidenceError if no case could trust a query, or return what each case must pass."""
    guards = [_lookup_guard(name, "fraction", "", columns) for name in facts.numeric_parameters]
    for use in facts.uses:
        if use.kind in ("order", "tie") or (use.kind == "equal" and _may_convert(use)):
            for stored in columns.find(use.origin):
                guards += _vet_use(use, stored, columns)
    return list(dict.fromkeys(guards))


def require_zones(facts: Facts, columns: Columns, zone: str) -> None:
    """Refuse a time with no zone, which a server in `zone` may have filled in by its own clock."""
    for stored in (stored for origin in facts.columns for stored in columns.find(origin)):
        if stored.kind == "local":
            raise no_zone(f"{stored.table.plain}.{stored.column.plain}", zone)


def no_zone(column: str, zone: str) -> EvidenceError:
    """Return the error for a column of times with no zone."""
    return EvidenceError(
        f"`{column}` holds times with no zone, and the server's own zone is {zone}; say which "
        'zone they are in with the setting `time_zone`, like `time_zone = "UTC"` or '
        '`time_zone = "Asia/Tokyo"`'
    )


def numeric_extremes(query: Query) -> list[str]:
    """Return the numeric columns that come from `min` or `max`, and so must not arrive as text."""
    names = query.facts.extremes if query.facts else ()
    return [
        name.lower() for name, kind in query.columns if name.lower() in names and kind in NUMERIC
    ]


def _may_convert(use: Use) -> bool:
    return bool(use.parameters or use.partners or use.number)


def _vet_use(use: Use, stored: Stored, columns: Columns) -> Iterator[Guard]:
    kind = _kind(stored, columns)
    if kind in _PLAIN:
        for name in use.parameters:
            yield _lookup_guard(name, kind, stored.column.plain, columns)
    if stored.kind not in ("text", "loose"):
        return
    partners = (each for origin in use.partners for each in columns.find(origin))
    meets_numbers = any(_kind(each, columns) in _PLAIN for each in partners)
    if use.kind == "equal":
        # To meet a column of text, SQLite turns a constant number into text, but not a column.
        if meets_numbers or (use.number and stored.kind == "text"):
            digits = columns.forms(stored, use.ruled_out, few=True).get("digits")
            if digits and not re.fullmatch(_WHOLE, digits.example):
                why = "as text, which would be taken for another value; cast the number to text"
                columns.refuse(stored, digits.example, why)
        return
    meets_numbers |= use.number is not None
    if meets_numbers and columns.store.orders_text_as_numbers:
        return
    # Any fixed order of ids will do to break a tie, or to take each pair once.
    is_paired = any(each.column.plain == stored.column.plain for each in use.partners)
    if (use.kind == "tie" or is_paired) and _ID_NAME.search(stored.column.plain):
        return
    forms = columns.forms(stored, use.ruled_out)
    _require_right_order(use, stored, forms, meets_numbers, columns)
    if forms.keys() == {"digits"}:  # all of one length, like postcodes, so their order is right
        length = len(forms["digits"].example)
        why = f"but is compared as text with the {length} digits of `{stored.column.plain}`"
        for name in use.parameters:
            yield Guard(name, f"[0-9]{{{length}}}", _CASTS, f"{why}; cast both to numbers")


def _kind(stored: Stored, columns: Columns) -> str:
    """Return a column's kind. One whose cells have their own types goes by a few of them."""
    if stored.kind != "loose":
        return stored.kind
    types = {type(form.example) for form in columns.forms(stored, few=True).values()}
    return "fraction" if float in types else "integer" if int in types else "text"


def _lookup_guard(parameter: str, kind: str, column: str, columns: Columns) -> Guard:
    numbers = f"the numbers in `{column}`" if column else "numbers"
    why = f"but is compared with {numbers}, so it would find the rows of another value"
    risky = "(?s).*" if columns.store.takes_words_for_numbers else _CASTS
    return Guard(parameter, _PLAIN[kind], risky, why)


def _require_right_order(
    use: Use, stored: Stored, forms: Forms, meets_numbers: bool, columns: Columns
) -> None:
    """As text, 95 is more than 900, and a word is more than any number or time."""
    others = {name: form for name, form in forms.items() if name not in ("word", "empty", "bytes")}
    stray = forms.get("word") or (forms.get("empty") if others.keys() & NUMBERS else None)
    are_words = not others or (
        stray is not None and stray.distinct > sum(each.distinct for each in others.values())
    )
    meets_a_numeral = use.text is not None and form_of(use.text) in NUMBERS
    if are_words and not meets_numbers and not (others and meets_a_numeral):
        return
    if stray:
        kind = "times" if others and not others.keys() & NUMBERS else "numbers"
        why = f"among {kind}, which would be put in the wrong order; mend that cell, or cast them"
        columns.refuse(stored, stray.example, why)
    name = stored.column.written
    advice = {
        "local_date": "read them as dates in the SQL, or store them like 2026-01-31",
        "amount": "store plain numbers, or take the number out and cast it",
        "numeral": f"write `CAST({name} AS DECIMAL(38, 9))`",
    }
    if digits := forms.get("digits"):
        lengths = digits.lengths | ({len(use.text or "")} if meets_a_numeral else set())
        if len(lengths) > 1 or len(others) > 1 or meets_numbers:
            advice["digits"] = f"write `CAST({name} AS BIGINT)`"
    for form in advice:
        if form in forms:
            why = f"as text, which would be put in the wrong order; {advice[form]}"
            columns.refuse(stored, forms[form].example, why)
