"""Resolves `never_store`, the columns that are kept out of the audit trail."""

from playbook_compiler.catalog.origins import WHOLE_ROW, Origin, origins_of
from playbook_compiler.checker.names import find_column, unknown_query
from playbook_compiler.checker.scope import QueryInfo, Scope
from playbook_compiler.documents.validation import Validated
from playbook_compiler.playbook import Playbook
from playbook_runtime.errors import shorten


def resolve_never_store(document: Validated[Playbook], scope: Scope) -> dict[str, set[str]]:
    """Return the names of those columns, and of all others that may carry them, by query."""
    found: dict[str, set[str]] = {}
    for index, text in enumerate(document.value.never_store):
        if not document.is_sound("never_store", index):
            continue
        place = document.root.at("never_store", index).place
        query_id, dot, name = text.partition(".")
        if query_id == "input":
            if name not in scope.inputs and scope.knows_all_inputs:
                message = f"there is no input {shorten(name)}"
                scope.report.unknown("unknown-input", place, message, name, scope.inputs, "inputs")
            elif (field := scope.inputs.get(name)) and field.fields:
                found.setdefault(name, set()).update(each.name for each in field.fields)
        elif not (dot and name):
            help = "write it as QUERY.COLUMN, like `account.email`"
            scope.report.add("invalid-value", place, "this does not name a column", help)
        elif (query := scope.queries.get(query_id)) is None:
            unknown_query(scope, query_id, place)
        elif not query.broken and (column := find_column(scope, query, name, place)):
            found.setdefault(query.id, set()).add(column.name)
    if found:
        _add_twins(found, scope)
    return found


def _add_twins(found: dict[str, set[str]], scope: Scope) -> None:
    hidden = {
        origin
        for query_id, names in found.items()
        for name in names
        for origin in _origins(scope.queries[query_id], name)
    }
    behind_a_star = {origin.column for origin in hidden} - {WHOLE_ROW}
    for query in scope.queries.values():
        names = {column.name for column in query.columns.values()}
        if not query.all_columns_known:
            names |= behind_a_star - query.columns.keys()
        for name in names:
            if any(each.overlaps(other) for each in _origins(query, name) for other in hidden):
                found.setdefault(query.id, set()).add(name)


def _origins(query: QueryInfo, name: str) -> set[Origin]:
    return set() if query.checked is None else origins_of(query.checked.statement.tree, name)
