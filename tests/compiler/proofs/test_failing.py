"""Proofs about playbooks with histories, lists of objects, tags and `on_failure`."""

from collections import Counter

import pytest

from commands import as_json, playbookc
from payments import write_payments
from playbook_compiler.pipeline import check_playbook
from playbook_compiler.proofs.behaviour import NO_RULE, TO_A_PERSON
from playbook_compiler.proofs.failing import Failing
from playbook_compiler.proofs.world import FAILED, FLOODED, World
from playbook_runtime import Bundle, RecordedEvidence, Runner
from playbook_runtime.expressions.interpreter import Interpreter
from playbook_runtime.plan import DeepDive
from playbook_runtime.run.rows import OVER_THE_LIMIT
from random_playbooks import NOW, Generator, analyse_conditions, sound_conditions

pytestmark = pytest.mark.slow

UNUSUAL = "input.amount > 3 * avg(card.amount), outcome: DECLINE"
STRIKES = "count(earlier where earlier.label == 'DECLINE') >= 3"


def test_the_solvers_conditions_say_what_a_real_run_does(tmp_path):
    generator, seen = Generator(3), Counter()
    texts = [text for text in sound_conditions(tmp_path, generator, 40) if len(text) < 300]
    base, pick = analyse_conditions(tmp_path, texts).checked.plan, generator.pick
    for _ in range(60):
        drawn = generator.random.sample(base.rules, 6)
        *rules, tag, entry, leave = [
            rule._replace(on_failure=pick("review", "skip", "skip", "match")) for rule in drawn
        ]
        dived = pick((), ("logins",), ("reports", "logins"))
        plan = base._replace(
            rules=tuple(rules),
            tags=pick((), (tag._replace(label=""),)),
            unmatched="default",
            on_failure=pick("review", "skip"),
            queries=tuple(q._replace(baseline=q.id not in dived) for q in base.queries),
            deep_dives=(DeepDive("d", dived, (entry.condition,), (leave.condition,)),),
        )
        side = Failing(plan, World([plan]))
        goals = {at: side.decides({at}, side.outcomes()) for at in side.outcomes()}
        for _ in range(10):
            rows, inputs = generator.evidence(), generator.inputs()
            failed = [query.id for query in plan.queries if pick(True, False, False)]
            flooded = [query for query in failed if pick(True, False, False)]
            errors = dict.fromkeys(failed, "down") | dict.fromkeys(flooded, OVER_THE_LIMIT)
            store = RecordedEvidence(rows | {q: {"error": text} for q, text in errors.items()})
            result = Runner(Bundle(plan), store).run(inputs, NOW)
            if result.unknowns:
                continue  # proofs leave out values that cannot be known
            real = {x.id: at for at, x in enumerate(rules)}.get(result.hard_rule_triggered, NO_RULE)
            if {"undecided_rule", "missing_evidence"}.intersection(result.review_reasons):
                real = TO_A_PERSON
            switches = [FAILED + q for q in failed] + [FLOODED + q for q in flooded]
            case = Interpreter(rows, inputs | dict.fromkeys(switches, True), NOW)
            assert [at for at, goal in goals.items() if case.value(goal, {})] == [real]
            seen[min(real, 0), bool(result.assumed_rules)] += 1
    assert len(seen) == 6


def guaranteed(folder, when, label, *edits):
    promise = f'guarantees: [{{guarantee_id: g, when: "{when}", label: {label}}}]\ntags:'
    return check_playbook(write_payments(folder, "tags:", promise, *edits))


def test_skip_breaks_a_guarantee_and_the_witness_names_the_query(tmp_path):
    [found] = guaranteed(tmp_path, STRIKES, "DECLINE")
    assert "`earlier` fails, and no rule decides, so it gets `APPROVE`" in found.message
    for setting in ("review", "match"):
        own = f"rule_id: strikes\n      on_failure: {setting}"
        assert guaranteed(tmp_path, STRIKES, "DECLINE", "rule_id: strikes", own) == []


def test_match_breaks_a_guarantee_too(tmp_path):
    when = "count(earlier) == 0 and count(card) == 0"
    assert guaranteed(tmp_path, when, "APPROVE") == []
    [found] = guaranteed(tmp_path, when, "APPROVE", UNUSUAL, UNUSUAL + ", on_failure: match")
    assert "`card` fails, and the rule `unusual` gives `DECLINE`" in found.message


@pytest.mark.parametrize(
    ("condition", "setting", "codes"),
    [
        ("count(card) < 0", "skip", ["rule-never-fires"]),
        ("count(card) < 0", "match", []),
        ("count(card) >= 0", "match", ["rule-always-fires"]),
        ("count(card) >= 0", "skip", []),
        (STRIKES + " and input.amount > 1", "skip", ["rule-shadowed"]),
        (STRIKES + " and input.amount > 1", "match", []),
        (f"at_least(1, {STRIKES}, count(card) < 0)", "skip", ["rule-shadowed"]),
        (f"at_least(1, {STRIKES}, count(card) < 0)", "match", []),
        ("count(links) < 0", "match", ["rule-never-fires"]),
        ("any(links.url is null)", "skip", ["rule-never-fires"]),
        ("card.paid_at > now", "skip", ["rule-never-fires"]),
        ("card.customer != input.customer", "skip", ["rule-never-fires"]),
    ],
)
def test_a_dead_rule_is_dead_on_failure_too(tmp_path, condition, setting, codes):
    rule = f'"{condition}", outcome: DECLINE, on_failure: {setting}'
    assert [d.code for d in check_playbook(write_payments(tmp_path, UNUSUAL, rule))] == codes


