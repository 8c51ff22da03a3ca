"""The columns and inputs that rules could read, and which of them must not be learned from."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from typing import Any

from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.plan import Plan
from playbook_runtime.sql.names import usable_name
from playbook_runtime.values import Type, convert
from playbookc.measure.backtest.decisions import VERDICT
from playbookc.measure.learning.evidence import CaseWithEvidence

_ID_NAME = re.compile(
    r"(?i:(^|_)(id|uid|uuid|guid|pk)$|^id_|^(key|index|idx|row|unnamed_*0|row_?(id|no|num|number))$"
    r"|^(user|account|case|customer|order|session|device|transaction|txn)_?(id|no|num|number|ref)$)"
    r"|[a-z](Id|ID)$"
)
_PARTY_NAME = re.compile(
    r"(?i)((from|to|src|dst|source|target)_?)?(user(_?name)?|account|customer|client|member|device"
    r"|buyer|seller|payer|payee|sender|recipient|author|owner|reporter|reviewer|rater|ratee)|.*_by"
)
_LABEL_NAME = re.compile(r"(?i)(expected_|true_)?label")
_TYPES: dict[Type, set[type]] = {
    "boolean": {bool}, "integer": {int}, "number": {int, float}, "string": {str},
    "date": {date}, "datetime": {datetime},
}  # fmt: skip
_ENOUGH = 40  # values, to judge a column by them

AN_ID, THE_LABEL, IGNORED = "is an id", "gives the label away", "is named by --ignore"
DECIDED = "is what the rules or a reviewer decided, which new rules would change"
MIXED = "has no one type; declare it in the query's `columns` header"


@dataclass
class Column:
    """A query's column, or an input. With `many` rows, `values` has those of all cases."""

    owner: str
    name: str
    type: Type
    many: bool
    values: list[Any]
    left_out: str | None = None  # why

    @property
    def text(self) -> str:
        return f"{self.owner}.{self.name}"


def columns_of(
    plan: Plan, cases: Sequence[CaseWithEvidence], held: Sequence[CaseWithEvidence]
) -> list[Column]:
    """Return the inputs and the baseline's columns, with their values in `cases`.

    A column with no type takes that of its values in `held`, which are converted to it.
    """
    found = [
        Column("input", field.name, field.type, False, [case.inputs[field.name] for case in cases])
        for field in plan.inputs
        if not field.fields  # a list of objects is among the queries
    ]
    for query in (each for each in plan.queries if each.baseline):
        blank = [dict.fromkeys(name for name, _ in query.columns)] if query.one_row else []
        rows = [row for case in cases for row in case.rows[query.id] or blank]
        for name, kind in query.columns:
            column = Column(query.id, name, kind, not query.one_row, [])
            if query.origin == "decisions" and name in (*VERDICT, "tags", "outcome"):
                column.left_out = DECIDED
            if kind == "any":
                _give_type(column, [row for case in held for row in case.rows.get(query.id, ())])
            column.values = [row[name] for row in rows]
            found.append(column)
    return found


def named(
    option: str, name: str, columns: Sequence[Column], others: Collection[str] = ()
) -> list[Column]:
    """Return the columns that an option names, or raise PlaybookError unless it is in `others`."""
    spellings = {name.lower(), usable_name(name)}  # a file's `Home Country` is `home_country`
    found = [x for x in columns if spellings & {x.name.lower(), x.text.lower(), x.owner}]
    if not found and name not in others:
        near = closest(name, [*(x.name for x in columns), *(x.text for x in columns), *others])
        advice = f"; did you mean `{near}`?" if near else ""
        raise PlaybookError(f"{option} {shorten(name)} is no column, query or input{advice}")
    return found


