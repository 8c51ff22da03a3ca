"""A link of the chain, and the protocol between a run and wherever the chain is kept."""

import hashlib
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple, Protocol

from playbook_runtime.bundle import Bundle

GENESIS = "0" * 64  # the head of an empty chain


class AuditRecord(NamedTuple):
    """One stored session. `hash` covers every other field."""

    sequence: int
    session_id: str
    stored_at: str
    bundle_digest: str
    previous_hash: str
    body: str  # JSON
    hash: str

    @classmethod
    def after(
        cls, head: tuple[int, str] | None, session_id: str, bundle_digest: str, body: str
    ) -> "AuditRecord":
        """Make the record that follows `head`: the last record's sequence and hash, if any."""
        last, previous = head or (0, GENESIS)
        stored_at = datetime.now(UTC).isoformat(timespec="microseconds")
        fields = (last + 1, session_id, stored_at, bundle_digest, previous, body)
        return cls(*fields, _hash(fields))

    def is_intact(self) -> bool:
        """Say whether the fields still match the hash."""
        return self.hash == _hash(self[:-1])


class AuditStore(Protocol):
    """Keeps records for good. It must be safe to call from several threads."""

    def append(self, session_id: str, bundle: Bundle, body: str) -> AuditRecord:
        """Store `AuditRecord.after(head, ...)`, and the bundle if it is new, atomically.

        Return the record once it is durable. If the session is there already, store nothing and
        return the earlier record.
        """

    def find(self, session_id: str) -> AuditRecord | None:
        """Return a session's record, if there is one."""

    def records(self) -> Iterable[AuditRecord]:
        """Yield every record in order of sequence."""

    def bundle(self, digest: str) -> bytes | None:
        """Return what `Bundle.to_bytes` gave for the bundle with this digest, if it is stored."""


def _hash(fields: tuple[object, ...]) -> str:
    # Unambiguous, because no field holds a line break: ids are printable, and JSON escapes it.
    text = "\n".join(map(str, fields))
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
