"""The cases that wait for a person, in the order in which they should be seen.

The chain says which cases wait, but counting and sorting them would take longer as they pile up.
So a process reads them once, keeps them in order, and from then on reads only what the chain gains.
"""

import heapq
import threading
from bisect import bisect_left, insort
from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import NamedTuple

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import RECORDS
from playbook_runtime.audit.facts import Facts, moment_of
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError
from playbook_runtime.plan import Plan
from playbookc.operate.trail import notes
from playbookc.operate.trail.escalations import escalation_in
from playbookc.operate.trail.lookup import search_warnings
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, Summary, Wanted

SEVERITIES = ("CRITICAL", "HIGH", "MEDIUM", "LOW", "INFO", None)
_UNRANKED = SEVERITIES.index(None)
_SECOND_LOOK = len(SEVERITIES)  # the rank after all others, as nobody is waiting for one
_PAGE = 2000
# The index does not say whether a model was asked. Quotes inside a value are escaped, so no text
# of a case can look like this.
_ASKED_A_MODEL = """%"exchanges":[{%"""


class Place(NamedTuple):
    """A waiting case. Places sort into the order of the queue; a rank is a place in SEVERITIES."""

    rank: int  # of the worst that it may be
    suggested_rank: int
    clock: int
    sequence: int
    playbook: str
    escalated_by: tuple[str, ...] = ()  # whoever gave each of its answers
    has_playbook: bool = True  # without which it can be neither shown nor answered

    @property
    def severity(self) -> str | None:
        """The severity of the worst that it may be."""
        return SEVERITIES[min(self.rank, _UNRANKED)]

    @property
    def is_second_look(self) -> bool:
        """Whether it is an automatic decision that was drawn to be checked, and no more."""
        return self.rank == _SECOND_LOOK


class Share(NamedTuple):
    """The waiting cases of one playbook and severity, or else its second looks."""

    playbook: str
    severity: str | None
    cases: int
    oldest: datetime
    is_second_look: bool


