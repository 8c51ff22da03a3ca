"""Names each record that is not as it was stored, and each fault of the index.

The chain is walked once, in constant memory. Its hashes do not cover the index, so that is compared
with the records.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice, takewhile
from typing import Literal, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.audit.facts import entry_of
from playbook_runtime.audit.markers import is_note
from playbook_runtime.audit.record import GENESIS, AuditRecord, AuditStore
from playbookc.operate.trail import notes

MOST_PROBLEMS = 100

_Kind = Literal["edited", "removed", "reordered", "bundle", "head", "index"]
_PAGE = 100
_ADVICE = "run `playbookc audit index --rebuild`"
_ENTRIES = f"SELECT sequence, clock, facts FROM {INDEX} WHERE sequence BETWEEN ? AND ?"
# Writers may have indexed more meanwhile. A key beyond even that belongs to no entry.
_TOTALS = f"""SELECT (SELECT count(*) FROM {INDEX} WHERE sequence <= ?), count(*) FROM {KEYS}
    WHERE sequence <= ? OR sequence > (SELECT coalesce(max(sequence), 0) FROM {INDEX})"""


class ChainFault(NamedTuple):
    """One fault in the chain. A removed record's session is no longer known."""

    kind: _Kind
    sequence: int | None
    session_id: str | None
    message: str


@dataclass
class Verification:
    """What was found. `problems` holds the first few of `problem_count`."""

    records: int = 0
    head: str = GENESIS
    problem_count: int = 0
    problems: list[ChainFault] = field(default_factory=list)
    outcomes: int = 0
    erased: int = 0  # sessions

    def add(self, problem: ChainFault) -> None:
        """Count a problem, and keep it if there is room."""
        self.problem_count += 1
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)


def verify(store: AuditStore, head: str | None = None) -> Verification:
    """Check every record and its bundle. `head`, from an earlier check, must be in the chain."""
    found, bundles = Verification(), StoredBundles(store)
    has_head = head in (None, GENESIS)
    last, last_intact = AuditRecord(0, "", "", "", "", "", GENESIS), True
    erasure_at = lru_cache(maxsize=64)(partial(notes.erasure_at, find=store.find))
    for record in store.records():
        intact = record.is_intact()
        if intact:
            found.outcomes += notes.is_outcome(record)
        elif intact := notes.is_erased(record, erasure_at):
            found.erased += not is_note(record)
        else:
            intact = notes.is_redacted(record, erasure_at)
        follows = record.sequence == last.sequence + 1 and record.previous_hash == last.hash
        if not (intact and follows):
            for problem in _diagnose(last, last_intact, record, intact):
                found.add(problem)
        if intact and isinstance(fault := bundles.open(record.bundle_digest), str):
            found.add(_about(record, "bundle", f"cannot be replayed: {fault}"))
        has_head = has_head or record.hash == head
        found.records += 1
        last, last_intact = record, intact
    found.head = str(last.hash)
    if not has_head:
        message = (
            f"no record has the hash {head}: the chain was cut after record {last.sequence} "
            "or rewritten, or the hash is another store's"
        )
        found.add(ChainFault("head", None, None, message))
    return found


def _diagnose(
    last: AuditRecord, last_intact: bool, record: AuditRecord, intact: bool
) -> Iterator[ChainFault]:
    first, end = max(last.sequence, 0) + 1, record.sequence - 1
    if gap := end >= first:
        which = f"record {first} was" if first == end else f"records {first} to {end} were"
        message = f"{which} removed from before {notes.name_of(record)}"
        yield ChainFault("removed", first, None, message)
    if not intact:
        # A link that is wrong too, and is not itself the edit, was made for another place.
        moved = (
            not gap
            and record.previous_hash != last.hash
            and (last_intact or last.previous_hash == record.hash)
            and not record._replace(previous_hash=last.hash).is_intact()
        )
        if moved:
            yield _about(record, "reordered", "is out of order: it was stored in another place")
        else:
            yield _about(record, "edited", "was edited: it does not match its hash")
    elif not gap and last_intact:
        # Both match their own hashes, so one was hashed again, and its successor gives it away.
        rehashed = last if last.sequence > 0 else record
        yield _about(rehashed, "edited", "was edited and hashed again: the chain breaks there")


def _about(record: AuditRecord, kind: _Kind, what: str) -> ChainFault:
    message = f"record {record.sequence} ({notes.name_of(record)}) {what}"
    return ChainFault(kind, record.sequence, str(record.session_id), message)


def index_faults(store: SqlAudit) -> list[ChainFault]:
    """Return the first ways in which the index differs from a chain that is itself intact."""
    if not store.read(store.has_side_tables):
        return []
    while True:
        head, _ = store.read(notes.head_of) or (0, "")
        faults = list(islice(_differences(store), MOST_PROBLEMS))
        # An erasure changes both, so one that came between our two readings proves nothing.
        if not (faults and any(map(notes.is_erasure, store.records(head)))):
            return faults


def _differences(store: SqlAudit) -> Iterator[ChainFault]:
    last = store.read(chain.last_indexed)
    records = takewhile(lambda record: record.sequence <= last, store.records())
    entries, keys, agrees = 0, 0, True
    while page := list(islice(records, _PAGE)):
        count, wrong = _compare(store, page)
        entries, keys, agrees = entries + len(page), keys + count, agrees and not wrong
        for record in wrong:
            message = (
                f"the index disagrees with record {record.sequence} ({notes.name_of(record)}), "
                f"so a search may miss it; {_ADVICE}"
            )
            yield ChainFault("index", record.sequence, record.session_id, message)
    if agrees and tuple(store.rows(_TOTALS, last, last)[0]) != (entries, keys):
        message = (
            "the index has entries of no record, so it was edited or the newest records were cut; "
            f"rule out a cut with --head, and then {_ADVICE}"
        )
        yield ChainFault("index", None, None, message)


def _compare(store: SqlAudit, page: list[AuditRecord]) -> tuple[int, list[AuditRecord]]:
    """Return how many keys these records have, and those that the index has wrong."""
    span = page[0].sequence, page[-1].sequence
    wanted = [entry_of(record) for record in page]
    entries = set(map(tuple, store.rows(_ENTRIES, *span)))
    listed = ", ".join(map(str, {0}.union(*(entry.keys for entry in wanted))))
    select = (
        f"SELECT key, sequence FROM {KEYS} WHERE key IN ({listed}) AND sequence BETWEEN ? AND ?"
    )
    keys = set(map(tuple, store.rows(select, *span)))
    wrong = [
        record
        for record, entry in zip(page, wanted, strict=True)
        if (record.sequence, entry.clock, entry.facts) not in entries
        or any((key, record.sequence) not in keys for key in entry.keys)
    ]
    return sum(len(entry.keys) for entry in wanted), wrong
