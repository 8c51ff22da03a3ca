"""The pages that find cases: a search, the cases tied to one, and a reviewer's own answers."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import urlencode

from fastapi import Response

from playbook_runtime.audit.trail import find_record
from playbook_runtime.errors import AuditError, shorten
from playbookc.operate.service.access import Caller
from playbookc.operate.service.answers import RefusalError
from playbookc.operate.service.bodies import bad_field
from playbookc.operate.service.review.call import Call, may_see, number_in
from playbookc.operate.trail import notes
from playbookc.operate.trail.holds import Hold
from playbookc.operate.trail.lookup import search_warnings, unknown_names
from playbookc.operate.trail.newest import Found, Newest, inputs_among
from playbookc.operate.trail.own_answers import answers_by
from playbookc.operate.trail.related import searchable_inputs, ties_of
from playbookc.operate.trail.search import StoredSession, Wanted
from playbookc.operate.trail.typed_search import Readings, readings_of, trimmed

_PAGE = 50
_EARLIER, _LATER = 5, 2  # cases of each tie, on a case's page
_MOST_TIES = 8
_MOST_INPUTS = 20
_Inputs = tuple[tuple[str, str], ...]


class Row(NamedTuple):
    """A case in a list. A damaged one has only its `session`."""

    session: StoredSession
    clock: datetime | None = None
    is_escalated: bool = False
    hold: Hold | None = None
    matched: Sequence[str] = ()  # the inputs that it was found by
    is_later: bool = False  # than the case that it is shown beside


class Tie(NamedTuple):
    """Some inputs of a case, and others that have them: the nearest before it, then the newest."""

    inputs: dict[str, str]
    rows: list[Row]
    has_more: bool
    is_cut_short: bool
    address: str


class Related(NamedTuple):
    """What a case's page shows of other cases."""

    ties: list[Tie]
    searches: dict[str, str]  # an address for each input that is stored
    warnings: list[str]


def related_to(call: Call, caller: Caller, session: StoredSession) -> Related:
    """Return the cases that share a key with this one."""
    search, own = _search(call, caller, quick=True), session.record.sequence
    stored, ties = searchable_inputs(session), []
    for names in ties_of(session, call.plans.of(session.record.bundle_digest))[:_MOST_TIES]:
        inputs = tuple((name, stored[name]) for name in names)
        found = _around(search, Wanted(inputs), own)
        rows = _rows(call, caller, found.sessions, inputs, beside=session)
        address = _like(own, names) + ("&thorough=true" if found.is_cut_short else "")
        ties.append(Tie(dict(inputs), rows, found.has_more, found.is_cut_short, address))
    return Related(ties, {name: _like(own, [name]) for name in stored}, search_warnings(search))


def _around(search: Newest, wanted: Wanted, own: int) -> Found:
    """Return the cases stored just before one, the nearest first, and the last few since."""
    earlier, newest = search.page([wanted], _EARLIER, own), search.page([wanted], _LATER + 1)
    later = [each for each in newest.sessions if each.record.sequence > own]
    has_reached_it = len(later) < len(newest.sessions)
    return Found(
        earlier.sessions + later[:_LATER][::-1],
        has_more=earlier.has_more or len(later) > _LATER,
        is_cut_short=earlier.is_cut_short or (newest.is_cut_short and not has_reached_it),
    )


def show_search(call: Call) -> Response:
    """Show the cases that a text, some inputs or another case leads to."""
    caller = call.visit.caller(call.store)
    given = call.parameters("q", "like", "before", "thorough", repeated=("input", "same"))
    if given.get("thorough", "true") != "true":
        raise bad_field("thorough", "should be `true`, or be left out")
    search, before = _search(call, caller, quick="thorough" not in given), _before(call)
    like = _case_to_match(call, caller)
    required = _named_inputs(call) + _inputs_of(call, like)
    text = given.get("q", "") if trimmed(given.get("q", "")) else ""
    stored = call.plans.names("stored input")
    readings = readings_of(text, stored) if text else Readings([], None, [], None)
    choices = [(each, *required) for each in readings.inputs] if text else [required]
    any_of = [Wanted(inputs, call.playbook) for inputs in choices if inputs]
    found = search.page(any_of, _PAGE, before) if any_of else Found([])
    named = _named_cases(call, search, readings) if "before" not in given else []

    unstored = sorted(call.plans.names("never stored input"))
    # Text with an `=` in it may be no more than a value, if it is found as one.
    is_named = readings.name in unstored or not (found.sessions or named)
    typed = ((readings.name, ""),) if readings.name and is_named else ()
    warnings = unknown_names(call.plans, Wanted(required + typed, call.playbook))
    last = found.sessions[-1].record.sequence if found.has_more else None
    return call.page(
        "search", caller, text=text, required=required, like=like, playbook=call.playbook,
        named=_rows(call, caller, named),
        rows=_rows(call, caller, found.sessions, (*readings.inputs, *required), beside=like),
        warnings=warnings + search_warnings(search), unstored=unstored,
        newest=_again(call, before=None) if "before" in given else None,
        older=_again(call, before=last) if last else None,
        thorough=_again(call, thorough="true") if found.is_cut_short else None,
        everywhere=_again(call, playbook=None, before=None),
    )  # fmt: skip


