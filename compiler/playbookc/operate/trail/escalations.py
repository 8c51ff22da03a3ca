"""An answer whose label has `review: true` passes a case on. It still waits for a person."""

from collections.abc import Iterable

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Plans


def escalates(plan: Plan, label: str) -> bool:
    """Say whether an answer with this label leaves its case for someone else."""
    return any(each.review for each in plan.labels if each.id == label)


def is_escalation(outcome: AuditRecord, plans: Plans) -> bool:
    """Say the same of an outcome's record. Damage is reported by whatever shows the outcome."""
    try:
        return escalates(plans.of(outcome.bundle_digest), notes.read_outcome(outcome).label)
    except AuditError:
        return False


def escalated_among(store: SqlAudit, plans: Plans, sessions: Iterable[int]) -> set[int]:
    """Return those of these sessions whose standing answer is an escalation."""
    sequences = list(sessions)
    answers = store.read(lambda connection: notes.outcomes_of(connection, sequences))
    return {session for session, records in answers.items() if is_escalation(records[-1], plans)}


def escalated_after(store: SqlAudit, plans: Plans, after: int) -> list[int]:
    """Return, in order, every session after a sequence whose standing answer is an escalation."""
    labels = {x.id for bundle in plans.every() for x in bundle.plan.labels if x.review}
    found: set[int] = set()
    if labels:
        for _, outcomes in notes.notes_after(store, after, labels):
            found |= escalated_among(store, plans, map(notes.session_of, outcomes))
    return sorted(session for session in found if session > after)
