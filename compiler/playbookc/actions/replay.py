"""Decides stored sessions again, and finds what differs."""

from collections.abc import Iterator
from functools import lru_cache, partial
from typing import Any, Literal, NotRequired, TypedDict

from playbook_runtime import AuditError, AuditRecord, AuditStore, Bundle, InputError
from playbook_runtime.audit.bundles import StoredBundles
from playbook_runtime.audit.markers import is_note
from playbookc.operate.trail import notes
from playbookc.operate.trail.lookup import record_of
from playbookc.operate.trail.replay import replay

_EDITED = "its record does not match its hash; run `playbookc audit verify`"


class Replayed(TypedDict):
    """One session. It is skipped if it is not of the playbook that is being tried."""

    session_id: str
    outcome: Literal["same", "different", "refused", "skipped", "limited", "erased"]
    error: NotRequired[str]
    label: NotRequired[str]
    route: NotRequired[str]
    differences: NotRequired[list[dict[str, Any]]]
    notes: NotRequired[list[str]]


def replay_sessions(
    store: AuditStore, session: str | None = None, instead: Bundle | None = None
) -> Iterator[Replayed]:
    """Replay one session or all, with the playbook that each had, or else with `instead`."""
    bundles = StoredBundles(store)
    records = store.records() if session is None else [record_of(store, session)]
    erasure_at = lru_cache(maxsize=64)(partial(notes.erasure_at, find=store.find))
    return (
        Replayed(session_id=str(each.session_id), outcome="erased")
        if notes.is_erased(each, erasure_at)
        else _replay(each, bundles, instead, any_playbook=session is not None)
        for each in records
        if not is_note(each)
    )


def _replay(
    record: AuditRecord, bundles: StoredBundles, instead: Bundle | None, any_playbook: bool
) -> Replayed:
    name = str(record.session_id)
    bundle = bundles.open(record.bundle_digest) if record.is_intact() else _EDITED
    if isinstance(bundle, str):
        return Replayed(session_id=name, outcome="refused", error=bundle)
    if instead is not None and not any_playbook and instead.plan.id != bundle.plan.id:
        return Replayed(session_id=name, outcome="skipped")
    try:
        again = replay(record, bundle, instead)
    except (AuditError, InputError) as error:
        return Replayed(session_id=name, outcome="refused", error=str(error))
    if again.is_limited:
        return Replayed(session_id=name, outcome="limited", notes=again.notes)
    return {
        "session_id": name,
        "outcome": "different" if again.differences else "same",
        "label": again.result.label,
        "route": again.result.route,
        "differences": [difference._asdict() for difference in again.differences],
        "notes": again.notes,
    }
