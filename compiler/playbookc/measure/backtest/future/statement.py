"""Finds where a query names its tables, so that only those need be swapped."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.tokenizer_core import TokenType

from playbook_compiler.catalog.transpile import slots_in, with_marks
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Slot, Sql
from playbook_runtime.sql.histories import sql_of
from playbook_runtime.sql.lexing import mask
from playbookc.measure.backtest.future.asking import Database, Parts

_MARK = re.compile(r"playbookc_slot_(\d+)_")
_FINAL = re.compile(r"(?i)\s+final\b")
_DEEPEST_VIEW = 8
_MAY_MOVE_BACK = (exp.Sub, exp.DateSub, exp.DateTrunc, exp.TimestampTrunc, exp.Least, exp.Case)
_UPPER_BOUNDS: dict[type, str] = {exp.LT: "<", exp.LTE: "<="}
_LOWER_BOUNDS: dict[type, str] = {exp.GT: "<", exp.GTE: "<="}  # as they read from right to left


class Reference(NamedTuple):
    """One place where a table is read."""

    node: exp.Table
    start: int
    end: int
    sql: str  # the table's name, as written
    alias: str  # by which the query knows it
    final: str  # ClickHouse's FINAL, which must stay with the table


class Statement:
    """A query's SQL, with the SQL of each view in place of its name."""

    def __init__(self, sql: Sql, database: Database) -> None:
        self._sql, self._database = sql, database
        self._read(with_marks(sql))
        self._drop_schemas_of_columns()
        self.closed_views: set[str] = set()  # whose SQL cannot be had
        for _ in range(_DEEPEST_VIEW):
            views: dict[Reference, Parts] = {
                x: [f"({body}\n)"] for x in self.references if (body := self._view(x))
            }
            if not views:
                break
            self._read("".join(map(str, self._swapped(views))))
            self._drop_schemas_of_columns()

    def with_tables(self, tables: Mapping[Reference, Parts]) -> Sql:
        """Return the statement with a subquery in the place of each of these tables."""
        parts: Parts = []
        for part in self._swapped(tables):
            if isinstance(part, Slot):
                parts.append(part)
            else:
                pieces = enumerate(_MARK.split(part))
                parts += [self._sql.slots[int(x)] if at % 2 else x for at, x in pieces]
        return sql_of(parts, None)

    def uses(self, table: Reference, column: str) -> list[exp.Expr]:
        """Return each place that may read a table's column, be it through a `*`."""
        select = table.node.parent_select or self._tree
        stars = [x for x in select.find_all(exp.Star) if not isinstance(x.parent, exp.Count)]
        named = [x for x in select.find_all(exp.Column) if _is_column(x, table, column)]
        return [*named, *stars]

    def bound(self, table: Reference, column: str) -> str | None:
        """Return `<` or `<=` if each row that is read must pass that very test against the clock.

        This only saves a test whose answer is sure. Any other wording is left to the data.
        """
        found = set()
        for test in _conditions_on(table.node):
            sides = test.this, test.args.get("expression")
            if isinstance(test, exp.Between):
                operator, (low, high) = "<=", (test.this, test.args["high"])
            elif type(test) in _UPPER_BOUNDS:
                operator, (low, high) = _UPPER_BOUNDS[type(test)], sides
            elif type(test) in _LOWER_BOUNDS:
                operator, (high, low) = _LOWER_BOUNDS[type(test)], sides
            else:
                continue
            if _is_column(low, table, column) and self._is_clock(high):
                found.add(operator)
        return min(found, default=None)

    def behind(self, table: Reference, names: Collection[str]) -> set[str]:
        """Return the columns of a table that these times are made of, and are no earlier than."""
        select = table.node.parent_select
        items = {x.output_name.lower(): x for x in select.selects} if select else {}
        found = {name for name in names if name not in items and select and select.is_star}
        for item in (items[name] for name in names if name in items):
            if not item.find(*_MAY_MOVE_BACK):
                columns = item.find_all(exp.Column)
                found |= {x.name.lower() for x in columns if _is_column(x, table, x.name)}
        return found

    def is_compared(self, table: Reference, column: str) -> bool:
        """Say whether a column, with no other beside it, is on one side of a comparison."""
        return any(len(columns) == 1 for _, columns in self._sides(table, column))

    def is_local(self, table: Reference, column: str) -> bool:
        """Say whether a time is compared only once a zone or another column has moved it."""
        return any(
            side.find(exp.AtTimeZone, exp.ConvertTimezone) or len(columns) > 1
            for side, columns in self._sides(table, column)
        )

    def _sides(self, table: Reference, column: str) -> Iterator[tuple[exp.Expr, set[str]]]:
        """Yield each side of a comparison that has this column, and all the columns there."""
        for use in self.uses(table, column):
            test = use.find_ancestor(exp.GT, exp.GTE, exp.LT, exp.LTE, exp.EQ, exp.Between)
            for side in test.iter_expressions() if test else ():
                columns = [x for x in side.find_all(exp.Column) if not self._slot(x)]
                if any(each is use for each in columns):
                    yield side, {each.name.lower() for each in columns}

    def is_awaited(self, table: Reference, column: str) -> bool:
        """Say whether the query asks for `column > :now`, so its author knows it to lie ahead."""
        return any(
            isinstance(use.parent, exp.GT | exp.GTE) and self._is_clock(use.parent.expression)
            for use in self.uses(table, column)
        )

    def keys(self, table: Reference) -> Iterator[tuple[str, Slot]]:
        """Yield each column of a table that must equal an input, and that input."""
        for test in _conditions_on(table.node):
            if isinstance(test, exp.EQ):
                for one, other in ((test.left, test.right), (test.right, test.left)):
                    slot = self._slot(other)
                    if slot and slot.source == "parameter" and _is_column(one, table, one.name):
                        yield one.name, slot

    def _slot(self, node: exp.Expr | None) -> Slot | None:
        found = next(slots_in(node), None) if isinstance(node, exp.Column) else None
        return self._sql.slots[found[1]] if found else None

    def _is_clock(self, node: exp.Expr | None) -> bool:
        return (slot := self._slot(node)) is not None and slot.source == "now"

    def _read(self, text: str) -> None:
        try:
            self._text, self._tree = text, sqlglot.parse_one(text, read=self._database.grammar)
        except (SqlglotError, ValueError, TypeError, AttributeError, LookupError, RecursionError):
            raise EvidenceError("its SQL cannot be parsed") from None
        self.references: list[Reference] = []
        self.has_hidden_tables = False  # as in `query_table('logins')`
        for node in self._tree.find_all(exp.Table):
            if not all("start" in x.meta and isinstance(x, exp.Identifier) for x in node.parts):
                self.has_hidden_tables |= any(x.is_string for x in node.find_all(exp.Literal))
            elif node.parts and not _is_a_cte(node):
                self.references.append(_reference(node, text))

    def _drop_schemas_of_columns(self) -> None:
        """Write `shop.logins.ts` as `logins.ts`, since a subquery's alias is in no schema."""
        schemas = {(x.node.db.lower(), x.node.name.lower()) for x in self.references}
        columns = [
            x
            for x in self._tree.find_all(exp.Column)
            if (x.db.lower(), x.table.lower()) in schemas and x.db
        ]
        spans = [(x.parts[0].meta["start"], x.args["table"].meta["start"]) for x in columns]
        text = self._text
        for start, end in sorted(spans, reverse=True):
            text = text[:start] + text[end:]
        if spans:
            self._read(text)

    def _swapped(self, tables: Mapping[Reference, Parts]) -> Parts:
        parts: Parts = []
        done = 0
        for table in sorted(tables, key=lambda each: each.start):
            parts += [self._text[done : table.start], *tables[table], f" AS {table.alias}"]
            done = table.end
        return [*parts, self._text[done:]]

    def _view(self, table: Reference) -> str | None:
        """Return the SELECT of a view. A view of totals has no times, but its tables have."""
        found = self._database.views.get(table.node.name.lower(), [])
        body = _select_of(found[0], self._database.grammar) if len(found) == 1 else None
        if found and body is None:
            self.closed_views.add(table.node.name)
        return body


