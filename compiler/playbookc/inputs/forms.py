"""Reads one case from what an author typed: a form of texts, or a pasted event."""

import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple

from playbook_compiler.documents.tree import Unquoted
from playbook_runtime.errors import InputError, PlaybookError
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.events import inputs_from_event
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.values import ITEM_TYPES, Type, convert, to_exact_json
from playbookc.inputs.clocks import clock_field
from playbookc.inputs.reading import parse_json

INPUT = "input"
Key = tuple[str, str]  # of a field: `input` or a query, and a name
TIME: Key = ("", "time")
EVENT: Key = ("", "event")
PAST_ID: Key = ("", "id")
PRESENT = "the present time"

_STAND_INS = ("made-up", "example", "1", "a1")  # for an id; the first that it allows is taken
_FREE_TEXT = re.compile(r"(?i)(^|_)(text|content|body|message|comment|description|caption|bio)$")
_READS_WORDS = re.compile("word|lookalike|matches|contains|link")  # in an operation's name


class GivenCase(NamedTuple):
    """A case to decide.

    `cells` take the place of what one-row queries return. `made_up` are the inputs that were left
    empty, and have a stand-in by which nothing may be looked up. `time_from` says in words where
    `now` was found.
    """

    inputs: Mapping[str, Any]
    now: datetime | None = None
    expected_label: str | None = None
    cells: Mapping[str, Mapping[str, Any]] = {}
    made_up: tuple[str, ...] = ()
    time_from: str = "the case's own time"


class FormError(PlaybookError):
    """Some fields cannot be read. `problems` says why, for each."""

    def __init__(self, problems: dict[Key, str]) -> None:
        super().__init__("; ".join(f"`{key[1]}` {why}" for key, why in problems.items()))
        self.problems = problems


class FormField(NamedTuple):
    """An input, or a column of a one-row query. An id that no rule reads has a `stand_in`.

    A required input that nothing at all reads has a `filler`, so that it may be left empty.
    """

    owner: str
    field: InputField
    control: Literal["line", "text", "choice", "lines", "json"]
    choices: tuple[str, ...] = ()
    stand_in: str | int | None = None
    filler: str | int | None = None

    @property
    def key(self) -> Key:
        return self.owner, self.field.name


@dataclass(frozen=True)
class Question:
    """All that was typed, and which `way` of giving a case is meant: `form`, `event` or `past`."""

    way: str
    texts: Mapping[Key, str]
    at: datetime | None = None  # when it was asked, which is the clock of a case that has none

    def read(self, plan: Plan, clock: str | None) -> GivenCase | str:
        """Return the case, or the id of a past one, or raise FormError. `clock` names its time."""
        if self.way == "past":
            if not (wanted := self.texts.get(PAST_ID, "").strip()):
                raise FormError({PAST_ID: "is empty"})
            return wanted
        case = (_read_event if self.way == "event" else _read_form)(plan, self.texts, clock)
        if case.now is None:
            return case._replace(now=self.at, time_from=PRESENT)
        is_typed = self.texts.get(TIME, "").strip()
        return case._replace(
            time_from="the time that you gave" if is_typed else f"the case's `{clock}`"
        )

    def is_same(self, other: "Question") -> bool:
        """Say whether both give one case, whenever they were asked."""
        keys = {*self.texts, *other.texts}
        return self.way == other.way and all(
            self.texts.get(key, "") == other.texts.get(key, "") for key in keys
        )


def form_of(plan: Plan) -> list[FormField]:
    """Return a playbook's inputs, and then the columns of its one-row queries."""
    nodes = list(walk(*plan.expressions(), *plan.reported()))
    read = {node.value for node in nodes if node.op == "input"}
    searched = {
        leaf.value if leaf.op == "column" else (INPUT, leaf.value)
        for leaf in walk(*[x.args[0] for x in nodes if x.args and _READS_WORDS.search(x.op)])
        if leaf.op in ("column", "input")
    }
    queries = [query for query in plan.queries if query.one_row and query.needs_evidence]
    bound = {slot.name for query in queries for slot in query.slots}

    def described(owner: str, field: InputField, allowed: tuple[Any, ...] = ()) -> FormField:
        if field.type == "boolean" or allowed:
            return FormField(owner, field, "choice", tuple(map(str, allowed)) or ("true", "false"))
        if field.type.endswith("[]"):
            return FormField(owner, field, "lines" if field.type in ITEM_TYPES else "json")
        if owner == INPUT and field.parameter in bound and field.name not in read:
            return FormField(owner, field, "line", stand_in=_stand_in(field))
        is_free = (owner, field.name) in searched or _FREE_TEXT.search(field.name)
        is_text = is_free and field.type in ("string", "any")
        return FormField(owner, field, "text" if is_text else "line")

    inputs = [
        described(INPUT, field)._replace(
            filler=_stand_in(field) if _is_needless(plan, field, read) else None
        )
        for field in plan.inputs
    ]
    return inputs + [
        described(
            query.id, InputField(name, kind, name, False), dict(query.allowed).get(name) or ()
        )
        for query in queries
        for name, kind in query.columns
    ]


