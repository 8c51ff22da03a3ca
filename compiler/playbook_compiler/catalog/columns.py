"""Works out what a query returns: its columns' names and types, and whether it has one row."""

import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import lru_cache, partial

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import build_scope
from sqlglot.schema import MappingSchema

from playbook_compiler.catalog.schema import Column, Name, Schema, Shape, Table, merged, tables_in
from playbook_compiler.catalog.schema_values import Values, values_of
from playbook_compiler.catalog.statement import Statement, span_of
from playbook_compiler.dialect_names import SCHEMA_GUESSES
from playbook_runtime.values import Type

_SQLGLOT_FAULTS = (SqlglotError, RecursionError, ValueError, LookupError, AttributeError, TypeError)
_SPELLINGS: dict[Type, str] = {
    "any": "", "boolean": "boolean", "integer": "bigint", "number": "double", "string": "text",
    "date": "date", "datetime": "timestamp", "string[]": "text[]", "integer[]": "bigint[]",
}  # fmt: skip
_ID = re.compile(r"(?i:(?:^|_)(?:id|rowid|seq|sequence))$|[a-z]Id$")
_VIEW_LOCK = threading.RLock()  # a schema is cached, so threads share its views


@dataclass(frozen=True)
class Output:
    """A named item of the select list."""

    name: str
    type: Type
    span: tuple[int, int] | None
    may_be_boolean: bool = False  # an integer, which is how some engines return a boolean
    values: Values = ()  # all that `schema.sql` allows, if it lists them
    list_type: Type | None = None  # of an array column, whose `type` is `any`


@lru_cache(maxsize=1024)
def outputs_of(statement: Statement, schema: Schema) -> tuple[tuple[Output, ...], bool]:
    """Return the named columns, and whether they are all of them (a `*` may hide more)."""
    outputs, all_known = _outputs(statement.tree, statement.dialect, partial(shape_of, schema))
    return tuple(outputs), all_known


def shape_of(schema: Schema, name: Name) -> Shape | None:
    """Return what the schema says of the table or view that a query calls `name`."""
    return _shape(schema, schema.find(name))


def work_out_view(view: Table, schema: Schema) -> None:
    """Give a view the columns of its query, unless it has them."""
    with _VIEW_LOCK:
        sql, view.query = view.query, None
        if sql is None:
            return
        view.complete = False  # which is what a view that reads itself sees
        tree, dialect = _parse_view(sql, schema.dialect)
        if tree is None:
            view.unreadable = True
            return
        names = list(view.columns)
        for item, name in zip(() if tree.is_star else tree.selects, names, strict=False):
            item.replace(exp.alias_(item.unalias(), name, quoted=True))

        def shapes(name: Name) -> Shape | None:
            tables = schema.tables.find(name, view.path)
            # Some engines fix the columns of `*` when the view is made, and others do not.
            is_stale = tree.is_star and any(t.changed_at > view.made_by.start for t in tables)
            return None if is_stale else _shape(schema, tables)

        outputs, all_known = _outputs(tree, dialect, shapes)
        all_known &= all(_name(item) or item.is_star for item in tree.selects)
        columns = {each.name.lower(): _as_column(each) for each in outputs}
        if names and tree.is_star:
            in_order = all_known and len(tree.selects) == 1 and len(names) == len(columns)
            columns = dict(zip(names, columns.values(), strict=True)) if in_order else view.columns
            all_known = in_order
        view.columns, view.complete = columns, all_known


def _shape(schema: Schema, tables: list[Table]) -> Shape | None:
    for table in tables:
        work_out_view(table, schema)
    return merged([schema.shape(table) for table in tables])


def _parse_view(sql: str, dialect: str | None) -> tuple[exp.Query | None, str]:
    for guess in SCHEMA_GUESSES if dialect is None else (dialect, *SCHEMA_GUESSES):
        try:
            tree = parse_one(sql, read=guess).unnest()
        except _SQLGLOT_FAULTS:
            continue
        if isinstance(tree, exp.Query):
            return tree, guess
    return None, ""


def _as_column(output: Output) -> Column:
    is_vague = output.type == "number" and output.may_be_boolean
    return Column("" if is_vague else _SPELLINGS[output.list_type or output.type], output.values)


def _outputs(
    tree: exp.Query, dialect: str, shapes: Callable[[Name], Shape | None]
) -> tuple[list[Output], bool]:
    written = [item for item in tree.selects if _name(item)]
    typed, used = _annotate(tree, dialect, shapes)
    items = {_name(item).lower(): item for item in typed.selects if _name(item)}
    named = [(_name(item), span_of(item.args.get("alias") or item.this)) for item in written]
    spelt = {name.lower() for name, _ in named}
    if tree.is_star:
        named += [(name, None) for name in items if name not in spelt and name[:5] != "_col_"]
    outputs = []
    lists = {key: shape.values for key, shape in used.items() if any(shape.values.values())}
    scope = build_scope(typed) if lists and isinstance(typed, exp.Select) else None
    for name, span in named:
        item = items.get(name.lower())
        kind, may_be_boolean = _type_of(item, typed)
        values = values_of(item, scope, lists) if item and scope else ()
        outputs.append(Output(name, kind, span, may_be_boolean, values, _list_type(item, typed)))
    return outputs, not typed.is_star and not typed.find(exp.Columns)


