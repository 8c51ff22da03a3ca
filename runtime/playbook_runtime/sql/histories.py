"""Makes the tests of a history's SQL exact on each engine.

A bundle has them in SQL that any database takes, like `pb_history.card = ?`. That leaves three
things to the database: a collation may take `a` for `A`, a column that was declared as times may
hold days, and SQLite compares times as text. Runs and backtests both mend those from here.

In each piece of SQL, `_0` is the column, `_1` is the value, and `_2` is the clock's date.
"""

import re

from playbook_runtime.plan import Slot, Sql

ROWS = "pb_history"  # the name of the approved SELECT
TODAY = Slot("today", "now", "date")
# These take no keyword after a dot, and their quotes do not make capitals matter.
ALWAYS_QUOTED = ("sqlite",)

_CELL = rf'{ROWS}\.(?:\w+|"(?:[^"]|"")*"|`(?:[^`]|``)*`|\[[^\]]*\])'
_TEST = re.compile(rf"({_CELL}) (=|<>|<=?|>=?) \Z")
_ORDER = re.compile(rf"(?<=\nORDER BY)\s+({_CELL})")
# Whether a cell that equals a text has its very letters. A cell of another type, such as a UUID,
# passes. ClickHouse needs no such test.
_IS_EXACT = {
    "sqlite": "_0 COLLATE BINARY = _1",
    "duckdb": "ENCODE(CAST(_0 AS TEXT)) = ENCODE(CAST(_1 AS TEXT))"
    " OR TYPEOF(_0) NOT LIKE 'VARCHAR%'",
    "postgres": 'CAST(_0 AS TEXT) COLLATE "C" = CAST(_1 AS TEXT)'
    " OR CAST(PG_TYPEOF(_0) AS TEXT) NOT IN ('text', 'character varying', 'citext')",
    "mysql": "CAST(CONVERT(_0 USING utf8mb4) AS BINARY) = CAST(_1 AS BINARY)"
    " OR CHARSET(IFNULL(_0, _0)) = 'binary' OR COERCIBILITY(IFNULL(_0, _0)) = 5",
    "snowflake": "MD5(CAST(_0 AS TEXT)) = MD5(_1)",
    # Spark pads the cells of a CHAR column.
    "spark": "CAST(RTRIM(CAST(_0 AS STRING)) AS BINARY) = CAST(RTRIM(_1) AS BINARY)",
}
_AS_TEXT = {
    "sqlite": "_0",
    "duckdb": "CAST(_0 AS TEXT)",
    "postgres": "CAST(_0 AS TEXT)",
    "mysql": "CAST(_0 AS CHAR)",
    "clickhouse": "toString(_0)",
    "snowflake": "CAST(_0 AS TEXT)",
    "spark": "CAST(_0 AS STRING)",
}
# A time in UTC as microseconds, with or without `T`, seconds, decimals and `Z`.
_MOMENT = (
    "(STRFTIME('%s', SUBSTR(_0, 1, 16)) * 1000000 + CASE SUBSTR(_0, 17, 1) WHEN ':'"
    " THEN CAST(CAST(SUBSTR(_0, 18, 9) AS REAL) * 1000000 + 0.5 AS INTEGER) ELSE 0 END)"
)
# These let SQLite use an index. Each holds for every spelling of the times on its side.
_NOT_LONG_BEFORE = "_0 >= REPLACE(SUBSTR(_1, 1, 16), ' 00:00', '')"
_NOT_LONG_AFTER = "_0 < REPLACE(SUBSTR(_1, 1, 16), ' ', 'T') || '~'"


def exact_test(operator: str, slot: Slot, dialect: str | None) -> str:
    """Return the SQL that stands for one of a history's comparisons on an engine."""
    test = f"_0 {operator} _1"
    if slot.type == "string" and dialect in _IS_EXACT:
        return f"({test} {'AND' if operator == '=' else 'OR NOT'} ({_IS_EXACT[dialect]}))"
    if slot.source == "today" and dialect == "sqlite":
        return f"({test} AND _0 <> '')"  # which is how `.import` stores a blank
    if slot.source != "now" or dialect not in _AS_TEXT:
        return test
    if dialect == "sqlite":
        near = _NOT_LONG_BEFORE if slot.back_us else _NOT_LONG_AFTER
        test = f"{near} AND {_MOMENT} {operator} {_MOMENT.replace('_0', '_1')}"
    if not slot.back_us:  # a cell with no time of day is known only once its day is over
        test += f" AND (_0 < _2 OR LENGTH({_AS_TEXT[dialect]}) > 10)"
    return f"({test})"


def exact_sql(sql: Sql, dialect: str | None) -> Sql:
    """Return a history's statement for an engine. For an unknown one, it is as it was."""

    def named(cell: str) -> str:
        return re.sub(r"(?<=\.)\w+\Z", r'"\g<0>"', cell) if dialect in ALWAYS_QUOTED else cell

    parts: list[str | Slot] = []
    for fragment, slot in zip(sql.fragments, sql.slots, strict=False):
        found = _TEST.search(fragment, fragment.rfind("\n") + 1)
        assert found is not None, "the compiler writes a comparison before each slot"
        holes: dict[str, str | Slot] = {"_0": named(found[1]), "_1": slot, "_2": TODAY}
        pieces = re.split(r"(_[0-2])", exact_test(found[2], slot, dialect))
        parts += [fragment[: found.start()], *(holes.get(piece, piece) for piece in pieces)]
    ending = re.sub(_CELL, lambda found: named(found[0]), sql.fragments[-1])
    if dialect == "sqlite":
        ending = _ORDER.sub(lambda found: " " + _MOMENT.replace("_0", found[1]), ending)
    return sql_of([*parts, ending], sql.dialect)


def any_row_sql(sql: Sql) -> Sql:
    """Return a history's statement for one row of any key, with only its tests of the clock."""
    parts: list[str | Slot] = [sql.fragments[0].rpartition("\nWHERE ")[0]]
    for fragment, slot in zip(sql.fragments, sql.slots, strict=False):
        if slot.source != "parameter":
            found = _TEST.search(fragment, fragment.rfind("\n") + 1)
            assert found is not None, "the compiler writes a comparison before each slot"
            parts += ["\n  AND " if len(parts) > 1 else "\nWHERE ", found[0], slot]
    return sql_of([*parts, "\nLIMIT 1"], sql.dialect)


def sql_of(parts: list[str | Slot], dialect: str | None) -> Sql:
    """Join texts and slots into a statement."""
    fragments, slots = [""], []
    for part in parts:
        if isinstance(part, Slot):
            slots.append(part)
            fragments.append("")
        else:
            fragments[-1] += part
    return Sql(tuple(fragments), tuple(slots), dialect)
