"""The SQL of a backtest on DuckDB."""

from playbook_compiler.sqlgen.dialects.base import Dialect, Windows

# A column may have nanoseconds, which the cast rounds and a run cuts off.
_NEAREST = "EPOCH_US(CAST(_0 AS TIMESTAMP))"

DIALECT = Dialect(
    name="duckdb",
    by_code_point='CAST(_0 AS TEXT) COLLATE "C"',
    matches="REGEXP_MATCHES(_0, _1)",
    patterns="RE2",
    set="LIST(_0)",
    member="LIST_CONTAINS(_1, _0)",
    microseconds=f"({_NEAREST} - CAST(_0 < CAST(_0 AS TIMESTAMP) AS INT))",
    is_real_time="ISFINITE(_0)",
    earlier="_0 - TO_MICROSECONDS(_1)",
    day_of="CAST(_0 AS DATE)",
    clock_of="CAST(_0 AS TIME)",
    as_date="CAST(_0 AS DATE)",
    as_time="CAST(_0 AS TIMESTAMP)",
    has_time_zones=True,
    parameter="_0",
    for_each_case="lateral",
    loose_types=None,
    expands_variables=False,
    quirks=None,
    windows=Windows(
        slides="anything",
        has_asof=True,
        has_lists=True,
        wide="_0",
        ceiling=f"CASE WHEN ISFINITE(_0) THEN {_NEAREST}"
        " + CAST(_0 > CAST(_0 AS TIMESTAMP) AS INT) END",
        repeats_columns=False,
    ),
)
