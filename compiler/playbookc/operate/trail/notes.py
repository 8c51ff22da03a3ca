"""Writes and reads the records that are not sessions: outcomes, erasures and erased records."""

import hashlib
import json
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any, NamedTuple

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.chain import outcomes_of as outcomes_of
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, RECORDS
from playbook_runtime.audit.markers import (
    BLANK,
    ERASURE_KEY,
    HIDDEN_ID,
    NOTE_VERSION,
    OUTCOME_KEY,
    erased_by,
    is_note,
    redacted_by,
)
from playbook_runtime.audit.markers import outcome_key as outcome_key
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.errors import AuditError, shorten

Find = Callable[[str], AuditRecord | None]
FAR = 2**62  # beyond any clock or sequence
_PAGE = 1000
# Only a session has a clock in the index. How far the index goes is asked in the same statement,
# since it may be emptied for a rebuild at any moment.
_INDEXED = f"""SELECT (SELECT max(sequence) FROM {INDEX}), few.sequence FROM (SELECT 1) AS one
    LEFT JOIN (SELECT sequence FROM {INDEX} WHERE clock IS NULL AND sequence > ? AND sequence < ?
    ORDER BY clock {{0}}, sequence {{0}} LIMIT {{1}}) AS few ON 1 = 1"""
_UNINDEXED = f"""SELECT sequence, session_id FROM {RECORDS} WHERE sequence > ? AND sequence < ?
    ORDER BY sequence {{0}} LIMIT {{1}}"""


class Outcome(NamedTuple):
    """A reviewer's answer. Those of one session are numbered from 1, and the last one stands."""

    label: str
    by: str
    note: str
    at: str
    number: int
    caller: str | None


def head_of(connection: chain.Connection) -> tuple[int, str] | None:
    """Return the sequence and hash of the last record, which a new one follows."""
    last = f"SELECT sequence, hash FROM {RECORDS} ORDER BY sequence DESC LIMIT 1"
    return next(map(tuple, connection.execute(last).fetchall()), None)


def notes_after(
    store: SqlAudit, after: int, labels: Collection[str] = (), *, unfiltered: bool = False
) -> Iterator[tuple[int, list[AuditRecord]]]:
    """Yield the outcomes and erasures after a sequence, or just the outcomes with these labels.

    They come in order and in pages, each with the sequence up to which none was left out. Writers
    take turns, so no record can appear before that later. `unfiltered` adds the records that are
    blank or damaged, for a caller that checks them.
    """
    starts = list(map(start_of, labels))
    has_label = " OR ".join(f"substr(body, 1, {len(start)}) = ?" for start in starts)

    def page(connection: chain.Connection) -> tuple[int, list[AuditRecord]]:
        reached, sequences = _next_notes(store, connection, after)
        if unfiltered:
            return reached, chain.among(connection, "sequence", sequences)
        return reached, _notes_at(connection, sequences, has_label or "1 = 1", starts)

    while (found := store.read(page))[0] > after:
        after = found[0]
        yield found


def answers_before(
    store: SqlAudit, before: int, by: str
) -> Iterator[tuple[int, list[AuditRecord]]]:
    """Yield one reviewer's outcomes before a sequence, as `notes_after` does but newest first.

    The last page has the sequence 1, which starts the chain.
    """
    # Quotes inside a value are escaped, so no note can look like this.
    name = '"by": ' + write_note("outcome", {"by": by}).partition('"by": ')[2].removesuffix("}}")

    def page(connection: chain.Connection) -> tuple[int, list[AuditRecord]]:
        reached, sequences = _earlier_notes(store, connection, before)
        records = _notes_at(connection, sequences, "replace(body, ?, '') <> body", [name])
        return reached, list(filter(is_outcome, reversed(records)))

    while before > 1:
        before, records = store.read(page)
        yield before, records


def _next_notes(store: SqlAudit, connection: chain.Connection, after: int) -> tuple[int, list[int]]:
    """Return how far one look went, and the records up to there that may be notes."""
    last, found = _in_index(store, connection, after, FAR, "ASC")
    if last > after:
        return max(found) if len(found) == _PAGE else last, found
    seen, found = _in_chain(connection, after, FAR, "ASC")
    return max(seen, default=after), found


def _earlier_notes(
    store: SqlAudit, connection: chain.Connection, before: int
) -> tuple[int, list[int]]:
    """Return how far back one look went, and the records from there on that may be notes."""
    last, found = _in_index(store, connection, 0, before, "DESC")
    if last + 1 >= before:
        return min(found) if len(found) == _PAGE else 1, found
    seen, found = _in_chain(connection, last, before, "DESC")
    return min(seen) if len(seen) == _PAGE else last + 1, found


def _in_index(
    store: SqlAudit, connection: chain.Connection, after: int, before: int, order: str
) -> tuple[int, list[int]]:
    """Return how far the index goes, and a page of its records that may be notes."""
    if not store.has_side_tables(connection):
        return 0, []
    rows = connection.execute(_INDEXED.format(order, _PAGE), (after, before)).fetchall()
    return rows[0][0] or 0, [at for _, at in rows if at is not None]


