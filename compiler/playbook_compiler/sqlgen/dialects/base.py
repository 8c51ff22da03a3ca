"""All that differs between the engines that a statement is written for. Nothing has a default."""

from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple

from sqlglot import exp

from playbook_runtime.values import Type


class PatternSyntax(NamedTuple):
    """How a regular expression engine other than RE2 spells two things."""

    character: str  # by its number, as a format
    end_of_text: str


class LooseTypes(NamedTuple):
    """For an engine in which each cell has its own type, and a time is text."""

    by_kind: str  # gives `_1`, `_2` or `_3` if the cell `_0` is an integer, a float or text
    is_whole_text: str  # whether its functions can read all of the text `_0`
    time_pattern: str  # of the text that `microseconds` reads rightly


class Quirks(NamedTuple):
    """For an engine that is far from standard SQL.

    It gives a zero for a missing value unless the type allows null, reads an alias anywhere in
    its SELECT, works out a named table again at each use, and has no wide RANGE frame.
    """

    respell: Callable[[exp.Expr], exp.Expr]  # each node of the statement's own SQL
    read: Callable[[str], exp.Expr]  # parses a playbook's query
    nullable: str  # the value, in a type that allows null
    join_key: str  # a whole number, in a type that can be joined to any other
    settings: str  # those of a run, for a statement that is used on its own
    conversions: Mapping[tuple[str, Type], tuple[str, str | None]]  # in place of conversion.py's
    unsure_texts: Mapping[str, str]  # by built-in: a pattern, beside its record's `unsure_text`
    reads_other_rows: str  # a pattern for functions that would mix one case's rows with another's


class Windows(NamedTuple):
    """For an engine on which totals over a history are ordered passes."""

    # What it works out over a moving frame without going through the frame again for each row.
    slides: Literal["anything", "counts and sums", "nothing"]
    has_asof: bool  # the join, which is faster than a frame
    wide: str  # a whole number, in a type whose sum cannot overflow
    ceiling: str  # the first microsecond that is not before a time, or null if it is infinite
    repeats_columns: bool  # it works out a subquery's column at each use, unless that has OFFSET
    has_lists: bool = False  # it can total a slice of a list


class Dialect(NamedTuple):
    """Each text is SQL, in which `_0` and `_1` stand for values.

    A built-in's own SQL is in its record, in `playbook_runtime.expressions.builtins`.
    """

    name: str  # the same for its driver, and for sqlglot
    by_code_point: str  # text, without any collation that ignores case or accents
    matches: str  # whether the pattern `_1` is found in `_0`
    patterns: PatternSyntax | Literal["RE2", "the runtime's"]
    set: str  # an aggregate, whose result `member` reads
    member: str  # whether `_0` is in the set `_1`
    microseconds: str  # of a time, since 1970, rounded down
    is_real_time: str | None  # whether `microseconds` is right for it, if it may not be
    earlier: str  # the clock `_0`, less `_1` microseconds
    day_of: str
    clock_of: str
    as_date: str
    as_time: str
    has_time_zones: bool  # so a connection must be set to UTC
    parameter: str  # a column of the cases, made to compare as a bound value would
    # How a query that cannot be joined to the cases is run for each of them.
    for_each_case: Literal["lateral", "lateral, without WITH", "packed as JSON", "by runs"]
    loose_types: LooseTypes | None
    expands_variables: bool  # it replaces `${name}` anywhere, even inside quotes
    quirks: Quirks | None
    windows: Windows | None
