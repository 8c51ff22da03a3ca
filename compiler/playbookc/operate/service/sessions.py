"""The work behind the routes that find sessions, and record and list their outcomes."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import Any, TypeVar

from playbook_compiler.diagnostics import listed
from playbook_runtime import AuditError, AuditRecord, InputError
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.body import read_body
from playbook_runtime.audit.trail import find_record
from playbook_runtime.errors import shorten
from playbook_runtime.workers import DeadlineError
from playbookc.inputs.periods import read_time
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError, refusal_for
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.calls import Calls
from playbookc.operate.service.messages import OutcomeRequest
from playbookc.operate.trail import feed, notes
from playbookc.operate.trail.escalations import escalates
from playbookc.operate.trail.lookup import Listing
from playbookc.operate.trail.outcomes import (
    AnsweredError,
    Recorded,
    answer_to,
    record_outcomes,
)
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Wanted

_T = TypeVar("_T")
_PAGE, _LARGEST_PAGE = 100, 1000
PARAMETERS = {
    "input": "KEY=VALUE. It may be repeated.",
    "playbook": "A playbook's id.",
    "rule": "The rule that decided.",
    "shadow_rule": "A shadow rule that matched.",
    "tag": "A tag that held.",
    "assumed": "`true` for those with any rule that was assumed.",
    "assumed_rule": "A rule or tag that was assumed.",
    "label": "The label that the playbook gave.",
    "route": "`auto` or `review`.",
    "since": "A run's clock, or so long ago, like 7d.",
    "until": "The same, and not included.",
    "pending": "`true` for those that wait for a person.",
    "limit": f"At most {_LARGEST_PAGE}; else {_PAGE}.",
    "after": "The `next` of the page before.",
}
FEED_PARAMETERS = {
    "after": "The `next` of the page before, or the `sequence` of the last entry acted on; else 0.",
    "limit": PARAMETERS["limit"],
    "playbook": "A playbook's id. Keep a cursor for each.",
}
_UNSURE = {"timeout": "the deadline passed", "audit_unavailable": "the audit store failed"}


class StoredSessions:
    """The audit store, as requests use it: on a thread, and within the deadline."""

    def __init__(self, store: SqlAudit | None, timeout: float, max_concurrent: int) -> None:
        self._kept = None if store is None else (store, Plans(store))
        self._calls = Calls(max_concurrent, timeout)
        self._feed_seconds = min(feed.SECONDS, timeout / 4)

    async def call(self, work: Callable[[SqlAudit, Plans], _T]) -> _T:
        """Do work on the audit store."""
        if (kept := self._kept) is None:
            raise RefusalError("not_found", "no sessions are kept, as the service has no --audit")
        return await self._calls.call(lambda: work(*kept))

    async def result(self, session_id: str) -> dict[str, Any]:
        """Return a stored result, with the outcome that stands."""

        def work(store: SqlAudit, plans: Plans) -> dict[str, Any]:
            record = _record(store, session_id)
            result = dict(read_body(record)["result"])
            found = store.read(lambda connection: notes.outcomes_of(connection, [record.sequence]))
            standing = notes.read_outcome(found[record.sequence][-1]) if found else None
            if standing is None:
                return result | {"outcome": None, "escalated": False}
            escalated = escalates(plans.of(record.bundle_digest), standing.label)
            return result | {"outcome": standing._asdict(), "escalated": escalated}

        return await self.call(work)

    async def listed(self, parameters: Iterable[tuple[str, str]]) -> dict[str, Any]:
        """Return a page of the sessions that fit a URL's parameters."""
        wanted, after, limit = _read_parameters(parameters, PARAMETERS)

        def work(store: SqlAudit, plans: Plans) -> dict[str, Any]:
            listing = Listing(store, wanted, after, limit, plans=plans)
            return {"sessions": list(listing), **listing.totals}

        return await self.call(work)

    async def outcomes(self, parameters: Iterable[tuple[str, str]]) -> feed.Page:
        """Return a page of the feed."""
        wanted, after, limit = _read_parameters(parameters, FEED_PARAMETERS)

        def work(store: SqlAudit, plans: Plans) -> feed.Page:
            return feed.Feed(store, plans, wanted.playbook).page(after, limit, self._feed_seconds)

        try:
            return await self.call(work)
        except feed.BeyondHeadError as error:
            raise RefusalError("bad_input", str(error), "after") from None
        except feed.DamagedError as error:
            message = f"{error}. To go past it, send `after={error.sequence}`"
            raise RefusalError("damaged", message, record=error.sequence) from None

    async def resolve(
        self, session_id: str, body: OutcomeRequest, caller: Caller
    ) -> dict[str, Any]:
        """Record an outcome, and return it."""

        def work(store: SqlAudit, plans: Plans) -> dict[str, Any]:
            record = _record(store, session_id)
            plan = plans.of(record.bundle_digest)
            done = record_answer(store, plans, record, body, caller)
            return done.to_dict(session_id) | {"escalated": escalates(plan, done.outcome.label)}

        try:
            return await self.call(work)
        except RefusalError as refusal:
            if standing := refusal.beside.get("outcome"):
                message = f"{refusal}; to supersede that, send `seen` as {standing['number']}"
                raise RefusalError(refusal.code, message, outcome=standing) from None
            raise
        except (AuditError, DeadlineError) as error:
            # The work goes on past a deadline, and a commit may outlive its connection.
            if (failed := refusal_for(error)).code not in _UNSURE:
                raise failed from None
            message = (
                f"{_UNSURE[failed.code]}, so the answer may or may not be saved. It is safe to "
                "send it again: it is not saved twice, and does not undo someone's correction of it"
            )
            raise RefusalError(failed.code, message) from None


