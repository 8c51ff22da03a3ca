"""The evaluators, row binding and the two printers, on random conditions."""

from itertools import product

import pytest

from playbook_compiler.checker import expressions
from playbook_grammar import parse_expression, print_expression
from playbook_runtime import Bundle
from playbook_runtime.expressions.describe import describe
from playbook_runtime.expressions.interpreter import Interpreter
from random_playbooks import MANY, NOW, Generator, analyse_conditions, sound_conditions

pytestmark = pytest.mark.slow

seeds = pytest.mark.parametrize("seed", range(6))


def compiled(folder, conditions):
    return Bundle.from_bytes(analyse_conditions(folder, conditions).bundle().to_bytes())


def holds(rule, evidence, inputs, picked=None):
    return bool(Interpreter(evidence, inputs, NOW).value(rule.condition, picked or {}))


@seeds
def test_the_compiled_evaluator_agrees_with_the_interpreter(seed, tmp_path):
    generator = Generator(seed)
    plan = compiled(tmp_path, sound_conditions(tmp_path, generator, 80)).plan
    assert len(plan.rules) > 40
    cases = [(generator.evidence(), generator.inputs()) for _ in range(20)]
    truths = {rule.id: [holds(rule, *case) for case in cases] for rule in plan.rules}
    # Rules that seldom match go first, or they would hide the rest.
    ordered = sorted(plan.rules, key=lambda rule: sum(truths[rule.id]))
    for start in range(len(ordered)):
        chosen = tuple(ordered[start : start + 3])
        bundle = Bundle(plan._replace(rules=chosen))
        for index, case in enumerate(cases):
            expected = next((rule.id for rule in chosen if truths[rule.id][index]), None)
            assert bundle.first_match(*case, now=NOW) == expected, [r.source for r in chosen]


@seeds
def test_binding_agrees_with_trying_every_choice_of_rows(seed, tmp_path, monkeypatch):
    generator = Generator(100 + seed)
    conditions = sound_conditions(tmp_path, generator, 50)
    bound = compiled(tmp_path, conditions).plan.rules
    monkeypatch.setattr(expressions, "bind_rows", lambda context, condition: condition)
    unbound = analyse_conditions(tmp_path, conditions).checked.plan.rules
    for _ in range(20):
        evidence, inputs = generator.evidence(), generator.inputs()
        choices = product(*[evidence[query] or [None] for query in MANY])
        picks = [dict(zip(MANY, rows, strict=True)) for rows in choices]
        for rule, plain in zip(bound, unbound, strict=True):
            expected = any(holds(plain, evidence, inputs, picked) for picked in picks)
            assert holds(rule, evidence, inputs) == expected, (rule.source, evidence)


@seeds
def test_printing_then_parsing_changes_nothing(seed):
    generator = Generator(200 + seed)
    for _ in range(50):
        tree = parse_expression(generator.condition(2))
        assert parse_expression(print_expression(tree)) == tree


@seeds
def test_a_description_means_the_same_as_its_condition(seed, tmp_path):
    generator = Generator(300 + seed)
    rules = compiled(tmp_path, sound_conditions(tmp_path, generator, 50)).plan.rules
    again = compiled(tmp_path, [describe(rule.condition) for rule in rules]).plan.rules
    for _ in range(20):
        case = generator.evidence(), generator.inputs()
        for rule, twin in zip(rules, again, strict=True):
            assert holds(rule, *case) == holds(twin, *case), (rule.source, twin.source)
