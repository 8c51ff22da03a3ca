"""The pages of the queue: the inbox, and a case."""

from collections import Counter

from fastapi import Response

from playbook_runtime.audit.facts import moment_of
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.review.call import Call, go, number_in
from playbookc.operate.trail.backlog import SEVERITIES, Place
from playbookc.operate.trail.lookup import search_warnings, shown_result
from playbookc.operate.trail.search import Search, StoredSession

_PAGE = 50


def show_inbox(call: Call) -> Response:
    """Show what waits."""
    caller, search = call.visit.caller(call.store), Search(call.store)
    places = waiting(call)
    last = max(1, -(-len(places) // _PAGE))
    number = min(last, number_in(call.request.query_params.get("page", "")) or 1)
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


def show_case(call: Call) -> Response:
    """Show a case."""
    return case_page(call, call.visit.caller(call.store))


def case_page(call: Call, caller: Caller, refusal: RefusalError | None = None) -> Response:
    """Return the page of a case, with why its answer was refused if it was."""
    session = call.case(caller)
    plan = call.plans.of(session.record.bundle_digest)
    return call.page(
        "case", caller, refusal.status if refusal else 200, session=session,
        result=shown_result(session, plan), labels=plan.labels, refusal=refusal,
        note=call.form.get("note", ""),
    )  # fmt: skip


def skip(call: Call) -> Response:
    """Go on to the next case."""
    return go(call.link(after(call, call.case(call.visit.caller(call.store)))))


def after(call: Call, session: StoredSession) -> str:
    """Return the path of the next case in line, or of the inbox if this was the last."""
    places, own = waiting(call), session.record.sequence
    others = [place for place in places if place.sequence != own]
    return f"/cases/{others[0].sequence}" if others else ""


def waiting(call: Call) -> list[Place]:
    """Return the queue."""
    call.inbox.catch_up()
    return call.inbox.backlog.places(call.playbook, 0, 2**31)
