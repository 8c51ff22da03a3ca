"""The review inbox: plain pages and forms, with no script."""

import re
from collections import Counter
from collections.abc import Callable
from typing import Any, NamedTuple
from urllib.parse import urlencode

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.facts import moment_of
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.bodies import read_form
from playbookc.operate.service.guard import Guard
from playbookc.operate.service.messages import OutcomeRequest
from playbookc.operate.service.sessions import StoredSessions, record_answer
from playbookc.operate.service.visits import Visit
from playbookc.operate.trail.backlog import SEVERITIES, Backlog, Place
from playbookc.operate.trail.lookup import search_warnings, shown_result
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, StoredSession
from playbookc.reports.pages.case import review_page

_PAGE = 50
_OWN_PAGE = re.compile(r"/review(/cases/[0-9]{1,18})?(\?[\w=&%.+-]*)?", re.ASCII)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself has the rest
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


class _Call(NamedTuple):
    """One request to a page."""

    request: Request
    form: dict[str, str]
    visit: Visit
    store: SqlAudit
    plans: Plans

    @property
    def playbook(self) -> str | None:
        return self.request.query_params.get("playbook") or None

    def link(self, path: str, **more: object) -> str:
        """Return the address of a page, within the same playbook if the reviewer chose one."""
        query = urlencode(({"playbook": self.playbook} if self.playbook else {}) | more)
        return f"/review{path}?{query}" if query else f"/review{path}"

    def page(self, name: str, caller: Caller, status: int = 200, **values: Any) -> Response:
        """Return a page for a reviewer, which says what they answered last."""
        saved = _session(self, self.request.query_params.get("saved", ""))
        page = review_page(
            name, visit=self.visit, reviewer=caller, link=self.link,
            saved=saved if saved and saved.outcomes else None, **values,
        )  # fmt: skip
        return HTMLResponse(page, status)


def add_review_pages(app: FastAPI, sessions: StoredSessions, guard: Guard) -> None:
    """Add the routes under /review."""

    def add(method: str, path: str, work: Callable[[_Call], Response]) -> None:
        async def route(request: Request) -> Response:
            visit, form = Visit(request, guard.access), dict[str, str]()
            try:
                if method == "POST":
                    visit.check_form(form := await read_form(request))
                response = await sessions.call(
                    lambda *kept: work(_Call(request, form, visit, *kept))
                )
            except Exception as error:
                response = _refused(guard.refuse(error), request, form, visit)
            response.headers.update(_HEADERS)
            return visit.finish(response)

        app.add_api_route(f"/review{path}", route, methods=[method], include_in_schema=False)

    add("GET", "", _inbox)
    add("GET", "/", lambda call: _go(call.link("")))
    add("POST", "/sign-in", _sign_in)
    add("POST", "/sign-out", _sign_out)
    add("GET", "/cases/{sequence}", _show_case)
    add("POST", "/cases/{sequence}", _answer)
    add("GET", "/cases/{sequence}/next", _skip)


def _refused(error: RefusalError, request: Request, form: dict[str, str], visit: Visit) -> Response:
    status, url = error.status, request.url
    here = f"{url.path}?{url.query}" if url.query else url.path
    asks_token = status == 401 or (status == 403 and url.path == "/review/sign-in")
    page = review_page(
        "sign_in" if asks_token else "refused", visit=visit, problem=str(error),
        then=form.get("then", here), note=form.get("note", ""),
    )  # fmt: skip
    return HTMLResponse(page, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _go(address: str) -> Response:
    return RedirectResponse(address, 303)


def _sign_in(call: _Call) -> Response:
    call.visit.sign_in(call.store, call.form.get("token", ""))
    then = call.form.get("then", "")
    return _go(then if _OWN_PAGE.fullmatch(then) else "/review")


def _sign_out(call: _Call) -> Response:
    call.visit.sign_out(call.store)
    return _go("/review")


def _inbox(call: _Call) -> Response:
    caller, search = call.visit.caller(call.store), Search(call.store)
    places = _waiting(call)
    last = max(1, -(-len(places) // _PAGE))
    number = min(last, _number(call.request.query_params.get("page", "")) or 1)
    shown = places[(number - 1) * _PAGE : number * _PAGE]
    found = {each.record.sequence: each for each in search.at(place.sequence for place in shown)}
    return call.page(
        "inbox", caller, total=len(places), number=number, last=last, playbook=call.playbook,
        playbooks=sorted({bundle.plan.id for bundle in call.plans.every()}),
        severities=Counter(SEVERITIES[place.rank] for place in places),
        warnings=search_warnings(search),
        cases=[
            (SEVERITIES[rank], moment_of(clock), found[sequence])
            for rank, _, clock, sequence, *_ in shown
            if sequence in found
        ],
    )  # fmt: skip


def _show_case(call: _Call) -> Response:
    return _case_page(call, call.visit.caller(call.store))


def _case_page(call: _Call, caller: Caller, refusal: RefusalError | None = None) -> Response:
    session = _case(call)
    plan = call.plans.of(session.record.bundle_digest)
    return call.page(
        "case", caller, refusal.status if refusal else 200, session=session,
        result=shown_result(session, plan), labels=plan.labels, refusal=refusal,
        note=call.form.get("note", ""),
    )  # fmt: skip


def _answer(call: _Call) -> Response:
    caller, session, form = call.visit.caller(call.store), _case(call), call.form
    by = None if caller.is_named else form.get("by", "")
    seen = _number(form.get("seen", "")) or 0
    body = OutcomeRequest(label=form.get("label", ""), note=form.get("note", ""), by=by, seen=seen)
    if by is not None:
        call.visit.name = by.strip()[:200]
    try:
        record_answer(call.store, call.plans, session.record, body, caller)
    except RefusalError as refusal:
        return _case_page(call, caller, refusal)  # with the note still in it
    return _go(call.link(_after(call, session), saved=session.record.sequence))


def _skip(call: _Call) -> Response:
    call.visit.caller(call.store)
    return _go(call.link(_after(call, _case(call))))


def _after(call: _Call, session: StoredSession) -> str:
    """Return the path of the next case in line, or of the inbox if this was the last."""
    places, own = _waiting(call), session.record.sequence
    others = [place for place in places if place.sequence != own]
    return f"/cases/{others[0].sequence}" if others else ""


def _waiting(call: _Call) -> list[Place]:
    (backlog := Backlog(call.store, call.plans)).catch_up()
    return backlog.places(call.playbook, 0, 2**31)


def _case(call: _Call) -> StoredSession:
    if (session := _session(call, call.request.path_params["sequence"])) is None:
        raise RefusalError("not_found", "there is no such case; it may have been erased")
    if session.error:
        raise RefusalError("internal", session.error)
    return session


def _session(call: _Call, sequence: str) -> StoredSession | None:
    number = _number(sequence)
    return None if number is None else next(Search(call.store).at([number]), None)


def _number(text: str) -> int | None:
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else None
