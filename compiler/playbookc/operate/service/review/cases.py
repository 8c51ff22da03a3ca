"""A case's page, and the way from one case to the next."""

from fastapi import Response

from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.review.call import Call, go, number_in
from playbookc.operate.service.review.finding import related_to
from playbookc.operate.trail.lookup import shown_result
from playbookc.operate.trail.outcomes import LONGEST_NOTE
from playbookc.operate.trail.search import Search


def show_case(call: Call) -> Response:
    """Show a case, and hold it for whoever opens it."""
    return case_page(call, call.visit.caller(call.store))


def case_page(call: Call, caller: Caller, refusal: RefusalError | None = None) -> Response:
    """Return the page of a case. Its form has whatever the request's form had."""
    session, reviewer = call.case(caller), call.visit.reviewer(caller)
    plan = call.plans.of(session.record.bundle_digest)
    claim = call.holding.claim(session.record.sequence, reviewer, take=call.is_opened)
    is_sent_back = call.request.method == "POST"
    return call.page(
        "case", caller, refusal.status if refusal else 200, session=session, me=reviewer,
        result=shown_result(session, plan), labels=plan.labels, refusal=refusal, claim=claim,
        is_escalated=session.is_escalated(plan), draft=call.form, longest_note=LONGEST_NOTE,
        related=related_to(call, caller, session),
        # A key or a click that was meant for the page before may land on this one.
        follows_a_press=is_sent_back or "saved" in call.query or "skipped" in call.query,
    )  # fmt: skip


def next_case(call: Call) -> Response:
    """Take the most severe case that is free, and go to it."""
    saved = number_in(call.query.get("saved", ""))
    return _go_on(call, None, {} if saved is None else {"saved": saved})


def skip(call: Call) -> Response:
    """Leave a case to the others, and go to the next."""
    skipped = number_in(call.request.path_params["sequence"])
    return _go_on(call, skipped, {} if skipped is None else {"skipped": skipped})


def _go_on(call: Call, skipped: int | None, told: dict[str, int]) -> Response:
    reviewer = call.visit.reviewer(call.visit.caller(call.store))
    if not call.is_opened:
        return go(call.link(""))
    for sequence in call.holding.next_cases(reviewer, call.playbook, skipped):
        if any(not each.error for each in Search(call.store, call.plans).at([sequence])):
            return go(call.link(f"/cases/{sequence}", **told))
    return go(call.link("", **told, free="none"))
