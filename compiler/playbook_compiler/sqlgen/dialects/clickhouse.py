"""The SQL of a backtest on ClickHouse, from version 24.

Its own parts mean the same with or without the settings that turn ClickHouse's zeros into nulls.
"""

from itertools import pairwise

from sqlglot import TokenType, exp, parse_one
from sqlglot.dialects.clickhouse import ClickHouse
from sqlglot.errors import SqlglotError
from sqlglot.parsers.clickhouse import ClickHouseParser

from playbook_compiler.sqlgen.dialects.base import Dialect, Quirks
from playbook_runtime.values import Type

_KEPT = "pb_call_"
_AGGREGATES = {name.upper() for name in ClickHouseParser.AGG_FUNC_MAPPING}
# Before version 26, a cast from text may miss the nearest double. The reader of JSON does not.
_DOUBLE = "JSONExtractFloat(toString(CAST(_0 AS TEXT)))"
_SAFE = f"ABS(toFloat64(_0)) < {2**52}"
_IS_WHOLE = f"{_SAFE} AND _0 = FLOOR(_0)"
_WHOLE = "accurateCastOrNull(_0, 'Int64')"  # a cast would wrap a UInt64 round, and fail on NaN
_TEXT = ("CAST(_0 AS TEXT)", "isValidUTF8(CAST(_0 AS TEXT))")
_SHORT_NUMBER = r"\A-?(0|[1-9][0-9]{0,8})(\.[0-9]{1,6})?\z"  # JSON allows no zero in front
_TRUTH = "CASE WHEN CAST(_0 AS TEXT) IN ('true', '1') THEN 1 ELSE 0 END"
_FRACTIONS: tuple[Type, ...] = ("float", "number")


def _respell(node: exp.Expr) -> exp.Expr:
    if isinstance(node, exp.DataType):
        node.set("nullable", True)  # or else a cast of null fails
    elif isinstance(node, exp.Mod):  # version 24 is wrong on a negative number and an unsigned one
        node.set("expression", exp.Anonymous(this="toInt64", expressions=[node.expression]))
    elif isinstance(node, exp.Column) and node.name == "CURRENT_TIMESTAMP":
        return exp.Anonymous(this="now64", expressions=[exp.Literal.number(6)])
    elif isinstance(node, exp.Window) and isinstance(call := node.this, exp.Lag | exp.Lead):
        # Version 24 has only these, which see no further than their frame.
        node.set("this", exp.Anonymous(this=f"{call.key}InFrame", expressions=[call.this]))
        frame = parse_one("f() OVER (ROWS BETWEEN 1 PRECEDING AND 1 FOLLOWING)").args["spec"]
        node.set("spec", frame)
    return node


def _read_as_written(text: str) -> exp.Expr:
    """Hide functions from sqlglot, which would write some back as others that are only alike."""
    dialect = ClickHouse()
    tokens = dialect.tokenize(text)
    for token, after in pairwise(tokens):
        name = token.text.upper()
        is_call = (token.token_type, after.token_type) == (TokenType.VAR, TokenType.L_PAREN)
        is_plain = name not in _AGGREGATES and name not in ClickHouseParser.FUNCTION_PARSERS
        if is_call and is_plain and name in ClickHouseParser.FUNCTIONS:
            token.text = _KEPT + token.text
    tree = dialect.parser().parse(tokens, text)[0]
    if tree is None:
        raise SqlglotError("it is empty")
    for call in tree.find_all(exp.Anonymous):
        if isinstance(call.this, str):
            call.set("this", call.this.removeprefix(_KEPT))
    return tree


DIALECT = Dialect(
    name="clickhouse",
    by_code_point="_0",
    # Without the flag, `.` would match a line break. Without the branch that matches nothing,
    # version 24 would look for text that it wrongly takes the pattern to need.
    matches=r"match(_0, '(?-s:' || _1 || ')|[^\\s\\S]')",
    patterns="RE2",
    set="groupUniqArray(_0)",
    member="_0 IS NOT NULL AND has(_1, _0)",  # version 24 may take null for ''
    microseconds="CAST(toUnixTimestamp64Micro(toDateTime64(_0, 6, 'UTC')) AS BIGINT)",
    # Version 24 moves a time beyond its range to the first or last day, and wraps a late date.
    is_real_time="toYear(_0) BETWEEN 1901 AND 2105",
    earlier="fromUnixTimestamp64Micro(toUnixTimestamp64Micro(toDateTime64(_0, 6, 'UTC')) - _1"
    ", 'UTC')",
    day_of="toDate32(_0)",
    clock_of="formatDateTime(_0, '%T')",
    as_date="toDate32(_0)",
    as_time="toDateTime64(_0, 6, 'UTC')",
    has_time_zones=True,
    parameter="_0",
    for_each_case="by runs",
    loose_types=None,
    expands_variables=False,
    quirks=Quirks(
        respell=_respell,
        read=_read_as_written,
        nullable="toNullable(_0)",
        join_key="toInt128(_0)",  # version 24 cannot join an Int64 to a UInt64
        settings="session_timezone = 'UTC', join_use_nulls = 1, "
        "aggregate_functions_null_for_empty = 1, final = 1",
        conversions={
            ("integer", "integer"): (_WHOLE, f"{_WHOLE} IS NOT NULL"),
            ("float", "integer"): (_WHOLE, f"{_WHOLE} IS NOT NULL AND {_SAFE}"),
            ("decimal", "integer"): (f"CAST({_DOUBLE} AS BIGINT)", _IS_WHOLE),
            **{("float", to): ("CAST(_0 AS DOUBLE)", "isFinite(_0)") for to in _FRACTIONS},
            **{("decimal", to): (_DOUBLE, _SAFE) for to in _FRACTIONS},
            **{("text", to): (_DOUBLE, _SHORT_NUMBER) for to in _FRACTIONS},
            # Through text, since an enum would give its number and not its label.
            ("text", "integer"): ("CAST(CAST(_0 AS TEXT) AS BIGINT)", r"\A-?[0-9]{1,18}\z"),
            ("text", "boolean"): (_TRUTH, r"\A(true|false|0|1)\z"),
            ("text", "string"): _TEXT,
            ("text", "any"): _TEXT,
        },
        # Version 24 leaves some capitals as they are. It is right for Latin-1 and Russian.
        unsure_texts={"lower": r"[^\P{Lu}\x00-ÿЀ-Я]|[\p{Lt}\p{Nl}Ⓐ-Ⓩ]"},
        reads_other_rows="(?i)neighbor|running.*|rowNumberIn.*|block.*|isConstant|arrayJoin",
    ),
    windows=None,
)
