"""Finds sessions newest first, a page at a time, for someone who is waiting at a screen.

The index has no key for "has this value, and may be shown". So a search steps back through the
sessions with the value, and a quick one stops, and says so, once it has passed over many of them.
"""

import heapq
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import groupby, islice
from typing import NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import KEYS
from playbook_runtime.audit.body import inputs_of
from playbook_runtime.audit.facts import DAMAGED, FOR_A_PERSON, entry_of, input_key, is_input
from playbook_runtime.audit.markers import OUTCOME_KEY
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import FIRST_OUTCOME, Search, StoredSession, Wanted

# What a quick search may pass over: entries of the index, and records, which cost far more.
_QUICK_ENTRIES, _QUICK_RECORDS = 2000, 500
_FIRST_STEP, _LARGEST_STEP = 64, 16_384
# Not EXISTS, which PostgreSQL might answer by reading every session with the key.
_HAS_KEY = f"(SELECT 1 FROM {KEYS} o WHERE o.key = {{}} AND o.sequence = i.sequence) IS NOT NULL"
_HAD_A_PERSON = f"({_HAS_KEY.format(FOR_A_PERSON)} OR {FIRST_OUTCOME} IS NOT NULL)"


class Found(NamedTuple):
    """A page of sessions. Either flag means that it may not hold them all."""

    sessions: list[StoredSession]
    has_more: bool = False
    is_cut_short: bool = False  # older ones were not looked at


class _Step(NamedTuple):
    """A session that may be wanted, or else the place where a search stopped."""

    sequence: int
    is_stop: bool = False


class Newest(Search):
    """The searches of one page. They go by the inputs and other keys of a `Wanted`, and no more.

    Without `automatic`, they find only sessions that were meant for a person or have an answer.
    """

    def __init__(self, store: SqlAudit, plans: Plans, *, automatic: bool, quick: bool) -> None:
        super().__init__(store, plans)
        self._automatic, self._quick = automatic, quick
        self._last = self._last_indexed()
        self.damaged = self._count(DAMAGED) if self._last else 0
        self._damaged_in_tail: set[int] = set()  # a page's searches may each pass one
        self._tails: dict[int, list[tuple[int, frozenset[int]]]] = {}

    def page(self, any_of: Sequence[Wanted], count: int, before: int = notes.FAR) -> Found:
        """Return the last sessions stored before a sequence that fit any of these."""
        steps, passed_over = _to_the_first_stop(self._steps(any_of, before)), 0
        found: list[StoredSession] = []
        while page := list(islice(steps, count + 1)):
            sequences = [step.sequence for step in page if not step.is_stop]
            fitting = [x for x in self.at(sequences) if any(_fits(x, each) for each in any_of)]
            found += sorted(fitting, key=lambda session: -session.record.sequence)
            passed_over += len(sequences) - len(fitting)
            if len(found) > count:
                return Found(found[:count], has_more=True)
            if page[-1].is_stop or (self._quick and passed_over >= _QUICK_RECORDS):
                return Found(found, is_cut_short=True)
        return Found(found)

    def _steps(self, any_of: Sequence[Wanted], before: int) -> Iterator[_Step]:
        wanted = [each.keys() for each in any_of]
        yield from self._in_tail(wanted, before)
        if self._last:
            before = min(before, self._last + 1)
            lines = [self._in_index(keys, before) for keys in self._possible(wanted)]
            yield from (step for step, _ in groupby(heapq.merge(*lines, reverse=True)))

    def _in_tail(self, wanted: list[list[int]], before: int) -> Iterator[_Step]:
        """Step through the records that the index does not hold yet."""
        self.unindexed = 0
        while before > self._last + 1 and (entries := self._tail(before)):
            self.unindexed += len(entries)
            has = {at: keys for at, keys in entries if any(map(keys.issuperset, wanted))}
            hidden = {x for x in has if not (self._automatic or FOR_A_PERSON in has[x])}
            if hidden:
                hidden -= self._store.read(partial(notes.outcomes_of, sessions=list(hidden))).keys()
            yield from (_Step(sequence) for sequence in has if sequence not in hidden)
            before = entries[-1][0]
            if self._quick and len(entries) == _QUICK_RECORDS and before > self._last + 1:
                yield _Step(before - 1, is_stop=True)

    def _tail(self, before: int) -> list[tuple[int, frozenset[int]]]:
        if before in self._tails:
            return self._tails[before]
        these = f"WHERE sequence > ? AND sequence < ? ORDER BY sequence DESC LIMIT {_QUICK_RECORDS}"
        records = self._store.read(lambda c: chain.select(c, these, self._last, before))
        entries = [(record.sequence, entry_of(record).keys) for record in records]
        damaged = {at for at, keys in entries if DAMAGED in keys} - self._damaged_in_tail
        self.damaged += len(damaged)
        self._damaged_in_tail |= damaged
        if self._quick:  # a case's page makes several searches
            self._tails[before] = entries
        return entries

    def _possible(self, wanted: list[list[int]]) -> list[list[int]]:
        """Leave out those whose first key no session has. A bare value is tried under many."""
        if len(wanted) < 2:
            return wanted
        first = f"(SELECT sequence FROM {KEYS} WHERE key = {{}} ORDER BY sequence LIMIT 1)"
        possible = []
        for start in range(0, len(wanted), _FIRST_STEP):
            some = wanted[start : start + _FIRST_STEP]
            [row] = self._store.rows(f"SELECT {', '.join(first.format(x[0]) for x in some)}")
            possible += [keys for keys, at in zip(some, row, strict=True) if at is not None]
        return possible

    def _in_index(self, keys: list[int], before: int) -> Iterator[_Step]:
        rarest, *others = sorted(keys, key=self._count) if len(keys) > 1 else keys
        tests = [_HAS_KEY.format(key) for key in others]
        tests += [] if self._automatic else [_HAD_A_PERSON]
        values = [] if self._automatic else [OUTCOME_KEY]
        statement = (
            f"SELECT sequence, {' AND '.join(tests) or '1 = 1'} FROM {KEYS} i "
            "WHERE key = ? AND sequence < ? ORDER BY sequence DESC LIMIT ?"
        )
        size, passed_over = _FIRST_STEP, 0
        while True:
            rows = self._store.rows(statement, *values, rarest, before, size)
            yield from (_Step(sequence) for sequence, fits in rows if fits)
            if len(rows) < size:
                return
            before, passed_over = rows[-1][0], passed_over + sum(not fits for _, fits in rows)
            size = min(4 * size, _LARGEST_STEP)
            if self._quick:
                if passed_over >= _QUICK_ENTRIES:
                    yield _Step(before - 1, is_stop=True)
                size = min(size, max(_FIRST_STEP, _QUICK_ENTRIES - passed_over))


def _to_the_first_stop(steps: Iterator[_Step]) -> Iterator[_Step]:
    for step in steps:
        yield step
        if step.is_stop:
            return


def _fits(session: StoredSession, wanted: Wanted) -> bool:
    """Say whether a session has these very inputs. A damaged one may have, so it is shown."""
    return bool(session.error) or len(inputs_among(session, wanted.inputs)) == len(wanted.inputs)


def inputs_among(session: StoredSession, inputs: Iterable[tuple[str, str]]) -> list[str]:
    """Return the names of those of these inputs that a session has."""
    stored = {} if session.error else inputs_of(session.body)
    return [
        name
        for name, typed in inputs
        if stored.get(name) is not None
        and input_key(name, stored[name]) == input_key(name, typed)
        and is_input(stored[name], typed)
    ]
