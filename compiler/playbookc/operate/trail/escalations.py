"""An answer whose label has `review: true` passes a case on. It still waits for a person."""

from collections.abc import Iterable

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Plans


def escalates(plan: Plan, label: str) -> bool:
    """Say whether an answer with this label leaves its case for someone else."""
    return any(each.review for each in plan.labels if each.id == label)


def escalation_in(outcome: AuditRecord, plans: Plans) -> str | None:
    """Return the label of an outcome's record, if it is known to be one that escalates.

    Only the record's start is read, so that damage further on does not settle the case.
    """
    plan, body = plans.find(outcome.bundle_digest), str(outcome.body)
    labels = (each.id for each in (plan.labels if plan else ()) if each.review)
    return next((label for label in labels if body.startswith(notes.start_of(label))), None)


def settles(outcome: AuditRecord, plans: Plans) -> bool:
    """Say whether an outcome is known not to escalate. Without its playbook, that is not known."""
    return plans.find(outcome.bundle_digest) is not None and not escalation_in(outcome, plans)


def escalated_among(store: SqlAudit, plans: Plans, sessions: Iterable[int]) -> set[int]:
    """Return those of these sessions whose standing answer is an escalation."""
    sequences = list(sessions)
    answers = store.read(lambda connection: notes.outcomes_of(connection, sequences))
    return {session for session, records in answers.items() if escalation_in(records[-1], plans)}


def escalated_after(store: SqlAudit, plans: Plans, after: int) -> list[int]:
    """Return, in order, every session after a sequence whose standing answer is an escalation."""
    found: set[int] = set()
    if labels := plans.names("escalating label"):
        for _, outcomes in notes.notes_after(store, after, labels):
            found |= escalated_among(store, plans, map(notes.session_of, outcomes))
    return sorted(session for session in found if session > after)
