"""Says why each rule did or did not match, with the values that settled it."""

from collections.abc import Iterator
from itertools import islice
from typing import Literal, NamedTuple

from playbook_runtime import Result
from playbook_runtime.expressions.describe import describe, literal
from playbook_runtime.expressions.interpreter import Interpreter, Picked, Truth
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Plan

_ROWS_SHOWN = 3
_VALUES_SHOWN = 6
_LINES_SHOWN = 8
_WIDTH = 120

Status = Literal["matched", "shadowed", "no_match", "undecided", "waiting"]


class RuleAccount(NamedTuple):
    """What became of one rule. A `shadowed` rule holds, but an earlier one decided."""

    rule_id: str
    status: Status
    because: list[str]


def account_for_rules(plan: Plan, result: Result) -> list[RuleAccount]:
    """Explain every rule on the evidence that a run ended with."""
    rows = {query: found for query, found in result.evidence.items() if isinstance(found, list)}
    unavailable = {
        query.id: Truth.UNDECIDED if query.id in result.evidence else Truth.WAITING
        for query in plan.queries
        if query.id not in rows
    }
    interpreter = Interpreter(rows, result.inputs, result.ran_at, unavailable)
    accounts = []
    for rule in plan.rules:
        truth = interpreter.truth(rule.condition)
        status: Status = "undecided"
        if truth in (Truth.TRUE, Truth.FALSE):
            because = list(islice(_why(rule.condition, {}, interpreter), _LINES_SHOWN + 1))
            because[_LINES_SHOWN:] = ["and more"] * (len(because) > _LINES_SHOWN)
            held: Status = "matched" if rule.id == result.hard_rule_triggered else "shadowed"
            status = held if truth is Truth.TRUE else "no_match"
        else:
            because = [
                f"`{query}` failed: {result.evidence[query]['error']}"
                if query in result.evidence
                else f"`{query}` did not run"
                for query in sorted(rule.condition.reads & unavailable.keys())
            ]
            if truth is Truth.WAITING and rule.id not in result.undecided_rules:
                status = "waiting"
        accounts.append(RuleAccount(rule.id, status, because))
    return accounts


def _why(node: Expr, picked: Picked, interpreter: Interpreter) -> Iterator[str]:
    """Follow the parts whose truth is that of the whole: those are what settled it."""
    truth = interpreter.truth(node, picked)
    if node.op in ("and", "or"):
        for part in node.args:
            if interpreter.truth(part, picked) is truth:
                yield from _why(part, picked, interpreter)
    elif node.op == "not":
        yield from _why(node.args[0], picked, interpreter)
    elif node.op in ("pick", "any", "all") and interpreter.rows.get(node.value):
        query, inner = node.value, node.args[0]
        numbered = enumerate(interpreter.rows[query], 1)
        alike = [(n, row) for n, row in numbered if interpreter.truth(inner, {query: row}) is truth]
        for number, row in alike[:_ROWS_SHOWN]:
            for line in _why(inner, {query: row}, interpreter):
                yield f"{query} row {number}: {line}"
        if len(alike) > _ROWS_SHOWN:
            yield f"and so for {len(alike) - _ROWS_SHOWN:,} more of the rows of {query}"
    elif node.op == "pick":
        yield from _why(node.args[0], {node.value: None}, interpreter)
    else:
        values = ", ".join(dict.fromkeys(_values(node, picked, interpreter)))
        yield f"`{_brief(describe(node))}` is {truth.value}" + (f": {values}" if values else "")


def _values(node: Expr, picked: Picked, interpreter: Interpreter) -> Iterator[str]:
    query = node.value[0] if node.op == "column" else node.value
    if node.op in ("column", "any", "all") and not interpreter.rows.get(query):
        yield f"{query} has no rows"
    elif node.op == "values":
        found = sorted(map(literal, interpreter.value(node, picked)))
        shown = found[:_VALUES_SHOWN] + ["…"] * (len(found) > _VALUES_SHOWN)
        yield f"{_brief(describe(node))} is [{_brief(', '.join(shown))}]"
    elif node.op in ("sequence", "absence"):
        return  # the line itself says that no such rows were found
    elif node.op in ("column", "input", "now", "peak", "previous", "score") or node.is_over_rows:
        yield f"{_brief(describe(node))} is {_brief(literal(interpreter.as_given(node, picked)))}"
    else:
        for arg in node.args:
            yield from _values(arg, picked, interpreter)


def _brief(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
