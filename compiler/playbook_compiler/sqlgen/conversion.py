"""Converts an engine's column to a type of the language, where that is sure to be exact."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlglot import exp

from playbook_compiler.sqlgen.builder import Builder, Tree
from playbook_compiler.sqlgen.patterns import portable
from playbook_compiler.sqlgen.ranges import (
    EXACT,
    MIDDLE_TIME,
    SMALLEST,
    TIME_SPAN,
    Limits,
)
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.values import NUMERIC, Type

_SAFE = f"_0 BETWEEN -{EXACT} AND {EXACT}"
_FINITE = "ABS(CAST(_0 AS DOUBLE)) <= CAST('1.7976931348623157e308' AS DOUBLE)"
_WHOLE = f"CASE WHEN {_SAFE} THEN _0 = CAST(_0 AS BIGINT) END"
_TRUTH = "CASE WHEN _0 IN ('true', '1') THEN 1 ELSE 0 END"
_SHORT_NUMBER = r"\A-?[0-9]{1,9}(\.[0-9]{1,6})?\z"
_DOUBLE = "CAST(_0 AS DOUBLE)"
# Through text, as the driver reads it: engines round decimals and 4-byte floats differently.
_DECIMAL = "CAST(CAST(_0 AS TEXT) AS DOUBLE)"
# Text is slow, and even a 4-byte float is written exactly if it is whole and has six digits.
_WHOLE_DECIMAL = (
    "CASE WHEN _0 BETWEEN -999999 AND 999999 THEN CAST(_0 AS BIGINT) "
    f"ELSE CAST({_DECIMAL} AS BIGINT) END"
)
_DAY = 86_400_000_000

# The value, and when it is exact: always, if a condition holds, or if the text fits a pattern.
_WAYS: dict[tuple[str, Type], tuple[str, str | None]] = {
    ("boolean", "boolean"): ("CASE WHEN _0 THEN 1 WHEN NOT _0 THEN 0 END", None),
    ("integer", "boolean"): ("CAST(_0 AS BIGINT)", "_0 IN (0, 1)"),
    ("text", "boolean"): (_TRUTH, r"\A(true|false|0|1)\z"),
    ("integer", "integer"): ("CAST(_0 AS BIGINT)", None),
    ("float", "integer"): ("CAST(_0 AS BIGINT)", _WHOLE),
    ("decimal", "integer"): (_WHOLE_DECIMAL, _WHOLE),
    ("text", "integer"): ("CAST(_0 AS BIGINT)", r"\A-?[0-9]{1,18}\z"),
    ("integer", "float"): (_DOUBLE, _SAFE),
    ("integer", "number"): (_DOUBLE, _SAFE),
    **{("float", kind): (_DOUBLE, _FINITE) for kind in NUMERIC - {"integer"}},
    **{("decimal", kind): (_DECIMAL, _SAFE) for kind in NUMERIC - {"integer"}},
    **{("text", kind): (_DOUBLE, _SHORT_NUMBER) for kind in NUMERIC - {"integer"}},
    ("text", "string"): ("CAST(_0 AS TEXT)", None),
    ("integer", "string"): ("CAST(_0 AS TEXT)", None),
    ("uuid", "string"): ("CAST(_0 AS TEXT)", None),
    **{(kind, "any"): ("CAST(_0 AS TEXT)", None) for kind in ("text", "integer", "uuid")},
}  # fmt: skip


def has_many_digits(sql: Builder, cell: Tree) -> Tree:
    """Return 1 if a decimal may have more digits than a double keeps, and else 0."""
    digits = "LENGTH(TRIM(TRAILING '0' FROM CAST(_0 AS TEXT)))"
    return sql(f"CASE WHEN {digits} > 15 THEN 1 ELSE 0 END", cell)


class Converted(NamedTuple):
    """A value, which is null where it would not be exact, and the condition for that."""

    value: Tree
    unsure: Tree | None


def convert_column(
    sql: Builder, cell: Tree, kind: str, leaf: Expr, limits: Limits, allowed: Sequence[object] = ()
) -> Converted:
    """Convert `cell`, whose type in the engine is `kind`, to the type of `leaf`."""
    if loose := sql.dialect.loose_types:
        ways = [_way(sql, cell, own, leaf.type) for own in ("integer", "float", "text")]
        pick = loose.by_kind
        value = sql(pick, cell, *[each for each, _ in ways])
        exact: Tree | None = sql(pick, cell, *[x or sql("TRUE") for _, x in ways])
    else:
        value, exact = _way(sql, cell, kind, leaf.type)
    if leaf.type in ("string", "any"):
        value = sql(sql.dialect.by_code_point, value)
    tests = [_within_limits(sql, value, leaf, limits)]
    if allowed:
        tests.append(
            exp.In(this=sql("(_0)", value.copy()), expressions=[*map(sql.literal, allowed)])
        )
    for safe in filter(None, tests):
        exact = safe if exact is None else sql("CASE WHEN _0 THEN _1 END", exact, safe)
    if exact is None:
        return Converted(value, None)
    unsure = sql("_0 IS NOT NULL AND NOT COALESCE(_1, FALSE)", cell, exact)
    return Converted(sql("CASE WHEN _0 THEN _1 END", exact, value), unsure)


def _way(sql: Builder, cell: Tree, kind: str, to: Type) -> tuple[Tree, Tree | None]:
    loose = sql.dialect.loose_types
    if to in ("date", "datetime") and (kind in ("date", "timestamp") or (loose and kind == "text")):
        return _time(sql, cell, kind, to)
    own = sql.dialect.quirks.conversions if sql.dialect.quirks else {}
    way = own.get((kind, to)) or _WAYS.get((kind, to))
    if way is None:
        return sql.cast(sql("NULL"), to), sql("FALSE")
    value, exact = way
    if loose and kind == "text" and exact is None:
        exact = loose.is_whole_text
    if exact is not None and exact.startswith("\\A"):
        return sql(value, cell), _fits(sql, sql.cast(cell, "string"), exact)
    return sql(value, cell), None if exact is None else sql(exact, cell)


def _fits(sql: Builder, text: Tree, pattern: str) -> Tree:
    return sql(sql.dialect.matches, text, sql.literal(portable(pattern, sql.dialect)))


def _time(sql: Builder, cell: Tree, kind: str, to: Type) -> tuple[Tree, Tree | None]:
    value, exact = sql(sql.dialect.microseconds, cell), None
    if sql.dialect.is_real_time:
        exact = sql(sql.dialect.is_real_time, cell)
    if exact is not None and (loose := sql.dialect.loose_types):
        exact = sql("_0 AND _1", _fits(sql, cell, loose.time_pattern), exact)
    if to == "date" and kind != "date":
        midnight = sql(f"_0 % {_DAY} = 0", value)
        exact = midnight if exact is None else sql("CASE WHEN _0 THEN _1 END", exact, midnight)
    return value, exact


def _within_limits(sql: Builder, value: Tree, leaf: Expr, limits: Limits) -> Tree | None:
    if (largest := limits.largest.get(leaf)) is None:
        return None
    if leaf.type not in NUMERIC:
        return sql(f"_0 BETWEEN {MIDDLE_TIME - TIME_SPAN} AND {MIDDLE_TIME + TIME_SPAN}", value)
    if leaf.type == "integer":
        return sql(f"_0 BETWEEN -{largest} AND {largest}", value)
    return sql(f"_0 = 0 OR ABS(_0) BETWEEN _1 AND {largest}", value, sql.literal(SMALLEST))
