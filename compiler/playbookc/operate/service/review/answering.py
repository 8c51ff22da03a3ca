"""Takes a reviewer's answer."""

from fastapi import Response

from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.messages import OutcomeRequest
from playbookc.operate.service.review.call import Call, go, number_in
from playbookc.operate.service.review.queue import after, case_page
from playbookc.operate.service.sessions import record_answer


def answer(call: Call) -> Response:
    """Record an answer, and go on to the next case."""
    caller, form = call.visit.caller(call.store), call.form
    session = call.case(caller)
    by = None if caller.is_named else form.get("by", "")
    seen = number_in(form.get("seen", "")) or 0
    body = OutcomeRequest(label=form.get("label", ""), note=form.get("note", ""), by=by, seen=seen)
    if by is not None:
        call.visit.name = by.strip()[:200]
    try:
        record_answer(call.store, call.plans, session.record, body, caller)
    except RefusalError as refusal:
        return case_page(call, caller, refusal)  # with the note still in it
    return go(call.link(after(call, session), saved=session.record.sequence))
