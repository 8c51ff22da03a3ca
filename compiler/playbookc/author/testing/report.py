"""Shows a summary as text or as JSON."""

from collections.abc import Iterator
from typing import Any

from click import style

from playbook_runtime.errors import visible
from playbookc.author.testing.running import Mismatch, TestResult
from playbookc.author.testing.summary import Summary
from playbookc.reports.figures import counted
from playbookc.reports.terminal.diagnostics import tally

_STATUS = {
    "matched": "matched",
    "shadowed": "holds too, but an earlier rule decided",
    "no_match": "did not match",
    "undecided": "could not be decided",
    "waiting": "did not match, for want of a query that nothing called for",
}


def headlines(outcome: TestResult) -> list[str]:
    """Return one line for each thing that is wrong with a test."""
    return [*outcome.problems, *map(_mismatch, outcome.mismatches)]


def failure_lines(outcome: TestResult) -> list[str]:
    """Return what went wrong and why, with nothing in it that could steer a terminal."""
    lines = headlines(outcome)
    if result := outcome.result:
        reasons = f" ({', '.join(result.review_reasons)})" if result.review_reasons else ""
        by = "the model" if result.decided_by == "model" else result.decided_by
        lines.append(f"result: {result.label} by {by}, route {result.route}{reasons}")
        lines += [f"model: {problem}" for problem in dict.fromkeys(result.model_problems)]
    for rule in outcome.rules:
        lines.append(f"rule {rule.rule_id} {_STATUS[rule.status]}")
        lines += [f"  {line}" for line in rule.because]
    return [visible(line) for line in lines]


def text_lines(summary: Summary, coverage: bool) -> Iterator[str]:
    """Yield the report that follows any diagnostics."""
    failed = [outcome for outcome in summary.outcomes if not outcome.passed]
    for outcome in failed:
        yield f"{style('FAIL', fg='red', bold=True)} {visible(outcome.scenario.name)}"
        yield f"  --> {visible(str(outcome.suite.path))}:{outcome.scenario.line}"
        yield from (f"  {line}" for line in failure_lines(outcome))
        yield ""
    if coverage and summary.coverage and not summary.diagnostics:
        for each in summary.coverage.values():
            share = f"{len(each.fired)} of {counted(len(each.rules), 'rule')} fired"
            yield f"{visible(str(each.playbook))}: {share}"
            yield from (f"  no test fires {visible(rule)}" for rule in each.unfired)
        yield f"Coverage: {summary.percent:g}%"
    if total := len(summary.outcomes):
        yield f"{counted(total, 'test')}: {total - len(failed):,} passed, {len(failed):,} failed"
    if summary.diagnostics:
        yield f"{tally(summary.diagnostics)}; the tests of a file with errors were not run"
    yield from (f"{style('error', fg='red', bold=True)}: {each}" for each in summary.problems)


def to_dict(summary: Summary) -> dict[str, Any]:
    """Return the summary as JSON data."""
    playbooks = [
        {"path": str(each.playbook), "rules": each.rules, "unfired": each.unfired}
        for each in summary.coverage.values()
    ]
    return {
        "passed": summary.passed,
        "problems": summary.problems,
        "diagnostics": [diagnostic.to_dict() for diagnostic in summary.diagnostics],
        "tests": [_test_to_dict(outcome) for outcome in summary.outcomes],
        "coverage": {"percent": summary.percent, "playbooks": playbooks},
    }


def _test_to_dict(outcome: TestResult) -> dict[str, Any]:
    return {
        "name": outcome.scenario.name,
        "path": str(outcome.suite.path),
        "line": outcome.scenario.line,
        "passed": outcome.passed,
        "mismatches": [mismatch._asdict() for mismatch in outcome.mismatches],
        "problems": outcome.problems,
        "rules": [rule._asdict() for rule in outcome.rules],
        "result": outcome.result and outcome.result.to_dict(),
    }


def _mismatch(mismatch: Mismatch) -> str:
    key, expected, actual = mismatch
    if key == "confidence":
        ends = {"min": "at least", "max": "at most"}
        expected = " and ".join(f"{ends[end]} {value:g}" for end, value in expected.items())
        actual = f"{actual:.9g}"
    elif isinstance(expected, list):
        expected, actual = ", ".join(expected), ", ".join(actual)
    elif key.endswith(".total"):
        expected, actual = f"{expected:.12g}", "no total" if actual is None else f"{actual:.12g}"
    return f"{key}: expected {expected or 'none'}, but got {actual or 'none'}"
