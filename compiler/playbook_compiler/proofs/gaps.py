"""Finds the edits that may change a label, and that a proof about the rules cannot see."""

import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

from playbook_compiler.proofs.behaviour import may_run_out_of_queries
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import InputField, Plan, Query
from playbook_runtime.sql.lexing import NOT_CODE_BY_DIALECT, mask


class Gap(NamedTuple):
    """Something that the rules may now see differently, or that a result carries, and why."""

    kind: Literal["query", "input", "tag", "label", "rule"]
    name: str
    because: str


def find_gaps(old: Plan, new: Plan) -> Iterator[Gap]:
    """Yield every gap between two versions."""
    yield from _in_queries(old, new)
    yield from _in_inputs(old, new)
    yield from _in_tags(old, new)
    yield from _in_notices(old, new)


def _in_inputs(old: Plan, new: Plan) -> Iterator[Gap]:
    """Yield a gap for each input to which one event may now give another value."""
    before = {field.name: field for field in old.inputs}
    read = {
        node.value for node in walk(*old.expressions(), *new.expressions()) if node.op == "input"
    }
    for field in new.inputs:
        if (was := before.get(field.name)) is None:
            continue
        if changed := _first_change(_source(was), _source(field)):
            yield Gap("input", field.name, f"its {changed} changed")
        elif field.type.endswith("[]") and field.name in read and was.default != field.default:
            yield Gap("input", field.name, "its default changed")
        fields = {each.name: each for each in was.fields}
        for each in field.fields:
            first = fields.get(each.name, each)
            sides = [_source(x) | {"type": x.type, "default": x.default} for x in (first, each)]
            if changed := _first_change(*sides):
                yield Gap("input", f"{field.name}.{each.name}", f"its {changed} changed")


def _source(field: InputField) -> dict[str, Any]:
    return {"place in the event": field.path or (field.name,), "type": field.epoch}


def _in_tags(old: Plan, new: Plan) -> Iterator[Gap]:
    before, after = ({tag.id: tag for tag in plan.tags} for plan in (old, new))
    was, now = [x for x in before if x in after], [x for x in after if x in before]
    for name, earlier in zip(now, was, strict=True):
        if before[name].actions != after[name].actions:
            yield Gap("tag", name, "its actions changed")
        elif name != earlier:
            yield Gap("tag", name, "its place among the tags changed")


def _in_notices(old: Plan, new: Plan) -> Iterator[Gap]:
    before, after = _notice_values(old), _notice_values(new)
    for (kind, name), values in after.items():
        if before.get((kind, name), values) != values:
            yield Gap(kind, name, "the values in its notice changed")


def _notice_values(plan: Plan) -> dict[tuple[Literal["label", "rule"], str], Any]:
    """Return each notice's values, with the types and defaults of the inputs that they read."""
    values: dict[str | None, tuple[Expr, ...]] = {x.text: x.values for x in plan.notices}
    defaults = {field.name: field.default for field in plan.inputs}

    def of(notice: str | None) -> Any:
        found = values.get(notice, ())
        return found, [defaults[node.value] for node in walk(*found) if node.op == "input"]

    found: dict[tuple[Literal["label", "rule"], str], Any] = {}
    found |= {("label", label.id): of(label.notice) for label in plan.labels}
    return found | {("rule", rule.id): of(rule.notice) for rule in plan.rules}


def _first_change(was: dict[str, Any], now: dict[str, Any]) -> str | None:
    return next((part for part in now if was.get(part) != now[part]), None)


def _in_queries(old: Plan, new: Plan) -> Iterator[Gap]:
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
        if changed := _first_change(was, now):
            yield Gap("query", query.id, f"its {changed} changed")
        elif query.origin == "decisions" and (column := _stored_otherwise(query, old, new)):
            yield Gap("query", query.id, f"decisions may now be stored with another `{column}`")
        elif dives_left_out and query.id in dived and _schedule(old) != _schedule(new):
            yield Gap(
                "query",
                query.id,
                "`max_queries` may stop a deep dive, and what runs when has changed",
            )


def _stored_otherwise(query: Query, old: Plan, new: Plan) -> str | None:
    """Return a column of decisions that is read, and may differ though the labels are the same."""

    def behind(plan: Plan) -> dict[str, Any]:
        rules = [(x.id, x.condition, x.on_failure) for x in plan.rules]
        inputs = {field.name: (field.type, field.default) for field in plan.inputs}
        route = (
            {label.id for label in plan.labels if label.review},
            [(x.condition, x.on_failure) for x in plan.rules + plan.tags],
            (plan.policy, plan.scoring, plan.evidence_types, plan.on_failure),
        )
        return inputs | {"rule": rules, "route": route}

    cells = (node.value for node in walk(*new.expressions()) if node.op == "column")
    read = {name for owner, name in cells if owner == query.id}
    return _first_change(behind(old), {k: x for k, x in behind(new).items() if k in read})


def _deciding_queries(plan: Plan) -> set[str]:
    """Return the queries that rules, tags and notices read, and those that make these run."""
    read = {query for rule in plan.rules + plan.tags for query in rule.condition.reads}
    read.update(*[value.reads for notice in plan.notices for value in notice.values])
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
        slots = [(slot.source, slot.name, slot.back_us) for slot in query.slots]
        sql = _readings("\0".join(query.statement.fragments)), query.statement.dialect, slots
        inputs = {name: inputs[name] for source, name, _ in slots if source == "parameter"}
    headers = query.one_row, query.required, {n.lower(): set(v) for n, v in query.allowed}
    found: dict[str, Any] = {"origin": (query.origin, query.history is None)}
    if history := query.history:
        found |= {"`of`": history.of, "`same`": set(history.same), "`within`": history.within_us}
        found |= {"`time`": history.time, "`known_at`": history.known_at, "`id`": history.own_row}
    if query.origin == "decisions":  # which are stored under the playbook's id
        found["`use_case_id`"] = plan.id
    if not query.needs_evidence:
        keys = {key.input for key in history.same} if history else set()
        inputs = {name: each for name, each in inputs.items() if each[0] in keys}
    return found | {"SQL": sql, "parameters": inputs, "headers": headers, "source": query.source}


def _readings(text: str) -> list[list[str]]:
    """Return a statement's words, without comments or line breaks, as each engine reads them."""
    return [
        [text[word.start() : word.end()] for word in re.finditer(r"\S+", mask(text, dialect))]
        for dialect in (None, *NOT_CODE_BY_DIALECT)
    ]
