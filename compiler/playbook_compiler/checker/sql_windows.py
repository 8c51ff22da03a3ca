"""Reads how far back hand-written SQL fetches a column, where that can be seen for certain.

An estimate may be too long, but never too short: a month counts as 31 days. Anything that is
not understood gives None, which accuses nobody.
"""

import re
from collections.abc import Iterator
from datetime import timedelta
from functools import lru_cache

from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from playbook_compiler.catalog.statement import Statement

_DAY = timedelta(days=1)
_UNITS = {
    "second": timedelta(seconds=1), "minute": timedelta(minutes=1), "hour": timedelta(hours=1),
    "day": _DAY, "week": 7 * _DAY, "month": 31 * _DAY, "quarter": 92 * _DAY, "year": 366 * _DAY,
}  # fmt: skip
_SHORT_UNITS = {
    "sec": "second", "min": "minute", "h": "hour", "hr": "hour", "hh": "hour", "d": "day",
    "dd": "day", "w": "week", "mon": "month", "y": "year",
}  # fmt: skip
_AMOUNT = r"([+-]?\d+(?:\.\d+)?)\s*([a-z]+)\s*"
# Every reading of the clock is parsed as one of these names, whatever its dialect calls it.
_CLOCKS = {"now": "pb_now", "today": "pb_today"}
# Functions by their names in small letters, without `_`.
_SAME_MOMENT = {
    "datetime", "timestamp", "julianday", "unixepoch", "todatetime", "todatetime64",
    "tsordstotimestamp", "tsordstodatetime",
}  # fmt: skip
_WHOLE_DAY = {"date", "todate", "todate32", "tsordstodate", "tostartofday"}
_SHIFT = re.compile(r"(?:date|datetime|timestamp|tsords)(add|sub)")
_NAMED_SHIFT = re.compile(r"(add|subtract)([a-z]+)")  # ClickHouse's `subtractDays`
_NAMED_INTERVAL = re.compile(r"to(?:interval)?([a-z]+)")  # `toIntervalDay`, and DuckDB's `to_days`


@lru_cache(maxsize=1024)
def fetched_window(sql: str, statement: Statement, column: str) -> timedelta | None:
    """Return how long before the clock the result's `column`, in small letters, can be."""
    sql = sql[: statement.end]
    for slot in reversed(statement.slots):
        name = _CLOCKS.get(slot.source, "pb_unknown")
        sql = f"{sql[: slot.start]}{slot.prefix} {name} {sql[slot.end :]}"
    try:
        return _of_query(parse_one(sql, read=statement.dialect), column)
    except (SqlglotError, ValueError, TypeError, AttributeError, LookupError, ArithmeticError):
        return None  # as where the SQL was first parsed, or for a number past all time


def _of_query(query: exp.Expr, name: str) -> timedelta | None:
    query = query.unnest()
    if isinstance(query, exp.Union) and isinstance(left := query.left.unnest(), exp.Select):
        is_alike = left.named_selects == query.expression.named_selects
        return (
            _longest([_of_query(side, name) for side in (left, query.right)]) if is_alike else None
        )
    if not isinstance(query, exp.Select) or (column := _selected(query, name)) is None:
        return None
    where = query.args.get("where")
    found = [_of_test(where.this, column)] if where else []
    if (source := _only_source(query)) is not None:
        found.append(_of_query(source, column.name.lower()))
    return _shortest(found)


def _selected(select: exp.Select, name: str) -> exp.Column | None:
    """Return the stored column that the result passes on under this name."""
    for item in select.selects:
        if item.alias_or_name.lower() == name:
            value = _bare(item.unalias())
            return value if isinstance(value, exp.Column) else None
    is_plain = [item.sql() for item in select.selects] == ["*"] and not select.args.get("joins")
    return exp.column(name) if is_plain else None


def _only_source(select: exp.Select) -> exp.Expr | None:
    """Return the subquery, or the query of this SELECT's own WITH, that it alone reads."""
    start = next((each for each in select.iter_expressions() if isinstance(each, exp.From)), None)
    if start is None or select.args.get("joins"):
        return None
    source = start.this
    if isinstance(source, exp.Table) and not (source.db or source.alias_column_names):
        source = next((each for each in select.ctes if each.alias == source.name), None)
    is_query = isinstance(source, exp.Subquery | exp.CTE) and not source.alias_column_names
    return source.this if is_query else None


def _of_test(test: exp.Expr, column: exp.Column) -> timedelta | None:
    test = test.unnest()
    if isinstance(test, exp.And | exp.Or):
        found = [_of_test(each, column) for each in test.flatten()]
        return _shortest(found) if isinstance(test, exp.And) else _longest(found)
    if isinstance(test, exp.Between) and not test.args.get("symmetric"):
        later, earlier = test.this, test.args["low"]
    elif isinstance(test, exp.GT | exp.GTE):
        later, earlier = test.this, test.expression
    elif isinstance(test, exp.LT | exp.LTE):
        later, earlier = test.expression, test.this
    else:
        return None
    if _is_column(later, column):
        return _age(earlier)
    if isinstance(gap := earlier.unnest(), exp.Sub) and _is_column(gap.expression, column):
        return _sum(_age(gap.this), _length(later))  # as in `now() - at < INTERVAL '1 day'`
    return None


