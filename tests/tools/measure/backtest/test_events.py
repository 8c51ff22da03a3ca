"""Backtests of events, histories, `on_failure` and tags, held to live runs case by case."""

import csv
import json
import sqlite3
import time
from collections import Counter
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import cycle
from pathlib import Path
from random import Random

import duckdb
import pytest
import yaml

from commands import as_json, edit, json_lines, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import InputError, Runner, open_audit, open_evidence
from playbookc.cli import output
from playbookc.measure.backtest import running

START = datetime(2026, 6, 1, tzinfo=UTC)
PLAYBOOK = "p.playbook.yaml"
BACKTEST = ("backtest", PLAYBOOK, "--cases", "cases.jsonl")
WHO_AND_AMOUNT = [
    {"field_name": "who", "required": False},
    {"field_name": "amount", "field_type": "integer"},
]
EARLIER = {"earlier": {"of": "decisions", "same": "who", "within": "1h"}}
STRIKES = "count(earlier where earlier.label == 'STOP') >= 2"
PAYMENTS = """\
-- catalog_id: payments
-- version: 1.0.0
-- rows: history
-- time: paid_at
-- columns: who string, amount integer, paid_at datetime
SELECT who, amount, paid_at FROM payments
"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(rules, tags=None, inputs=WHO_AND_AMOUNT, name=PLAYBOOK, logic=None, **keys):
    """Write a playbook. A rule or a tag is its condition, or a pair of that and more keys."""

    def entries(found, id_key, test_key):
        pairs = {id: x if isinstance(x, tuple) else (x, {}) for id, x in found.items()}
        return [{id_key: id, test_key: test, **more} for id, (test, more) in pairs.items()]

    hard_rules = [{"outcome": "STOP"} | x for x in entries(rules, "rule_id", "condition")]
    usual = {"hard_rules": hard_rules, "default_label": "OK", "unmatched": "default"}
    playbook = {
        "use_case_id": "events",
        "version": "1.0.0",
        "input_context": inputs,
        "labels": [{"label_id": "STOP", "actions": ["block"]}, {"label_id": "OK"}],
        "decision_logic": usual | (logic or {}),
        "tags": entries(tags or {}, "tag_id", "when"),
    }
    Path(name).write_text(yaml.safe_dump(playbook | keys, sort_keys=False))
    return compile_playbook(name)


def stream(seed, count=150):
    """Write cases out of order, with ties, null keys and clocks at the very edge of a window."""
    random = Random(seed)
    cases = [
        {
            "who": random.choice(["a", "b", "c", "A", None]),
            "amount": (amount := random.randrange(100)),
            "now": (START + timedelta(minutes=10 * random.randrange(count // 4))).isoformat(),
            "expected_label": "STOP" if amount > 70 else "OK",
        }
        for _ in range(count)
    ]
    save(cases)
    return cases


def save(cases):
    Path("cases.jsonl").write_text("".join(json.dumps(case) + "\n" for case in cases))


def live(bundle, cases, evidence=None):
    """Serve the cases as they happened, with a real audit store, and return results in order."""
    with open_audit(f"{bundle.digest[-8:]}.db") as audit:
        runner = Runner(bundle, evidence, audit=audit)
        turns = sorted(enumerate(cases), key=lambda pair: pair[1]["now"])
        results = {at: runner.run(case, case["now"]) for at, case in turns}
    return [results[at] for at in range(len(cases))]


def backtest(*options, command=BACKTEST, status=0):
    summary = as_json(*command, "--out", "out.csv", *options, status=status)
    with open("out.csv", newline="") as file:
        return summary, list(csv.DictReader(file))


def assert_same(rows, results):
    for row, result in zip(rows, results, strict=True):
        assert (row["label"], row["hard_rule_triggered"], row["status"] == "undecided") == (
            result.label, result.hard_rule_triggered or "", result.route == "review",
        )  # fmt: skip
        for name in ("tags", "actions", "assumed_rules"):
            assert row.get(name, "") == ", ".join(getattr(result, name))


def warned(summary, words):
    return any(words in warning for warning in summary["warnings"])


def strikes(name=PLAYBOOK, most=80):
    rules = {"large": f"input.amount > {most}", "strikes": STRIKES}
    rules["burst"] = "count(earlier where earlier.at >= now - 10m) >= 3"
    tags = {
        "odd": ("input.amount < 30", {"actions": ["note"]}),
        "again": "any('odd' in earlier.tags and earlier.rule is null and earlier.route == 'auto')",
        "rising": "input.amount > max(earlier.amount)",
    }
    return write(rules, tags, name=name, history=EARLIER)


@pytest.mark.parametrize("seed", [1, 2])
def test_each_version_sees_the_decisions_that_it_would_have_stored(seed):
    cases, new, old = stream(seed), strikes(), strikes("old.playbook.yaml", 95)
    Path("playbookc.toml").write_text('audit = "never.db"\n')
    summary, rows = backtest("--against", "old.playbook.yaml", "--explain")
    results, before = live(new, cases), live(old, cases)
    assert_same(rows, results)
    assert [row["old_rule"] or None for row in rows] == [x.hard_rule_triggered for x in before]
    assert all(each["hits"] for each in summary["rules"] + summary["tags"])
    assert summary["actions"] == Counter(action for x in results for action in x.actions)
    for row, result in zip(rows, results, strict=True):  # from a second run of the case
        if rule := result.hard_rule_triggered:
            assert json.loads(row["values"])[rule] == result.explanation["values"]
    assert warned(summary, "holds only the decisions of these cases")
    assert not summary["leaks"] and not Path("never.db").exists()


def test_what_a_backtest_cannot_know_of_decisions_is_said():
    rules = {"upheld": "any(earlier.outcome == 'STOP')", "strikes": STRIKES}
    write(rules, history=EARLIER, logic={"unmatched": "ask"})
    save([{"who": "a", "amount": amount} for amount in range(3)])
    summary = as_json(*BACKTEST, "--now", START.isoformat())
    for words in ("`earlier.outcome` is always null", "no model is asked", "not its own past"):
        assert warned(summary, words)
    said = playbookc("sql", PLAYBOOK, "--backtest", status=2).stderr
    assert "`earlier` holds earlier decisions" in said


def test_searches_count_every_earlier_case_even_in_a_sample():
    cases = stream(3, 400)
    bundle = write({"busy": "count(earlier within 10m) >= 12"}, history=EARLIER)
    seen = [len(result.evidence["earlier"]) for result in live(bundle, cases)]
    for case, count in zip(cases, seen, strict=True):
        case["expected_label"] = "STOP" if count >= 6 else "OK"
    save(cases)
    wanted, given = sum(count >= 6 for count in seen), ("--cases", "cases.jsonl")
    assert as_json("try", PLAYBOOK, "count(earlier) >= 6", *given)["right"] == wanted
    tuned = as_json("tune", PLAYBOOK, "busy", *given, "--max-cases", 200, "--precision", 0.98)
    assert (tuned["condition"], tuned["right"]) == ("count(earlier within 1h) >= 6", wanted)
    learned = as_json("learn", PLAYBOOK, *given, "--max-cases", 300)
    assert (learned["together"]["right"], learned["together"]["wrong"]) == (wanted, 0)
    assert "earlier.rule" in [each["column"] for each in learned["left_out"]]

    assert warned(as_json("try", PLAYBOOK, STRIKES, *given), "would change once this is live")
    write({"strikes": STRIKES}, history=EARLIER)
    said = playbookc("tune", PLAYBOOK, "strikes", *given, status=2).stderr
    assert "reads `earlier.label`" in said


EVENT_INPUTS = [
    {"field_name": "text", "from": "post.text", "required": False},
    {"field_name": "title", "from": "heading", "required": False},
    {"field_name": "sent", "field_type": "epoch"},
    {"field_name": "langs", "field_type": "string[]", "required": False},
    {
        "field_name": "links",
        "from": "post.links",
        "required": False,
        "fields": [{"field_name": "clicks", "from": "seen.n", "field_type": "integer"}],
    },
]


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
@pytest.mark.parametrize("reads_links", [False, True])
def test_nested_events_need_no_database(ending, reads_links):
    rules = {"empty": "input.text == '' or input.title == ''", "late": "hour(input.sent) >= 18"}
    rules |= {"clicked": "any(links.clicks > 5)"} if reads_links else {}
    tags = {"french": "'fr' in input.langs", "silent": "input.text is null"}
    runner, random = Runner(write(rules, tags, EVENT_INPUTS)), Random(4)
    events = [
        {
            "post": {
                "text": random.choice(["", " ", None, "hi", "hi", "5.0"]),
                "links": [{"seen": {"n": random.randrange(9)}} for _ in range(random.randrange(3))],
            }
            if random.random() < 0.8
            else None,
            "heading": random.choice(["", "x", "x", None]),
            "sent": random.choice([1, 1, 1, 1, 1000]) * random.randrange(17 * 10**8, 18 * 10**8),
            "langs": random.choice([None, None, None, [], ["fr"], ["en"]]),
        }
        for _ in range(120)
    ]
    save(events)
    duckdb.execute("COPY (FROM 'cases.jsonl') TO 'cases.parquet'")
    summary, rows = backtest(command=("backtest", PLAYBOOK, "--cases", f"cases.{ending}"), status=1)
    for row, event in zip(rows, events, strict=True):
        try:
            assert_same([row], [runner.run(event=event)])
        except InputError:
            assert row["status"] == "refused"
    assert all(each["hits"] for each in summary["rules"] + summary["tags"])
    assert warned(summary, "`links` is a list of objects") == reads_links
    assert bool(summary["self_checked"]) != reads_links and not warned(summary, "no column")


@pytest.mark.parametrize("ending", ["jsonl", "parquet"])
def test_empty_text_at_the_top_of_an_event_is_not_null(ending):
    inputs = [{"field_name": "text", "default": "none"}, {"field_name": "title"}]
    write({"short": "length(input.text) < 2"}, {"untitled": "input.title == ''"}, inputs)
    save([{"text": text, "title": title} for text in ("", " ", None, "hi") for title in ("", "t")])
    duckdb.execute("COPY (FROM 'cases.jsonl') TO 'cases.parquet'")
    labels, cases = ["STOP"] * 4 + ["OK"] * 4, ("--cases", f"cases.{ending}")
    summary, rows = backtest(command=("backtest", PLAYBOOK, *cases))
    assert ([row["label"] for row in rows], summary["tags"][0]["hits"]) == (labels, 4)
    assert [each["label"] for each in json_lines("run", PLAYBOOK, *cases)] == labels


def test_epochs_and_lists_in_flat_cases_are_read_as_a_run_reads_them():
    write({"late": "hour(input.sent) >= 18"}, {"french": "'fr' in input.langs"}, EVENT_INPUTS)
    times = [1780336800, 1780336799, "1780336800.5", "2026-06-01T18:00:00Z", 64800, 20260601, -1]
    lines = [f"{time},{langs}" for time in times for langs in ("", '"[""fr""]"')]
    Path("cases.csv").write_text("\n".join(["sent,langs", *lines]))
    _, rows = backtest(command=("backtest", PLAYBOOK, "--cases", "cases.csv"))
    assert [row["label"] for row in rows[::2]] == [
        "STOP",
        "OK",
        "STOP",
        "STOP",
        "STOP",
        "OK",
        "STOP",
    ]
    assert [row["tags"] for row in rows] == ["", "french"] * len(times)


def with_payments(on_failure):
    """Write a playbook whose history fails for each case that has one bad row in its window."""
    Path("catalog").mkdir()
    Path("catalog/payments.sql").write_text(PAYMENTS)
    cases = stream(5)
    rows = [(x["who"], x["amount"], x["now"][:19].replace("T", " ")) for x in cases]
    with closing(sqlite3.connect("data.db")) as database, database:
        database.execute("CREATE TABLE payments (who TEXT, amount INTEGER, paid_at TEXT)")
        bad = ("b", "lots", "2026-06-01 02:00:00")
        database.executemany("INSERT INTO payments VALUES (?, ?, ?)", [*rows, bad])
    rules = {"spent": ("sum(card.amount) > 300", {"on_failure": on_failure[0]})}
    rules["large"] = "input.amount > 70"
    tags = {"new": ("count(card) == 0", {"actions": ["greet"], "on_failure": on_failure[1]})}
    history = {"card": {"of": "payments@1.0.0", "same": "who", "within": "1h"}}
    return write(rules, tags, history=history), cases


@pytest.mark.parametrize("how", [(), ("--per-case",)])
@pytest.mark.parametrize("on_failure", [("skip", "match"), ("match", "skip"), ("skip", "review")])
def test_assumed_rules_agree_with_runs_and_pass_no_gate(on_failure, how):
    bundle, cases = with_payments(on_failure)
    options = ("--db", "data.db", "--min-precision", 0, "--report", "page.html", *how)
    summary, rows = backtest(*options, status=1)
    with open_evidence("data.db") as evidence:
        results = live(bundle, cases, evidence)
    assert_same(rows, results)
    assumed = [result.assumed_rules for result in results if result.assumed_rules]
    assert summary["assumed"] == len(assumed) > 0
    assert summary["assumed_rules"] == Counter(rule for each in assumed for rule in each)
    assert bool(summary["self_checked"]) != bool(how)
    assert warned(summary, "`on_failure` settled") and not summary["leaks"]
    assert "evidence failed" in summary["gates"][0]["note"]
    assert all(f'id="{x}"' in Path("page.html").read_text() for x in ("tags", "actions", "assumed"))
    said = playbookc(*BACKTEST, "--db", "data.db", "--against", PLAYBOOK, *how).stdout
    assert said.startswith("Cannot tell: rules were assumed")


def test_a_comparison_shows_other_tags_actions_and_values_in_notices():
    cases = stream(6)
    rules = {"large": ("input.amount > 70", {"notice": "Over by {{ excess }}"})}
    tags = {"odd": ("input.amount < 30", {"actions": ["note"]})}
    for name in (PLAYBOOK, "old.playbook.yaml"):
        write(rules, tags, name=name, definitions={"excess": "input.amount - 70"})
    command = (*BACKTEST, "--against", "old.playbook.yaml")
    edit(Path(PLAYBOOK), "{{ excess }}", "{{excess}}")
    assert playbookc(*command).stdout.startswith("No case changes")

    edit(Path(PLAYBOOK), "amount - 70", "amount - 60")
    edit(Path(PLAYBOOK), "amount < 30", "amount < 20")
    lost = sum(20 <= case["amount"] < 30 for case in cases)
    noticed = sum(case["amount"] > 70 for case in cases)
    summary, rows = backtest(command=command)
    assert summary["against"]["tags"] == [{"id": "odd", "gained": 0, "lost": lost}]
    assert summary["against"]["actions"] == [{"id": "note", "gained": 0, "lost": lost}]
    assert sum(row["old_actions"] != row["actions"] for row in rows) == lost
    assert warned(summary, f"the notice changed for {lost + noticed} cases")
    said = playbookc(*command).stdout
    assert said.startswith("Check first") and "cases that gain it" in said


@pytest.mark.slow
def test_the_statement_on_its_own_gives_tags(sql_engine):
    tags = {"low": "input.amount < 30", "mine": "input.who == 'a'"}
    runner, cases = Runner(write({"large": "input.amount > 70"}, tags)), stream(7, 40)
    columns = {"who": "string", "amount": "integer", "now": "datetime"}
    sql_engine.load("cases", columns, [(x["who"], x["amount"], START) for x in cases])
    sql = as_json("sql", PLAYBOOK, "--backtest", "--dialect", sql_engine.dialect)["sql"]
    rows = sql_engine.query(sql)
    assert len(rows) == len(cases)
    for who, amount, _, _, label, _, held in rows:
        result = runner.run({"who": who, "amount": amount})
        assert (label, held) == (result.label, ", ".join(result.tags))


@pytest.mark.slow
def test_a_list_among_the_inputs_leaves_a_server_the_other_cases(postgres_server):
    tags = {"french": "'fr' in input.langs", "few": "coalesce(length(input.langs), 0) < 2"}
    langs = {"field_name": "langs", "field_type": "string[]", "required": False}
    Path("catalog").mkdir()
    Path("catalog/payments.sql").write_text(PAYMENTS)
    history = {"card": {"of": "payments@1.0.0", "same": "who", "within": "1h"}}
    bundle = write({"seen": "count(card) > 0"}, tags, [*WHO_AND_AMOUNT, langs], history=history)
    url = postgres_server.create_database(
        "CREATE TABLE payments (who text, amount int, paid_at timestamp);"
        "INSERT INTO payments VALUES ('a', 1, '2026-06-01 00:10')"
    )
    lists = cycle([None, None, ["fr"], ["en", "de"]])
    save(cases := [case | {"langs": next(lists)} for case in stream(8, 40)])
    summary, rows = backtest("--db", url)
    with open_evidence(url) as evidence:
        assert_same(rows, live(bundle, cases, evidence))
    assert summary["by_runtime"] == 20 and summary["rules"][0]["hits"]


@pytest.mark.parametrize("clock", [{}, {"now": None}])
@pytest.mark.parametrize("command", [["backtest"], ["try", "input.amount > 1"], ["learn"]])
def test_a_history_needs_the_cases_to_have_a_clock(command, clock):
    write({"busy": "count(earlier) >= 2"}, history=EARLIER)
    save([{"who": "a", "amount": amount} | clock for amount in range(3)])
    said = playbookc(command[0], PLAYBOOK, *command[1:], *BACKTEST[2:], status=2).stderr
    assert "no case has a clock" in said and "--clock" in said and "--now" in said


def test_reports_lack_what_is_never_stored_even_if_only_one_version_says_so():
    Path("catalog").mkdir()
    Path("catalog/people.sql").write_text(
        "-- catalog_id: people\n-- version: 1.0.0\n-- columns: phone string, age integer\n"
        "SELECT phone, CAST(age AS INTEGER) AS age FROM people WHERE amount = :amount\n"
    )
    Path("data").mkdir()
    Path("data/people.csv").write_text("amount,phone,age\n1,SECRET1,30\n2,SECRET2,SECRET3\n")
    links = {"field_name": "links", "fields": [{"field_name": "url", "from": "to.uri"}]}
    inputs = [*WHO_AND_AMOUNT, {"field_name": "copy"}, links]
    rules = {"phone": "people.phone contains '1'", "who": "input.who contains '5'"}
    rules |= {"link": "links.url contains '6'", "large": "input.amount > 8"}
    keys = {"inputs": inputs, "baseline_catalog_refs": ["people@1.0.0"]}
    write(dict(reversed(rules.items())), name="old.playbook.yaml", **keys)
    write(rules, never_store=["people.phone", "input.who", "links.url"], **keys)
    case = {"who": "SECRET5", "copy": "SECRET5", "links": [{"to": {"uri": "SECRET6"}}]}
    save([case | {"amount": amount} for amount in (1, 2, 9, "many")])
    options = ["--db", "data", "--per-case", "--against", "old.playbook.yaml", "--report", "r.html"]
    summary, rows = backtest(*options, "--explain", status=1)
    said = playbookc(*BACKTEST, *options, status=1).output
    assert "SECRET" not in json.dumps(summary) + said + Path("r.html").read_text()
    assert summary["statuses"]["undecided"] == summary["statuses"]["refused"] == 1
    first, *_, large = (rule["examples"][0] for rule in summary["rules"])
    assert first["values"] == {"people.phone": "[not stored]"}
    assert (large["values"], large["inputs"]["amount"]) == ({"input.amount": 9}, 9)
    assert all(row["who"] == "SECRET5" and "SECRET" not in row["values"] for row in rows)


def test_a_long_step_is_named_once_in_a_log_and_never_in_the_output(monkeypatch):
    write({"large": "input.amount > 80"})
    stream(1, 20)
    assert "progress" not in playbookc(*BACKTEST).stderr
    summarise = running.summarise
    monkeypatch.setattr(output, "QUIET_SECONDS", 0.01)
    monkeypatch.setattr(running, "summarise", lambda *x: time.sleep(0.3) or summarise(*x))
    result = playbookc(*BACKTEST, "--format", "json")
    assert result.stderr.count("progress: Summing up (") == 1
    assert json.loads(result.stdout)["cases"] == 20
