"""The typed expression tree: the checker's output, and all that any back end accepts.

Row binding is explicit here. A `column` of a many-row query only occurs under the `pick`,
quantifier or aggregate that ranges over it, and those never read an outer row. So each can be
evaluated once, in one pass. Everything under a `test` is total and two-valued.
"""

from collections.abc import Iterable, Iterator
from datetime import timedelta
from typing import Any, Final

from playbook_runtime.expressions.builtins import builtin, find
from playbook_runtime.values import Type

# A `test` is false when a query in its `needs_row` has no row. A quantifier's `value` is a query.
# `pick` binds that query's bare columns: to some row, or to none if it is empty.
QUANTIFIERS: Final = frozenset({"pick", "any", "all"})
CONDITIONS: Final = QUANTIFIERS | {"test", "and", "or", "not"}
WITHIN: Final = "within"  # the `value` of a `test` that windows.py wrote
# False on null, except `is_null`. The pattern of `matches` is its `value`.
COMPARISONS: Final = frozenset(
    {"eq", "lt", "le", "gt", "ge", "in", "matches", "is_true", "is_null"}
)
# A leaf's `value` is the constant, the (query, column) pair, or the name.
LEAVES: Final = frozenset({"const", "column", "input", "now", "variable"})
# `events(filter, time, value, keys...)` is a pass over a query, for `peak(within, events)`,
# `sequence(within, events...)` and `absence(within, now, events, events)`. A peak's `value` names
# its aggregate. `previous(column, time column)` reads the row before the current one. With a
# third argument, that is the latest earlier row which passes this filter.
ACROSS: Final = frozenset({"peak", "sequence", "absence"})
FOREVER: Final = timedelta(days=3_700_000)  # the `within` of a sequence that has none
# `list` is a frozenset of constants, and `values` an aggregate. They stand only right of a test,
# and are typed as their items. A `table` is a frozenset of pairs.
SEVERAL: Final = frozenset({"list", "values", "table", "events"})
# Aggregates of `(value, filter, time)`: the value in the earliest, or the latest, row that has one.
ENDS: Final = frozenset({"first", "last"})
# `at_least(number, conditions...)` stands right under a `test`. Each condition has its own rows.
_OTHERS = {"previous", "if", "at_least"}
# Every operation that is not here is a record in `builtins/`.
STRUCTURE: Final = CONDITIONS | COMPARISONS | LEAVES | ACROSS | SEVERAL | ENDS | _OTHERS
FORMULA_VARIABLES: Final = (
    "c_ground", "alpha", "u_llm",
    "evidence_completeness", "signal_strength", "signal_agreement", "data_quality",
)  # fmt: skip
PATTERN_FUNCTIONS: Final = ("count_matches", "extract")  # each takes a text and a pattern
MAX_HEIGHT: Final = 1000
MAX_NODES: Final = 1_000_000

_PREDICATES = COMPARISONS | {"sequence", "absence", "at_least"}
_IN_ORDER = ACROSS | ENDS | {"previous"}
_WINDOW = ("test", WITHIN)
_NOTHING: frozenset[str] = frozenset()