def row_limit(tree: exp.Query) -> int | None:
    """Return the most rows that a query's LIMIT lets through, if it fixes a number."""
    limit = tree.args.get("limit")
    if limit is None or limit.expressions:  # ClickHouse's LIMIT 1 BY
        return None
    count = limit.args.get("expression") or limit.args.get("count")
    options = limit.args.get("limit_options")
    inexact = options and (options.args.get("percent") or options.args.get("with_ties"))
    is_number = isinstance(count, exp.Literal) and re.fullmatch("[0-9]{1,18}", count.name)
    return int(count.name) if is_number and not inexact else None


def breaks_ties(tree: exp.Query, times: Collection[str]) -> bool:
    """Say whether an ORDER BY puts the rows of one moment in the order of a rising id.

    Any other key, such as a kind, sorts them but does not say which came first.
    """
    for key in order.expressions if (order := tree.args.get("order")) else []:
        column = key.this
        if column.is_int and 0 < int(column.name) <= len(tree.selects):
            column = tree.selects[int(column.name) - 1].unalias()
        names = {column.name, *[x.alias for x in tree.selects if column in x.find_all(exp.Column)]}
        if not any(name.lower() in times for name in names):
            is_an_id = isinstance(column, exp.Column) and _ID.search(column.name) is not None
            return is_an_id and not key.args.get("desc")
    return False


def returns_one_row(tree: exp.Query) -> bool:
    """Say whether a query can return at most one row."""
    if row_limit(tree) == 1:
        return True
    if not isinstance(tree, exp.Select) or tree.args.get("group"):
        return False
    if any(item.find(exp.UDTF, exp.Explode, exp.ExplodingGenerateSeries) for item in tree.selects):
        return False
    return not tree.args.get("from_") or any(
        call.find_ancestor(exp.Window, exp.Select) is tree
        and not (isinstance(call, exp.Min | exp.Max) and call.expressions)
        for item in tree.selects
        for call in item.find_all(exp.AggFunc)
    )


def _name(item: exp.Expr) -> str:
    """Engines name other items as they please, so only columns and aliases can be relied on."""
    inner = item
    while isinstance(inner, exp.Cast):
        inner = inner.this
    named = isinstance(item, exp.Alias) or (isinstance(inner, exp.Column) and not inner.is_star)
    return item.output_name if named else ""


def _annotate(
    written: exp.Query, dialect: str, shapes: Callable[[Name], Shape | None]
) -> tuple[exp.Query, dict[str, Shape]]:
    """Return the tree with types, and its tables by the names that they have in it."""
    tree = written.copy()
    for identifier in tree.find_all(exp.Identifier):
        identifier.set("this", identifier.name.lower())
        identifier.set("quoted", False)
    has_star = any(select.is_star for select in tree.find_all(exp.Select))
    used: dict[str, Shape] = {}
    for table, name in list(tables_in(tree)):
        shape = shapes(name)
        if shape and shape.kinds and (shape.complete or not has_star):
            # Tables of one name in two schemas must not meet.
            used[key := f"pb_table_{len(used)}"] = shape
            if not table.alias:
                table.set("alias", exp.TableAlias(this=table.this))
            table.set("this", exp.to_identifier(key))
    aliases = {table.alias_or_name for table in tree.find_all(exp.Table)}
    for node in tree.find_all(exp.Table, exp.Column):
        if isinstance(node, exp.Table) or node.text("table") in aliases:
            node.set("db", None)
            node.set("catalog", None)
    tables = MappingSchema(
        {key: dict(shape.kinds) for key, shape in used.items()},
        visible={key: shape.kinds.keys() - shape.hidden for key, shape in used.items()},
        normalize=False,
    )
    try:
        tree = qualify(tree, schema=tables, validate_qualify_columns=False, quote_identifiers=False)
        return annotate_types(tree, schema=tables, dialect=dialect), used
    except _SQLGLOT_FAULTS:
        return written, {}  # types then come from the header, or from how rules use them


def _list_type(item: exp.Expr | None, tree: exp.Query) -> Type | None:
    if item is None or item.type is None or not isinstance(tree, exp.Select):
        return None
    if not isinstance(item.unalias(), exp.Column) or not item.is_type("array"):
        return None
    for inner in item.type.expressions:
        if inner.is_type(*exp.DataType.TEXT_TYPES, "uuid"):
            return "string[]"
        if inner.is_type(*exp.DataType.INTEGER_TYPES):
            return "integer[]"
    return None


def _type_of(item: exp.Expr | None, tree: exp.Query) -> tuple[Type, bool]:
    # A union's first branch does not speak for the others.
    if item is None or item.type is None or not isinstance(tree, exp.Select):
        return "any", False
    value = item.unalias()
    # sqlglot is only sure of integers and dates that are counted, cast or stored as such.
    stored = isinstance(value, exp.Column) and not tree.find(exp.CTE, exp.Subquery)
    sure = stored or isinstance(value, exp.Count | exp.Cast | exp.Date | exp.TsOrDsToDate)
    if item.is_type("boolean"):
        return "boolean", False
    if item.is_type(*exp.DataType.INTEGER_TYPES):
        return "integer" if sure else "number", True
    if item.is_type(*exp.DataType.REAL_TYPES):
        return "number", False
    if item.is_type(*exp.DataType.TEXT_TYPES, "uuid"):
        return "string", False
    if item.is_type(*exp.DataType.TEMPORAL_TYPES) and not item.is_type("time", "timetz"):
        return "date" if sure and item.is_type("date") else "datetime", False
    return "any", False
