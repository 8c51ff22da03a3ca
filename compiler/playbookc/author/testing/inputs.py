"""Reads a test's inputs, which it gives by name or as an event."""

from typing import Any

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence, resolve
from playbook_runtime import InputError, PlaybookError
from playbook_runtime.errors import shorten
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.events import inputs_from_event
from playbook_runtime.run.inputs import validate_input
from playbookc.author.testing.suite import entries, items, typed
from playbookc.inputs.reading import parse_json, read_text


def read_inputs(plan: Plan, root: Node, test: Node, sound: bool, report: Report) -> dict[str, Any]:
    """Return every input's value. Unless the test is `sound`, a missing one is not reported."""
    fields = {field.name: field for field in plan.inputs}
    own_event = _event_of(test)
    given = [*entries(None if own_event else root.child("input")), *entries(test.child("input"))]
    inputs: dict[str, Any] = {}
    for key, value in given:
        if (field := fields.get(key.text)) is None:
            message = f"the playbook has no input {shorten(key.text)}"
            report.unknown("unknown-input", key.place, message, key.text, fields, "inputs")
            sound = False  # it may be the missing one, misspelt
            continue
        inputs[field.name] = None
        try:
            inputs[field.name] = validate_input(field, _given(field, value, report))
        except ValueError as error:
            named = error if isinstance(error, InputError) else f"input `{key.text}` {error}"
            place = value.place if value.end > value.start else key.place
            report.add("invalid-value", place, str(named))
    rest = [field for field in plan.inputs if field.name not in inputs]
    if event := own_event or _event_of(root):
        return _from_event(rest, event, report) | inputs
    for field in rest:
        if not field.required or field.default is not None:
            inputs[field.name] = validate_input(field, None)
        elif sound:
            message = f"this test has no input `{field.name}`"
            help = f"add `input: {{{field.name}: ...}}` to it, or to the top of the file"
            report.add("missing-field", test.key_place("name"), message, help)
    return inputs


def _event_of(owner: Node) -> Node | None:
    event = owner.child("event")
    return None if event is None or event.data() is None else event


def _given(field: InputField, node: Node, report: Report) -> Any:
    if field.fields and isinstance(node, Sequence):
        return [_object(field, item, report) for item in items(node)]
    return typed(node, "any" if field.epoch else field.type)


def _object(field: InputField, item: Node, report: Report) -> dict[str, Any]:
    """An event may hold more than is declared, but here an unknown key is a misspelling."""
    if not isinstance(item, Mapping):
        raise ValueError(f"should hold objects, like `[{{{field.fields[0].name}: ...}}]`")
    fields = {each.name: each for each in field.fields}
    found = dict.fromkeys(fields)
    for key, value in entries(item):
        if key.text not in fields:
            message = f"`{field.name}` has no field {shorten(key.text)}"
            report.unknown("unknown-column", key.place, message, key.text, fields, "fields")
            continue
        try:
            found[key.text] = _given(fields[key.text], value, report)
        except ValueError as error:
            raise InputError(f"{field.name}.{key.text}", str(error)) from None
    return found


def _from_event(fields: list[InputField], node: Node, report: Report) -> dict[str, Any]:
    event = resolve(node.data())
    if isinstance(node, Scalar):
        path = node.source.path.parent / node.text
        try:
            event = parse_json(read_text(path), path)
        except PlaybookError as error:
            help = "give the path of a JSON file from this file, or the event's keys and values"
            report.add("unreadable-file", node.place, str(error), help)
            return {}
    try:
        return inputs_from_event(fields, event)
    except InputError as error:
        steps = [int(x) if x.isdecimal() else x for x in (error.path or "").split(".")]
        report.add("invalid-value", node.at(*steps).place, str(error))
        return {}
