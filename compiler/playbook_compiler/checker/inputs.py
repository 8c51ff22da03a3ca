"""Checks a playbook's inputs. A list of objects also becomes a query, whose rows are the list."""

import re
from dataclasses import replace
from typing import Any

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.declarations import pattern_help
from playbook_compiler.checker.never_store import hide_inputs
from playbook_compiler.checker.scope import QueryInfo, Scope
from playbook_compiler.diagnostics import Fix, Report
from playbook_compiler.documents.fields import SWITCHES
from playbook_compiler.documents.tree import Mapping, Node, Unquoted, resolve
from playbook_compiler.documents.validation import BROKEN, Validated
from playbook_compiler.playbook import Input, Playbook, Value
from playbook_runtime.errors import InputError, closest, shorten
from playbook_runtime.patterns import plain_matcher
from playbook_runtime.plan import InputField
from playbook_runtime.run.events import EACH
from playbook_runtime.run.inputs import validate_input
from playbook_runtime.values import NUMERIC, to_exact_json


def declare_inputs(document: Validated[Playbook], scope: Scope) -> Scope:
    """Return `scope` with the playbook's inputs."""
    inputs = document.value.input_context
    fields: dict[str, InputField | None] = {}
    knows_all = all(each.field_name != BROKEN for each in inputs) and (
        bool(inputs) or document.is_sound("input_context")
    )
    parameters: dict[str, str] = {}
    for index, given in enumerate(inputs):
        name, parameter = given.field_name, given.catalog_parameter_name or given.field_name
        node = document.root.at("input_context", index)
        place = node.at(
            "catalog_parameter_name" if given.catalog_parameter_name else "field_name"
        ).place
        if "now" in (name.lower(), parameter):
            message = "`now` cannot name an input: it is the run's clock"
            scope.report.add("invalid-value", place, message, "choose another name")
        elif parameters.setdefault(parameter, name) != name:
            message = f"the input `{parameters[parameter]}` is already `:{parameter}` in SQL"
            scope.report.add(
                "duplicate-id", place, message, "give this input another `catalog_parameter_name`"
            )
        if name != BROKEN and name not in fields:
            fields[name] = None
            if document.is_sound("input_context", index):
                field = _input_field(node, given, scope.report)
                fields[name] = field._replace(parameter=parameter)
            knows_all &= fields[name] is not None
    fields = hide_inputs(fields, document.value.never_store)
    return replace(scope, inputs=fields, knows_all_inputs=knows_all)


def declare_lists(document: Validated[Playbook], scope: Scope) -> Scope:
    """Return `scope` with a query for each input that is a list of objects."""
    queries = dict(scope.queries)
    for index, given in enumerate(document.value.input_context):
        node, name = document.root.at("input_context", index), given.field_name
        is_misspelt = isinstance(node, Mapping) and closest("fields", node.keys, 0.8)
        if name == BROKEN or not (node.child("fields") or is_misspelt):
            continue
        place, field = node.at("field_name").place, scope.inputs.get(name)
        if name in scope.queries or name == "input":
            message = f"`{name}` is already a name for rows, and so cannot name a list of objects"
            help = f"rename the input, and add `from: {name}` to say where it is"
            scope.report.add("duplicate-id", place, message, help)
            if name in queries:  # a condition may mean either
                queries[name] = replace(queries[name], broken=True)
        elif field is None or field.fields:
            columns = {
                each.name.lower(): ColumnInfo(
                    each.name, each.type, node.at("fields", at, "field_name").place
                )
                for at, each in enumerate(field.fields if field else ())
            }
            queries[name] = QueryInfo(
                name, "", place, True, broken=field is None, columns=columns, origin="event",
                description=given.description,
            )  # fmt: skip
    return replace(scope, queries=queries)


def _input_field(node: Node, given: Value, report: Report) -> InputField:
    field = InputField(
        name=given.field_name,
        type="datetime" if given.field_type == "epoch" else given.field_type,
        parameter=given.field_name,
        required=given.default is None if given.required is None else given.required,
        pattern=given.validation_pattern,
        description=given.description,
        path=_path(node, given, report),
        epoch=given.field_type == "epoch",
        known_ahead=isinstance(given, Input) and given.known_ahead,
    )
    if isinstance(given, Input) and given.fields:
        for key in ("field_type", "default", "validation_pattern", "catalog_parameter_name"):
            if key in given.model_fields_set:
                message = f"an input with `fields` is a list of objects, and takes no `{key}`"
                help = "remove it; with `required: false`, a missing list has no rows"
                report.add("invalid-value", node.key_place(key), message, help)
        items = [_input_field(node.at("fields", n), x, report) for n, x in enumerate(given.fields)]
        return field._replace(type="object[]", pattern=None, epoch=False, fields=tuple(items))
    try:
        if field.pattern is not None:
            plain_matcher(field.pattern, whole=True)
    except ValueError as error:
        place = node.at("validation_pattern").place
        report.add(
            "invalid-regex", place, f"this pattern is not valid: {error}", pattern_help(error)
        )
        return field
    return field if given.default is None else _with_default(node, field, given.default, report)


def _with_default(node: Node, field: InputField, default: Any, report: Report) -> InputField:
    if isinstance(default, Unquoted):
        default = str(default) if field.type in ("string", "float") else resolve(default)
    if field.type == "boolean" and isinstance(default, str):
        default = SWITCHES.get(default.lower(), default)
    try:
        value = validate_input(field, default)
        if value is None and field.type in NUMERIC:
            raise InputError(field.name, f"should be a number, but is {shorten(default)}")
        return field._replace(default=to_exact_json(value))
    except InputError as error:
        help = "a default must pass the same checks as a value that a case gives"
        report.add("invalid-value", node.at("default").place, f"the default of {error}", help)
        return field


def _path(node: Node, given: Value, report: Report) -> tuple[str, ...]:
    """Split `from` at its dots. `\\.` is a dot in a key."""
    if (text := given.path) is None:
        return ()
    steps = [step.replace("\\.", ".") for step in re.split(r"(?<!\\)\.", text)]
    # An optional input whose path is in another notation would be null in every event.
    plain = re.sub(r"\[['\"]?([^]'\"]+)['\"]?\]", r".\1", text).removeprefix("$.").strip(".")
    plain = plain.replace("[]", ".*").strip(".")
    is_list = given.field_type.endswith("[]") or (isinstance(given, Input) and given.fields)
    if not text:
        help = f"write a path, like `data.id`, or remove `from` to read `{given.field_name}`"
        report.add("invalid-value", node.at("from").place, "this path is empty", help)
    elif EACH in plain.split(".") and not is_list:
        message = f"`*` stands for each item of a list, but `{given.field_name}` is one value"
        help = "give it `field_type: 'string[]'` or `'integer[]'`, or `fields`"
        report.add("invalid-value", node.at("from").place, message, help)
    elif re.search(r"(^|[.[])-[0-9]+($|[].])|\[[-0-9]*:", text):
        message = "a path picks one item of a list, counting from 0 at its start"
        help = "to read other items, end the path at the list, and declare it as one"
        report.add("invalid-value", node.at("from").place, message, help)
    elif text.startswith("/"):
        meant = text[1:].replace("/", ".")
        message = "a path has dots between its steps"
        report.add("invalid-value", node.at("from").place, message, f"write {shorten(meant)}")
    elif plain != text or not all(steps):
        meant = re.sub(r"\.+", ".", plain) or "data.id"
        message = "a path has only keys, numbers and `*`, with one dot between them"
        help = f"write {shorten(meant)}"
        report.add("invalid-value", node.at("from").place, message, help, Fix(meant))
    return tuple(steps)
