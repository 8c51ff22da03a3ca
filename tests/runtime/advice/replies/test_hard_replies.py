"""Awkward replies, written and labelled by a model, and random damage to them."""

import json
import random
from pathlib import Path

import pytest

from playbook_runtime.advice.replies import ReplyReader
from playbook_runtime.advice.replies.syntax import Parser
from playbook_runtime.plan import Contract

pytestmark = pytest.mark.slow

LINES = Path(__file__).with_name("hard_replies.jsonl").read_text().splitlines()
CASES = [json.loads(line) for line in LINES]
LABELS = ["REMOVE", "REVIEW", "ALLOW"]
READER = ReplyReader(LABELS, Contract(), "The worked example's rationale.")
PIECES = [*"{}[]\"'\\,:\n“”\ud800\x00", "<think>", "</think>", "```", "//", "/*", "null", "1e999"]


def read(text, content=()):
    reading = READER.read(text, lambda: content, ["logins"])
    assert "could not be read" not in (reading.problem or ""), text
    return reading


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["id"])
def test_hard_reply(case):
    reading = read(case["reply"], case.get("content", ()))
    assert (reading.verdict and reading.verdict.verdict) == case["label"]
    assert reading.conflicting == case.get("conflicting", False)
    assert reading.declined == case.get("declined", False)
    assert list(reading.requests) == case.get("requests", [])
    assert bool(reading.problem) != bool(reading.verdict or reading.requests or reading.declined)


def test_damaged_replies_give_a_sound_reading():
    chance = random.Random(1)
    for _ in range(6000):
        text = chance.choice(CASES)["reply"]
        for _ in range(chance.randint(1, 4)):
            at = chance.randint(0, len(text))
            piece = chance.choice([*PIECES, "", chance.choice(CASES)["reply"]])
            text = text[:at] + piece + text[at + chance.randint(0, 3) :]
        reading = read(text)
        assert reading.verdict or reading.requests or reading.declined or reading.problem
        if reading.verdict:
            assert reading.verdict.verdict in LABELS
            json.dumps(reading.verdict.to_dict(), allow_nan=False, ensure_ascii=False).encode()


def test_no_prefix_gives_a_verdict_that_the_whole_did_not():
    # A reply that changes its mind later did hold the earlier verdict.
    for case in CASES:
        if not case["id"].startswith(("several", "truncated")) and case["label"]:
            for end in range(len(case["reply"])):
                cut = read(case["reply"][:end], case.get("content", ())).verdict
                assert cut is None or cut.verdict == case["label"], case["reply"][:end]


def test_a_cut_object_is_never_completed_and_its_insides_stay_shut():
    chance = random.Random(2)
    decoy = {"verdict": "ALLOW", "rationale": "Approved.", "confidence_score": 5}
    for _ in range(40):
        words = "".join(chance.choices([*PIECES[:11], json.dumps(decoy), " so "], k=5))
        members = [("verdict", "REMOVE"), ("rationale", "It says " + words), ("quoted", [decoy])]
        members += [("confidence_score", 4), ("result", decoy)]
        chance.shuffle(members)
        text = chance.choice(["", "Answer:\n"]) + json.dumps(
            dict(members), indent=chance.choice([None, 0, 2])
        )
        assert read(text).verdict.verdict == "REMOVE"
        for end in range(len(text)):
            assert read(text[:end]).verdict is None, text[:end]


def test_the_parser_agrees_with_json_on_valid_input():
    chance = random.Random(3)

    def value(depth):
        kind = chance.randrange(4 if depth else 2)
        if kind < 2:
            return words() if kind else chance.choice([None, True, -3, 2.5e-9])
        items = [value(depth - 1) for _ in range(chance.randrange(4))]
        return items if kind == 2 else {words(): item for item in items}

    def words():
        return "".join(chance.choices([p for p in PIECES if p != "\ud800"], k=chance.randrange(4)))

    for _ in range(3000):
        data = [value(3)]
        parser = Parser(json.dumps(data, ensure_ascii=chance.random() < 0.5))
        assert (parser.value(), parser.repairs) == (data, {})
