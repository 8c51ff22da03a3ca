"""The columns and inputs that rules could read, and which of them must not be learned from."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime
from itertools import pairwise
from typing import Any

from playbook_runtime.audit.masking import hides_anything, telling_texts
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.plan import Query
from playbook_runtime.sql.names import usable_name
from playbook_runtime.values import NUMERIC, Type, convert
from playbookc.measure.backtest.decisions import VERDICT
from playbookc.measure.learning.evidence import CaseWithEvidence
from playbookc.measure.learning.history import History
from playbookc.measure.learning.rounding import cuts, roundest, spelt
from playbookc.measure.learning.tests import is_plain, listed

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
_MOST_VALUES = 8  # of a column, each of which is counted
_ENOUGH = 40  # values, to judge a column by them

AN_ID, THE_LABEL, IGNORED = "is an id", "gives the label away", "is named by --ignore"
DECIDED = "is what the rules or a reviewer decided, which new rules would change"
HIDDEN = "is never stored, and a rule could spell out its values"
THE_FUTURE = "can see the future"
THE_CLOCK = "is the case's clock"
MIXED = "has no one type; declare it in the query's `columns` header"


@dataclass(eq=False)
class Column:
    """A query's column, or an input. With `many` rows, `values` has those of all cases."""

    owner: str
    name: str
    type: Type
    many: bool
    values: list[Any]
    left_out: str | None = None  # why
    barred: str | None = None  # why no option can bring it back
    is_outcome: bool = False  # it holds earlier cases' labels, as they became known

    @property
    def text(self) -> str:
        return f"{self.owner}.{self.name}"


def columns_of(history: History) -> list[Column]:
    """Return the inputs and the baseline's columns, and mark those that must not be learned from.

    A column with no type takes that of its values, which are converted to it.
    """
    plan, cases = history.source.cases.plan, history.cases
    found = [
        Column("input", field.name, field.type, False, [case.inputs[field.name] for case in cases])
        for field in plan.inputs
        if not field.fields  # a list of objects is among the queries
    ]
    for query in (each for each in plan.queries if each.baseline):
        blank = [dict.fromkeys(name for name, _ in query.columns)] if query.one_row else []
        seen, held = (history.examples,) * 2 if query.history else (cases, history.held)
        rows = [row for case in seen for row in case.rows.get(query.id) or blank]
        for name, kind in query.columns:
            column = Column(query.id, name, kind, not query.one_row, [])
            if query.origin == "decisions" and name in (*VERDICT, "tags", "outcome"):
                column.left_out = DECIDED
            if kind == "any":
                _give_type(column, [row for case in held for row in case.rows.get(query.id, ())])
            column.values = [row[name] for row in rows]
            found.append(column)
    _leave_out(history, found)
    for column in _hidden(history, found):
        column.left_out, column.barred = column.left_out or HIDDEN, column.barred or HIDDEN
    for column in found:
        if history.source.leak_of(column.owner, column.name):
            column.left_out = column.barred = THE_FUTURE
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


def _leave_out(history: History, columns: Sequence[Column]) -> None:
    """Mark the ids, the clock, and the columns that are the label in another form."""
    plan, cases, label = history.source.cases.plan, history.cases, history.label
    pasts = {query.id: query for query in plan.queries if query.history}
    late = {query.id for query in pasts.values() if query.history and query.history.known_at}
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
        if column.owner in late and column.type == "string" and distinct:
            column.is_outcome = distinct <= {each.id for each in plan.labels}
        if column.owner == "input" and column.values == [case.now for case in cases]:
            column.left_out = THE_CLOCK
        elif (
            _LABEL_NAME.fullmatch(column.name)
            or (has_labels and labels - {"0", "1", "true", "false"})
            or (
                column.owner in pasts.keys() - late
                and _is_own_label(history, pasts[column.owner], column)
            )
            or (not column.many and _mirrors(column.values, len(distinct) <= len(labels), wanted))
        ):
            reasons[column.name] = THE_LABEL
        elif (
            _ID_NAME.search(column.name)
            or column.name in keys
            or _is_serial(column, distinct)
            or _is_party(column, distinct)
            or (column.owner not in pasts and any(_copies(column, x, cases) for x in inputs))
        ):
            reasons[column.name] = AN_ID
    for column in columns:  # by name, as several queries may return one column of a table
        reason = reasons.get(column.name)
        if not (reason == THE_LABEL and column.owner in late):  # where it waits until it is known
            column.left_out = column.left_out or reason


