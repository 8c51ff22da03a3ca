"""Says why each rule did or did not match, with the values that settled it."""

from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from playbook_runtime import Result
from playbook_runtime.expressions.describe import describe, literal
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import is_at_least
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.doubts import is_in_force
from playbook_runtime.run.reasons import Reason, readings
from playbook_runtime.run.shadows import View

_ROWS_SHOWN = 3
_VALUES_SHOWN = 6
_LINES_SHOWN = 8
_WIDTH = 120

Status = Literal["matched", "shadowed", "no_match", "undecided", "assumed", "waiting", "off"]


class RuleAccount(NamedTuple):
    """What became of one rule. A `shadowed` rule holds, but an earlier one decided."""

    rule_id: str
    status: Status
    because: list[str]
    kind: Literal["rule", "tag", "shadow"] = "rule"


def account_for_rules(plan: Plan, result: Result) -> list[RuleAccount]:
    """Explain every live rule and tag on the evidence that a run ended with."""
    case = _interpreter(plan, result)
    return [_account(plan, rule, result, case) for rule in plan.rules + plan.tags]


def account_for_shadows(plan: Plan, result: Result) -> list[RuleAccount]:
    """Explain the rules that only report on this case, such as one that is not rolled out to it."""
    case, live = _interpreter(plan, result), {rule.id: rule for rule in plan.rules}
    accounts = []
    for rule in plan.shadow_rules:
        if rule.id not in live or not is_in_force(live[rule.id], case):
            account = _account(plan, rule, result, View(plan, [rule.condition]).of(case))
            status = account.status
            if rule.id in result.undecided_shadow_rules:
                status = "undecided"
            elif rule.id in result.shadow_matches:
                status = "matched"
            accounts.append(account._replace(status=status, kind="shadow"))
    return accounts


def _interpreter(plan: Plan, result: Result) -> Interpreter:
    rows = {query: found for query, found in result.evidence.items() if isinstance(found, list)}
    unavailable = {
        query.id: Truth.UNDECIDED if query.id in result.evidence else Truth.WAITING
        for query in plan.queries
        if query.id not in rows
    }
    return Interpreter(rows, result.inputs, result.ran_at, unavailable)


def _account(plan: Plan, rule: Rule, result: Result, case: Interpreter) -> RuleAccount:
    truth = case.truth(rule.condition)
    status: Status = "undecided"
    if truth in (Truth.TRUE, Truth.FALSE):
        reason = Reason(case, rule.condition, {}, truth is Truth.TRUE)
        because = _first_few(_lines(reason), _LINES_SHOWN, "and more")
        because += [
            f"input.{field.name} is read from `{'.'.join(field.path)}` in an event"
            for field in plan.inputs
            if field.path and result.inputs.get(field.name) is None
            if any(f"input.{field.name} is null" in line for line in because)
        ]
        counts = rule.id == result.hard_rule_triggered or not rule.label
        held: Status = "matched" if counts else "shadowed"
        status = held if truth is Truth.TRUE else "no_match"
    else:
        because = [
            f"`{query}` failed: {result.evidence[query]['error']}"
            if query in result.evidence
            else f"`{query}` did not run"
            for query in sorted(rule.condition.reads)
            if not isinstance(result.evidence.get(query), list)
        ] or ["a value that it reads is not of the type that it needs"]
        if rule.id in result.assumed_rules:
            status = "assumed"
        elif truth is Truth.WAITING and rule.id not in result.undecided_rules:
            status = "waiting"
    return RuleAccount(rule.id, status, because, "rule" if rule.label else "tag")


def _lines(reason: Reason) -> Iterator[str]:
    node = reason.node
    if node.is_over_rows and reason.case.rows.get(node.value):
        alike = list(reason.rows_behind())
        for at in alike[:_ROWS_SHOWN]:
            yield from (f"{node.value} row {at + 1}: {line}" for line in _lines(reason.on_row(at)))
        if len(alike) > _ROWS_SHOWN:
            yield f"and so for {len(alike) - _ROWS_SHOWN:,} more of the rows of {node.value}"
    elif node.op in ("and", "or", "not", "pick") or is_at_least(node):
        for each in reason.on_every_row() if node.op == "pick" else reason.grounds():
            yield from _lines(each)
    else:
        shown = (_shown(reason.about(each)) for each in readings(node))
        values = ", ".join(dict.fromkeys(filter(None, shown)))
        line = f"`{_brief(describe(node))}` is {literal(reason.holds)}"
        yield f"{line}: {values}" if values else line


def _shown(reading: Reason) -> str | None:
    """Return a value from the case in words. The line itself says what calls and tests gave."""
    node, case = reading.node, reading.case
    query = node.value[0] if node.op == "column" else node.value
    if node.op in ("column", "any", "all") and not case.rows.get(query):
        return f"{query} has no rows"
    if node.op == "in":
        among = reading.parts()[1]
        found = _first_few(sorted(map(literal, among.value())), _VALUES_SHOWN, "…")
        return f"{_brief(describe(among.node))} is [{_brief(', '.join(found))}]"
    if node.op in ("column", "input", "now", "peak", "previous", "score") or node.is_over_rows:
        return f"{_brief(describe(node))} is {_brief(literal(case.as_given(node, reading.picked)))}"
    return None


def _first_few(texts: Iterable[str], most: int, more: str) -> list[str]:
    found = list(islice(texts, most + 1))
    return [*found[:most], more] if len(found) > most else found


def _brief(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
