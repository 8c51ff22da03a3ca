"""SQL that parses, but fails on every case or gives a value that no rule expects."""

import re

from sqlglot import exp

from playbook_compiler.catalog.catalog import within
from playbook_compiler.catalog.columns import returns_one_row
from playbook_compiler.checker.scope import QueryInfo
from playbook_compiler.diagnostics import Fix, Report
from playbook_compiler.dialect_names import DROPS_FRACTIONS, GIVES_JSON_AS_TEXT, TAKES_ANY_INTERVAL
from playbook_runtime.errors import shorten

_INTERVAL = re.compile(r"(?i)(?<![\w.:\"])interval\s+\Z")
_UNIT = re.compile(r"(?i)\s+(second|minute|hour|day|week|month|year)s?\b")
_LAST_ARROW = re.compile(
    r"""--[^\n]*|/\*.*?\*/|'[^']*'|(?P<arrow>->)\s*(?:'[^']*'|[0-9]+)\s*\)?"""
    r"(?P<cast>\s*(?:::\s*(?:text|varchar)\b|as\s+(?:text|varchar)\s*\)))?"
    r"""\s*(?:as\s+"?(?P<name>\w+)|(?P<test>=|<>|!=|(?:not\s+)?(?:in\s*\(|like))"""
    r"(?=\s*'(?!true'|false'|null')[^\W\d]))",
    re.IGNORECASE | re.DOTALL,
)
_OWN_CLOCK = re.compile(
    r"--[^\n]*|/\*.*?\*/|(?P<clock>\bage\([^,()]*\)|'localtime'(?=\s*[,)])"
    r"|'(?:today|yesterday|tomorrow)'(?=\s*(?:::|as\s)\s*(?:date|timestamp)))|'[^']*'",
    re.IGNORECASE | re.DOTALL,
)


def check_typed_parameters(query: QueryInfo, report: Report) -> None:
    """Report each `INTERVAL :x`. After any other type, a parameter is a syntax error."""
    if query.entry is None or query.checked is None:
        return
    sql = query.entry.sql.text
    for slot in query.checked.statement.slots:
        found = _INTERVAL.search(sql, max(0, slot.start - 40), slot.start)
        if found is None or sql[slot.start] != ":":
            continue
        name, end = sql[slot.start : slot.end], slot.end
        meant = f"CAST({name} AS INTERVAL)"
        if unit := _UNIT.match(sql, end):
            if query.checked.dialect in TAKES_ANY_INTERVAL:
                continue
            meant, end = f"({name} * INTERVAL '1 {unit[1].lower()}')", unit.end()
        report.add(
            "typed-parameter",
            within(query.entry.sql, (found.start(), end)),
            "a database takes only a quoted literal after `INTERVAL`, so this query would fail",
            f"write `{meant}`",
            Fix(meant),
        )


def check_json_arrows(query: QueryInfo, report: Report) -> None:
    """Report each `->` whose result is used as text, and so would keep JSON's quotes."""
    if query.entry is None or query.checked is None or "->" not in query.entry.sql.text:
        return
    for found in _LAST_ARROW.finditer(query.entry.sql.text):
        if found["name"]:
            column = query.columns.get(found["name"].lower())
            is_marked = query.checked.dialect not in GIVES_JSON_AS_TEXT and not found["cast"]
            if is_marked or column is None or column.type != "string":
                continue
        elif not found["test"]:
            continue
        message = "`->` gives JSON, whose text can keep its quotes"
        place = within(query.entry.sql, found.span("arrow"))
        report.add("quoted-json", place, message, "write `->>`", Fix("->>"))


def check_pitfalls(query: QueryInfo, report: Report) -> None:
    """Report a clock that a run cannot set, a division of counts, and a `required` total."""
    if query.entry is None or query.checked is None:
        return
    sql, tree = query.entry.sql, query.checked.statement.tree
    for found in _OWN_CLOCK.finditer(sql.text):
        if found["clock"]:
            message = f"{shorten(found[0])} reads the machine's clock or zone, and not the run's"
            help = "work it out from `:now`, which is in UTC"
            report.add("sql-pitfall", within(sql, found.span()), message, help)
    if query.checked.dialect in DROPS_FRACTIONS:
        for division in tree.find_all(exp.Div):
            if _is_a_count(division.left) and _is_a_count(division.right):
                message = (
                    "PostgreSQL and SQLite drop the fraction when one count is divided by another"
                )
                place = within(sql, (sql.text.find("/"), sql.text.find("/") + 1))
                report.add("sql-pitfall", place, message, "multiply the first by `1.0`")
    always_has_a_row = returns_one_row(tree) and not {"having", "limit"} & {
        k for k, v in tree.args.items() if v
    }
    if query.entry.required and always_has_a_row and tree.args.get("from_"):
        message = "totals have a row even over no rows, so `required` has no effect here"
        report.add("ignored-header", query.entry.place, message, "add `HAVING count(*) > 0`")


def _is_a_count(node: exp.Expr) -> bool:
    while isinstance(node, exp.Paren | exp.Filter | exp.Nullif | exp.Coalesce):
        node = node.this
    if isinstance(node, exp.Sum) and isinstance(case := node.this, exp.Case):
        outcomes = [each.args["true"] for each in case.args["ifs"]] + [case.args.get("default")]
        return all(each is None or each.is_int for each in outcomes)
    return isinstance(node, exp.Count)