def _reference(node: exp.Table, text: str) -> Reference:
    start, last = node.parts[0].meta["start"], node.parts[-1].meta
    name = text[start : last["end"] + 1]
    if (alias := node.args.get("alias")) and alias.this:
        last = alias.this.meta
    end = last["end"] + 1
    final = found[0] if (found := _FINAL.match(text, end)) else ""
    return Reference(node, start, end + len(final), name, text[last["start"] : end], final)


def _select_of(view: str, grammar: str | None) -> str | None:
    """Return the SELECT of a view's definition, unless that gives its columns other names."""
    view = view[: len(mask(view).rstrip("; \t\r\n"))]
    try:
        tokens = sqlglot.tokenize(view, read=grammar)
    except SqlglotError:
        return None
    if not tokens or tokens[0].token_type is not TokenType.CREATE:
        return view or None
    for token in tokens:
        if token.token_type is TokenType.L_PAREN:
            break
        if token.token_type is TokenType.ALIAS:
            return view[token.end + 1 :]
    return None


def _is_a_cte(table: exp.Table) -> bool:
    node: exp.Expr = table
    while node.parent is not None and not table.db:
        child, node = node, node.parent
        if isinstance(node, exp.With):  # a CTE sees those before it, and may hide its own table
            seen = node.expressions if node.recursive else node.expressions[: child.index]
        else:
            seen = node.ctes if isinstance(node, exp.Query) and child.arg_key != "with_" else []
        if any(each.alias.lower() == table.name.lower() for each in seen):
            return True
    return False


def _is_column(node: exp.Expr | None, table: Reference, column: str) -> bool:
    return (
        isinstance(node, exp.Column)
        and node.name.lower() == column.lower()
        and node.table.lower() in ("", table.node.alias_or_name.lower())
    )


def _conditions_on(table: exp.Table) -> Iterator[exp.Expr]:
    """Yield the tests that a row of the table must pass, to have any part in the result."""
    select, join = table.parent_select, table.parent
    joins = (select.args.get("joins") or []) if select else []
    # With these, a row that fails a test still takes the place of another, or of a null.
    if select is None or any(x.side in ("RIGHT", "FULL") or x.method for x in joins):
        return
    where = select.args.get("where")
    pending = [where and where.this, join.args.get("on") if isinstance(join, exp.Join) else None]
    while pending:
        if isinstance(test := pending.pop(), exp.And | exp.Paren):
            pending += test.iter_expressions()
        elif test is not None:
            yield test
