"""What a data file's name says: its format and its table."""

import os
from typing import Literal

from playbook_runtime.files import StrPath

Format = Literal["csv", "jsonl", "parquet", "xlsx"]

_TEXT: dict[str, Format] = {
    ".csv": "csv",
    ".tsv": "csv",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "jsonl",
}
_FORMATS: dict[str, Format] = {
    **_TEXT,
    **{f"{ending}.gz": kind for ending, kind in _TEXT.items()},
    ".parquet": "parquet",
    ".xlsx": "xlsx",
}
ENDINGS = f"{', '.join(_TEXT)} (each also with .gz), .parquet or .xlsx"


def ending_of(path: StrPath) -> str:
    """Return a file's ending in small letters, such as `.csv` or `.csv.gz`."""
    stem, ending = os.path.splitext(os.fspath(path).lower())
    return os.path.splitext(stem)[1] + ending if ending == ".gz" else ending


def format_of(path: StrPath) -> Format | None:
    """Return the format that a file's ending names, in any letter case."""
    return _FORMATS.get(ending_of(path))


def table_name(path: StrPath) -> str:
    """Return the table that a file becomes, unless its settings name another."""
    name = os.path.basename(path)
    return name[: len(name) - len(ending_of(name))]
