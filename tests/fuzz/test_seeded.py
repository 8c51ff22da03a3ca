"""A short, repeatable run of each fuzz target, without atheris. `make fuzz` is the long one."""

import random
import re

import pytest

from fuzz import targets
from fuzz.all_targets import TARGETS
from fuzz.event_targets import INPUTS, read_as_the_manual_says

pytestmark = [pytest.mark.long, pytest.mark.slow]


def damage_bytes(chance, data):
    at = chance.randint(0, len(data))
    tail = data[at + chance.randint(0, 3) :] if chance.random() < 0.8 else b""
    return data[:at] + bytes([chance.randrange(128)]) + tail


@pytest.mark.parametrize("name", TARGETS)
def test_target(name, tmp_path):
    chance, target = random.Random(0), TARGETS[name](tmp_path)
    seeds = [seed.encode(errors="replace") for seed in target.seeds()]
    assert len(seeds) > 20
    for _ in range(50):
        seed = chance.choice(seeds)
        target.run(target.mutate(chance, seed))
        target.run(damage_bytes(chance, seed))


@pytest.mark.parametrize(
    "name",
    ["new_syntax", "lists", "imports", "dumps", "paths", "notices", "event_rules", "histories"],
)
def test_many_seeds_get_past_the_checker(name, tmp_path, monkeypatch):
    target, bundles = TARGETS[name](tmp_path), []
    monkeypatch.setattr(targets, "run_case", bundles.append)
    for seed in (seeds := target.seeds()[::3]):
        target.run(seed.encode())
    assert len(bundles) > len(seeds) / 5


def test_most_seeds_are_events_that_are_decided(tmp_path):
    target = TARGETS["events"](tmp_path)
    results = [read_as_the_manual_says(target.runner, INPUTS, seed) for seed in target.seeds()]
    assert results.count(None) < len(results) / 4
    assert {tag for each in results if each for tag in each.tags} == {f"t{n}" for n in range(8)}


def test_make_fuzz_runs_every_target():
    makefile = (targets.TESTS.parent / "Makefile").read_text()
    listed = re.search(r"for target in ([^;]+);", makefile)[1]
    assert re.findall(r"\w+", listed) == list(TARGETS)
