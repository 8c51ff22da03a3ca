"""The SQL of a backtest on Spark."""

from playbook_compiler.sqlgen.dialects.base import Dialect, PatternSyntax, Windows

_MICROSECONDS = "UNIX_MICROS(CAST(_0 AS TIMESTAMP))"

DIALECT = Dialect(
    name="spark",
    by_code_point="_0 COLLATE UTF8_BINARY",
    matches="_0 RLIKE _1",
    patterns=PatternSyntax(character=r"\x{{{:X}}}", end_of_text=r"\z"),
    set="COLLECT_SET(_0)",
    member="ARRAY_CONTAINS(_1, _0)",
    microseconds=_MICROSECONDS,
    is_real_time=None,
    earlier="TIMESTAMP_MICROS(UNIX_MICROS(CAST(_0 AS TIMESTAMP)) - _1)",
    day_of="CAST(_0 AS DATE)",
    clock_of="DATE_FORMAT(_0, 'HH:mm:ss')",
    as_date="CAST(_0 AS DATE)",
    as_time="CAST(_0 AS TIMESTAMP)",
    has_time_zones=True,
    parameter="_0",
    for_each_case="lateral, without WITH",
    loose_types=None,
    expands_variables=True,
    quirks=None,
    windows=Windows(
        slides="nothing",
        has_asof=False,
        wide="CAST(_0 AS DECIMAL(38, 0))",
        ceiling=_MICROSECONDS,
        repeats_columns=False,
    ),
)
