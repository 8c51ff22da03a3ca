"""Name resolution: finds what each `query.column`, `input.field`, word and function stands for.

Every unknown name is reported here, so later passes need only leave it out. The one exception is
the word in `query.column == WORD`, whose meaning depends on the column's type.
"""

from collections.abc import Iterable

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.definitions import KEYWORDS
from playbook_compiler.checker.functions import FUNCTIONS, accepts
from playbook_compiler.checker.scope import QueryInfo, Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_compiler.source import Place
from playbook_grammar import nodes
from playbook_grammar.nodes import Node, ungroup
from playbook_runtime.errors import closest, shorten
from playbook_runtime.expressions.tree import FORMULA_VARIABLES

Columns = dict[tuple[str, str], ColumnInfo]  # by query, and name in small letters

_OTHER_NAMES = {
    "len": "length", "size": "length", "average": "avg", "mean": "avg", "total": "sum",
    "ifnull": "coalesce", "nvl": "coalesce", "least": "min", "greatest": "max", "iff": "if",
    "exists": "any", "some": "any", "every": "all", "distinct": "count_distinct",
    "lag": "previous", "prev": "previous", "stdev": "stddev", "std": "stddev",
    "stddev_samp": "stddev", "quantile": "percentile", "percentile_cont": "percentile",
    "cidrmatch": "in_network", "cidr": "in_network", "ip_in_range": "in_network",
    "ip_in_ranges": "in_network", "levenshtein": "similarity", "fuzzymatch": "similarity",
    "ccnorm": "fold", "norm": "fold", "normalize": "fold", "unaccent": "fold", "casefold": "fold",
    "haversine": "distance_km", "distance": "distance_km", "dayofweek": "weekday",
    "concat_ws": "concat", "regexp_extract": "extract", "latest": "last",
    "regexp_count": "count_matches", "earliest": "first", "path": "url_path",
    "host": "domain", "hostname": "domain", "cardinality": "length", "array_length": "length",
}  # fmt: skip


def resolve_names(scope: Scope, sites: Iterable[Site]) -> Columns:
    """Report unknown names. Return the columns that no SQL declares, but that these use."""
    used: Columns = {}
    for site in sites:
        # In a call that makes no sense, a lone word may be anything, like the `day` of `date(day)`.
        stack: list[tuple[Node, bool]] = [(site.tree, True)]
        while stack:
            node, words_matter = stack.pop()
            inside = nodes.children(node)
            if type(node) is nodes.Field:
                if (column := _field(scope, site, node)) and column.place is None:
                    used.setdefault((node.owner, node.name.lower()), column)
            elif type(node) is nodes.Name:
                if words_matter and not is_known(scope, node.name):
                    unknown_name(scope, site, node)
            elif type(node) is nodes.Comparison and is_bare_word(node, scope):
                inside = (node.left,)
            elif type(node) is nodes.Call:
                if node.function not in FUNCTIONS:
                    _unknown_function(scope, site, node)
                words_matter &= accepts(node.function, len(inside))
                inside = _values_of(scope, site, node) if words_matter else inside
            stack += [(child, words_matter) for child in reversed(inside)]
    return used


def time_columns(scope: Scope) -> Columns:
    """Return the columns that `time` headers name, if anything asks for rows in order."""
    headers = {q.id: q.time_header for q in scope.queries.values() if q.time_header}
    inside = (node for site in scope.sites for node in nodes.descendants(site.tree))
    if not headers or not any(map(_asks_for_order, inside)):
        return {}
    found = {}
    for query, name in headers.items():
        is_open = not scope.queries[query].all_columns_known and name.isidentifier()
        if column := scope.column(query, name) or (ColumnInfo(name) if is_open else None):
            found[query, name.lower()] = column
    return found


def _asks_for_order(node: Node) -> bool:
    if isinstance(node, nodes.Clause):
        return node.word != "per"
    is_call = isinstance(node, nodes.Call) and node.function in ("previous", "first", "last")
    return is_call or isinstance(node, nodes.Within)


