"""What the names in a playbook's expressions can refer to."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from playbook_compiler.catalog.catalog import CatalogQuery, ColumnInfo
from playbook_compiler.catalog.headers import Entry
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.tree import Scalar, Sequence
from playbook_compiler.source import Place
from playbook_grammar.nodes import Name, Node, ungroup
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import History, InputField
from playbook_runtime.values import Type

# The result of an expression whose fault has been reported. Nothing built on it is reported again.
ERROR = Expr("const", "any")


@dataclass(frozen=True, eq=False)
class Site:
    """An expression, and the scalar that it was typed in."""

    scalar: Scalar
    tree: Node

    def place(self, span: tuple[int, int]) -> Place:
        return self.scalar.place_of(*span)

    def text(self, node: Node) -> str:
        """Return a node as it was typed, on one line."""
        return " ".join(self.scalar.text[node.span.start : node.span.end].split())


class Items(NamedTuple):
    """A checked list: its constants, all of one type, and any other items.

    The `lines` of a file are text until they meet a number. A `table` has pairs of a key, as it
    was typed, and a value of that type.
    """

    type: Type
    constants: frozenset[object]
    others: tuple[Expr, ...] = ()
    form: Literal["list", "lines", "table"] = "list"


class Signal(NamedTuple):
    """One part of a score."""

    id: str
    site: Site
    points: int | float


class Signals(NamedTuple):
    """The body of a score."""

    each: tuple[Signal, ...]


@dataclass(frozen=True)
class QueryInfo:
    """A query that the playbook lists, one of its histories, or an input's list of objects."""

    id: str
    version: str
    place: Place  # of the reference
    baseline: bool
    entry: Entry | None = None
    checked: CatalogQuery | None = None
    broken: bool = False
    columns: Mapping[str, ColumnInfo] = field(default_factory=dict)  # by name in small letters
    origin: Literal["catalog", "event", "decisions"] = "catalog"
    is_history: bool = False
    history: History | None = None  # None too if it has a fault
    row_id: str | None = None  # the column that tells a history's rows apart
    description: str = ""  # the playbook's, which takes the place of the catalog's

    @property
    def time_header(self) -> str:
        """What the catalog or a history names as the column that orders its rows, if anything."""
        if self.history:
            return self.history.time
        return self.entry.time.text if self.entry and self.entry.time else ""

    @property
    def one_row(self) -> bool:
        return self.checked is not None and self.checked.one_row

    @property
    def all_columns_known(self) -> bool:
        if self.origin != "catalog":
            return True
        return self.checked is not None and self.checked.all_columns_known


class Definition(NamedTuple):
    """A name for an expression, a list, a table or a score."""

    place: Place  # of the name
    body: Site | Sequence | tree.Mapping | Signals | None  # None if it has a fault
    items: Items | None = None  # of a list or a table
    size: int = 1  # in syntax nodes, with the definitions that it uses written out

    @property
    def sites(self) -> tuple[Site, ...]:
        """Its expressions."""
        if isinstance(self.body, Signals):
            return tuple(signal.site for signal in self.body.each)
        return (self.body,) if isinstance(self.body, Site) else ()


@dataclass(frozen=True)
class Scope:
    """The queries, inputs and definitions of one playbook. A pass that learns more makes a copy."""

    report: Report
    queries: Mapping[str, QueryInfo] = field(default_factory=dict)
    unlisted: Mapping[str, list[str]] = field(default_factory=dict)  # catalog ids, with versions
    histories: Mapping[str, list[str]] = field(default_factory=dict)  # likewise, of histories
    inputs: Mapping[str, InputField | None] = field(default_factory=dict)  # None for a fault
    definitions: Mapping[str, Definition] = field(default_factory=dict)  # each after those it uses
    # False where a fault may have hidden a name, so that "unknown" would only be noise.
    knows_all_queries: bool = True
    knows_all_inputs: bool = True
    knows_all_definitions: bool = True
    sites: tuple[Site, ...] = ()  # every expression that parsed
    imported: tuple[tree.Node, ...] = ()  # the root of each imported file

    def column(self, query: str, name: str) -> ColumnInfo | None:
        """Find a column, in any letter case."""
        return self.queries[query].columns.get(name.lower()) if query in self.queries else None

    def with_columns(self, columns: Mapping[tuple[str, str], ColumnInfo]) -> "Scope":
        """Return a copy that has these columns, which are by query and name in small letters.

        Those that no SQL declares are put in the order given.
        """
        changed: dict[str, dict[str, ColumnInfo]] = {}
        for (query, name), column in columns.items():
            if query not in changed:
                changed[query] = dict(self.queries[query].columns)
            if column.place is None:
                changed[query].pop(name, None)
            changed[query][name] = column
        queries = {key: replace(self.queries[key], columns=each) for key, each in changed.items()}
        return replace(self, queries={**self.queries, **queries})

    def follow(self, site: Site, node: Node) -> tuple[Site, Node]:
        """Look through brackets, and through the names of definitions."""
        node = ungroup(node)
        while isinstance(node, Name) and node.name in self.definitions:
            if not isinstance(body := self.definitions[node.name].body, Site):
                break
            site, node = body, ungroup(body.tree)
        return site, node

    def many_rows(self, node: Expr) -> list[str]:
        """Return the many-row queries whose bare columns `node` mentions."""
        return sorted([query for query in node.bare if not self.queries[query].one_row])
