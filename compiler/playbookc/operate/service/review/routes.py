"""The routes under /review, and the page for a request that is refused."""

import re
from collections.abc import Callable
from typing import cast

from fastapi import FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.bodies import read_form
from playbookc.operate.service.guard import Guard
from playbookc.operate.service.review import answering, queue
from playbookc.operate.service.review.call import Call, go
from playbookc.operate.service.review.visits import Visit
from playbookc.operate.service.sessions import StoredSessions
from playbookc.operate.trail.inbox import Inbox
from playbookc.reports.pages.case import review_page

_OWN_PAGE = re.compile(r"/review(/cases/[0-9]{1,18})?(\?[\w=&%.+-]*)?", re.ASCII)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "frame-ancestors 'none'",  # the page itself has the rest
    "X-Frame-Options": "DENY",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
}


def add_review_pages(
    app: FastAPI, sessions: StoredSessions, inbox: Inbox | None, guard: Guard
) -> None:
    """Add the routes. With no audit store there is no inbox, and each of them says so."""

    def add(method: str, path: str, work: Callable[[Call], Response]) -> None:
        async def route(request: Request) -> Response:
            visit, form = Visit(request, guard.access), dict[str, str]()
            try:
                if method == "POST":
                    visit.check_form(form := await read_form(request))
                response = await sessions.call(
                    lambda *kept: work(Call(request, form, visit, cast(Inbox, inbox), *kept))
                )
            except Exception as error:
                response = _refused(guard.refuse(error), request, form, visit)
            response.headers.update(_HEADERS)
            return visit.finish(response)

        app.add_api_route(f"/review{path}", route, methods=[method], include_in_schema=False)

    add("GET", "", queue.show_inbox)
    add("GET", "/", lambda call: go(call.link("")))
    add("POST", "/sign-in", _sign_in)
    add("POST", "/sign-out", _sign_out)
    add("GET", "/cases/{sequence}", queue.show_case)
    add("POST", "/cases/{sequence}", answering.answer)
    add("GET", "/cases/{sequence}/next", queue.skip)


def _refused(error: RefusalError, request: Request, form: dict[str, str], visit: Visit) -> Response:
    status, url = error.status, request.url
    here = f"{url.path}?{url.query}" if url.query else url.path
    asks_token = status == 401 or (status == 403 and url.path == "/review/sign-in")
    page = review_page(
        "sign_in" if asks_token else "refused", visit=visit, problem=str(error),
        then=form.get("then", here), note=form.get("note", ""),
    )  # fmt: skip
    return HTMLResponse(page, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)


def _sign_in(call: Call) -> Response:
    call.visit.sign_in(call.store, call.form.get("token", ""))
    then = call.form.get("then", "")
    return go(then if _OWN_PAGE.fullmatch(then) else "/review")


def _sign_out(call: Call) -> Response:
    call.visit.sign_out(call.store)
    return go("/review")
