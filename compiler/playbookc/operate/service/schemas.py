"""Describes what a playbook takes as JSON Schema: its inputs by name, or an event."""

from collections.abc import Sequence
from typing import Any

from playbook_runtime.adapters.queues import job_id_of
from playbook_runtime.plan import InputField, Plan
from playbook_runtime.run.events import EACH
from playbook_runtime.run.inputs import LONGEST_LIST
from playbookc.operate.service.messages import RunRequest

_Schema = dict[str, Any]
_Placed = tuple[tuple[str, ...], InputField]  # an input, after the steps that are left to it
_TYPES: dict[str, _Schema] = {
    "float": {"type": "number"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
}
_EPOCH = {"anyOf": [{"type": "number", "title": "Seconds since 1970"}, _TYPES["datetime"]]}
_MOST_ITEMS = 100  # a schema can describe an item only by listing all those before it


def run_schema(plan: Plan) -> _Schema:
    """Describe a `RunRequest` for one playbook."""
    schema, inputs = RunRequest.model_json_schema(), inputs_schema(plan.inputs)
    schema["properties"] |= {"inputs": inputs, "event": _event_schema(plan.inputs)}
    if inputs["required"]:
        schema["oneOf"] = [{"required": ["inputs"]}, {"required": ["event"]}]
    return schema | {"title": f"{plan.id} request"}


def inputs_schema(fields: Sequence[InputField], is_item: bool = False) -> _Schema:
    """Describe inputs by name, or the fields of a list's item. `x-from` is the path of one."""
    properties = {}
    for field in fields:
        items = inputs_schema(field.fields, is_item=True) if field.fields else None
        marks = {"x-from": ".".join(field.path) or None}
        marks["x-job-id"] = None if is_item else job_id_of(field)
        properties[field.name] = _value_schema(field, items) | _without_nulls(marks)
    required = [field.name for field in fields if _is_needed(field)]
    closed = {"type": "object", "properties": properties, "additionalProperties": False}
    return closed | {"required": required}


def _event_schema(fields: Sequence[InputField]) -> _Schema:
    return _part_schema([(field.path or (field.name,), field) for field in fields])


def _part_schema(placed: list[_Placed]) -> _Schema:
    """Describe the part of an event that holds these inputs. It may hold anything else too."""
    by_step: dict[str, list[_Placed]] = {}
    for steps, field in placed:
        if not steps:
            whole = _value_schema(field, _event_schema(field.fields) if field.fields else None)
            return {"anyOf": [whole, whole["items"]]} if EACH in field.path else whole
        # An item that lacks the rest of the path adds nothing to the list.
        inner = field._replace(required=False) if steps[0] == EACH else field
        by_step.setdefault(steps[0], []).append((steps[1:], inner))
    needed = [step for step, inside in by_step.items() if any(_is_needed(x) for _, x in inside)]
    parts = {step: _part_schema(inside) for step, inside in by_step.items()}
    for step in parts.keys() - needed:
        parts[step] = {"anyOf": [parts[step], {"type": "null"}]}
    each = parts.pop(EACH, {})
    if each and not parts:
        return {"type": "array", "items": each}
    if not (parts and all(step.isascii() and step.isdigit() for step in parts)):
        return {"type": "object", "properties": parts, "required": needed}
    length = min(max(map(int, parts)) + 1, _MOST_ITEMS)
    items = [parts.get(str(index), {}) for index in range(length)]
    least = max(map(int, needed), default=-1) + 1
    picked = {"type": "array", "prefixItems": items, "minItems": least}
    return picked | {"allOf": [{"items": each}]} if each else picked


def _value_schema(field: InputField, objects: _Schema | None) -> _Schema:
    name = field.type.removesuffix("[]")
    kind = objects or (_EPOCH if field.epoch else _TYPES.get(name, {"type": name}))
    if field.pattern is not None:
        kind = kind | {"pattern": f"^(?:{field.pattern})$"}
    if name != field.type:
        kind = {"type": "array", "items": kind, "maxItems": LONGEST_LIST}
    more = {"description": field.description or None, "default": field.default}
    return kind | _without_nulls(more)


def _is_needed(field: InputField) -> bool:
    return field.required and field.default is None


def _without_nulls(values: _Schema) -> _Schema:
    return {key: value for key, value in values.items() if value is not None}
