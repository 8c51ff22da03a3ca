"""What is worth measuring in a playbook's evidence, written as it would be in a rule."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from playbook_runtime.values import NUMERIC
from playbookc.measure.learning.columns import AN_ID, Column, commonest
from playbookc.measure.learning.rounding import cuts, roundest, spelt
from playbookc.measure.learning.tests import is_plain, listed

_WINDOWS = ("10m", "1h", "1d", "7d")
_RECENT = ("1h", "1d", "7d", "30d")
_MOST_VALUES = 8  # of a column, each of which is counted
_MOST_FILTERS = 24  # of a query, that are also tried within a window or under a sum


def of_one_row(column: Column, has_clock: bool) -> Iterator[str]:
    """Yield a column, and what can be worked out from it."""
    text = column.text
    if column.type not in ("date", "datetime", "string[]", "integer[]"):
        yield text
    if column.type in ("date", "datetime") and has_clock:
        yield f"now - {text}"
    if column.type == "datetime":
        yield from (f"hour({text})", f"weekday({text})")
    if column.type.endswith("[]") or is_free_text(column):
        yield f"length({text})"
    if column.type == "string" and _are_addresses(column):
        yield f"domain({text})"


def of_many_rows(
    query: str, columns: Sequence[Column], tests: Sequence[str], has_clock: bool
) -> Iterator[str]:
    """Yield counts, sums and peaks, the plainest first. `tests` are the playbook's own, of a row.

    Some do not compile, such as a peak over rows that have no time.
    """
    usable = [each for each in columns if not each.left_out]
    numbers = [each.text for each in usable if each.type in NUMERIC]
    times = [each.text for each in usable if each.type in ("date", "datetime")]
    # How many ids there are, or how often one comes, says nothing of which they are.
    keys = [
        each.text
        for each in columns
        if each.left_out == AN_ID or (not each.left_out and each.type == "string")
    ]
    filters = [*tests, *(test for each in usable for test in _filters(each))]
    yield f"count({query})"
    yield from (f"{total}({x})" for x in numbers for total in ("sum", "max", "min", "avg"))
    yield from (f"count_distinct({key})" for key in keys)
    yield from (f"count({query} where {test})" for test in filters)
    yield from (f"peak(count({query}) within {span})" for span in _WINDOWS)
    yield from (f"peak(count({query}) per {key})" for key in keys)
    for time in times:
        yield f"max({time}) - min({time})"
        if has_clock:
            yield from (f"now - {end}({time})" for end in ("min", "max"))
            yield from (f"count({query} where {time} > now - {span})" for span in _RECENT)
    for span in _WINDOWS[1:3]:
        yield from (f"peak(sum({x}) within {span})" for x in numbers)
        yield from (f"peak(count_distinct({key}) within {span})" for key in keys)
    for test in filters[:_MOST_FILTERS]:
        yield from (f"peak(count({query} where {test}) within {span})" for span in _WINDOWS[:3])
        yield f"count({query} where {test}) / count({query})"
        yield from (f"sum({x} where {test})" for x in numbers[:3])


def is_free_text(column: Column) -> bool:
    """Say whether a text column has too many different values to be only a category."""
    if column.type != "string":
        return False
    distinct = set(column.values) - {None}
    return len(distinct) > min(200, len(column.values) / 10) or any(len(x) > 40 for x in distinct)


def _are_addresses(column: Column) -> bool:
    first = [value for value in column.values[:1000] if value]
    return sum(" " not in x and ("@" in x or "://" in x) for x in first) > len(first) / 2


def _filters(column: Column) -> Iterator[str]:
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
