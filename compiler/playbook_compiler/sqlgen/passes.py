"""Ordered passes, which give each case totals over the rows that its window holds.

Each reads a table of cases, with `pb_key`, `pb_group` and the clock `pb_at`, and a table of rows,
with `pb_group`, `pb_time`, `pb_from` and a column for each measure. A row counts for the cases of
its group from `pb_from` until `pb_time` plus the measure's length, both included.
Each returns a SELECT of `pb_key` and the measures. Only `extremes` and `joined` may lack a case.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

COUNT, SUM, MIN, MAX = "COUNT(_0)", "SUM(_0)", "MIN(_0)", "MAX(_0)"
DISTINCT = "COUNT(DISTINCT _0)"
_OF_A_LIST = {DISTINCT: "LIST_UNIQUE(_0)", "LIST(_0)": "_0"}
# In one stream of rows and cases, a case comes after the rows of its moment, which have no key.
_SO_FAR = "ORDER BY pb_at, pb_key NULLS FIRST ROWS UNBOUNDED PRECEDING"


class Measure(NamedTuple):
    """A total over the `column` of the rows that are at most `length` microseconds old."""

    name: str
    total: str  # SQL, in which `_0` is the column. A sum is of whole numbers, so it is exact
    column: str
    length: int

    def of(self, value: str) -> str:
        return self.total.replace("_0", value)


def frames(cases: str, rows: str, measures: Sequence[Measure], delay: int) -> str:
    """One moving frame for each length. Every row must count from `delay` after its time."""
    columns = _columns(measures)
    stream = (
        f"SELECT CAST(NULL AS BIGINT) AS pb_key, pb_group, pb_time AS pb_at, {', '.join(columns)} "
        f"FROM {rows} WHERE {_any_value(columns)} "
        f"UNION ALL SELECT pb_key, pb_group, pb_at{', NULL' * len(columns)} FROM {cases}"
    )
    totals = [
        f"{x.of(x.column)} OVER (PARTITION BY pb_group ORDER BY pb_at "
        f"RANGE BETWEEN {x.length} PRECEDING AND {delay} PRECEDING) AS {x.name}"
        for x in measures
    ]
    return _of_cases(stream, totals)


def differences(cases: str, rows: str, measures: Sequence[Measure], delay: int) -> str:
    """As `frames`, for counts and sums: the total up to a window's end, less that before it."""
    totals = dict.fromkeys(x.of(x.column) for x in measures)
    names = {total: f"pb_{at}_so_far" for at, total in enumerate(totals)}
    so_far = ", ".join(
        f"{total} OVER (PARTITION BY pb_group ORDER BY pb_time) AS {name}"
        for total, name in names.items()
    )
    edges = _edges(measures, delay)

    def difference(x: Measure) -> str:
        name, start = names[x.of(x.column)], max(x.length + 1, delay)
        return f"pb_edge_{delay}.{name} - COALESCE(pb_edge_{start}.{name}, 0) AS {x.name}"

    return (
        f"WITH pb_so_far AS (SELECT pb_group, pb_time, {so_far} FROM {rows} "
        f"WHERE {_any_value(_columns(measures))}) "
        f"SELECT pb_key, {', '.join(map(difference, measures))} FROM {cases} AS pb_case{edges}"
    )


def slices(cases: str, rows: str, measures: Sequence[Measure], delay: int) -> str:
    """As `frames`, by a slice of a list of the group's values, which is quicker if it is short."""
    columns = _columns(measures)
    source = f"FROM {rows} WHERE {_any_value(columns)}"
    # One list of whole rows is sorted, as that costs more than all else here.
    whole = f"LIST(STRUCT_PACK({', '.join(f'{x} := {x}' for x in columns)}) ORDER BY pb_time)"
    grouped = f"SELECT pb_group, {whole} AS pb_list {source} GROUP BY pb_group"
    lists = ", ".join(
        f"LIST_TRANSFORM(pb_list, LAMBDA pb_item: pb_item.{x}) AS {x}" for x in columns
    )

    def total(x: Measure) -> str:
        start = f"COALESCE(pb_edge_{max(x.length + 1, delay)}.pb_place, 0) + 1"
        part = f"LIST_SLICE(pb_lists.{x.column}, {start}, pb_edge_{delay}.pb_place)"
        return f"{str(of_a_list(x.total)).replace('_0', part)} AS {x.name}"

    return (
        "WITH pb_so_far AS (SELECT pb_group, pb_time, COUNT(*) OVER "
        f"(PARTITION BY pb_group ORDER BY pb_time) AS pb_place {source}) "
        f"SELECT pb_key, {', '.join(map(total, measures))} "
        f"FROM {cases} AS pb_case{_edges(measures, delay)} "
        f"LEFT JOIN (SELECT pb_group, {lists} FROM ({grouped}) AS pb_grouped) AS pb_lists "
        "ON pb_lists.pb_group = pb_case.pb_group"
    )


