"""What waits for a person, in what order, and who has it."""

import json
import random
import re
import shutil
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta

import pytest

from playbook_compiler import compile_playbook
from playbook_runtime import RecordedEvidence, Runner, ScriptedModel, open_audit
from playbookc.operate.trail.backlog import Backlog
from playbookc.operate.trail.erasure import Eraser, blank_sessions
from playbookc.operate.trail.holds import Reviewer
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.outcomes import Answer, record_outcomes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, Wanted, build_index

PLAYBOOK = """
use_case_id: posts
version: 1.0.0
input_context:
  - {field_name: kind, field_type: string}
labels:
  - {label_id: ALLOW, description: Fine., severity: INFO}
  - {label_id: REMOVE, description: Harmful., severity: CRITICAL}
  - {label_id: URGENT, description: Look now., severity: HIGH, review: true}
  - {label_id: UNSURE, description: Look later., severity: LOW, review: true}
decision_logic:
  hard_rules:
    - {rule_id: severe, condition: "input.kind == 'severe'", outcome: URGENT}
    - {rule_id: mild, condition: "input.kind == 'mild'", outcome: UNSURE}
    - {rule_id: fine, condition: "input.kind == 'fine'", outcome: ALLOW}
  default_label: ALLOW
"""
START = datetime(2026, 6, 1, tzinfo=UTC)
KIM, LEE = Reviewer("1", "kim"), Reviewer("2", "lee")


@pytest.fixture(scope="module")
def posts(tmp_path_factory):
    path = tmp_path_factory.mktemp("posts") / "posts.playbook.yaml"
    path.write_text(PLAYBOOK)
    return compile_playbook(path)


def add(store, bundle, kind, minute=0, model=None):
    """Store a case, and return its sequence."""
    runner = Runner(bundle, RecordedEvidence({}), model, audit=store)
    result = runner.run({"kind": kind}, START + timedelta(minutes=minute))
    return store.find(result.session_id).sequence


def answer(store, case, label, by="kim"):
    record_outcomes(store, [Answer(case, label, by)])


def inbox_of(store, **options):
    return Inbox(store, Plans(store), **options)


def in_line(backlog):
    backlog.catch_up()
    return [(place.sequence, place.severity) for place in backlog.places(None, 0, 10_000)]


def test_the_backlog_follows_cases_answers_and_erasures(location, posts):
    chance, cases, answers = random.Random(7), {}, {}
    severities = {"severe": "HIGH", "mild": "LOW", "URGENT": "HIGH", "UNSURE": "LOW"}

    def expected():
        found = []
        for case, (kind, minute) in cases.items():
            if answers.get(case, kind) in severities:
                worst = min(severities.get(x, "LOW") for x in (kind, answers.get(case)))
                found.append((worst, minute, case))  # HIGH sorts before LOW
        return [(case, worst) for worst, _, case in sorted(found)]

    with open_audit(location) as store:
        kept = Backlog(store, Plans(store))
        for step in range(220):
            roll = chance.random()
            if roll < 0.5 or not cases:
                case = chance.choice(["severe", "mild", "fine"]), chance.randrange(50)
                cases[add(store, posts, *case)] = case
            elif roll < 0.93:
                case = chance.choice(list(cases))
                answers[case] = chance.choice(["ALLOW", "REMOVE", "URGENT", "UNSURE"])
                answer(store, case, answers[case])
            elif roll < 0.99:
                del cases[case := chance.choice(list(cases))]
                blank_sessions(store, [case], "kim", "asked")
            else:
                list(build_index(store, rebuild=True))
            if chance.random() < 0.3:
                assert in_line(kept) == expected(), step
        assert in_line(kept) == in_line(Backlog(store, Plans(store))) == expected()
        waiting = sorted(case for case, _ in expected())

        def found(**wanted):
            return [each.record.sequence for each in Search(store).sessions(Wanted(**wanted))]

        assert found(pending=True) == waiting
        fine = [case for case in waiting if cases[case][0] == "fine"]
        assert fine and found(pending=True, inputs=(("kind", "fine"),)) == fine
        assert found(pending=True, rule="fine") == fine
        assert found(reviewed=True) == sorted(cases.keys() & answers.keys() - set(waiting))
        assert kept.escalated == answers.keys() & set(waiting)
        for share in kept.shares():
            minutes = [cases[case][1] for case, worst in expected() if worst == share.severity]
            assert share[2:4] == (len(minutes), START + timedelta(minutes=min(minutes)))

        Eraser(store, "kim", "old", False, lambda *_: None).before(START + timedelta(1), False)
        assert found(playbook="posts") == waiting and in_line(kept) == expected()


