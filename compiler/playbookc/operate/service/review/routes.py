"""The routes under /review."""

from collections.abc import Callable
from typing import cast

from fastapi import FastAPI, Request, Response

from playbookc.operate.service.bodies import read_form
from playbookc.operate.service.guard import Guard
from playbookc.operate.service.review import answering, cases, finding, queue, signing
from playbookc.operate.service.review.call import Call, go
from playbookc.operate.service.review.holding import Holding
from playbookc.operate.service.review.refusals import refusal_page
from playbookc.operate.service.review.visits import Visit
from playbookc.operate.service.sessions import StoredSessions

_PURPOSES = ("sec-purpose", "purpose", "x-purpose", "x-moz")


def add_review_pages(
    app: FastAPI, sessions: StoredSessions, holding: Holding | None, guard: Guard
) -> None:
    """Add the routes. With no audit store there is no inbox, and each of them says so."""

    def add(method: str, path: str, work: Callable[[Call], Response]) -> None:
        async def route(request: Request) -> Response:
            if _is_prefetch(request):
                # A page that was fetched ahead would be shown later, with no hold or a stale one.
                return Response(status_code=503, headers={"Cache-Control": "no-store"})
            visit, form = Visit(request, guard.access), dict[str, str]()
            try:
                if method == "POST":
                    visit.check_form(sent := await read_form(request))
                    form = sent  # only now, so that no page offers to send on a forged answer
                response = await sessions.call(
                    lambda *kept: work(Call(request, form, visit, cast(Holding, holding), *kept))
                )
            except Exception as error:
                response = refusal_page(guard.refuse(error), request, form, visit)
            return visit.finish(response)

        methods = ["GET", "HEAD"] if method == "GET" else [method]
        app.add_api_route(f"/review{path}", route, methods=methods, include_in_schema=False)

    add("GET", "", queue.show_inbox)
    add("GET", "/", lambda call: go(f"/review?{call.request.url.query}".removesuffix("?")))
    add("GET", "/search", finding.show_search)
    add("GET", "/answers", finding.show_answers)
    add("GET", "/next", cases.next_case)
    add("GET", "/cases/{sequence}", cases.show_case)
    add("GET", "/cases/{sequence}/next", cases.skip)
    add("POST", "/cases/{sequence}", answering.answer)
    add("POST", "/cases/{sequence}/sign-in", signing.sign_in_to_answer)
    add("POST", "/sign-in", signing.sign_in)
    add("POST", "/sign-out", signing.sign_out)
    # A browser may be left at a form's address, or have it as a bookmark.
    add("GET", "/cases/{sequence}/sign-in", cases.show_case)
    for path in ("/sign-in", "/sign-out"):
        add("GET", path, lambda call: go(call.link("")))


def _is_prefetch(request: Request) -> bool:
    purposes = " ".join(request.headers.get(name, "") for name in _PURPOSES)
    return "prefetch" in purposes or "preview" in purposes
