"""A SELECT of cases means the same whether DuckDB copies it or the store gives each row."""

import csv

import pytest

from commands import playbookc
from playbookc.engines.duckdb.engine import DuckDbEngine

PLAYBOOK = """
use_case_id: p
version: 1.0.0
input_context:
  - {field_name: text, required: false}
  - {field_name: size, field_type: float, required: false}
  - {field_name: whole, field_type: integer, required: false}
labels: [{label_id: "true"}, {label_id: "false"}]
decision_logic:
  default_label: "false"
  unmatched: default
  hard_rules:
    - {rule_id: noon, condition: hour(now) == 12 and input.size > 1.2, outcome: "true"}
    - {rule_id: day, condition: input.text == '2026-01-02T03:04:05', outcome: "true"}
    - {rule_id: blank, condition: input.text == '' or input.whole == 2, outcome: "true"}
"""
NOON = "TIMESTAMP '2026-01-01 12:00:00.5'"


@pytest.mark.parametrize(
    "cells",
    [
        f"{NOON} AS now, 1.234::DOUBLE AS size, n = 1 AS expected_label",
        "TIMESTAMPTZ '2026-01-01 14:00:00+02' AS now, n AS size, 'true' AS expected_label",
        "DATE '2026-01-01' AS now, TIMESTAMP '2026-01-02 03:04:05' AS text",
        f"{NOON} AS now, CASE WHEN n = 1 THEN '' END AS text, '1.25' AS size",
        f"{NOON} AS now, n::DOUBLE AS whole, n AS text",
    ],
)
def test_both_ways_agree(tmp_path, monkeypatch, cells):
    (tmp_path / "p.playbook.yaml").write_text(PLAYBOOK)
    (tmp_path / "t.csv").write_text("n\n1\n2\n")
    flags = (tmp_path / "p.playbook.yaml", "--db", tmp_path, "--cases", f"SELECT {cells} FROM t")
    copies, export = [], DuckDbEngine.export_select

    def decided(way):
        monkeypatch.setattr(DuckDbEngine, "export_select", way)
        playbookc("backtest", *flags, "--out", out := tmp_path / "out" / "o.csv")
        return list(csv.reader(out.read_text().splitlines()))

    (tmp_path / "out").mkdir()
    copied = decided(lambda *x: copies.append(export(*x)) or copies[-1])
    assert copies[0] and copied == decided(lambda *_: None)