def _is_column(node: exp.Expr, column: exp.Column) -> bool:
    node = node.unnest()
    # A day is no later than its times, so a bound on the day is one on the time.
    parts = list(_arguments(node))
    node = _bare(parts[0] if _cuts_to_a_day(node) and len(parts) == 1 else node)
    if not isinstance(node, exp.Column) or node.name.lower() != column.name.lower():
        return False
    return not (node.table and column.table) or node.table.lower() == column.table.lower()


def _bare(node: exp.Expr) -> exp.Expr:
    """Take off brackets, and conversions that leave a moment as it is."""
    node = node.unnest()
    parts = list(_arguments(node))
    is_cast = isinstance(node, exp.Cast) and node.to.this.name.startswith(("TIMESTAMP", "DATETIME"))
    if is_cast or (_name(node) in _SAME_MOMENT and len(parts) == 1):
        return _bare(parts[0])
    return node


def _age(node: exp.Expr) -> timedelta | None:
    """Return how long before the clock a moment can be."""
    node = _bare(node)
    name, parts = _name(node), list(_arguments(node))
    if isinstance(node, exp.Column):
        return {"pb_now": timedelta(0), "pb_today": _DAY}.get(node.name)
    if isinstance(node, exp.Add | exp.Sub):
        is_a_day = _cuts_to_a_day(parts[0].unnest()) or parts[0].name == "pb_today"
        length = _length(parts[1], "day" if is_a_day else "")
        return _shifted(parts[0], length, isinstance(node, exp.Add))
    if name in ("datetrunc", "timestamptrunc") and not isinstance(node, exp.Anonymous):
        return _sum(_age(node.this), _amount("1", node.text("unit")))
    if shift := _SHIFT.fullmatch(name):
        if not isinstance(node, exp.Anonymous):
            moment, amount, unit = node.this, node.expression, node.text("unit") or "day"
        elif len(parts) == 3:
            moment, amount, unit = parts[2], parts[1], parts[0].name
        else:
            moment, amount, unit = parts[0], parts[1], "day"
        age = _shifted(moment, _length(amount, unit), shift[1] == "add")
        # Spark's `date_sub(time, 7)` gives a date.
        gives_a_day = name == "tsordsadd" or (len(parts) == 2 and amount.is_number)
        return _sum(age, _DAY) if gives_a_day else age
    if (shift := _NAMED_SHIFT.fullmatch(name)) and len(parts) == 2:
        return _shifted(parts[0], _length(parts[1], shift[2]), shift[1] == "add")
    if name in _SAME_MOMENT or _cuts_to_a_day(node):  # SQLite's take modifiers, like '-7 days'
        moment, *modifiers = parts
        age = _sum(_age(moment), _DAY) if _cuts_to_a_day(node) else _age(moment)
        for modifier in modifiers:
            length = _length(modifier)
            age = None if length is None or length > timedelta(0) else _sum(age, -length)
        return age
    return None


def _shifted(moment: exp.Expr, length: timedelta | None, is_added: bool) -> timedelta | None:
    if length is None:
        return None
    back = -length if is_added else length
    # Going forward, a month of 31 days would make the estimate too short.
    return _sum(_age(moment), back) if back >= timedelta(0) else None


def _length(node: exp.Expr, unit: str = "") -> timedelta | None:
    """Return the length of an interval. A plain number counts in `unit`."""
    node = node.unnest()
    if isinstance(node, exp.Neg):
        length = _length(node.this, unit)
        return None if length is None else -length
    if isinstance(node, exp.Mul):
        number, other = sorted(node.unnest_operands(), key=lambda side: not side.is_number)
        length = _length(other, unit) if number.is_number else None
        return None if length is None else length * float(number.to_py())
    if isinstance(node, exp.Interval):
        return _length(node.this, node.text("unit"))
    if isinstance(node, exp.Cast):
        return _length(node.this) if node.to.sql() == "INTERVAL" else None
    if isinstance(node, exp.Literal):
        text = node.name.strip().lower()
        if re.fullmatch(f"(?:{_AMOUNT})+", text):
            return _sum(*[_amount(*each) for each in re.findall(_AMOUNT, text)])
        return _amount(text, unit) if re.fullmatch(r"-?\d+(\.\d+)?", text) else None
    named, parts = _NAMED_INTERVAL.fullmatch(_name(node)), list(_arguments(node))
    return _length(parts[0], named[1]) if named and len(parts) == 1 else None


def _amount(number: str, unit: str) -> timedelta | None:
    unit = unit.lower().removesuffix("s")
    size = _UNITS.get(_SHORT_UNITS.get(unit, unit))
    return None if size is None else size * float(number)


def _cuts_to_a_day(node: exp.Expr) -> bool:
    return node.to.is_type("date") if isinstance(node, exp.Cast) else _name(node) in _WHOLE_DAY


def _name(node: exp.Expr) -> str:
    if not isinstance(node, exp.Func):
        return ""
    return (node.name if isinstance(node, exp.Anonymous) else node.key).lower().replace("_", "")


def _arguments(node: exp.Expr) -> Iterator[exp.Expr]:
    if isinstance(node, exp.Anonymous):
        return iter(node.expressions)
    return (each for each in node.iter_expressions() if not isinstance(each, exp.DataType))


def _sum(*lengths: timedelta | None) -> timedelta | None:
    return None if None in lengths else sum(filter(None, lengths), timedelta(0))


def _shortest(lengths: list[timedelta | None]) -> timedelta | None:
    return min((each for each in lengths if each is not None), default=None)


def _longest(lengths: list[timedelta | None]) -> timedelta | None:
    return None if None in lengths else max(each for each in lengths if each is not None)
