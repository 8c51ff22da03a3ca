"""Tells a session's record from the others: outcomes, erasures, and what an erasure leaves.

The tools write those. A run needs to know them, so as not to index one or use an erased id again.
"""

import hashlib

from playbook_runtime.audit.record import AuditRecord

NOTE_VERSION = 2  # so that a release which knows only sessions says that it is too old
# These start what stands in place of a session id. No real id may hold a tab.
OUTCOME_KEY = "\toutcome "
ERASURE_KEY = "\terasure "
HIDDEN_ID = "\terased "
BLANK = f'{{"version":{NOTE_VERSION},"erased_by":'  # starts the body of an erased record


def hidden_id(session_id: str) -> str:
    """Return what stands for an id that was itself erased, so that it is still known as used."""
    return HIDDEN_ID + hashlib.sha256(session_id.encode(errors="surrogatepass")).hexdigest()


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
