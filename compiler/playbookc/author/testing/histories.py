"""Reads the rows that a test gives for a history, or as the playbook's earlier decisions."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Mapping, Node, Scalar, Sequence, resolve
from playbook_compiler.past_rows import completed, in_time_order, misfits
from playbook_grammar import ParseError, nodes, parse_expression
from playbook_runtime.errors import closest, shorten
from playbook_runtime.plan import Plan, Query
from playbookc.author.testing.suite import Rows, items, read_rows

_MOST_TIMES = 100_000
_NEVER_NULL = ("at", "label", "route", "tags")  # in a decision


class Past:
    """The past of one test's case."""

    def __init__(self, plan: Plan, inputs: dict[str, Any], now: datetime, report: Report) -> None:
        self._plan = plan
        self._inputs = inputs
        self._now = now
        self._report = report

    def rows_of(self, query: Query, node: Node) -> Rows:
        """Return the rows that a history is said to give. One that it could not is an error."""
        given, rows = self._read(query, query.id, node)
        if self._report.has_errors:
            return []
        elsewhere = "decisions" if query.origin == "decisions" else "tables"
        for item, row in zip(given, rows, strict=True):
            for column, why in misfits(query, row, self._inputs, self._now):
                message = f"`{query.id}` could never return this row, as {why}"
                help = f"to test that such a row is left out, give it under `{elsewhere}`"
                self._report.add("invalid-value", item.at(column).place, message, help)
                break
        return [] if self._report.has_errors else in_time_order(query, rows)

    def among_decisions(self, queries: list[Query], node: Node) -> dict[str, Rows]:
        """Return the stored decisions that each of these histories would find."""
        histories = [query.history for query in queries if query.history]
        keys = tuple(key for history in histories for key in history.same)
        by_every_key = queries[0]._replace(history=histories[0]._replace(same=keys))
        _, rows = self._read(by_every_key, "decisions", node)
        if self._report.has_errors:
            return {}
        return {
            query.id: in_time_order(
                query,
                [row for row in rows if not any(misfits(query, row, self._inputs, self._now))],
            )
            for query in queries
        }

    def _read(self, query: Query, owner: str, node: Node) -> tuple[list[Node], Rows]:
        """Return each row, after the node that it came from."""
        assert query.history is not None
        columns, time = dict(query.columns), query.history.time
        # A real column of the same name comes first.
        shorthand = {"ago", "times"} - {name.lower() for name in columns}
        given: list[Node] = []
        rows: Rows = []
        for item in items(node):
            if not isinstance(item, Mapping):
                continue
            cells = replace(
                item, values={k: x for k, x in item.values.items() if k not in shorthand}
            )
            alone = Sequence(item.source, item.start, item.end, [cells])
            [row] = read_rows(alone, owner, columns, query.all_columns_known, self._report)
            if "ago" in shorthand and (ago := item.child("ago")):
                if time in row:
                    message = f"this row has both `ago` and `{time}`"
                    self._report.add("duplicate-key", ago.place, message, "keep one of the two")
                moment = self._moment(ago)
                row[time] = moment.date() if columns[time] == "date" else moment
            if query.origin == "decisions":
                self._check_decision(item, row)
            times = self._times(item.child("times")) if "times" in shorthand else 1
            given += [item] * times
            rows += [row] * times
        return given, completed(self._plan, query, rows, self._inputs, self._now)

    def _moment(self, ago: Node) -> datetime:
        with suppress(ParseError, OverflowError):
            parsed = parse_expression(ago.text if isinstance(ago, Scalar) else "")
            if isinstance(parsed, nodes.Literal) and isinstance(parsed.value, timedelta):
                return self._now - parsed.value
        help = "write it like `90s`, `15m`, `24h` or `30d`"
        self._report.add("invalid-value", ago.place, "`ago` should be a duration", help)
        return self._now

    def _times(self, node: Node | None) -> int:
        if node is None:
            return 1
        if type(times := resolve(node.data())) is int and 0 <= times <= _MOST_TIMES:
            return times
        message = f"`times` should be a whole number, up to {_MOST_TIMES:,}"
        self._report.add("invalid-value", node.place, message)
        return 1

    def _check_decision(self, item: Node, row: dict[str, Any]) -> None:
        for column in _NEVER_NULL:
            if column in row and row[column] is None:
                message, help = f"a decision's `{column}` is never null", "leave it out"
                self._report.add("invalid-value", item.key_place(column), message, help)
        if row.get("route") not in (None, "auto", "review"):
            message = "a route is `auto` or `review`"
            self._report.add("invalid-value", item.at("route").place, message)
        for column, noun, name, known in self._names(row):
            # An earlier version may have had other names, so only a near miss is a mistake.
            if name and name not in known and closest(name, known, 0.8):
                code = "unknown-label" if noun == "label" else "unknown-name"
                message = f"the playbook has no {noun} {shorten(name)}"
                self._report.unknown(code, item.at(column).place, message, name, known, noun + "s")

    def _names(self, row: dict[str, Any]) -> Iterator[tuple[str, str, str | None, list[str]]]:
        plan = self._plan
        for column in ("label", "outcome"):
            yield column, "label", row.get(column), [label.id for label in plan.labels]
        yield "rule", "rule", row.get("rule"), [rule.id for rule in plan.rules + plan.shadow_rules]
        for name in row.get("tags") or ():
            yield "tags", "tag", name, [tag.id for tag in plan.tags]
