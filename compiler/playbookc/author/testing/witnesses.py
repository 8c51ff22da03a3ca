"""Writes a prover's witness as a test."""

from datetime import date
from typing import Any

from playbook_compiler.proofs.world import Witness
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan
from playbook_runtime.values import to_json
from playbookc.project.yaml_text import inline

_WIDTH = 90  # of inputs that share a line


def case_of(witness: Witness, *plans: Plan) -> dict[str, Any]:
    """Return the keys of a test that set up this case, as JSON data."""
    conditions = [rule.condition for plan in plans for rule in plan.rules + plan.tags]
    conditions += [
        c for plan in plans for dive in plan.deep_dives for c in dive.entries + dive.exits
    ]
    conditions += [plan.policy.dive_if for plan in plans if plan.policy.dive_if]
    inputs = {field.name for plan in plans for field in plan.inputs}
    case: dict[str, Any] = {"input": {k: v for k, v in witness.inputs.items() if k in inputs}}
    queries = {query.id: query for plan in plans for query in plan.queries}
    has_times = any(
        query.history
        and any(isinstance(x, date) for row in witness.rows.get(name, ()) for x in row.values())
        for name, query in queries.items()
    )
    if has_times or any(node.op == "now" for node in walk(*conditions)):
        case["now"] = witness.now
    columns = {
        (query.id, c.name.lower())
        for plan in plans
        for query in plan.queries
        for c in query.columns
    }
    evidence: dict[str, Any] = {
        query: [{k: v for k, v in row.items() if (query, k.lower()) in columns} for row in rows]
        for query, rows in witness.rows.items()
        if query in queries
    }
    for query in queries.values():
        if query.origin == "event":
            case["input"][query.id] = evidence.pop(query.id, [])
        elif query.id in witness.failed:
            evidence[query.id] = witness.error_of(query.id)
    case["evidence"] = evidence
    if witness.asked:
        case["replies"] = [{"request_evidence": sorted(witness.asked)}]
    data: dict[str, Any] = to_json(case)
    return data


def as_yaml(test: dict[str, Any]) -> str:
    """Return a test as an item of `tests:`, with a line for each row."""
    lines = []
    for key, value in test.items():
        if key == "evidence" and value:
            lines.append("evidence:")
            for query, rows in value.items():
                if isinstance(rows, dict):
                    lines.append(f"  {inline(query)}: {inline(rows)}")
                else:
                    lines += [f"  {inline(query)}:", *(f"    - {inline(row)}" for row in rows)]
        elif key == "input" and len(inline(value)) > _WIDTH:
            lines += ["input:", *(f"  {inline(name)}: {inline(x)}" for name, x in value.items())]
        elif value or key == "evidence":
            lines.append(f"{key}: {inline(value)}")
    return "- " + "\n  ".join(lines) + "\n"
