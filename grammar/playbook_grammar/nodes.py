"""The syntax tree. Nodes are frozen, and compare equal whatever their place in the source."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import timedelta
from operator import attrgetter
from typing import Any, NamedTuple


class Span(NamedTuple):
    """A range of characters in the parsed text; `end` is exclusive."""

    start: int
    end: int


@dataclass(frozen=True, slots=True)
class Node:
    """What all nodes share."""

    span: Span = field(default=Span(0, 0), compare=False, repr=False, kw_only=True)


@dataclass(frozen=True, slots=True)
class Literal(Node):
    """A number, duration, text, boolean or null. `spelling` keeps `1e3` and `90m` as written."""

    value: int | float | str | bool | timedelta | None
    spelling: str = ""


@dataclass(frozen=True, slots=True)
class Name(Node):
    """A lone word: a definition, `now`, a formula's variable, or the query in `count(query)`."""

    name: str


@dataclass(frozen=True, slots=True)
class Field(Node):
    """`query.column` or `input.field`."""

    owner: str
    name: str

    @property
    def owner_span(self) -> Span:
        return Span(self.span.start, self.span.start + len(self.owner))

    @property
    def name_span(self) -> Span:
        return Span(self.span.end - len(self.name), self.span.end)


@dataclass(frozen=True, slots=True)
class ListOf(Node):
    """`[a, b]`"""

    items: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Group(Node):
    """`(inner)`"""

    inner: Node


@dataclass(frozen=True, slots=True)
class Where(Node):
    """`value where condition`, inside an aggregate or brackets."""

    value: Node
    condition: Node


@dataclass(frozen=True, slots=True)
class Within(Node):
    """`value within duration`, inside an aggregate, a quantifier or brackets."""

    value: Node  # which may be a `Where`
    duration: Node


@dataclass(frozen=True, slots=True)
class Call(Node):
    """`function(arguments)`"""

    function: str
    arguments: tuple[Node, ...]

    @property
    def name_span(self) -> Span:
        return Span(self.span.start, self.span.start + len(self.function))


@dataclass(frozen=True, slots=True)
class Clause(Node):
    """An argument of a call that follows `then`, `then no`, `per` or `within`, and not a comma."""

    word: str
    value: Node


@dataclass(frozen=True, slots=True)
class Minus(Node):
    """`-operand`"""

    operand: Node


@dataclass(frozen=True, slots=True)
class Arithmetic(Node):
    """`left op right`, for `+`, `-`, `*` and `/`."""

    op: str
    left: Node
    right: Node


@dataclass(frozen=True, slots=True)
class Comparison(Node):
    """`left op right`, for symbols such as `==`, words such as `in`, and `is` before null."""

    op: str
    left: Node
    right: Node
    negated: bool = False


@dataclass(frozen=True, slots=True)
class Not(Node):
    """`not operand`"""

    operand: Node


@dataclass(frozen=True, slots=True)
class Logic(Node):
    """A flat chain of `and`, or of `or`."""

    op: str
    operands: tuple[Node, ...]


@dataclass(frozen=True, slots=True)
class Reference(Node):
    """`catalog_id@version`"""

    catalog_id: str
    version: str


def children(node: Node) -> tuple[Node, ...]:
    """Return the nodes directly inside `node`, in source order."""
    inside = _CHILDREN.get(type(node))
    return inside(node) if inside else ()


# By class, which is several times quicker than `match`.
_CHILDREN: dict[type, Callable[[Any], tuple[Node, ...]]] = {
    Comparison: attrgetter("left", "right"),
    Arithmetic: attrgetter("left", "right"),
    Where: attrgetter("value", "condition"),
    Within: attrgetter("value", "duration"),
    Logic: attrgetter("operands"),
    Call: attrgetter("arguments"),
    ListOf: attrgetter("items"),
    Group: lambda node: (node.inner,),
    Clause: lambda node: (node.value,),
    Not: lambda node: (node.operand,),
    Minus: lambda node: (node.operand,),
}


def descendants(node: Node) -> Iterator[Node]:
    """Yield `node` and all that it holds, in source order."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack.extend(reversed(children(node)))


def ungroup(node: Node) -> Node:
    """Strip the brackets around a node."""
    while isinstance(node, Group):
        node = node.inner
    return node


def split_filters(node: Node) -> tuple[Node, Node | None, Node | None]:
    """Return the parts of `value where condition within duration`. The last two may be left out."""
    node, duration = (node.value, node.duration) if isinstance(node, Within) else (node, None)
    if isinstance(inner := ungroup(node), Where):
        return inner.value, inner.condition, duration
    return node, None, duration