def test_a_models_guess_ranks_by_what_the_case_may_be(tmp_path, posts):
    unsure = json.dumps({"label": "ALLOW", "uncertainty": 0.9, "rationale": "Hard to say."})
    with open_audit(tmp_path / "audit.db") as store:
        no_model, mild = add(store, posts, "other"), add(store, posts, "mild")
        guessed = add(store, posts, "other", 1, ScriptedModel([unsure] * 3))
        unread = add(store, posts, "other", 2, ScriptedModel(["no idea"] * 3))
        assert in_line(Backlog(store, Plans(store))) == [
            (guessed, "CRITICAL"), (unread, "CRITICAL"), (mild, "LOW"), (no_model, "INFO"),
        ]  # fmt: skip


@pytest.mark.parametrize(
    ("gone", "worst"), [(", severity: LOW", "CRITICAL"), (r", severity: \w+", None)]
)
def test_no_severity_rules_nothing_out_and_second_looks_come_last(tmp_path, gone, worst):
    (path := tmp_path / "posts.playbook.yaml").write_text(re.sub(gone, "", PLAYBOOK))
    posts = compile_playbook(path)
    with open_audit(tmp_path / "audit.db") as store:
        Runner(posts, RecordedEvidence({}), audit=store, second_look=1).run(
            {"kind": "fine"}, START, "s"
        )
        look, mild = store.find("s").sequence, add(store, posts, "mild", 1)
        backlog = Backlog(store, Plans(store))
        assert in_line(backlog) == [(mild, worst), (look, None)]
        assert [(x.cases, x.is_second_look) for x in backlog.shares()] == [(1, False), (1, True)]
        answer(store, look, "UNSURE")  # now someone is waiting for it
        assert in_line(backlog) == [(look, worst), (mild, worst)]


def test_the_backlog_starts_again_on_a_restored_store(tmp_path, posts, connect):
    path, backup = tmp_path / "audit.db", tmp_path / "backup.db"
    with open_audit(path) as store:
        first = add(store, posts, "mild")
    shutil.copy(path, backup)
    with open_audit(path) as store:
        backlog = Backlog(store, Plans(store))
        answer(store, first, "ALLOW")
        assert in_line(backlog) == []
        with connect(backup) as old, connect(path) as live:
            old.backup(live)
        second = add(store, posts, "severe")
        assert in_line(backlog) == [(second, "HIGH"), (first, "LOW")]


def test_reviewers_on_two_replicas_are_led_past_each_other(location, posts):
    with open_audit(location) as store, open_audit(location) as other:
        old, new = add(store, posts, "mild", 1), add(store, posts, "mild", 2)
        here, there = inbox_of(store), inbox_of(other)
        assert here.take(old, KIM).reviewer == KIM
        assert there.take(old, LEE).reviewer == KIM
        assert there.take_next(LEE) == new

        severe = add(store, posts, "severe", 3)
        there.give_up(LEE, new)
        assert here.take_next(LEE) == severe
        answer(store, severe, "URGENT", "lee")
        assert there.take(severe, LEE) is None and there.take_next(LEE) is None
        assert here.take_next(KIM) == severe

        here.give_up(KIM)
        assert there.take_next(LEE) == old
        there.catch_up()
        assert [(x.sequence, hold.reviewer) for x, hold in there.held()] == [(old, LEE)]


def test_a_hold_lapses(tmp_path, posts):
    with open_audit(tmp_path / "audit.db") as store:
        case = add(store, posts, "mild")
        assert inbox_of(store, hold=timedelta(microseconds=1)).take_next(KIM) == case
        assert inbox_of(store).take_next(LEE) == case
        assert inbox_of(store).take_next(KIM) is None


def test_no_case_is_given_out_twice_or_lost(location, posts):
    with ExitStack() as stack:
        stores = [stack.enter_context(open_audit(location)) for _ in range(2)]
        cases = [add(stores[0], posts, "mild", minute) for minute in range(80)]
        inboxes = list(map(inbox_of, stores))

        def work(number):
            reviewer, done = Reviewer(str(number), ""), []
            while (case := inboxes[(number + len(done)) % 2].take_next(reviewer)) is not None:
                answer(stores[number % 2], case, "ALLOW", reviewer.id)
                done.append(case)
            return done

        with ThreadPoolExecutor(4) as pool:
            assert sorted(x for done in pool.map(work, range(4)) for x in done) == cases
