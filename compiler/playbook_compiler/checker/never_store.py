"""Resolves `never_store`: the inputs and columns that are kept out of the audit trail."""

from collections.abc import Mapping, Sequence

from sqlglot import exp

from playbook_compiler.catalog.origins import WHOLE_ROW, Origin, compared_together, origins_of
from playbook_compiler.catalog.statement import StatementError, parse_statement
from playbook_compiler.checker.names import find_column, unknown_query
from playbook_compiler.checker.scope import QueryInfo, Scope
from playbook_compiler.documents.validation import Validated
from playbook_compiler.playbook import Playbook
from playbook_runtime.errors import shorten
from playbook_runtime.plan import InputField
from playbook_runtime.run.events import EACH

_Path = tuple[str | int | None, ...]  # in an event; None stands for every item of a list
# A hidden parameter is written as a column of this made-up table, and so is traced like any other.
_AN_INPUT = Origin("pb_inputs", "pb_hidden")


def hide_inputs(
    fields: Mapping[str, InputField | None], listed: Sequence[str]
) -> dict[str, InputField | None]:
    """Mark the listed inputs and fields of lists, and all whose paths overlap theirs."""
    texts = [text.partition(".")[::2] for text in listed]
    hidden: list[_Path] = []
    for field in filter(None, fields.values()):
        if ("input", field.name) in texts:
            hidden.append(_path(field))
        names = [name.lower() for owner, name in texts if owner == field.name]
        hidden += [p for x in field.fields if x.name.lower() in names for p in _places(field, x)]

    def is_hidden(*paths: _Path) -> bool:
        return any(_overlap(path, other) for path in paths for other in hidden)

    def marked(field: InputField) -> InputField:
        if not field.fields:
            return field._replace(never_store=is_hidden(_path(field)))
        items = [x._replace(never_store=is_hidden(*_places(field, x))) for x in field.fields]
        return field._replace(fields=tuple(items))

    return {name: field and marked(field) for name, field in fields.items()}


def _path(field: InputField) -> _Path:
    return tuple(
        None if step == EACH else int(step) if step.isascii() and step.isdigit() else step
        for step in field.path or (field.name,)
    )


def _places(field: InputField, item: InputField) -> list[_Path]:
    """Return where a list's field may be. After a `*`, a path may end at a list or at one item."""
    start, rest = _path(field), _path(item)
    return [(*start, None, *rest), *([(*start, *rest)] if None in start else [])]


def _overlap(one: _Path, other: _Path) -> bool:
    """Say whether two paths are the same, or one leads into the other."""
    return all(
        a == b or (None in (a, b) and str not in (type(a), type(b)))
        for a, b in zip(one, other, strict=False)
    )


def resolve_never_store(document: Validated[Playbook], scope: Scope) -> dict[str, set[str]]:
    """Return the names of the hidden columns, and of all others that may carry them, by query."""
    found = _listed_columns(document, scope)
    inputs = [field for field in scope.inputs.values() if field]
    hidden = {field.name: field.parameter for field in inputs if field.never_store}
    for query in scope.queries.values():
        names = set[str]()
        if query.origin == "event" and (field := scope.inputs.get(query.id)):
            names = {each.name for each in field.fields if each.never_store}
        elif query.history:
            keys = filter(None, [*query.history.same, query.history.own_row])
            names = {key.column for key in keys if key.input in hidden}
        if names:
            found.setdefault(query.id, set()).update(names)
    if found or hidden:
        _add_twins(found, scope, set(hidden.values()))
    return found


def _listed_columns(document: Validated[Playbook], scope: Scope) -> dict[str, set[str]]:
    found: dict[str, set[str]] = {}
    for index, text in enumerate(document.value.never_store):
        if not document.is_sound("never_store", index):
            continue
        place = document.root.at("never_store", index).place
        query_id, dot, name = text.partition(".")
        if not (dot and name):
            help = "write it as QUERY.COLUMN, like `account.email`"
            if text in scope.inputs:
                help = f"write `input.{text}`"
            scope.report.add("invalid-value", place, "this does not name a column", help)
        elif query_id == "input":
            if name not in scope.inputs and scope.knows_all_inputs:
                message = f"there is no input {shorten(name)}"
                scope.report.unknown("unknown-input", place, message, name, scope.inputs, "inputs")
        elif (query := scope.queries.get(query_id)) is None:
            unknown_query(scope, query_id, place)
        elif not query.broken and (column := find_column(scope, query, name, place)):
            found.setdefault(query.id, set()).add(column.name)
            if query.origin == "decisions":
                message = "these rows are read from the audit trail, so it holds them already"
                help = f"to keep an input out of it, write `input.{column.name}`"
                scope.report.add("invalid-value", place, message, help)
    return found


def _add_twins(found: dict[str, set[str]], scope: Scope, parameters: set[str]) -> None:
    trees: dict[str, exp.Query] = {}
    hidden = {_AN_INPUT}
    for query in scope.queries.values():
        if query.checked is None:
            continue
        tree = query.checked.statement.tree
        try:
            if marked := _with_inputs_marked(query, parameters):
                tree = marked
                hidden |= _compared_with_an_input(tree)
        except StatementError:  # where the input goes cannot be seen, so it may go anywhere
            found.setdefault(query.id, set()).update(x.name for x in query.columns.values())
        trees[query.id] = tree
        hidden = hidden.union(*[origins_of(tree, name) for name in found.get(query.id, ())])
    behind_a_star = {origin.column for origin in hidden} - {WHOLE_ROW, _AN_INPUT.column}
    for query_id, tree in trees.items():
        query = scope.queries[query_id]
        names = {column.name for column in query.columns.values()}
        if not query.all_columns_known:
            names |= behind_a_star - query.columns.keys()
        for name in names:
            if _any_overlap(origins_of(tree, name), hidden):
                found.setdefault(query_id, set()).add(name)


def _with_inputs_marked(query: QueryInfo, parameters: set[str]) -> exp.Query | None:
    """Return a query's tree with `_AN_INPUT` for these parameters, if it has any of them."""
    assert query.entry is not None and query.checked is not None
    text, statement = query.entry.sql.text, query.checked.statement
    slots = [x for x in statement.slots if x.source == "parameter" and x.name in parameters]
    for slot in reversed(slots):
        mark = f"(SELECT {_AN_INPUT.column} FROM {_AN_INPUT.table})"
        text = text[: slot.start] + mark + text[slot.end :]
    return parse_statement(text, statement.dialect).tree if slots else None


def _compared_with_an_input(tree: exp.Query) -> set[Origin]:
    """Return the columns that are compared with a hidden input, or with such a column in turn."""
    tests, found = list(compared_together(tree)), {_AN_INPUT}
    while more := [x for x in tests if _any_overlap(x, found) and not x <= found]:
        found = found.union(*more)
    return found


def _any_overlap(some: set[Origin], others: set[Origin]) -> bool:
    return any(each.overlaps(other) for each in some for other in others)
