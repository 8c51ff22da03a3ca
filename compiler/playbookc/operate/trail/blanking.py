"""Blanks sessions, and chains a record that says which, who did it and why."""

from collections.abc import Collection, Sequence
from datetime import datetime

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS, SHADOW, SIGN_INS
from playbook_runtime.audit.facts import entry_of, ticks
from playbook_runtime.audit.markers import erased_by, hidden_id
from playbook_runtime.audit.record import AuditRecord
from playbookc.operate.trail import notes
from playbookc.operate.trail.upkeep import upkeep_of

MOST_AT_ONCE = 500  # sessions in one transaction, so that writers do not wait long


def erase(
    store: SqlAudit, sequences: Sequence[int], by: str, reason: str, hide: Collection[int] = ()
) -> int:
    """Erase sessions and their outcomes, all or none, and return how many were not yet erased.

    Those in `hide` lose their session id too. Call `Upkeep.scrub` afterwards.
    """

    def work(connection: chain.Connection) -> int:
        sessions = [
            record
            for record in chain.among(connection, "sequence", sequences)
            if erased_by(record) is None or record.sequence in hide
        ]
        head = notes.head_of(connection)
        if not sessions or head is None:
            return 0
        answers = notes.outcomes_of(connection, [record.sequence for record in sessions])
        records = sessions + [record for each in answers.values() for record in each]
        place, seals, rows = head[0] + 1, {}, []
        for record in records:
            blank = notes.blanked(record, place)
            if record.sequence in hide:
                blank = blank._replace(session_id=hidden_id(record.session_id))
            # An erasure does not vouch for a record that was edited, so `verify` still names it.
            if _is_sound(connection, record):
                seals[str(record.sequence)] = notes.seal(blank)
            rows.append((blank.session_id, blank.body, blank.sequence))
        with upkeep_of(store).updating(connection):
            update = f"UPDATE {RECORDS} SET session_id = ?, body = ? WHERE sequence = ?"
            connection.executemany(update, rows)
            if store.has_side_tables(connection):
                _unindex(connection, sessions)
        content = {"by": by, "reason": reason, "sessions": len(sessions), "records": seals}
        body, digest = notes.write_note("erasure", content), sessions[0].bundle_digest
        chain.insert(connection, AuditRecord.after(head, notes.erasure_key(place), digest, body))
        return len(sessions)

    return store.write(work)


def prune_side_tables(store: SqlAudit, before: datetime) -> None:
    """Delete the shadow counts from before a time, and the sign-ins that had ended by then."""

    def work(connection: chain.Connection) -> None:
        if store.has_side_tables(connection):
            connection.execute(f"DELETE FROM {SHADOW} WHERE clock < ?", (ticks(before),))
            ended = f"SELECT cookie FROM {SIGN_INS} GROUP BY cookie HAVING max(expires) < ?"
            connection.execute(
                f"DELETE FROM {SIGN_INS} WHERE cookie IN ({ended})", (ticks(before),)
            )

    store.write(work)


def _is_sound(connection: chain.Connection, record: AuditRecord) -> bool:
    def find(key: str) -> AuditRecord | None:
        return next(iter(chain.among(connection, "session_id", [key])), None)

    return record.is_intact() or notes.is_erased(record, lambda at: notes.erasure_at(at, find))


def _unindex(connection: chain.Connection, sessions: list[AuditRecord]) -> None:
    keys = [(key, record.sequence) for record in sessions for key in entry_of(record).keys]
    connection.executemany(f"DELETE FROM {KEYS} WHERE key = ? AND sequence = ?", keys)
    # The keys that a damaged record once had are not known, so the whole table is searched.
    damaged = [(x.sequence,) for x in sessions if erased_by(x) is None and not x.is_intact()]
    connection.executemany(f"DELETE FROM {KEYS} WHERE sequence = ?", damaged)
    these = f"sequence IN ({', '.join(str(int(record.sequence)) for record in sessions)})"
    connection.execute(f"UPDATE {INDEX} SET clock = NULL, facts = NULL WHERE {these}")
    connection.execute(f"UPDATE {SHADOW} SET sequence = NULL WHERE {these}")
