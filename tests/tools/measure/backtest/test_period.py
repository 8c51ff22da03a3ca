"""`--since` and `--until` choose cases, and leave the evidence whole."""

import csv
from pathlib import Path

import pytest

from commands import as_json, edit, playbookc

P = "p/pay.playbook.yaml"
RULE = "  - {rule_id: r, condition: count(card_pay) >= 3, outcome: fraud}\n"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """One card pays at midnight on each of the first nine days of January."""
    monkeypatch.chdir(tmp_path)
    rows = [f"{n},2026-01-0{n} 00:00:00,a,{'ok' if n < 5 else 'fraud'}" for n in range(1, 10)]
    rows.append("10,2026-02-01 10:00:00,b,ok")
    Path("pay.csv").write_text("\n".join(["id,paid_at,card,verdict", *rows]) + "\n")
    options = ("--id", "id", "--time", "paid_at", "--label", "verdict", "--entity", "card")
    playbookc("init", "p", "--from", "pay.csv", *options)
    Path(P).write_text(Path(P).read_text() + RULE)


def test_a_period_keeps_its_past():
    period = ("--since", "2026-01-03", "--until", "2026-01-06")
    playbookc("backtest", P, *period, "--out", "p/out.csv")
    rows = csv.DictReader(Path("p/out.csv").read_text().splitlines())
    assert [(x["id"], x["label"]) for x in rows] == [("3", "ok"), ("4", "fraud"), ("5", "fraud")]
    tried = as_json("try", P, "count(card_pay) >= 4", *period)
    assert (tried["cases"], tried["hits"]) == (3, 1)


def test_cases_that_cannot_be_placed_are_not_lost_in_silence():
    rows = ["a,2026-01-05", "a,", "a,never", ",2026-01-05", ",2025-01-05", "a,2025-01-05"]
    Path("p/c.csv").write_text("\n".join(["card,now", *rows]))
    summary = as_json("backtest", P, "--cases", "p/c.csv", "--since", "2026-01-01", status=1)
    assert (summary["cases"], summary["statuses"]["refused"]) == (3, 2)
    assert "the period leaves out 1 case with no clock" in summary["warnings"]


@pytest.mark.parametrize("command", [("backtest", P), ("learn", P), ("tune", P, "r")])
def test_refusals(command):
    def error(*options):
        return playbookc(*command, *options, status=2).stderr

    assert "their clocks go from 2026-01-01T00:00:00Z" in error("--until", "2026-01-01")
    assert "earlier than --until" in error("--since", "2026-01-03", "--until", "2026-01-02")
    assert "no case has a clock" in error("--cases", "SELECT card FROM pay", "--since", "1d")


def test_earlier_decisions_are_never_hidden():
    edit(Path(P), "of: pay@1.0.0", "of: decisions")
    assert as_json("backtest", P, "--until", "2026-01-06")["cases"] == 5
    refusal = playbookc("backtest", P, "--since", "2026-01-03", status=2).stderr
    assert "would hide earlier cases from `card_pay`" in refusal
