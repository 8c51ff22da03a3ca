"""The rules that `learn` finds, and the honesty of its figures."""

import os
import random
import re
import shlex
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from commands import ROOT, as_json, edit, playbookc

pytestmark = pytest.mark.slow

LEARN = ("learn", ".", "--label", "BAD")


def order(rng, number):
    amount, age = rng.randrange(100_000) / 100, rng.randrange(60)
    is_bad = amount >= 500 and age < 30
    return {"amount": amount, "age": age, "noise": rng.random(), "label": "BAD" if is_bad else "OK"}


def with_column(name, value):
    return lambda rng, n: (row := order(rng, n)) | {name: value(rng, n, row["label"] == "BAD")}


def conditions(found):
    return [rule["condition"] for rule in found["rules"]]


def reasons(found):
    return {each["column"]: each["reason"] for each in found["left_out"]}


def test_a_planted_rule_is_found_in_round_numbers(table):
    rows, playbook = table(order)
    found = as_json(*LEARN, "--write")
    [rule] = found["rules"]
    assert sorted(rule["condition"].split(" and ")) == ["t.age < 30", "t.amount >= 500"]
    assert rule["hits"] == rule["right"] == sum(row["label"] == "BAD" for row in rows)
    assert rule["estimate"]["cases"] == 120 and found["estimate"]["cases"] == 600
    written = playbook.read_text()
    assert as_json(*LEARN, "--write")["written"] is None and playbook.read_text() == written
    edit(playbook, "status: shadow", "status: live")
    assert "earlier rules decide" in playbookc(*LEARN, status=2).stderr


@pytest.mark.parametrize(("seed", "target"), [(1, 0.95), (2, 0.5), (3, 0.3), (4, 0.6)])
def test_shuffled_labels_give_nothing(table, seed, target):
    _, playbook = table(with_column("label", lambda rng, *_: rng.choice(["BAD", "OK"])), seed=seed)
    before = playbook.read_text()
    found = as_json(*LEARN, "--precision", target, "--write", status=1)
    assert (found["rules"], found["target_met"], playbook.read_text()) == ([], False, before)
    assert playbookc(*LEARN, status=1).stdout.startswith("Found nothing")


def test_a_missed_target_is_said_and_not_written(table):
    table(with_column("label", lambda rng, _, bad: "BAD" if bad and rng.random() < 0.7 else "OK"))
    found = as_json(*LEARN, "--write", status=1)
    assert found["rules"] and found["written"] is None and found["estimate"]["precision"] < 0.9
    assert "is not met" in playbookc(*LEARN, status=1).stdout


@pytest.mark.parametrize(
    ("name", "value", "reason"),
    [
        ("batch_id", lambda rng, n, bad: rng.randrange(9) + 10 * bad, "is an id"),
        ("position", lambda rng, n, bad: n + 1000 * bad, "is an id"),
        ("ticket", lambda rng, n, bad: f"{'AB'[bad]}-{n}", "is an id"),
        ("banned", lambda rng, n, bad: int(bad), "gives the label away"),
        ("refund", lambda rng, n, bad: rng.random() if bad else None, "gives the label away"),
        ("guess", lambda rng, n, bad: "BAD" if bad and n % 9 else "OK", "gives the label away"),
    ],
)
def test_ids_and_labels_are_left_out(table, name, value, reason):
    _, playbook = table(with_column(name, value))
    playbook.write_text(f"{playbook.read_text()}definitions: {{hidden: t.{name} is null}}\n")
    found = as_json(*LEARN)
    assert reasons(found) == {"input.id": "is an id", f"t.{name}": reason}
    assert not re.search(f"{name}|hidden", " ".join(conditions(found)))
    assert f"t.{name}" not in reasons(as_json(*LEARN, "--allow", name))


def test_a_column_that_predicts_too_well_is_flagged(table):
    table(with_column("score", lambda rng, n, bad: rng.gauss(5 * bad, 1)))
    [warning] = as_json(*LEARN)["warnings"]
    assert warning.startswith("`t.score` predicts the label too well")
    found = as_json(*LEARN, "--ignore", "Score,noise")
    assert found["warnings"] == [] and "score" not in " ".join(conditions(found))
    assert "did you mean `score`" in playbookc(*LEARN, "--ignore", "scor", status=2).stderr


