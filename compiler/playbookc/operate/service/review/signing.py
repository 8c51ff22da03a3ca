"""Signs a reviewer in and out."""

import re
from contextlib import suppress

from fastapi import Response

from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.review.call import Call, go
from playbookc.operate.service.review.cases import case_page

_OWN_PAGE = re.compile(r"/review(/[\w-]+)*(\?[!-~]*)?", re.ASCII)


def sign_in(call: Call) -> Response:
    """Sign in, and go to the page that was asked for."""
    _sign_in(call)
    then = call.form.get("then", "")
    return go(then if _OWN_PAGE.fullmatch(then) else "/review")


def sign_in_to_answer(call: Call) -> Response:
    """Sign in, and give back the case's form as it was when the last sign-in ended."""
    # No redirect can carry the note, so this form stays in the browser's history. Its key keeps
    # whoever comes after a sign-out from signing in with it.
    if not (call.visit.has_key(call.form) or call.visit.is_signed_in(call.store)):
        raise RefusalError("unauthorized", "this page was too old; enter your token again")
    _sign_in(call)
    return case_page(call, call.visit.caller(call.store))


def sign_out(call: Call) -> Response:
    """Sign out, and leave one's cases to the others."""
    reviewer = call.visit.browser
    with suppress(RefusalError):  # the sign-in may have ended already
        reviewer = call.visit.reviewer(call.visit.caller(call.store))
    call.holding.free(reviewer)
    call.visit.sign_out(call.store)
    return go("/review")


def _sign_in(call: Call) -> None:
    before = call.visit.browser
    call.visit.sign_in(call.store, call.form.get("token", ""))
    if call.visit.browser.id != before.id:  # or its own cases would seem to be someone else's
        call.holding.free(before)
