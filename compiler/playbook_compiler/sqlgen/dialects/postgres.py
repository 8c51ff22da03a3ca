"""The SQL of a backtest on PostgreSQL."""

from playbook_compiler.sqlgen.dialects.base import Dialect, PatternSyntax, Windows

_MICROSECONDS = "CAST(EXTRACT(EPOCH FROM CAST(_0 AS TIMESTAMPTZ)) * 1000000 AS BIGINT)"

DIALECT = Dialect(
    name="postgres",
    by_code_point='CAST(_0 AS TEXT) COLLATE "default"',
    matches="_0 ~ _1",
    patterns=PatternSyntax(character=r"\U{:08X}", end_of_text=r"\Z"),
    set="ARRAY_AGG(_0)",
    member="_0 = ANY(_1)",
    microseconds=_MICROSECONDS,
    is_real_time="ISFINITE(_0)",
    earlier="_0 - _1 * INTERVAL '1 microsecond'",
    day_of="CAST(_0 AS DATE)",
    clock_of="CAST(_0 AS TIME)",
    as_date="CAST(_0 AS DATE)",
    as_time="CAST(_0 AS TIMESTAMPTZ)",
    has_time_zones=True,
    parameter="_0",
    for_each_case="lateral",
    loose_types=None,
    expands_variables=False,
    quirks=None,
    windows=Windows(
        slides="counts and sums",
        has_asof=False,
        wide="_0",
        ceiling=f"CASE WHEN ISFINITE(_0) THEN {_MICROSECONDS} END",
        repeats_columns=True,
    ),
)
