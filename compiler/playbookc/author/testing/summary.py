"""Runs all the tests at some paths, and counts the rules that they fire."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_compiler.project import PLAYBOOK_ENDINGS, is_playbook
from playbook_runtime.plan import Plan
from playbookc.author.testing.discovery import TESTS_ENDINGS, tests_of
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.running import TestResult, run_suite
from playbookc.project.workspace import analyse_playbook, find_files


@dataclass
class Coverage:
    """The rules of one playbook, and those that decided some test."""

    playbook: Path
    rules: list[str]
    fired: set[str] = field(default_factory=set)

    @property
    def unfired(self) -> list[str]:
        return [rule for rule in self.rules if rule not in self.fired]


@dataclass
class Summary:
    """One run of `playbookc test`."""

    min_coverage: float | None = None
    diagnostics: list[Diagnostic] = field(default_factory=list)
    playbook_warnings: list[Diagnostic] = field(default_factory=list)  # which fail no run
    outcomes: list[TestResult] = field(default_factory=list)
    coverage: dict[str, Coverage] = field(default_factory=dict)  # by the playbook's real path

    @property
    def rule_counts(self) -> tuple[int, int]:
        """How many rules fired, and how many there are."""
        playbooks = self.coverage.values()
        return sum(len(c.fired) for c in playbooks), sum(len(c.rules) for c in playbooks)

    @property
    def percent(self) -> float:
        """Rounded down, so that 100 means every rule."""
        fired, total = self.rule_counts
        return 1000 * fired // total / 10 if total else 100.0

    @property
    def problems(self) -> list[str]:
        """What fails the run, besides its tests and diagnostics."""
        if not (self.outcomes or self.diagnostics):
            return ["no tests found; those of NAME.playbook.yaml go in NAME.tests.yaml beside it"]
        fired, total = self.rule_counts
        if self.min_coverage and 100 * fired < self.min_coverage * total and not self.diagnostics:
            return [f"coverage is {self.percent:g}%, below the minimum of {self.min_coverage:g}%"]
        return []

    @property
    def passed(self) -> bool:
        return not (self.diagnostics or self.problems) and all(o.passed for o in self.outcomes)

    def cover(self, playbook: Path, plan: Plan) -> Coverage:
        """Start counting a playbook's rules, unless they are counted already."""
        fresh = Coverage(playbook, [rule.id for rule in plan.rules])
        return self.coverage.setdefault(os.path.realpath(playbook), fresh)


def run_tests(
    paths: Iterable[Path], min_coverage: float | None = None, transpile: bool = False
) -> Summary:
    """Run the tests in these folders and files, and those of these playbooks."""
    paths, summary = list(paths), Summary(min_coverage)
    named = [test for path in paths if is_playbook(path) for test in tests_of(path)]
    files = find_files([*paths, *named], (*TESTS_ENDINGS, *PLAYBOOK_ENDINGS))
    for path in (file for file in files if not is_playbook(file)):
        diagnostics, suite, warnings = load_test_file(path)
        summary.playbook_warnings += warnings
        summary.diagnostics += diagnostics
        if suite is not None:
            fired = summary.cover(suite.playbook, suite.bundle.plan).fired
            for outcome in run_suite(suite, transpile):
                summary.outcomes.append(outcome)
                if outcome.result and outcome.result.hard_rule_triggered:
                    fired.add(outcome.result.hard_rule_triggered)
    for path in filter(is_playbook, files):
        if os.path.realpath(path) not in summary.coverage:
            analysis = analyse_playbook(path)
            summary.diagnostics += [d for d in analysis.diagnostics if d.severity == "error"]
            if analysis.checked is not None and not analysis.report.has_errors:
                summary.playbook_warnings += analysis.diagnostics
                summary.cover(path, analysis.checked.plan)
    summary.diagnostics = in_order(summary.diagnostics)
    return summary
