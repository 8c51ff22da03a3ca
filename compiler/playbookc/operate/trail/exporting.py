"""Turns reviewed sessions into a file of cases, or into golden rows."""

import csv
import json
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime import EvidenceError, InputError
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.files.spellings import with_one_reading
from playbook_runtime.audit.body import inputs_of, restore_result
from playbook_runtime.audit.masking import INPUT
from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import replacing
from playbook_runtime.plan import Plan
from playbook_runtime.protocols import DEFAULT_TIMEOUT
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.rows import NO_REQUIRED_ROW
from playbookc.inputs.cases import plain_cell
from playbookc.measure.evaluation.freezing import as_line, freeze
from playbookc.measure.evaluation.loading import RowChecker
from playbookc.operate.trail import notes
from playbookc.operate.trail.lookup import search_warnings, unknown_names
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.played_inputs import PlayedInputs
from playbookc.operate.trail.replay import PlayedEvidence
from playbookc.operate.trail.search import Search, StoredSession, Wanted
from playbookc.reports.figures import counted
from playbookc.reports.spreadsheets import guarded_cell

_Warn = Callable[[str], None]
_ADDED = ("now", "expected_label")
# Columns that only a session with such a value has. `tags` may well name an input.
_NOTED = {"decided_tags": "tags", "assumed_rules": "assumed_rules"}


class Exported(NamedTuple):
    """What was written. `slices` counts the cases by how they came to be reviewed."""

    playbook: str
    cases: int
    slices: dict[str, int]
    escalated: int  # left out, as they still wait for an answer