class Backlog:
    """What waits in one store, as of the last `catch_up`. Threads may share it."""

    def __init__(self, store: SqlAudit, plans: Plans) -> None:
        self._store, self._plans = store, plans
        self._lock = threading.Lock()
        self._head: tuple[int, str] | None = None
        self._places: dict[int, Place] = {}
        self._lines: dict[tuple[str, int, int], list[Place]] = {}  # by playbook and both ranks
        self.escalated: set[int] = set()
        self.warnings: list[str] = []
        self._has_damage = False

    def catch_up(self) -> None:
        """Take in the sessions, answers and erasures that are new, whoever wrote them."""
        with self._lock:
            head = self._store.read(notes.head_of)
            if head == self._head:
                return
            if not self._is_same_chain():
                self._head, self._places, self._lines, self.escalated = None, {}, {}, set()
            after, search = self._head[0] if self._head else 0, Search(self._store, self._plans)
            # What is written from here on may be seen both now and next time, which is harmless.
            self._put(search.summaries(Wanted(pending=True), after))
            if after and (self._has_damage or search.damaged):
                search.count_damaged()
            self.warnings, self._has_damage = search_warnings(search), search.damaged > 0
            if after:
                for _, records in notes.notes_after(self._store, after):
                    self._look_again(search, self._touched_by(records))
            self._head = head

    def shares(self, playbook: str | None = None) -> list[Share]:
        """Return how many wait and since when, by playbook and then by severity."""
        found: dict[tuple[str, int], tuple[int, int]] = {}
        with self._lock:
            for line in self._lines_of(playbook):
                first = line[0]
                cases, oldest = found.get((first.playbook, first.rank), (0, first.clock))
                found[first.playbook, first.rank] = cases + len(line), min(oldest, first.clock)
        return [
            Share(
                name,
                SEVERITIES[min(rank, _UNRANKED)],
                cases,
                moment_of(oldest),
                rank == _SECOND_LOOK,
            )
            for (name, rank), (cases, oldest) in sorted(found.items())
        ]

    def places(self, playbook: str | None, start: int, count: int) -> list[Place]:
        """Return a stretch of the queue: the most severe first, and among those the oldest."""
        with self._lock:
            return list(islice(heapq.merge(*self._lines_of(playbook)), start, start + count))

    def place_of(self, sequence: int) -> Place | None:
        """Return a case's place, if it waits."""
        with self._lock:
            return self._places.get(sequence)

    def _lines_of(self, playbook: str | None) -> list[list[Place]]:
        return [line for key, line in self._lines.items() if line and playbook in (None, key[0])]

    def _is_same_chain(self) -> bool:
        """Say whether what was read is still there, as it is not once a backup is restored."""
        if self._head is None:
            return False
        at = f"SELECT hash FROM {RECORDS} WHERE sequence = ?"
        return self._store.rows(at, self._head[0]) == [(self._head[1],)]

    def _touched_by(self, records: list[AuditRecord]) -> set[int]:
        touched = {notes.session_of(record) for record in records if notes.is_outcome(record)}
        for erasure in filter(notes.is_erasure, records):
            try:
                erased = set(map(int, notes.read_note(erasure, "erasure")["records"]))
            except AuditError:  # it may have erased any of them
                erased = set(self._places)
            touched |= erased & self._places.keys()
        return touched

    def _look_again(self, search: Search, sequences: set[int]) -> None:
        waiting = list(search.pending_among(sorted(sequences)))
        for sequence in sequences:
            self._remove(sequence)
        self._put(waiting)

    def _put(self, summaries: Iterable[Summary]) -> None:
        summaries = iter(summaries)
        while page := list(islice(summaries, _PAGE)):
            for place in self._placed(page):
                self._remove(place.sequence)
                self._places[place.sequence] = place
                insort(self._lines.setdefault(_line_of(place), []), place)
                if place.escalated_by:
                    self.escalated.add(place.sequence)

    def _remove(self, sequence: int) -> None:
        if (place := self._places.pop(sequence, None)) is not None:
            line = self._lines[_line_of(place)]
            del line[bisect_left(line, place)]
            self.escalated.discard(sequence)

    def _placed(self, page: list[Summary]) -> Iterable[Place]:
        guessed = self._put_to_a_model([x.sequence for x in page if x.facts.rule is None])
        escalated = [each.sequence for each in page if each.is_escalated]
        answers = self._store.read(lambda connection: notes.outcomes_of(connection, escalated))
        ranks: dict[tuple[Facts, bool, str | None], tuple[int, int]] = {}
        for sequence, clock, facts, _ in page:
            if (plan := self._plans.find(facts.bundle)) is None:
                rank = (
                    _SECOND_LOOK if facts.route == "auto" and sequence not in answers else _UNRANKED
                )
                playbook = self._playbook_named_by(sequence)
                yield Place(rank, rank, clock, sequence, playbook, has_playbook=False)
                continue
            outcomes = answers.get(sequence, [])
            answer = escalation_in(outcomes[-1], self._plans) if outcomes else None
            if outcomes and answer is None:
                continue  # it was settled a moment ago
            kind = facts, sequence in guessed, answer
            if kind not in ranks:
                ranks[kind] = _ranks(plan, *kind)
            yield Place(*ranks[kind], clock, sequence, plan.id, tuple(map(_author, outcomes)))

    def _playbook_named_by(self, sequence: int) -> str:
        found = (x for x in Search(self._store, self._plans).at([sequence]) if not x.error)
        return next((str(x.body["result"]["playbook_id"]) for x in found), "")

    def _put_to_a_model(self, sequences: list[int]) -> set[int]:
        listed = ", ".join(map(str, (0, *sequences)))
        asked = f"SELECT sequence FROM {RECORDS} WHERE sequence IN ({listed}) AND body LIKE ?"
        return {sequence for (sequence,) in self._store.rows(asked, _ASKED_A_MODEL)}


def _line_of(place: Place) -> tuple[str, int, int]:
    return place.playbook, place.rank, place.suggested_rank


def _author(outcome: AuditRecord) -> str:
    return notes.read_outcome(outcome).by if outcome.is_intact() else ""


def _ranks(plan: Plan, facts: Facts, was_guessed: bool, answer: str | None) -> tuple[int, int]:
    """Return the rank of the worst that a case may be, and that of the label that it has."""
    if facts.route == "auto" and answer is None:
        return _SECOND_LOOK, _SECOND_LOOK
    ranks = {label.id: SEVERITIES.index(label.severity) for label in plan.labels}
    given = [ranks[label] for label in (facts.label, answer) if label in ranks]
    possible = given + [ranks[rule.label] for rule in plan.rules if rule.id in facts.undecided]
    # With no rule to vouch for it, a label that rests on a model or a failed query may be any.
    is_open = facts.rule is None and (was_guessed or (facts.failed and not facts.undecided))
    if is_open or _UNRANKED in possible:  # a label with no severity vouches for nothing either
        return min(ranks.values()), min(given)
    return min(possible), min(given)
