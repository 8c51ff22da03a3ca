"""The SQL of a backtest on SQLite."""

from playbook_compiler.sqlgen.dialects.base import Dialect, LooseTypes

_FRACTION = "CAST(SUBSTR(_0, 21, 6) AS INTEGER) - _1 % 1000000"  # below 0, it borrows a second

DIALECT = Dialect(
    name="sqlite",
    by_code_point="_0 COLLATE BINARY",
    matches="playbook_matches(_0, _1)",
    patterns="the runtime's",
    # It has no arrays, so a set is its members in hexadecimal, between commas.
    set="',' || GROUP_CONCAT(HEX(QUOTE(_0)), ',') || ','",
    member="_0 IS NOT NULL AND INSTR(_1, ',' || HEX(QUOTE(_0)) || ',') > 0",
    microseconds="CAST(STRFTIME('%s', SUBSTR(_0, 1, 19)) AS INTEGER) * 1000000"
    " + CASE WHEN SUBSTR(_0, 20, 1) = '.' THEN CAST(SUBSTR(_0, 21, 6) AS INTEGER) ELSE 0 END",
    # It would take 30 February for 2 March.
    is_real_time="DATE(SUBSTR(_0, 1, 19), '+0 days') = SUBSTR(_0, 1, 10) AND _0 >= '0001'",
    earlier=f"DATETIME(SUBSTR(_0, 1, 19), (-(_1 / 1000000) - ({_FRACTION} < 0)) || ' seconds')"
    f" || REPLACE(PRINTF('.%06d', ({_FRACTION} + 1000000) % 1000000), '.000000', '')",
    day_of="SUBSTR(_0, 1, 10)",
    clock_of="SUBSTR(_0, 12)",
    as_date="DATE(_0)",
    as_time="DATETIME(_0)",
    has_time_zones=False,
    parameter="COALESCE(_0, NULL)",  # a column has an affinity, and the result of a call has none
    for_each_case="packed as JSON",
    loose_types=LooseTypes(
        by_kind="CASE TYPEOF(_0) WHEN 'integer' THEN _1 WHEN 'real' THEN _2"
        " WHEN 'text' THEN _3 END",
        is_whole_text="INSTR(_0, CHAR(0)) = 0",
        time_pattern=r"\A[0-9]{4}-[0-9]{2}-[0-9]{2}"
        r"([ T][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]{6})?(Z|\+00:00)?)?\z",
    ),
    expands_variables=False,
    quirks=None,
    windows=None,
)
