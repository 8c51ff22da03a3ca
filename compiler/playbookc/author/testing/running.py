"""Runs tests, compares each result with what it expects, and counts the rules that fire."""

import os
import re
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_compiler.project import PLAYBOOK_ENDINGS, is_playbook
from playbook_runtime import (
    EvidenceError,
    EvidenceRequest,
    PlaybookError,
    RecordedEvidence,
    Result,
    ScriptedModel,
    Store,
)
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.rows import NO_REQUIRED_ROW, OVER_THE_LIMIT
from playbook_runtime.values import Row
from playbookc.author.testing.database import engine_for, scratch_database
from playbookc.author.testing.discovery import TESTS_ENDINGS, tests_of
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.reasons import RuleAccount, account_for_rules
from playbookc.author.testing.suite import Scenario, Suite
from playbookc.project.services import Services, for_dialect
from playbookc.project.workspace import analyse_playbook, find_files

# Sums of weights are inexact, and a score of 0.7999999999999999 should pass `min: 0.8`.
_TOLERANCE = 1e-9
_NOT_THERE = r"Table with name|Referenced column|have a column named|no such (table|column)"


class Mismatch(NamedTuple):
    """One key of `expect` that the result does not meet."""

    key: str
    expected: Any
    actual: Any


@dataclass
class TestResult:
    """How one test went. `problems` kept it from being a fair run; `rules` explain a failure."""

    suite: Suite
    scenario: Scenario
    seconds: float = 0.0
    result: Result | None = None
    mismatches: list[Mismatch] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    rules: list[RuleAccount] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not (self.mismatches or self.problems)


def headlines(outcome: TestResult) -> list[str]:
    """Return one line for each thing that is wrong with a test."""
    return [*outcome.problems, *map(_mismatch, outcome.mismatches)]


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


class _Staged(Store):
    """A store with a test's earlier decisions, in which some queries fail on purpose."""

    inline = True
    serves_decisions = True

    def __init__(self, store: Store, scenario: Scenario) -> None:
        self._store = store
        self._scenario = scenario
        self.omits_nulls = store.omits_nulls

    def can_serve(self, query: Query) -> bool:
        return query.origin != "custom" or not self._scenario.on_tables

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        query, scenario = request.query, self._scenario
        if query.id in scenario.failing:
            raise EvidenceError(scenario.failing[query.id])
        if query.id in scenario.decisions or (query.origin == "decisions" and scenario.on_tables):
            nulls = dict.fromkeys(column.name for column in query.columns)
            return [nulls | row for row in scenario.decisions.get(query.id, ())]
        return self._store.fetch(request)


def run_suite(suite: Suite, transpile: bool = False) -> Iterator[TestResult]:
    """Run each test of a file. No configured database or model is ever opened."""
    services = Services(suite.playbook)
    for scenario in suite.scenarios:
        outcome, started = TestResult(suite, scenario), time.monotonic()
        try:
            outcome.result = result = _run(suite, scenario, services, transpile)
        except PlaybookError as error:
            outcome.problems.append(str(error))
        else:
            outcome.mismatches += _mismatches(scenario.expected, result)
            outcome.problems += _accidents(scenario, result)
            if not outcome.passed:
                outcome.rules = account_for_rules(suite.bundle.plan, result)
        outcome.seconds = time.monotonic() - started
        yield outcome


def _run(suite: Suite, scenario: Scenario, services: Services, transpile: bool) -> Result:
    bundle = suite.bundle
    with ExitStack() as stack:
        store: Store = RecordedEvidence(scenario.rows)
        if scenario.on_tables and any(query.needs_evidence for query in bundle.plan.queries):
            engine = engine_for(bundle.plan)
            bundle = for_dialect(bundle, engine.dialect, transpile)
            store = stack.enter_context(scratch_database(engine, suite.layout, scenario.rows))
        model = None if scenario.replies is None else ScriptedModel(scenario.replies)
        store = _Staged(store, scenario)
        runner = services.runner(bundle, store, model, always_ask=scenario.always_ask)
        return runner.run(scenario.inputs, scenario.now)


