"""Says why each rule did or did not match, with the values that settled it."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice
from typing import Literal, NamedTuple

from playbook_runtime import Result
from playbook_runtime.expressions.describe import describe, literal
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.expressions.tree import Expr, is_at_least, join, walk
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.doubts import is_in_force
from playbook_runtime.run.reasons import Reason, readings
from playbook_runtime.run.shadows import View
from playbook_runtime.values import convert

_ROWS_SHOWN = 3
_VALUES_SHOWN = 6
_LINES_SHOWN = 8
_WIDTH = 120
_EXACT = ("eq", "in", "starts_with", "ends_with")

Lists = Mapping[str, Collection[object]]  # the entries of each list that has a name
Status = Literal["matched", "shadowed", "no_match", "undecided", "assumed", "waiting", "off"]


class RuleAccount(NamedTuple):
    """What became of one rule. A `shadowed` rule holds, but an earlier one decided.

    A live rule only reports on a case if it has `expired`, or the case is `outside` its roll-out.
    """

    rule_id: str
    status: Status
    because: list[str]
    kind: Literal["rule", "tag", "shadow", "expired", "outside"] = "rule"


def account_for_rules(plan: Plan, result: Result, lists: Lists | None = None) -> list[RuleAccount]:
    """Explain every live rule and tag on the evidence that a run ended with."""
    case = _interpreter(plan, result)
    return [
        _account(plan, _as_typed(rule), result, case, lists or {})
        if is_in_force(rule, case)
        else RuleAccount(rule.id, "no_match", [_why_idle(rule, result, case)])
        for rule in plan.rules + plan.tags
    ]


def account_for_shadows(
    plan: Plan, result: Result, lists: Lists | None = None
) -> list[RuleAccount]:
    """Explain the rules that only report on this case, such as one that is not rolled out to it."""
    case, live = _interpreter(plan, result), {rule.id: rule for rule in plan.rules}
    accounts = []
    for rule in plan.shadow_rules:
        if rule.id in live and is_in_force(live[rule.id], case):
            continue
        typed = _as_typed(live[rule.id]) if rule.id in live else rule
        account = _account(plan, typed, result, View(plan, [typed.condition]).of(case), lists or {})
        status = account.status
        if rule.id in result.undecided_shadow_rules:
            status = "undecided"
        elif rule.id in result.shadow_matches:
            status = "matched"
        account = account._replace(status=status, kind="shadow")
        if rule.id in live:
            start = "It matches, but" if status == "matched" else "It cannot decide here, as"
            account = account._replace(
                kind="expired" if _has_expired(rule, case) else "outside",
                because=[f"{start} {_why_idle(rule, result, case)}.", *account.because],
            )
        accounts.append(account)
    return accounts


def _interpreter(plan: Plan, result: Result) -> Interpreter:
    rows = {query: found for query, found in result.evidence.items() if isinstance(found, list)}
    unavailable = {
        query.id: Truth.UNDECIDED if query.id in result.evidence else Truth.WAITING
        for query in plan.queries
        if query.id not in rows
    }
    return Interpreter(rows, result.inputs, result.ran_at, unavailable)


def _as_typed(rule: Rule) -> Rule:
    """Return a live rule without the tests of its expiry and its roll-out."""
    if rule.expires is None and rule.rollout is None:
        return rule
    ends = convert(rule.expires, "datetime")

    def is_added(test: Expr) -> bool:
        inner = test.args[0] if test.op == "test" else test
        sides = [(each.op, each.value) for each in inner.args]
        is_expiry = inner.op == "lt" and sides == [("now", None), ("const", ends)]
        return is_expiry or inner.op == "in_rollout"

    tests = rule.condition.args if rule.condition.op == "and" else (rule.condition,)
    return rule._replace(condition=join("and", [x for x in tests if not is_added(x)]))


def _has_expired(rule: Rule, case: Interpreter) -> bool:
    return rule.expires is not None and case.now >= convert(rule.expires, "datetime")


def _why_idle(rule: Rule, result: Result, case: Interpreter) -> str:
    """Say why a live rule is not in force for a case."""
    if _has_expired(rule, case) or rule.rollout is None:
        return f"it expired on {rule.expires}"
    share, key = rule.rollout
    if result.inputs.get(key) is None:
        return f"this case has no `{key}`, which its roll-out goes by"
    return f"this case is outside its roll-out to {share:g}% by `{key}`"


def _account(
    plan: Plan, rule: Rule, result: Result, case: Interpreter, lists: Lists
) -> RuleAccount:
    truth = case.truth(rule.condition)
    status: Status = "undecided"
    if truth in (Truth.TRUE, Truth.FALSE):
        reason = Reason(case, rule.condition, {}, truth is Truth.TRUE)
        because = _first_few(_lines(reason, lists), _LINES_SHOWN, "and there are more reasons")
        because += [
            f"input.{field.name} is read from `{'.'.join(field.path)}` in an event"
            for field in plan.inputs
            if field.path and result.inputs.get(field.name) is None
            if any(f"input.{field.name} has no value" in line for line in because)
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


def _lines(reason: Reason, lists: Lists) -> Iterator[str]:
    node = reason.node
    if node.is_over_rows and reason.case.rows.get(node.value):
        alike = list(reason.rows_behind())
        for at in alike[:_ROWS_SHOWN]:
            for line in _lines(reason.on_row(at), lists):
                yield f"{node.value} row {at + 1}: {line}"
        if len(alike) > _ROWS_SHOWN:
            yield f"and so for {len(alike) - _ROWS_SHOWN:,} more of the rows of {node.value}"
    elif node.op in ("and", "or", "not", "pick") or is_at_least(node):
        for each in reason.on_every_row() if node.op == "pick" else reason.grounds():
            yield from _lines(each, lists)
    else:
        is_exact = any(each.op in _EXACT for each in walk(node))
        shown = (_shown(reason.about(each), is_exact) for each in readings(node))
        values = ", ".join(dict.fromkeys(filter(None, shown)))
        line = f"`{_brief(describe(_with_names(node, lists)))}` is {literal(reason.holds)}"
        yield f"{line}: {values}" if values else line


def _with_names(node: Expr, lists: Lists) -> Expr:
    """Put each long list's name in its place, where a function is given one."""
    if node.op == "list" and len(node.value) > _VALUES_SHOWN:
        entries = {str(each).lower() for each in node.value}
        for name, own in lists.items():
            if entries == {str(each).lower() for each in own}:
                return Expr("variable", node.type, value=name)
    if node.op == "in" or not node.args:
        return node
    return Expr(node.op, node.type, tuple(_with_names(x, lists) for x in node.args), node.value)


def _shown(reading: Reason, is_exact: bool) -> str | None:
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
        name, value = _brief(describe(node)), case.as_given(node, reading.picked)
        if isinstance(value, str) and not is_exact:
            # An export leaves this mark at a text's ends. Only an exact test can turn on it.
            value = value.removeprefix("\ufeff").removesuffix("\ufeff")
        return f"{name} has no value" if value is None else f"{name} is {_brief(literal(value))}"
    return None


def _first_few(texts: Iterable[str], most: int, more: str) -> list[str]:
    found = list(islice(texts, most + 1))
    return [*found[:most], more] if len(found) > most else found


def _brief(text: str) -> str:
    return text if len(text) <= _WIDTH else text[: _WIDTH - 1] + "…"
