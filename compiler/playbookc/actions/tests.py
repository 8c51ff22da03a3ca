"""Runs a playbook's tests as they stand, and makes a new one of a case."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from playbookc.actions.drafts import draft_of
from playbookc.actions.listener import SILENT, Listener
from playbookc.actions.one_case import Answer
from playbookc.author.testing.keeping import NewTest, make_test
from playbookc.author.testing.reasons import RuleAccount
from playbookc.author.testing.running import TestResult, headlines, run_tests
from playbookc.measure.backtest.hiding import rules_that_read, shown_result
from playbookc.project.workspace import analyse_playbook


class Tested(NamedTuple):
    """How one test went. It passed if it has no `failures`. `rules` are those that bear on them."""

    name: str
    path: Path
    line: int
    failures: list[str]
    rules: list[RuleAccount]


class Fault(NamedTuple):
    """An error in a file, which keeps tests from running."""

    path: Path
    line: int
    message: str


class TestsReport(NamedTuple):
    """`uncovered` has the live rules and tags that decide or hold in no test."""

    tests: list[Tested]
    faults: list[Fault]
    uncovered: list[str]

    @property
    def failed(self) -> list[Tested]:
        return [test for test in self.tests if test.failures]


def run_own_tests(
    path: Path, unsaved: Mapping[Path, str], listener: Listener = SILENT
) -> TestsReport:
    """Run the tests of one playbook, just as `playbookc test` would once all is saved."""
    listener.step("Running the tests")
    summary = run_tests([path], unsaved=unsaved)
    faults = [
        Fault(Path(x.path), x.line, f"{x.message}; {x.help}" if x.help else x.message)
        for x in summary.diagnostics
    ]
    uncovered = [] if faults else [x for each in summary.coverage.values() for x in each.unfired]
    return TestsReport(list(map(_tested, summary.outcomes)), faults, uncovered)


def keep_case(
    path: Path,
    unsaved: Mapping[Path, str],
    answer: Answer,
    name: str,
    label: str,
    with_hidden: bool = False,
    listener: Listener = SILENT,
) -> NewTest:
    """Return a case as a test that is known to be decided alike. No file is changed."""
    listener.step("Checking the test")
    bundle = draft_of(path, analyse_playbook(path, unsaved, "none")).bundle
    case, decided = answer.recording, answer.result
    return make_test(path, unsaved, bundle, case, decided, name, label, with_hidden)


def _tested(outcome: TestResult) -> Tested:
    scenario, plan, rules = outcome.scenario, outcome.suite.bundle.plan, []
    if outcome.result is not None and not outcome.passed:
        expected = scenario.expected
        secret = rules_that_read(plan, shown_result(plan, outcome.result)[1])
        wanted = {expected.get("rule"), *expected.get("tags", ())}
        if "rule" not in expected and expected.get("label") != outcome.result.label:
            wanted |= {rule.id for rule in plan.rules if rule.label == expected.get("label")}
        rules = [
            each._replace(because=[]) if each.rule_id in secret else each
            for each in outcome.rules
            if each.rule_id in wanted or each.status in ("matched", "undecided", "assumed")
        ]
    failures = [re.sub(r"^(\S+): expected", r"expected \1", line) for line in headlines(outcome)]
    return Tested(scenario.name, outcome.suite.path, scenario.line, failures, rules)