def leave_out(
    plan: Plan, columns: Sequence[Column], cases: Sequence[CaseWithEvidence], label: str
) -> None:
    """Mark the ids, and the columns that are the label in another form."""
    bound = {slot.name for query in plan.queries for slot in query.slots}
    same = {key.input for query in plan.queries if query.history for key in query.history.same}
    bound |= {field.parameter for field in plan.inputs if field.name in same}
    keys = {x.name for x in plan.inputs if x.parameter in bound and x.type in ("string", "integer")}
    inputs = [x for x in columns if x.owner == "input" and x.name in keys]
    labels = {each.id.lower() for each in plan.labels}
    wanted = [case.expected == label for case in cases]
    reasons: dict[str, str] = {}
    for column in columns:
        distinct = set(column.values) - {None} if column.type in (*_TYPES, "float") else set()
        has_labels = len(distinct) > 1 and all(str(x).lower() in labels for x in distinct)
        if (
            _LABEL_NAME.fullmatch(column.name)
            or (has_labels and labels - {"0", "1", "true", "false"})
            or (not column.many and _mirrors(column.values, len(distinct) <= len(labels), wanted))
        ):
            reasons[column.name] = THE_LABEL
        elif (
            _ID_NAME.search(column.name)
            or column.name in keys
            or _is_serial(column, distinct)
            or _is_party(column, distinct)
            or any(_copies(column, each, cases) for each in inputs)
        ):
            reasons[column.name] = AN_ID
    for column in columns:  # by name, as several queries may return one column of a table
        column.left_out = column.left_out or reasons.get(column.name)


def _give_type(column: Column, rows: list[dict[str, Any]]) -> None:
    cells = [row[column.name] for row in rows]
    classes = {float if isinstance(x, float) else type(x) for x in cells if x is not None}
    if not classes:
        return
    try:
        kind = next(kind for kind, allowed in _TYPES.items() if classes <= allowed)
        cells, column.type = [convert(cell, kind) for cell in cells], kind
    except (StopIteration, ValueError):
        column.left_out = MIXED
    for row, cell in zip(rows, cells, strict=True):
        row[column.name] = cell


def _mirrors(values: list[Any], has_few: bool, wanted: list[bool]) -> bool:
    """Say whether a column with few values, or whether a column is null, tells every label."""
    if not has_few and None not in values:
        return False
    marks = values if has_few else [value is None for value in values]
    pairs = set(zip(map(repr, marks), wanted, strict=True))
    return len(pairs) == len({mark for mark, _ in pairs})


def _is_serial(column: Column, distinct: set[Any]) -> bool:
    """Say whether each value occurs once, in a way that measurements would not."""
    if len(distinct) < max(_ENOUGH, 0.99 * (len(column.values) - column.values.count(None))):
        return False
    if column.type == "integer":
        # Among this many random numbers in this range, some would be the same.
        return bool(max(distinct) - min(distinct) < len(distinct) * min(len(distinct) / 20, 20))
    is_code = re.compile(r"(?=.*[0-9])[\w#:+=-]+", re.ASCII).fullmatch
    return column.type == "string" and all(map(is_code, distinct))


def _is_party(column: Column, distinct: set[Any]) -> bool:
    """Say whether a column says who acted. With few values, it says what kind of party."""
    is_named = _PARTY_NAME.fullmatch(column.name) is not None
    return is_named and column.type in ("string", "integer") and len(distinct) >= _ENOUGH / 2


def _copies(column: Column, key: Column, cases: Sequence[CaseWithEvidence]) -> bool:
    if column.type not in ("string", "integer") or column.owner == "input":
        return False
    pairs = (
        (row[column.name], value)
        for case, value in zip(cases, key.values, strict=True)
        for row in case.rows[column.owner]
    )
    return bool(column.values) and all(a is not None and str(a) == str(b) for a, b in pairs)


def commonest(column: Column, most: int) -> Iterator[Any]:
    """Yield a column's commonest values, in an order that does not depend on that of its rows."""
    counts = Counter(value for value in column.values if value is not None)
    return iter(sorted(counts, key=lambda value: (-counts[value], value))[:most])
