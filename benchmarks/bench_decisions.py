"""A look-up of earlier decisions among 10,000 stored sessions, and among 1,000,000.

A session is stored each second, for 1,000 customers in turn. So in the larger store each customer
has a past 100 times as long, and the same 3 or 4 decisions in the last hour. It takes about 1 GB
in the temporary folder. To measure PostgreSQL, give the URLs of two empty databases.
"""

import sys
import tempfile
from datetime import UTC, datetime, timedelta
from itertools import count

from harness import compile_files, race, report
from playbook_runtime import AuditRecord, Runner, open_audit
from playbook_runtime.adapters.databases.audit.tables import INDEX, KEYS, RECORDS
from playbook_runtime.audit.decisions import Decisions
from playbook_runtime.audit.facts import entry_of, input_key, ticks

PLAYBOOK = """
use_case_id: payments
version: 1.0.0
input_context: [{field_name: customer}]
history:
  earlier: {of: decisions, same: customer, within: 1h}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  hard_rules: [{rule_id: burst, condition: count(earlier) >= 5, outcome: DECLINE}]
  default_label: APPROVE
  unmatched: default
"""
START, CUSTOMERS, BATCH = datetime(2026, 1, 1, tzinfo=UTC), 1000, 50_000


def fill(store, bundle, sessions):
    """Store one real session, and then copies of it with other ids, customers and clocks."""
    first = store.find(
        Runner(bundle, audit=store).run({"customer": "c-0"}, START, "s-0").session_id
    )
    template = first.body.replace("%", "%%").replace('"s-0"', '"%(id)s"')
    template = template.replace('"c-0"', '"%(customer)s"').replace(START.isoformat(), "%(at)s")
    own_keys = [input_key("customer", f"c-{number}") for number in range(CUSTOMERS)]
    _, facts, keys = entry_of(first)
    shared_keys, last = keys - {own_keys[0]}, first

    def batch(connection, numbers):
        nonlocal last
        records, entries, keys = [], [], []
        for n in numbers:
            at = START + timedelta(seconds=n)
            body = template % {
                "id": f"s-{n}",
                "customer": f"c-{n % CUSTOMERS}",
                "at": at.isoformat(),
            }
            last = AuditRecord.after((last.sequence, last.hash), f"s-{n}", bundle.digest, body)
            records.append(last)
            entries.append((last.sequence, ticks(at), facts))
            keys += [(key, last.sequence) for key in (own_keys[n % CUSTOMERS], *shared_keys)]
        connection.executemany(f"INSERT INTO {RECORDS} VALUES (?, ?, ?, ?, ?, ?, ?)", records)
        connection.executemany(f"INSERT INTO {INDEX} VALUES (?, ?, ?)", entries)
        connection.executemany(f"INSERT INTO {KEYS} VALUES (?, ?)", sorted(keys))

    for start in range(1, sessions, BATCH):
        numbers = range(start, min(start + BATCH, sessions))
        store.write(lambda connection: batch(connection, numbers))  # noqa: B023


def looking_up(store, bundle, sessions):
    """Return a call that takes a turn and looks up the next customer, a moment later each time."""
    store.prepare_for_decisions()
    decisions, calls = Decisions(bundle.plan, store, 10, 10_000), count()

    def look_up():
        number = next(calls)
        inputs = {"customer": f"c-{number % CUSTOMERS}"}
        now = START + timedelta(seconds=sessions, milliseconds=number)
        with decisions.turn(inputs, 10, 10) as turn:
            assert len(decisions.past(turn, inputs, now).rows["earlier"]) in (3, 4)

    return look_up


def main(locations):
    bundle, contenders = compile_files({"payments.playbook.yaml": PLAYBOOK}), {}
    for location, sessions in zip(locations, (10_000, 1_000_000), strict=True):
        store = open_audit(location, timeout=120)
        fill(store, bundle, sessions)
        contenders[f"among {sessions:,}"] = looking_up(store, bundle, sessions)
    report(f"A look-up of decisions, on {store.dialect}", race(contenders), "among 10,000")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(sys.argv[1:] or [f"{folder}/small.db", f"{folder}/large.db"])
