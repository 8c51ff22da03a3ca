"""Finds the rows and values that made a rule match."""

from typing import Any

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.interpreter import Interpreter, Picked, Truth
from playbook_runtime.expressions.tree import ACROSS, STRUCTURE, Expr
from playbook_runtime.plan import Rule
from playbook_runtime.values import to_json

_ROWS_SHOWN = 10  # for each `all` or aggregate; the result's evidence has the rest


def explain(rule: Rule, interpreter: Interpreter) -> dict[str, Any]:
    """Return the `explanation` of a result, for a rule that holds."""
    witness = _Witness(interpreter)
    witness.condition(rule.condition, {}, True)
    return {
        "rule_id": rule.id,
        "description": rule.description,
        "condition": rule.source,
        "rows": [
            {"query": query, "index": index, "row": to_json(interpreter.rows[query][index])}
            for query, index in witness.rows
        ],
        "values": witness.values,
    } | ({"found": witness.found} if witness.found else {})


class _Witness:
    """Follows only the branches that settle a condition."""

    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.rows: dict[tuple[str, int], None] = {}
        self.values: dict[str, Any] = {}
        self.found: list[dict[str, Any]] = []

    def condition(self, node: Expr, picked: Picked, holds: bool) -> None:
        truth = self._interpreter.truth
        if node.op == "test":
            self._value(node.args[0], picked)
        elif node.op == "and" and holds:
            for arg in node.args:
                self.condition(arg, picked, holds)
        elif node.op in ("and", "or"):
            decisive = Truth.FALSE if node.op == "and" else Truth.TRUE
            settling = next((arg for arg in node.args if truth(arg, picked) is decisive), None)
            for arg in node.args if settling is None else [settling]:
                self.condition(arg, picked, holds)
        elif node.op == "not":
            self.condition(node.args[0], picked, not holds)
        elif node.op == "pick":
            query, rows = node.value, self._interpreter.rows.get(node.value, ())
            for index in self._interpreter.passing(node.args[0], query) if rows else ():
                self.rows[query, index] = None
                self.condition(node.args[0], {query: rows[index]}, True)
                break
            if not rows and truth(node.args[0], {query: None}) is Truth.TRUE:
                self.condition(node.args[0], {query: None}, True)
        else:
            self._value(node, picked)

    def _value(self, node: Expr, picked: Picked) -> None:
        if node.op in ("const", "list", "table", "in_rollout"):
            return
        if _has_findings(node):
            from playbook_runtime.run.findings import findings_of

            more = findings_of(node, picked, self._interpreter)
            self.rows |= dict.fromkeys(more.rows)
            self.found += [each for each in more.found if each not in self.found]
            self.values = self.values | more.values
            for arg in more.parts:
                self._value(arg, picked)
            return
        if node.op == "column" and node.value[0] not in picked:
            if not self._interpreter.rows.get(node.value[0]):
                self.values[f"count({node.value[0]})"] = 0
                return
            self.rows[node.value[0], 0] = None
        if node.is_over_rows:
            self._rows_behind(node)
        if node.op in ("column", "input", "now") or (node.is_over_rows and node.op != "values"):
            self.values.setdefault(
                describe(node), to_json(self._interpreter.as_given(node, picked))
            )
        elif node.op == "in" and node.args[1].op == "values":
            self._value(node.args[0], picked)
            self._rows_behind(node.args[1], self._interpreter.value(node.args[0], picked))
        else:
            for arg in node.args:
                self._value(arg, picked)

    def _rows_behind(self, node: Expr, wanted: Any = None) -> None:
        """Note the rows that a quantifier or aggregate rests on."""
        value, query = self._interpreter.value, node.value
        where = node.args[1] if node.is_aggregate else node.args[0]
        if node.op in ("min", "max"):
            wanted = value(node, {})
        selective = node.op in ("min", "max", "values")
        if node.op == "all" and not value(node, {}):
            return
        left = 1 if selective or node.op == "any" else _ROWS_SHOWN
        for index in self._interpreter.passing(where, query):
            picked = {query: self._interpreter.rows[query][index]}
            if selective and (wanted is None or value(node.args[0], picked) != wanted):
                continue
            self.rows[query, index] = None
            if (left := left - 1) == 0:
                break


def _has_findings(node: Expr) -> bool:
    """Say whether a reader needs more than a node's arguments to see what it gave."""
    if node.op in STRUCTURE:
        return node.op in ACROSS or node.op == "previous"
    return not (node.is_aggregate or builtin(node.op).is_obvious)
