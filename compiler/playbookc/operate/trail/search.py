"""Finds sessions through the index, and among the newest records, which it does not hold yet."""

import heapq
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS
from playbook_runtime.audit.body import inputs_of, read_body
from playbook_runtime.audit.facts import (
    ASSUMED,
    DAMAGED,
    FOR_A_PERSON,
    Facts,
    entry_of,
    input_key,
    is_input,
    key_of,
    read_facts,
    ticks,
)
from playbook_runtime.audit.markers import OUTCOME_KEY, is_note
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError, ErasedError
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.escalations import (
    escalated_after,
    escalated_among,
    escalates,
    escalation_in,
)
from playbookc.operate.trail.notes import FAR
from playbookc.operate.trail.plans import Plans

_PAGE = 100
_LARGEST_PAGE = 12_800
_COMMON = 1000  # a key with this many sessions is not worth counting further
_HAS_KEY = f"EXISTS (SELECT 1 FROM {KEYS} o WHERE o.key = ? AND o.sequence = i.sequence)"
# A subquery for each row, and not a join, which PostgreSQL might answer by reading every record.
FIRST_OUTCOME = (
    f"(SELECT r.sequence FROM {RECORDS} r "
    "WHERE r.session_id = CAST(? AS text) || CAST(i.sequence AS text) || ' 1')"
)


class Wanted(NamedTuple):
    """Which sessions to find. `since` is inclusive and `until` is not; both go by a run's clock."""

    inputs: tuple[tuple[str, str], ...] = ()
    playbook: str | None = None
    rule: str | None = None
    shadow_rule: str | None = None
    label: str | None = None
    route: str | None = None
    since: datetime | None = None
    until: datetime | None = None
    pending: bool = False  # meant for a person and with no outcome, or escalated
    reviewed: bool = False  # with an outcome, and not escalated
    tag: str | None = None
    assumed_rule: str | None = None
    assumed: bool = False  # with any assumed rule

    def keys(self) -> list[int]:
        """Return the keys that such a session has."""
        found = [input_key(name, value) for name, value in self.inputs]
        for kind in ("playbook", "rule", "shadow_rule", "label", "route", "tag", "assumed_rule"):
            if (value := getattr(self, kind)) is not None:
                found.append(key_of(kind, value))
        if self.assumed:
            found.append(ASSUMED)
        if self.pending:
            found.append(FOR_A_PERSON)
        return found


class Summary(NamedTuple):
    """A session as the index has it."""

    sequence: int
    clock: int
    facts: Facts
    is_escalated: bool = False  # told only by a search for pending sessions


class StoredSession(NamedTuple):
    """A stored session and its outcomes. If either is damaged, there is only an `error`."""

    record: AuditRecord
    body: dict[str, Any]
    outcomes: list[notes.Outcome]
    error: str | None = None

    @property
    def is_for_a_person(self) -> bool:
        """Say whether it went to review, or was drawn for a second look."""
        return self.body["result"]["route"] == "review" or bool(self.body.get("second_look"))

    def is_escalated(self, plan: Plan) -> bool:
        """Say whether its standing answer leaves it for someone else."""
        return bool(self.outcomes) and escalates(plan, self.outcomes[-1].label)


