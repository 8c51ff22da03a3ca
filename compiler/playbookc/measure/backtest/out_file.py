"""The file of `--out`: the cases' own columns, and what was decided, as CSV or Parquet."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb

from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import StrPath, replacing
from playbook_runtime.sql.lexing import quote_name
from playbook_runtime.sql.results import one_line
from playbookc.measure.backtest.scratch import Scratch
from playbookc.reports.spreadsheets import FORMULA, NEGATIVE, guarded_cell


def output_format(path: StrPath) -> str:
    """Return `csv` or `parquet`, by the file's ending."""
    ending = os.path.splitext(path)[1].lower()
    if ending not in (".csv", ".parquet"):
        raise PlaybookError(f"cannot write `{path}`: its name should end in .csv or .parquet")
    return ending[1:]


def check_output(out: Path, cases: str, database: str) -> None:
    """Refuse now what would otherwise fail, or do harm, after all the work."""
    output_format(out)
    if out.is_dir() or not out.parent.is_dir():
        cause = "it is a folder" if out.is_dir() else "there is no such folder"
        raise PlaybookError(f"cannot write `{out}`: {cause}")
    if not os.access(out.resolve().parent, os.W_OK):
        raise PlaybookError(f"cannot write `{out}`: its folder is not writable")
    if out.exists():
        if os.path.exists(cases) and out.samefile(cases):
            raise PlaybookError(f"--out would replace the cases in `{out}`; name another file")
        folder = re.sub(r"^\w+:///", "", database)
        if os.path.isdir(folder) and out.resolve().parent.samefile(folder):
            raise PlaybookError(f"--out would replace the table in `{out}`; name another file")


def write_cases(
    scratch: Scratch,
    path: StrPath,
    own: Iterable[tuple[str, str]],
    added: Mapping[str, str],
    rows: str,
) -> None:
    """Write the file whole or not at all.

    `own` and `added` have each column's name and SQL, and `rows` is the query from `FROM` on.
    An own column whose name is taken gets `case_` before it.
    """
    as_csv, own = output_format(path) == "csv", list(own)
    taken = {name.lower() for name in [*dict(own), *added]}
    columns: dict[str, str] = {}
    for name, cell in own:
        if name.lower() in added or name.lower() in map(str.lower, columns):
            while name.lower() in taken:
                name = f"case_{name}"
            taken.add(name.lower())
        if name:
            columns[name] = cell
    named = list((columns | dict(added)).items())
    if as_csv:
        named = [(guarded_cell(name), _guarded(cell)) for name, cell in named]
    select = f"SELECT {', '.join(f'{cell} AS {quote_name(n)}' for n, cell in named)} {rows}"
    options = "FORMAT csv, HEADER, COMPRESSION none" if as_csv else "FORMAT parquet"
    try:
        with replacing(path) as unfinished:
            scratch.export(select, unfinished, f"{options}, USE_TMP_FILE false")
    except (duckdb.Error, RuntimeError) as error:
        if isinstance(error.__cause__, KeyboardInterrupt):
            raise KeyboardInterrupt from None
        raise PlaybookError(f"cannot write `{path}`: {one_line(error)}") from None


def _guarded(cell: str) -> str:
    # A spreadsheet runs a cell that looks like a formula, unless an apostrophe comes first.
    text = f"CAST({cell} AS VARCHAR)"
    risky = f"regexp_matches({text}, '{FORMULA}') AND NOT regexp_full_match({text}, '{NEGATIVE}')"
    return f"CASE WHEN {risky} THEN '''' || {text} ELSE {text} END"