def show_answers(call: Call) -> Response:
    """Show the reviewer's own answers."""
    caller, given = call.visit.caller(call.store), call.parameters("before")
    name = caller.name if caller.is_named else call.visit.name
    answers, older = (
        answers_by(call.store, call.plans, name, _PAGE, _before(call)) if name else ([], None)
    )
    rows = {x.session.record.sequence: x for x in _rows(call, caller, [x.session for x in answers])}
    return call.page(
        "answers", caller, by=name, playbook=call.playbook,
        answers=[(rows[x.record.sequence], own) for x, own in answers if x.record.sequence in rows],
        newest=_again(call, before=None) if "before" in given else None,
        older=_again(call, before=older) if older else None,
    )  # fmt: skip


def _search(call: Call, caller: Caller, quick: bool) -> Newest:
    return Newest(call.store, call.plans, automatic="read" in caller.scopes, quick=quick)


def _before(call: Call) -> int:
    if (text := call.request.query_params.get("before")) is None:
        return notes.FAR
    if (before := number_in(text)) is None:
        raise bad_field("before", "should be a whole number")
    return before


def _named_inputs(call: Call) -> _Inputs:
    """Return the inputs that the address gives as the API takes them: exactly."""
    pairs = [text.partition("=") for text in call.request.query_params.getlist("input")]
    if not all(equals for _, equals, _ in pairs):
        raise bad_field("input", "should be NAME=VALUE")
    if len(pairs) > _MOST_INPUTS:
        raise bad_field("input", f"may be given at most {_MOST_INPUTS} times")
    return tuple((name, value) for name, _, value in pairs)


def _case_to_match(call: Call, caller: Caller) -> StoredSession | None:
    given = call.request.query_params
    if ("like" in given) != ("same" in given):
        raise RefusalError("bad_input", "give `like` and `same` together: a case, and its input")
    return call.case(caller, given["like"]) if "like" in given else None


def _inputs_of(call: Call, like: StoredSession | None) -> _Inputs:
    stored = searchable_inputs(like) if like else {}
    names = dict.fromkeys(call.request.query_params.getlist("same"))
    for name in names.keys() - stored:
        raise RefusalError("bad_input", f"that case has no stored input {shorten(name)}")
    return tuple((name, stored[name]) for name in names)


def _named_cases(call: Call, search: Newest, readings: Readings) -> list[StoredSession]:
    """Return the cases whose id or number was typed."""
    records = filter(None, (find_record(call.store, each) for each in readings.session_ids))
    return list(search.at({*filter(None, [readings.case]), *(x.sequence for x in records)}))


def _rows(
    call: Call,
    caller: Caller,
    sessions: list[StoredSession],
    inputs: _Inputs = (),
    beside: StoredSession | None = None,
) -> list[Row]:
    """Return a row for each of these cases that the caller may see."""
    sessions = [session for session in sessions if session.error or may_see(caller, session)]
    if sessions:
        call.inbox.catch_up()

    def row(session: StoredSession) -> Row:
        try:
            plan = call.plans.of(session.record.bundle_digest)
        except AuditError as error:  # which is no reason to withhold the other cases
            return Row(StoredSession(session.record, {}, [], str(error)))
        place = call.inbox.backlog.place_of(session.record.sequence)
        return Row(
            session,
            _time_of(session)[0].astimezone(UTC),
            session.is_escalated(plan),
            call.inbox.hold_on(place) if place else None,
            inputs_among(session, inputs),
            beside is not None and _time_of(session) > _time_of(beside),
        )

    return [Row(session) if session.error else row(session) for session in sessions]


def _time_of(session: StoredSession) -> tuple[datetime, int]:
    return datetime.fromisoformat(session.body["result"]["ran_at"]), session.record.sequence


def _like(case: int, names: Sequence[str]) -> str:
    """The address names the case and not its values, which may be long, or personal."""
    return "/review/search?" + urlencode({"like": case, "same": names}, doseq=True)


def _again(call: Call, **changes: object) -> str:
    """Return this page's address with some parameters changed, or left out if they are None."""
    kept = [x for x in call.request.query_params.multi_items() if x[0] not in (*changes, "saved")]
    query = urlencode([*kept, *(each for each in changes.items() if each[1] is not None)])
    return f"{call.request.url.path}?{query}".removesuffix("?")
