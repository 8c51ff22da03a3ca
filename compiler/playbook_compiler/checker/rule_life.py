"""Makes a rule's status, expiry and roll-out part of its condition.

Every back end, the prover included, then knows when a rule is in force without being told.
"""

from datetime import UTC, datetime
from fractions import Fraction

from playbook_compiler.checker.context import build
from playbook_compiler.checker.scope import ERROR, Scope
from playbook_compiler.documents.tree import Node
from playbook_compiler.documents.validation import BROKEN
from playbook_compiler.playbook import HardRule, Rollout
from playbook_runtime import plan
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.tree import FALSE, TRUE, Expr, join, negate
from playbook_runtime.values import TYPE_WORDS, convert

Sides = tuple[plan.Rule | None, plan.Rule | None]  # as a live rule, and as a shadow rule


def sides_of(
    rule: HardRule, condition: Expr, node: Node, scope: Scope, on_failure: plan.OnFailure
) -> Sides:
    """Return a rule as it decides, and as it only reports. It may be both, for different cases."""
    tests = [TRUE if rule.status == "live" else FALSE]
    if rule.expires not in (None, BROKEN):
        tests.append(_before_expiry(rule, node, scope))
    if rule.rollout is not None:
        tests.append(_in_rollout(rule.rule_id, rule.rollout, node.at("rollout", "by"), scope))
    if rule.status == "off":
        return None, None
    whole = plan.Rule(
        id=rule.rule_id,
        condition=condition,
        label=rule.outcome,
        source=rule.condition.strip(),
        bypass_model=rule.bypass_llm,
        description=rule.description,
        actions=tuple(rule.actions),
        notice=rule.notice,
        owner=rule.owner,
        expires=rule.expires,
        rollout=plan.Rollout(rule.rollout.percent, rule.rollout.by) if rule.rollout else None,
        on_failure=rule.on_failure or on_failure,
    )
    in_force = join("and", tests)
    if in_force in (TRUE, FALSE) or condition is ERROR:
        return (None, whole) if in_force == FALSE else (whole, None)
    return (
        whole._replace(condition=join("and", [condition, in_force])),
        whole._replace(condition=join("and", [condition, negate(in_force)])),
    )


def _before_expiry(rule: HardRule, node: Node, scope: Scope) -> Expr:
    midnight = convert(rule.expires, "datetime")
    if rule.status == "live" and midnight <= datetime.now(UTC):
        message = (
            f"the rule {shorten(rule.rule_id)} expired on {rule.expires}, and now only reports"
        )
        ask = f"ask {shorten(rule.owner)} whether to " if rule.owner else ""
        help = f"{ask}move the date, or remove the rule"
        scope.report.add("rule-expired", node.at("expires").place, message, help)
    before = build("lt", Expr("now", "datetime"), Expr("const", "datetime", value=midnight))
    return build("test", before)


def _in_rollout(rule_id: str, rollout: Rollout, by: Node, scope: Scope) -> Expr:
    if rollout.by == BROKEN or not isinstance(rollout.percent, int | float):
        return TRUE
    if rollout.by not in scope.inputs and scope.knows_all_inputs:
        message = f"there is no input {shorten(rollout.by)}"
        scope.report.unknown("unknown-input", by.place, message, rollout.by, scope.inputs, "inputs")
    if (field := scope.inputs.get(rollout.by)) is None:
        return TRUE
    if field.type not in ("string", "integer"):
        message = f"a roll-out goes by an id, but `{field.name}` is {TYPE_WORDS[field.type]}"
        scope.report.add("type-mismatch", by.place, message, "name a `string` or `integer` input")
    if rollout.percent == 0:
        return FALSE
    limit = f"{int(Fraction(str(rollout.percent)) * 2**32 / 100):08x}"
    if rollout.percent == 100:
        if field.required or field.default is not None:
            return TRUE
        limit = "g"  # above every hash, so that only null is left out
    texts = [Expr("const", "string", value=each) for each in (rule_id, limit)]
    return build("test", build("in_rollout", Expr("input", field.type, value=field.name), *texts))
