"""Keeps what a playbook lists under `never_store` out of all that a backtest says of a case.

A report is passed around as freely as an audit record, so it lacks the same values.
"""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from playbook_runtime import Bundle, Result
from playbook_runtime.audit.masking import (
    INPUT,
    NOT_STORED,
    hidden_columns,
    hides_anything,
    mask_result,
    reads_any,
)
from playbook_runtime.plan import InputField, Plan, Rule
from playbook_runtime.values import to_json


def hiding_alike(bundles: Sequence[Bundle]) -> list[Bundle]:
    """Return these versions of a playbook, each hiding whatever any of them does."""
    plans = [bundle.plan for bundle in bundles if hides_anything(bundle.plan)]
    if len(bundles) == 1 or not plans:
        return list(bundles)
    inputs = {field.name for plan in plans for field in plan.inputs if field.never_store}
    columns = {(q.id, name) for plan in plans for q in plan.queries for name in q.never_store}

    def marked(field: InputField) -> InputField:
        items = (x._replace(never_store=(field.name, x.name) in columns) for x in field.fields)
        return field._replace(never_store=field.name in inputs, fields=tuple(items))

    def widened(plan: Plan) -> Plan:
        queries = (
            query._replace(never_store=tuple(sorted(x for id, x in columns if id == query.id)))
            for query in plan.queries
        )
        return plan._replace(inputs=tuple(map(marked, plan.inputs)), queries=tuple(queries))

    return [Bundle(widened(bundle.plan)) for bundle in bundles]


def shown_inputs(plan: Plan, given: Mapping[str, Any]) -> dict[str, Any]:
    """Return a case's inputs as JSON data. A list with a hidden field is hidden whole."""
    inputs: dict[str, Any] = to_json(given)
    # As they were given, the items may have their fields at any path, or be text.
    lists = {x.name for x in plan.inputs if any(item.never_store for item in x.fields)}
    rows = {x: inputs[x] for x in lists if isinstance(inputs.get(x), list)}
    rows = {x: [row for row in items if isinstance(row, dict)] for x, items in rows.items()}
    hidden = hidden_columns(plan, {"inputs": inputs, "evidence": rows}).get(INPUT, ())
    return {x: NOT_STORED if x in lists or x.lower() in hidden else inputs[x] for x in inputs}


def is_any_hidden(shown: Iterable[object]) -> bool:
    """Say whether any of these values only stands for one that is never stored."""
    return NOT_STORED in shown


def shown_values(plan: Plan, rule: Rule, result: Result, values: dict[str, Any]) -> dict[str, Any]:
    """Return what a rule read, with none of the values if it reads a hidden one."""
    if not hides_anything(plan):
        return values
    hidden = hidden_columns(plan, result.to_dict())
    columns = [(query, name) for query, names in hidden.items() for name in names]
    return dict.fromkeys(values, NOT_STORED) if reads_any([rule.condition], columns) else values


def shown_result(plan: Plan, result: Result) -> tuple[dict[str, Any], list[list[str]]]:
    """Return a result as JSON data, and each `[query, column]` that is hidden in it."""
    data, hidden = mask_result(result.to_dict(), plan)
    if any(result.inputs[name] == result.ran_at for query, name in hidden if query == INPUT):
        data["ran_at"] = NOT_STORED
    return data, hidden


def rules_that_read(plan: Plan, hidden: list[list[str]]) -> set[str]:
    """Return the ids of the rules and tags that read any of those columns."""
    rules = plan.rules + plan.shadow_rules + plan.tags
    return {rule.id for rule in rules if hidden and reads_any([rule.condition], hidden)}
