"""Tests each version of a backtest for leaks, and keeps those that bear on its figures."""

from collections.abc import Sequence

from playbook_compiler.case_table import all_tried
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.deciding import Decided, Progress
from playbookc.measure.backtest.future import INPUT, Findings, Leak, examine


def hindsight_of(
    engine: Engine, versions: Sequence[Decided], max_rows: int, progress: Progress
) -> Findings:
    """Return the findings of the new version, and then any others of the old one."""
    leaks: dict[tuple[str, str], Leak] = {}
    warnings: list[str] = []
    for version in versions:
        plan, is_new = version.cases.plan, version is versions[0]
        found = examine(
            engine, version.cases, queries_needed(plan), max_rows, progress, version.table
        )
        read = as_read_by(found, plan)
        warnings += read.warnings if is_new else found.warnings
        for leak in read.leaks:
            message = leak.message if is_new else f"in the old version, {leak.message}"
            leaks.setdefault((leak.query, leak.column), leak._replace(message=message))
    return Findings(list(leaks.values()), list(dict.fromkeys(warnings)))


def as_read_by(found: Findings, plan: Plan) -> Findings:
    """Make a warning of each leak that no rule reads, since it flatters none."""
    read = [leak for leak in found.leaks if _is_read(leak, plan)]
    unread = {
        (leak.query, leak.column): f"no rule reads it yet, but {leak.message}"
        for leak in found.leaks
        if leak not in read
    }
    return Findings(read, [*unread.values(), *found.warnings])


def _is_read(leak: Leak, plan: Plan) -> bool:
    conditions = [rule.condition for rule in all_tried(plan)] + plan.gates()
    if leak.query == INPUT:
        bound = {slot.name for query in queries_needed(plan) for slot in query.slots}
        read = {node.value for node in walk(*conditions) if node.op == "input"}
        read |= {field.name for field in plan.inputs if field.parameter in bound}
        return not read.isdisjoint(leak.tainted or ())
    if leak.tainted is None:
        is_required = any(query.id == leak.query and query.required for query in plan.queries)
        return is_required or any(leak.query in each.reads for each in conditions)
    columns = {node.value for node in walk(*conditions) if node.op == "column"}
    return any((leak.query, name) in columns for name in leak.tainted)
