"""Tells a session's record from the others: outcomes, erasures, and what an erasure leaves.

The tools write those. A run needs to know them, so as not to index one or use an erased id again.
"""

import hashlib
import re

from playbook_runtime.audit.record import AuditRecord

NOTE_VERSION = 2  # so that a release which knows only sessions says that it is too old
# These start what stands in place of a session id. No real id may hold a tab.
OUTCOME_KEY = "\toutcome "
ERASURE_KEY = "\terasure "
HIDDEN_ID = "\terased "
BLANK = f'{{"version":{NOTE_VERSION},"erased_by":'  # starts the body of an erased record
# Starts the body of a session from which an erasure took the copies of other sessions.
_REDACTED = re.compile(r'\{"redacted_by":([0-9]{1,18}),"check":"[0-9a-f]{64}",')


def hidden_id(session_id: str) -> str:
    """Return what stands for an id that was itself erased, so that it is still known as used."""
    return HIDDEN_ID + hashlib.sha256(session_id.encode(errors="surrogatepass")).hexdigest()


def outcome_key(session: int, number: int) -> str:
    """Return the key of an outcome, given the sequence of its session."""
    return f"{OUTCOME_KEY}{session} {number}"


def is_note(record: AuditRecord) -> bool:
    """Say whether a record is an outcome or an erasure, and so not a session."""
    return str(record.session_id).startswith((OUTCOME_KEY, ERASURE_KEY))


def erased_by(record: AuditRecord) -> int | None:
    """Return the sequence of the erasure that a blank record names, or None if it is not blank."""
    body = record.body
    if not (isinstance(body, str) and body.startswith(BLANK)):
        return None
    digits = body[len(BLANK) : -1]
    return int(digits) if digits.isdecimal() and len(digits) < 19 else None


def redacted(record: AuditRecord, body: str, erasure: int) -> AuditRecord:
    """Return a record with another body. It keeps its hash, so it has a check of its own."""
    text = "\n".join(map(str, (*record._replace(body=body), erasure)))
    check = hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
    return record._replace(body=f'{{"redacted_by":{erasure},"check":"{check}",{body[1:]}')


def redacted_by(record: AuditRecord) -> int | None:
    """Return the sequence of the erasure that a redacted record names, if it passes its check."""
    if not (found := _REDACTED.match(str(record.body))):
        return None
    body, erasure = "{" + record.body[found.end() :], int(found[1])
    return erasure if redacted(record, body, erasure) == record else None


def is_whole(record: AuditRecord) -> bool:
    """Say whether a record is as it was stored, or as a redaction left it."""
    return record.is_intact() or redacted_by(record) is not None
