"""Looks up earlier decisions through the index of keys, and among the records that it lacks."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from time import monotonic
from typing import NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS
from playbook_runtime.audit.body import inputs_of, read_body
from playbook_runtime.audit.decisions import Decision, Wanted
from playbook_runtime.audit.facts import DAMAGED, entry_of, key_of, ticks
from playbook_runtime.audit.markers import erased_by, is_note, is_whole
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import AuditError, BundleError, EvidenceError
from playbook_runtime.plan import Plan
from playbook_runtime.run.rows import OVER_THE_LIMIT, SLOW_LOOK_UP

_PAGE = 100
_FEW, _MANY = 16, 200  # sessions of one key: not worth narrowing down, and not worth counting on
_MOST_NEAR_MISSES = 10_000  # sessions that share a key without being the same, as `07` and `7` do
_LARGE_BODY, _MOST_REMEMBERED = 4000, 20_000_000  # characters
_LAST = f"(SELECT coalesce(max(sequence), 0) FROM {INDEX})"
# Each table is reached by a subquery, as PostgreSQL might answer a join by reading all of one.
_HAS_KEY = f" AND (SELECT 1 FROM {KEYS} o WHERE o.key = ? AND o.sequence = k.sequence) = 1"
_ENTRIES = f"""SELECT k.sequence,
    (SELECT clock FROM {INDEX} i WHERE i.sequence = k.sequence) AS clock
    FROM {KEYS} k WHERE k.key = ? AND k.sequence >= ?"""
_COUNT = f"""(SELECT count(*) FROM (SELECT 1 FROM {KEYS} WHERE key = ? AND sequence >= ?
    ORDER BY sequence LIMIT {_MANY}) AS few)"""


class _Floor(NamedTuple):
    """No session before `sequence` has a clock of `since` or later. `hash` is of the one before."""

    since: int
    sequence: int
    hash: str


class _Candidate(NamedTuple):
    clock: int
    sequence: int
    stored_at: str | None  # None if the record is missing


class Finder:
    """Serves one store. Threads may share it."""

    def __init__(self) -> None:
        self._floors: dict[int, _Floor] = {}  # by the length of the window
        self._remembered: dict[_Candidate, Decision] = {}
        self._weight = 0
        self._escalating: dict[str, set[str]] = {}  # the labels that ask for review, by bundle

    def decisions(self, connection: Connection, wanted: Wanted) -> tuple[list[Decision], int]:
        """Return what `Turn.decisions` does, and the sequence up to which the index went."""
        candidates, last = self._indexed(connection, wanted)
        damaged = connection.execute(f"SELECT sequence FROM {KEYS} WHERE key = ?", (DAMAGED,))
        for (sequence,) in damaged.fetchall():
            for record in chain.among(connection, "sequence", [sequence]):
                _refuse_if_it_may_count(connection, record, wanted)
        candidates += _unindexed(connection, wanted, last)
        newest_first = self._opened(connection, sorted(candidates, reverse=True), wanted.deadline)
        found = list(islice(filter(wanted.is_same, newest_first), wanted.max_rows + 1))
        return found[::-1], last

    def outcomes(
        self, connection: Connection, sequences: Sequence[int], known_by: int
    ) -> dict[int, str]:
        """Return what `Turn.outcomes` does."""
        standing = {}
        for at in range(0, len(sequences), 5 * _PAGE):
            answers = chain.outcomes_of(connection, sequences[at : at + 5 * _PAGE])
            for session, records in answers.items():
                for record in (each for each in records if erased_by(each) is None):
                    if not record.is_intact():
                        raise _damaged(record.sequence)
                    if ticks(datetime.fromisoformat(record.stored_at)) <= known_by:
                        standing[session] = record
        labels = {at: json.loads(x.body)["outcome"]["label"] for at, x in standing.items()}
        return {
            at: x for at, x in labels.items() if not self._escalates(connection, standing[at], x)
        }

    def _escalates(self, connection: Connection, outcome: AuditRecord, label: str) -> bool:
        if (digest := outcome.bundle_digest) not in self._escalating:
            if (plan := _plan_of(connection, outcome)) is None:
                raise _damaged(outcome.sequence)
            self._escalating[digest] = {each.id for each in plan.labels if each.review}
        return label in self._escalating[digest]

    def _indexed(self, connection: Connection, wanted: Wanted) -> tuple[list[_Candidate], int]:
        playbook = key_of("playbook", wanted.playbook)
        floor = self._known_floor(connection, wanted.within_us)
        start = floor.sequence if floor and floor.since <= wanted.since else 0
        keys = list(wanted.keys or [playbook])
        counting = "SELECT " + ", ".join([_COUNT] * len(keys))
        [counts] = connection.execute(
            counting, [x for key in keys for x in (key, start)]
        ).fetchall()
        fewest, rarest = min(zip(counts, keys, strict=True))
        if fewest > _FEW:
            start = self._move_floor(connection, floor, wanted)
        others = {playbook, *keys} - {rarest}
        most = wanted.max_rows + _MOST_NEAR_MISSES
        stored_at = f"(SELECT stored_at FROM {RECORDS} r WHERE r.sequence = e.sequence)"
        # One statement, so that both parts are of one moment, even while the index is rebuilt.
        rows = connection.execute(
            f"SELECT * FROM (SELECT clock, sequence, {stored_at} "
            f"FROM ({_ENTRIES}{_HAS_KEY * len(others)}) AS e WHERE clock BETWEEN ? AND ? LIMIT ?) "
            f"AS found UNION ALL SELECT NULL, {_LAST}, NULL",
            (rarest, start, *others, wanted.since, wanted.until, min(most + 1, 2**62)),
        ).fetchall()
        candidates = [_Candidate(*row) for row in rows if row[0] is not None]
        if len(candidates) > most:
            raise EvidenceError(f"{OVER_THE_LIMIT} {wanted.max_rows:,} rows")
        return candidates, next(last for clock, last, _ in rows if clock is None)

    def _known_floor(self, connection: Connection, within_us: int) -> _Floor | None:
        floor = self._floors.get(within_us)
        # A server that was restored from a backup gives the same sequences to other records.
        return floor if floor and floor.hash == _hash_before(connection, floor.sequence) else None

    def _move_floor(self, connection: Connection, floor: _Floor | None, wanted: Wanted) -> int:
        """Return the first sequence that may be in the window, so that a key's old past is skipped.

        Keys are in the order of the chain, and clocks need not be. But a record's clock never
        changes, so the answer is kept, and the next one costs only the sessions in between.
        """
        # Adding 0 to a column keeps the planner from starting at that column's index.
        first = f"SELECT min(sequence + 0) FROM {INDEX} WHERE clock >= ?"
        values = [wanted.since]
        if floor and floor.since <= wanted.since:
            first = f"""SELECT sequence FROM {INDEX} WHERE clock + 0 >= ? AND sequence >= ?
                ORDER BY sequence LIMIT 1"""
            values.append(floor.sequence)
        elif floor:
            first += " AND clock < ?"
            values.append(floor.since)
        [(found, last)] = connection.execute(f"SELECT ({first}), {_LAST}", values).fetchall()
        start: int = last + 1 if found is None else found
        if floor and floor.since > wanted.since:
            start = min(start, floor.sequence)
        is_unmoved = floor is not None and floor.sequence == start
        before = floor.hash if floor and is_unmoved else _hash_before(connection, start)
        self._floors[wanted.within_us] = _Floor(wanted.since, start, before)
        return start

    def _opened(
        self, connection: Connection, candidates: list[_Candidate], deadline: float
    ) -> Iterator[Decision]:
        for at in range(0, len(candidates), _PAGE):
            _check_time(deadline)
            page = {each: self._remembered.get(each) for each in candidates[at : at + _PAGE]}
            unread = [each.sequence for each, decision in page.items() if decision is None]
            records = {x.sequence: x for x in chain.among(connection, "sequence", unread)}
            for each, decision in page.items():
                if decision is not None:
                    yield decision
                elif (record := records.get(each.sequence)) is None:
                    raise _damaged(each.sequence)
                elif erased_by(record) is None:
                    yield self._read(each, record)

    def _read(self, candidate: _Candidate, record: AuditRecord) -> Decision:
        try:
            body = read_body(record)
            result, inputs = body["result"], inputs_of(body)
            decision = Decision(
                record.sequence, ticks(datetime.fromisoformat(result["ran_at"])),
                result["playbook_id"], result["label"], result["hard_rule_triggered"],
                result["route"], tuple(result.get("tags", ())), inputs,
            )  # fmt: skip
        except (AuditError, LookupError, TypeError, ValueError):
            raise _damaged(record.sequence) from None
        # Each session of a busy key holds the rows of all before it, which is slow to read again.
        if len(record.body) > _LARGE_BODY:
            if self._weight > _MOST_REMEMBERED:
                self._remembered, self._weight = {}, 0
            self._remembered[candidate] = decision
            self._weight += 500 + len(str(inputs))
        return decision


def _unindexed(connection: Connection, wanted: Wanted, after: int) -> Iterator[_Candidate]:
    keys = {key_of("playbook", wanted.playbook), *wanted.keys}
    following = f"WHERE sequence > ? ORDER BY sequence LIMIT {_PAGE}"
    while page := chain.select(connection, following, after):
        _check_time(wanted.deadline)
        for record in page:
            if is_note(record) or erased_by(record) is not None:
                continue
            clock, _, has = entry_of(record)
            if clock is None or not is_whole(record):
                _refuse_if_it_may_count(connection, record, wanted)
            elif keys <= has and wanted.since <= clock <= wanted.until:
                yield _Candidate(clock, record.sequence, record.stored_at)
        after = page[-1].sequence


def _refuse_if_it_may_count(connection: Connection, record: AuditRecord, wanted: Wanted) -> None:
    """A damaged session may have had any key. Only its age or its playbook can rule it out."""
    with suppress(TypeError, ValueError):
        long_ago = min(wanted.since, ticks(datetime.now(UTC)) - wanted.within_us)
        if ticks(datetime.fromisoformat(record.stored_at)) < long_ago:
            return
    plan = _plan_of(connection, record)
    if plan is None or plan.id == wanted.playbook:
        raise _damaged(record.sequence)


def _plan_of(connection: Connection, record: AuditRecord) -> Plan | None:
    for (text,) in connection.execute(chain.BUNDLE, (record.bundle_digest,)).fetchall():
        with suppress(BundleError):
            return Bundle.from_bytes(str(text).encode()).plan
    return None


def _hash_before(connection: Connection, sequence: int) -> str:
    select = f"SELECT hash FROM {RECORDS} WHERE sequence = ?"
    rows = connection.execute(select, (sequence - 1,)).fetchall()
    return str(rows[0][0]) if rows else ""


def _check_time(deadline: float) -> None:
    if monotonic() > deadline:
        raise EvidenceError(SLOW_LOOK_UP)


def _damaged(sequence: int) -> EvidenceError:
    return EvidenceError(
        f"record {sequence} of the audit store is damaged or missing, and may be one of its rows; "
        "run `playbookc audit verify`"
    )
