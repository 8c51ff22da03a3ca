"""Resolves `query.column`, `input.field` and lone words."""

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.context import Context, build
from playbook_compiler.checker.definitions import KEYWORDS
from playbook_compiler.checker.scope import ERROR, Items, QueryInfo, Scope
from playbook_compiler.diagnostics import Fix
from playbook_compiler.source import Place
from playbook_grammar import nodes
from playbook_runtime.errors import closest, shorten
from playbook_runtime.expressions.tree import FORMULA_VARIABLES, Expr


def check_field(context: Context, node: nodes.Field) -> Expr:
    """Return the column or input. A date becomes its midnight, so that times are all alike."""
    scope, site = context.scope, context.site
    if node.owner == "input":
        if node.name not in scope.inputs and scope.knows_all_inputs:
            place, message = site.place(node.name_span), f"there is no input {shorten(node.name)}"
            scope.report.unknown("unknown-input", place, message, node.name, scope.inputs, "inputs")
        if (field := scope.inputs.get(node.name)) is None:
            return ERROR
        leaf = Expr("input", field.type, value=field.name)
    else:
        query = scope.queries.get(node.owner)
        if query is None:
            unknown_query(scope, node.owner, site.place(node.owner_span))
        if query is None or query.broken:
            return ERROR
        column = query.columns.get(node.name.lower())
        if column is None or (column.place is None and query.checked):
            column = find_column(scope, query, node.name, site.place(node.name_span))
        if column is None:
            return ERROR
        leaf = Expr("column", column.type, value=(query.id, column.name))
    return build("midnight", leaf) if leaf.type == "date" else leaf


def unknown_query(scope: Scope, name: str, place: Place) -> None:
    """Report a query that the playbook does not list."""
    if not scope.knows_all_queries:
        return
    if name in scope.unlisted:
        message = f"this playbook does not list the query `{name}`"
        help = f"add `{name}@{scope.unlisted[name][-1]}` to `baseline_catalog_refs`"
        scope.report.add("query-not-allowed", place, message, help)
    else:
        choices = [*scope.queries, "input"] if closest(name, ["input"]) else list(scope.queries)
        message = f"there is no query {shorten(name)}"
        scope.report.unknown("unknown-query", place, message, name, choices, "queries")


def find_column(scope: Scope, query: QueryInfo, name: str, place: Place) -> ColumnInfo | None:
    """Return a query's column, or report that it has none of that name."""
    column = query.column(name)
    if column is None:
        message = f"`{query.id}` has no column {shorten(name)}"
        choices = [each.name for each in query.columns.values()]
        scope.report.unknown("unknown-column", place, message, name, choices, "columns")
    elif column.place is None and query.checked:
        message = f"`{query.id}` selects `*`, so its column {shorten(name)} cannot be checked"
        help = (
            "name the columns in its SELECT or its `-- columns:` header, or add catalog/schema.sql"
        )
        scope.report.add("unchecked-column", place, message, help)
    return column


def check_name(context: Context, node: nodes.Name) -> Expr | Items:
    """Return what a lone word stands for."""
    scope, name = context.scope, node.name
    if name in scope.definitions:
        return scope.definitions[name].value
    if name.lower() == "now":
        return Expr("now", "datetime")
    if name in FORMULA_VARIABLES:
        scope.has_variables = True
        return Expr("variable", "float", value=name)
    return unknown_name(context, node)


def unknown_name(context: Context, node: nodes.Name) -> Expr:
    """Report a word that stands for nothing, with the likeliest thing that was meant."""
    scope, name = context.scope, node.name
    if name in scope.queries:
        column = next((each.name for each in scope.queries[name].columns.values()), "column")
        help = f"name a column, like `{name}.{column}`, or count its rows with `count({name})`"
        return context.error("unknown-name", node, f"`{name}` is a query, not a value", help)
    if not scope.knows_all_definitions:
        return ERROR
    if name in KEYWORDS:
        help = f"add one; if you mean the word itself, write `'{name}'`"
        return context.error("syntax", node, f"a value is missing before `{name}`", help)
    if name[0].isdigit():
        help = "durations are written like `90s`, `15m`, `24h` or `7d`; text needs quotes"
        return context.error("syntax", node, f"{shorten(name)} is not a number or a duration", help)
    spellings = {word: word for word in ("now", "true", "false", "null", *FORMULA_VARIABLES)}
    spellings |= {"yes": "true", "no": "false", "none": "null", "empty": "null", "today": "now"}
    for query in reversed(scope.queries.values()):
        spellings |= {each.name: f"{query.id}.{each.name}" for each in query.columns.values()}
    spellings |= {each: f"input.{each}" for each in scope.inputs}
    spellings |= {each: each for each in scope.definitions}
    message = f"nothing is called {shorten(name)}"
    if near := closest(name, spellings, 0.7):
        meant = spellings[near]
        return context.error("unknown-name", node, message, f"did you mean `{meant}`?", Fix(meant))
    help = f"if it is text, put it in quotes: `'{name[:40]}'`; otherwise add it to `definitions`"
    return context.error("unknown-name", node, message, help)


def check_bare_word(context: Context, column: Expr, node: nodes.Name) -> Expr:
    """Read the word in `query.column == WORD` as text, as Coop does, unless it may be a slip."""
    scope, word = context.scope, node.name
    if column is ERROR:
        return ERROR
    if column.type != "string":
        return context.value(node)
    if word in KEYWORDS or closest(word, [*scope.definitions, *scope.inputs], 0.75):
        return unknown_name(context, node)
    others = {"none": "null", "nil": "null", "empty": "null"}
    for query in reversed(scope.queries.values()):
        others |= {name: f"{query.id}.{each.name}" for name, each in query.columns.items()}
    help, other = f"write `'{word[:40]}'`", others.get(word.lower())
    fix = Fix(context.site.scalar.escape(f"'{word}'"), safe=other is None)
    message = f"{shorten(word)} has no quotes, and is read as text"
    context.error(
        "bare-word",
        node,
        message,
        f"did you mean `{other}`? If not, {help}" if other else help,
        fix,
    )
    return Expr("const", "string", value=word)