def _is_needless(plan: Plan, field: InputField, read: Collection[str]) -> bool:
    """Say whether a case must have an input that no condition, history or query reads."""
    histories = [query.history for query in plan.queries if query.history]
    keys = {key.input for each in histories for key in (*each.same, each.own_row) if key}
    is_bound = any(
        query.origin == "custom" or any(slot.name == field.parameter for slot in query.slots)
        for query in plan.queries
    )
    is_read = is_bound or field.name in read or field.name in keys
    return field.required and field.default is None and not is_read


def _stand_in(field: InputField) -> str | int | None:
    for text in _STAND_INS if field.type in ("string", "integer", "float") else ():
        with suppress(InputError):
            found: str | int = validate_input(field, text)
            return found
    return None


def _read_form(plan: Plan, typed: Mapping[Key, str], clock: str | None) -> GivenCase:
    fields, problems, made_up = form_of(plan), dict[Key, str](), list[str]()
    has_cells = any(typed.get(each.key) for each in fields if each.owner != INPUT)
    values: dict[str, dict[str, Any]] = {INPUT: {}}
    for each in fields:
        field, text = each.field, typed.get(each.key, "")
        if not text and each.owner != INPUT:
            continue
        is_lacking = not text and field.required and field.default is None
        try:
            if is_lacking and has_cells and each.stand_in is not None:
                made_up.append(field.name)
                value: Any = each.stand_in
            elif is_lacking and each.filler is not None and field.name != clock:
                value = each.filler
            else:
                value = validate_input(field, _value(each, text))
            values.setdefault(each.owner, {})[field.name] = value
        except InputError as error:
            is_inside = error.field != field.name or error.path is not None
            problems[each.key] = f"cannot be used: {error}" if is_inside else error.problem
    inputs = values.pop(INPUT)
    try:
        now = _clock(plan, typed, clock, inputs, None)
    except FormError as error:
        problems |= error.problems
    if problems:
        raise FormError(problems)
    return GivenCase(inputs, now, None, values, tuple(made_up))


def _read_event(plan: Plan, typed: Mapping[Key, str], clock: str | None) -> GivenCase:
    if not (text := typed.get(EVENT, "").strip()):
        raise FormError({EVENT: "is empty"})
    try:
        event = _json("event", text)
        inputs = inputs_from_event(plan.inputs, event)
    except InputError as error:
        problem = error.problem if error.field == "event" else f"cannot be used: {error}"
        raise FormError({EVENT: problem}) from None
    return GivenCase(inputs, _clock(plan, typed, clock, inputs, event))


def texts_of(
    plan: Plan, inputs: Mapping[str, Any], evidence: Mapping[str, Any], hidden: Collection[Key]
) -> dict[Key, str]:
    """Fill in a form with a case, but for its `hidden` values and any list that has one."""
    rows = {query: x[0] for query, x in evidence.items() if x and isinstance(x, list)}
    rows[INPUT] = inputs
    secret = {*hidden, *((INPUT, owner) for owner, _ in hidden)}
    return {
        each.key: as_typed(rows.get(each.owner, {}).get(each.field.name), each.field.type)
        for each in form_of(plan)
        if each.key not in secret
    }


def as_typed(value: Any, kind: Type = "any") -> str:
    """Return the text that a form reads back as this value."""
    if (value := to_exact_json(value)) is None:
        return ""
    if kind == "datetime":
        return str(value).replace("T", " ").removesuffix("+00:00")
    if kind in ITEM_TYPES and value and all(x and str(x).isprintable() for x in value):
        return "\n".join(map(str, value))
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _value(each: FormField, text: str) -> Any:
    if not text:
        return None
    if each.control == "json" or (each.control == "lines" and re.match(r'\s*\[\s*["\d\]n-]', text)):
        return _json(each.field.name, text)
    if each.control == "lines":
        return [line for line in text.splitlines() if line]
    if each.field.type != "any":
        return text
    # It has no declared type, so it is read as a test reads it.
    return (
        _json(each.field.name, text) if text.startswith(('{"', '["')) else Unquoted(text).resolve()
    )


def _json(name: str, text: str) -> Any:
    try:
        return parse_json(text, name)
    except PlaybookError as error:
        raise InputError(name, f"is {str(error).removeprefix(f'{name}: ')}") from None


def _clock(
    plan: Plan, typed: Mapping[Key, str], clock: str | None, inputs: Mapping[str, Any], event: Any
) -> datetime | None:
    """Return the time that was typed, or else the case's own, where past cases have theirs."""
    try:
        given = typed.get(TIME, "").strip() or None
        if given is None and clock not in (None, "now"):
            field = clock_field(clock or "", plan.inputs, ())
            if field in plan.inputs:
                given = inputs.get(field.name)
            elif event is not None:
                given = inputs_from_event([field], event)[field.name]
        now: datetime | None = convert(given, "datetime")
    except InputError as error:
        raise FormError({EVENT: f"cannot be used: {error}"}) from None
    except ValueError as error:
        raise FormError({TIME: str(error)}) from None
    return now
