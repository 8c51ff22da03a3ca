"""Turns labelled cases into golden rows that carry their own evidence."""

import json
import math
import re
from collections.abc import Callable
from datetime import datetime
from pathlib import Path
from typing import Any

from playbook_runtime import EvidenceError, RecordedEvidence
from playbook_runtime.adapters.files.options import Files
from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import InputField, Plan, Query
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbook_runtime.values import to_exact_json
from playbookc.inputs.cases import CaseRow, read_cases
from playbookc.measure.evaluation.loading import BadRowsError, RowChecker

_COLUMNS = ("id", "slice", "expected_route")
_UNSERVED = {"error": "the database cannot serve this query"}


class FrozenEvidence(RecordedEvidence):
    """A row's evidence. As in a live run, a query that could not be served is not on offer."""

    def can_serve(self, query: Query) -> bool:
        return self._recorded.get(query.id) != _UNSERVED


def labelled_rows(
    path: Path,
    plan: Plan,
    now: datetime | None,
    provenance: str,
    on_ignored: Callable[[list[str]], None],
    files: Files | None = None,
) -> list[tuple[int, dict[str, Any]]]:
    """Return each case's line and its row without evidence, or raise with every refused one."""
    declared = {field.name for field in plan.inputs}
    extras = [InputField(n, "string", n, required=False) for n in _COLUMNS if n not in declared]
    checker, rows, problems = RowChecker(plan), [], []
    first_times: dict[str, str] = {}
    for case in read_cases(path, [*plan.inputs, *extras], on_ignored=on_ignored, files=files):
        try:
            if case.problem:
                raise ValueError(case.problem)
            inputs = checker.inputs({k: v for k, v in case.inputs.items() if k in declared})
            row = _row(case, inputs, now, provenance)
            again = first_times.setdefault(row["id"], row["now"]) != row["now"]
            if again and ("id" in declared or not case.inputs.get("id")):
                row["id"] += f"@{row['now']}"  # the same subject at another time is another case
            checker.check(case.line, row)
            rows.append((case.line, row))
        except ValueError as error:
            problems.append((case.line, str(error)))
    if problems:
        raise BadRowsError(path, problems, "nothing was written")
    if not rows:
        raise PlaybookError(f"{path} has no cases")
    return rows


def freeze(row: dict[str, Any], plan: Plan, fetcher: Fetcher) -> str:
    """Return a row with the evidence of every query, as a line. A failure is an EvidenceError."""
    inputs = RowChecker(plan).inputs(row["input"])
    parameters = {field.parameter: inputs[field.name] for field in plan.inputs}
    served = [query for query in plan.queries if query.baseline or fetcher.can_serve(query)]
    now = datetime.fromisoformat(row["now"])
    outcomes = fetcher.fetch([query.id for query in served], parameters, now, math.inf)
    evidence: dict[str, Any] = {query.id: _UNSERVED for query in plan.queries}
    for query, outcome in zip(served, outcomes, strict=True):
        if isinstance(outcome, EvidenceError) and str(outcome) == NO_REQUIRED_ROW:
            outcome = []
        if isinstance(outcome, EvidenceError):
            raise EvidenceError(f"the query `{query.id}` failed: {outcome}")
        evidence[query.id] = rows = to_exact_json(outcome)
        if not _is_ordered(query):  # the database may then return them in any order
            rows.sort(key=json.dumps)
    frozen = {"evidence": evidence, "queries": {query.id: query.version for query in plan.queries}}
    return json.dumps(row | frozen, ensure_ascii=False, allow_nan=False) + "\n"


def _is_ordered(query: Query) -> bool:
    sql = re.sub(
        r"(?s)--[^\n]*|/\*.*?\*/|'[^']*'", " ", " ".join(query.sql.fragments if query.sql else ())
    )
    return re.search(r"(?i)\border\s+by\b", sql) is not None


def _row(
    case: CaseRow, inputs: dict[str, Any], now: datetime | None, provenance: str
) -> dict[str, Any]:
    def cell(name: str) -> str:
        return str(case.inputs.get(name, "")).strip()

    if (clock := case.now or now) is None:
        raise ValueError("the case has no time; give a `now` column or --now")
    if not case.expected_label:
        raise ValueError("`expected_label` is missing")
    given = {name: to_exact_json(value) for name, value in inputs.items() if value is not None}
    route = {"route": cell("expected_route").lower()} if cell("expected_route") else {}
    return {
        "id": cell("id") or "/".join(str(v) for k, v in given.items() if k in case.inputs),
        "slice": cell("slice") or "all",
        "input": given,
        "now": clock.isoformat().replace("+00:00", "Z"),
        "expected": {"label": case.expected_label, **route},
        "provenance": provenance,
    }
