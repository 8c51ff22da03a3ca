"""One pass over a text against its tests one by one."""

import random
import re

import pytest

from playbook_runtime.expressions import codegen, index
from playbook_runtime.expressions.first_match import compile_first_match
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.patterns import matcher, plain_matcher, sets
from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import unicode_matcher
from playbook_runtime.patterns.matching import UNUSUAL_TEXT
from random_playbooks import NOW, Generator, analyse_conditions

WORDS = [
    "ab",
    "b",
    "abc",
    "É",
    "é",
    "İ",
    "i",
    "I",
    "ß",
    "ss",
    "да",
    "日本",
    "٣",
    "7",
    "_",
    "?",
    "k",
]
BETWEEN = [
    "",
    " ",
    " ",
    "  ",
    "\n",
    "\r\n",
    "\v",
    "\xa0",
    "-",
    "😀",
    "\ufeff",
    "’",
    "\u212a",
    "\ud800",
]
ATOMS = [r"\w", r"\W", r"\d", r"\s", r"\S", ".", "[^b]", r"[^\w]", r"[a-z ]", r"\p{L}", " "]


def text_of(rng):
    return "".join(rng.choice(WORDS) + rng.choice(BETWEEN) for _ in range(rng.randint(0, 4)))


def pattern_of(rng, depth=0):
    parts = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.random()
        if kind < 0.15:
            parts.append(rng.choice([r"\b", r"\b", r"\B", "^", "$"]))
            continue
        if kind < 0.3 and depth < 2:
            part = f"({pattern_of(rng, depth + 1)}|{pattern_of(rng, depth + 1)})"
        else:
            part = rng.choice(ATOMS) if kind < 0.55 else re.escape(rng.choice(WORDS))
        parts.append(part + rng.choice(["", "", "", "", "?", "*", "+", "{0,9}"]))
    return rng.choice(["", "", "(?i)", "(?s)"]) + "".join(parts)


@pytest.mark.parametrize("seed", range(3))
def test_a_set_finds_what_each_pattern_does_on_marked_text(seed):
    rng = random.Random(seed)
    patterns = [pattern_of(rng) for _ in range(150)]
    search, tests = sets.pattern_set(patterns), [unicode_matcher(each) for each in patterns]
    for text in [text_of(rng) for _ in range(150)]:
        expected = [at for at, test in enumerate(tests) if test(text)]
        assert sorted(search(text)) == expected, text
        assert [at for at, each in enumerate(patterns) if matcher(each)(text)] == expected, text


def test_no_usual_character_beyond_ascii_is_a_word_or_a_space():
    is_unusual = plain_matcher(UNUSUAL_TEXT)
    usual = [code for code in range(0x80, 0x20000) if not is_unusual(chr(code))]
    assert {KIND_OF[code] for code in usual if not 0xD800 <= code <= 0xDFFF} == {"-"}


def test_a_set_that_is_too_large_still_finds_its_matches():
    search = sets.pattern_set([rf"\pL{{5}}{n}!" for n in range(200)], memory=20_000)
    assert (search("abcde17!"), search("abcde")) == ([17], [])


def test_a_set_that_runs_out_of_memory_on_a_text_still_finds_its_matches(monkeypatch):
    import re2

    monkeypatch.setattr(re2.Set, "Match", lambda *_: None)  # which is all that RE2 then says
    assert sets.pattern_set(["b", "x", "a+"])("aab") == [0, 2]


def condition_of(rng):
    def test(column):
        subject = rng.choice(["{}", "{}", "lower({})", "fold({})", "coalesce({}, 'ab')"])
        subject, word = subject.format(column), rng.choice(WORDS) + rng.choice(["", " b", "b"])
        many = [f"{word}{n}" for n in range(rng.choice([1, 40]))] + [word]
        return rng.choice([
            f"{subject} matches '{word.replace('?', 'x')}{rng.choice(ATOMS)}'",
            f"{subject} {rng.choice(['contains', 'starts_with', 'ends_with'])} '{word}'",
            f"{subject} {rng.choice(['contains', 'starts_with', 'ends_with'])} {many}",
            f"has_word({subject}, {many})",
        ])  # fmt: skip

    many, one, given = "logins.country", "account.home", "input.account_id"
    first, second = (test(rng.choice([many, many, one, given])) for _ in range(2))
    return rng.choice([
        first, first, f"{first} or {second}", f"{first} and {second}", f"not ({test(one)})",
        f"{first} and logins.failed > 1", f"{first} or logins.failed > 5",
        f"any({test(many)} or {test(given)})", f"all({test(many)})",
        f"count(logins where {test(many)}) {rng.choice(['>= 1', '>= 2', '== 0'])}",
    ])  # fmt: skip


@pytest.mark.parametrize("seed", range(3))
def test_rules_that_share_a_pass_decide_as_they_do_alone(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(index, "FEWEST_INDEXED", 48 if seed else 1)  # with tests of columns too
    rng, generator = random.Random(seed), Generator(seed)
    texts = [condition_of(rng) for _ in range(80)]
    pool = [rule.condition for rule in analyse_conditions(tmp_path, texts).checked.plan.rules]
    every = codegen.compile_values(pool)
    for _ in range(40):
        rows, inputs = generator.evidence(), generator.inputs() | {"account_id": text_of(rng)}
        for query, column in (("logins", "country"), ("account", "home")):
            for row in rows.get(query, ()):
                row[column] = rng.choice([text_of(rng), text_of(rng), None])
        holds = [Interpreter(rows, inputs, NOW).value(each, {}) for each in pool]
        assert list(every(rows, inputs, NOW)) == holds
        # Nearly all fail, so that each has the chance to match wrongly.
        kept = [at for at in range(len(pool)) if not holds[at] or rng.random() < 0.05]
        kept = rng.sample(kept, min(len(kept), rng.choice([3, 20, 80])))
        first = compile_first_match([(pool[at], at) for at in kept])
        assert first(rows, inputs, NOW) == next((at for at in kept if holds[at]), None)


def test_no_boundary_is_not_found_inside_a_character():
    assert sets.pattern_set([r"\B", "a"])("a😀b") == [1]


def test_any_needs_a_row_though_an_input_settles_its_test(tmp_path):
    text = "any(logins.country matches 'x+' or input.account_id matches '{}+')"
    plan = analyse_conditions(tmp_path, [text.format(each) for each in "abc"]).checked.plan
    first = compile_first_match([(rule.condition, rule.id) for rule in plan.rules])
    assert first({"logins": []}, {"account_id": "b"}, NOW) is None
    assert first({"logins": [{"country": "y"}]}, {"account_id": "b"}, NOW) == plan.rules[1].id
