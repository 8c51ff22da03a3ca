"""Shows a decision in a terminal. Evidence is hostile text, so it is always made visible."""

import re
from collections.abc import Iterator
from typing import Any

from click import style

from playbook_runtime.errors import visible
from playbook_runtime.expressions.describe import literal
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
_ROWS_SHOWN = 3
_MISSES_SHOWN = 5
_VALUE_WIDTH = 80


def render_result(result: dict[str, Any]) -> str:
    """Return the text for `Result.to_dict()`, to which `NullMisses` may have added."""
    confidence, automatic = result["confidence"], result["route"] == "auto"
    route = style(result["route"], fg="green" if automatic else "yellow", bold=True)
    heading = (
        f"{style(visible(result['label']), bold=True)}  route {route}  "
        f"confidence {confidence['score']:.2f} ({confidence['level']} of 5)"
    )
    facts = [
        ("case", pairs(result["inputs"])),
        *_decision(result),
        *[("assumed", text.replace("`", "")) for text in describe_assumed(result)],
        ("tags", ", ".join(result.get("tags", ()))),
        *_scores(result),
        *_advice(result),
    ]
    facts += [
        ("actions", ", ".join(result.get("actions", ()))),
        ("notice", result.get("notice") or ""),
    ]
    facts.append(("shadow", ", ".join(result.get("shadow_matches", ()))))
    if untried := result.get("undecided_shadow_rules"):
        facts.append(("shadow", f"could not be decided: {', '.join(untried)}"))
    facts += [("review", f"{REASONS[reason]} ({reason})") for reason in result["review_reasons"]]
    for name, key in (
        ("undecided", "undecided_rules"),
        ("waiting", "waiting_rules"),
        ("too weak", "unmet_evidence_types"),
    ):
        facts.append((name, ", ".join(result[key])))
    facts += [("unknown", f"{x['rule']}: {x['problem']}") for x in result.get("unknowns", ())]
    misses = list(result.get("null_misses", {}).items())
    facts += [
        ("missed", f"{rule}, only because {' and '.join(why)}")
        for rule, why in misses[:_MISSES_SHOWN]
    ]
    if more := misses[_MISSES_SHOWN:]:
        facts.append(("", f"and {counted(len(more), 'more rule')}, for a null"))
    facts += [("cut", describe_cut(cut)) for cut in result.get("cut_evidence", ())]
    evidence = result["evidence"].items()
    sizes = [
        f"{name} ({counted(len(rows), 'row')})" for name, rows in evidence if isinstance(rows, list)
    ]
    facts.append(("evidence", ", ".join(sizes)))
    facts += [
        ("failed", f"{name}: {rows['error']}") for name, rows in evidence if isinstance(rows, dict)
    ]
    lines = [f"  {style(f'{name:<10}', dim=True)} {visible(text)}" for name, text in facts if text]
    return "\n".join([heading, *lines]) + "\n"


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


def pairs(values: dict[str, Any]) -> str:
    """Return, for example, "failed=12, country='FR'"."""
    return ", ".join(f"{name}={_brief(value)}" for name, value in values.items())


def _decision(result: dict[str, Any]) -> list[tuple[str, str]]:
    explanation = result["explanation"]
    if explanation is None:
        return [("decided by", "the model" if result["decided_by"] == "model" else "default")]
    rows = explanation["rows"]
    facts = [
        ("rule", explanation["rule_id"]),
        ("when", " ".join(explanation["condition"].split())),
        *[("value", f"{name} is {_brief(value)}") for name, value in explanation["values"].items()],
        *[(each["kind"], describe_found(each)) for each in explanation.get("found", ())],
        *[
            ("row", f"{each['query']} #{each['index'] + 1}: {pairs(each['row'])}")
            for each in rows[:_ROWS_SHOWN]
        ],
    ]
    hidden = dict.fromkeys(each["query"] for each in rows[_ROWS_SHOWN:])
    return [*facts, ("", f"and more, from {', '.join(hidden)}" if hidden else "")]


def describe_found(found: dict[str, Any]) -> str:
    """Say which rows, or which entry of a list, an expression found."""
    return str(found["text"]) if found["rows"] else f"{found['text']}, for {found['expression']}"


def _scores(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, score in result.get("scores", {}).items():
        total = "undecided" if score["total"] is None else f"{score['total']:.12g}"
        yield "score", f"{name} is {total}"
        for signal in score["signals"]:
            yield "", f"{result['signal_points'][name][signal]:+.12g} {signal}"


def _advice(result: dict[str, Any]) -> list[tuple[str, str]]:
    facts = []
    if calls := result["model_calls"]:
        tokens = sum(result["usage"].values())
        spent = counted(calls, "call") + (f", {counted(tokens, 'token')}" if tokens else "")
        recorded = "; the replies are recorded, and no model was asked"
        facts.append(("model", spent + recorded * result["replies_recorded"]))
    if verdict := result["verdict"]:
        overruled = " (the rule stands)" if verdict["verdict"] != result["label"] else ""
        facts.append(("verdict", f"{verdict['verdict']}{overruled}: {verdict['rationale']}"))
        facts += [("for", item) for item in verdict["supporting_evidence"]]
        facts += [("against", item) for item in verdict["contradicting_evidence"]]
    return [
        *facts,
        *[
            ("problem", for_a_person(problem))
            for problem in dict.fromkeys(result["model_problems"])
        ],
        ("knowledge", ", ".join(note["slug"] for note in result["knowledge"])),
        ("repairs", ", ".join(result["repairs"])),
        ("taints", ", ".join(result["taints"])),
    ]


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_spelt(x)}" for name, x in value.items()) + "}"
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, list) else literal(value)


def _brief(value: Any) -> str:
    text = _spelt(value)
    return text if len(text) <= _VALUE_WIDTH else text[: _VALUE_WIDTH - 1] + "…"
