"""The part of an explanation that shows a window, a chain of rows, or the entry of a list."""

from typing import Any

from playbook_runtime.expressions.builtins import builtin
from playbook_runtime.expressions.describe import describe, is_timed, literal
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.expressions.tree import ACROSS, Expr
from playbook_runtime.run.reasons import Reason

_Row = tuple[str, int]  # a query, and a position among its rows


def findings_of(call: Reason) -> tuple[Any, list[_Row], dict[str, Any] | None]:
    """Return a call's value, the rows that it found, and any entry for an explanation's `found`."""
    node, case = call.node, call.case
    is_score = node.op == "score" and not node.bare & call.picked.keys()
    value = case.total(node) if is_score else call.value()
    if node.op in ACROSS:
        return value, *_across(node, case)
    if node.op == "previous":
        before, rows = case.row_before(node, call.picked), case.rows[node.value]
        return value, [(node.value, n) for n, row in enumerate(rows) if row is before], None
    if value and (entry := builtin(node.op).entry):
        hit = literal(entry(*[part.value() for part in call.parts()]))
        return value, [], {"kind": "entry", "expression": describe(node), "text": hit, "rows": []}
    return value, [], None


def _across(node: Expr, interpreter: Interpreter) -> tuple[list[_Row], dict[str, Any] | None]:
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
        return [], None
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
    return rows, {"kind": kind, "expression": describe(node), "text": text, "rows": numbered}
