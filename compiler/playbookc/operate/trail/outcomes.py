"""Checks reviewers' answers, one or a file of them, and adds them to the chain."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.files.options import Files
from playbook_runtime.audit.body import read_body
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError, ErasedError, InputError, PlaybookError, shorten
from playbook_runtime.plan import InputField
from playbookc.inputs.cases import CaseRow, read_cases
from playbookc.inputs.recorded import unknown
from playbookc.measure.evaluation.loading import BadRowsError
from playbookc.operate.trail import notes
from playbookc.operate.trail.lookup import NoSessionError, record_of
from playbookc.operate.trail.plans import Plans
from playbookc.reports.figures import counted

LONGEST_NAME = 200
LONGEST_NOTE = 10_000
_SESSION, _LABEL = ("session_id", "session"), ("label", "outcome", "expected_label")
_COLUMNS = [InputField(n, "string", n, False) for n in (*_SESSION, *_LABEL[:2], "by", "note")]


class Answer(NamedTuple):
    """An outcome to record. `seen` is how many of the session's outcomes the reviewer knew of."""

    sequence: int
    label: str
    by: str
    note: str = ""
    caller: str | None = None
    seen: int | None = None
    may_be_resent: bool = False  # by a caller who does not know whether it was saved


class Recorded(NamedTuple):
    """An outcome, and the one that it took the place of."""

    outcome: notes.Outcome
    supersedes: notes.Outcome | None
    is_new: bool = True  # and not a repeat of the standing answer

    def to_dict(self, session_id: str) -> dict[str, Any]:
        """Return it as the service and `audit resolve` both report it."""
        supersedes = self.supersedes._asdict() if self.supersedes else None
        return {"session_id": session_id, **self.outcome._asdict(), "supersedes": supersedes}


class AnsweredError(AuditError):
    """Someone else answered first. `outcome` is their answer."""

    def __init__(self, outcome: notes.Outcome) -> None:
        super().__init__(f"{outcome.by} has already answered `{outcome.label}`")
        self.outcome = outcome


def record_outcomes(store: SqlAudit, answers: Sequence[Answer]) -> list[Recorded]:
    """Record all of these answers or none. A repeat of the standing answer adds nothing."""

    def work(connection: chain.Connection) -> list[Recorded]:
        recorded = [_record(connection, each) for each in answers]
        # A search reads whatever the index lacks, so a day of answers must not leave it behind.
        if store.has_side_tables(connection, writing=True):
            chain.extend_index(connection, chain.INDEX_BATCH)
        return recorded

    return store.write(work)


def _record(connection: chain.Connection, answer: Answer) -> Recorded:
    sequence, label, by, note, caller, seen, may_be_resent = answer
    [session] = chain.among(connection, "sequence", [sequence])
    read_body(session)  # it may have been erased since the reviewer saw it
    earlier = notes.outcomes_of(connection, [sequence]).get(sequence, [])
    standing = notes.read_outcome(earlier[-1]) if earlier else None
    if standing is not None:
        if standing[:3] == (label, by, note):
            return Recorded(standing, None, is_new=False)
        is_late = may_be_resent and seen is None and _was_corrected(answer, earlier)
        if is_late or seen not in (None, len(earlier)):
            raise AnsweredError(standing)
    body = notes.write_note("outcome", {"label": label, "by": by, "note": note, "caller": caller})
    key = notes.outcome_key(sequence, len(earlier) + 1)
    record = AuditRecord.after(notes.head_of(connection), key, session.bundle_digest, body)
    return Recorded(notes.read_outcome(chain.insert(connection, record)), standing)


def _was_corrected(answer: Answer, earlier: list[AuditRecord]) -> bool:
    """Say whether this very answer was given before, and someone else has answered since then."""
    is_corrected = False
    for outcome in map(notes.read_outcome, reversed(earlier)):
        if outcome[:3] == (answer.label, answer.by, answer.note):
            return is_corrected
        is_corrected = is_corrected or outcome.by != answer.by
    return False


def checked_name(name: str) -> str:
    """Return who did something, or raise InputError."""
    if not (name := name.strip()) or len(name) > LONGEST_NAME:
        raise InputError("by", f"should be a name of 1 to {LONGEST_NAME} characters")
    return name


def stored_note(note: str) -> str:
    """Return a note as it is counted and stored. A browser sends each line's end as two."""
    return note.replace("\r\n", "\n").strip()


def answer_to(record: AuditRecord, plans: Plans, label: str, by: str, note: str) -> Answer:
    """Return an answer to a session, or raise InputError for the part of it that is wrong."""
    read_body(record)
    plan = plans.of(record.bundle_digest)
    labels = [each.id for each in plan.labels]
    if (label := label.strip()) not in labels:
        problem = f"should be one that `{plan.id}` {plan.version} has, but is"
        raise InputError("label", unknown(problem, label, labels))
    if len(note := stored_note(note)) > LONGEST_NOTE:
        raise InputError("note", f"should have at most {LONGEST_NOTE:,} characters")
    return Answer(record.sequence, label, checked_name(by), note)


def answers_in(
    path: Path, store: SqlAudit, by: str, note: str, files: Files | None = None
) -> tuple[dict[str, Answer], list[str]]:
    """Return a file's answers by session, and warnings. One bad row refuses the whole file."""
    plans, ignored = Plans(store), list[str]()
    answers: dict[str, Answer] = {}
    problems, blank = [], 0
    for row in read_cases(path, _COLUMNS, on_ignored=ignored.extend, files=files):
        try:
            if row.problem:
                raise ValueError(row.problem)
            cell = partial(_cell, row)
            if not (session := cell(*_SESSION)):
                raise ValueError("the row has no `session_id`")
            if not (label := cell(*_LABEL)):
                blank += 1
                continue
            # An id may end in a space, so the cell is first tried as it is.
            exact = next(str(x) for name in _SESSION if (x := row.inputs.get(name)) is not None)
            session = exact if exact != session and store.find(exact) else session
            record = record_of(store, session)
            answer = answer_to(record, plans, label, cell("by") or by, cell("note") or note)
            if (earlier := answers.setdefault(session, answer)) != answer:
                what = "label" if earlier.label != answer.label else "reviewer or note"
                raise ValueError(f"an earlier row gives {shorten(session)} another {what}")
        except (ValueError, NoSessionError, ErasedError) as error:
            problems.append((row.line, str(error).removeprefix("input ")))
        except AuditError as error:
            raise AuditError(f"{path}, line {row.line}: {error}") from None
    if problems:
        raise BadRowsError(path, problems, "nothing was recorded")
    if not answers:
        raise PlaybookError(f"{path} has no answers; it needs the columns `session_id` and `label`")
    warnings = []
    if ignored:
        warnings.append(f"{path}: these columns are ignored: {', '.join(ignored)}")
    if blank:
        warnings.append(f"{path}: left out {counted(blank, 'row')} with no label")
    return answers, warnings


def _cell(row: CaseRow, *names: str) -> str:
    cells = row.inputs | {"expected_label": row.expected_label}
    given = {name: str(cells[name]).strip() for name in names if cells.get(name) is not None}
    if len(set(given.values())) > 1:
        raise ValueError(f"`{'` and `'.join(given)}` differ; keep the column that is meant")
    return next(iter(given.values()), "")
