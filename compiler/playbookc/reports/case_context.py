"""What a case's page shows beyond its result, which takes the playbook to work out."""

import re
from typing import Any

from playbook_runtime import Result
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Plan, Rule
from playbookc.reports.matches import Matches
from playbookc.reports.null_misses import interpreter_of

_QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*" """.strip()
_NAME = r"(?<![\w.])[^\W\d]\w*+(?![.(])"
_KEYWORDS = {"and", "or", "not", "in", "is", "null", "true", "false", "between", "where"}


def context_of(plan: Plan, data: dict[str, Any], result: Result | None) -> dict[str, Any]:
    """Describe a result, given as JSON data. Without its typed form, no match is looked for."""
    rules = {rule.id: rule for rule in plan.rules}
    failed = [query for query, rows in data["evidence"].items() if isinstance(rows, dict)]
    context = {
        "target_confidence": plan.policy.target_confidence,
        "labels": {label.id: label.description for label in plan.labels},
        "open_rules": [
            {"id": rule.id, "label": rule.label, "description": rule.description}
            | {"needs": [query for query in failed if query in rule.condition.reads]}
            for rule in map(rules.__getitem__, data["undecided_rules"])
        ],
    }
    if (rule := rules.get(data["hard_rule_triggered"])) is not None:
        context["written_out"] = _written_out(rule)
    if rule is not None and result is not None:
        found = Matches(rule.condition, interpreter_of(plan, result))
        context |= {"rows": found.rows, "spans": found.spans, "words": list(found.words)}
    return context


def _written_out(rule: Rule) -> list[str]:
    """Return the condition a part to a line, if it names a definition and so says little itself."""
    whole, node = describe(rule.condition), rule.condition
    names = {*re.findall(_NAME, re.sub(_QUOTED, "", rule.source))}
    if all(name.lower() in _KEYWORDS or re.search(rf"\b{name}\b", whole) for name in names):
        return []
    while node.op == "pick":
        node = node.args[0]
    parts: tuple[Expr, ...] = node.args if node.op in ("and", "or") else (node,)
    lines = [describe(part, 2 if node.op == "and" else 0) for part in parts]
    first, *others = (line.replace("\\\\", "\\") for line in lines)
    return [first, *(f"{node.op} {line}" for line in others)]
