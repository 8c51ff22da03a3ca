"""Which file of a folder is which table."""

import os
from collections.abc import Iterable
from pathlib import Path

from playbook_runtime.adapters.files.names import ENDINGS, ending_of, format_of, table_name
from playbook_runtime.adapters.files.options import NO_OPTIONS, Files, options_for, setting
from playbook_runtime.errors import EvidenceError, closest, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.sql.names import usable_name

# A workbook, a gzip or a `.json` beside one of these is its source or a copy, and gives way to it.
_PREFERRED = (".csv", ".tsv", ".jsonl", ".ndjson", ".parquet")


class Listing:
    """A folder's tables, by their names in small letters. Nothing is read but the files' names."""

    def __init__(self, folder: StrPath, names: Iterable[str], files: Files) -> None:
        self.folder, self.settings = Path(folder), files
        self._names = sorted(name for name in names if not name.startswith((".", "~$")))
        self.tables: dict[str, str] = {}  # each as it is spelt, without its usable name
        claims: dict[str, dict[tuple[bool, ...], list[str]]] = {}
        for name in filter(format_of, self._names):
            given = options_for(self.folder / name, files).table
            table = given or table_name(name)
            self.tables.setdefault(table.lower(), table)
            for key in {table.lower(), usable_name(table)}:
                rank = (key == table.lower(), bool(given), ending_of(name) in _PREFERRED)
                claims.setdefault(key, {}).setdefault(rank, []).append(name)
        self.files = {table: ranked[max(ranked)] for table, ranked in claims.items()}

    def file_of(self, table: str) -> Path:
        """Return a table's file, or raise EvidenceError if two have as good a claim."""
        first, *others = (self.folder / name for name in self.files[table])
        if others:
            raise EvidenceError(
                f"`{first}` and `{others[0]}` would both be the table `{table}`; rename one, or "
                + setting(others[0], 'table = "NAME"')
            )
        spellings = first.name.lower(), table_name(first.name).lower()
        if options_for(first, self.settings) is NO_OPTIONS:
            for key in self.settings:
                if key.lower() in spellings and key not in self._names:
                    raise EvidenceError(
                        f'`[files."{key}"]` names no file; did you mean `{first.name}`?'
                    )
        return first

    def require_tables(self) -> None:
        """Raise EvidenceError if there are none."""
        if not self.tables:
            found = f", but it has {shorten(self._names[0])}" if self._names else ""
            raise EvidenceError(f"`{self.folder}` has no data files; they end in {ENDINGS}{found}")

    def why_missing(self, table: str) -> str:
        """Say why there is no such table, naming any file that may have been meant."""
        lead = f"`{self.folder}` has no file for the table {shorten(table)}"
        for name in self._names:
            if usable_name(table) in (
                usable_name(name.split(".")[0]),
                usable_name(table_name(name)),
            ):
                if not format_of(name):
                    return f"{lead}: `{name}` is not read, as a data file ends in {ENDINGS}"
                own = options_for(self.folder / name, self.settings).table or table_name(name)
                advice = setting(name, f'table = "{table}"')
                return f"{lead}: `{name}` is the table `{own}`; {advice}"
        for key, options in self.settings.items():
            if (options.table or "").lower() == table.lower():
                if os.path.basename(key) in self._names and not format_of(key):
                    return f"{lead}: `{key}` is not read, as a data file ends in {ENDINGS}"
                return f'{lead}: `[files."{key}"]` names it, but that file is not there'
        if near := closest(table.lower(), self.tables):
            return f"{lead}; did you mean `{self.tables[near]}`?"
        return f"{lead}; it has {', '.join(map(shorten, self._names[:10])) or 'no files'}"
