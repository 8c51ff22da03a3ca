"""The words for a decision that a terminal, a page and the workbench share."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from playbookc.reports.figures import counted

REASONS = {
    "undecided_rule": "a rule could not be decided",
    "label_needs_review": "this label always goes to a person",
    "no_model": "no rule matched, and there is no model",
    "no_verdict": "the model gave no usable verdict",
    "model_error": "the model could not be reached, or failed",
    "budget_exhausted": "the budget ran out before a verdict",
    "missing_evidence": "evidence is missing",
    "unknown_value": "a value that could change the label cannot be read or known",
    "low_confidence": "confidence is below the target",
    "conflicting_verdicts": "the model gave verdicts that disagree",
    "tainted_reply": "the reply shows signs of a broken agent run",
}
TAINTS = {
    "output_contract_violation": "the model put its answer in a code fence",
    "mixed_prose_salvaged": "the model's answer was taken from amid other text",
    "tool_permission_denied": "the model's agent was denied a permission",
    "tool_call_not_executed": "the reply holds a tool call that nothing ran",
    "confirmation_without_artifact": "the reply says only that it is done",
    "internal_tool_transcript": "the reply holds a tool's output or an agent's log",
    "agent_requested_input": "the model's agent stopped to ask for input",
}


class Standing(NamedTuple):
    """Where a case stands now, which a reviewer may have changed since it was decided."""

    title: str
    answer: dict[str, Any] | None = None  # the latest
    is_answered: bool = False  # an answer that escalates the case leaves it waiting


def standing(result: dict[str, Any]) -> Standing:
    """Return where a case stands. A stored one has its answers under `record`."""
    answers = result.get("record", {}).get("outcomes")
    if not answers:
        return Standing("A person must decide" if is_provisional(result) else result["label"])
    if answers[-1]["label"] in result.get("context", {}).get("review_labels", ()):
        return Standing("Escalated, and still waiting", answers[-1])
    return Standing(answers[-1]["label"], answers[-1], is_answered=True)


def is_provisional(result: dict[str, Any]) -> bool:
    """Say whether a case went to a person, and its label is not a rule's on whole evidence."""
    sure = {"label_needs_review"} if result["explanation"] else set()
    return not sure.issuperset(result["review_reasons"])


def confidence_bore(result: dict[str, Any]) -> bool:
    """Say whether confidence let a model's label stand, or held it back. It does nothing else."""
    stood = result["decided_by"] == "model" and result["route"] == "auto"
    return stood or "low_confidence" in result["review_reasons"]


def describe_confidence(result: dict[str, Any]) -> str:
    """Give the score and any known target, with the digits that it takes to tell them apart."""
    score, target = (
        result["confidence"]["score"],
        result.get("context", {}).get("target_confidence"),
    )
    if target is None:
        return f"{score:.2f}"
    misleads = (round(score, 2) < target) != (score < target)
    return f"{score if misleads else format(score, '.2f')}, and the target is {target:g}"


def for_a_person(problem: str) -> str:
    """Return what was wrong with a reply, without what the model was told to do about it."""
    return re.sub(r"; (?:answer|give|send|fill|judge|use|choose)\b.*\.\Z", ".", problem)


def describe_assumed(result: dict[str, Any]) -> Iterator[str]:
    """Say why each assumed rule or tag was not evaluated, and what it counts as."""
    lacked = result.get("context", {}).get("lacked", {})
    for name in result.get("assumed_rules", ()):
        failed = " and ".join(f"`{query}`" for query in lacked.get(name, ()))
        why = f"{failed} failed" if failed else "its evidence is missing"
        holds = name == result["hard_rule_triggered"] or name in result["tags"]
        outcome = "matching" if holds else "not matching"
        yield f"`{name}` was not evaluated, because {why}; `on_failure` counts it as {outcome}"


def describe_cut(cut: dict[str, Any]) -> str:
    """Say what part of a query, or of the inputs, did not fit the prompt."""
    if cut["query"] == "input":
        return "the model saw only part of the inputs"
    return (
        f"the model saw {cut['shown']:,} of {counted(cut['rows'], 'row')} of {cut['query']} in full"
    )


def describe_found(found: dict[str, Any]) -> str:
    """Say which rows, or which entry of a list, an expression found."""
    return str(found["text"]) if found["rows"] else f"{found['text']}, for {found['expression']}"
