"""Finds the rules that missed only because a value was null, which a reader should be told."""

import operator
from collections.abc import Iterable, Iterator
from typing import Any

from playbook_compiler.operands import operands
from playbook_runtime import Result
from playbook_runtime.expressions.compiled import CompiledInterpreter
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan
from playbook_runtime.run.reasons import Reason

# The nulls that stand between a condition and a match: none if it holds, and None if it would
# fail whatever they were.
_Causes = list[str] | None


def interpreter_of(plan: Plan, result: Result, parts: dict[Any, Any] | None = None) -> Interpreter:
    """Return an interpreter over a result's evidence. A query that gave none is undecided.

    Given `parts`, it compiles its passes over rows, and keeps them there for the next result.
    """
    rows = {query: found for query, found in result.evidence.items() if isinstance(found, list)}
    absent = {query.id: Truth.UNDECIDED for query in plan.queries if query.id not in rows}
    if parts is not None:
        return CompiledInterpreter(parts, rows, result.inputs, result.ran_at, absent)
    return Interpreter(rows, result.inputs, result.ran_at, absent)


def lacked_by(plan: Plan, data: dict[str, Any]) -> dict[str, list[str]]:
    """Return the failed queries behind each rule or tag of a result that could not be evaluated."""
    from playbook_runtime.run.failures import queries_behind

    failed = [query for query, rows in data["evidence"].items() if isinstance(rows, dict)]
    return {
        rule.id: [query for query in failed if query in queries_behind(rule, plan)]
        for rule in plan.rules + plan.tags
        if rule.id in (*data["undecided_rules"], *data.get("assumed_rules", ()))
    }


class NullMisses:
    """Examines the results of one playbook."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._rules = [(rule, _sources_of_null(rule.condition)) for rule in plan.rules]

    def added_to(self, data: dict[str, Any], result: Result) -> dict[str, Any]:
        """Return a result's JSON data with `null_misses`: the causes, by the id of each rule."""
        return data | {"null_misses": dict(self._find(result))}

    def _find(self, result: Result) -> Iterator[tuple[str, list[str]]]:
        rows = {query: found for query, found in result.evidence.items() if isinstance(found, list)}
        nulls: set[object] = {"a division"} | {
            n for n, value in result.inputs.items() if value is None
        }
        for query, found in rows.items():
            nulls |= {(query, name) for row in found for name, cell in row.items() if cell is None}
        case = Interpreter(rows, result.inputs, result.ran_at)
        for rule, sources in self._rules:
            if rule.id == result.hard_rule_triggered:
                return
            could = rule.condition.reads <= rows.keys() and not sources.isdisjoint(nulls)
            if could and (causes := _causes(Reason(case, rule.condition, {}))):
                yield rule.id, list(dict.fromkeys(causes))


def _sources_of_null(condition: Expr) -> set[object]:
    """Return the columns and inputs that a rule reads, so that most rules need no closer look."""
    return {
        node.value if node.op in ("column", "input") else "a division"
        for node in walk(condition)
        if node.op in ("column", "input", "div")
    }


def _causes(reason: Reason) -> _Causes:
    """Return what keeps a condition from holding."""
    node = reason.node
    if reason.value():
        return []
    match node.op:
        case "and":
            return _every(map(_causes, reason.parts()))
        case "or":
            return _first(map(_causes, reason.parts()))
        case "pick" | "any":
            return _first(map(_causes, reason.on_every_row()))
        case "all":
            return _every(map(_causes, reason.on_every_row())) or None
        case "test":
            has_rows = all(reason.case.rows[query] for query in node.needs_row)
            return _causes(*reason.parts()) if has_rows else None
        case "const" | "not" | "is_null":
            return None  # these say themselves what null should do
        case "gt" | "ge" if node.args[0].op == "count":
            return _uncounted(node.op, *reason.parts())
    return [cause for part in reason.parts() for cause in _why_null(part)] or None


def _uncounted(op: str, count: Reason, limit: Reason) -> _Causes:
    """Return the nulls that kept rows from a count, if with those rows it would be enough."""
    if limit.value() is None:
        return list(_why_null(limit)) or None
    countable = [causes for causes in map(_causes, count.on_every_row()) if causes is not None]
    if not getattr(operator, op)(len(countable), limit.value()):
        return None
    return [cause for causes in countable for cause in causes] or None


def _why_null(reason: Reason) -> Iterator[str]:
    """Yield why a value is null. Having no rows to work on is no surprise, and no cause."""
    node, parts = reason.node, reason.parts()
    if node.is_aggregate and node.op != "values" and operands(node):
        kept = list(reason.passing())
        if kept and all(reason.item(index) is None for index in kept):
            yield from _why_null(reason.on_row(kept[0]).about(node.args[0]))
    elif node.is_over_rows or reason.value() is not None:
        return
    elif node.op in ("column", "input"):
        yield f"`{describe(node)}` is null"
    elif node.op == "div" and None not in [part.value() for part in parts]:
        yield f"the divisor `{describe(node.args[1])}` is zero"
    elif node.op == "if":
        yield from _why_null(parts[1] if parts[0].value() else parts[2])
    else:
        for part in parts:
            yield from _why_null(part)


def _every(parts: Iterable[_Causes]) -> _Causes:
    found = []
    for causes in parts:
        if causes is None:
            return None
        found += causes
    return found


def _first(parts: Iterable[_Causes]) -> _Causes:
    return next(filter(None, parts), None)
