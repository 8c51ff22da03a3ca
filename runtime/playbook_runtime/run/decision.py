"""Settles the label and the route. This is the only place where either is chosen."""

import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.tree import may_be_unknown, walk
from playbook_runtime.plan import Label, Plan, Rule
from playbook_runtime.run.case import Case
from playbook_runtime.run.confidence import (
    NO_OPINION,
    RULE_DECIDED,
    Opinion,
    measure_confidence,
    unmet_evidence_types,
)
from playbook_runtime.run.explanation import explain
from playbook_runtime.run.result import Result
from playbook_runtime.run.rules import RuleBook, Ruling

if TYPE_CHECKING:
    from playbook_runtime.run.doubts import Doubts
    from playbook_runtime.run.shadows import Shadows
    from playbook_runtime.run.tags import Tags


class Advice(NamedTuple):
    """What came of asking a model. With no verdict, `label` and `opinion` are None."""

    label: str | None
    opinion: Opinion | None
    review_reasons: list[str]
    lacked_evidence: bool  # the model said so, or was shown only part of it
    record: dict[str, Any]  # its part of the result, by field


class Examiners:
    """What looks at each case of one playbook. Threads may share it."""

    def __init__(self, plan: Plan) -> None:
        self.rules = RuleBook(plan)
        self.doubts = _doubts_of(plan)
        self.shadows = _shadows_of(plan)
        self.tags = _tags_of(plan)
        self.notices = {notice.text: notice for notice in plan.notices}
        self.describe = cache(describe)  # explanations name the same few expressions in every run


def _doubts_of(plan: Plan) -> "Doubts | None":
    conditions = [rule.condition for rule in plan.rules] + plan.gates()
    if not any(x.bare for x in conditions) and not any(map(may_be_unknown, walk(*conditions))):
        return None
    from playbook_runtime.run.doubts import Doubts

    return Doubts(plan, plan.rules)


def _shadows_of(plan: Plan) -> "Shadows | None":
    if not (plan.shadow_rules or plan.scores):
        return None
    from playbook_runtime.run.shadows import Shadows

    return Shadows(plan)


def _tags_of(plan: Plan) -> "Tags | None":
    if not plan.tags:
        return None
    from playbook_runtime.run.tags import Tags

    return Tags(plan)


def treat(
    label: Label, rule: Rule | None, is_in_doubt: bool, tags: Sequence[Rule] = ()
) -> tuple[Literal["auto", "review"], list[str], str | None]:
    """Return the route, the actions and the notice that go with a label. Backtests ask too."""
    notice = (rule and rule.notice) or label.notice
    if is_in_doubt or label.review:
        return "review", [], notice
    actions = label.actions + rule.actions if rule else label.actions
    for tag in tags:
        actions += tag.actions
    return "auto", list(dict.fromkeys(actions)) if actions else [], notice


def decide(
    case: Case,
    examiners: Examiners,
    ruling: Ruling,
    advice: Advice | None,
    digest: str,
    session_id: str,
) -> Result:
    """Return the result of a case on which all evidence and advice is in."""
    plan, rule = case.plan, ruling.rule
    verdict = None if advice is None else advice.label
    decided_by: Literal["rule", "model", "default"]
    if rule is not None:
        label, decided_by = rule.label, "rule"
    elif verdict is not None:
        label, decided_by = verdict, "model"
    else:
        label, decided_by = plan.default_label, "default"
    needs_model = rule is None and plan.unmatched == "ask"
    opinion = None if advice is None else advice.opinion
    opinion = opinion or (NO_OPINION if needs_model else RULE_DECIDED)
    unmet = unmet_evidence_types(case) if plan.evidence_types else []
    confidence = measure_confidence(case, opinion, bool(unmet))

    seen = examiners.rules.interpreter(case)
    doubts = examiners.doubts.about_ruling(ruling, seen) if examiners.doubts else []
    undecided, waiting, assumed = ruling.undecided, ruling.waiting, list(ruling.assumed)
    tags: list[Rule] = []
    if examiners.tags:
        tagging = examiners.tags.apply(case, seen)
        tags, doubts, assumed = tagging.held, doubts + tagging.doubts, assumed + tagging.assumed
        undecided, waiting = undecided + tagging.undecided, waiting + tagging.waiting

    reasons = ["undecided_rule"] if undecided else []
    [chosen] = [each for each in plan.labels if each.id == label]
    if chosen.review:
        reasons.append("label_needs_review")
    if needs_model:
        reasons += ["no_model"] if advice is None else advice.review_reasons
    lacked = rule is None and (unmet or (advice is not None and advice.lacked_evidence))
    if case.errors and not lacked:
        from playbook_runtime.run.failures import failures_that_count

        lacked = bool(failures_that_count(case.errors, plan, rule is not None, seen))
    if lacked:
        reasons.append("missing_evidence")
    if decided_by == "model" and confidence.score < plan.policy.target_confidence:
        reasons.append("low_confidence")
    if doubts:
        reasons += dict.fromkeys(each.reason for each in doubts if each.reason not in reasons)
    route, actions, notice = treat(chosen, rule, bool(reasons), tags)
    if notice in examiners.notices:
        from playbook_runtime.run.notices import fill

        notice = fill(examiners.notices[notice], seen)
    explanation = None
    if rule is not None:
        explanation = explain(rule, seen, examiners.describe, rule.id in ruling.assumed)
    return Result(
        playbook_id=plan.id,
        playbook_version=plan.version,
        bundle_digest=digest,
        session_id=session_id,
        ran_at=case.now,
        inputs=case.inputs,
        label=label,
        decided_by=decided_by,
        route=route,
        review_reasons=reasons,
        hard_rule_triggered=None if rule is None else rule.id,
        undecided_rules=undecided,
        waiting_rules=waiting,
        assumed_rules=assumed,
        tags=[tag.id for tag in tags],
        confidence=confidence,
        queries_executed=case.executed,
        evidence={
            query: case.rows[query] if query in case.rows else {"error": case.errors[query]}
            for query in case.executed
        },
        unmet_evidence_types=unmet,
        explanation=explanation,
        actions=actions,
        notice=notice,
        unknowns=[{"rule": each.rule, "problem": each.problem} for each in doubts],
        **(examiners.shadows.report(seen) if examiners.shadows else {}),
        duration_ms=int((time.monotonic() - case.started) * 1e6) / 1000,
        **({} if advice is None else advice.record),
    )
