"""Counts, for `health`, how often reviewers saw each rule's cases and chose another label."""

from bisect import bisect_left
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cache
from itertools import islice

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import RECORDS
from playbook_runtime.audit.facts import ticks
from playbook_runtime.errors import AuditError
from playbookc.operate.trail import notes
from playbookc.operate.trail.escalations import escalates
from playbookc.operate.trail.past import Past
from playbookc.operate.trail.search import Summary
from playbookc.operate.trail.tallies import Periods, PlaybookTally, meaning_of
from playbookc.reports.figures import counted

_PAGE = 500


def count_overturns(
    store: SqlAudit,
    past: Past,
    periods: Periods,
    playbook: str | None,
    found: Mapping[str, PlaybookTally],
) -> list[str]:
    """Add the answers to the tallies, and return any warnings."""
    warnings = []
    meanings = cache(lambda digest: {x.id: meaning_of(x) for x in past.plan_of(digest).rules})

    @cache
    def in_use(name: str, id: str) -> list[tuple[object, ...]]:
        running = [rule for plan in found[name].running for rule in plan.rules if rule.id == id]
        return list(map(meaning_of, [found[name].rules[id].rule, *running]))

    set_aside: dict[tuple[str, str], list[bool]] = {}
    answered = (x for x in _answered(store, past, periods, playbook) if x.facts.rule)
    while page := {each.sequence: each for each in islice(answered, _PAGE)}:
        for sequence, records in store.read(lambda c: notes.outcomes_of(c, list(page))).items():
            _, clock, facts, _ = page[sequence]
            plan, id = past.plan_of(facts.bundle), facts.rule or ""
            if plan.id not in found or id not in found[plan.id].rules:
                continue
            try:
                label = notes.read_outcome(records[-1]).label
            except AuditError as error:
                warnings.append(str(error))
                continue
            if escalates(plan, label):
                continue
            # What reviewers made of an earlier wording says nothing of the rule as it is now.
            if meanings(facts.bundle).get(id) in in_use(plan.id, id):
                counts = found[plan.id].rules[id]
                counts.reviewed.add(*periods.place(clock), 1)
                counts.overturned.add(*periods.place(clock), int(label != facts.label))
            else:
                set_aside.setdefault((plan.id, id), []).append(label != facts.label)
    return warnings + [
        f"the rule `{rule}` of `{name}` has been rewritten, so {counted(len(each), 'review')} of "
        f"its earlier form, which overturned {sum(each):,}, no longer count"
        for (name, rule), each in set_aside.items()
    ]


def _answered(
    store: SqlAudit, past: Past, periods: Periods, playbook: str | None
) -> Iterator[Summary]:
    """Yield the periods' answered sessions, then the others that were answered in the periods.

    Those others have the time of that answer in place of their clock.
    """
    yield from past.search.summaries(periods.wanted._replace(playbook=playbook, reviewed=True))
    given = dict(_answers_given(store, periods.start, periods.now))
    for each in past.at(given):
        if not periods.edges[0] < each.clock <= periods.edges[2]:
            yield each._replace(clock=given[each.sequence])


def _answers_given(store: SqlAudit, since: datetime, until: datetime) -> Iterator[tuple[int, int]]:
    """Yield the session and the time of each answer that was stored in a period, in order."""
    start, end = (x.astimezone(UTC).isoformat(timespec="microseconds") for x in (since, until))
    first = f"SELECT stored_at FROM {RECORDS} WHERE sequence > ? ORDER BY sequence LIMIT 1"
    last = (store.read(notes.head_of) or (0,))[0]
    # Records are stored in the order of time, so halving finds where the period starts.
    after = bisect_left(range(last), start, key=lambda at: str(store.rows(first, at)[0][0]))
    for _, records in notes.notes_after(store, after):
        for record in filter(notes.is_outcome, records):
            if start <= str(record.stored_at) < end:
                # A damaged record's time may be unreadable. Its damage is reported when it is read.
                at = datetime.fromisoformat(record.stored_at) if record.is_intact() else since
                yield notes.session_of(record), ticks(at)
        if records and str(records[0].stored_at) >= end:
            return
