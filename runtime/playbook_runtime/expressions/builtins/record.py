"""What a built-in must say about itself. docs/contributing.md shows how to add one."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from playbook_runtime.values import NUMERIC, ORDERED, Type, common_type


class Parameter(NamedTuple):
    """What an argument may be."""

    words: str  # for a message: "it works on ..."
    types: frozenset[Type] | None  # None for any
    hint: Type | None = None  # the type that an untyped column gets from being used here
    alike: bool = False  # all such arguments are brought to one type
    default: Any = None  # if it may be left out
    is_constant: bool = False
    takes_list: bool = False  # `apply` then gets a frozenset of constants, or else one value
    is_pattern: bool = False  # as right of `matches`
    avoids_list: bool = False  # the test is for what no entry covers, so it needs them all at once
    problem: Callable[[Any], str | None] | None = None  # says what is wrong with a constant
    # Says why a value from a case cannot be read. The case then goes to a person, if it matters.
    unreadable: Callable[[Any], str | None] | None = None


def is_not(what: str, text: str) -> str:
    """Say why a text cannot be read as `what`."""
    if text:
        return f"is not {what}"
    return "is empty; if that stands for none, have the query give `NULLIF(column, '')`"


TEXT = Parameter("text", frozenset({"string"}), "string")
NUMBER = Parameter("numbers", NUMERIC, "number")
TIME = Parameter("times", frozenset({"datetime"}), "datetime")
ANY = Parameter("values", None)
ALIKE = Parameter("values", None, alike=True)
ALIKE_ORDERED = Parameter("numbers and times", ORDERED, alike=True)
ALIKE_SIGNED = Parameter("numbers", NUMERIC | {"duration"}, alike=True)


class Signature(NamedTuple):
    """With the result `alike`, a call has the type that its `alike` arguments share."""

    parameters: tuple[Parameter, ...]
    result: Type | Literal["alike"] | Callable[[Sequence[Type]], Type | None]
    repeats: bool = False  # the last parameter may come again and again

    def parameters_for(self, count: int) -> tuple[Parameter, ...] | None:
        """Return the parameter of each of so many arguments, or None if it cannot take them."""
        extra = count - len(self.parameters)
        if extra > 0:
            return self.parameters + self.parameters[-1:] * extra if self.repeats else None
        left_out = self.parameters[count:]
        return self.parameters[:count] if all(p.default is not None for p in left_out) else None

    def result_of(self, types: Sequence[Type]) -> Type | None:
        """Return the type of a call on arguments of these types, or None if they do not fit."""
        if (parameters := self.parameters_for(len(types))) is None:
            return None
        pairs = list(zip(parameters, types, strict=True))
        shared = common_type(kind for parameter, kind in pairs if parameter.alike)
        if shared is None or any(
            p.types is not None and (shared if p.alike else kind) not in p.types
            for p, kind in pairs
        ):
            return None
        if callable(self.result):
            return self.result(types)
        return shared if self.result == "alike" else self.result


class NotInSql(NamedTuple):
    """Why a backtest's statement cannot have a built-in."""

    why: str


BY_A_RUN = "NULL"  # as SQL: each case that gives it a value is left to a run
# As SQL for SQLite, which then calls `apply`. It is for functions of text and numbers only.
REGISTERED = "registered"


def usually(sql: str, **others: str) -> dict[str, str]:
    """Return a table of SQL by dialect, in which only the dialects that are named differ."""
    return dict.fromkeys(("duckdb", "postgres", "sqlite", "spark", "clickhouse"), sql) | others


class Builtin(NamedTuple):
    """A function, an operator or an aggregate. Every back end works from this record."""

    op: str  # its name in bundles, which never changes
    usage: str  # as an author writes it, like `lower(text)`; empty if only the compiler does
    doc: str
    signature: Signature
    # It must never raise on arguments of the right types. Arithmetic must be exact: see numbers.py.
    apply: Callable[..., Any]
    # What a null argument does. `gives null` and `is false` are seen to before `apply` is called,
    # and `is false` makes it a test. `is skipped` makes it an aggregate, given a list of
    # values and then any further arguments, which must be constants.
    nulls: Literal["gives null", "is false", "is skipped", "is passed in"]
    # `_0`, `_1` and so on are the arguments: booleans as 0 and 1, times as microseconds. With
    # `repeats`, it joins two at a time. A table is by dialect, and must have every one.
    sql: str | NotInSql | Mapping[str, str | NotInSql]
    # Pairs of an expression and its value, as authors write them. In the four rows of the
    # query `t`, `n` is 1, 2, 2 and null, `day` is 2026-01-31, and `tags` is `['a', 'b']`.
    examples: tuple[tuple[str, str], ...]
    # A reader can tell its value from its arguments, so an explanation shows only those.
    is_obvious: bool = False
    # What is known of a number or time that it gives. `an argument` is one of them, sign aside, and
    # `a count` is a small whole number. A `computed` one must stay below 2^40 while the arguments
    # are below 2^31, and SQL must then get 12 digits right. A run decides any near tie.
    gives: Literal["an argument", "a count", "computed"] = "computed"
    unsure_text: str | None = None  # a pattern for text on which SQL may give another answer
    unsure_when: str | None = None  # the same, as an SQL condition on the arguments
    bounds: tuple[int, int] | None = None  # the least and the most that it gives
    entry: Callable[..., Any] | None = None  # for a test against a list: the entry that it found

    @property
    def name(self) -> str | None:
        """What it is called by, if it is written as a call."""
        word, bracket, _ = self.usage.partition("(")
        return word if bracket and word.isidentifier() else None

    @property
    def is_aggregate(self) -> bool:
        return self.nulls == "is skipped"

    @property
    def is_test(self) -> bool:
        return self.nulls == "is false"
