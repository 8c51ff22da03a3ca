"""A backtest's stand-in for the audit store: what one version has decided of the cases so far."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Any

from playbook_runtime import Result
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Key, Plan
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.values import Row

VERDICT = ("label", "rule", "route")  # the columns that change when a rule does

_Turn = tuple[int, int]  # a case's clock in microseconds, and its key, which settles a tie
_1970 = datetime(1970, 1, 1, tzinfo=UTC)


class Decisions:
    """Serves `of: decisions`. A case sees those whose turn came before its own.

    So once all are added, any case can be run again, alone, and sees just what it saw at first.
    """

    def __init__(self, plan: Plan) -> None:
        self._parameters = {field.name: field.parameter for field in plan.inputs}
        own = [query for query in plan.queries if query.origin == "decisions"]
        self._columns = [column.name for query in own[:1] for column in query.columns]
        self._indexes: dict[tuple[Key, ...], dict[tuple[Any, ...], list[tuple[_Turn, Row]]]] = {
            query.history.same: defaultdict(list) for query in own if query.history
        }

    def add(self, key: int, result: Result) -> None:
        """Keep a case's decision. Cases must come in the order of their turns."""
        cells = result.inputs | {
            "at": result.ran_at,
            "label": result.label,
            "rule": result.hard_rule_triggered,
            "route": result.route,
            "tags": tuple(result.tags),
            "outcome": None,  # no reviewer has seen these decisions
        }
        entry = (_microseconds(result.ran_at), key), {name: cells[name] for name in self._columns}
        for same, index in self._indexes.items():
            values = tuple(cells[each.column] for each in same)
            if None not in values:
                index[values].append(entry)

    def seen_by(self, key: int, request: EvidenceRequest) -> list[Row]:
        """Return a case's rows, oldest first, and no more than it takes to show an overflow."""
        history, now = request.query.history, _microseconds(request.now)
        assert history is not None
        values = tuple(request.parameters[self._parameters[x.input]] for x in history.same)
        entries = self._indexes[history.same].get(values, [])
        start, end = (
            bisect_left(entries, turn, key=lambda entry: entry[0])
            for turn in ((now - history.within_us, 0), (now, key))
        )
        return [row for _, row in entries[start : min(end, start + request.max_rows + 1)]]


def columns_read(plan: Plan, conditions: Iterable[Expr], *names: str) -> list[str]:
    """Return those of these columns of decisions that the conditions read, like `earlier.label`."""
    own = {query.id for query in plan.queries if query.origin == "decisions"}
    found = (node.value for node in walk(*conditions) if node.op == "column")
    return sorted({f"{query}.{name}" for query, name in found if query in own and name in names})


def verdicts_read(plan: Plan, conditions: Iterable[Expr]) -> list[str]:
    """Return the columns through which a change to the rules comes back to these conditions."""
    through_tags = columns_read(plan, [tag.condition for tag in plan.tags], *VERDICT)
    return columns_read(plan, conditions, *VERDICT, *(["tags"] if through_tags else []))


def _microseconds(time: datetime) -> int:
    return (time - _1970) // timedelta(microseconds=1)