def is_known(scope: Scope, word: str) -> bool:
    """Say whether a lone word stands for a value."""
    return word in scope.definitions or word.lower() == "now" or word in FORMULA_VARIABLES


def query_named(scope: Scope, site: Site, node: Node) -> str | None:
    """Return the query that a node names, as in `count(logins)`."""
    # By its text, because an id such as `7d` or `null` parses as a literal.
    text = site.text(node) if isinstance(node, nodes.Name | nodes.Literal) else ""
    return text if text in scope.queries else None


def is_bare_word(node: nodes.Comparison, scope: Scope) -> bool:
    """Say whether `node` has the one form, `query.column == WORD`, in which Coop reads text."""
    return (
        node.op in ("==", "!=")
        and isinstance(node.left, nodes.Field)
        and node.left.owner != "input"
        and isinstance(node.right, nodes.Name)
        and node.right.name not in scope.definitions
        and node.right.name.lower() != "now"
    )


def _values_of(scope: Scope, site: Site, call: nodes.Call) -> tuple[Node, ...]:
    """Return the parts of a call, other than any that stands for a whole query."""
    subject, condition, duration = nodes.split_filters(ungroup(call.arguments[0]))
    if call.function in ("any", "all", "none") and query_named(scope, site, subject):
        return ()
    if call.function == "sequence":
        parts = [each.value if isinstance(each, nodes.Clause) else each for each in call.arguments]
        return tuple(each for each in parts if not query_named(scope, site, ungroup(each)))
    if call.function != "count":
        return call.arguments
    where = filter(None, (condition, duration))
    if query_named(scope, site, subject):
        return tuple(where)
    if isinstance(subject, nodes.Name) and _could_be_query(scope, subject.name):
        unknown_query(scope, subject.name, site.place(subject.span))
        return tuple(where)
    return call.arguments


def _could_be_query(scope: Scope, name: str) -> bool:
    is_column = any(name.lower() in query.columns for query in scope.queries.values())
    return name in scope.unlisted or not (is_column or name in scope.definitions)


def _field(scope: Scope, site: Site, node: nodes.Field) -> ColumnInfo | None:
    if node.owner == "input":
        if (field := scope.inputs.get(node.name)) and field.fields:
            message = f"`{node.name}` is a list of objects, which reads like a query"
            help = (
                f"write `count({node.name})`, or a field like `{node.name}.{field.fields[0].name}`"
            )
            scope.report.add("type-mismatch", site.place(node.span), message, help)
        if node.name not in scope.inputs and scope.knows_all_inputs:
            place, message = site.place(node.name_span), f"there is no input {shorten(node.name)}"
            scope.report.unknown("unknown-input", place, message, node.name, scope.inputs, "inputs")
        return None
    query = scope.queries.get(node.owner)
    if query is None:
        unknown_query(scope, node.owner, site.place(node.owner_span))
    if query is None or query.broken:
        return None
    column = query.columns.get(node.name.lower())
    if column is not None and (column.place is not None or not query.checked):
        return column
    return find_column(scope, query, node.name, site.place(node.name_span))


def unknown_query(scope: Scope, name: str, place: Place) -> None:
    """Report a query that the playbook does not list."""
    if not scope.knows_all_queries:
        return
    if (field := scope.inputs.get(name)) and field.type in ("string[]", "integer[]"):
        message = f"`{name}` is a list of values, and only a list of objects reads like a query"
        help = f"write `length(input.{name})`, or `input.{name} contains ...`"
        scope.report.add("unknown-query", place, message, help)
    elif name in scope.histories:
        message = f"`{name}` is a history in the catalog, but this playbook has none of that name"
        entry = f"{name}: {{of: {name}@{scope.histories[name][-1]}, same: COLUMN, within: 30d}}"
        scope.report.add("query-not-allowed", place, message, f"under `history`, add `{entry}`")
    elif name in scope.unlisted:
        message = f"this playbook does not list the query `{name}`"
        help = f"add `{name}@{scope.unlisted[name][-1]}` to `baseline_catalog_refs`"
        scope.report.add("query-not-allowed", place, message, help)
    else:
        choices = [*scope.queries, "input"] if closest(name, ["input"]) else list(scope.queries)
        message = f"there is no query {shorten(name)}"
        scope.report.unknown("unknown-query", place, message, name, choices, "queries")


