"""Turns labelled cases into golden rows that carry their own evidence."""

import hashlib
import json
import math
import os
import re
import tempfile
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

from playbook_runtime import Bundle, EvidenceError, RecordedEvidence, Runner, open_audit
from playbook_runtime.adapters.files.options import Files
from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import InputField, Plan, Query
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbook_runtime.values import to_exact_json
from playbookc.inputs.cases import CaseRow, read_cases
from playbookc.measure.evaluation.loading import BadRowsError, RowChecker, versions_of
from playbookc.reports.figures import counted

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
    clock: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> list[tuple[int, dict[str, Any]]]:
    """Return each case's line and its row without evidence, or raise with every refused one."""
    declared = {field.name for field in plan.inputs}
    extras = [InputField(n, "string", n, required=False) for n in _COLUMNS if n not in declared]
    checker, rows, problems = RowChecker(plan), [], []
    first_times: dict[str, str] = {}
    fields, of_events = [*plan.inputs, *extras], plan.reads_events()
    cases = read_cases(
        path,
        fields,
        of_events=of_events,
        on_ignored=on_ignored,
        files=files,
        clock=clock,
        warn=warn,
    )
    for case in cases:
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


def freeze(
    row: dict[str, Any], plan: Plan, fetcher: Fetcher, later: Collection[str] = ()
) -> dict[str, Any]:
    """Return a row with the evidence of every query. A failure is an EvidenceError.

    The queries in `later` only get their places, for `earlier_decisions` to fill.
    """
    inputs, versions = RowChecker(plan).inputs(row["input"]), versions_of(plan)
    parameters = {field.parameter: inputs[field.name] for field in plan.inputs}
    asked = [query for query in plan.queries if query.id in versions and query.id not in later]
    served = [query for query in asked if query.baseline or fetcher.can_serve(query)]
    now = datetime.fromisoformat(row["now"])
    outcomes = fetcher.fetch([query.id for query in served], parameters, now, math.inf)
    evidence: dict[str, Any] = dict.fromkeys(versions, _UNSERVED)
    for query, outcome in zip(served, outcomes, strict=True):
        if isinstance(outcome, EvidenceError) and str(outcome) == NO_REQUIRED_ROW:
            outcome = []
        if isinstance(outcome, EvidenceError):
            raise EvidenceError(f"the query `{query.id}` failed: {outcome}")
        evidence[query.id] = rows = to_exact_json(outcome)
        if not _is_ordered(query):  # the database may then return them in any order
            rows.sort(key=json.dumps)
    return row | {"evidence": evidence, "queries": versions}


def as_line(row: dict[str, Any]) -> str:
    """Return a row as a line of a golden set."""
    return json.dumps(row, ensure_ascii=False, allow_nan=False) + "\n"


def earlier_decisions(
    bundle: Bundle, rows: Sequence[dict[str, Any]], max_rows: int, warn: Callable[[str], None]
) -> list[dict[str, Any]]:
    """Return each frozen row's evidence for the histories that are `of: decisions`.

    As in a backtest, cases are decided in the order of their clocks, and each sees those before.
    """
    names = [query.id for query in bundle.plan.queries if query.origin == "decisions"]
    clocks = [datetime.fromisoformat(row["now"]) for row in rows]
    found: list[dict[str, Any]] = [{} for _ in rows]
    evidence: dict[str, Any] = {}  # of the case that is being decided
    unasked = 0
    with (
        tempfile.TemporaryDirectory(prefix="playbook-") as folder,
        open_audit(os.path.join(folder, "decisions.db")) as audit,
    ):
        runner = Runner(bundle, FrozenEvidence(evidence), audit=audit, max_rows=max_rows)
        for at in sorted(range(len(rows)), key=clocks.__getitem__):
            evidence.clear()
            evidence.update(rows[at]["evidence"])
            result = runner.run(rows[at]["input"], clocks[at])
            found[at] = {name: to_exact_json(result.evidence[name]) for name in names}
            unasked += "no_model" in result.review_reasons
    if unasked:
        warn(
            f"no rule decided {counted(unasked, 'case')}, so `{names[0]}` shows them to later "
            "cases with the default label and the route `review`, and not with a model's verdict"
        )
    return found


def _is_ordered(query: Query) -> bool:
    if query.history is not None:
        return True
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
        "id": cell("id") or "/".join(_in_an_id(v) for k, v in given.items() if k in case.inputs),
        "slice": cell("slice") or "all",
        "input": given,
        "now": clock.isoformat().replace("+00:00", "Z"),
        "expected": {"label": case.expected_label, **route},
        "provenance": provenance,
    }


def _in_an_id(value: Any) -> str:
    if isinstance(value, list):  # which may be long
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:8]
    return str(value)
