"""The pages that tell a reviewer why a case was decided, alone or in the review inbox."""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from playbookc.reports.pages.rendering import render
from playbookc.reports.result_words import (
    REASONS,
    confidence_bore,
    describe_assumed,
    describe_cut,
    describe_found,
    for_a_person,
    is_provisional,
    standing,
)

_ROWS_SHOWN = 25
_MATCHES_SHOWN = 500  # of one query


@dataclass(frozen=True)
class _Table:
    """What is shown of one query's evidence."""

    query: str
    error: str | None
    total: int
    columns: list[str]
    rows: list[tuple[int, dict[str, Any]]]
    matching: set[int]
    may_have_more: bool = False  # one window or chain is marked, and another may do as well
    is_deciding: bool = False  # the decision rests on it, or a reviewer's must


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


def _tables(result: dict[str, Any], most: float) -> list[_Table]:
    """Return the evidence, with failures first and then what the rule rests on."""
    matching: dict[str, set[int]] = defaultdict(set)
    explanation = result["explanation"] or {"rows": []}
    if "marked_for" in result.get("context", {}):  # another rule than the one that decided
        explanation = {"rows": []}
    found = [row for each in explanation.get("found", ()) for row in each["rows"]]
    known = result.get("context", {}).get("rows", {})
    for row in [row for row in explanation["rows"] if row["query"] not in known] + found:
        matching[row["query"]].add(row["index"])
    for query, indexes in known.items():
        matching[query] |= indexes
    in_order = {row["query"] for row in found}
    tables = [
        replace(_table(query, rows, matching[query], most), may_have_more=query in in_order)
        for query, rows in result["evidence"].items()
    ]
    cited = result["verdict"]["citations"] if result["verdict"] else ()
    is_open = result["explanation"] is None and not cited
    tables = [
        replace(
            it,
            is_deciding=bool(it.matching or it.error) or it.query in cited or is_open,
        )
        for it in tables
    ]
    return sorted(tables, key=lambda table: (table.error is None, not table.matching))


def _table(
    query: str, rows: list[dict[str, Any]] | dict[str, str], matching: set[int], most: float
) -> _Table:
    if isinstance(rows, dict):
        return _Table(query, rows["error"], 0, [], [], set())
    kept = set(sorted(matching)[:_MATCHES_SHOWN])
    shown = [(at, row) for at, row in enumerate(rows) if at < most or at in kept]
    columns = list(dict.fromkeys(name for _, row in shown for name in row))
    return _Table(query, None, len(rows), columns, shown, matching)


def decision_helpers(is_whole: bool) -> dict[str, Any]:
    """Return what a template needs to show a decision, with all of its evidence or the start."""
    return {
        "is_whole": is_whole,
        "tables": partial(_tables, most=math.inf if is_whole else _ROWS_SHOWN),
        "reasons": REASONS,
        "standing": standing,
        "is_provisional": is_provisional,
        "confidence_bore": confidence_bore,
        "for_a_person": for_a_person,
        "describe_assumed": describe_assumed,
        "describe_cut": describe_cut,
        "describe_found": describe_found,
    }
