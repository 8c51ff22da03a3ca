"""The pages that tell a reviewer why a case was decided, alone or in the review inbox."""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from playbookc.reports.pages.rendering import render
from playbookc.reports.pages.timeline import Timeline, timeline_of
from playbookc.reports.result_words import (
    REASONS,
    confidence_bore,
    describe_assumed,
    describe_confidence,
    describe_cut,
    describe_found,
    for_a_person,
    is_provisional,
    standing,
)
from playbookc.reports.row_marks import Role, Use, in_order, roles_of, uses_in

_ROWS_SHOWN = 25  # of those that did not match; no row that did is ever cut
_ROWS_OPEN = 10  # the rest are folded away
_MOST_COLUMNS = 6  # in a wider table, what all rows share is said once
_SHORT = 60  # characters of a value that can stand in a line with others
_IN_UTC = re.compile(r"\A([\d-]+)T([\d:]+)(\.\d+)?\+00:00\Z")


@dataclass(frozen=True)
class _Table:
    """What is shown of one query's evidence."""

    query: str
    error: str | None = None
    total: int = 0
    columns: Sequence[str] = ()
    rows: Sequence[tuple[int, Role | None, dict[str, Any]]] = ()  # the most telling first
    uses: Sequence[Use] = ()
    totals: Mapping[Role, int] = field(default_factory=dict)
    is_complete: bool = False  # a row that has no role is known to have had no part
    timeline: Timeline | None = None
    times: Sequence[str] = ()  # the columns that hold one
    shared: Mapping[str, Any] = field(default_factory=dict)  # these have no column


def case_page(
    results: list[dict[str, Any]], is_cut_short: bool = False, is_whole: bool = False
) -> str:
    """Return a page of `Result.to_dict()` values, each best with its `context`.

    A refused case is `{"error", "line"}`. With `is_whole`, no row of evidence is left out.
    """
    return render(
        "case",
        results=[result for result in results if "error" not in result],
        refused=[result for result in results if "error" in result],
        is_cut_short=is_cut_short,
        **decision_helpers(is_whole),
    )


def _tables(result: dict[str, Any], is_deciding: bool, most: int | None) -> list[_Table]:
    """Return the evidence that the decision rests on, or the rest. Failures come first."""
    uses, tables = uses_in(result), []
    cited = result["verdict"]["citations"] if result["verdict"] else ()
    is_open = result["explanation"] is None and not cited
    for query, rows in result["evidence"].items():
        own, has_failed = [use for use in uses if use.query == query], isinstance(rows, dict)
        if is_deciding == bool(own or has_failed or query in cited or is_open):
            tables.append(
                _Table(query, rows["error"]) if has_failed else _table(result, query, own, most)
            )
    return sorted(tables, key=lambda x: (x.error is None, "matched" not in x.totals, not x.total))


def _table(result: dict[str, Any], query: str, uses: list[Use], most: int | None) -> _Table:
    rows, roles = result["evidence"][query], roles_of(uses)
    totals = Counter(roles.values())
    order = [*roles, *(at for at in range(len(rows)) if at not in roles)]
    if most is not None:
        order = order[: totals["matched"] + totals["used"] + most]
    is_complete = bool(uses) and not any(use.is_example for use in uses)
    times = result.get("context", {}).get("time_columns", {}).get(query, ())
    columns = list(dict.fromkeys(name for at in order for name in rows[at]))
    shared = (
        _shared_by(rows, [x for x in columns if x not in times]) if columns[_MOST_COLUMNS:] else {}
    )
    shown = _with_plain_times([rows[at] for at in order], times)
    return _Table(
        query,
        total=len(rows),
        columns=[name for name in columns if name not in shared],
        rows=[(at, roles.get(at), row) for at, row in zip(order, shown, strict=True)],
        times=times,
        shared=shared,
        uses=in_order(uses),
        totals=dict(totals),
        is_complete=is_complete,
        timeline=timeline_of(result, query, roles, is_complete),
    )


def _shared_by(rows: list[dict[str, Any]], columns: list[str]) -> dict[str, Any]:
    """Return the short values that are the same in each of several rows."""
    first, *others = rows
    return {
        name: first.get(name)
        for name in columns
        if others
        and _is_short(first.get(name))
        and all(repr(row.get(name)) == repr(first.get(name)) for row in others)
    }


def _with_plain_times(rows: list[dict[str, Any]], columns: Sequence[str]) -> list[dict[str, Any]]:
    """Spell a column's times alike, to the microsecond if any of them has a fraction."""
    rows = [dict(row) for row in rows]
    for name in columns:
        times = [(row, time) for row in rows if (time := _IN_UTC.match(str(row.get(name))))]
        has_fraction = any(time[3] for _, time in times)
        for row, time in times:
            fraction = (time[3] or ".000000") if has_fraction else ""
            row[name] = f"{time[1]} {time[2]}{fraction} UTC"
    return rows


def _is_short(value: Any) -> bool:
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)
    return len(text) <= _SHORT and "\n" not in text


def _inputs(result: dict[str, Any], are_short: bool) -> dict[str, Any]:
    """Return the inputs that name a case in its header, or those that are read as evidence."""
    return {name: it for name, it in result["inputs"].items() if _is_short(it) == are_short}


def decision_helpers(is_whole: bool) -> dict[str, Any]:
    """Return what a template needs to show a decision, with all of its evidence or the start."""
    return {
        "is_whole": is_whole,
        "tables": partial(_tables, most=None if is_whole else _ROWS_SHOWN),
        "short_inputs": partial(_inputs, are_short=True),
        "long_inputs": partial(_inputs, are_short=False),
        "rows_open": _ROWS_OPEN,
        "reasons": REASONS,
        "standing": standing,
        "is_provisional": is_provisional,
        "confidence_bore": confidence_bore,
        "for_a_person": for_a_person,
        "describe_assumed": describe_assumed,
        "describe_confidence": describe_confidence,
        "describe_cut": describe_cut,
        "describe_found": describe_found,
    }
