"""Stops a query that SQLite would answer wrongly, without an error of its own.

SQLite has no type for times, puts every number before every text, and takes a word for zero.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from typing import Any

from playbook_runtime.adapters.databases.forms import LAST_JULIAN_DAY, NUMBERS, form_of
from playbook_runtime.adapters.databases.sqlite import DRIVER
from playbook_runtime.adapters.databases.vetting import Columns, Stored
from playbook_runtime.errors import EvidenceError, shorten
from playbook_runtime.plan import Sql, Use
from playbook_runtime.protocols import EvidenceRequest

TIME_FUNCTION = "playbook_time"

_RESPELT = {"padded", "utc"}  # by `TIME_FUNCTION`, to meet a `time`
_IN_ORDER = {"date", "time", "empty", *_RESPELT}
_WITH_T = {"date", "T", "T_utc", "empty"}
# By the form of a time, the forms that it can be compared with.
_FITTING = {
    "time": _IN_ORDER, "padded": _IN_ORDER, "utc": _IN_ORDER, "T": _WITH_T, "T_utc": _WITH_T,
    "date": _IN_ORDER | _WITH_T,  # against a day alone, only the first ten characters count
    "number": {"number"}, "seconds": {"seconds", "number"},
    "milliseconds": {"milliseconds", "number"}, "microseconds": {"microseconds", "number"},
}  # fmt: skip
_NO_ZONE = {"date", "time", "padded", "T", "empty", "word"}
_STYLES = {"padded": "time", "utc": "time", "T_utc": "T"}


class StatementCheck:
    """Checks one query, with one case's values. `ask` runs other statements."""

    def __init__(
        self,
        request: EvidenceRequest,
        columns: Columns,
        ask: Callable[[str, list[Any]], Sequence[Any]],
        is_local: bool,  # whether its times are not in UTC
    ) -> None:
        self._request, self._columns, self._ask, self._is_local = request, columns, ask, is_local

    def statement(self, sql: Sql, uses: Sequence[Use]) -> Sql:
        """Return the statement to run, or raise EvidenceError."""
        spans = set()
        for use in sorted(uses, key=lambda use: use.kind != "time"):
            if use.kind == "time" and not use.origin.tables:
                self._check_constant(use)
            elif use.kind not in ("calendar", "hidden"):
                for stored in self._columns.find(use.origin):
                    if self._check(use, stored) and use.span:
                        spans.add(use.span)
        fragments = list(sql.fragments)
        for at, start, end in sorted(spans, reverse=True):
            text = fragments[at]
            fragments[at] = f"{text[:start]}{TIME_FUNCTION}({text[start:end]}){text[end:]}"
        return sql._replace(fragments=tuple(fragments))

    def _check(self, use: Use, stored: Stored) -> bool:
        """Check one use, and say whether the column's times must be respelt."""
        if use.kind == "time":
            self._check_time_function(use, stored)
        elif use.kind in ("sum", "average"):
            self._check_total(use, stored)
        elif self._request.query.history and use.kind == "order" and use.value and use.value.slots:
            self._check_time_of_history(use, stored)  # only the compiler's own tests have slots
        elif use.value and (form := self._form_of_time(use.value)):
            return self._check_against_time(use, stored, form)
        elif use.kind == "equal":
            self._check_equality(use, stored)
        else:
            self._check_styles(use, stored)
        return False

    def _check_constant(self, use: Use) -> None:
        assert use.value is not None
        has_values = None not in self._bound(use.value)[1]
        if has_values and self._value(use.value) is None:
            raise EvidenceError(f"{_quoted(use.value)} is null; check its units and its time")

    def _check_time_function(self, use: Use, stored: Stored) -> None:
        assert use.value is not None
        for form, (_, cell, _) in sorted(self._columns.forms(stored, use.ruled_out).items()):
            self._require_no_zone(stored, form, cell)
            has_values = None not in self._bound(use.value, cell)[1]
            if (
                has_values
                and re.search("[0-9]", str(cell))
                and self._value(use.value, cell) is None
            ):
                call, advice = _quoted(use.value, stored), _advice(stored, form, cell)
                self._columns.refuse(stored, cell, f"for which {call} is null; {advice}")

    def _check_total(self, use: Use, stored: Stored) -> None:
        forms = self._columns.forms(stored, use.ruled_out)
        for form in ("word", "amount", "empty") if use.kind == "average" else ("word", "amount"):
            if form in forms:
                advice = f"mend that cell, or write `NULLIF({stored.column.written}, ...)`"
                why = f"which its {use.kind} would misread; {advice}"
                self._columns.refuse(stored, forms[form].example, why)

    def _check_against_time(self, use: Use, stored: Stored, form: str) -> bool:
        forms = self._columns.forms(stored, use.ruled_out)
        for own, (_, cell, _) in sorted(forms.items()):
            self._require_no_zone(stored, own, cell)
            if own not in _FITTING[form]:
                advice = f"{_advice(stored, own, cell)}, against a time like `:now`"
                why = f"where a time in another form is expected; {advice}"
                self._columns.refuse(stored, cell, why)
        return form == "time" and bool(forms.keys() & _RESPELT)

    def _check_time_of_history(self, use: Use, stored: Stored) -> None:
        for form, (_, cell, _) in sorted(self._columns.forms(stored, use.ruled_out).items()):
            self._require_no_zone(stored, form, cell)
            if form not in _IN_ORDER | _WITH_T:
                advice = _advice(stored, form, cell)
                if advice.startswith("write"):
                    advice += " in the history's SELECT, and name it with `AS`"
                self._columns.refuse(stored, cell, f"which is not a time in UTC as text; {advice}")

    def _check_equality(self, use: Use, stored: Stored) -> None:
        if use.number:
            forms = self._columns.forms(stored, use.ruled_out, few=True)
            word = None if forms.keys() & NUMBERS else forms.get("word")
            if odd := forms.get("numeral") or forms.get("amount") or word:
                why = f"as text, which never equals `{use.number}`; compare it with text"
                self._columns.refuse(stored, odd.example, f"{why}, or cast it")
        elif use.parameters and use.value and not "".join(use.value.fragments).strip():
            # Appending '' turns a cell into text, as an input is. If the cell does not equal
            # that text, then no input can find it.
            column, table = stored.column.written, stored.table.written
            first = f"FROM {table} WHERE {column} IS NOT NULL LIMIT 1"
            for cell, is_found in self._ask(
                f"SELECT {column}, {column} = ({column}) || '' {first}", []
            ):
                if not is_found and not isinstance(cell, float):
                    why = "which no text equals; give the input its type, or cast one side"
                    self._columns.refuse(stored, cell, why)

    def _check_styles(self, use: Use, stored: Stored) -> None:
        partners = [each for origin in use.partners for each in self._columns.find(origin)]
        theirs = {form for each in partners for form in self._columns.forms(each)}
        forms = self._columns.forms(stored, use.ruled_out)
        times = forms.keys() - NUMBERS - {"word", "empty", "bytes"}
        styles = {_STYLES.get(form, form) for form in times | theirs} - {"date", "empty"}
        if times and "word" not in forms and (len(styles) > 1 or forms.keys() & NUMBERS):
            cell = forms[min(times)].example
            advice = _advice(stored, min(times), cell)
            why = f"among times in other forms, which sort apart; {advice}, and so for each"
            self._columns.refuse(stored, cell, why)

    def _require_no_zone(self, stored: Stored, form: str, cell: Any) -> None:
        if self._is_local and form not in _NO_ZONE:
            why = "which SQLite reads in UTC, so it cannot be used with this `time_zone`"
            self._columns.refuse(stored, cell, why)

    def _form_of_time(self, sql: Sql) -> str | None:
        """Return the form of a value that is the same in every row, if it is a time."""
        value = self._value(sql)
        is_computed = re.search(r"(?i)(date|time|julianday|unixepoch)\(", "".join(sql.fragments))
        if is_computed and re.fullmatch("[0-9]{9,}", str(value)):
            value = int(value)
        if isinstance(value, str) or (is_computed and value is not None and value > 2_000_000):
            return form if (form := form_of(value)) in _FITTING else None
        return None

    def _bound(self, sql: Sql, cell: Any = None) -> tuple[str, list[Any]]:
        parameters: Mapping[str, Any] = {**self._request.parameters, "": cell}
        return DRIVER._binder(sql)(parameters, self._request.now)

    def _value(self, sql: Sql, cell: Any = None) -> Any:
        text, values = self._bound(sql, cell)
        return self._ask(f"SELECT {text}", values)[0][0]


def as_bound_time(cell: Any) -> Any:
    """Respell a time in UTC as a bound one is spelt, so that the same moments are equal."""
    found = re.match(r"\S{10} [0-9:.]+", cell) if isinstance(cell, str) else None
    return datetime.fromisoformat(found[0]).isoformat(" ") if found else cell


def _advice(stored: Stored, form: str, example: Any) -> str:
    """Say how to read a form of time, if SQLite can."""
    if form in ("word", "amount", "local_date", "unreadable_time", "empty", *_RESPELT):
        return "store times like 2026-01-31 09:30:00"
    column = stored.column.written
    size = float(example) if re.fullmatch(r"[0-9.e+]+", str(example)) else 0
    if size <= LAST_JULIAN_DAY:
        return f"write `datetime({column})`"
    unit = next((f" / {10**power}" for power in (9, 6, 3) if size >= 10 ** (8 + power)), "")
    return f"write `datetime({column}{unit}, 'unixepoch')`"


def _quoted(sql: Sql, stored: Stored | None = None) -> str:
    names = [stored.column.written if stored and not x.name else f":{x.name}" for x in sql.slots]
    return shorten("".join(a + b for a, b in zip(sql.fragments, [*names, ""], strict=True)))
