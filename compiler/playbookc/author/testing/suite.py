"""A checked tests file, with every value typed."""

from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime import Bundle
from playbook_runtime.values import Type

Rows = list[dict[str, Any]]


class TableColumn(NamedTuple):
    """A column of a test's table. `sql` is its type in DuckDB."""

    type: Type
    sql: str


Layout = dict[str, dict[str, TableColumn]]  # by table, then column, in small letters


@dataclass(frozen=True)
class Scenario:
    """One test. `rows` is by table if `on_tables`, and otherwise by query."""

    name: str
    line: int
    inputs: dict[str, Any]
    now: datetime
    on_tables: bool
    rows: dict[str, Rows]
    failing: dict[str, str]  # the error of each query that is meant to fail
    replies: list[str] | None
    always_ask: bool
    expected: dict[str, Any]


@dataclass(frozen=True)
class Suite:
    """The tests of one file, ready to run."""

    path: Path
    playbook: Path
    bundle: Bundle
    layout: Layout
    scenarios: list[Scenario]
