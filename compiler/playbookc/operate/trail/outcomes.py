"""Adds reviewers' answers to the chain."""

from collections.abc import Sequence
from typing import NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.body import read_body
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError
from playbookc.operate.trail import notes


class Answer(NamedTuple):
    """An outcome to record. `seen` is how many of the session's outcomes the reviewer knew of."""

    sequence: int
    label: str
    by: str
    note: str = ""
    caller: str | None = None
    seen: int | None = None


class Recorded(NamedTuple):
    """An outcome, and the one that it took the place of."""

    outcome: notes.Outcome
    supersedes: notes.Outcome | None
    is_new: bool = True  # and not a repeat of the standing answer


class AnsweredError(AuditError):
    """Someone else answered first. `outcome` is their answer."""

    def __init__(self, outcome: notes.Outcome) -> None:
        super().__init__(f"{outcome.by} has already answered `{outcome.label}`")
        self.outcome = outcome


def record_outcomes(store: SqlAudit, answers: Sequence[Answer]) -> list[Recorded]:
    """Record all of these answers or none. A repeat of the standing answer adds nothing."""
    return store.write(lambda connection: [_record(connection, each) for each in answers])


def _record(connection: chain.Connection, answer: Answer) -> Recorded:
    sequence, label, by, note, caller, seen = answer
    [session] = chain.among(connection, "sequence", [sequence])
    read_body(session)  # it may have been erased since the reviewer saw it
    earlier = notes.outcomes_of(connection, [sequence]).get(sequence, [])
    standing = notes.read_outcome(earlier[-1]) if earlier else None
    if standing is not None:
        if standing[:3] == (label, by, note):
            return Recorded(standing, None, is_new=False)
        if seen not in (None, len(earlier)):
            raise AnsweredError(standing)
    body = notes.write_note("outcome", {"label": label, "by": by, "note": note, "caller": caller})
    key = notes.outcome_key(sequence, len(earlier) + 1)
    record = AuditRecord.after(notes.head_of(connection), key, session.bundle_digest, body)
    return Recorded(notes.read_outcome(chain.insert(connection, record)), standing)
