"""Takes a playbook's inputs out of an event, and ignores all else in it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from playbook_runtime.errors import InputError
from playbook_runtime.plan import InputField
from playbook_runtime.run.inputs import LONGEST_LIST, validate_input

EACH = "*"  # the step of a path that stands for each item of a list

Finder = Callable[[InputField, Any], Any]


def inputs_from_event(fields: Sequence[InputField], event: object) -> dict[str, Any]:
    """Return each input's typed value, or raise an InputError that names its path."""
    if not isinstance(event, Mapping | list | tuple):
        raise InputError("event", f"should be a JSON object, but is {_kind_of(event)}")
    return {field.name: _typed(field, event, at_its_path) for field in fields}


def typed_objects(field: InputField, items: Sequence[Any]) -> tuple[dict[str, Any], ...]:
    """Return the rows of a list of objects that was given by name, as in `inputs` or a case."""
    # A key that only a path explains shows that the items are an event's own. There, a key that
    # has a field's name may hold something else.
    names = {each.name for each in field.fields}
    starts = {each.path[0] for each in field.fields if each.path} - names
    are_raw = any(isinstance(item, Mapping) and not starts.isdisjoint(item) for item in items)
    return _rows(field, items, at_its_path if are_raw else by_name_or_path)


def at_its_path(field: InputField, event: Any) -> Any:
    """Return what an event has for an input. It is None if the path leads to nothing."""
    return _follow(field, event, field.path or (field.name,), 0)


def _follow(field: InputField, value: Any, steps: tuple[str, ...], start: int) -> Any:
    for depth in range(start, len(steps)):
        step = steps[depth]
        if isinstance(value, Mapping) and step != EACH:
            value = value.get(step)
        elif isinstance(value, list | tuple) and step == EACH:
            return _from_each(field, value, steps, depth)
        elif isinstance(value, list | tuple) and step.isascii() and step.isdigit():
            value = value[int(step)] if int(step) < len(value) else None
        elif value is not None:
            # The event has another shape than the author thought, so null would be a guess.
            above = f"`{'.'.join(steps[:depth])}`" if depth else "what should hold it"
            problem = f"cannot be reached, as {above} is {_kind_of(value)}"
            if isinstance(value, list | tuple):
                problem += "; in a path, `*` stands for each item and a number for one"
            raise InputError(field.name, problem, ".".join(steps))
    return value


def _from_each(
    field: InputField, items: Sequence[Any], steps: tuple[str, ...], depth: int
) -> list[Any]:
    """Return one flat list of what the rest of a path finds in each item."""
    found: list[Any] = []
    for index, item in enumerate(items):
        value = _follow(field, item, (*steps[:depth], str(index), *steps[depth + 1 :]), depth + 1)
        if isinstance(value, list | tuple):
            found += value
        elif value is not None:
            found.append(value)
    return found


def by_name_or_path(field: InputField, record: Any) -> Any:
    """Return a record's value of the input's name, or else what it has at the input's path."""
    return record[field.name] if is_named_in(field, record) else at_its_path(field, record)


def is_named_in(field: InputField, record: Any) -> bool:
    """Say whether a record gives an input by its name, so that its path is not looked at."""
    if not (isinstance(record, Mapping) and field.name in record):
        return False
    value = record[field.name]
    # No input is an object, but the path `shop.id` of the input `shop` leads through one.
    leads_through = field.path[:1] == (field.name,) and len(field.path) > 1
    is_a_step = isinstance(value, Mapping) or (
        leads_through and isinstance(value, list | tuple) and not _is_the_list(field, value)
    )
    return not (is_a_step and field.path)


def _is_the_list(field: InputField, items: Sequence[Any]) -> bool:
    """Say whether a list is the input `links` itself, and not the start of `links.*.uri`."""
    if not field.type.endswith("[]"):
        return False
    if not field.fields:
        return not any(isinstance(item, Mapping | list | tuple) for item in items)
    if not all(isinstance(item, Mapping) for item in items):
        return False
    if any(isinstance(x.get(key), Mapping | list) for x in items for key in field.path[2:3]):
        return False
    keys = {key for each in field.fields for key in (each.name, *each.path[:1])}
    return not items or any(not keys.isdisjoint(item) for item in items)


def _typed(field: InputField, holder: Any, find: Finder) -> Any:
    path, given = ".".join(field.path or (field.name,)), find(field, holder)
    try:
        if field.type.endswith("[]") and isinstance(given, str) and find is at_its_path:
            raise InputError(field.name, "should be a list, but is text")
        if field.fields and isinstance(given, list | tuple) and len(given) <= LONGEST_LIST:
            return _rows(field, given, find)
        return validate_input(field, given)
    except InputError as error:
        inside = "" if error.path is None else f".{error.path.removeprefix(field.name + '.')}"
        raise InputError(error.field, error.problem, path + inside) from None


def _rows(field: InputField, items: Sequence[Any], find: Finder) -> tuple[dict[str, Any], ...]:
    rows = []
    for index, item in enumerate(items):
        place = f"{field.name}.{index}"
        if not isinstance(item, Mapping | list | tuple):
            raise InputError(field.name, f"should be an object, but is {_kind_of(item)}", place)
        try:
            rows.append({each.name: _typed(each, item, find) for each in field.fields})
        except InputError as error:
            name = f"{field.name}.{error.field}"
            raise InputError(name, error.problem, f"{place}.{error.path}") from None
    return tuple(rows)


def _kind_of(value: object) -> str:
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    if isinstance(value, list | tuple):
        return "a list"
    if isinstance(value, Mapping):
        return "an object"
    if isinstance(value, str | bytes):
        return "text"
    return "a number" if isinstance(value, int | float) else f"a {type(value).__name__}"