def find_column(scope: Scope, query: QueryInfo, name: str, place: Place) -> ColumnInfo | None:
    """Return a query's column, or report that it has none of that name.

    Where the columns are not all known, to use one is to declare it.
    """
    column = query.columns.get(name.lower(), None if query.all_columns_known else ColumnInfo(name))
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


def unknown_name(scope: Scope, site: Site, node: nodes.Name) -> None:
    """Report a word that stands for nothing, with the likeliest thing that was meant."""
    name, error = node.name, scope.report.add
    place = site.place(node.span)
    if name in scope.queries:
        column = next((each.name for each in scope.queries[name].columns.values()), "column")
        help = f"name a column, like `{name}.{column}`, or count its rows with `count({name})`"
        return error("unknown-name", place, f"`{name}` is a query, not a value", help)
    if not scope.knows_all_definitions:
        return None
    if name in KEYWORDS:
        help = f"add one; if you mean the word itself, write `'{name}'`"
        return error("syntax", place, f"a value is missing before `{name}`", help)
    if name[0].isdigit():
        help = "durations are written like `90s`, `15m`, `24h` or `7d`; text needs quotes"
        return error("syntax", place, f"{shorten(name)} is not a number or a duration", help)
    spellings = {word: word for word in ("now", "true", "false", "null", *FORMULA_VARIABLES)}
    spellings |= {"yes": "true", "no": "false", "none": "null", "empty": "null", "today": "now"}
    for query in reversed([*scope.queries.values()]):
        spellings |= {each.name: f"{query.id}.{each.name}" for each in query.columns.values()}
    spellings |= {each: f"input.{each}" for each in scope.inputs if each not in scope.queries}
    spellings |= {each: each for each in scope.definitions}
    message = f"nothing is called {shorten(name)}"
    if near := closest(name, spellings, 0.7):
        meant = spellings[near]
        return error("unknown-name", place, message, f"did you mean `{meant}`?", Fix(meant))
    help = f"if it is text, put it in quotes: `'{name[:40]}'`; otherwise add it to `definitions`"
    return error("unknown-name", place, message, help)


def _unknown_function(scope: Scope, site: Site, node: nodes.Call) -> None:
    function, place = node.function, site.place(node.name_span)
    message, report = f"there is no function {shorten(function)}", scope.report
    if function == "now":
        report.add(
            "unknown-function", site.place(node.span), message, "write `now`", Fix("now", True)
        )
    elif function == "no":  # a step in brackets, as in `sequence(no (a or b) then c)`
        help = "write it like `sequence(A then no B within 1h)`; for no row at all, use `none`"
        report.add("syntax", place, "`no` can only stand after `then`", help)
    elif function in ("contains", "starts_with", "ends_with", "matches"):
        help = f"it goes between two values, like `text {function} 'x'`"
        report.add("unknown-function", place, message, help)
    elif (meant := _OTHER_NAMES.get(function)) or (meant := closest(function, FUNCTIONS, 0.75)):
        report.add("unknown-function", place, message, f"did you mean `{meant}`?", Fix(meant))
    else:
        has_sql = any(query.origin == "catalog" for query in scope.queries.values())
        way = "work it out in the query's SQL" if has_sql else "send it as an input"
        help = f"{way}, or use one of these: {', '.join(FUNCTIONS)}"
        report.add("unknown-function", place, message, help)