def test_a_query_that_sees_the_future_is_left_out(bank):
    project = bank()
    edit(project.folder / "catalog/payments.sql", " AND paid <= :now", "")
    with open(project.folder / "data/payments.csv", "a") as file:
        file.writelines(f"u{n},1,US,True,2027-01-01 00:00:00,late\n" for n in range(0, 400, 2))
    found = as_json(*LEARN, "--precision", 0.8)
    assert any("`payments` sees the future" in x for x in found["warnings"])
    assert found["rules"] and not any("payments" in x["condition"] for x in found["rules"])


@pytest.mark.parametrize(("name", "options"), [("user_id", ()), ("who", ("--entity", "who"))])
def test_no_entity_is_on_both_sides(table, name, options):
    def visit(rng, number):
        # Each user has one device, and a label that nothing predicts but who they are.
        user = number % 30
        return {
            name: user,
            "device": f"model {user * 7 % 30}",
            "label": "OK" if user % 3 else "BAD",
        }

    table(visit)
    found = as_json(*LEARN, *options, status=1)
    assert (found["entity"], found["rules"]) == (f"t.{name}", [])


def test_a_pattern_that_has_ended_fails_by_time(table):
    def drifting(rng, number):
        row, at = order(rng, number), datetime(2026, 1, 1) + timedelta(hours=number)
        is_bad = row["amount"] >= 700 if number < 480 else row["amount"] < 300
        return row | {"at": at, "label": "BAD" if is_bad else "OK"}

    table(drifting, "--time", "at")
    found = as_json(*LEARN, "--precision", 0.6, status=1)
    assert found["by_time"] and found["held_out"]["precision"] < 0.3


def test_a_sample_does_not_flatter_a_rare_label(table):
    def rare(rng, number):
        amount = rng.randrange(1000)
        return {"amount": amount, "label": "BAD" if amount >= 900 and rng.random() < 0.5 else "OK"}

    table(rare, size=8000)
    found = as_json(*LEARN, "--max-cases", 1200, status=1)
    assert found["sampled"] and 0.35 < found["estimate"]["precision"] < 0.7


@pytest.mark.parametrize("bad", [0, 5, 600])
def test_too_few_labels(table, bad):
    _, playbook = table(order)
    rows = [f"{n},{'BAD' if n < bad else 'OK'}" for n in range(600)]
    playbook.with_name("few.csv").write_text("\n".join(["id,expected_label", *rows]))
    assert "too few labels" in playbookc(*LEARN, "--cases", "few.csv", status=2).stderr


def test_the_limits_hold(bank):
    bank()
    [rule] = conditions(as_json(*LEARN, "--precision", 0.8, "--max-rules", 1, "--max-tests", 1))
    assert " and " not in rule


def test_odd_values_stay_text_and_pass_the_check(table):
    odd = ["it's: #1", 'say "hi"', "né", "a.*b$"]

    def shop(rng, number):
        name = rng.choice([*odd, "plain", "usual", "common", "other"])
        return {"shop": name, "label": "BAD" if name in odd[:3] else "OK"}

    rows, _ = table(shop)
    found = as_json(*LEARN, "--write")
    assert found["together"]["hits"] == sum(row["label"] == "BAD" for row in rows)
    playbookc("check", ".", "--strict")
    playbookc("fmt", ".", "--check")


def test_columns_with_no_declared_type(bank):
    query = bank().folder / "catalog/account.sql"
    query.write_text(re.sub("-- columns.*\n", "", query.read_text()))
    assert "casino" in " ".join(conditions(as_json(*LEARN, "--precision", 0.9, "--write")))
    playbookc("check", ".", "--strict")


def test_the_same_data_gives_the_same_rules(bank):
    bank()
    command = [sys.executable, "-m", "playbookc", *LEARN, "--precision", "0.8", "--format", "json"]
    outputs = {
        subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": x}) for x in "12"
    }
    assert len(outputs) == 1


def test_the_manual_shows_what_happens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(ROOT / "examples/history/orders.csv", tmp_path)
    manual = (ROOT / "docs/finding-rules.md").read_text()
    steps = re.findall(r"(?ms)^\$ playbookc (.*?)\n(.*?)(?=^\$ |^```)", manual)
    assert len(steps) > 3
    for command, shown in steps:
        if command.startswith("tune"):
            with open("fraud/orders.playbook.yaml", "a") as playbook:
                playbook.write(re.search(r"(?s)```yaml\n(.*?)```", manual)[1])
        assert playbookc(*shlex.split(command)).stdout.startswith(shown)


