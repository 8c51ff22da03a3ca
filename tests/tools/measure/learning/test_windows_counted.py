"""`tune` gets the same from the backtest's statement as from running each case."""

import random
from datetime import datetime, timedelta

from commands import as_json
from playbookc.engines.engine import OnlyByRuns

PLAYBOOK = """
use_case_id: pay
version: 1.0.0
input_context: [{field_name: card}]
history: {past: {of: payments@1.0.0, same: card, within: 1d}}
labels: [{label_id: STOP}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: tied, condition: sum(past.amount within 3h) == 0.3, outcome: OK}
    - {rule_id: burst, condition: count(past) >= 2, outcome: STOP}
"""
ENTRY = """-- catalog_id: payments
-- version: 1.0.0
-- rows: history
-- time: paid
-- columns: card string, paid datetime, amount float
SELECT card, paid, amount FROM payments
"""


def test_the_counts_are_those_of_runs(tmp_path, monkeypatch):
    pick, start = random.Random(1).choice, datetime(2026, 1, 1)
    rows = [
        (f"c{pick(range(6))}", start + timedelta(hours=n), pick([0.1, 0.3])) for n in range(600)
    ]
    counts = [sum(x == c and t - timedelta(1) <= at < t for x, at, _ in rows) for c, t, _ in rows]
    files = {
        "p.playbook.yaml": PLAYBOOK,
        "catalog/payments.sql": ENTRY,
        "data/payments.csv": "card,paid,amount\n" + "".join(f"{c},{t},{x}\n" for c, t, x in rows),
        "cases.csv": "card,now,expected_label\n"
        + "".join(
            f"{c},{t}Z,{'STOP' if n >= 5 else 'OK'}\n"
            for (c, t, _), n in zip(rows, counts, strict=True)
        ),
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.chdir(tmp_path)
    flags = ("tune", "p.playbook.yaml", "burst", "--db", "data", "--cases", "cases.csv")
    at_once = as_json(*flags, "--max-cases", 400)
    assert at_once["condition"] == "count(past) >= 5"

    def refuse(*_):
        raise OnlyByRuns("no statement")

    monkeypatch.setattr("playbookc.measure.learning.totals.values_for_cases", refuse)
    assert as_json(*flags, "--max-cases", 400) == at_once
