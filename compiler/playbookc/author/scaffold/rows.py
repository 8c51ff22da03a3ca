"""A table as `init` sees it: its columns, and a way to ask about its rows."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import Any, NamedTuple

from sqlglot import exp

from playbook_compiler.dialect_names import dialect_named
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.sql.names import usable_name
from playbook_runtime.values import Type
from playbookc.engines.inspector import Table
from playbookc.inputs.selected import select
from playbookc.project.sql_names import sql_name, table_sql


class Column(NamedTuple):
    """A value of each row. `path` has the data's own keys, and `alias` is what rules call it."""

    path: tuple[str, ...]
    alias: str
    type: Type
    sql: str
    fields: tuple["Column", ...] = ()  # of a list of objects

    @property
    def name(self) -> str:
        return ".".join(self.path)

    @property
    def shown(self) -> str:
        return shorten(self.name)

    @property
    def is_time(self) -> bool:
        return self.type in ("date", "datetime")

    @property
    def is_list(self) -> bool:
        return self.type.endswith("[]")


@dataclass
class Rows:
    """`columns` are as they are stored. `notes` gather what was inferred, or left out."""

    store: SqlStore
    table: Table
    notes: list[str]
    columns: list[Column] = field(default_factory=list)

    @property
    def dialect(self) -> str:
        return self.store.dialect

    @property
    def sql(self) -> str:
        return table_sql(self.table, self.dialect)

    @property
    def shown(self) -> str:
        return shorten(self.table.name)

    def ask(self, *items: str, rest: str = "", most: int = 10**7) -> list[list[Any]]:
        """Select some expressions. `rest` is what follows the table's name."""
        listed = ", ".join(f"{item} AS playbook_{at}" for at, item in enumerate(items))
        rows = select(self.store, f"SELECT {listed} FROM {self.sql} {rest}", most)
        return [list(row.values()) for row in rows]

    def counts(self, *totals: str, rest: str = "") -> list[int]:
        """Return some totals of the whole table."""
        return [int(total or 0) for total in self.ask(*totals, rest=rest)[0]]

    def has(self, condition: str) -> bool:
        """Say whether some row meets a condition."""
        return bool(self.ask("1", rest=f"WHERE {condition} LIMIT 1"))

    def sample(self, sql: str, most: int = 200) -> list[Any]:
        """Return an expression's first values that are not null."""
        return [value for (value,) in self.ask(sql, rest=f"WHERE {sql} IS NOT NULL LIMIT {most}")]

    def find(self, typed: str) -> Column | None:
        """Return the column that has this name or path, or else one that is spelt like it."""
        exact = (x for x in self.columns if x.name == typed)
        alike = (x for x in self.columns if usable_name(x.name) == usable_name(typed))
        return next(exact, None) or next(alike, None)

    def column(self, typed: str) -> Column:
        """Return the column that the user named, or raise PlaybookError."""
        if (found := self.find(typed)) and not found.is_list:
            return found
        stored = [name for name, _ in self.table.columns if usable_name(name) == usable_name(typed)]
        if stored and not self.sample(sql_name(stored[0], self.dialect), 1):
            raise PlaybookError(f"{shorten(typed)} is empty in {self.shown}")
        if found or stored:
            raise PlaybookError(f"{shorten(typed)} holds no plain text, numbers or times")
        names = [each.name for each in self.columns]
        inside = [each.name for each in self.columns if each.path[-1] == typed]
        near = inside[0] if inside else closest(typed, names)
        help = f"did you mean {shorten(near)}?" if near else f"it has {some(names)}"
        raise PlaybookError(f"{self.shown} has no column {shorten(typed)}; {help}")

    def leave_out(self, name: str, why: str) -> None:
        """Tell the user that no rule can read a column."""
        self.notes.append(f"{shorten(f'{self.table.name}.{name}')} is left out{why}")


def count_where(condition: str) -> str:
    """Return the SQL that counts the rows which meet a condition."""
    return f"COUNT(CASE WHEN {condition} THEN 1 END)"


def literal(value: object, dialect: str) -> str:
    """Return text, a number or a boolean as SQL."""
    return exp.convert(value).sql(dialect_named(dialect))


def cast(sql: str, kind: str, dialect: str) -> str:
    """Return an expression as `text` or `bigint`, in the engine's own word for that."""
    word = exp.DataType.build(kind, nullable=True)  # which ClickHouse must be told
    return exp.cast(exp.column("_"), word).sql(dialect_named(dialect)).replace("_", sql, 1)


def free_name(name: str, taken: Collection[str]) -> str:
    """Return a name in ASCII that rules can use, and that nothing else has."""
    stem = re.sub("[^a-z0-9_]", "", usable_name(name).lower()).strip("_") or "unnamed"
    if stem[0].isdigit():
        stem = f"n{stem}"
    if stem not in taken:
        return stem
    return next(each for number in count(2) if (each := f"{stem}_{number}") not in taken)


def some(names: Iterable[str]) -> str:
    """List the first few names, for a message."""
    shown = [shorten(name) for name in names]
    return ", ".join([*shown[:20], "…"] if len(shown) > 20 else shown)