class Expr:
    """An immutable node. Equal subtrees are equal, so back ends can share their work."""

    __slots__ = (
        "_hash", "args", "bare", "height", "is_aggregate", "is_over_rows", "is_predicate",
        "needs_row", "op", "reads", "size", "type", "value",
    )  # fmt: skip

    def __init__(self, op: str, type: Type, args: tuple["Expr", ...] = (), value: Any = None):
        bare = needs_row = reads = frozenset((value[0],)) if op == "column" else _NOTHING
        height, size = 0, 1
        for arg in args:
            if not arg.bare <= bare:
                bare = bare | arg.bare if bare else arg.bare
            if not arg.needs_row <= needs_row:
                needs_row = needs_row | arg.needs_row if needs_row else arg.needs_row
            if not arg.reads <= reads:
                reads = reads | arg.reads if reads else arg.reads
            height = max(height, arg.height)
            size += arg.size
        record = None if op in STRUCTURE else find(op)
        # An aggregate takes a value, a filter and any constants. Its `value` is their query.
        self.is_aggregate: Final = record.is_aggregate if record else op == "values" or op in ENDS
        self.is_predicate: Final = op in _PREDICATES or (record is not None and record.is_test)
        self.is_over_rows: Final = self.is_aggregate or op in QUANTIFIERS or op == "events"
        if self.is_over_rows:
            bare, needs_row, reads = bare - {value}, _NOTHING, reads | {value}
        elif op in ("score", "at_least"):
            needs_row = _NOTHING
        self.op: Final = op
        self.type: Final = type
        self.args: Final = args
        self.value: Final = value
        self.bare: Final[frozenset[str]] = bare  # queries whose current row it reads
        # Of those, the ones that it reads outside any quantifier or aggregate.
        self.needs_row: Final[frozenset[str]] = needs_row
        self.reads: Final[frozenset[str]] = reads  # all queries that it reads
        self.height: Final[int] = height + 1
        self.size: Final[int] = size
        self._hash: Final = hash((op, type, args, value))

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return self is other or (
            isinstance(other, Expr)
            and self._hash == other._hash
            and (self.op, self.type, self.value) == (other.op, other.type, other.value)
            and self.args == other.args
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Expr, (self.op, self.type, self.args, self.value)

    def __repr__(self) -> str:
        parts = ([] if self.value is None else [self.value]) + list(self.args)
        return f"{self.op}({', '.join(map(repr, parts))})"


TRUE: Final = Expr("const", "boolean", value=True)
FALSE: Final = Expr("const", "boolean", value=False)
NULL: Final = Expr("const", "null")


def join(op: str, parts: Iterable[Expr]) -> Expr:
    """Join conditions with `and` or `or`, flattening chains and dropping constants."""
    neutral, decisive = {"and": (TRUE, FALSE), "or": (FALSE, TRUE)}[op]
    flat: dict[Expr, None] = {}
    for part in parts:
        if part.op == op:
            flat.update(dict.fromkeys(part.args))
        elif part.op != "const":
            flat[part] = None
        elif part == decisive:
            return decisive
    return Expr(op, "boolean", tuple(flat)) if len(flat) > 1 else next(iter(flat), neutral)


def negate(condition: Expr) -> Expr:
    """Return the opposite condition."""
    if condition.op == "const":
        return FALSE if condition.value else TRUE
    return condition.args[0] if condition.op == "not" else Expr("not", "boolean", (condition,))


def without_row(condition: Expr, query: str) -> Expr:
    """Return what is left of a `pick`'s condition when `query` has no rows."""
    if query not in condition.bare:
        return condition
    if condition.op == "and" or condition.op == "or":
        return join(condition.op, [without_row(arg, query) for arg in condition.args])
    return FALSE


def is_at_least(node: Expr) -> bool:
    """Say whether a node is the test around an `at_least`."""
    return node.op == "test" and node.args[0].op == "at_least"


def tests_a_fold(node: Expr) -> bool:
    """Say whether a node compares folded text with something."""
    return (node.is_predicate or node.op in PATTERN_FUNCTIONS) and any(
        arg.op == "fold" for arg in node.args
    )


def may_be_unknown(node: Expr) -> bool:
    """Say whether a node reads a text that may be unreadable, or needs rows' times or keys."""
    if node.op in STRUCTURE:
        return node.op in _IN_ORDER or (node.op, node.value) == _WINDOW
    return any(parameter.unreadable for parameter in builtin(node.op).signature.parameters)


def walk(*roots: Expr) -> Iterator[Expr]:
    """Yield each distinct node once, after its arguments, from left to right."""
    seen: set[Expr] = set()
    stack: list[tuple[Expr | None, Iterator[Expr]]] = [(None, iter(roots))]
    while stack:
        for arg in stack[-1][1]:
            if arg not in seen:
                seen.add(arg)
                if arg.args:
                    stack.append((arg, iter(arg.args)))
                    break
                yield arg
        else:
            if (node := stack.pop()[0]) is not None:
                yield node