def test_an_ignored_query_is_not_even_counted(bank):
    bank()
    found = as_json(*LEARN, "--precision", 0.8, "--ignore", "payments")
    assert found["rules"] and not re.search("payments|abroad", " ".join(conditions(found)))


def test_an_ignored_time_does_not_order_rows(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = [f"u{n},{'' if n % 2 else '2026-01-01 10:00'},x,{n % 2}" for n in range(200)]
    (tmp_path / "t.csv").write_text("\n".join(["user,seen,note,spam", *rows, rows[0]]))
    playbookc("init", "p", "--from", "t.csv", "--id", "user", "--label", "spam")
    assert as_json("learn", "p")["rules"]
    assert not as_json("learn", "p", "--ignore", "seen", status=1)["rules"]


def timed(label):
    def row(rng, number):
        amount, at = rng.randrange(1000), datetime(2026, 1, 1) + timedelta(hours=number)
        return {"amount": amount, "at": at, "label": "BAD" if label(amount, number) else "OK"}

    return row


def test_false_alarms_count_in_a_period_with_none_of_the_label(table):
    table(timed(lambda amount, n: amount >= 700 and not 360 <= n < 480), "--time", "at")
    assert as_json(*LEARN, "--precision", 0.9, status=1)["estimate"]["cases"] == 360


def test_one_common_id_does_not_end_the_split_by_entity(table):
    def visit(rng, number):
        user = number % 60 if number % 4 else -1
        is_bad = user >= 0 and random.Random(user).random() < 0.4
        row = {"customer": f"u{user}", "limit": random.Random(-user - 9).randrange(9000)}
        return row | {"label": "BAD" if is_bad else "OK"}

    table(visit)
    found = as_json(*LEARN, status=1)
    assert found["entity"] == "t.customer" and not found["target_met"]


def test_copies_of_a_row_do_not_vouch_for_it(table):
    def copy(_, number):
        rng = random.Random(number % 60)
        return {"a": rng.random(), "b": rng.random(), "label": rng.choice(["BAD", "OK"])}

    table(copy)
    assert "540 cases have the same evidence" in as_json(*LEARN, status=1)["warnings"][0]


def test_slack_in_the_target_is_not_filled_with_luck(bank):
    bank()
    [rule] = conditions(as_json(*LEARN, "--precision", 0.8, "--ignore", "payments"))
    assert rule == "has_word(account.bio, 'casino')"


def test_any_amount_is_written_as_more_than_zero(table):
    def paid(rng, number):
        fee = rng.choice([0, 0, 1e-17, rng.random()])
        return {"fee": fee, "label": "BAD" if fee else "OK"}

    table(paid)
    assert conditions(as_json(*LEARN)) == ["t.fee > 0"]


@pytest.mark.parametrize(("where", "status"), [("home = 'HQ'", 0), ("name = 'u0'", 2)])
def test_an_untyped_column_of_mixed_values_is_never_written(bank, request, where, status):
    project = bank()
    db, query = project.database("sqlite", request), project.folder / "catalog/account.sql"
    rows = [f"{user},{now},{label or ''}" for user, now, label in project.cases[1:]]
    header = "user,now,expected_label\nu0,2026-01-10,"
    (project.folder / "cases.csv").write_text("\n".join([header, *rows]))
    query.write_text(re.sub("-- columns.*\n", "", query.read_text()))
    edit(project.playbook, "coalesce(account.age, 0) * 2", "2")
    with closing(sqlite3.connect(db)) as data, data:
        data.execute("UPDATE accounts SET age = instr(bio, 'CASINO'), bio = 'hello'")
        data.execute(f"UPDATE accounts SET age = 'n/a' WHERE {where}")
    result = playbookc(*LEARN, "--precision", 0.7, "--db", db, "--write", status=status)
    assert (
        "has no one type" in result.output and "account.age >" not in project.playbook.read_text()
    )


def test_ignore_takes_a_column_as_the_cases_spell_it(table):
    rows, playbook = table(order)
    edit(playbook, "input_context:", "input_context:\n  - {field_name: home_country}")
    lines = [f"{x['id']},{'AB'[x['amount'] < 500]},x,{x['label']}" for x in rows]
    header = "id,Home Country,Sex,expected_label"
    playbook.with_name("cases.csv").write_text("\n".join([header, *lines]))
    found = as_json(*LEARN, "--cases", "cases.csv", "--ignore", "Home Country,Sex")
    assert reasons(found)["input.home_country"] == "is named by --ignore"
    assert found["warnings"] == ["--ignore `Sex` leaves nothing out: no query or input has it"]