def _hidden(history: History, columns: Sequence[Column]) -> list[Column]:
    """Return what `never_store` lists, and any column with the same name or the same texts."""
    plan = history.source.cases.plan
    if not hides_anything(plan):
        return []
    inputs = {field.name for field in plan.inputs if field.never_store}
    names = {name.lower() for name in inputs.union(*[x.never_store for x in plan.queries])}
    listed = [x for x in columns if x.name.lower() in names or x.owner in inputs]
    secrets = {text for column in listed for text in telling_texts(column.values)}
    return [x for x in columns if x in listed or not secrets.isdisjoint(telling_texts(x.values))]


def _is_own_label(history: History, query: Query, column: Column) -> bool:
    """Say whether, in the rows that are themselves cases, a column tells those cases' labels."""
    assert query.history is not None
    if len(set(column.values)) > _MOST_VALUES and None not in column.values:
        return False
    own, time = query.history.own_row, query.history.time
    keys = [own] if own else query.history.same
    wanted = {
        (None if own else x.now, *[x.inputs[key.input] for key in keys]): x.expected
        == history.label
        for x in history.held
    }
    cells = {
        (None if own else row[time], *[row[key.column] for key in keys]): row[column.name]
        for case in history.examples
        for row in case.rows.get(query.id, ())
    }
    known = [key for key in cells if key in wanted]
    values, labels = [cells[key] for key in known], [wanted[key] for key in known]
    is_enough = min(labels.count(True), labels.count(False)) >= _ENOUGH / 8
    return is_enough and _mirrors(values, len(set(values)) <= _MOST_VALUES, labels)


def _give_type(column: Column, rows: list[dict[str, Any]]) -> None:
    cells = [row[column.name] for row in rows]
    classes = {float if isinstance(x, float) else type(x) for x in cells if x is not None}
    if not classes:
        return
    try:
        kind = next(kind for kind, allowed in _TYPES.items() if classes <= allowed)
        cells, column.type = [convert(cell, kind) for cell in cells], kind
    except (StopIteration, ValueError):
        column.left_out = column.barred = MIXED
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


def is_free_text(column: Column) -> bool:
    """Say whether a text column has too many different values to be only a category."""
    if column.type != "string":
        return False
    distinct = set(column.values) - {None}
    return len(distinct) > min(200, len(column.values) / 10) or any(len(x) > 40 for x in distinct)


def filters_of(column: Column) -> Iterator[str]:
    """Yield the tests that pick a part of a column's rows."""
    text = column.text
    if column.type == "boolean":
        yield from (text, f"{text} == false")
    elif column.type == "string" and not is_free_text(column):
        values = filter(is_plain, commonest(column, _MOST_VALUES))
        yield from (f"{text} == {listed([value])}" for value in values)
    elif column.type in NUMERIC:
        ordered = sorted([value for value in column.values if value is not None])
        few = cuts(ordered, 3) if len(set(ordered)) <= 3 else _tails(ordered)
        if ordered and ordered[0] < 0 < ordered[-1]:
            few = [0, *few]
        for cut in dict.fromkeys(few):
            is_low = cut <= ordered[len(ordered) // 2]
            yield f"{text} {'<' if is_low else '>='} {spelt(cut)}"
    if None in column.values:
        yield f"{text} is null"


def _tails(ordered: Sequence[float]) -> list[int | float]:
    """Return round numbers that set apart the lowest and the highest values."""
    marks = [ordered[int(share * len(ordered))] for share in (0.01, 0.08, 0.3, 0.7, 0.92, 0.99)]
    pairs = pairwise(marks)
    return [roundest(low, high) for low, high in pairs if float(low) < float(high)]
