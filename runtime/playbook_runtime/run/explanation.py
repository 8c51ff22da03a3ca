"""The explanation in a result: just enough rows and values to show that a rule matched."""

from collections.abc import Callable
from itertools import islice
from typing import Any

from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import LEAVES, Expr, is_at_least
from playbook_runtime.plan import Rule
from playbook_runtime.run.reasons import Reason, readings
from playbook_runtime.values import to_json

_Spell = Callable[[Expr], str]  # `describe`, or a cache of it
_ROWS_SHOWN = 10  # for each `all`, aggregate or window; the result's evidence has the rest


def explain(
    rule: Rule, interpreter: Interpreter, spell: _Spell = describe, is_assumed: bool = False
) -> dict[str, Any]:
    """Return the `explanation` of a result. No rows show a rule that is only assumed to hold."""
    witness = _Witness(spell)
    if not is_assumed:
        witness.follow(Reason(interpreter, rule.condition, {}))
    explanation = {
        "rule_id": rule.id,
        "description": rule.description,
        "condition": rule.source,
        "rows": [
            {"query": query, "index": index, "row": to_json(interpreter.rows[query][index])}
            for query, index in witness.rows
        ],
        "values": witness.values,
    }
    return explanation | {"found": witness.found} if witness.found else explanation


class _Witness:
    """Where any one of several branches would settle a condition, it takes the first."""

    def __init__(self, spell: _Spell) -> None:
        self._spell = spell
        self.rows: dict[tuple[str, int], None] = {}
        self.values: dict[str, Any] = {}
        self.found: list[dict[str, Any]] = []

    def follow(self, reason: Reason) -> None:
        node, op = reason.node, reason.node.op
        if op == "pick":
            reason.holds = True  # no one row can show that it fails
            if (index := next(iter(reason.passing()), None)) is not None:
                self.rows[node.value, index] = None
                self.follow(reason.on_row(index))
            elif not reason.case.rows.get(node.value) and reason.is_known_as(True):
                self.follow(reason.on_row(None))
        elif op in ("and", "or", "not"):
            parts = reason.parts()
            if op == "or" or (op == "and" and not reason.holds):
                parts = next(([part] for part in parts if part.is_known_as(op == "or")), parts)
            for part in parts:
                self.follow(part)
        elif is_at_least(node):
            for part in reason.grounds():
                self.follow(part)
        elif op != "test" or node.args[0].op != "in_rollout":  # which no author wrote
            for each in readings(node.args[0] if op == "test" else node):
                self._note(each, reason)

    def _note(self, node: Expr, within: Reason) -> None:
        op, case = node.op, within.case
        if op == "column" and node.value[0] not in within.picked:
            if not case.rows.get(node.value[0]):
                self.values[f"count({node.value[0]})"] = 0
                return
            self.rows[node.value[0], 0] = None
        elif op == "in" or (node.is_over_rows and (op != "all" or case.value(node, {}))):
            query = node.args[1].value if op == "in" else node.value
            most = 1 if op in ("any", "min", "max", "in") else _ROWS_SHOWN
            for index in islice(within.about(node).rows_behind(), most):
                self.rows[query, index] = None
        if op in LEAVES or node.is_over_rows:
            self.values.setdefault(self._spell(node), to_json(case.as_given(node, within.picked)))
        elif op != "in":
            self._note_call(within.about(node))

    def _note_call(self, call: Reason) -> None:
        from playbook_runtime.run.findings import findings_of  # most rules never need it

        value, rows, found = findings_of(call)
        if not call.node.is_predicate:
            self.values[self._spell(call.node)] = to_json(value)
        self.rows |= dict.fromkeys(rows[:_ROWS_SHOWN])
        if found and found not in self.found:
            self.found.append(found)
