"""Works out which tables a playbook's SQL reads, and their columns' types."""

from collections.abc import Iterable
from contextlib import suppress

from sqlglot import exp
from sqlglot.errors import SqlglotError

from playbook_compiler.catalog.columns import shape_of
from playbook_compiler.catalog.schema import Name, Schema, merged, tables_in
from playbook_compiler.catalog.transpile import parse_with_marks
from playbook_compiler.catalog.unparsed import tokens_of
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Node, Scalar, resolve
from playbook_runtime.adapters.databases.drivers import FOR_FILES
from playbook_runtime.errors import closest, shorten
from playbook_runtime.plan import Plan, Sql
from playbook_runtime.values import Type
from playbookc.author.testing.suite import Layout, TableColumn, entries, is_null, items, typed
from playbookc.project.schema_types import family_of

_SQL_TYPES: dict[Type, str] = {
    "boolean": "BOOLEAN", "integer": "BIGINT", "float": "DOUBLE", "number": "DOUBLE",
    "string": "VARCHAR", "date": "DATE", "datetime": "TIMESTAMP", "any": "JSON",
}  # fmt: skip


class Tables:
    """The tables that tests may fill. Those not in schema.sql take their shape from the tests."""

    def __init__(self, plan: Plan, schema: Schema, given: Iterable[Node], report: Report) -> None:
        self.readers: dict[str, set[str]] = {}  # the queries that read each table
        self._mentioned: set[str] = set()
        self._read_as: dict[str, set[Name]] = {}  # the full names that they call it by
        filled = [entry for tables in given for entry in entries(tables)]
        offered = {table.text.lower() for table, _ in filled}
        self.names = sorted(name for name, tables in schema.tables.by_name.items() if tables)
        for query in plan.queries:
            if query.origin == "database":
                self._note(query.id, query.statement, offered.union(self.names))
        served = [query for query in plan.queries if query.needs_evidence]
        self._hints = {c.name.lower(): c.type for query in served for c in query.columns}
        self._hints |= {field.parameter.lower(): field.type for field in plan.inputs}
        self.names = sorted({*self.readers, *self.names})
        cells = self._cells(filled, schema, report)
        self.layout: Layout = {}
        # A dump may have a thousand other tables, which every test would have to create.
        for table in sorted(offered.intersection(self.names).union(self.readers)):
            shapes = [
                shape_of(schema, name) for name in sorted(self._read_as.get(table, {(table,)}))
            ]
            shape = merged([each for each in shapes if each])
            declared, seen = shape.kinds if shape else {}, cells.get(table, {})
            more = [] if shape and shape.complete else list(seen)
            self.layout[table] = {
                name: _declared(declared.get(name)) or self._inferred(name, seen.get(name, []))
                for name in [*declared, *more]
            }
            # The scratch database makes `public.pay` another name for `pay`.
            schemas = {name[0] for name in self._read_as.get(table, ()) if len(name) == 2}
            if len(schemas) == 1 and self.layout[table]:
                self.layout[f"{schemas.pop()}.{table}"] = {}

    def _note(self, query: str, sql: Sql, known: set[str]) -> None:
        try:
            tree = parse_with_marks(sql)[0]
            names = [name for _, name in tables_in(tree) if name[-1]]
            self._mentioned.update(column.name.lower() for column in tree.find_all(exp.Column))
        except SqlglotError:  # then any of its words may be a table or a column
            tokens, _ = tokens_of(" NULL ".join(sql.fragments), sql.dialect)
            words = {token.text.lower() for token in tokens}
            names = [(word,) for word in words & known]
            self._mentioned |= words
        for name in names:
            self.readers.setdefault(name[-1], set()).add(query)
            self._read_as.setdefault(name[-1], set()).add(name)

    def _cells(
        self, filled: Iterable[tuple[Scalar, Node]], schema: Schema, report: Report
    ) -> dict[str, dict[str, list[Node]]]:
        """Gather each column's values from the whole file, so that all tests share one shape."""
        cells: dict[str, dict[str, list[Node]]] = {}
        for table, rows in filled:
            for row in items(rows):
                absent = self._mentioned - {key.text.lower() for key, _ in entries(row)}
                for key, value in entries(row):
                    name, owner = key.text.lower(), table.text.lower()
                    cells.setdefault(owner, {}).setdefault(name, []).append(value)
                    unread = not schema.find((owner,)) and name not in self._mentioned
                    if unread and closest(name, absent, 0.8):
                        message = f"no query reads a column {shorten(key.text)}"
                        report.unknown("unknown-column", key.place, message, key.text, absent, "")
        return cells

    def _inferred(self, name: str, values: list[Node]) -> TableColumn:
        values = [value for value in values if not is_null(value)]
        kind = self._hints.get(name, "any")
        if kind in ("any", "number") or kind not in _SQL_TYPES:
            kind = _type_of(values)
        return TableColumn(kind, _SQL_TYPES[kind])


def _declared(kind: exp.DataType | None) -> TableColumn | None:
    if kind is None or kind.is_type("unknown"):
        return None
    if family_of(kind) == "decimal" and not kind.expressions:
        return TableColumn("float", "DECIMAL(38, 12)")  # DuckDB alone would keep three decimals
    if family := family_of(kind):
        return TableColumn("float" if family == "decimal" else family, kind.sql(FOR_FILES.dialect))
    if kind.is_type("array") and any(e.this is exp.DType.USERDEFINED for e in kind.expressions):
        return TableColumn("any", "VARCHAR[]")
    if kind.is_type("json", "jsonb", "variant", *exp.DataType.NESTED_TYPES):
        return TableColumn("any", kind.sql(FOR_FILES.dialect))
    return TableColumn("string", "VARCHAR")  # an enum, an address or another engine's own type


def _type_of(values: list[Node]) -> Type:
    found = {type(resolve(value.data())) for value in values}
    if found & {dict, list}:
        return "any"
    if found and str not in found:
        return "boolean" if bool in found else "float" if float in found else "integer"
    times: tuple[Type, ...] = ("date", "datetime")
    if values:
        for kind in times:
            with suppress(ValueError):
                for value in values:
                    typed(value, kind)
                return kind
    return "string"
