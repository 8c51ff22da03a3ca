"""The statements that read and extend the chain, on one connection."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, Protocol

from playbook_runtime.adapters.databases.audit.tables import BUNDLES, INDEX, KEYS, RECORDS
from playbook_runtime.audit.facts import DAMAGED, Entry, entry_of
from playbook_runtime.audit.markers import BLANK, hidden_id, is_whole, outcome_key
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle

INDEX_BATCH = 512  # records that a writer indexes at most, while it stores one
BUNDLE = f"SELECT body FROM {BUNDLES} WHERE digest = ?"
_COLUMNS = ", ".join(AuditRecord._fields)
_INSERT = f"INSERT INTO {RECORDS} ({_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)"
# Short, because a server plans it afresh for every session. An empty chain gives no row.
_STATE = f"""SELECT sequence, hash, (SELECT count(*) FROM {RECORDS} WHERE session_id IN (?, ?)),
    EXISTS (SELECT 1 FROM {BUNDLES} WHERE digest = ?)
    FROM {RECORDS} ORDER BY sequence DESC LIMIT 1"""


class Connection(Protocol):
    """A driver's connection, with `?` for parameters."""

    def execute(self, statement: str, values: Sequence[Any] = (), /) -> Any:
        """Run a statement, and return a cursor."""

    def executemany(self, statement: str, rows: Iterable[Sequence[Any]], /) -> Any:
        """Run a statement once for each row of values, within a transaction."""

    def close(self) -> None:
        """Close it, rolling back any open transaction."""


def select(connection: Connection, clauses: str, *values: Any) -> list[AuditRecord]:
    """Return the records that a WHERE or an ORDER BY picks."""
    rows = connection.execute(f"SELECT {_COLUMNS} FROM {RECORDS} {clauses}", values).fetchall()
    return list(map(AuditRecord._make, rows))


def among(connection: Connection, column: str, values: Sequence[Any]) -> list[AuditRecord]:
    """Return the records whose column has one of these values, in order."""
    marks = ", ".join("?" * len(values))
    found = select(connection, f"WHERE {column} IN ({marks})", *values) if values else []
    return sorted(found, key=lambda record: record.sequence)


def find(connection: Connection, session_id: str) -> AuditRecord | None:
    """Return a session's record, if there is one."""
    found = among(connection, "session_id", [session_id, hidden_id(session_id)])
    return found[0] if found else None


def outcomes_of(connection: Connection, sessions: Sequence[int]) -> dict[int, list[AuditRecord]]:
    """Return the outcome records of each of these sessions that has any, oldest first."""
    found: dict[int, list[AuditRecord]] = {}
    number = 1
    while keys := {outcome_key(session, number): session for session in sessions}:
        records = among(connection, "session_id", list(keys))
        sessions, number = [keys[record.session_id] for record in records], number + 1
        for session, record in zip(sessions, records, strict=True):
            found.setdefault(session, []).append(record)
    return found


def erased_among(connection: Connection, sequences: Collection[int]) -> set[int]:
    """Return those of these records that are blank."""
    listed = ", ".join(str(int(each)) for each in (0, *sequences))
    blank = f"sequence IN ({listed}) AND substr(body, 1, {len(BLANK)}) = ?"
    rows = connection.execute(f"SELECT sequence FROM {RECORDS} WHERE {blank}", (BLANK,))
    return {sequence for (sequence,) in rows.fetchall()}


def append(connection: Connection, session_id: str, bundle: Bundle, body: str) -> AuditRecord:
    """Add a session, and its bundle if that is new. If it is there, return the earlier record."""
    state = connection.execute(_STATE, (session_id, hidden_id(session_id), bundle.digest))
    [(last, head, has_session, has_bundle)] = state.fetchall() or [(None, None, False, False)]
    if has_session and (earlier := find(connection, session_id)):
        return earlier
    if not has_bundle and not connection.execute(BUNDLE, (bundle.digest,)).fetchall():
        row = (bundle.digest, bundle.to_bytes().decode())
        connection.execute(f"INSERT INTO {BUNDLES} VALUES (?, ?)", row)
    tip = None if last is None else (last, head)
    return insert(connection, AuditRecord.after(tip, session_id, bundle.digest, body))


def insert(connection: Connection, record: AuditRecord) -> AuditRecord:
    """Add a record."""
    connection.execute(_INSERT, record)
    return record


def last_indexed(connection: Connection) -> int:
    """Return the sequence up to which the index goes."""
    [(last,)] = connection.execute(f"SELECT max(sequence) FROM {INDEX}").fetchall()
    return int(last or 0)


def extend_index(connection: Connection, most: int) -> int:
    """Index some of the records that are not, whoever wrote them, and return how far it goes."""
    last = last_indexed(connection)
    records = select(connection, f"WHERE sequence > ? ORDER BY sequence LIMIT {most}", last)
    if not records:
        return last
    entries = [(record.sequence, _entry(record)) for record in records]
    rows = [(sequence, entry.clock, entry.facts) for sequence, entry in entries]
    connection.executemany(f"INSERT INTO {INDEX} VALUES (?, ?, ?)", rows)
    keys = sorted((key, sequence) for sequence, entry in entries for key in entry.keys)
    connection.executemany(f"INSERT INTO {KEYS} VALUES (?, ?)", keys)
    return records[-1].sequence


def _entry(record: AuditRecord) -> Entry:
    entry = entry_of(record)
    # An edit may have changed its keys, so that a look-up would not find it to check its hash.
    is_edited = entry.clock is not None and not is_whole(record)
    return entry._replace(keys=entry.keys | {DAMAGED}) if is_edited else entry
