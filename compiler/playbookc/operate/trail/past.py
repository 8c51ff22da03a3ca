"""Asks the index about earlier times, without reading every session since then."""

from collections.abc import Collection, Iterator
from functools import cache
from typing import Any, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS
from playbook_runtime.audit.facts import Facts, key_of, read_facts
from playbook_runtime.audit.markers import BLANK, OUTCOME_KEY
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, Summary, Wanted

_FAR = 2**62  # beyond any clock or sequence
_PAGE = 500
_OF_PLAYBOOK = f"EXISTS (SELECT 1 FROM {KEYS} o WHERE o.key = ? AND o.sequence = i.sequence)"
_WITHIN = "i.clock > ? AND i.clock <= ? AND i.sequence + 0 <= ?"
_STORED = (
    f"SELECT k.sequence FROM {KEYS} k CROSS JOIN {INDEX} i "
    "WHERE i.sequence = k.sequence AND k.key = ? AND i.clock + 0 <= ?"
)


class Alike(NamedTuple):
    """Sessions of one step that went the same way. `clock` is that of the last."""

    facts: Facts
    step: int
    clock: int
    cases: int


class Past:
    """Times are in ticks. A stretch of time leaves out its `since`, and takes in its `until`."""

    def __init__(self, store: SqlAudit) -> None:
        self._store = store
        self._rows = cache(self._read)  # each playbook asks about the same stretches
        plans = Plans(store)
        self.plans = {bundle.digest: bundle.plan for bundle in plans.every()}
        self.plan_of = cache(lambda digest: self.plans.get(digest) or plans.of(digest))
        self._indexed = store.read(
            lambda c: chain.last_indexed(c) if store.has_side_tables(c) else 0
        )
        self.search = Search(store, plans)
        self._unindexed = list(self.search.summaries(Wanted(), self._indexed))

    def latest(self, wanted: Wanted, until: int, most: int, exact: bool = True) -> list[Summary]:
        """Return the last sessions of a playbook, or of its rule or tag, from `until` back.

        Unless `exact`, they are those stored last, which spares a sort of all the others.
        """
        playbook, key = wanted.keys()[0], wanted.keys()[-1]
        rows = self._rows(
            f"SELECT i.sequence, i.clock, i.facts FROM {KEYS} k CROSS JOIN {INDEX} i "
            f"WHERE i.sequence = k.sequence AND k.key = ? AND {_OF_PLAYBOOK} "
            "AND i.clock + 0 <= ? AND k.sequence <= ? "
            f"ORDER BY {'i.clock + 0' if exact else 'k.sequence'} DESC LIMIT ?",
            key, playbook, until, self._indexed, most,
        )  # fmt: skip
        found = [Summary(at, clock, read_facts(facts)) for at, clock, facts in rows] + [
            each
            for each in self._newest(wanted.playbook, -_FAR, until)
            if wanted.rule in (None, each.facts.rule)
            and wanted.tag in (None, *each.facts.tags)
            and wanted.shadow_rule in (None, *each.facts.shadow)
        ]
        return sorted(found, key=lambda each: (each.clock, each.sequence), reverse=True)[:most]

    def earliest(self, playbook: str, since: int, until: int, most: int) -> list[Summary]:
        """Return a playbook's first sessions of a stretch, in order."""
        rows = self._rows(
            f"SELECT i.sequence, i.clock, i.facts FROM {INDEX} i "
            f"WHERE {_WITHIN} AND {_OF_PLAYBOOK} ORDER BY i.clock LIMIT ?",
            since, until, self._indexed, key_of("playbook", playbook), most,
        )  # fmt: skip
        found = [Summary(at, clock, read_facts(facts)) for at, clock, facts in rows]
        found += self._newest(playbook, since, until)
        return sorted(found, key=lambda each: each.clock)[:most]

    def first_clock(self) -> int:
        """Return the earliest clock of the trail."""
        clocks = [clock for (clock,) in self._rows(f"SELECT min(clock) FROM {INDEX}")]
        clocks += [each.clock for each in self._unindexed]
        return min((clock for clock in clocks if clock is not None), default=_FAR)

    def counts(self, playbook: str, since: int, until: int, step: int) -> list[Alike]:
        """Count a playbook's sessions of a stretch. Steps are numbered back from its end."""
        rows = self._rows(
            "SELECT i.facts, (CAST(? AS bigint) - i.clock) / CAST(? AS bigint), max(i.clock), "
            f"count(*) FROM {INDEX} i WHERE {_WITHIN} GROUP BY 1, 2",
            until, step, since, until, self._indexed,
        )  # fmt: skip
        found = [Alike(read_facts(facts), *figures) for facts, *figures in rows]
        return [each for each in found if self._is_of(playbook, each.facts.bundle)] + [
            Alike(each.facts, (until - each.clock) // step, each.clock, 1)
            for each in self._newest(playbook, since, until)
        ]

    def at(self, sequences: Collection[int]) -> Iterator[Summary]:
        """Yield the sessions at these places in the chain, unless they were erased."""
        indexed = [at for at in sequences if at <= self._indexed]
        for start in range(0, len(indexed), _PAGE):
            listed = ", ".join(map(str, indexed[start : start + _PAGE]))
            rows = self._read(
                f"SELECT sequence, clock, facts FROM {INDEX} "
                f"WHERE sequence IN ({listed}) AND clock + 0 IS NOT NULL"
            )
            yield from (Summary(at, clock, read_facts(facts)) for at, clock, facts in rows)
        yield from (each for each in self._unindexed if each.sequence in sequences)

    def erased(self, playbook: str, since: int, until: int) -> int:
        """Count a playbook's erased sessions of a stretch.

        They have lost their clocks, so this goes by the sessions among which they were stored.
        """
        ends = "i.facts, min(i.sequence + 0), max(i.sequence + 0)"
        statement = f"SELECT {ends} FROM {INDEX} i WHERE {_WITHIN} GROUP BY 1"
        rows = self._rows(statement, since, until, self._indexed)
        places = [(at, read_facts(facts)) for facts, *both in rows for at in both]
        places += [(x.sequence, x.facts) for x in self._unindexed if since < x.clock <= until]
        if not places:
            return 0
        first, last = min(at for at, _ in places), max(at for at, _ in places)
        following = f"SELECT sequence FROM {INDEX} WHERE sequence > ? AND clock + 0 IS NOT NULL"
        later = [at for (at,) in self._rows(f"{following} ORDER BY sequence LIMIT 1", last)]
        later += [each.sequence for each in self._unindexed if each.sequence > last]
        end = min(later, default=_FAR)
        # Another playbook's clocks may run far ahead or behind, so its own sessions set limits.
        if own := [at for at, facts in places if self._is_of(playbook, facts.bundle)]:
            first = max(first, self._stored_before(playbook, min(own)))
            end = min(end, self._stored_after(playbook, max(own)))
        return self._erased_between(playbook, first, end)

    def erased_after_last(self, playbook: str, until: int) -> int:
        """Count the erased sessions that followed all that a playbook still has up to a clock."""
        last = self._stored_before(playbook, _FAR, until)
        return self._erased_between(playbook, last, self._stored_after(playbook, last))

    def _stored_before(self, playbook: str, sequence: int, until: int = _FAR) -> int:
        nearest = f"{_STORED} AND k.sequence < ? ORDER BY k.sequence DESC LIMIT 1"
        found = [at for (at,) in self._rows(nearest, key_of("playbook", playbook), until, sequence)]
        found += [x.sequence for x in self._newest(playbook, -_FAR, until) if x.sequence < sequence]
        return max(found, default=0)

    def _stored_after(self, playbook: str, sequence: int) -> int:
        nearest = f"{_STORED} AND k.sequence > ? ORDER BY k.sequence LIMIT 1"
        found = [at for (at,) in self._rows(nearest, key_of("playbook", playbook), _FAR, sequence)]
        found += [x.sequence for x in self._newest(playbook, -_FAR, _FAR) if x.sequence > sequence]
        return min(found, default=_FAR)

    def _erased_between(self, playbook: str, first: int, end: int) -> int:
        blank = (
            f"SELECT bundle_digest, count(*) FROM {RECORDS} WHERE {{}} "
            f"AND substr(body, 1, {len(BLANK)}) = ? "
            f"AND substr(session_id, 1, {len(OUTCOME_KEY)}) <> ? GROUP BY bundle_digest"
        )
        between = "sequence > ? AND sequence < ?"
        undated = f"sequence IN (SELECT sequence FROM {INDEX} WHERE clock IS NULL AND {between})"
        marks, indexed = (BLANK, OUTCOME_KEY), self._indexed
        rows = self._rows(blank.format(undated), first, min(end, indexed + 1), *marks)
        newest = self._store.rows(blank.format(between), max(first, indexed), end, *marks)
        return sum(count for digest, count in rows + newest if self._is_of(playbook, digest))

    def _read(self, statement: str, *values: object) -> list[Any]:
        return self._store.rows(statement, *values) if self._indexed else []

    def _newest(self, playbook: str | None, since: int, until: int) -> list[Summary]:
        return [
            each
            for each in self._unindexed
            if since < each.clock <= until and self._is_of(playbook, each.facts.bundle)
        ]

    def _is_of(self, playbook: str | None, digest: str) -> bool:
        return digest in self.plans and self.plans[digest].id == playbook
