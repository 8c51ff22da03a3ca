"""Finding sessions and answers newest first, and the inputs that tie a case to others."""

import json
import random

import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import RecordedEvidence, Runner, open_audit
from playbookc.operate.trail import newest, notes, own_answers
from playbookc.operate.trail.erasure import blank_sessions
from playbookc.operate.trail.newest import Newest
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.own_answers import answers_by
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.related import ties_of
from playbookc.operate.trail.search import Search, Wanted, build_index

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context: [{field_name: author}, {field_name: target}, {field_name: kind}]
labels: [{label_id: ALLOW}, {label_id: UNSURE, review: true}]
decision_logic:
  hard_rules: [{rule_id: odd, condition: "input.kind == 'odd'", outcome: UNSURE}]
  default_label: ALLOW
  unmatched: default
"""
NAMES = ["kim", "Kim", 'k"im', "k%m", "ki"]


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml"
    path.write_text(PLAYBOOK)
    return compile_playbook(path)


@pytest.fixture
def small_steps(monkeypatch):
    """Makes every limit so small that a few records reach it."""
    for name, size in [("_QUICK_ENTRIES", 5), ("_QUICK_RECORDS", 7), ("_FIRST_STEP", 2)]:
        monkeypatch.setattr(newest, name, size)
    monkeypatch.setattr(notes, "_PAGE", 3)
    monkeypatch.setattr(own_answers, "_LOOKS", 2)


def add(store, bundle, **inputs):
    result = Runner(bundle, RecordedEvidence({}), audit=store).run(inputs)
    return store.find(result.session_id).sequence


def fill(store, bundle):
    """Return the inputs of each case that is left, and each answer to one."""
    chance, cases, answers = random.Random(3), {}, []
    for step in range(130):
        roll = chance.random()
        if roll < 0.7 or step < 5 or step > 115:
            inputs = {name: chance.choice(["7", "007", "x", "x"]) for name in ("author", "target")}
            inputs["kind"] = "odd" if chance.random() < 0.15 else "plain"
            cases[add(store, bundle, **inputs)] = inputs
        elif roll < 0.95:
            answers.append((chance.choice(list(cases)), chance.choice(NAMES), f'"by": "kim"{step}'))
            record_outcomes(store, [Answer(answers[-1][0], "ALLOW", *answers[-1][1:])])
        else:
            del cases[case := chance.choice(list(cases))]
            blank_sessions(store, [case], "kim", "asked")
    return cases, [each for each in answers if each[0] in cases]


def states_of_the_index(store):
    yield "with a tail"
    list(build_index(store))
    yield "whole"
    for table in ("index", "keys"):
        store.write(lambda c, table=table: c.execute(f"DELETE FROM playbook_audit_{table}"))
    yield "empty"


def test_pages_hold_each_session_once_or_say_that_they_stopped(location, posts, small_steps):
    searches = [
        [{"author": "7"}], [{"author": "007"}, {"target": "007"}], [{"author": "x", "target": "7"}],
        [{"author": "nobody"}, {"kind": "plain"}], [{"author": "nobody"}],
    ]  # fmt: skip
    with open_audit(location) as store:
        (cases, answers), plans, stops = fill(store, posts), Plans(store), 0
        answered = {case for case, *_ in answers}
        for state in states_of_the_index(store):
            for any_of, automatic in [(x, y) for x in searches for y in (True, False)]:
                expected = [
                    case
                    for case, inputs in reversed(cases.items())
                    if any(each.items() <= inputs.items() for each in any_of)
                    and (automatic or inputs["kind"] == "odd" or case in answered)
                ]
                wanted, seen = [Wanted(tuple(each.items())) for each in any_of], []
                while True:
                    before = seen[-1] if seen else notes.FAR
                    for quick in (True, False):
                        search = Newest(store, plans, automatic=automatic, quick=quick)
                        found = search.page(wanted, 15, before)
                        page = [each.record.sequence for each in found.sessions]
                        assert page == expected[len(seen) :][: len(page)], (state, any_of)
                        stops += found.is_cut_short
                        if not found.is_cut_short:
                            break
                    seen += page
                    if not found.has_more:
                        break
                assert seen == expected, (state, any_of, automatic)
        assert stops > 5


def test_a_quick_search_reads_no_more_as_hidden_sessions_pile_up(tmp_path, posts, small_steps):
    with open_audit(tmp_path / "audit.db") as store:
        reads, read, counts = [], store.read, []
        store.read = lambda work: reads.append(work) or read(work)
        for _ in range(2):
            for _ in range(30):
                add(store, posts, author="x", target="x", kind="plain")
            for _ in ("in the tail", "in the index"):
                reads.clear()
                search = Newest(store, Plans(store), automatic=False, quick=True)
                assert search.page([Wanted((("author", "x"),))], 50) == ([], False, True)
                counts.append(len(reads))
                list(build_index(store))
    assert counts[:2] == counts[2:] and max(counts) < 10


def test_a_reviewers_answers_come_newest_first_to_the_very_end(location, posts, small_steps):
    with open_audit(location) as store:
        (_, answers), plans, short = fill(store, posts), Plans(store), 0
        for state in states_of_the_index(store):
            for name in ["kim", 'k"im', "k%m"]:
                seen, before = [], notes.FAR
                while before is not None:
                    page, before = answers_by(store, plans, name, 2, before)
                    seen += [(x.record.sequence, own.by, own.note) for x, own in page]
                    short += before is not None and not page
                assert seen == [each for each in reversed(answers) if each[1] == name], state
        assert short


FIELDS = {
    "customer": ("string", "c1"), "shop": ("integer", 4), "least": ("integer", 9),
    "amount": ("float", 9.5), "amount_cents": ("integer", 950), "is_new": ("boolean", True),
    "at": ("datetime", "2026-06-01T00:00:00Z"), "text": ("string", "hi"), "paid": ("string", "no"),
    "post_id": ("string", "p1"), "postId": ("integer", 3), "blank": ("string", ""),
}  # fmt: skip
SQL = (
    "-- catalog_id: past\n-- version: 1.0.0\n-- columns: n integer\n"
    "SELECT n FROM t WHERE c = :customer AND s = :shop AND n >= :least AND a = :amount_cents"
    " AND f = :is_new AND t < :at"
)


HISTORY = {"a": {"of": "decisions", "same": ["customer", "blank"], "within": "1d"}}


@pytest.mark.parametrize(
    ("names", "more", "ties"),
    [
        (
            "customer shop least amount_cents is_new at text",
            {"baseline_catalog_refs": ["past@1.0.0"]},
            "customer, shop",
        ),
        ("post_id customer blank amount text", {"history": HISTORY}, "customer, post_id"),
        ("customer text", {"rollout": {"percent": 50, "by": "customer"}}, "customer"),
        ("text paid amount at", {}, "text paid amount"),
        ("postId text at", {}, "postId, text"),
        ("post_id amount is_new", {}, "post_id"),
    ],
)
def test_a_case_is_tied_by_its_keys_and_not_by_times_flags_or_amounts(tmp_path, names, more, ties):
    names, more = names.split(), dict(more)
    rule = {"rule_id": "r", "condition": f"input.{names[0]} != {FIELDS[names[0]][1]!r}"}
    rule |= {"outcome": "B", "rollout": more.pop("rollout", None)}
    playbook = {
        "use_case_id": "p", "version": "1.0.0", "labels": [{"label_id": "A"}, {"label_id": "B"}],
        "input_context": [{"field_name": x, "field_type": FIELDS[x][0]} for x in names],
        "decision_logic": {"default_label": "A", "hard_rules": [rule]},
    }  # fmt: skip
    (tmp_path / "catalog").mkdir()
    (tmp_path / "catalog" / "past.sql").write_text(SQL)
    (tmp_path / "p.playbook.yaml").write_text(json.dumps(playbook | more))
    bundle = compile_playbook(tmp_path / "p.playbook.yaml")
    with open_audit(tmp_path / "audit.db") as store:
        case = add(store, bundle, **{name: FIELDS[name][1] for name in names})
        [session] = Search(store).at([case])
    assert ", ".join(map(" ".join, ties_of(session, bundle.plan))) == ties
