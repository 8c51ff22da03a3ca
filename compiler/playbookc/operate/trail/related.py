"""Says by which of its inputs a case is tied to others: its account, say, but not its amount."""

import json
import re
from collections.abc import Iterator

from playbook_runtime.audit.body import inputs_of
from playbook_runtime.plan import InputField, Plan, Sql
from playbookc.operate.trail.search import StoredSession

_AN_ID = re.compile(r"(?i:(^|_)(uu|gu)?id)$|[a-z0-9](Id|ID)$")
_AN_AMOUNT = re.compile(r"(?i)(^|_)(amount|price|total|cents|count|quantity)(_|$)")
_TIMES = ("date", "datetime", "duration")


def searchable_inputs(session: StoredSession) -> dict[str, str]:
    """Return the inputs that a session can be found by, each as it would be typed."""
    stored = inputs_of(session.body).items()
    return {name: x if isinstance(x, str) else json.dumps(x) for name, x in stored if x is not None}


def ties_of(session: StoredSession, plan: Plan) -> list[tuple[str, ...]]:
    """Return the sets of inputs that make another case worth showing, if it shares one whole."""
    stored = searchable_inputs(session)
    fields = [field for field in plan.inputs if stored.get(field.name, "").strip()]
    looked_up = set(_looked_up(plan))
    keys: list[tuple[str, ...]]
    keys = [(x.name,) for x in fields if x.name in looked_up and _may_be_a_key(x)]
    keys += [(x.name,) for x in fields if x.name not in looked_up and _is_an_id(x)]
    if any(x.name in looked_up and _may_be_a_key(x) for x in plan.inputs):
        return keys
    # Two reports of one text have an id and a time each, and are the same for all that.
    content = [x for x in fields if x.type not in _TIMES and not _is_an_id(x)]
    if keys and not any(field.type == "string" for field in content):
        return keys
    return [*keys, tuple(field.name for field in content)] if content else keys


def _is_an_id(field: InputField) -> bool:
    return field.type in ("string", "integer", "number") and bool(_AN_ID.search(field.name))


def _may_be_a_key(field: InputField) -> bool:
    is_an_amount = field.type == "integer" and _AN_AMOUNT.search(field.name)
    return _is_an_id(field) or (field.type in ("string", "integer") and not is_an_amount)


def _looked_up(plan: Plan) -> Iterator[str]:
    """Yield the inputs that a playbook finds evidence by, or rolls a rule out by."""
    names = {field.parameter: field.name for field in plan.inputs}
    for query in plan.queries:
        if query.history:
            yield from (key.input for key in query.history.same)
        elif query.sql:
            yield from (names[each] for each in _parameters(query.sql) if each in names)
    rules = plan.rules + plan.shadow_rules + plan.tags
    yield from (rule.rollout.by for rule in rules if rule.rollout)


def _parameters(sql: Sql) -> Iterator[str]:
    """Yield a query's parameters, but for a number that is a limit or a threshold."""
    for slot, left, right in zip(sql.slots, sql.fragments, sql.fragments[1:], strict=False):
        is_equated = re.search(r"(?<![<>!])=\s*$", left) or re.match(r"\s*(=|(?i:in)\b)", right)
        if slot.source == "parameter" and (slot.type != "integer" or is_equated):
            yield slot.name
