"""The part of an explanation that shows a window, a chain of rows, or the entry of a list."""

from typing import Any, NamedTuple

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe, is_timed, literal
from playbook_runtime.expressions.interpreter import Interpreter, Picked
from playbook_runtime.expressions.tree import ACROSS, Expr
from playbook_runtime.values import to_json

_Row = tuple[str, int]  # a query, and a position among its rows
_ROWS_SHOWN = 10  # in full; `found` numbers them all


class Findings(NamedTuple):
    """What one node adds to an explanation. `parts` are the arguments still to be explained."""

    rows: list[_Row]
    values: dict[str, Any]
    found: list[dict[str, Any]]
    parts: tuple[Expr, ...] = ()


def findings_of(node: Expr, picked: Picked, interpreter: Interpreter) -> Findings:
    """Explain a look across rows, or a call whose value is not obvious from its arguments."""
    is_score = node.op == "score" and not node.bare & picked.keys()
    value = interpreter.total(node) if is_score else interpreter.value(node, picked)
    values = {} if node.is_predicate else {describe(node): to_json(value)}
    if node.op in ACROSS:
        rows, found = _across(node, interpreter)
        return Findings(rows[:_ROWS_SHOWN], values, found)
    if node.op == "previous":
        before, rows_of = interpreter.row_before(node, picked), interpreter.rows[node.value]
        return Findings([(node.value, n) for n, x in enumerate(rows_of) if x is before], values, [])
    found = []
    if value and (entry := builtin(node.op).entry):
        hit = entry(*[interpreter.value(arg, picked) for arg in node.args])
        found = [{"kind": "entry", "expression": describe(node), "text": literal(hit), "rows": []}]
    return Findings([], values, found, () if node.op == "score" else node.args)


def _across(node: Expr, interpreter: Interpreter) -> tuple[list[_Row], list[dict[str, Any]]]:
    from playbook_runtime.expressions import across

    args = [interpreter.value(arg, {}) for arg in node.args]
    steps = [arg for arg in node.args if arg.op == "events"]
    if node.op == "peak":
        positions = across.best_window(node.value, args[1], args[0])[1]
        kind, steps = "window" if is_timed(node) else "group", steps * len(positions)
    elif node.op == "sequence":
        kind, positions = "chain", across.first_chain(*args) or []
    else:
        first = across.first_unanswered(*args)
        kind, positions = "absence", [] if first is None else [first]
    if not positions:
        return [], []
    indexes = {step: list(interpreter.passing(step.args[0], step.value)) for step in set(steps)}
    chosen = list(zip(steps, positions, strict=False))
    rows = [(step.value, indexes[step][at]) for step, at in chosen]
    events = [interpreter.value(step, {})[at] for step, at in chosen]
    times = [f"{event[0].isoformat(' ').removesuffix('+00:00')}" for event in events]
    named = [
        f"{query} #{index + 1} at {time}" for (query, index), time in zip(rows, times, strict=True)
    ]
    size = f"{len(rows):,} {'row' if len(rows) == 1 else 'rows'} of {rows[0][0]}"
    text = {
        "window": f"{size}, from {times[0]} to {times[-1]}",
        "group": size,
        "chain": ", then ".join(named),
        "absence": f"{named[0]}, and none followed within {literal(args[0])}",
    }[kind]
    keys = zip(steps[0].args[3:], events[0][2:], strict=True)
    text += "".join(f", where {describe(key)} is {literal(value)}" for key, value in keys)
    numbered = [{"query": query, "index": index} for query, index in rows]
    return rows, [{"kind": kind, "expression": describe(node), "text": text, "rows": numbered}]
