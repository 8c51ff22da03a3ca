"""One request to a review page: who makes it, what they may see, and the page that they get."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from playbook_compiler.diagnostics import listed
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.facts import moment_of
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.review.holding import Holding
from playbookc.operate.service.review.visits import Visit
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.notes import Outcome
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, StoredSession
from playbookc.reports.pages.review import review_page

_NEWS = ("saved", "skipped", "free")  # parameters that tell a page what has just happened
_DAMAGED = "that record is damaged; run `playbookc audit verify`"
_NO_CASE = "there is no such case; it may have been erased"
# One message for both, as which of them holds is itself for those who may read.
_NOT_SHOWN = f"{_NO_CASE}, or be an automatic decision, which only the scope `read` shows"


class _Saved(NamedTuple):
    """A reviewer's own answer to a case, which may no longer be the one that stands."""

    session: StoredSession
    own: Outcome
    is_escalated: bool


class Call(NamedTuple):
    """One request to a page."""

    request: Request
    form: dict[str, str]
    visit: Visit
    holding: Holding
    store: SqlAudit
    plans: Plans

    @property
    def inbox(self) -> Inbox:
        """The queue of this process."""
        return self.holding.inbox

    @property
    def query(self) -> Mapping[str, str]:
        """The parameters in the address."""
        return self.request.query_params

    @property
    def is_opened(self) -> bool:
        """Whether a person gets to see the page, as none does for a HEAD or in an `<img>`."""
        purpose = self.request.headers.get("sec-fetch-dest", "document")
        return self.request.method != "HEAD" and purpose == "document"

    @property
    def playbook(self) -> str | None:
        """The playbook that the reviewer keeps to, if they chose one."""
        return self.query.get("playbook") or None

    def parameters(self, *single: str, repeated: Sequence[str] = ()) -> Mapping[str, str]:
        """Return `query`, or refuse. A filter that was ignored would make a list look right."""
        given, known = self.request.query_params, (*single, *repeated, "playbook")
        for name in given:
            if name not in (*known, *_NEWS):
                raise bad_field(name, f"is not a parameter of this page; use {listed(known, 'or')}")
            if name not in repeated and len(given.getlist(name)) > 1:
                raise bad_field(name, "is given twice")
        return given

    def link(self, path: str, **more: object) -> str:
        """Return the address of a page, within the same playbook if the reviewer chose one."""
        query = urlencode(({"playbook": self.playbook} if self.playbook else {}) | more)
        return f"/review{path}?{query}" if query else f"/review{path}"

    def page(self, name: str, caller: Caller, status: int = 200, **values: Any) -> Response:
        """Return a page for a reviewer, which says what they answered last."""
        page = review_page(
            name, visit=self.visit, reviewer=caller, link=self.link,
            saved=self._saved(caller), moment_of=moment_of, **values,
        )  # fmt: skip
        return HTMLResponse(page, status)

    def case(self, caller: Caller, number: str | None = None) -> StoredSession:
        """Return the case with a number, or else the one that the address names, or refuse."""
        number = self.request.path_params["sequence"] if number is None else number
        if (session := self._session(caller, number)) is None:
            raise RefusalError("not_found", _NO_CASE if "read" in caller.scopes else _NOT_SHOWN)
        if session.error:
            # The error names the session, which may be one that this reviewer is not to see.
            raise RefusalError("internal", session.error if "read" in caller.scopes else _DAMAGED)
        return session

    def _saved(self, caller: Caller) -> _Saved | None:
        session = self._session(caller, self.query.get("saved", ""))
        name = self.visit.reviewer(caller).name
        if session is None or not (own := [each for each in session.outcomes if each.by == name]):
            return None
        plan = self.plans.of(session.record.bundle_digest)
        return _Saved(session, own[-1], session.is_escalated(plan))

    def _session(self, caller: Caller, sequence: str) -> StoredSession | None:
        number = number_in(sequence)
        found = () if number is None else Search(self.store, self.plans).at([number])
        return next((each for each in found if each.error or may_see(caller, each)), None)


def may_see(caller: Caller, session: StoredSession) -> bool:
    """Say whether a reviewer may see a case. One that no person had to do with needs `read`."""
    if "read" in caller.scopes:
        return True
    return not session.error and (session.is_for_a_person or bool(session.outcomes))


def go(address: str) -> Response:
    """Send the browser on to another page."""
    return RedirectResponse(address, 303)


def number_in(text: str) -> int | None:
    """Return the number that is a part of an address or a form, if it is one."""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None
