"""The queries that one playbook can see."""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from sqlglot import exp

from playbook_compiler.catalog.columns import outputs_of, returns_one_row, shape_of
from playbook_compiler.catalog.headers import Entry, read_entries
from playbook_compiler.catalog.lock import digest_of, read_lock
from playbook_compiler.catalog.not_in import nullable_exclusions
from playbook_compiler.catalog.schema import NO_SCHEMA, tables_in
from playbook_compiler.catalog.schema_checks import unknown_columns, unknown_tables
from playbook_compiler.catalog.schema_reader import parse_schema
from playbook_compiler.catalog.schema_values import Values
from playbook_compiler.catalog.statement import Statement, StatementError, parse_statement, span_of
from playbook_compiler.catalog.unparsed import accept_unparsed
from playbook_compiler.diagnostics import Fix, Report
from playbook_compiler.project import Project
from playbook_compiler.source import Files, Place
from playbook_runtime.errors import shorten
from playbook_runtime.values import Type


@dataclass(frozen=True)
class ColumnInfo:
    """A column. If its type is `any`, inference may give it one from how it is used."""

    name: str
    type: Type = "any"
    place: Place | None = None
    may_be_boolean: bool = False
    values: Values = ()  # all that the header or `schema.sql` allows, if either lists them
    typed_by_use: bool = False
    list_type: Type | None = None  # of an array in `schema.sql`, once the playbook reads it


@dataclass
class CatalogQuery:
    """A query whose SQL is sound."""

    statement: Statement
    dialect: str | None
    columns: dict[str, ColumnInfo]  # by name in small letters
    all_columns_known: bool
    one_row: bool