def _mismatches(expected: dict[str, Any], result: Result) -> Iterator[Mismatch]:
    actual: dict[str, Any] = {
        "label": result.label,
        "rule": result.hard_rule_triggered,
        "route": result.route,
        "review_reasons": result.review_reasons,
        "confidence": result.confidence.score,
        "shadow_matches": result.shadow_matches,
        "tags": result.tags,
        "assumed_rules": result.assumed_rules,
        "actions": result.actions,
        "notice": result.notice,
    }
    scores = expected.get("scores", {})
    expected = expected | {f"scores.{n}.{k}": x for n in scores for k, x in scores[n].items()}
    actual |= {
        f"scores.{n}.{k}": x for n in scores for k, x in result.to_dict()["scores"][n].items()
    }
    for key, found in actual.items():
        if key in expected and not _meets(key, expected[key], found):
            yield Mismatch(key, expected[key], found)


def _meets(key: str, wanted: Any, found: Any) -> bool:
    if key == "confidence":
        return bool(wanted.get("min", 0) - _TOLERANCE <= found <= wanted.get("max", 1) + _TOLERANCE)
    in_any_order = isinstance(wanted, list) and key != "actions"
    return bool(set(wanted) == set(found) if in_any_order else wanted == found)


def _accidents(scenario: Scenario, result: Result) -> Iterator[str]:
    """A broken query sends a case to review, which a test of that route would take for a pass."""
    expects_review = scenario.expected.get("route") == "review"
    expects_review |= bool(scenario.expected.get("review_reasons"))
    expects_review |= bool(scenario.expected.get("assumed_rules"))  # or what stands in for it
    for query, rows in result.evidence.items():
        if expects_review and isinstance(rows, dict) and rows["error"].startswith(OVER_THE_LIMIT):
            continue  # the test is about a flood
        if expects_review and rows == {"error": NO_REQUIRED_ROW}:
            continue  # the query works, and the test is about a case with no row
        if isinstance(rows, dict) and query not in scenario.failing:
            problem = f"the query `{query}` failed: {rows['error']}"
            if rows["error"] == NO_REQUIRED_ROW:
                day = f"{result.ran_at:%Y-%m-%d}"
                problem += f", and that its rows are not after the test's `now`, {day}"
            elif re.search(_NOT_THERE, rows["error"]):
                problem += "; add it to a row under `tables`, or to catalog/schema.sql"
            yield problem


def tag_name(tag: str) -> str:
    """Return what coverage calls a tag, whose id a rule may have too."""
    return f"tag:{tag}"


@dataclass
class Coverage:
    """The rules and tags of one playbook, and those that decided or held in some test."""

    playbook: Path
    rules: list[str]  # its tags too, by `tag_name`
    has_tags: bool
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
        names = [rule.id for rule in plan.rules] + [tag_name(tag.id) for tag in plan.tags]
        fresh = Coverage(playbook, names, bool(plan.tags))
        return self.coverage.setdefault(os.path.realpath(playbook), fresh)


def run_tests(
    paths: Iterable[Path],
    min_coverage: float | None = None,
    transpile: bool = False,
    unsaved: Mapping[Path, str] | None = None,
) -> Summary:
    """Run the tests in these folders and files, and those of these playbooks.

    Text in `unsaved` stands in for those files.
    """
    paths, summary = list(paths), Summary(min_coverage)
    given = [*paths, *(x for path in paths if is_playbook(path) for x in tests_of(path, unsaved))]
    never_saved = [path for path in given if path in (unsaved or ()) and not path.exists()]
    saved = [path for path in given if path not in never_saved]
    files = find_files(saved, (*TESTS_ENDINGS, *PLAYBOOK_ENDINGS)) + never_saved
    for path in (file for file in files if not is_playbook(file)):
        diagnostics, suite, warnings = load_test_file(path, unsaved)
        summary.playbook_warnings += warnings
        summary.diagnostics += diagnostics
        if suite is not None:
            fired = summary.cover(suite.playbook, suite.bundle.plan).fired
            for outcome in run_suite(suite, transpile):
                summary.outcomes.append(outcome)
                if result := outcome.result:
                    fired.update(
                        filter(None, [result.hard_rule_triggered, *map(tag_name, result.tags)])
                    )
    for path in filter(is_playbook, files):
        if os.path.realpath(path) not in summary.coverage:
            analysis = analyse_playbook(path, unsaved)
            summary.diagnostics += [d for d in analysis.diagnostics if d.severity == "error"]
            if analysis.checked is not None and not analysis.report.has_errors:
                summary.playbook_warnings += analysis.diagnostics
                summary.cover(path, analysis.checked.plan)
    summary.diagnostics = in_order(summary.diagnostics)
    return summary
