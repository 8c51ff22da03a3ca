"""Chooses the cases to test, so that a leak that touches only a rare kind is among them."""

from collections.abc import Collection, Mapping, Sequence
from datetime import datetime
from itertools import zip_longest
from typing import Any, NamedTuple

from playbook_runtime.run.inputs import validate_inputs
from playbookc.measure.backtest.staging import Cases

_FEWEST_FOR_A_PATTERN = 5


class Subject(NamedTuple):
    """A case of the sample."""

    parameters: Mapping[str, Any]  # its inputs, by their names in SQL
    now: datetime
    label: str | None
    is_rare: bool  # it expects a label other than the default


def choose(cases: Cases, outcomes: str | None, size: int) -> list[Subject]:
    """Take turns among the expected labels, and among the deciding rules if `outcomes` has them.

    Each group gives its earliest case, its latest, and then others by a hash of their position.
    So any first part of the sample is a fair one too.
    """
    rows, group = cases.valid, "expected"
    if outcomes:
        rows, group = f"FROM {outcomes} WHERE status <> 'refused'", "expected, rule"
    groups = cases.scratch.run(
        "SELECT arg_min(pb_key, (pb_now, pb_key)), "
        f"arg_max(pb_key, (pb_now, pb_key)), arg_min(pb_key, hash(pb_key + 1), {size}) "
        f"{rows} GROUP BY {group} ORDER BY hash({group})"
    )
    turns = zip_longest(*([first, last, *drawn] for first, last, drawn in groups))
    keys = [*dict.fromkeys(key for turn in turns for key in turn if key is not None)][:size]
    plan, found = cases.plan, {}
    for case in cases.read(", ".join(map(str, keys))) if keys else ():
        inputs, label = validate_inputs(plan.inputs, case.inputs), case.expected_label
        parameters = {field.parameter: inputs[field.name] for field in plan.inputs}
        is_rare = label not in (None, plan.default_label)
        found[case.key] = Subject(parameters, case.now, label, is_rare)
    return [found[key] for key in keys]


def follows_the_label(sample: Sequence[Subject], touched: Collection[int]) -> bool:
    """Say whether the cases at these positions are far more often of a rare label than others."""
    rare = [at in touched for at, case in enumerate(sample) if case.is_rare]
    usual = [at in touched for at, case in enumerate(sample) if case.label and not case.is_rare]
    if min(sum(rare), len(usual)) < _FEWEST_FOR_A_PATTERN:
        return False
    return sum(rare) / len(rare) >= max(0.5, 5 * sum(usual) / len(usual))
