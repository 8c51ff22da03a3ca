"""Where ClickHouse reads SQL as no other engine does."""

import re
from collections.abc import Iterator

from sqlglot import exp

from playbook_compiler.catalog.facts.reading import Reading, clause_of, is_call, item_of
from playbook_compiler.catalog.facts.uses import comparisons
from playbook_runtime.plan import Origin, Use

_DAYS = r"(to)?date(32)?|to(startof(week|month|quarter|year)|monday|lastday\w+)"
_CALENDAR = (
    r"(to)?(date(32)?|year|quarter|month|week|day(of\w+)?|hour|minute)|date_?trunc"
    r"|to(startof\w+|monday|yyyy\w+|iso\w+|string|relative\w+|lastday\w+|time)|formatdatetime\w*"
    r"|datename|monthname"
)
_ZONE = re.compile(r"UTC|\w+/[A-Za-z][\w/+-]*")


def uses(reading: Reading) -> Iterator[Use]:
    """Yield the times that are taken apart with no zone, and the columns that an alias hides."""
    if reading.sql.dialect not in (None, "clickhouse"):
        return
    for node in _taken_apart(reading):
        yield from (Use("calendar", origin) for origin in reading.origins(node))
    for column in reading.tree.find_all(exp.Column):
        if _is_taken_for_an_alias(reading, column):
            for leaf in reading.in_sources(column):
                # A subquery's column is sure to be there, so it needs no table.
                origin = leaf if isinstance(leaf, Origin) else Origin(reading.name(column.this))
                yield Use("hidden", origin)


def _taken_apart(reading: Reading) -> Iterator[exp.Expr]:
    for node in reading.tree.walk():
        arguments = node.expressions
        # These count the boundaries that lie between, which for a second or a minute have no zone.
        is_in_days = is_call(node, "(date|timestamp)_?diff") and not any(
            re.search("(?i)second|minute", unit.name) for unit in arguments[:1]
        )
        if is_in_days or is_call(node, _CALENDAR):
            if not any(last.is_string and _ZONE.fullmatch(last.name) for last in arguments[-1:]):
                yield from arguments
        elif isinstance(node, exp.Extract):
            yield node.expression
        elif _is_cast_to_a_day(node):
            yield node.this
    for _, side, other in comparisons(reading):
        while isinstance(other, exp.Add | exp.Sub | exp.Paren):
            other = other.this
        slot = reading.slot(other)
        if is_call(other, _DAYS) or _is_cast_to_a_day(other) or (slot and slot.type == "date"):
            yield side  # a day starts at midnight in the zone of the time beside it


def _is_cast_to_a_day(node: exp.Expr) -> bool:
    return isinstance(node, exp.Cast) and node.to.is_type("date", "date32")


def _is_taken_for_an_alias(reading: Reading, column: exp.Column) -> bool:
    """Say whether other engines would look for this name in the tables first."""
    select = column.find_ancestor(exp.Select)
    if select is None or column.table or column.is_star:
        return False
    if clause_of(column) not in ("where", "prewhere", "joins", "expressions"):
        return False
    name = reading.name(column.this).written.strip('"`')
    return any(
        isinstance(item, exp.Alias)
        and item is not item_of(column)
        and reading.name(item.args["alias"]).written.strip('"`') == name
        and not (isinstance(item.this, exp.Column) and item.this.name == column.name)
        for item in select.selects
    )
