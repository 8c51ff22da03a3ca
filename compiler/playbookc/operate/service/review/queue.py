"""The inbox: what waits, for how long, and who has it."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import NamedTuple

from fastapi import Response

from playbook_compiler.diagnostics import listed
from playbook_runtime.audit.facts import moment_of
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.review.call import Call, go, number_in
from playbookc.operate.trail.backlog import SEVERITIES, Place, Share
from playbookc.operate.trail.holds import Hold
from playbookc.operate.trail.search import Search, StoredSession

_PAGE = 50
_SECOND_LOOK = "second look"


class _Row(NamedTuple):
    """A waiting case in the list."""

    place: Place
    since: datetime
    session: StoredSession
    hold: Hold | None


def show_inbox(call: Call) -> Response:
    """Show what waits: all of it, or only what is held or escalated."""
    if "input" in call.query or "q" in call.query:
        return go(f"/review/search?{call.request.url.query}")
    caller, backlog = call.visit.caller(call.store), call.inbox.backlog
    asked = call.parameters("input", "show", "page")
    call.inbox.catch_up()
    every_share = backlog.shares()
    shares = [each for each in every_share if call.playbook in (None, each.playbook)]
    held = _within(call, (place for place, _ in call.inbox.held()))
    counts = {"all": sum(each.cases for each in shares), "held": len(held)}
    counts["escalated"] = len(_escalated(call)) if call.playbook else len(backlog.escalated)

    if (view := asked.get("show", "all")) not in counts:
        raise bad_field("show", f"should be {listed(counts, 'or')}")
    last = max(1, -(-counts[view] // _PAGE))
    number = min(last, number_in(asked.get("page", "")) or 1)
    start = (number - 1) * _PAGE
    if view == "all":
        places = backlog.places(call.playbook, start, _PAGE)
    else:
        places = sorted(held if view == "held" else _escalated(call))[start : start + _PAGE]
    return call.page(
        "inbox", caller, counts=counts, view=view, number=number, last=last, now=datetime.now(UTC),
        playbook=call.playbook, shares=_by_playbook(shares), rows=_rows(call, places),
        severities=[x for x in (*SEVERITIES, _SECOND_LOOK) if x in map(_column_of, shares)],
        oldest=min((each.oldest for each in shares), default=None), warnings=backlog.warnings,
        is_unknown=not shares and call.playbook not in (None, *call.plans.names("id")),
        has_none_free=asked.get("free") == "none", me=call.visit.reviewer(caller),
    )  # fmt: skip


def _within(call: Call, places: Iterable[Place | None]) -> list[Place]:
    return [place for place in places if place and call.playbook in (None, place.playbook)]


def _escalated(call: Call) -> list[Place]:
    backlog = call.inbox.backlog
    return _within(call, map(backlog.place_of, backlog.escalated.copy()))


def _column_of(share: Share) -> str | None:
    return _SECOND_LOOK if share.is_second_look else share.severity


def _by_playbook(shares: list[Share]) -> dict[str, dict[str | None, Share]]:
    found: dict[str, dict[str | None, Share]] = {}
    for share in shares:
        found.setdefault(share.playbook, {})[_column_of(share)] = share
    return found


def _rows(call: Call, places: list[Place]) -> list[_Row]:
    sessions = Search(call.store, call.plans).at(place.sequence for place in places)
    found = {each.record.sequence: each for each in sessions}
    return [
        _Row(place, moment_of(place.clock), found[place.sequence], call.inbox.hold_on(place))
        for place in places
        if place.sequence in found
    ]
