"""Who is signed in to the review pages. It is kept here so that every replica knows."""

import hashlib
from datetime import UTC, datetime

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.tables import SIGN_INS
from playbook_runtime.audit.facts import ticks


def sign_in(store: SqlAudit, cookie: str, holder: str, until: datetime) -> None:
    """Let a cookie stand for its holder until a time. Only a digest of it is stored."""
    row = (_digest(cookie), ticks(until), holder)
    insert = f"INSERT INTO {SIGN_INS} VALUES (?, ?, ?) ON CONFLICT DO NOTHING"
    store.write(lambda connection: connection.execute(insert, row).close(), side_tables=True)


def sign_out(store: SqlAudit, cookie: str) -> None:
    """End a sign-in by adding an earlier end, as a writer may have no right to delete."""
    sign_in(store, cookie, "", datetime.fromtimestamp(0, UTC))


def holder_of(store: SqlAudit, cookie: str) -> str | None:
    """Return whom a cookie stands for, if it still does."""
    if not store.read(store.has_side_tables):
        return None
    earliest = f"SELECT expires, holder FROM {SIGN_INS} WHERE cookie = ? ORDER BY expires LIMIT 1"
    rows = store.rows(earliest, _digest(cookie))
    return str(rows[0][1]) if rows and rows[0][0] > ticks(datetime.now(UTC)) else None


def _digest(cookie: str) -> str:
    return hashlib.sha256(cookie.encode(errors="replace")).hexdigest()
