"""What a rule may ask of a history: totals in windows, known outcomes, and how an input differs."""

from collections.abc import Iterator, Sequence
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from playbook_runtime.plan import Query
from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, HIDDEN, Column, filters_of, is_free_text
from playbookc.measure.learning.rounding import spelt
from playbookc.measure.learning.tests import listed

_HOUR, _DAY = timedelta(hours=1), timedelta(days=1)
_WINDOWS = (timedelta(minutes=10), _HOUR, _DAY, 7 * _DAY, 30 * _DAY, 90 * _DAY)
_OF_OUTCOMES = (_HOUR, _DAY, 7 * _DAY, 14 * _DAY, 30 * _DAY, 90 * _DAY)
_MOST_NUMBERS, _MOST_KEYS, _MOST_FILTERS = 4, 6, 8  # of one history


class Subject(NamedTuple):
    """A value to test. `cost` is how hard it is to read, where a plain column's is 1."""

    text: str
    cost: float = 1.0
    words: tuple[str, str] | None = None  # a test and its opposite; of a count, for `>= 1`
    multiple: str | None = None  # an input, to be compared with multiples of this value


def of_history(
    query: Query, columns: Sequence[Column], tests: Sequence[str], label: str
) -> Iterator[Subject]:
    """Yield the subjects of one history. `tests` are the playbook's own, of a row."""
    assert query.history is not None
    name, history = query.id, query.history
    own = {x.name: x for x in columns if x.owner == name}
    inputs = {x.name.lower(): x for x in columns if x.owner == "input"}
    # These are the same in every row, or different in every row, or only say when it counts.
    fixed = {x.column for x in (*history.same, history.own_row) if x}
    fixed |= {history.time, history.known_at or history.time}
    free = [x for x in own.values() if x.name not in fixed]
    usable = [x for x in free if not x.left_out]
    numbers = [x for x in usable if x.type in NUMERIC and not _is_flag(x)][:_MOST_NUMBERS]
    keys = [x for x in free if x.left_out in (AN_ID, HIDDEN)]
    keys = [*(x for x in usable if x.type == "string"), *keys]
    keys = [x for x in keys if x.type in ("string", "integer")][:_MOST_KEYS]
    flags = [x for x in usable if x not in numbers]
    marks = [*tests, *(test for x in flags for test in _marks(x, label))][:_MOST_FILTERS]
    kinds = [test for x in flags if x.type == "string" for test in filters_of(x)]
    kinds = [test for test in kinds if test not in marks][:_MOST_FILTERS]
    whole, time = timedelta(microseconds=history.within_us), own[history.time]
    windows = _windows(whole, time, own.get(history.known_at or ""))

    def within(shortest: timedelta = timedelta()) -> list[tuple[str, float]]:
        some = [(f" within {spelt(x)}", 0.05) for x in windows if x >= shortest]
        return [("", 0), *some]

    for span, more in within():
        yield Subject(f"count({name}{span})", 1.05 + more)
    for test in (*marks, *kinds):
        for span, more in within(timedelta() if test in marks else _HOUR):
            words = f"any({test}{span})", f"none({test}{span})"
            cost = 1.1 if test in marks else 1.3
            yield Subject(f"count({name} where {test}{span})", cost + more, words)
    for test in marks:
        for span, more in within(_DAY):
            share = f"count({name} where {test}{span}) / count({name}{span})"
            yield Subject(share, 1.6 + more)
        for end in ("min", "max"):
            yield Subject(f"now - {end}({time.text} where {test})", 1.5)
    yield from (Subject(f"now - {end}({time.text})", 1.3) for end in ("min", "max"))
    for column in (x for x in flags if not is_free_text(x)):
        yield Subject(f"last({column.text})", 1.1)
    if history.known_at and marks:
        return  # the rest is asked of the events themselves, which are known sooner
    for column in numbers:
        yield from (Subject(f"sum({column.text}{x})", 1.1 + more) for x, more in within(_HOUR))
        given = inputs.get(column.name.lower())
        measures = [
            (f"{total}({column.text}{span})", more)
            for total in ("avg", "max")
            for span, more in within(_DAY)
        ]
        measures += [(f"{total}({column.text})", 0.05) for total in ("median", "last")]
        for measure, more in measures:
            yield Subject(measure, 1.15 + more)
            if given and given.type in NUMERIC and not given.left_out:
                yield Subject(measure, 1.2 + more, multiple=given.text)
    for column in keys:
        for span, more in within(_HOUR):
            yield Subject(f"count_distinct({column.text}{span})", 1.15 + more)
        given = inputs.get(column.name.lower())
        if given and given.type == column.type and given.left_out in (None, AN_ID, HIDDEN):
            is_new = f"{given.text} not in {column.text}", f"{given.text} in {column.text}"
            yield Subject(is_new[0], 1.15, is_new)
            if not column.left_out:  # ids seldom come twice running
                differs, is_same = (f"{given.text} {op} last({column.text})" for op in ("!=", "=="))
                yield Subject(differs, 1.15, (differs, is_same))


def _windows(whole: timedelta, time: Column, known_at: Column | None) -> list[timedelta]:
    """Return the windows that are shorter than the history, and in which a row can be known."""
    wait = _DAY if time.type == "date" else timedelta()
    if known_at is None:
        return [x for x in _WINDOWS if wait <= x < whole]
    pairs = zip(time.values, known_at.values, strict=True)
    delay = min((_moment(b) - _moment(a) for a, b in pairs if a and b), default=timedelta())
    newest = [(delay // _DAY + 1) * _DAY] if delay >= _DAY else []  # the latest day that is known
    return [x for x in sorted({*newest, *_OF_OUTCOMES}) if delay < x < whole and wait <= x]


def _moment(time: date) -> datetime:
    if isinstance(time, datetime):
        return time.replace(tzinfo=None)
    return datetime(time.year, time.month, time.day)


def _is_flag(column: Column) -> bool:
    values: set[Any] = set(column.values) - {None}
    return column.type == "integer" and values <= {0, 1}


def _marks(column: Column, label: str) -> list[str]:
    """Return the test for the rows that stand out, such as bad ones, if a column marks any."""
    if column.type == "boolean":
        is_usual = column.values.count(True) > column.values.count(False)
        return [f"{column.text} == false" if is_usual else column.text]
    if _is_flag(column):
        return [f"{column.text} == {int(column.values.count(1) <= column.values.count(0))}"]
    return [f"{column.text} == {listed([label])}"] if column.is_outcome else []