def of_a_list(total: str) -> str | None:
    """Return a total's SQL for a list of values, if it has any."""
    if total in _OF_A_LIST:
        return _OF_A_LIST[total]
    call = re.fullmatch(r"(\w+)\((?:_0|CAST\(_0 AS DOUBLE\))(, [\d.]+)?\)", total)
    return f"LIST_AGGREGATE(_0, '{call[1]}'{call[2] or ''})" if call else None


def _edges(measures: Sequence[Measure], delay: int) -> str:
    """Join each case to the last row of `pb_so_far` at each end of each window."""
    return "".join(
        f" ASOF LEFT JOIN pb_so_far AS pb_edge_{age} ON pb_case.pb_group = pb_edge_{age}.pb_group"
        f" AND pb_case.pb_at - {age} >= pb_edge_{age}.pb_time"
        for age in sorted({delay, *(max(x.length + 1, delay) for x in measures)})
    )


def running_totals(cases: str, rows: str, measures: Sequence[Measure], wide: str) -> str:
    """Counts and sums: each row is added when it enters, and taken off again when it leaves."""

    def change(x: Measure) -> str:
        amount = "1" if x.total == COUNT else x.column
        return f"CASE WHEN {x.column} IS NOT NULL AND {_ever_counts(x.length)} THEN {amount} END"

    entries = ", ".join(f"{change(x)} AS {x.name}" for x in measures)
    parts = [
        f"SELECT CAST(NULL AS BIGINT) AS pb_key, pb_group, pb_from AS pb_at, {entries} "
        f"FROM {rows} WHERE {_any_value(_columns(measures))}"
    ]
    for length in sorted({x.length for x in measures}):
        leaving = [x for x in measures if x.length == length]
        exits = ", ".join(f"-{change(x)}" if x in leaving else "NULL" for x in measures)
        parts.append(
            f"SELECT NULL, pb_group, pb_time + {length + 1}, {exits} "
            f"FROM {rows} WHERE {_any_value(_columns(leaving))}"
        )
    parts.append(f"SELECT pb_key, pb_group, pb_at{', NULL' * len(measures)} FROM {cases}")
    totals = [
        f"SUM({x.name if x.total == COUNT else wide.replace('_0', x.name)}) "
        f"OVER (PARTITION BY pb_group {_SO_FAR}) AS {x.name}"
        for x in measures
    ]
    return _of_cases(" UNION ALL ".join(parts), totals)


def distinct_values(cases: str, rows: str, measure: Measure) -> str:
    """A row counts only once the earlier rows with its value have left, so each value is one."""
    column, length = measure.column, measure.length
    others_left = (
        f"MAX(pb_time) OVER (PARTITION BY pb_group, {column} ORDER BY pb_from "
        f"ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) + {length + 1}"
    )
    in_turn = (
        f"(SELECT pb_group, pb_time, GREATEST(pb_from, {others_left}) AS pb_from, {column} "
        f"FROM {rows} WHERE {column} IS NOT NULL AND {_ever_counts(length)}) AS pb_in_turn"
    )
    return running_totals(cases, in_turn, [measure._replace(total=COUNT)], "_0")


