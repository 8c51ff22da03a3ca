"""How each engine spells its work on times."""

from datetime import timedelta
from typing import NamedTuple

from playbook_compiler.dialect_names import dialect_named


class TimeSql(NamedTuple):
    """Templates for `str.format`."""

    plus: str  # a time, a number, and a unit such as DAY
    seconds: str  # a time, as seconds since 1970
    from_count: str  # a count since 1970, and how many of it make a second
    day: str  # a time, as its date
    joined: str  # a date and a time of day
    comparable: str = "{0}"
    halves: str | None = "{0}"  # a time of day with AM or PM, if that can be read

    def after(self, time: str, span: timedelta) -> str:
        """Return the SQL for a time that is `span` later."""
        if span % timedelta(days=1):
            return self.plus.format(time, round(span.total_seconds()), "SECOND")
        return self.plus.format(time, span.days, "DAY")


SQLITE_TIME = "STRFTIME('%Y-%m-%d %H:%M:%f', {0})"
_BY_DIALECT = {
    "duckdb": TimeSql(
        plus="{0} + INTERVAL ({1}) {2}",
        seconds="EPOCH({0})",
        from_count="TO_TIMESTAMP({0} / {1})",
        halves="STRPTIME({0}, "
        "['%I:%M %p', '%I:%M:%S %p', '%I:%M%p', '%I:%M:%S%p', '%H:%M', '%H:%M:%S'])",
        day="CAST({0} AS DATE)",
        joined="{0} + CAST({1} AS TIME)",
    ),
    "postgres": TimeSql(
        plus="{0} + {1} * INTERVAL '1 {2}'",
        seconds="EXTRACT(EPOCH FROM {0})",
        from_count="TO_TIMESTAMP({0} / {1}.0)",
        day="CAST({0} AS DATE)",
        joined="{0} + CAST({1} AS TIME)",
    ),
    "sqlite": TimeSql(
        plus=SQLITE_TIME.format("{0}, {1} || ' {2}'"),
        seconds="CAST(STRFTIME('%s', {0}) AS INTEGER)",
        from_count=SQLITE_TIME.format("{0} / {1}.0, 'unixepoch'"),
        day="DATE({0})",
        joined=SQLITE_TIME.format("{0} || ' ' || {1}"),
        comparable="JULIANDAY({0})",
    ),
    "mysql": TimeSql(
        plus="{0} + INTERVAL {1} {2}",
        seconds="TIMESTAMPDIFF(SECOND, '1970-01-01', {0})",
        from_count="FROM_UNIXTIME({0} / {1})",
        day="CAST({0} AS DATE)",
        joined="TIMESTAMP({0}, {1})",
        halves=None,  # it would drop the PM
    ),
    "clickhouse": TimeSql(
        plus="{0} + INTERVAL {1} {2}",
        seconds="toInt64(toDateTime64({0}, 0, 'UTC'))",
        from_count="toDateTime64({0} / {1}, 6, 'UTC')",
        day="toDate({0})",
        joined="parseDateTime64BestEffortOrNull(concat(toString({0}), ' ', {1}), 6, 'UTC')",
    ),
    "snowflake": TimeSql(
        plus="DATEADD({2}, {1}, {0})",
        seconds="DATEDIFF(SECOND, CAST('1970-01-01' AS TIMESTAMP), {0})",
        from_count="TO_TIMESTAMP(CAST({0} * (1000000 / {1}) AS BIGINT), 6)",
        day="CAST({0} AS DATE)",
        joined="CAST(CAST({0} AS TEXT) || ' ' || CAST({1} AS TEXT) AS TIMESTAMP)",
    ),
}


def has_time_sql(dialect: str) -> bool:
    """Say whether a dialect is known here, as that of another package's driver is not."""
    return (dialect_named(dialect) or dialect) in _BY_DIALECT


def time_sql(dialect: str) -> TimeSql:
    """Return the spellings of a store's dialect."""
    return _BY_DIALECT[dialect_named(dialect) or dialect]
