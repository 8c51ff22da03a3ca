"""The past cases that a rule matches, as plain text, and the lens that asks for them."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lsprotocol import types

from playbook_runtime.errors import PlaybookError, shorten, visible
from playbookc.author.lsp.backtests import measurable
from playbookc.author.lsp.editor import Editor
from playbookc.author.lsp.jobs import Jobs
from playbookc.author.lsp.lenses import lens_over, text_at
from playbookc.author.lsp.work import match
from playbookc.reports.figures import counted
from playbookc.reports.matches import Listing, MatchReport, ShownCase, Value, Which

MATCHES = "playbookc.matches"
_HEADINGS: dict[Which, str] = {
    "wrong": "Wrong",
    "right": "Right",
    "all": "Matched",
    "undecided": "Undecided or refused",
}


def match_lenses(editor: Editor, path: Path) -> list[types.CodeLens]:
    """Return a lens for each rule and tag. An id that a rule and a tag share means the rule."""
    lenses: dict[str, types.CodeLens] = {}
    for rule in measurable(editor, path):
        if name := text_at(rule, "rule_id") or text_at(rule, "tag_id"):
            lenses.setdefault(name, lens_over(editor, rule, "Matching cases", MATCHES, name))
    return list(lenses.values())


async def matching_cases(jobs: Jobs, editor: Editor, path: Path, rule_id: str) -> str | None:
    """Return the text to show. There is none if it is stopped, or once a message has said why."""
    if (key := (MATCHES, path, rule_id)) in jobs.running:
        jobs.tell(types.MessageType.Info, f"The cases of {shorten(rule_id)} are on their way")
        return None
    work = partial(match, path, editor.unsaved, [Listing(rule_id, each) for each in _HEADINGS])
    try:
        if (done := await jobs.run(key, "Finding the matching cases", work)) is None:
            return None
        report, warnings = done
        if rule_id not in report.rules:
            raise PlaybookError(f"{path.name} has no such rule or tag")
    except PlaybookError as error:
        jobs.tell(types.MessageType.Error, f"Cannot find the cases of {shorten(rule_id)}: {error}")
        return None
    # So that no text in a case can begin a line, and pass for a heading or another case.
    return "".join(f"{visible(line)}\n" for line in _lines(report, rule_id, warnings))


def _lines(report: MatchReport, rule_id: str, warnings: list[str]) -> Iterator[str]:
    rule = report.rules[rule_id]
    yield f"{rule_id} matches {rule.hits:,} of {counted(report.cases, 'case')}"
    if rule.label and rule.hits:
        marks = f"{rule.right:,} right, {rule.wrong:,} wrong, {rule.unlabelled:,} unlabelled"
        yield f"As {rule.label}: {marks}"
    for warning in dict.fromkeys([*report.leaks, *warnings, *report.warnings]):
        yield f"Warning: {warning}"
    shown: set[int] = set()
    for which, heading in _HEADINGS.items():
        page = report.pages[Listing(rule_id, which)]
        cases, total = page.cases, page.total
        if which == "all" and shown:  # some have been shown as right or wrong
            cases = [case for case in cases if case.expected_label is None]
            heading, total = "Unlabelled", rule.unlabelled
        if cases:
            yield ""
            yield f"{heading} ({f'first {len(cases)} of ' if len(cases) < total else ''}{total:,})"
        for case in cases:
            shown.add(case.number)
            yield from _case(case)


def _case(case: ShownCase) -> Iterator[str]:
    facts = [
        f"Case {case.number}",
        case.time,
        case.expected_label and f"labelled {case.expected_label}",
        case.decided_by and f"decided earlier by {case.decided_by}",
        case.problem,
    ]
    yield ""
    yield f"  {', '.join(filter(None, facts))}"
    for value in (*case.read, *case.inputs):
        yield from _value(value)


def _value(value: Value) -> Iterator[str]:
    yield f"    {value.name} = {value.text}"
    if words := dict.fromkeys(value.text[start:end] for start, end in value.marked):
        yield f"      matched: {', '.join(words)}"
