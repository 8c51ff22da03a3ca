"""Takes a reviewer's answer, and finds out what became of one."""

from fastapi import Response

from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.messages import OutcomeRequest
from playbookc.operate.service.review.call import Call, go, number_in
from playbookc.operate.service.review.cases import case_page
from playbookc.operate.service.sessions import record_answer
from playbookc.operate.trail.outcomes import stored_note


def answer(call: Call) -> Response:
    """Record an answer, or with `check` only look for it. If it is there, go to the next case."""
    caller, form = call.visit.caller(call.store), call.form
    session, by = call.case(caller), None if caller.is_named else form.get("by", "")
    seen = number_in(form.get("seen", "")) or 0
    body = OutcomeRequest(label=form.get("label", ""), note=form.get("note", ""), by=by, seen=seen)
    if not call.visit.has_key(form):
        return case_page(call, caller, RefusalError("forbidden", "the form was too old", "key"))
    if by is not None:
        call.visit.remember(by)
    name = call.visit.reviewer(caller).name
    own = [(each.label, each.note) for each in session.outcomes[seen:] if each.by == name]
    # It may have been saved by an earlier try, and even superseded since.
    if own[-1:] != [(body.label, stored_note(body.note))]:
        if "check" in form:
            return case_page(call, caller)
        try:
            record_answer(call.store, call.plans, session.record, body, caller)
        except RefusalError as refusal:
            if refusal.status >= 500:  # it is not known what became of the answer
                raise
            return case_page(call, caller, refusal)
    # The next case is found by a request of its own, whose faults then cast no doubt on this one.
    return go(call.link("/next", saved=session.record.sequence))
