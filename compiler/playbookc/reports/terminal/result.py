"""Shows a decision in a terminal. Evidence is hostile text, so it is always made visible."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from click import style

from playbook_runtime.errors import visible
from playbook_runtime.expressions.describe import literal
from playbookc.reports.figures import counted
from playbookc.reports.result_words import (
    REASONS,
    TAINTS,
    confidence_bore,
    describe_assumed,
    describe_confidence,
    describe_cut,
    describe_found,
    for_a_person,
    standing,
)
from playbookc.reports.row_marks import roles_of, uses_in

_ROWS_SHOWN = 3
_MISSES_SHOWN = 5
_VALUE_WIDTH = 80


def render_result(result: dict[str, Any]) -> str:
    """Return the text for `Result.to_dict()`, best with its `context` and its null misses."""
    route = style(result["route"], fg="green" if result["route"] == "auto" else "yellow", bold=True)
    decided, now = f"{style(visible(result['label']), bold=True)}  route {route}", standing(result)
    heading = [decided]
    if now.answer is not None:
        label = style(visible(now.answer["label"]), bold=True)
        how = "answered" if now.is_answered else "still waiting, as it was escalated"
        heading = [f"{label}  {how} by {visible(now.answer['by'])}", _line("before", decided)]
    facts = [
        ("case", pairs(result["inputs"])),
        *_decision(result),
        *[("assumed", text.replace("`", "")) for text in describe_assumed(result)],
        ("tags", ", ".join(result.get("tags", ()))),
        *_scores(result),
        *_advice(result),
        ("confidence", _confidence(result)),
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
    lines = [_line(name, visible(text)) for name, text in facts if text]
    return "\n".join([*heading, *lines]) + "\n"


def _line(name: str, text: str) -> str:
    return f"  {style(f'{name:<10}', dim=True)} {text}"


def pairs(values: dict[str, Any]) -> str:
    """Return, for example, "failed=12, country='FR'"."""
    return ", ".join(f"{name}={_brief(value)}" for name, value in values.items())


def _decision(result: dict[str, Any]) -> list[tuple[str, str]]:
    explanation = result["explanation"]
    if explanation is None:
        by_default = "no rule, so the case has the default label"
        return [("decided by", "the model" if result["decided_by"] == "model" else by_default)]
    return [
        ("rule", explanation["rule_id"]),
        ("when", " ".join(explanation["condition"].split())),
        *[("value", f"{name} is {_brief(value)}") for name, value in explanation["values"].items()],
        *[
            ("list entry" if each["kind"] == "entry" else each["kind"], describe_found(each))
            for each in explanation.get("found", ())
        ],
        *_rows(result),
    ]


def _rows(result: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield the first few rows of each query that the rule rests on, and count the others."""
    uses = uses_in(result)
    for query in dict.fromkeys(use.query for use in uses):
        own = [use for use in uses if use.query == query]
        roles = roles_of(own)
        for place, (role, total) in enumerate(Counter(roles.values()).items()):
            if place:
                parts = " and ".join(use.part for use in own if use.role == role and use.rows)
                yield role, f"{counted(total, 'more row')} of {query}, only in {parts}"
                continue
            for index in list(roles)[: min(total, _ROWS_SHOWN)]:
                yield role, f"{query} #{index + 1}: {pairs(result['evidence'][query][index])}"
            if total > _ROWS_SHOWN:
                least = "at least " if role == "used" else ""
                yield "", f"and {least}{counted(total - _ROWS_SHOWN, 'more row')} of {query}"


def _confidence(result: dict[str, Any]) -> str:
    if not confidence_bore(result):
        return ""
    enough = "enough" if result["route"] == "auto" else "too low"
    return (
        f"{describe_confidence(result)}: {enough} for the model's label to stand without a person"
    )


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
    facts += [("problem", for_a_person(each)) for each in dict.fromkeys(result["model_problems"])]
    if notes := ", ".join(note["slug"] for note in result["knowledge"]):
        facts.append(("knowledge", f"the model was shown these notes: {notes}"))
    if repairs := ", ".join(result["repairs"]):
        facts.append(("repairs", f"slips in the reply's format were mended ({repairs})"))
    for taint in result["taints"]:
        # A stored session may have a code from another release.
        facts.append(("taint", f"{TAINTS[taint]} ({taint})" if taint in TAINTS else taint))
    return facts


def _spelt(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{name}: {_spelt(x)}" for name, x in value.items()) + "}"
    return f"[{', '.join(map(_spelt, value))}]" if isinstance(value, list) else literal(value)


def _brief(value: Any) -> str:
    text = _spelt(value)
    return text if len(text) <= _VALUE_WIDTH else text[: _VALUE_WIDTH - 1] + "…"