def record_answer(
    store: SqlAudit, plans: Plans, record: AuditRecord, body: OutcomeRequest, caller: Caller
) -> Recorded:
    """Record a caller's answer. The holder of a named token can answer only as themselves."""
    if caller.is_named and body.by not in (None, caller.name):
        raise RefusalError("forbidden", f"this token answers as `{caller.name}`", "by")
    by = (caller.name or "anonymous") if body.by is None else body.by
    try:
        answer = answer_to(record, plans, body.label, by, body.note)
        answer = answer._replace(caller=caller.name, seen=body.seen, may_be_resent=True)
        [done] = record_outcomes(store, [answer])
    except InputError as error:
        raise bad_field(error.field, error.problem) from None
    except AnsweredError as error:
        raise RefusalError(
            "already_answered", str(error), outcome=error.outcome._asdict()
        ) from None
    return done


def _record(store: SqlAudit, session_id: str) -> AuditRecord:
    if (record := find_record(store, session_id)) is None:
        raise RefusalError("not_found", f"there is no session {shorten(session_id)}")
    return record


def _read_parameters(
    parameters: Iterable[tuple[str, str]], known: Collection[str]
) -> tuple[Wanted, int, int]:
    given: dict[str, Any] = {}
    inputs = []
    for name, text in parameters:
        # A filter that was ignored would list the wrong sessions as if they were the right ones.
        if name not in known:
            raise bad_field(name, f"is unknown; use {listed(known, 'or')}")
        if name in given:
            raise bad_field(name, "is given twice")
        try:
            if name != "input":
                given[name] = _value(name, text)
            elif "=" in text:
                inputs.append((text.partition("=")[0], text.partition("=")[2]))
            else:
                raise ValueError("should be KEY=VALUE")
        except ValueError as error:
            raise bad_field(name, str(error)) from None
    after, limit = given.pop("after", 0), given.pop("limit", _PAGE)
    return Wanted(tuple(inputs), **given), after, limit


def _value(name: str, text: str) -> Any:
    if name in ("since", "until"):
        # A `+` that was not escaped arrives as a space, which would hide the time zone.
        return read_time(re.sub(r"(?<=:\d\d)(\.\d+)? (?=\d\d:?\d\d$)", r"\1+", text))
    if name in ("pending", "assumed"):
        if text.lower() not in ("", "true", "1"):
            raise ValueError("should be `true`; leave it out to list the others too")
        return True
    if name in ("after", "limit"):
        least, most = (0, 2**62) if name == "after" else (1, _LARGEST_PAGE)
        if not (re.fullmatch("[0-9]{1,19}", text) and least <= int(text) <= most):
            raise ValueError(f"should be a whole number from {least} to {most}")
        return int(text)
    if name == "route" and text not in ("auto", "review"):
        raise ValueError("should be `auto` or `review`")
    return text
