"""The column types that a project's `schema.sql` gives to tests and to data files."""

from functools import cache
from pathlib import Path

from sqlglot import exp

from playbook_compiler.catalog.schema import NO_SCHEMA, Schema
from playbook_compiler.catalog.schema_reader import parse_schema
from playbook_compiler.project import Project
from playbook_compiler.source import Files, UnreadableError
from playbook_runtime.adapters.files.options import SchemaType
from playbook_runtime.errors import PlaybookError


def read_schema(project: Project, files: Files, dialect: str | None) -> Schema:
    """Return a playbook's schema, or raise PlaybookError."""
    folder = project.nearest("catalog")
    if folder:
        for path in files.under(folder, ".sql"):
            if path.parent == folder and path.name.lower() == "schema.sql":
                try:
                    return parse_schema(files.read(path).text, dialect)
                except UnreadableError as error:
                    raise PlaybookError(f"{path}: {error}") from None
    return NO_SCHEMA


def family_of(kind: exp.DataType) -> SchemaType | None:
    """Return the family of a plain SQL type. JSON, enums and engines' own types have none."""
    families: list[tuple[SchemaType, list[exp.DType | str]]] = [
        ("boolean", ["boolean"]),
        ("integer", [*exp.DataType.INTEGER_TYPES]),
        ("float", [*exp.DataType.FLOAT_TYPES]),
        ("decimal", [*exp.DataType.REAL_TYPES]),
        ("date", ["date"]),
        ("string", [*exp.DataType.TEXT_TYPES, "time", "timetz", "uuid", "interval"]),
        ("datetime", [*exp.DataType.TEMPORAL_TYPES]),
    ]
    return next((name for name, types in families if kind.is_type(*types)), None)


def types_for_files(near: Path, dialect: str | None) -> dict[str, dict[str, SchemaType]]:
    """Return the types of the schema that applies to a playbook, a bundle or a folder of them."""
    project = Project.near(near)
    schema = read_schema(project, Files(), dialect)
    families = cache(lambda column: family_of(schema.kind(column)))  # a dump has few types
    types: dict[str, dict[str, SchemaType]] = {}
    for name in schema.tables.by_name:
        # Views are left out: working out their columns would mean parsing every one.
        tables = [table for table in schema.find((name,)) if not table.is_view]
        for column in dict.fromkeys(column for table in tables for column in table.columns):
            found = {families(each.columns[column]) for each in tables if column in each.columns}
            if len(found) == 1 and (family := found.pop()):
                types.setdefault(name, {})[column] = family
    return types
