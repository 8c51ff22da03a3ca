"""Searches random evidence for a counterexample to each thing that is proved.

Run as a script, with a number of playbooks, it searches longer and prints the share of unknowns.
"""

import sys
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from playbook_compiler.proofs import comparison
from playbook_compiler.proofs.comparison import compare_rules
from playbook_compiler.proofs.dead_rules import RuleAnalysis
from playbook_compiler.proofs.guarantees import Broken, Guarantor
from playbook_runtime import Bundle
from playbook_runtime.expressions.interpreter import Interpreter
from random_playbooks import NOW, Generator, analyse_conditions, sound_conditions

pytestmark = [pytest.mark.long, pytest.mark.slow]

LABELS = ("REMOVE", "ALLOW")


def random_cases(generator, count):
    for index in range(count):
        rows = generator.evidence()
        for _ in range(generator.pick(0, 0, 3)):
            more = generator.evidence()
            rows |= {query: rows[query] + more[query] for query in ("logins", "reports")}
        if index % 30 == 0:
            query = generator.pick("logins", "reports")
            rows[query] += map(dict, rows[query][:1] * generator.pick(9, 501, 1001))
        yield rows, generator.inputs()


def search(folder, seed, playbooks):
    """Return how often each answer came. Playbooks draw on one pool, so their rules interact."""
    generator, answers = Generator(seed), Counter()
    texts = [text for text in sound_conditions(folder, generator, 60) if len(text) < 400]
    base = analyse_conditions(folder, texts).checked.plan
    cases = list(random_cases(generator, 120))
    interpreters = [Interpreter(rows, inputs, NOW) for rows, inputs in cases]
    holds = {
        rule.id: [each.value(rule.condition, {}) for each in interpreters] for rule in base.rules
    }

    def first(plan):
        return [next((r for r in plan.rules if holds[r.id][at]), None) for at in range(len(cases))]

    def decide(plan, witness):
        found = Bundle(plan).first_match(witness.rows, witness.inputs, now=witness.now)
        return next((rule for rule in plan.rules if rule.id == found), None)

    for _ in range(playbooks):
        *drawn, spare = generator.random.sample(base.rules, 4)
        drawn = [rule._replace(label=generator.pick(*LABELS)) for rule in drawn]
        plan = base._replace(rules=tuple(drawn))
        decided = first(plan)
        for position, kind, covered_by in RuleAnalysis(plan).findings():
            rule, answers[kind] = drawn[position], answers[kind] + 1
            if kind in ("never", "always"):
                assert set(holds[rule.id]) == {kind == "always"}, rule.source
            for at in range(len(cases)) if kind == "shadowed" else ():
                assert not holds[rule.id][at] or any(holds[drawn[e].id][at] for e in covered_by), (
                    rule.source
                )

        when = generator.pick(spare, *drawn)
        answer = Guarantor(plan).prove(when.condition, ["REMOVE"])
        if isinstance(answer, Broken):
            rule, answer = decide(plan, answer.witness), "broken"
            assert rule is None or rule.label != "REMOVE"
        for applies, rule in zip(holds[when.id], decided, strict=True):
            assert not (applies and answer == "vacuous"), when.source
            assert not (applies and answer == "proved") or (rule and rule.label == "REMOVE"), (
                when.source
            )
        answers[answer if answer in ("proved", "vacuous", "broken") else "unknown"] += 1

        edits = [drawn[::-1], drawn[:2], [*drawn[:2], spare], [drawn[1], drawn[0], drawn[2]]]
        other = base._replace(rules=tuple(generator.pick(*edits)))
        changes, unsettled = compare_rules(plan, other)
        for before, after, witness, _ in changes:
            assert (decide(plan, witness), decide(other, witness)) == (before.rule, after.rule)
        possible = {(x.before.label, x.after.label) for x in changes} | {
            each[:2] for each in unsettled
        }
        for before, after in zip(decided, first(other), strict=True):
            moved = before and before.label, after and after.label
            assert moved[0] == moved[1] or moved in possible, [rule.source for rule in drawn]
        answers["different" if changes else "unknown" if unsettled else "equivalent"] += 1
    return answers


@pytest.mark.parametrize("seed", range(4))
def test_nothing_proved_has_a_counterexample(tmp_path, seed):
    answers = search(tmp_path, seed, 25)
    assert answers["never"] + answers["always"] + answers["shadowed"] and answers["proved"]
    assert answers["unknown"] < 0.2 * answers.total()


@pytest.mark.parametrize("seed", range(2))
def test_nor_when_versions_are_compared_edit_by_edit(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(comparison, "_is_long", lambda *_: True)
    answers = search(tmp_path, 10 + seed, 25)
    assert answers["different"] and answers["equivalent"]


def test_one_edit_among_many_keyword_rules_is_settled_both_ways(tmp_path):
    texts = [f"logins.ip contains 'w{n}x' and logins.failed < {n}" for n in range(600)]
    texts[1::2] = [f"logins.failed > 11 and logins.ip == 'word{n}'" for n in range(300)]
    old = analyse_conditions(tmp_path, texts).checked.plan
    texts[101] = texts[101].replace("> 11", "> 12")
    [change], unsettled = compare_rules(old, analyse_conditions(tmp_path, texts).checked.plan)
    assert (change.before.rule.id, change.after.rule, unsettled) == (old.rules[101].id, None, [])
    assert [row["failed"] for row in change.witness.rows["logins"]] == [12]


if __name__ == "__main__":
    totals = Counter()
    for seed in range(int(sys.argv[1]) // 25):
        with tempfile.TemporaryDirectory() as folder:
            totals += search(Path(folder), 100 + seed, 25)
    print(dict(totals), f"unknown: {totals['unknown'] / totals.total():.1%}")
