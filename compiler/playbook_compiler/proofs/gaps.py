"""Finds the edits that may change a label, and that a proof about the rules cannot see."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from playbook_compiler.proofs.behaviour import may_run_out_of_queries
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan, Query
from playbook_runtime.sql.lexing import NOT_CODE_BY_DIALECT, mask


class Gap(NamedTuple):
    """A query whose rows the rules may now see differently, and why."""

    query: str
    because: str


def find_gaps(old: Plan, new: Plan) -> Iterator[Gap]:
    """Yield a gap for each query that bears on a label and may now give other rows, or none."""
    read = _deciding_queries(old) | _deciding_queries(new)
    before = {query.id: query for query in old.queries}
    dives_left_out = may_run_out_of_queries(old) or may_run_out_of_queries(new)
    dived = {query for plan in (old, new) for dive in plan.deep_dives for query in dive.queries}
    for query in new.queries:
        if query.id not in before or not (
            query.id in read or query.required != before[query.id].required
        ):
            continue
        was, now = _meaning(before[query.id], old), _meaning(query, new)
        if changed := next((part for part in now if was[part] != now[part]), None):
            yield Gap(query.id, f"its {changed} changed")
        elif dives_left_out and query.id in dived and _schedule(old) != _schedule(new):
            yield Gap(
                query.id, "`max_queries` may stop a deep dive, and what runs when has changed"
            )


def _deciding_queries(plan: Plan) -> set[str]:
    """Return the queries that rules read, and those that settle whether these run."""
    read = {query for rule in plan.rules for query in rule.condition.reads}
    if any(query.id in read and not query.baseline for query in plan.queries):
        read.update(*[each.reads for each in plan.gates()])
    return read


def _schedule(plan: Plan) -> tuple[Any, ...]:
    baseline = {query.id for query in plan.queries if query.baseline}
    dives = [(dive.queries, dive.entries, dive.exits) for dive in plan.deep_dives]
    read = {node.value for node in walk(*plan.gates()) if node.op == "input"}
    defaults = {field.name: field.default for field in plan.inputs if field.name in read}
    return baseline, dives, defaults, plan.policy.dive_if, plan.policy.max_queries


def _meaning(query: Query, plan: Plan) -> dict[str, Any]:
    """Return all that decides which rows a case gets, by the name that a message gives it."""
    inputs = {field.parameter: (field.name, field.type, field.default) for field in plan.inputs}
    sql: object = query.version  # all that a custom store knows it by
    if query.origin == "database":
        slots = [(slot.source, slot.name) for slot in query.slots]
        sql = _readings("\0".join(query.statement.fragments)), query.statement.dialect, slots
        inputs = {name: inputs[name] for source, name in slots if source == "parameter"}
    headers = query.one_row, query.required, {n.lower(): set(v) for n, v in query.allowed}
    return {"SQL": sql, "parameters": inputs, "headers": headers, "source": query.source}


def _readings(text: str) -> list[list[str]]:
    """Return a statement's words, without comments or line breaks, as each engine reads them."""
    return [
        [text[word.start() : word.end()] for word in re.finditer(r"\S+", mask(text, dialect))]
        for dialect in (None, *NOT_CODE_BY_DIALECT)
    ]
