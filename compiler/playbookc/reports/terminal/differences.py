"""Shows what `diff` found, in a terminal or in a pull request."""

from collections.abc import Callable
from typing import Any

from playbook_runtime.errors import visible
from playbookc.reports.figures import counted
from playbookc.reports.terminal.markdown import block, prose
from playbookc.reports.terminal.markdown import code as as_code

_Code = Callable[[str], str]
_HEADLINES = {
    True: "These rules give the same label on all evidence.",
    None: "No change of label was found, but some could not be ruled out.",
}
_EXAMPLE = "One such case, made up and written as a test:"
_OTHER = "These changed too, and may alter more than the labels that rules give:"


def render_differences(report: dict[str, Any], markdown: bool) -> str:
    """Return the report of `compare_playbooks` as text."""
    code: _Code = as_code if markdown else visible
    headline = headline_of(report)
    parts = [f"**{headline}**" if markdown else headline]
    for change in report["changes"]:
        test = "\n".join(map(visible, change["test"].rstrip("\n").split("\n")))
        words = change_words(change, code)
        if markdown:
            parts.append(f"### {words}\n\n{_EXAMPLE}\n\n{block(test, 'yaml')}")
        else:
            parts.append(f"{words}\n  {_EXAMPLE}\n  " + test.replace("\n", "\n  "))
    gap = "\n\n" if markdown else "\n"  # before a list
    if report["unknown"]:
        lines = [f"- {subject_words(each, code)}: {each['because']}" for each in report["unknown"]]
        parts.append("Neither shown nor ruled out:" + gap + "\n".join(lines))
        parts.append("To see what changes on past cases, run `playbookc backtest --against`.")
    if report["other_changes"]:
        lines = [
            f"- {prose(each) if markdown else visible(each)}" for each in report["other_changes"]
        ]
        parts.append(_OTHER + gap + "\n".join(lines))
    return "\n\n".join(parts)


def headline_of(report: dict[str, Any]) -> str:
    """Sum up the report in a sentence."""
    what = " or ".join(sorted({"tags" if x["tag"] else "labels" for x in report["changes"]}))
    changed = f"These rules give other {what}, in {counted(len(report['changes']), 'way')}."
    return _HEADLINES.get(report["equivalent"], changed)


def change_words(change: dict[str, Any], code: _Code) -> str:
    """Say what a case gets before and after. `code` sets a name."""
    failed = " and ".join(map(code, change["failed_queries"]))
    if tag := change["tag"]:
        text = f"{'gains' if tag in change['after_tags'] else 'loses'} the tag {code(tag)}"
    else:
        text = " → ".join(
            "a person" if failed and change[key] is None else _side(code, change[key])
            for key in ("before", "after")
        )
    if failed:
        text += f", on a failure of {failed}"
    return text if tag else text + _rules_of_example(change, code)


def _rules_of_example(change: dict[str, Any], code: _Code) -> str:
    """Name the rules that decide the one case that was found. Others may make the same change."""
    old, new = change["before_rule"], change["after_rule"]
    if new:
        instead = f" in place of {code(old)}" if old and old != new else ""
        return f", for example by the rule {code(new)}{instead}"
    return f", for example where the rule {code(old)} decided" if old else ""


def subject_words(unknown: dict[str, Any], code: _Code) -> str:
    """Say what an open question is about."""
    for kind in ("query", "input", "tag", "label", "rule"):
        if kind in unknown:
            return f"the {kind} {code(unknown[kind])}"
    return f"{_side(code, unknown['before'])} → {_side(code, unknown['after'])}"


def _side(code: _Code, label: str | None) -> str:
    return "the model" if label is None else code(label)
