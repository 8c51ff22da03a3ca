"""The index of many rules against the plain interpreter."""

from itertools import product

import pytest

from playbook_runtime.expressions import index
from playbook_runtime.expressions.codegen import compile_in_order
from playbook_runtime.expressions.interpreter import Interpreter
from random_playbooks import COLUMNS, NOW, Generator, analyse_conditions, sound_conditions

CONSTANTS = {
    "integer": ["-1", "0", "1", "2.5", "3", "10"],
    "float": ["0", "0.25", "0.3", "1", "-2.5"],
    "string": ["'US'", "'CA'", "''", "'zz'"],
    "boolean": ["true", "false"],
    "datetime": ["'2026-06-01'", "'2026-06-01T11:00:00Z'"],
}


def plain_test(generator, query):
    pick = generator.pick
    name, kind = pick(*[each for each in COLUMNS[query].items() if each[1] in CONSTANTS])
    a, b, column = pick(*CONSTANTS[kind]), pick(*CONSTANTS[kind]), f"{query}.{name}"
    forms = [
        f"== {a}",
        f"!= {a}",
        f"in [{a}, {b}]",
        f"not in [{a}, null]",
        "is null",
        "is not null",
    ]
    if kind == "boolean":
        forms.append("")
    elif kind != "string":
        forms += [f"{op} {a}" for op in ("<", "<=", ">", ">=")] + [f"> {a} and {column} <= {b}"]
    return f"{column} {pick(*forms)}"


def plain_condition(generator):
    query, other = generator.pick(*COLUMNS), generator.pick(*COLUMNS)
    tests = " and ".join(plain_test(generator, query) for _ in range(generator.pick(1, 2, 3, 4)))
    return generator.pick(
        tests,
        tests,
        f"any({tests} and not ({plain_test(generator, query)}))",
        f"{tests} or {plain_test(generator, other)} and {plain_test(generator, other)}",
        f"{tests} and ({plain_test(generator, query)} or input.strict)",
        f"{tests} and {plain_test(generator, other)}",
        f"count({query} where {tests}) "
        f"{generator.pick('>=', '>', '==', '<')} {generator.pick(0, 1, 2)}",
    )


@pytest.mark.parametrize("seed", range(3))
def test_the_index_finds_what_the_interpreter_does(tmp_path, monkeypatch, seed):
    generator = Generator(seed)
    texts = [plain_condition(generator) for _ in range(150)] + sound_conditions(
        tmp_path, generator, 30
    )
    pool = [rule.condition for rule in analyse_conditions(tmp_path, texts).checked.plan.rules]
    sifted, sift = [], index._sift
    monkeypatch.setattr(index, "_sift", lambda *args: sifted.append(1) or sift(*args))
    for _ in range(40):
        rows, inputs = generator.evidence(), generator.inputs()
        interpreter = Interpreter(rows, inputs, NOW)
        # Nearly all fail, so that each has the chance to match wrongly.
        failing = [each for each in pool if not interpreter.value(each, {})]
        passing = [each for each in pool if interpreter.value(each, {})]
        conditions = failing + generator.random.sample(passing, generator.pick(0, 1, 1, 3))
        generator.random.shuffle(conditions)
        first = next((at for at, each in enumerate(conditions) if each in passing), None)
        tagged = [(each, at) for at, each in enumerate(conditions)]
        assert index.compile_indexed(tagged)(rows, inputs, NOW) == first
    assert len(sifted) > 30


def test_neighbours_that_share_a_loop_keep_their_order(tmp_path):
    texts = [f"logins.failed == {n}" for n in range(6)]
    rules = analyse_conditions(tmp_path, texts).checked.plan.rules
    evaluate = compile_in_order([(rule.condition, at) for at, rule in enumerate(rules)])
    for values in product([None, *range(7)], repeat=3):
        rows = {"logins": [{"failed": value} for value in values]}
        assert evaluate(rows, {}, NOW) == min(set(values) & set(range(6)), default=None)