class Search:
    """Reads one store. Erased sessions are never found.

    As it goes, it counts the records that were `unindexed` and those too `damaged` to be matched.
    """

    def __init__(self, store: SqlAudit, plans: Plans | None = None) -> None:
        self._store, self._plans = store, plans or Plans(store)
        self.unindexed = 0
        self.damaged = 0

    @property
    def damaged_playbooks(self) -> int:
        """How many stored versions of playbooks were needed, and could not be opened."""
        return len(self._plans.damaged)

    def count_damaged(self) -> None:
        """Make `damaged` that of the whole chain, whichever part of it was searched."""
        last = self._last_indexed()
        unindexed = sum(DAMAGED in entry_of(record).keys for record in self._store.records(last))
        self.damaged = unindexed + (self._count(DAMAGED) if last else 0)

    def sessions(self, wanted: Wanted, after: int = 0) -> Iterator[StoredSession]:
        """Yield the sessions after a sequence, oldest first."""
        if wanted == Wanted():
            records = (r for r in self._store.records(after or None) if not is_note(r))
            while page := list(islice(records, _PAGE)):
                yield from self.opened(page)
            return
        sequences = (summary.sequence for summary in self.summaries(wanted, after, in_order=True))
        for session in self.at(sequences):
            stored = {} if session.error else inputs_of(session.body)
            if all(is_input(stored.get(name), value) for name, value in wanted.inputs):
                yield session

    def at(self, sequences: Iterable[int]) -> Iterator[StoredSession]:
        """Yield the sessions that are at these places in the chain."""
        sequences = iter(sequences)
        while page := list(islice(sequences, _PAGE)):
            records = self._store.read(lambda c: chain.among(c, "sequence", page))
            yield from self.opened([record for record in records if not is_note(record)])

    def opened(self, records: list[AuditRecord]) -> Iterator[StoredSession]:
        """Yield the sessions of these records, with their outcomes."""
        sequences = [record.sequence for record in records]
        answers = self._store.read(lambda connection: notes.outcomes_of(connection, sequences))
        for record in records:
            try:
                body = read_body(record)
                outcomes = list(map(notes.read_outcome, answers.get(record.sequence, ())))
            except ErasedError:
                continue
            except AuditError as error:
                yield StoredSession(record, {}, [], str(error))
            else:
                yield StoredSession(record, body, outcomes)

    def summaries(
        self, wanted: Wanted, after: int = 0, in_order: bool = False
    ) -> Iterator[Summary]:
        """Yield what the index has of those sessions."""
        found = self._by_first_outcome(wanted, after, in_order)
        if wanted.reviewed:
            return (summary for summary in self._marked(found) if not summary.is_escalated)
        if wanted.pending:
            escalated = self._escalated(wanted._replace(pending=False), after)
            return heapq.merge(found, escalated, key=lambda summary: summary.sequence)
        return found

    def pending_among(self, sequences: list[int]) -> Iterator[Summary]:
        """Yield those of these sessions that are pending."""
        for start in range(0, len(sequences), _PAGE):
            page = sequences[start : start + _PAGE]
            answers = self._store.read(partial(notes.outcomes_of, sessions=page))
            escalated = [at for at, x in answers.items() if escalation_in(x[-1], self._plans)]
            yield from self._at([at for at in page if at not in answers], Wanted(pending=True))
            yield from (x._replace(is_escalated=True) for x in self._at(escalated, Wanted()))

    def _escalated(self, wanted: Wanted, after: int) -> list[Summary]:
        # No key marks an escalation, so this reads an input's answers, or else every label.
        if wanted.inputs:
            answered = self._by_first_outcome(wanted._replace(reviewed=True), after, in_order=True)
            return [summary for summary in self._marked(answered) if summary.is_escalated]
        sequences = escalated_after(self._store, self._plans, after)
        return [summary._replace(is_escalated=True) for summary in self._at(sequences, wanted)]

    def _marked(self, summaries: Iterator[Summary]) -> Iterator[Summary]:
        """Tell which of these answered sessions are escalated."""
        while page := list(islice(summaries, _PAGE)):
            plans = {x: self._plans.find(x) for x in {each.facts.bundle for each in page}}
            possible = {
                x for x, plan in plans.items() if plan and any(y.review for y in plan.labels)
            }
            sequences = [each.sequence for each in page if each.facts.bundle in possible]
            escalated = escalated_among(self._store, self._plans, sequences)
            yield from (each._replace(is_escalated=each.sequence in escalated) for each in page)

    def _at(self, sequences: list[int], wanted: Wanted) -> Iterator[Summary]:
        for start in range(0, len(sequences), _PAGE):
            page = partial(chain.among, column="sequence", values=sequences[start : start + _PAGE])
            yield from self._matching(self._store.read(page), wanted)

    def _by_first_outcome(self, wanted: Wanted, after: int, in_order: bool) -> Iterator[Summary]:
        """Search as if any outcome settled a session. No indexed record is read."""
        self.unindexed, self.damaged = 0, 0
        if (last := self._last_indexed()) > after:
            self.damaged = self._count(DAMAGED)
            yield from self._indexed(wanted, after, last, in_order)
        yield from self._unindexed(wanted, max(last, after))

    def _indexed(self, wanted: Wanted, after: int, last: int, in_order: bool) -> Iterator[Summary]:
        keys = wanted.keys()
        counts = {key: self._count(key) for key in keys}
        keys.sort(key=counts.__getitem__)
        has_period = wanted.since is not None or wanted.until is not None
        since = -FAR if wanted.since is None else ticks(wanted.since)
        until = FAR if wanted.until is None else ticks(wanted.until)
        # The search starts from a rare key if there is one, else from the period, else from a
        # common key. Adding 0 to a column keeps the planner from starting at that column's index.
        source, clock, place = f"{INDEX} i", "i.clock + 0", "i.sequence"
        tests: list[tuple[str, Any]] = []
        if by_clock := has_period and not (keys and counts[keys[0]] < _COMMON):
            clock, place = "i.clock", "i.sequence + 0"
        elif keys:
            source, place = f"{KEYS} k CROSS JOIN {INDEX} i", "k.sequence"
            tests.append(("i.sequence = k.sequence AND k.key = ?", keys.pop(0)))
        tests += [(_HAS_KEY, key) for key in keys]
        if wanted.pending:
            tests.append((f"{FIRST_OUTCOME} IS NULL", OUTCOME_KEY))
        if wanted.reviewed:
            tests.append((f"{FIRST_OUTCOME} IS NOT NULL", OUTCOME_KEY))
        # Paging by clock is quicker, but clocks need not rise with the sequence. So a caller who
        # wants the chain's order pays for a sort of the period with each page.
        by_clock = by_clock and not in_order
        statement = (
            f"SELECT i.sequence, i.clock, i.facts FROM {source} WHERE "
            + "".join(f"{test} AND " for test, _ in tests)
            + f"{place} > ? AND {place} <= ? AND {clock} < ? AND ({clock}, i.sequence) > (?, ?) "
            + f"ORDER BY {'i.clock, i.sequence' if by_clock else place} LIMIT ?"
        )
        values, size, start = [value for _, value in tests], _PAGE, (since, -FAR)
        while True:
            rows = self._store.rows(statement, *values, after, last, until, *start, size)
            yield from (Summary(at, time, read_facts(facts)) for at, time, facts in rows)
            if len(rows) < size:
                return
            at, time, _ = rows[-1]
            after, start = (after, (time, at)) if by_clock else (at, start)
            size = min(2 * size, _LARGEST_PAGE)

    def _unindexed(self, wanted: Wanted, after: int) -> Iterator[Summary]:
        records = self._store.records(after)
        while page := list(islice(records, _PAGE)):
            self.unindexed += len(page)
            yield from self._answered(self._matching(page, wanted), wanted)

    def _matching(self, records: list[AuditRecord], wanted: Wanted) -> list[Summary]:
        keys, found = wanted.keys(), []
        for record in records:
            clock, facts, has = entry_of(record)
            self.damaged += DAMAGED in has
            if clock is None or facts is None or not has.issuperset(keys):
                continue
            early = wanted.since is not None and clock < ticks(wanted.since)
            late = wanted.until is not None and clock >= ticks(wanted.until)
            if not (early or late):
                found.append(Summary(record.sequence, clock, read_facts(facts)))
        return found

    def _answered(self, found: list[Summary], wanted: Wanted) -> list[Summary]:
        if not (found and (wanted.pending or wanted.reviewed)):
            return found
        sequences = [summary.sequence for summary in found]
        answered = self._store.read(lambda connection: notes.outcomes_of(connection, sequences))
        return [
            each
            for each in found
            if not (wanted.pending if each.sequence in answered else wanted.reviewed)
        ]

    def _last_indexed(self) -> int:
        store = self._store
        return store.read(lambda c: chain.last_indexed(c) if store.has_side_tables(c) else 0)

    def _count(self, key: int) -> int:
        # Without the ORDER BY, PostgreSQL may scan the table, hoping to reach the limit soon.
        first = f"SELECT 1 FROM {KEYS} WHERE key = ? ORDER BY sequence LIMIT {_COMMON}"
        return int(self._store.rows(f"SELECT count(*) FROM ({first}) AS few", key)[0][0])


def build_index(store: SqlAudit, *, rebuild: bool = False) -> Iterator[tuple[int, int]]:
    """Index every record, in steps between which others may write. Yield how far, of how many."""

    def clear(connection: chain.Connection) -> None:
        for table in (INDEX, KEYS):
            connection.execute(f"DELETE FROM {table}")

    if rebuild:
        store.write(clear, side_tables=True)
    done, total = -1, (store.read(notes.head_of) or (0,))[0]
    while done < total:
        done = store.write(lambda c: chain.extend_index(c, 2000), side_tables=True)
        yield done, max(done, total)
