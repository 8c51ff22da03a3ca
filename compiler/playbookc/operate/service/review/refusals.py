"""What a browser is shown of a request that was refused or failed."""

import re

from fastapi import Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from playbookc.operate.service.access import Access
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.review.visits import Visit
from playbookc.reports.pages.review import review_page

_ANSWER = re.compile(r"(/review/cases/[0-9]{1,18})(?:/sign-in)?")
# The service's own messages for these are meant for programs.
_PROBLEMS = {
    "audit_unavailable": "the store of cases cannot be reached, or is busy",
    "busy": "the service is too busy",
    "timeout": "the service took too long",
    "too_large": "the form is far too long. Go back with your browser, and shorten the note",
}


def is_from_a_browser(request: Request) -> bool:
    """Say whether a person is looking for the review pages. Programs do not ask for HTML."""
    is_ours = request.scope["path"].split("/")[1:2] == ["review"] or request.scope["path"] == "/"
    return is_ours and "text/html" in request.headers.get("accept", "")


def lost_page(error: RefusalError, request: Request, access: Access) -> Response:
    """Return the page for a browser that reached none of the routes."""
    if request.scope["path"] == "/":
        return RedirectResponse("/review", 303)
    if error.code in ("not_found", "method_not_allowed"):
        error = RefusalError("not_found", "there is no such page")
    visit = Visit(request, access)
    return visit.finish(refusal_page(error, request, {}, visit))


def refusal_page(
    error: RefusalError, request: Request, form: dict[str, str], visit: Visit
) -> Response:
    """Return a page that says what is known, and keeps any answer that came with the request."""
    status, path = error.status, request.scope["path"]
    query = f"?{request.url.query}" if request.url.query else ""
    is_post = request.method == "POST"
    case = _ANSWER.fullmatch(path) if form else None
    # A write goes on past a deadline, and a commit may outlive its connection.
    is_unsure = is_post and status >= 500 and error.code != "busy"
    if status == 401 or (is_post and path.endswith("/sign-in") and status != 404):
        name = "sign_in"
    elif case and status >= 500:
        name = "unsure"
    else:
        name = "refused"
    page = review_page(
        name, visit=visit, problem=_PROBLEMS.get(error.code, str(error)), draft=form,
        case=case and case[1], query=query, is_unsure=is_unsure or "again" in form,
        then=form.get("then", "/review" if is_post else path + query),
        may_retry=status >= 500 and not is_post, is_sign_out=path == "/review/sign-out",
        was_saved=not is_post and "saved" in request.query_params,
    )  # fmt: skip
    return HTMLResponse(page, status, {"WWW-Authenticate": "Bearer"} if status == 401 else None)
