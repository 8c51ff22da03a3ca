"""Cases whose time is not called `now`."""

import json
import sqlite3
from contextlib import closing

import duckdb
import pytest

from commands import as_json, edit, json_lines, playbookc

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context:
  - {field_name: n, field_type: integer}
  - {field_name: at, field_type: epoch, from: created, required: false}
labels: [{label_id: OLD}, {label_id: NEW}]
decision_logic:
  default_label: NEW
  unmatched: default
  hard_rules:
    - {rule_id: old, condition: "now < '2020-01-01T00:00:00Z'", outcome: OLD}
"""
TIMES = {1500000000: "2017-07-14T02:40:00Z", 1700000000: "2023-11-14T22:13:20Z"}
EVENTS = [
    {"n": 1, "created": seconds, "Sent At": time, "meta": {"sent": time}, "now": "2001-01-01"}
    for seconds, time in TIMES.items()
]


@pytest.fixture
def playbook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.jsonl").write_text("".join(json.dumps(each) + "\n" for each in EVENTS))
    (tmp_path / "p.playbook.yaml").write_text(PLAYBOOK)
    return tmp_path / "p.playbook.yaml"


def labels(playbook, cases, *options, status=0):
    """Return the labels on which a run and a backtest agree."""
    runs = json_lines("run", playbook, "--cases", cases, *options, status=status)
    playbookc("backtest", playbook, "--cases", cases, "--out", "o.csv", *options, status=status)
    found = [label for (label,) in duckdb.sql("SELECT label FROM 'o.csv'").fetchall()]
    assert found == [each.get("label") for each in runs]
    return found


@pytest.mark.parametrize("clock", ["at", "created", "Sent At", "sent_at", "meta.sent"])
@pytest.mark.parametrize("cases", ["log.jsonl", "log.parquet"])
def test_an_input_a_column_or_a_path_is_the_clock(playbook, cases, clock):
    duckdb.sql("COPY (FROM 'log.jsonl') TO 'log.parquet'")
    assert labels(playbook, cases, "--clock", clock) == ["OLD", "NEW"]
    assert as_json("backtest", playbook, "--cases", cases, "--clock", clock)["trend"]


def test_the_setting_serves_files_and_not_one_event(playbook, tmp_path):
    (tmp_path / "playbookc.toml").write_text('clock = "created"')
    (tmp_path / "a.csv").write_text("n,at\n1,1500000000\n1,\n1,1700000000\n1,1500000000000\n")
    assert labels(playbook, "a.csv", status=1) == ["OLD", None, "NEW", None]
    assert labels(playbook, "log.jsonl", "--clock", "now") == ["OLD", "OLD"]
    assert as_json("try", playbook, "input.at == now", "--cases", "log.jsonl")["hits"] == 2
    (tmp_path / "one.json").write_text(json.dumps(EVENTS[0]))
    assert as_json("run", playbook, "--event", "one.json")["label"] == "NEW"
    (tmp_path / "b.csv").write_text("n,at,expected_label\n1,1500000000,OLD\n")
    playbookc("golden", playbook, "--cases", "b.csv", "--out", "set.jsonl")
    assert "2017-07-14T02:40:00Z" in (tmp_path / "set.jsonl").read_text()


def test_a_clock_that_is_not_there_is_never_passed_over(playbook, tmp_path):
    def said(cases, clock, status):
        return playbookc("run", playbook, "--cases", cases, "--clock", clock, status=status).stderr

    (tmp_path / "a.csv").write_text("n\n1\n")
    assert "has no input, column or path `when`" in said("a.csv", "when", 2)
    assert "no `when`, so their clock is `now`" in said("log.jsonl", "when", 0)
    assert "the clock `meta.snet` is required" in said("log.jsonl", "meta.snet", 1)
    assert "`field_type: epoch`" in said("a.csv", "n", 2)


def test_a_clock_that_is_stored_as_text_is_in_the_databases_zone(playbook, tmp_path):
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript("CREATE TABLE t AS SELECT 1 AS n, '2020-01-01 08:00:00' AS sent")
    (tmp_path / "playbookc.toml").write_text('database = "a.db"\ntime_zone = "Asia/Tokyo"')
    assert labels(playbook, "SELECT * FROM t", "--clock", "sent") == ["OLD"]
    edit(tmp_path / "playbookc.toml", "Asia/Tokyo", "UTC")
    assert labels(playbook, "SELECT * FROM t", "--clock", "sent") == ["NEW"]
