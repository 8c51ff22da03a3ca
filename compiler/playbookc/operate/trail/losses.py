"""Counts the work that goes with the sessions that are to be erased."""

from collections.abc import Sequence
from functools import partial

from playbook_runtime import AuditRecord
from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.facts import FOR_A_PERSON, entry_of
from playbook_runtime.audit.markers import erased_by
from playbookc.operate.trail.escalations import settles
from playbookc.operate.trail.plans import Plans

_PAGE = 200


def pending_and_answered(store: SqlAudit, sequences: Sequence[int]) -> tuple[int, int]:
    """Return how many of these sessions await review, and how many have an answer."""
    plans, pending, answered = Plans(store), 0, 0
    for start in range(0, len(sequences), _PAGE):
        page = sequences[start : start + _PAGE]
        answers = store.read(partial(chain.outcomes_of, sessions=page))
        for record in store.read(partial(_records_at, page)):
            if erased_by(record) is not None:
                continue
            if given := answers.get(record.sequence):
                answered += 1
                pending += not settles(given[-1], plans)
            else:
                pending += FOR_A_PERSON in entry_of(record).keys
    return pending, answered


def _records_at(sequences: Sequence[int], connection: chain.Connection) -> list[AuditRecord]:
    return chain.among(connection, "sequence", sequences)