def extremes(cases: str, rows: str, measures: Sequence[Measure]) -> str:
    """The least and the greatest, which cannot be taken off again. All have one length.

    Time is cut into blocks that are no longer than a row's stay. So in each block that it meets,
    a row stays until the end or was there from the start. A pass forwards through the block finds
    the first kind, and a pass backwards the second. Rows that become known late have shorter
    stays, so a block's size is a power of two, and a case looks into one block of each size.
    """
    columns, length = _columns(measures), measures[0].length
    listed, until = ", ".join(columns), f"pb_time + {length}"
    # Just under the logarithm to base 2, so that rounding cannot make a block too long.
    power = f"FLOOR(LN({until} - pb_from + 1) * 1.4426)"
    stays = (
        f"SELECT pb_group, pb_from, {until} AS pb_until, CAST(POWER(2, {power}) AS BIGINT) "
        f"AS pb_size, {listed} FROM {rows} WHERE ({_any_value(columns)}) AND {_ever_counts(length)}"
    )
    blocks = (
        f"SELECT pb_stays.*, {_block_of('pb_from')} + pb_step * pb_size AS pb_block "
        f"FROM ({stays}) AS pb_stays CROSS JOIN {_numbers(range(4), 'pb_step')}"
    )
    to_the_end = "pb_until >= pb_block + pb_size - 1"
    stream = (
        "SELECT CAST(NULL AS BIGINT) AS pb_key, pb_group, pb_size, pb_block, "
        f"CASE WHEN {to_the_end} THEN 1 ELSE -1 END AS pb_way, "
        f"CASE WHEN {to_the_end} THEN pb_from ELSE -pb_until END AS pb_at, {listed} "
        f"FROM ({blocks}) AS pb_blocks WHERE pb_block <= pb_until UNION ALL "
        f"SELECT pb_key, pb_group, pb_size, {_block_of('pb_at')}, pb_way, pb_way * pb_at"
        f"{', NULL' * len(columns)} FROM {cases} "
        f"JOIN (SELECT DISTINCT pb_group, pb_size FROM ({stays}) AS pb_stays) AS pb_sizes "
        f"USING (pb_group) CROSS JOIN {_numbers((1, -1), 'pb_way')}"
    )
    so_far = [
        f"{x.of(x.column)} OVER (PARTITION BY pb_group, pb_size, pb_block, pb_way "
        f"{_SO_FAR}) AS {x.name}"
        for x in measures
    ]
    best = ", ".join(f"{x.of(x.name)} AS {x.name}" for x in measures)
    return f"SELECT pb_key, {best} FROM ({_of_cases(stream, so_far)}) AS pb_ways GROUP BY pb_key"


def joined(cases: str, rows: str, measures: Sequence[Measure], test: str) -> str:
    """No pass, but a join, for where `test` leaves few pairs of a `pb_case` and a `pb_row`."""

    def is_recent(length: int) -> str:
        return f"pb_case.pb_at <= pb_row.pb_time + {length}"

    totals = ", ".join(
        f"{x.of(f'CASE WHEN {is_recent(x.length)} THEN pb_row.{x.column} END')} AS {x.name}"
        for x in measures
    )
    return (
        f"SELECT pb_case.pb_key, {totals} FROM {cases} AS pb_case JOIN {rows} AS pb_row "
        f"ON pb_case.pb_group = pb_row.pb_group AND pb_row.pb_from <= pb_case.pb_at "
        f"AND {is_recent(max(x.length for x in measures))} AND {test} "
        f"WHERE {_any_value(_columns(measures))} GROUP BY pb_case.pb_key"
    )


def _of_cases(stream: str, totals: Sequence[str]) -> str:
    passed = f"SELECT pb_key, {', '.join(totals)} FROM ({stream}) AS pb_stream"
    return f"SELECT * FROM ({passed}) AS pb_passed WHERE pb_key IS NOT NULL"


def _columns(measures: Sequence[Measure]) -> list[str]:
    return list(dict.fromkeys(x.column for x in measures))


def _any_value(columns: Sequence[str]) -> str:
    return " OR ".join(f"{column} IS NOT NULL" for column in columns)


def _ever_counts(length: int) -> str:
    return f"pb_from <= pb_time + {length}"


def _block_of(time: str) -> str:
    return f"{time} - ({time} % pb_size + pb_size) % pb_size"  # before 1970, `%` is negative


def _numbers(numbers: Iterable[int], name: str) -> str:
    return f"(VALUES {', '.join(f'({x})' for x in numbers)}) AS {name}s({name})"
