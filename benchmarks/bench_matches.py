"""Times the matches of a changed condition, with the cases loaded, beside a fresh `try`.

    python benchmarks/bench_matches.py [CASES]

Each answer has every rule's counts and a page of cases. `try` runs in this process, so it pays
for no start-up. Its counts must be the same.
"""

import csv
import random
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import write_files
from made_up_payments import COLUMNS, payments
from playbookc.actions.drafts import open_draft
from playbookc.actions.matches import Matcher, Question
from playbookc.actions.trial import try_condition
from playbookc.project.services import Services
from playbookc.reports.matches import Listing

PLAYBOOK = """
use_case_id: payments
version: 1.0.0
input_context:
  - {field_name: id, field_type: integer}
  - {field_name: customer, field_type: integer}
  - {field_name: amount, field_type: float}
  - {field_name: note}
history:
  spending: {of: payments@1.0.0, same: customer, within: 30d}
labels: [{label_id: FRAUD}, {label_id: OK}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: large, condition: input.amount > 500, outcome: FRAUD}
    - {rule_id: burst, condition: count(spending within 10m) >= 4, outcome: FRAUD}
"""
EDITED = '    - {{rule_id: edited, condition: "{}", outcome: FRAUD, status: shadow}}\n'
FILES = {
    "payments.playbook.yaml": PLAYBOOK,
    "playbookc.toml": 'database = "data"\ncases = "cases.csv"\n',
    "catalog/payments.sql": "-- catalog_id: payments\n-- version: 1.0.0\n-- rows: history\n"
    '-- time: at\n-- id: id\nSELECT id, "at", customer, amount FROM payments\n',
    "catalog/schema.sql": 'CREATE TABLE payments (id BIGINT, "at" TIMESTAMP, customer BIGINT, '
    "amount DOUBLE PRECISION);",
    "data/payments.csv": "",
}
WORDS = ["gift", "rent", "thanks", "urgent", "refund", "crypto", "ticket", "café", "for", "the"]
EDITS = {
    "a threshold": [f"input.amount > {x}" for x in (100, 150, 200, 250, 300)],
    "a total over a history": [f"sum(spending.amount within {x}d) > 600" for x in range(1, 6)],
    "a word test": [f"has_word(input.note, ['{x}', 'prize'])" for x in WORDS[:5]],
}


def write_project(folder, count):
    path, rng = write_files(folder, FILES), random.Random(1)
    rows = payments(count // 80)[:count]
    cases = (
        (x[0], x[1], x[2], x[4], " ".join(rng.choices(WORDS, k=12)), "FRAUD" if x[6] else "OK")
        for x in rows
    )
    for name, header, cells in [
        ("data/payments.csv", COLUMNS, rows),
        ("cases.csv", ["id", "now", "customer", "amount", "note", "expected_label"], cases),
    ]:
        with open(folder / name, "w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([header, *cells])
    return path


def timed(call, *arguments, **options):
    started, cpu = time.perf_counter(), time.process_time()
    result = call(*arguments, **options)
    return time.perf_counter() - started, time.process_time() - cpu, result


def main(count):
    with tempfile.TemporaryDirectory() as folder, Matcher() as matcher:
        path, cases = write_project(Path(folder), count), f"{folder}/cases.csv"

        def ask(condition, page=0):
            unsaved = {path: PLAYBOOK + EDITED.format(condition)}
            return timed(matcher.answer, Question(path, unsaved, [Listing("edited", "all", page)]))

        seconds, cpu, report = ask("input.amount > 1")
        print(f"{report.cases:,} cases are loaded in {seconds:.2f} s ({cpu:.2f} of CPU)")
        for name, conditions in EDITS.items():
            seconds, cpu, reports = zip(*map(ask, conditions), strict=True)
            turn, found = ask(conditions[-1], 1)[0], reports[-1].rules["edited"]
            with Services(path) as services:
                fresh, fresh_cpu, tried = timed(
                    try_condition,
                    services,
                    open_draft(path),
                    conditions[-1],
                    cases,
                )
            assert (found.hits, found.right) == (tried["hits"], tried["right"])
            print(
                f"{name:<24}{median(seconds):5.2f} s ({median(cpu):.2f} of CPU, at most "
                f"{max(cpu):.2f}); next page {turn:.2f} s; `try` {fresh:.2f} s "
                f"({fresh_cpu:.2f} of CPU), {fresh_cpu / median(cpu):.0f}x in CPU"
            )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 100_000)