def export_cases(store: SqlAudit, wanted: Wanted, out: Path, warn: _Warn) -> Exported:
    """Write the reviewed sessions of one playbook, each with its clock and its last outcome."""
    if out.suffix.lower() not in (".csv", ".jsonl"):
        raise PlaybookError(f"{out}: the name should end in .csv or .jsonl")
    slices, playbooks = Counter[str](), set[str]()
    rows, emptied = [], Counter[str]()
    escalated = _count_escalated(store, wanted, warn)
    for session in _reviewed(store, wanted, warn, slices):
        result, inputs = session.body["result"], inputs_of(session.body)
        playbooks.add(result["playbook_id"])
        noted = {column: result[name] for column, name in _NOTED.items() if result.get(name)}
        lacking = session.body.get("not_stored", ())
        emptied.update(f"{x}.{name}" for x, name in lacking if x == INPUT or x in inputs)
        for name in inputs.keys() & {*_ADDED, *noted}:
            raise PlaybookError(f"the input `{name}` has a name that a file of cases reserves")
        added = {"now": _clock(session), "expected_label": session.outcomes[-1].label}
        rows.append(inputs | noted | added)
    if len(playbooks) > 1:
        names = ", ".join(f"`{name}`" for name in sorted(playbooks))
        raise PlaybookError(f"a file holds the cases of one playbook; give --playbook: {names}")
    out.parent.mkdir(parents=True, exist_ok=True)
    with replacing(out) as scratch, open(scratch, "w", encoding="utf-8", newline="") as file:
        if out.suffix.lower() == ".jsonl":
            file.writelines(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        else:
            _write_csv(file, rows, warn)
    if blank := sum(any(x == "" or str(x).isspace() for x in row.values()) for row in rows):
        warn(f"{counted(blank, 'case')} had an input of blank text, which will be read as missing")
    for name, count in emptied.items():
        warn(f"in {counted(count, 'case')}, `{name}` was never stored, and will be read as missing")
    return Exported(playbooks.pop(), len(rows), dict(slices), escalated)


def golden_lines(store: SqlAudit, plan: Plan, provenance: str | None, warn: _Warn) -> list[str]:
    """Return a golden row for each reviewed session whose recorded evidence `plan` can use."""
    plans, checker = Plans(store), RowChecker(plan)
    lines, left_out, remarks = [], Counter[str](), Counter[str]()
    wanted = Wanted(playbook=plan.id)
    _count_escalated(store, wanted, warn)
    for session in _reviewed(store, wanted, warn, Counter()):
        outcome, recorded = session.outcomes[-1], plans.of(session.record.bundle_digest)
        lacking = session.body.get("not_stored", ())
        inputs = PlayedInputs(recorded, inputs_of(session.body), lacking, plan)
        if unknown := inputs.read_by(plan._replace(notices=()).expressions()):
            left_out[f"{unknown[0]}, but the playbook reads it"] += 1
            continue
        row = {
            "id": session.record.session_id,
            "slice": _slice(session),
            "input": {name: x for name, x in inputs.with_marks().items() if x is not None},
            "now": _clock(session),
            "expected": {"label": outcome.label},
            "provenance": provenance or f"the outcome that {outcome.by} recorded",
        }
        played = _played(session, recorded, plan, inputs)
        try:
            checker.check(session.record.sequence, row)
            fetcher = Fetcher(plan.queries, played, DEFAULT_TIMEOUT, sys.maxsize - 1)
            lines.append(as_line(freeze(row, plan, fetcher)))
        except (EvidenceError, InputError, ValueError) as error:
            left_out[str(error)] += 1
            continue
        remarks.update(inputs.notes + played.notes)
        erased = session.body.get("erased", ())
        remarks.update(
            f"`{query}.{name}` was {'erased' if [query, name] in erased else 'never stored'}, "
            "and has no value"
            for query, name in lacking
        )
    for cause, count in left_out.most_common(5):
        warn(f"left out {counted(count, 'session')}: {cause}")
    if others := sum(count for _, count in left_out.most_common()[5:]):
        warn(f"left out {counted(others, 'session')} for other causes")
    for remark, count in remarks.items():
        warn(f"in {counted(count, 'case')}, {remark}")
    if not lines:
        raise PlaybookError("no reviewed session has evidence that this playbook can use")
    return lines


def _played(
    session: StoredSession, recorded: Plan, plan: Plan, inputs: PlayedInputs
) -> PlayedEvidence:
    stored = restore_result(session.body, recorded)
    stored.evidence |= {
        q: [] for q, x in stored.evidence.items() if x == {"error": NO_REQUIRED_ROW}
    }
    never_ran = [query.id for query in plan.queries if query.id not in stored.evidence]
    played = PlayedEvidence(recorded, stored, never_ran)
    played.serve(plan, session.body.get("not_stored", ()), inputs, session.body.get("erased", ()))
    return played


def _count_escalated(store: SqlAudit, wanted: Wanted, warn: _Warn) -> int:
    """Say how many have an answer that settles nothing, and so is no label to learn from."""
    pending = Search(store).summaries(wanted._replace(pending=True))
    if count := sum(each.is_escalated for each in pending):
        warn(
            f"left out {counted(count, 'escalated session')}, still pending; "
            "`playbookc audit list --pending` shows what waits"
        )
    return count


def _reviewed(
    store: SqlAudit, wanted: Wanted, warn: _Warn, slices: Counter[str]
) -> Iterator[StoredSession]:
    search = Search(store, plans := Plans(store))
    for session in search.sessions(wanted._replace(reviewed=True)):
        if session.error:
            warn(f"left out: {session.error}")
        elif plans.find(session.record.bundle_digest) is None:  # its answer may be an escalation
            warn(f"left out: {notes.name_of(session.record)}, as its playbook is damaged")
        else:
            slices[_slice(session)] += 1
            yield session
    for warning in search_warnings(search):
        warn(warning)
    if not slices:
        causes = unknown_names(plans, wanted) or ["record some with `playbookc audit resolve`"]
        raise PlaybookError(f"no such session has an outcome: {causes[0]}")
    warn(
        f"reviewed cases are a biased sample (sent to a person: {slices['review']:,}; drawn for a "
        f"second look: {slices['second_look']:,}; picked by someone: {slices['picked']:,}), so "
        "figures on them are not those of all traffic. Only those that the setting `second_look` "
        "draws are a fair share of the automatic decisions"
    )


def _slice(session: StoredSession) -> str:
    if session.body["result"]["route"] == "review":
        return "review"
    return "second_look" if session.body.get("second_look") else "picked"


def _clock(session: StoredSession) -> str:
    return str(session.body["result"]["ran_at"]).replace("+00:00", "Z")


def _write_csv(file: Any, rows: list[dict[str, Any]], warn: _Warn) -> None:
    names = list(dict.fromkeys(name for row in rows for name in row if name not in _ADDED))
    writer, changed = csv.writer(file), 0
    writer.writerow([*names, *_ADDED])
    for row in rows:
        values = [row.get(name) for name in (*names, *_ADDED)]
        texts = [
            "" if x is None else x if isinstance(x, str) else with_one_reading(json.dumps(x))
            for x in values
        ]
        cells = list(map(guarded_cell, texts))
        changed += list(map(plain_cell, cells)) != texts
        writer.writerow(cells)
    if changed:
        warn(
            f"{counted(changed, 'case')} will not be read back as stored, as an input looks like "
            "a formula or a spreadsheet's mark; export to a .jsonl file to keep every value"
        )
