"""Opens a trail, finds its sessions, and says why a search may have missed some."""

from collections.abc import Iterator
from typing import Any

from playbook_runtime import AuditError, AuditRecord, AuditStore, open_audit
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.body import restore_result
from playbook_runtime.audit.markers import erased_by
from playbook_runtime.audit.trail import find_record
from playbook_runtime.errors import ErasedError, shorten
from playbook_runtime.plan import Plan
from playbookc.inputs.recorded import unknown
from playbookc.operate.trail import notes
from playbookc.operate.trail.plans import Kind, Plans
from playbookc.operate.trail.search import Search, StoredSession, Wanted
from playbookc.reports.case_context import context_of
from playbookc.reports.figures import counted
from playbookc.reports.null_misses import NullMisses

_LISTED = ("ran_at", "playbook_id", "playbook_version", "label", "route", "hard_rule_triggered")
_SLOW = 5000  # records outside the index


class NoSessionError(AuditError):
    """No session has that id."""


def open_to_change(location: str) -> SqlAudit:
    """Open a store for writing, but never create one: that would hide a mistyped location."""
    open_audit(location, create=False).close()
    return open_audit(location)


def record_of(store: AuditStore, session: str, *, erased: bool = False) -> AuditRecord:
    """Return the record of a session, which must exist. Only on request may it be erased."""
    if (record := find_record(store, session)) is None:
        raise NoSessionError(f"there is no session {shorten(session)}; `audit list` shows them all")
    at = None if erased else erased_by(record)
    if at is not None and (erasure := notes.erasure_at(at, store.find)):
        raise ErasedError(
            f"that session was erased by {shorten(erasure['by'])} at {erasure['at']} "
            f"(record {at}), for the reason {shorten(erasure['reason'], 200)}"
        )
    return record


def session_of(store: SqlAudit, record: AuditRecord) -> StoredSession:
    """Return the session that a record holds, or raise AuditError."""
    for session in Search(store).opened([record]):
        if session.error:
            raise AuditError(session.error)
        return session
    raise ErasedError("that session is blank; `playbookc audit verify` says whether it was erased")


class Listing:
    """A page of sessions, as they are listed. `totals` is complete once they have all been read."""

    def __init__(
        self,
        store: SqlAudit,
        wanted: Wanted,
        after: int = 0,
        limit: int | None = None,
        only: AuditRecord | None = None,
        plans: Plans | None = None,
    ) -> None:
        self._wanted, self._limit = wanted, limit
        self._plans = plans or Plans(store)
        self._search = search = Search(store, self._plans)
        self._sessions = search.sessions(wanted, after) if only is None else search.opened([only])
        self.totals: dict[str, Any] = {"damaged": 0, "next": None, "warnings": []}

    def __iter__(self) -> Iterator[dict[str, Any]]:
        last = None
        for count, session in enumerate(self._sessions):
            if count == self._limit:
                self.totals["next"] = last
                break
            last = session.record.sequence
            self.totals["damaged"] += session.error is not None
            yield _entry(session, self._plans)
        self.totals["warnings"] = search_warnings(self._search)
        if last is None:
            self.totals["warnings"] += unknown_names(self._plans, self._wanted)


def shown_result(session: StoredSession, plan: Plan | None) -> dict[str, Any]:
    """Return a session's result with all else that its page shows."""
    record, body, outcomes, _ = session
    result: dict[str, Any] = body["result"]
    if plan is not None:
        typed, hidden = restore_result(body, plan), body.get("not_stored", ())
        if not hidden:  # a value that was never stored cannot be evaluated
            result = NullMisses(plan).added_to(result, typed)
        context = context_of(plan, result, typed, hidden)
        for query in {query for query, _ in body.get("erased", ())}:
            context["origins"][query] += " A row that has only its time was erased later."
        result = result | {"context": context}
    link = {"sequence": record.sequence, "stored_at": record.stored_at, "hash": record.hash}
    link |= {"caller": body.get("caller"), "outcomes": [each._asdict() for each in outcomes]}
    return result | {"record": link}


def _entry(session: StoredSession, plans: Plans) -> dict[str, Any]:
    record, body, outcomes, error = session
    entry = {"sequence": record.sequence, "session_id": str(record.session_id)}
    if error:
        return entry | {"error": error}
    result, second_look = body["result"], body.get("second_look", False)
    plan = plans.find(record.bundle_digest) if outcomes else None
    escalated = plan is not None and session.is_escalated(plan)
    return (
        entry
        | {"stored_at": record.stored_at}
        | {name: result[name] for name in (*_LISTED, "inputs")}
        | {name: result.get(name, []) for name in ("tags", "assumed_rules")}
        | {"caller": body.get("caller"), "second_look": second_look}
        | {"pending": escalated or (session.is_for_a_person and not outcomes)}
        | {"escalated": escalated}
        | {"outcome": outcomes[-1]._asdict() if outcomes else None}
    )


def search_warnings(search: Search) -> list[str]:
    """Say what the last search could not match, or had to read the slow way."""
    found = []
    if search.damaged:
        count = counted(search.damaged, "damaged record")
        found.append(f"{count} could not be searched; run `playbookc audit verify`")
    if search.damaged_playbooks:
        count = counted(search.damaged_playbooks, "damaged playbook")
        found.append(
            f"the trail has {count}, whose cases cannot be reviewed, and may not be found or known "
            "as escalated; run `playbookc audit verify`"
        )
    if search.unindexed > _SLOW:
        count = counted(search.unindexed, "record")
        found.append(f"{count} had to be read; `playbookc audit index` makes this quick")
    return found


def unknown_names(plans: Plans, wanted: Wanted) -> list[str]:
    """Explain an empty result by the names in it that no stored playbook has."""
    if not wanted._replace(pending=False, route=None, assumed=False).keys():
        return []
    asked: list[tuple[Kind, str | None]] = [
        ("id", wanted.playbook),
        ("live rule", wanted.rule),
        ("shadow rule", wanted.shadow_rule),
        ("tag", wanted.tag),
        ("rule or tag", wanted.assumed_rule),
        ("label", wanted.label),
    ]
    asked += [("input", name) for name, _ in wanted.inputs]
    hidden, stored = plans.names("never stored input"), plans.names("stored input")
    return [
        f"some playbooks never store the input `{name}`, so their sessions cannot be found by it"
        if name in stored
        else f"the input `{name}` is never stored, so no session can be found by it"
        for name, _ in wanted.inputs
        if name in hidden
    ] + [
        unknown(f"the trail has no playbook with the {kind}", name, sorted(known))
        for kind, name in asked
        if name is not None and name not in (known := plans.names(kind))
    ]
