"""One reviewer's answers, newest first, so that a slip can be found again and put right."""

from typing import NamedTuple

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.record import AuditRecord
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, StoredSession

_LOOKS = 10  # pages of everyone's answers that one request goes through


class OwnAnswer(NamedTuple):
    """An answer and its case. There is no `outcome` if the case or an answer to it is damaged."""

    session: StoredSession
    outcome: notes.Outcome | None


class OwnAnswers(NamedTuple):
    """A page of answers. It may be short, or empty, and still have `older` ones behind it."""

    answers: list[OwnAnswer]
    older: int | None  # the `before` of the next page; None once the whole chain has been seen


def answers_by(
    store: SqlAudit, plans: Plans, name: str, count: int, before: int = notes.FAR
) -> OwnAnswers:
    """Return the last answers that were given under a name before a sequence."""
    records: list[AuditRecord] = []
    for look, (reached, page) in enumerate(notes.answers_before(store, before, name), 1):
        records += page
        before = records[count - 1].sequence if len(records) > count else reached
        if len(records) > count or look == _LOOKS:
            break
    records = records[:count]
    cases = Search(store, plans).at(map(notes.session_of, records))
    sessions = {session.record.sequence: session for session in cases}
    answers = [
        OwnAnswer(session, None if session.error else notes.read_outcome(record))
        for record in records
        if (session := sessions.get(notes.session_of(record)))  # unless it has just been erased
    ]
    return OwnAnswers(answers, before if before > 1 else None)