class Catalog:
    """Reads every header at once, and a query's SQL only when it is asked for."""

    def __init__(self, project: Project, files: Files, dialect: str | None, report: Report) -> None:
        self._project = project
        self._report = report
        self._dialect = dialect
        self._schema = NO_SCHEMA
        self._locked = read_lock(project.lock, files, report)
        self.entries: dict[str, dict[str, Entry]] = {}  # by id, then version
        self.digests: dict[str, str] = {}  # of the entries that have been checked
        self._unnamed: set[str] = set()
        folder = project.nearest("catalog")
        paths = files.under(folder, ".sql") if folder else []
        paths += [project.own_catalog] if files.exists(project.own_catalog) else []
        self.is_empty = True
        for path in paths:
            if path.parent == folder and path.name.lower() == "schema.sql":
                self._read_schema(path, files)
            else:
                self.is_empty = False
                self._read_entries(path, files)

    def may_hide(self, catalog_id: str) -> bool:
        """Say whether a fault already reported may be why this query cannot be found."""
        own = self._project.own_catalog.stem
        versions = self.entries.get(catalog_id, {}).values()
        return bool({catalog_id, own} & self._unnamed) or any(entry.broken for entry in versions)

    def check_lock(self, entry: Entry) -> None:
        """Report an entry that was edited after its version was built."""
        key, path = f"{entry.id}@{entry.version}", entry.place.source.path
        home = path if path == self._project.own_catalog else self._project.nearest("catalog")
        # One lock may serve several catalogs, so a key says where its query lives.
        assert home is not None
        where = Path(os.path.relpath(home, self._project.lock.parent)).as_posix()
        key = key if where == "catalog" else f"{where}:{key}"
        self.digests[key] = digest_of(entry)
        # To release 0.1.0 `time` and `source` were only notes, so its lock files leave them out.
        if self._locked.get(key) not in (
            None,
            self.digests[key],
            digest_of(entry, as_first_release=True),
        ):
            help = (
                "give the changed query a new version, or undo the change; if this version was "
                "never released, delete its line from playbookc.lock"
            )
            message = f"`{entry.id}@{entry.version}` has changed since it was built"
            self._report.add("version-reused", entry.place, message, help)

    def analyse(self, entry: Entry) -> CatalogQuery | None:
        """Check an entry's SQL. None means that a fault has been reported."""
        dialect = entry.dialect or self._dialect
        statement = self._parse(entry, dialect)
        if statement is None:
            return None
        self._check_names(entry.sql, statement)
        self._check_exclusions(entry.sql, statement)
        outputs, all_known = outputs_of(statement, self._schema)
        columns: dict[str, ColumnInfo] = {}
        for output in outputs:
            place = within(entry.sql, output.span)
            if output.name.lower() in columns:
                message = f"this query returns two columns called {shorten(output.name)}"
                self._report.add("duplicate-id", place, message, "rename one with `AS`")
            info = ColumnInfo(output.name, output.type, place, output.may_be_boolean, output.values)
            columns[output.name.lower()] = replace(info, list_type=output.list_type)
        for place, kind, values in entry.columns:
            selected = columns.get(place.text.lower())
            if selected is None and all_known:
                message = f"the query selects no column called {shorten(place.text)}"
                names = [output.name for output in outputs]
                self._report.unknown("catalog-header", place, message, place.text, names, "columns")
            name = selected.name if selected else place.text
            if selected and not values:
                values = tuple(map(str, selected.values)) if kind == "string" else selected.values
            at = selected.place if selected else place
            columns[name.lower()] = ColumnInfo(name, kind, at, values=values)
        known = all_known or bool(entry.columns)
        time = entry.time
        if (
            time
            and known
            and not entry.is_history
            and re.fullmatch(r"\w+", time.text)
            and time.text.lower() not in columns
        ):
            message = f"the query has no column {shorten(time.text)}, so this line has no effect"
            names = [each.name for each in columns.values()]
            self._report.unknown("ignored-header", time, message, time.text, names, "columns")
        one_row = returns_one_row(statement.tree) if entry.one_row is None else entry.one_row
        return CatalogQuery(statement, dialect, columns, known, one_row)

    def _parse(self, entry: Entry, dialect: str | None) -> Statement | None:
        try:
            try:
                return parse_statement(entry.sql.text, dialect)
            except StatementError as error:
                statement = accept_unparsed(entry.sql.text, dialect, error, bool(entry.columns))
                message = f"{error}, so only the database can check this query"
                help = (
                    "look for a slip here or just before; if it is right, end this line with "
                    "`-- playbookc: ignore unchecked-sql`"
                )
                self._report.add("unchecked-sql", within(entry.sql, error.span), message, help)
                return statement
        except StatementError as error:
            self._report.add(error.code, within(entry.sql, error.span), str(error), error.help)
            return None

    def _check_names(self, sql: Place, statement: Statement) -> None:
        tree, schema = statement.tree, self._schema
        for node, message, meant in unknown_tables(tree, schema):
            place = within(sql, span_of(node))
            help = f"did you mean {shorten(meant)}?" if meant else "a `DROP` there removes it"
            fix = Fix(place.text.replace(node.name, meant)) if meant else None
            self._report.add("unknown-table", place, message, help, fix)
        for column, choices in unknown_columns(tree, partial(shape_of, schema)):
            message = f"schema.sql has no column {shorten(column.name)} in this query's tables"
            place = within(sql, span_of(column.this))
            self._report.unknown("unknown-column", place, message, column.name, choices, "columns")
        for table, name in tables_in(tree):
            shape_of(schema, name)
            if any(each.unreadable for each in schema.find(name)):
                message = f"the query that defines {shorten(table.name)} cannot be read"
                help = "its columns go unchecked; in schema.sql, write it as a `CREATE TABLE`"
                self._report.add("unreadable-table", within(sql, span_of(table)), message, help)

    def _check_exclusions(self, sql: Place, statement: Statement) -> None:
        for value in nullable_exclusions(statement.tree, self._schema):
            name = value.unalias().sql(statement.dialect)
            message = f"if {shorten(name)} is null in any row, this `NOT IN` is never true"
            help = f"add {shorten(f'WHERE {name} IS NOT NULL', 120)} to it, or use `NOT EXISTS`"
            if not isinstance(value.parent, exp.Select):
                message = "with a null in its list, this `NOT IN` is never true"
                help = "take the null out; `NOT IN` leaves out rows with a null anyway"
                value = value.parent or value
            elif value.find(exp.Placeholder):  # the tree does not have its name
                message = "if this value is null in any row, this `NOT IN` is never true"
                help = "test it with `IS NOT NULL` in the subquery, or use `NOT EXISTS`"
            span = span_of(value.find(exp.Identifier) or value)
            self._report.add("not-in-null", within(sql, span), message, help)

    def _read_schema(self, path: Path, files: Files) -> None:
        if (source := self._report.read(files, path)) is not None:
            self._schema = parse_schema(source.text, self._dialect)
            for start, message in self._schema.faults:
                line = re.split(r"[\r\n]", source.text[start : start + 200])[0].rstrip()
                help = "mend or remove this statement; until then its columns go unchecked"
                place = Place(source, start, start + len(line))
                self._report.add("unreadable-table", place, message, help)

    def _read_entries(self, path: Path, files: Files) -> None:
        source = self._report.read(files, path)
        if source is None:
            self._unnamed.add(path.stem)
            return
        for entry in read_entries(source, self._report):
            if entry.broken:
                self._unnamed.update((path.stem, entry.id.lower()))
            inner = re.findall(r"(?im)^--\s*catalog_id\s*:\s*(\w+)", entry.sql.text)
            if inner and self.analyse(entry) is None:  # two queries with no `;` between them
                self._unnamed.update(inner)
            if not entry.id:
                continue
            first = self.entries.setdefault(entry.id, {}).setdefault(entry.version, entry)
            if first is not entry:
                help = f"it is also in {first.place.source.path}; change the id or version of one"
                message = f"the catalog has `{entry.id}@{entry.version}` twice"
                self._report.add("duplicate-id", entry.place, message, help)


def within(sql: Place, span: tuple[int, int] | None) -> Place:
    """Return the place in its file of a range of a query's SQL, or else of the SQL's start."""
    start, end = span or (0, 1)
    return Place(sql.source, sql.start + start, sql.start + end)
