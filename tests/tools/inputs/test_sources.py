"""Several databases in one playbook, and cases from a SELECT."""

import sqlite3
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from commands import NOW, as_json, edit, json_lines, playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, Runner, open_evidence, open_sources

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context: [{field_name: id}]
baseline_catalog_refs: [near@1.0.0, far@1.0.0]
labels: [{label_id: BAD}, {label_id: OK}]
decision_logic:
  default_label: OK
  hard_rules:
    - {rule_id: here, condition: near.n > 5, outcome: BAD}
    - {rule_id: there, condition: far.n > 5, outcome: BAD}
"""
QUERY = "-- catalog_id: {}\n-- version: 1.0.0\n{}\nSELECT n FROM t WHERE id = :id"
CASES = "SELECT id, label AS expected_label FROM t ORDER BY id"
RUN = ("run", "p.playbook.yaml", "--cases", CASES)


def make_warehouse(path="warehouse.db"):
    with closing(sqlite3.connect(path)) as connection:
        connection.executescript("CREATE TABLE t (id, n); INSERT INTO t VALUES ('b', 9), ('a', 0)")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = {
        "playbookc.toml": f'database = "data"\ncases = "{CASES}"\n'
        '[sources]\nbig-one = "warehouse.db"',
        "p.playbook.yaml": PLAYBOOK,
        "catalog/near.sql": QUERY.format("near", ""),
        "catalog/far.sql": QUERY.format("far", "-- source: big-one\n-- dialect: sqlite"),
        "data/t.csv": "id,n,label\na,9,BAD\nb,0,BAD\nc,0,OK\n",
    }
    for name, text in files.items():
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).write_text(text)
    make_warehouse()


def rules_of(results):
    return [each["hard_rule_triggered"] for each in results]


def test_each_query_goes_to_its_own_database():
    assert rules_of(json_lines(*RUN)) == ["here", "there", None]
    playbookc("check", "--strict", "--db", "data")
    assert "far@1.0.0 on sqlite" in playbookc("sql", "p.playbook.yaml").stdout
    playbookc("golden", "p.playbook.yaml", "--cases", CASES, "--now", NOW, "--out", "g.jsonl")
    assert as_json("eval", "p.playbook.yaml", "--golden", "g.jsonl")["accuracy"] == 1


def test_one_that_is_down_fails_only_its_own_queries():
    results = json_lines(*RUN, env={"PLAYBOOKC_SOURCES_BIG_ONE": "absent.db"})
    assert [each["route"] for each in results] == ["auto", "review", "review"]
    assert results[1]["evidence"]["far"]["error"].startswith("the source `big-one` is down")


def test_one_that_comes_up_is_used():
    with open_sources({"big-one": "late.db"}, "data") as evidence:
        runner = Runner(compile_playbook("p.playbook.yaml"), evidence)
        assert runner.run({"id": "b"}).undecided_rules == ["there"]
        make_warehouse("late.db")
        assert runner.run({"id": "b"}).hard_rule_triggered == "there"


def test_a_backtest_over_two_sources_or_over_one_that_lacks_the_cases():
    summary = as_json("backtest", "p.playbook.yaml")
    assert [each["decided"] for each in summary["rules"]] == [1, 1]
    assert (summary["by_runtime"], summary["warnings"]) == (3, [])
    edit(Path("p.playbook.yaml"), "near.n > 5", "far.n == 0")
    summary = as_json("backtest", "p.playbook.yaml")
    assert [each["decided"] for each in summary["rules"]] == [1, 1]
    assert (summary["by_runtime"], summary["engine"]) == (0, "sqlite")
    assert as_json("backtest", "p.playbook.yaml", "--cases", "t")["cases"] == 3  # not the source's


def test_introspect_lists_tables_of_one_name_as_one():
    with closing(sqlite3.connect("warehouse.db")) as connection:
        connection.execute("ALTER TABLE t ADD plan TEXT")
    edit(Path("catalog/far.sql"), "SELECT n", "SELECT n, plan")
    assert "listed as one" in playbookc("introspect").stderr
    assert rules_of(json_lines(*RUN)) == ["here", "there", None]


def test_a_misspelt_source():
    edit(Path("catalog/far.sql"), "big-one", "big-on")
    assert "did you mean `big-one`" in playbookc("check", status=1).output


def test_a_source_that_is_not_named_stops_everything_before_any_case():
    Path("playbookc.toml").write_text('database = "data"')
    edit(Path("catalog/far.sql"), "-- dialect: sqlite", "")
    golden = ("golden", *RUN[1:], "--out", "g.jsonl")
    for command in (RUN, ("backtest", *RUN[1:]), golden, ("serve", "p.playbook.yaml")):
        refusal = playbookc(*command, status=2).stderr
        assert "`far` is served by `big-one`, which is not under `[sources]`" in refusal
    bundle = compile_playbook("p.playbook.yaml")
    for opening in (open_evidence("data"), open_sources({"other": "warehouse.db"}, "data")):
        with opening as evidence, pytest.raises(EvidenceError, match="there is no such source"):
            Runner(bundle, evidence)


def test_a_wrapped_store_answers_for_no_other_database():
    with open_evidence("data") as evidence:
        wrapper = SimpleNamespace(fetch=evidence.fetch)
        result = Runner(compile_playbook("p.playbook.yaml"), wrapper).run({"id": "b"})
    assert result.route == "review" and "no such source" in result.evidence["far"]["error"]


def test_cases_that_repeat_are_noted():
    twice = "WITH x(id, expected_label) AS (SELECT 'a', 'OK') FROM x UNION ALL SELECT 'a', 'BAD';"
    [warning, *_] = as_json("backtest", "p.playbook.yaml", "--cases", twice)["warnings"]
    assert "come again in 1 row" in warning and "more than one `expected_label`" in warning


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ("SELECT id FROM absent", "the SELECT of cases failed"),
        ("SELECT id FROM t WHERE n < 0", "found no rows"),
        ("SELECT id, label AS id FROM t", "has the column `id` twice"),
        ("SELECT n FROM t", "no column for the required input `id`"),
    ],
)
def test_a_select_that_gives_no_cases(cases, message):
    assert message in playbookc("backtest", "p.playbook.yaml", "--cases", cases, status=2).output
