"""Writes a test for each rule and tag that no test fires."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playbook_compiler.proofs.dead_rules import RuleAnalysis
from playbook_compiler.proofs.search import Question
from playbook_compiler.proofs.shrink import shrink
from playbook_compiler.proofs.world import Witness
from playbook_runtime.expressions.tree import walk
from playbook_runtime.files import write_atomically
from playbook_runtime.plan import Plan
from playbookc.author.testing.editing import NO_TESTS, file_for_tests, with_tests
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.running import Coverage, run_suite, tag_name
from playbookc.author.testing.witnesses import as_yaml, case_of
from playbookc.inputs.reading import read_text
from playbookc.project.editing import rewrite
from playbookc.project.workspace import analyse_playbook

_PREFIX = "suggested: "


@dataclass
class Suggestions:
    """What was added to one tests file, and the rules that got no test, with the reason."""

    path: Path
    added: list[str] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)


def suggest_tests(coverage: Coverage) -> Suggestions:
    """Add to a playbook's tests file, or make one. Only tests that pass in that file are kept."""
    playbook = coverage.playbook
    result = Suggestions(file_for_tests(playbook))
    existing = os.path.exists(result.path)
    plan = analyse_playbook(playbook).bundle().plan
    analysis, tests = RuleAnalysis(plan), {}

    def add(
        name: str, expect: dict[str, Any] | None, question: Question, found: Witness | str
    ) -> None:
        if isinstance(found, Witness):
            witness = shrink(found, question)
            expected = expect or {"tags": analysis.behaviour.tags_on(witness)}
            test = {"name": _PREFIX + name, **_case(plan, witness), "expect": expected}
            tests[name] = as_yaml(test)
        else:
            proved = found == "impossible"
            result.skipped[name] = "it can never decide" if proved else "no case was found"

    for position, rule in enumerate(plan.rules):
        if rule.id not in coverage.fired:
            add(rule.id, {"label": rule.label, "rule": rule.id}, *analysis.firing(position))
    for tag in plan.tags:
        if tag_name(tag.id) not in coverage.fired:
            add(tag_name(tag.id), None, *analysis.tagging(tag))
    if not tests:
        return result
    text = read_text(result.path) if existing else NO_TESTS
    extended = with_tests(result.path, text, tests.values())
    _, suite, _ = load_test_file(result.path, {result.path: extended})
    outcomes = list(run_suite(suite, False))[-len(tests) :] if suite else []
    passing = [name for name, outcome in zip(tests, outcomes, strict=False) if outcome.passed]
    unreached = "the case that was found does not reach it in a real run"
    result.skipped |= {name: unreached for name in tests if name not in passing}
    result.added = passing
    if passing:
        text = with_tests(result.path, text, [tests[name] for name in passing])
        if existing:
            rewrite(result.path, text)
        else:
            write_atomically(result.path, text.encode(), public=True)
    return result


def _case(plan: Plan, witness: Witness) -> dict[str, Any]:
    case = case_of(witness, plan)
    # Defaults are spelt out, because the file may set other values for all its tests.
    conditions = [each.condition for each in plan.rules + plan.tags]
    read = {node.value for node in walk(*conditions) if node.op == "input"}
    defaults = {f.name: f.default for f in plan.inputs if f.name in read and f.default is not None}
    case["input"] = defaults | case["input"]
    return case
