"""What `catalog/schema.sql` describes, and which table a name stands for."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlglot import exp

from playbook_compiler.catalog.schema_kinds import UNKNOWN, kind_of
from playbook_compiler.catalog.schema_values import Values, lists_in_check
from playbook_compiler.catalog.script import Command

Name = tuple[str, ...]  # the dotted parts, in small letters
_USUAL_SCHEMAS = ((), ("public",), ("main",), ("default",), ("dbo",))


class Column(NamedTuple):
    """A column. Its type is kept as text until it is needed."""

    spelling: str = ""
    values: Values = ()  # of an enum
    domain: "Table | None" = None  # the enum or domain that is its type
    hidden: bool = False  # from `*`
    not_null: bool = False


class Check(NamedTuple):
    """A CHECK constraint that may list a column's values. It is parsed only if they are needed."""

    name: str
    column: str = ""
    condition: str = ""
    called: str = ""  # the column's name in the condition, which a later rename leaves alone
    holds: bool = True  # older rows may break one that is NOT VALID


@dataclass(eq=False)
class Table:
    """A table or a view. An enum or a domain is a table with the one column `value`."""

    name: Name
    made_by: Command
    columns: dict[str, Column] = field(default_factory=dict)
    checks: list[Check] = field(default_factory=list)
    complete: bool = True  # whether these are all of its columns
    children: list["Table"] = field(default_factory=list)  # which its changes reach as well
    changed_at: int = 0  # where in the file it last gained or lost a name
    query: str | None = None  # of a view whose columns have not been worked out yet
    path: tuple[Name, ...] = ()  # the schemas that its query looks in
    is_view: bool = False
    unreadable: bool = False

    def values(self, name: str) -> Values:
        """Return all that a column may hold, or nothing if that is not listed."""
        column = self.columns[name]
        checks = [check for check in self.checks if check.column == name and check.holds]
        lists = [
            v for c in checks for called, v in lists_in_check(c.condition) if called == c.called
        ]
        lists += [column.domain.values("value") if column.domain else column.values]
        first, *others = [each for each in lists if each] or [()]
        return tuple(value for value in first if all(value in other for other in others))


class Shape(NamedTuple):
    """What a query may rely on of a table."""

    kinds: dict[str, exp.DataType]
    values: dict[str, Values]
    complete: bool = True
    hidden: frozenset[str] = frozenset()


class Names:
    """Tables, or types, by name."""

    def __init__(self) -> None:
        self.by_name: dict[str, list[Table]] = {}  # by the last part

    def __iter__(self) -> Iterator[Table]:
        return (table for tables in self.by_name.values() for table in tables)

    def add(self, table: Table) -> None:
        """Add a table, in the place of any that has the same name."""
        others = [each for each in self.by_name.get(table.name[-1], ()) if each.name != table.name]
        self.by_name[table.name[-1]] = [*others, table]

    def remove(self, table: Table) -> None:
        """Forget a table."""
        self.by_name[table.name[-1]].remove(table)

    def find(self, name: Name, path: Iterable[Name] = ()) -> list[Table]:
        """Return the tables that a name may stand for: several if nothing settles which."""
        found = [each for each in self.by_name.get(name[-1], ()) if _agree(each.name, name)]
        if len(name) > 1:
            return [each for each in found if each.name[-2:] == name[-2:]] or found
        if len(found) < 2:
            return found
        for schema in (*path, *_USUAL_SCHEMAS):
            if inside := [each for each in found if each.name[-2:-1] == schema[-1:]]:
                return inside
        return found


@dataclass(eq=False)
class Schema:
    """The tables and views that are left once all the statements have run."""

    dialect: str | None = None
    tables: Names = field(default_factory=Names)
    created: dict[str, list[Table]] = field(default_factory=dict)  # all, by their first names
    paths: set[tuple[Name, ...]] = field(default_factory=set)  # each search path that was set
    faults: list[tuple[int, str]] = field(default_factory=list)  # where, and what cannot be read

    def find(self, name: Name) -> list[Table]:
        """Return the tables that a name in a query may stand for."""
        # A dump that sets many paths does not say which one the queries' connection has.
        return self.tables.find(name, next(iter(self.paths)) if len(self.paths) == 1 else ())

    def shape(self, table: Table) -> Shape:
        """Return the types and values of a table's columns."""
        return Shape(
            {name: self.kind(column) for name, column in table.columns.items()},
            {name: table.values(name) for name in table.columns},
            table.complete,
            frozenset(name for name, column in table.columns.items() if column.hidden),
        )

    def kind(self, column: Column) -> exp.DataType:
        """Return a column's type."""
        while column.domain:
            column = column.domain.columns["value"]
        return kind_of(column.spelling, self.dialect)


NO_SCHEMA = Schema()


def merged(shapes: list[Shape]) -> Shape | None:
    """Return what holds whichever of these tables is meant."""
    if len(shapes) < 2:
        return next(iter(shapes), None)
    kinds: dict[str, exp.DataType] = {}
    values = {}
    for name in dict.fromkeys(name for shape in shapes for name in shape.kinds):
        first, *others = [shape.kinds[name] for shape in shapes if name in shape.kinds]
        kinds[name] = first if all(each.this == first.this for each in others) else UNKNOWN
        lists = [shape.values[name] for shape in shapes if name in shape.kinds]
        values[name] = tuple(dict.fromkeys(v for each in lists for v in each)) if all(lists) else ()
    alike = all(shape.complete and shape.kinds.keys() == kinds.keys() for shape in shapes)
    return Shape(kinds, values, alike, frozenset().union(*(shape.hidden for shape in shapes)))


def tables_in(tree: exp.Expr) -> Iterator[tuple[exp.Table, Name]]:
    """Yield each table that a query reads, with its name. That of a function is one empty part."""
    for table in tree.find_all(exp.Table):
        if not isinstance(table.this, exp.Identifier):
            yield table, ("",)
        elif table.db or not _is_from_with(table):
            yield table, tuple(part.name.lower() for part in table.parts)


def _is_from_with(table: exp.Table) -> bool:
    """In `WITH pay AS (SELECT * FROM pay)`, the inner name is still the table's."""
    inside = []
    node: exp.Expr | None = table
    while node is not None:
        inside.append(id(node))
        if isinstance(node, exp.Query):
            for cte in node.ctes:
                is_own = id(cte) in inside and not isinstance(cte.this, exp.SetOperation)
                if cte.alias.lower() == table.name.lower() and not is_own:
                    return True
        node = node.parent
    return False


def _agree(one: Name, other: Name) -> bool:
    return all(a == b for a, b in zip(reversed(one), reversed(other), strict=False))