def _in_chain(
    connection: chain.Connection, after: int, before: int, order: str
) -> tuple[list[int], list[int]]:
    """Return the sequences of a page of records, and of the notes among them."""
    rows = connection.execute(_UNINDEXED.format(order, _PAGE), (after, before)).fetchall()
    found = [at for at, key in rows if str(key).startswith((OUTCOME_KEY, ERASURE_KEY))]
    return [at for at, _ in rows], found


def _notes_at(
    connection: chain.Connection, sequences: list[int], test: str, values: list[str]
) -> list[AuditRecord]:
    if not sequences:
        return []
    these = f"sequence IN ({', '.join(map(str, sequences))}) AND ({test})"
    records = chain.select(connection, f"WHERE {these} ORDER BY sequence", *values)
    return [each for each in records if is_note(each) and erased_by(each) is None]


def erasure_key(sequence: int) -> str:
    """Return the key of the erasure at this place in the chain."""
    return f"{ERASURE_KEY}{sequence}"


def is_outcome(record: AuditRecord) -> bool:
    """Say whether a record is, or was, an outcome."""
    return str(record.session_id).startswith(OUTCOME_KEY)


def is_erasure(record: AuditRecord) -> bool:
    """Say whether a record tells of an erasure."""
    return str(record.session_id).startswith(ERASURE_KEY)


def session_of(record: AuditRecord) -> int:
    """Return the sequence of the session that an outcome answers, or else the record's own."""
    found = re.match(f"{OUTCOME_KEY}([0-9]{{1,18}}) ", str(record.session_id))
    return int(found[1]) if found else record.sequence


def name_of(record: AuditRecord) -> str:
    """Return, for example, "session `s1`" or "an outcome of record 7"."""
    key = str(record.session_id)
    if key.startswith(OUTCOME_KEY):
        return f"an outcome of record {shorten(key[len(OUTCOME_KEY) :].partition(' ')[0])[1:-1]}"
    if key.startswith(ERASURE_KEY):
        return "an erasure"
    return "an erased session" if key.startswith(HIDDEN_ID) else f"session {shorten(key, 200)}"


def write_note(kind: str, content: dict[str, Any]) -> str:
    """Return the body of an `outcome` or an `erasure`."""
    text = json.dumps({"version": NOTE_VERSION, kind: content}, ensure_ascii=False)
    return text.encode(errors="backslashreplace").decode()


def start_of(label: str) -> str:
    """Return how the body of an outcome with this label starts."""
    return write_note("outcome", {"label": label}).rstrip("}")


def read_note(record: AuditRecord, kind: str) -> dict[str, Any]:
    """Return what `write_note` was given, or raise AuditError if it is not to be trusted."""
    try:
        if record.is_intact():
            return dict(json.loads(record.body)[kind])
    except (ValueError, LookupError, TypeError, RecursionError):
        pass
    raise AuditError(
        f"record {record.sequence} ({name_of(record)}) is damaged; run `playbookc audit verify`"
    )


def read_outcome(record: AuditRecord) -> Outcome:
    """Return the outcome that a record holds, or raise AuditError."""
    note, number = read_note(record, "outcome"), int(record.session_id.rpartition(" ")[2])
    return Outcome(
        note["label"], note["by"], note["note"], record.stored_at, number, note["caller"]
    )


def blanked(record: AuditRecord, erasure: int) -> AuditRecord:
    """Return a record without its content. It keeps its hash, which the next record holds."""
    return record._replace(body=f"{BLANK}{erasure}}}")


def seal(record: AuditRecord) -> str:
    """Return a digest of every column of a blank or redacted record. Its erasure lists it."""
    return hashlib.sha256("\n".join(map(str, record)).encode(errors="replace")).hexdigest()[:32]


def erasure_at(sequence: int, find: Find) -> dict[str, Any] | None:
    """Return the erasure at this place, with its time as `at`, or None if none there is intact."""
    record = find(erasure_key(sequence))
    if record is None or record.sequence != sequence:
        return None
    try:
        return read_note(record, "erasure") | {"at": record.stored_at}
    except AuditError:
        return None


def is_erased(record: AuditRecord, erasures: Callable[[int], dict[str, Any] | None]) -> bool:
    """Say whether a record is blank, and a later, intact erasure owns up to exactly that."""
    return _is_sealed(record, erased_by(record), erasures)


def is_redacted(record: AuditRecord, erasures: Callable[[int], dict[str, Any] | None]) -> bool:
    """Say whether a record has lost its copies of other sessions, and an erasure owns up to it."""
    return _is_sealed(record, redacted_by(record), erasures)


def is_sound(connection: chain.Connection, record: AuditRecord) -> bool:
    """Say whether a record is as it was stored, or as an erasure left it."""

    def find(key: str) -> AuditRecord | None:
        return next(iter(chain.among(connection, "session_id", [key])), None)

    at = erased_by(record) or redacted_by(record)
    return record.is_intact() or _is_sealed(record, at, lambda at: erasure_at(at, find))


def _is_sealed(
    record: AuditRecord, at: int | None, erasures: Callable[[int], dict[str, Any] | None]
) -> bool:
    erasure = None if at is None or at <= record.sequence else erasures(at)
    return erasure is not None and erasure["records"].get(str(record.sequence)) == seal(record)
