"""Holds whole results to the reference, for rules with a status, an expiry, actions and so on.

Run as a script, with a number of playbooks, it searches longer and prints each disagreement.
"""

import sys
import tempfile
from collections import Counter
from datetime import timedelta
from functools import cache
from pathlib import Path

import pytest

from reference import life
from reference.playbooks import Project, recorded, run
from reference.wide_generator import WideGenerator
from reference.world import NOW, WIDE

pytestmark = pytest.mark.slow

# None of these reads `now`, which the reference holds still.
FORMS = [
    "{bare number} {order} {literal number}",
    "count({query}) > 2 and {bare boolean}",
    "{plain_score number} > 0.2",
]
MIDNIGHT = NOW.replace(hour=0)
CLOCKS = [MIDNIGHT - timedelta(microseconds=1), MIDNIGHT, NOW]
OPTIONS = {
    "actions": [["lock"], ["mail", "lock"], ["log", "mail"]],
    "expires": [(NOW.date() + timedelta(days=days)).isoformat() for days in (-1, 0, 0, 1)],
    "notice": ["One.", "Two.", "Three."],
    "owner": ["risk team"],
    "review": [True, False],
    "rollout": [{"percent": percent, "by": "case_id"} for percent in (0, 30, 70, 100)],
    "status": ["live", "shadow", "shadow", "off"],
    "unmatched": ["ask", "default", "default", "default"],
}
RULE_KEYS = ("actions", "expires", "notice", "owner", "rollout", "status")
NO_ROWS = WideGenerator(0, 1).cases[0]._replace(rows={query: [] for query in WIDE.queries})


def sides(project):
    """The docs do not say how a hash becomes a side, so ask a playbook of that one rule."""

    @cache
    def alone(rule_id, percent):
        rule = {"rule_id": rule_id, "condition": "true", "outcome": "A"}
        rule["rollout"] = {"percent": percent, "by": "case_id"}
        logic = {"hard_rules": [rule], "default_label": "B"}
        return project.compile_logic(logic, [{"label_id": "A"}, {"label_id": "B"}], {})

    @cache
    def is_in(rule_id, percent, value):
        result = run(alone(rule_id, percent), NO_ROWS, recorded(NO_ROWS), value)
        return result["label"] == "A"

    return is_in


def draw(generator):
    def some(*keys, chance=0.4):
        drawn = [key for key in keys if generator.random.random() < chance]
        return {key: generator.pick(OPTIONS[key]) for key in drawn}

    conditions = generator.conditions(*[generator.pick(FORMS) for _ in range(5)], depth=0)
    rules = [
        {"rule_id": f"r{at}", "condition": each.text, "outcome": generator.pick("ABC")}
        | some(*RULE_KEYS)
        for at, each in enumerate(conditions)
    ]
    return (
        {"hard_rules": rules, "default_label": "C"} | some("unmatched", chance=0.8),
        [{"label_id": each} | some("actions", "notice", "review") for each in "ABC"],
        {k: v for each in conditions for k, v in each.definitions.items()},
    )


def search(folder, seeds):
    """Return the disagreements, and how often each standing and each kind of result came."""
    project, faults, counts = Project(folder, world=WIDE), [], Counter()
    is_in = sides(project)
    for seed in seeds:
        generator = WideGenerator(seed, cases=16, extremes=False)
        logic, labels, definitions = playbook = draw(generator)
        bundle = project.compile_logic(*playbook)
        for number, case in enumerate(generator.cases):
            if number % 3 == 0:
                case = case._replace(failed=frozenset([generator.pick(list(WIDE.queries))]))
            now, standings = generator.pick(CLOCKS), {}
            for rule in logic["hard_rules"]:
                id, rollout = rule["rule_id"], rule.get("rollout")
                left_out = rollout and not is_in(id, rollout["percent"], number)
                standings[id] = life.standing(rule, now.date(), left_out)
                counts[rule.get("status", "live"), standings[id]] += 1
            expected = life.result(logic, labels, definitions, case, standings)
            found = run(bundle, case, recorded(case), number, now)
            counts.update((key, bool(value)) for key, value in expected.items())
            counts[expected["decided_by"], expected["route"]] += 1
            faults += [
                f"seed {seed}, case {number}: {key} is {found[key]}, not {value}"
                for key, value in expected.items()
                if found[key] != value
            ]
    return faults, counts


def test_a_result_is_that_of_the_reference(tmp_path):
    faults, counts = search(tmp_path, range(30))
    assert not faults, "\n".join(faults[:5])
    keys = ("shadow_matches", "actions", "notice", "scores", "undecided_rules")
    wanted = [
        *[(key, held) for key in keys for held in (True, False)],
        *[(by, route) for by in ("rule", "default") for route in ("auto", "review")],
        *[("live", "live"), ("live", "shadow"), ("shadow", "shadow"), ("off", "off")],
    ]
    assert not [each for each in wanted if counts[each] < 10]


def test_a_rollout_has_its_share_and_keeps_its_values_as_it_grows(tmp_path):
    is_in, values = sides(Project(tmp_path, world=WIDE)), range(200)
    none, few, most, every = ({v for v in values if is_in("r", p, v)} for p in (0, 30, 70, 100))
    assert set() == none < few < most < every == set(values)
    assert 40 < len(few) < 80 and 120 < len(most) < 160


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        faults, counts = search(Path(folder), range(100, 100 + int(sys.argv[1])))
    print(*faults, dict(counts), sep="\n")
    sys.exit(bool(faults))
