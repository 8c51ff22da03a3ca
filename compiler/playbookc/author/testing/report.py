"""Shows a summary as text, as JSON or as JUnit XML."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from click import style

from playbook_runtime.errors import visible
from playbookc.author.testing.running import Summary, TestResult, headlines
from playbookc.reports.figures import counted
from playbookc.reports.terminal.diagnostics import tally

_DECIDED_BY = {"rule": "by a rule", "model": "by the model", "default": "as the default label"}
_STATUS = {
    "matched": "matched",
    "shadowed": "holds too, but an earlier rule decided",
    "no_match": "did not match",
    "undecided": "could not be decided",
    "assumed": "could not be decided, and was settled by its `on_failure`",
    "waiting": "did not match, for want of a query that nothing called for",
}


def failure_lines(outcome: TestResult) -> list[str]:
    """Return what went wrong and why, with nothing in it that could steer a terminal."""
    lines = headlines(outcome)
    if result := outcome.result:
        reasons = f" ({', '.join(result.review_reasons)})" if result.review_reasons else ""
        how = _DECIDED_BY[result.decided_by]
        lines.append(f"result: {result.label} {how}, route {result.route}{reasons}")
        lines += [f"model: {problem}" for problem in dict.fromkeys(result.model_problems)]
    for rule in outcome.rules:
        lines.append(f"{rule.kind} {rule.rule_id} {_STATUS[rule.status]}")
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
            total = len(each.rules)
            among = f"{total:,} rules and tags" if each.has_tags else counted(total, "rule")
            share = f"{len(each.fired)} of {among} fired"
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


def to_junit(summary: Summary) -> str:
    """Return XML, in ASCII, in which whatever fails the run is a failure or an error."""
    files: dict[str, list[Element]] = defaultdict(list)

    def case(file: str, name: str, seconds: float = 0) -> Element:
        fields = {"name": visible(name), "classname": visible(file), "time": f"{seconds:.3f}"}
        files[file].append(Element("testcase", fields))
        return files[file][-1]

    for outcome in summary.outcomes:
        element = case(str(outcome.suite.path), outcome.scenario.name, outcome.seconds)
        if not outcome.passed:
            _fault(element, "failure", "; ".join(headlines(outcome)), failure_lines(outcome))
    for each in summary.diagnostics:
        element = case(each.path, f"{each.code} at {each.line}:{each.column}")
        _fault(element, "error", each.message, [str(each), each.help or ""])
    for problem in summary.problems:
        unfired = [
            f"{each.playbook}: no test fires {rule}"
            for each in summary.coverage.values()
            for rule in each.unfired
        ]
        _fault(case("playbookc", "coverage"), "failure", problem, [problem, *unfired])

    root = Element("testsuites", _counts([each for cases in files.values() for each in cases]))
    for file, cases in files.items():
        SubElement(root, "testsuite", {"name": visible(file), **_counts(cases)}).extend(cases)
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="us-ascii").decode()
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{body}\n'


def _fault(case: Element, kind: str, message: str, lines: list[str]) -> None:
    SubElement(case, kind, message=visible(message)).text = "\n".join(map(visible, lines))


def _counts(cases: list[Element]) -> dict[str, str]:
    return {
        "tests": str(len(cases)),
        "failures": str(sum(case.find("failure") is not None for case in cases)),
        "errors": str(sum(case.find("error") is not None for case in cases)),
        "time": f"{sum(float(case.attrib['time']) for case in cases):.3f}",
    }
