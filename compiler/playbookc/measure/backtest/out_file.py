"""The file of `--out`: the cases' own columns, and what was decided, as CSV or Parquet."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path

import duckdb

from playbook_runtime.adapters.files.names import format_of, table_name
from playbook_runtime.errors import PlaybookError, is_interruption, shorten
from playbook_runtime.files import StrPath, replacing
from playbook_runtime.sql.lexing import quote_name
from playbook_runtime.sql.names import usable_name
from playbook_runtime.sql.results import one_line
from playbookc.measure.backtest.scratch import Scratch
from playbookc.reports.figures import counted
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
    if out.exists() and os.path.exists(cases) and out.samefile(cases):
        raise PlaybookError(f"--out would replace the cases in `{out}`; name another file")
    folder = re.sub(r"^\w+:///", "", database)
    if os.path.isdir(folder) and out.resolve().parent.samefile(folder):
        if out.exists():
            raise PlaybookError(f"--out would replace the table in `{out}`; name another file")
        table = usable_name(table_name(out))
        for name in sorted(os.listdir(folder)):
            is_table = format_of(name) and not name.startswith((".", "~$"))
            if is_table and usable_name(table_name(name)) == table:
                raise PlaybookError(
                    f"`{out}` and `{name}` would both be the table `{table}`; give --out another "
                    "name or folder"
                )


def write_cases(
    scratch: Scratch,
    path: StrPath,
    own: Iterable[tuple[str, str]],
    added: Mapping[str, str],
    rows: str,
) -> list[str]:
    """Write the file whole or not at all, and return a warning for each column that it changed.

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
        changed = _count_guarded(scratch, columns, rows) if as_csv else {}
        with replacing(path) as unfinished:
            scratch.export(select, unfinished, f"{options}, USE_TMP_FILE false")
    except (duckdb.Error, RuntimeError) as error:
        if is_interruption(error):
            raise KeyboardInterrupt from None
        raise PlaybookError(f"cannot write `{path}`: {one_line(error)}") from None
    return [
        f"`{path}`: an apostrophe was put before {counted(count, 'cell')} of {shorten(name)}, "
        "which a spreadsheet would run as a formula; a .parquet file keeps cells as they are"
        for name, count in changed.items()
        if count
    ]


def _count_guarded(scratch: Scratch, columns: Mapping[str, str], rows: str) -> dict[str, int]:
    if not columns:
        return {}
    counts = ", ".join(f"count(*) FILTER ({_is_formula(cell)})" for cell in columns.values())
    return dict(zip(columns, scratch.run(f"SELECT {counts} {rows}")[0], strict=True))


def _is_formula(cell: str) -> str:
    text = f"CAST({cell} AS VARCHAR)"
    return f"regexp_matches({text}, '{FORMULA}') AND NOT regexp_full_match({text}, '{NEGATIVE}')"


def _guarded(cell: str) -> str:
    # A spreadsheet runs a cell that looks like a formula, unless an apostrophe comes first.
    text = f"CAST({cell} AS VARCHAR)"
    return f"CASE WHEN {_is_formula(cell)} THEN '''' || {text} ELSE {text} END"
