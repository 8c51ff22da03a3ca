"""What a runner compiles once it is in steady use, against what it does on first use."""

import math
import random
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import pytest

from playbook_runtime import EvidenceError
from playbook_runtime.expressions.compiled import CompiledInterpreter
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Column, Query
from playbook_runtime.run.explanation import explain
from playbook_runtime.run.rows import RowConverter
from random_playbooks import NOW, Generator, analyse_conditions, sound_conditions

VALUES = {
    "integer": [1, None, "7", 2.0, True, Decimal(3)],
    "number": [1, 0.5, 1e300, math.nan, math.inf, "2.50", None],
    "float": [0.5, 3, 2.0**60, math.nan, None],
    "string": ["é", 5, None, date(2026, 1, 2), 0.5],
    "datetime": [datetime(2026, 1, 2, tzinfo=z) for z in (UTC, None, timezone(timedelta(hours=2)))],
    "any": ["x", 0.5, math.nan, Decimal("NaN"), [math.inf], {"a": 1}, None],
}


def outcome(converter, rows):
    try:
        return [{name: repr(x) for name, x in row.items()} for row in converter.from_mappings(rows)]
    except EvidenceError as error:
        return str(error)


@pytest.mark.parametrize("omits_nulls", [True, False])
def test_rows_are_converted_as_at_first(omits_nulls):
    rng, kinds = random.Random(4), VALUES | {"extra": VALUES["any"]}
    query = Query("q", "1.0.0", None, tuple(Column(kind, kind) for kind in VALUES))
    steady = RowConverter(query, omits_nulls)
    shapes = [list(kinds), list(VALUES)[::-1], ["extra", "string"], [*map(str.upper, kinds)]]

    def row(shape):
        return {key: rng.choice(kinds[key.lower()][: rng.choice([3, 3, 3, 9])]) for key in shape}

    for _ in range(1500):
        shape = rng.choice(shapes)
        rows = [row(rng.choice([shape] * 9 + shapes)) for _ in range(rng.randint(0, 3))]
        assert outcome(steady, rows) == outcome(RowConverter(query, omits_nulls), rows)
    assert len(steady._by_name) == 3 + omits_nulls


@pytest.mark.parametrize("seed", range(3))
def test_explanations_are_those_of_the_plain_interpreter(tmp_path, seed):
    generator, parts, explained = Generator(seed), {}, 0
    plan = analyse_conditions(tmp_path, sound_conditions(tmp_path, generator, 60)).checked.plan
    conditions = [rule.condition for rule in plan.rules]
    for _ in range(30):
        rows, inputs = generator.evidence(), generator.inputs()
        failed = {query: Truth.UNDECIDED for query in rows if generator.random.random() < 0.1}
        case = {query: rows[query] for query in rows.keys() - failed}, inputs, NOW, failed
        plain, compiled = Interpreter(*case), CompiledInterpreter(parts, *case)
        holds = plain.truths(conditions)
        assert compiled.truths(conditions) == holds
        for rule in (rule for rule, held in zip(plan.rules, holds, strict=True) if held):
            assert explain(rule, compiled) == explain(rule, plain)
            explained += 1
    assert explained > 100