@pytest.mark.parametrize(
    ("when", "words"), [("count(links) < 0", "can never hold"), ("count(links) >= 0", "every case")]
)
def test_a_dead_tag(tmp_path, when, words):
    [found] = check_playbook(write_payments(tmp_path, "any(links.clicks > 5)", when))
    assert words in found.message and "the tag `clicked`" in found.message


@pytest.mark.parametrize(
    "edits",
    [
        (),
        (UNUSUAL, "count(card) < 0, outcome: DECLINE, on_failure: match"),
        (UNUSUAL, "count(card where card.paid_at < now - 1d) > 2, outcome: DECLINE"),
        (UNUSUAL, "card.amount > 2 * previous(card.amount), outcome: DECLINE"),
        (UNUSUAL, "earlier.route != 'auto' and input.created < now, outcome: DECLINE"),
        (
            UNUSUAL,
            "first(card.amount within 1h) > 5 and count(earlier within 1m) > 1, outcome: DECLINE",
        ),
        ("from: data.customer", "required: false"),
        ("'string[]', required: false", "'string[]', default: [a]"),
        ("'string[]', required: false", "'string[]'", "links\n    required: false", "links"),
    ],
)
def test_suggested_tests_replay_and_cover_tags(tmp_path, edits):
    write_payments(tmp_path, *edits)
    assert "4 passed" in playbookc("test", tmp_path, "--suggest", "--min-coverage", 100).stdout


def compared(folder, *edits, status=1, common=()):
    old, new = write_payments(folder / "a", *common), write_payments(folder / "b", *common, *edits)
    return as_json("diff", old, new, status=status), new


@pytest.mark.parametrize(
    ("old", "new", "names"),
    [
        ("on_failure: skip", "on_failure: review", "now left to a model or person, without"),
        (UNUSUAL, UNUSUAL + ", on_failure: match", "was APPROVE, now DECLINE, without card"),
        ("clicks > 5", "clicks > 6", "no longer tagged clicked"),
        ("tag_id: flagged", "tag_id: fresh", "now tagged fresh"),
        (">= 3", ">= 2", "was APPROVE, now DECLINE"),
    ],
)
def test_diff_shows_a_case_that_passes_as_a_test(tmp_path, old, new, names):
    report, playbook = compared(tmp_path, old, new)
    tests = "".join(change["test"] for change in report["changes"])
    assert names in tests and not report["unknown"]
    playbook.with_name("p.tests.yaml").write_text("tests:\n" + tests)
    playbookc("test", playbook)
    assert (
        "These rules give other"
        in playbookc("diff", tmp_path / "a" / playbook.name, playbook, status=1).stdout
    )


def test_diff_sees_an_order_that_matters_only_on_failure(tmp_path):
    first = "    - {rule_id: a, condition: count(card) == 0, outcome: APPROVE}\n"
    second = "    - {rule_id: b, condition: count(card) > 0, outcome: DECLINE}\n"
    rules = "hard_rules:\n", "hard_rules:\n" + first + second
    compared(tmp_path, first + second, second + first, status=0, common=rules)
    common = (*rules, "on_failure: skip", "on_failure: match")
    report, _ = compared(tmp_path, first + second, second + first, common=common)
    assert [(x["after"], x["failed_queries"]) for x in report["changes"]] == [("DECLINE", ["card"])]


@pytest.mark.parametrize(
    ("old", "new", "because"),
    [
        ("within: 2d", "within: 3d", "its `within` changed"),
        ("within: 1d", "within: 3d", "its `within` changed"),
        ("same: customer, within: 1d", "same: amount, within: 1d", "its `same` changed"),
        ("use_case_id: pay", "use_case_id: other", "its `use_case_id` changed"),
        ("-- known_at: seen_at\n", "", "its `known_at` changed"),
        ("-- id: payment_id\n", "", "its `id` changed"),
        ("from: data.amount", "from: data.total", "its place in the event changed"),
        ("from: target.uri", "from: uri", "its place in the event changed"),
        ("default: 0", "default: 9", "its default changed"),
        ("field_type: epoch", "field_type: datetime", "its type changed"),
        ("actions: [blur]", "actions: [hide]", "its actions changed"),
        ("tries: count(earlier)", "tries: count(card)", "the values in its notice changed"),
    ],
)
def test_diff_does_not_call_these_equivalent(tmp_path, old, new, because):
    defined = (
        "{{ count(earlier) }}",
        "{{ tries }}",
        "tags:",
        "definitions: {tries: count(earlier)}\ntags:",
    )
    report, _ = compared(tmp_path, old, new, common=defined)
    assert [each["because"] for each in report["unknown"]] == [because]


def test_diff_proves_a_rewrite_and_lists_never_store(tmp_path):
    edits = ">= 3", "> 2", "tags:", "never_store: [links.url]\ntags:"
    report, _ = compared(tmp_path, *edits, status=0)
    assert "the query `links` changed: `never_store`" in report["other_changes"]
