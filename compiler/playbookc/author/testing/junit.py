"""Writes a summary as JUnit XML. Whatever fails the run shows as a failure or an error."""

from collections import defaultdict
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from playbook_runtime.errors import visible
from playbookc.author.testing.report import failure_lines, headlines
from playbookc.author.testing.summary import Summary


def to_junit(summary: Summary) -> str:
    """Return the XML, in ASCII. Characters that XML cannot hold are spelt out."""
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
