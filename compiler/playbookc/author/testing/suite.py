"""A checked tests file, and the reading of its values as the types of columns and inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.fields import SWITCHES
from playbook_runtime import Bundle
from playbook_runtime.errors import closest, shorten
from playbook_runtime.values import ITEM_TYPES, TYPE_WORDS, Type, convert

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
    decisions: dict[str, Rows]  # what each history finds among the test's `decisions`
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


def entries(node: tree.Node | None) -> Iterator[tuple[tree.Scalar, tree.Node]]:
    """Yield the keys and values of a mapping, and nothing for any other node."""
    if isinstance(node, tree.Mapping):
        yield from ((node.keys[name], value) for name, value in node.values.items())


def items(node: tree.Node | None) -> list[tree.Node]:
    """Return the items of a list, and nothing for any other node."""
    return node.items if isinstance(node, tree.Sequence) else []


def is_null(node: tree.Node) -> bool:
    """Say whether a value is null, as YAML or SQL spells it."""
    unquoted = isinstance(node, tree.Scalar) and not node.style and node.text
    return node.data() is None or unquoted in ("NULL", "Null")


def typed(node: tree.Node, kind: Type) -> Any:
    """Return a value as `kind`, or raise ValueError saying why it is not one."""
    data = None if is_null(node) else node.data()
    if kind == "any":
        return tree.resolve(data)
    if isinstance(data, dict | list) and kind not in ITEM_TYPES:
        found = "a list" if isinstance(data, list) else "keys with values"
        raise ValueError(f"should be {TYPE_WORDS[kind]}, but is {found}")
    if kind == "boolean" and isinstance(data, tree.Unquoted):
        data = SWITCHES.get(data.lower(), data)
    return convert(data, kind)


def read_rows(
    node: tree.Node, owner: str, columns: Mapping[str, Type], closed: bool, report: Report
) -> Rows:
    """Return typed rows. Unless `closed`, the owner may have more columns than these."""
    spelling = {name.lower(): name for name in columns}
    rows = []
    for given in items(node):
        row: dict[str, Any] = {}
        absent = spelling.keys() - {key.text.lower() for key, _ in entries(given)}
        for key, value in entries(given):
            name = spelling.get(key.text.lower(), key.text)
            if name not in columns and (closed or closest(name, absent, 0.8)):
                _unknown_column(key, value, owner, columns, report)
            elif name in row:
                message = f"this row has the column {shorten(name)} twice"
                report.add("duplicate-key", key.place, message, "keep one of the two")
            else:
                try:
                    row[name] = typed(value, columns.get(name, "any"))
                except ValueError as error:
                    report.add("invalid-value", value.place, f"`{owner}.{name}` {error}")
        rows.append(row)
    return rows


def _unknown_column(
    key: tree.Scalar, value: tree.Node, owner: str, columns: Mapping[str, Type], report: Report
) -> None:
    message, bare = f"`{owner}` has no column {shorten(key.text)}", value.start == value.end
    if bare and ":" in key.text and key.text.split(":")[0] in columns:
        report.add("unknown-column", key.place, message, "put a space after the `:`")
    elif bare and not closest(key.text, columns):
        help = "inside `{ }` a comma ends a value, so put text that holds one in quotes"
        report.add("unknown-column", key.place, message, help)
    else:
        report.unknown("unknown-column", key.place, message, key.text, columns, "columns")
