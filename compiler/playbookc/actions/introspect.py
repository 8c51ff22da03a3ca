"""Writes `catalog/schema.sql` from the databases themselves."""

import os
import shutil
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from playbook_compiler.project import Project
from playbook_runtime import open_evidence
from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import write_atomically
from playbookc.engines.inspector import Table
from playbookc.engines.opening import inspector_of
from playbookc.project.services import Services
from playbookc.project.sql_names import create_table, table_sql

HEADING = "-- Written by `playbookc introspect`. Run that again when the tables change.\n"


class SchemaReport(NamedTuple):
    """`kept` is the copy of a schema that someone wrote by hand."""

    path: Path
    tables: list[str]
    status: Literal["written", "current", "drifted"]
    kept: Path | None
    warnings: list[str]


def introspect(services: Services, near: Path, *, check: bool = False) -> SchemaReport:
    """Describe the database and all sources. With `check`, only compare with what is there."""
    if not os.path.exists(near):
        raise PlaybookError(f"{near}: no such file or folder")
    project = Project.near(near)
    top = (project.settings or project.playbook).parent
    path = (project.nearest("catalog") or top / "catalog") / "schema.sql"
    found: dict[str, tuple[Table, str]] = {}  # each with its dialect, by name in small letters
    warnings: list[str] = []
    locations = [services.database, *services.settings.sources.values()]
    for location in dict.fromkeys(filter(None, locations)) or [services.location()]:
        tables, dialect = _tables(services, location, warnings)
        for table in tables:
            first, own = found.setdefault(
                key := f"{table.schema}.{table.name}".lower(), (table, dialect)
            )
            if first is not table:
                warnings.append(f"two tables are called `{table.name}`, and are listed as one")
                found[key] = _merged(first, table), own
    statements = {table_sql(*each): create_table(*each) for each in found.values()}
    if not statements:
        raise PlaybookError("; ".join(["there is no table that can be read", *warnings[:1]]))
    text = "\n".join([HEADING, *statements.values()]).encode()
    old = path.read_bytes().replace(b"\r\n", b"\n") if path.is_file() else None
    if check or old == text:
        status: Literal["current", "drifted"] = "current" if old == text else "drifted"
        return SchemaReport(path, list(statements), status, None, warnings)
    kept = None
    if old and not old.startswith(HEADING.encode()):
        names = (path.with_name(f"schema.sql.old{n or ''}") for n in count())
        kept = Path(shutil.copy(path, next(each for each in names if not each.exists())))
    path.parent.mkdir(exist_ok=True)
    write_atomically(path, text, public=True)
    return SchemaReport(path, list(statements), "written", kept, warnings)


def _tables(services: Services, location: str, warnings: list[str]) -> tuple[list[Table], str]:
    """A file's column keeps the type that it has in the schema, unless it no longer fits."""
    files = services.settings.files
    with open_evidence(location, column_types=services.column_types(), files=files) as store:
        inspector = inspector_of(store)
        tables = inspector.tables()
        if not inspector.faults:
            return tables, store.dialect
    declared = {table.name: dict(table.columns) for table in tables}
    with open_evidence(location, files=files) as store:
        inspector = inspector_of(store)
        fresh = {table.name: table for table in inspector.tables()}
        for table in tables:  # which a schema may have made readable
            fresh[table.name] = _merged(fresh.get(table.name, table), table)
        warnings += inspector.faults
    return [
        table._replace(columns=[(n, declared.get(name, {}).get(n, k)) for n, k in table.columns])
        for name, table in fresh.items()
    ], store.dialect


def _merged(first: Table, second: Table) -> Table:
    """Return the columns of both. One that has two types gets none."""
    columns = {name.lower(): (name, kind) for name, kind in first.columns}
    for name, kind in second.columns:
        spelt, own = columns.setdefault(name.lower(), (name, kind))
        columns[name.lower()] = spelt, own if own.lower() == kind.lower() else ""
    return first._replace(columns=list(columns.values()))
