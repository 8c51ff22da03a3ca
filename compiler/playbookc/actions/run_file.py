"""Collects the results of `run --cases`, and writes them beside the cases' own columns."""

import json
import os
from collections.abc import Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from playbook_runtime import Result
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.adapters.files.tables import parquet_source
from playbook_runtime.adapters.files.tidy_csv import USUAL_LINE, exact_file
from playbook_runtime.errors import PlaybookError
from playbook_runtime.numbers import SAFE_INTEGER, has_more_digits, spelling
from playbook_runtime.values import to_exact_json
from playbookc.actions.run import Refusal
from playbookc.measure.backtest.out_file import write_cases
from playbookc.measure.backtest.scratch import Scratch

_ADDED = ("label", "route", "hard_rule_triggered", "actions", "tags", "problem")


class RunFile(ExitStack):
    """Give `add` every case in order, and then `write`. Results wait on disk, not in memory."""

    def __init__(self, cases: Path, with_sessions: bool) -> None:
        super().__init__()
        self._cases, self._version = cases, _version_of(cases)
        # Python's values do not tell Parquet's types, so those columns are copied from the file.
        self._is_parquet = format_of(cases) == "parquet"
        self._added = [*_ADDED, "session_id"] if with_sessions else _ADDED
        self._scratch = self.enter_context(closing(Scratch()))
        self._path = self._scratch.file(".jsonl")
        self._rows = self.enter_context(open(self._path, "w", encoding="ascii"))  # noqa: SIM115
        self._longest = USUAL_LINE
        self._types: dict[str, set[str]] = {}  # those that each own column's cells have

    def add(self, cells: Sequence[Any], outcome: Result | Refusal) -> None:
        """Keep one case's row."""
        row: dict[str, Any]
        if isinstance(outcome, Refusal):
            # A row that could not be split into cells can be found only by its line.
            row = {"problem": outcome.error if cells else f"line {outcome.line}: {outcome.error}"}
        else:
            row = {
                "label": outcome.label,
                "route": outcome.route,
                "hard_rule_triggered": outcome.hard_rule_triggered,
                "actions": ", ".join(outcome.actions),
                "tags": ", ".join(outcome.tags),
                "session_id": outcome.session_id,
            }
        for at, cell in enumerate(() if self._is_parquet else cells):
            if cell is not None:
                row[f"c{at}"] = cell
                self._types.setdefault(f"c{at}", set()).add(_sql_type(cell))
        texts = {name: _as_text(value) for name, value in row.items() if value is not None}
        self._longest = max(self._longest, self._rows.write(json.dumps(texts) + "\n"))

    def write(self, out: Path, names: Sequence[str]) -> list[str]:
        """Write it whole or not at all, and return any warnings. `names` are the own columns."""
        self._rows.close()
        cells = [f"c{at}" for at in range(len(names))]
        kept = self._added if self._is_parquet else [*cells, *self._added]
        columns = ", ".join(f"{name}: 'VARCHAR'" for name in kept)
        rows = (
            f"FROM read_ndjson({exact_file(self._path)}, columns = {{{columns}}}, "
            f"maximum_object_size = {self._longest + 1})"
        )
        if not self._is_parquet:
            cells = [f"CAST({cell} AS {_common_type(self._types.get(cell))})" for cell in cells]
        elif _version_of(self._cases) == self._version:
            rows += f" POSITIONAL JOIN {parquet_source(self._cases)} AS given({', '.join(cells)})"
        else:
            raise PlaybookError(f"cannot write `{out}`: `{self._cases}` changed while it was read")
        added = {name: name for name in self._added}
        return write_cases(self._scratch, out, zip(names, cells, strict=True), added, rows)


def _version_of(path: Path) -> object:
    if not os.path.isfile(path):
        return None
    found = path.stat()
    return found.st_ino, found.st_size, found.st_ctime_ns


def _sql_type(cell: object) -> str:
    """Return the type that holds a value of JSON exactly."""
    if isinstance(cell, bool):
        return "BOOLEAN"
    if isinstance(cell, int) and cell.bit_length() < 64:
        return "INTEGER" if abs(cell) < SAFE_INTEGER else "BIGINT"
    return "DOUBLE" if isinstance(cell, float) and not has_more_digits(cell) else "VARCHAR"


def _common_type(types: set[str] | None) -> str:
    if types == {"BOOLEAN"}:
        return "BOOLEAN"
    if types and types <= {"INTEGER", "BIGINT"}:
        return "BIGINT"
    return "DOUBLE" if types and types <= {"INTEGER", "DOUBLE"} else "VARCHAR"


def _as_text(value: Any) -> str:
    if has_more_digits(value):
        return spelling(value)
    text = value if isinstance(value, str) else json.dumps(to_exact_json(value), ensure_ascii=False)
    # A lone surrogate becomes its JSON escape.
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
