"""One request to a review page: who makes it, what they may see, and the page that they get."""

import re
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.review.visits import Visit
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, StoredSession
from playbookc.reports.pages.case import review_page

_NO_CASE = "there is no such case; it may have been erased"
# One message for both, as which of them holds is itself for those who may read.
_NOT_SHOWN = f"{_NO_CASE}, or be an automatic decision, which only the scope `read` shows"


class Call(NamedTuple):
    """One request to a page."""

    request: Request
    form: dict[str, str]
    visit: Visit
    inbox: Inbox
    store: SqlAudit
    plans: Plans

    @property
    def playbook(self) -> str | None:
        """The playbook that the reviewer keeps to, if they chose one."""
        return self.request.query_params.get("playbook") or None

    def link(self, path: str, **more: object) -> str:
        """Return the address of a page, within the same playbook if the reviewer chose one."""
        query = urlencode(({"playbook": self.playbook} if self.playbook else {}) | more)
        return f"/review{path}?{query}" if query else f"/review{path}"

    def page(self, name: str, caller: Caller, status: int = 200, **values: Any) -> Response:
        """Return a page for a reviewer, which says what they answered last."""
        saved = self._session(caller, self.request.query_params.get("saved", ""))
        page = review_page(
            name, visit=self.visit, reviewer=caller, link=self.link,
            saved=saved if saved and saved.outcomes else None, **values,
        )  # fmt: skip
        return HTMLResponse(page, status)

    def case(self, caller: Caller) -> StoredSession:
        """Return the case that the address names, or refuse."""
        if (session := self._session(caller, self.request.path_params["sequence"])) is None:
            raise RefusalError("not_found", _NO_CASE if "read" in caller.scopes else _NOT_SHOWN)
        if session.error:
            raise RefusalError("internal", session.error)
        return session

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
