"""`run --cases --out`, read back with other libraries than the one that writes it."""

import csv
import json
import os
import threading
from datetime import UTC, datetime
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from commands import json_lines, playbookc

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context: [{field_name: amount, field_type: float}]
labels: [{label_id: DECLINE, actions: [block, tell]}, {label_id: APPROVE}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - {rule_id: large, condition: input.amount > 5, outcome: DECLINE}
tags:
  - {tag_id: huge, when: input.amount > 8}
"""
CASES = 'id,amount,Label,=x\n007,9,a,"=1+1\n"\n008,oops,b,-2\n009,1,c,,more\n010,1.50,,é\n'
ADDED = ["label", "route", "hard_rule_triggered", "actions", "tags", "problem"]
RUN = ("run", "p.playbook.yaml", "--cases")


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("p.playbook.yaml").write_text(PLAYBOOK)
    Path("cases.csv").write_text(CASES)


def test_every_case_has_a_row_with_its_own_cells():
    done = playbookc(*RUN, "cases.csv", "--out", "out.csv", "--jobs", 3, status=1)
    assert done.stdout == "4 cases: 2 automatic, 0 for review, 2 refused\n"
    with open("out.csv", newline="") as file:
        header, first, second, third, fourth = csv.reader(file)
    assert header == ["id", "amount", "case_Label", "'=x", *ADDED]
    assert first == [
        "007", "9", "a", "'=1+1\n", "DECLINE", "auto", "large", "block, tell", "huge", "",
    ]  # fmt: skip
    assert second[:-1] == ["008", "oops", "b", "-2", *[""] * 5] and "oops" in second[-1]
    assert third[-1].startswith("line 5: ")
    assert fourth == ["010", "1.50", "", "é", "APPROVE", "auto", "", "", "", ""]


def test_parquet_keeps_its_types_and_its_order():
    count = 5000
    given = pa.table({
        "id": [f"{n:05}" for n in range(count)],
        "amount": pa.array([n % 10 + 0.1 for n in range(count)], pa.float32()),
        "fee": pa.array([Decimal("0.10")] * count, pa.decimal128(9, 2)),
        "at": pa.array([datetime(2026, 1, 1, tzinfo=UTC)] * count, pa.timestamp("ns", "UTC")),
        "c0": pa.array([{"a": 1}] * count),
    })  # fmt: skip
    pq.write_table(given, "cases.parquet", row_group_size=700)
    playbookc(*RUN, "cases.parquet", "--out", "out.parquet")
    out = pq.read_table("out.parquet")
    assert out.select(given.column_names) == given
    assert out["label"].to_pylist() == (["APPROVE"] * 5 + ["DECLINE"] * 5) * (count // 10)


def test_json_keeps_its_values():
    first = {"amount": 1.5, "id": 2**62 + 1, "text": "", "flag": True, "any": 1, "deep": {"a": [1]}}
    second = {"amount": 9, "id": 7, "text": "007", "flag": None, "any": "x", "deep": None}
    Path("cases.jsonl").write_text(f"{json.dumps(first)}\n{json.dumps(second)}\n")
    lines = json_lines(*RUN, "cases.jsonl", "--out", "out.parquet", "--audit", "audit.db")
    assert [each["case"] for each in lines] == [first, second]
    out = pq.read_table("out.parquet")
    assert out.select(list(first)).to_pylist() == [
        first | {"any": "1", "deep": '{"a": [1]}'},
        second,
    ]
    assert out["session_id"].to_pylist() == [each["session_id"] for each in lines]


def test_a_refused_line_has_its_columns_too():
    lines = json_lines(*RUN, "cases.csv", status=1)
    assert [each["case"].get("id") for each in lines] == ["007", "008", None, "010"]


def test_a_pipe_and_a_file_with_no_cases():
    os.mkfifo("pipe.csv")
    threading.Thread(
        target=Path("pipe.csv").write_text, args=["id,amount\n01,9\n"], daemon=True
    ).start()
    playbookc(*RUN, "pipe.csv", "--out", "out.parquet")
    assert pq.read_table("out.parquet")["id"].to_pylist() == ["01"]
    Path("none.csv").write_text("id,amount\n")
    playbookc(*RUN, "none.csv", "--out", "out.csv")
    assert Path("out.csv").read_text() == ",".join(["id", "amount", *ADDED]) + "\n"


def test_nothing_is_lost():
    os.link("cases.csv", "same.csv")
    for out in ("cases.csv", "same.csv"):
        assert "replace the cases" in playbookc(*RUN, "cases.csv", "--out", out, status=2).stderr
    assert Path("cases.csv").read_text() == CASES
    Path("out.csv").write_text("last night's")
    Path("cut.csv").write_bytes(b"id,amount\n" + b"1,1\n" * 300 + b'"2,1\n\xff\xfe\x00')
    Path("playbookc.toml").write_text('[files."cut.csv"]\nencoding = "utf-8"')
    playbookc(*RUN, "cut.csv", "--out", "out.csv", status=2)
    assert Path("out.csv").read_text() == "last night's"
    assert not list(Path().glob(".*"))
