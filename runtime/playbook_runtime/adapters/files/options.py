"""What a data file cannot say itself: the `[files."name"]` settings, and columns' types."""

import io
import os
from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, NamedTuple, get_args

from playbook_runtime.errors import EvidenceError, closest, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.sql.names import usable_name

# A decimal keeps every digit, in SQL's own sums too.
SchemaType = Literal["boolean", "integer", "float", "decimal", "string", "date", "datetime"]
# Two kinds of time that are written as numbers, and text exactly as written or without padding.
Declared = Literal[SchemaType, "epoch", "excel_date", "verbatim", "trimmed"]
TotalsRow = bool | Literal["labelled"] | None
ColumnTypes = Mapping[str, Mapping[str, Declared]]  # by table, then column

_CHOICES = {"date_order": ("day-first", "month-first", "year-first"), "decimal_mark": (".", ",")}
_KINDS: dict[str, tuple[type, str]] = {
    "columns": (list, 'a list like ["id string", "amount float"]'),
    "types": (dict, 'a table like { amount = "float" }'),
    "header_line": (int, "a line's number, from 1"),
    "totals_row": (bool, '"labelled", true or false'),
}


class FileOptions(NamedTuple):
    """One file's settings. docs/files.md describes them. `types` includes those in `columns`."""

    table: str | None = None
    columns: tuple[str, ...] = ()
    types: Mapping[str, Declared] = {}  # by name in small letters
    date_order: str | None = None
    decimal_mark: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    header_line: int | None = None
    totals_row: TotalsRow = None


Files = Mapping[str, FileOptions]  # by the file's name
NO_OPTIONS = FileOptions()


def checked_types(types: ColumnTypes | None) -> ColumnTypes:
    """Return the types under names in small letters, or raise EvidenceError for a bad one."""
    try:
        return {table.lower(): _types(each) for table, each in (types or {}).items()}
    except ValueError as error:
        raise EvidenceError(str(error)) from None


def checked_files(files: Mapping[str, object] | None) -> Files:
    """Return the files' settings, or raise EvidenceError for a bad one."""
    checked = {}
    for name, each in (files or {}).items():
        try:
            checked[name] = each if isinstance(each, FileOptions) else file_options(each)
        except ValueError as error:
            raise EvidenceError(f"the settings for `{name}` are wrong: {error}") from None
    return checked


def file_options(written: object) -> FileOptions:
    """Check one file's settings as TOML gives them. ValueError says what is wrong."""
    if not isinstance(written, Mapping):
        raise ValueError('it should be a table, like `[files."payouts.csv"]`')
    for key, value in written.items():
        if key not in FileOptions._fields:
            near = closest(key, FileOptions._fields)
            help = f"did you mean `{near}`?" if near else f"use {', '.join(FileOptions._fields)}"
            raise ValueError(f"{shorten(key)} is unknown; {help}")
        if (key, value) == ("totals_row", "labelled"):
            continue
        kind, words = _KINDS.get(key, (str, "text"))
        if key in _CHOICES and value not in _CHOICES[key]:
            choices = " or ".join(f'"{each}"' for each in _CHOICES[key])
            raise ValueError(f"`{key}` should be {choices}")
        if type(value) is not kind or value in ("", []) or (type(value) is int and value < 1):
            raise ValueError(f"`{key}` should be {words}")
    try:
        io.TextIOWrapper(io.BytesIO(), written.get("encoding", "utf-8"))
    except LookupError:
        raise ValueError('`encoding` should be a name like "windows-1250" or "shift_jis"') from None
    columns = [_column(each) for each in written.get("columns", ())]
    if len({name.lower() for name, _ in columns}) < len(columns):
        raise ValueError("`columns` has a name twice")
    types = _types({name: kind for name, kind in columns if kind} | written.get("types", {}))
    return FileOptions(**{**written, "columns": tuple(name for name, _ in columns), "types": types})


def options_for(path: StrPath, files: Files) -> FileOptions:
    """Return the settings under a file's name, which may have folders before it."""
    parts = PurePath(os.path.abspath(path)).parts
    keys = [key for key in files if parts[-len(own := PurePath(key).parts) :] == own]
    return files[max(keys, key=len)] if keys else NO_OPTIONS


def type_of(column: str, types: Mapping[str, Declared]) -> Declared | None:
    """Return the type that is declared under a column's own name or its usable one."""
    return (types.get(column.lower()) or types.get(usable_name(column))) if types else None


def setting(path: StrPath, *lines: str) -> str:
    """Return the advice to give a file one of these settings."""
    choices = " or ".join(f"`{line}`" for line in lines)
    return f'set {choices} under `[files."{os.path.basename(path)}"]` in playbookc.toml'


def type_setting(path: StrPath, column: str, *kinds: Declared) -> str:
    """Return the advice to declare one of these types for a column."""
    key = column if column.isascii() and column.isidentifier() else f'"{column}"'
    return setting(path, *(f'types = {{ {key} = "{kind}" }}' for kind in kinds))


def _column(written: object) -> tuple[str, str | None]:
    if not isinstance(written, str) or not written.strip():
        raise ValueError(f"`columns` should be {_KINDS['columns'][1]}")
    name, *kind = written.strip().rsplit(None, 1)
    return name, kind[0] if kind else None


def _types(written: Mapping[str, Any]) -> dict[str, Declared]:
    known = get_args(Declared)
    for kind in written.values():
        if kind not in known:
            raise ValueError(f"{shorten(kind)} is not a column type; use {', '.join(known)}")
    return {name.lower(): kind for name, kind in written.items()}
