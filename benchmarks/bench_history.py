"""A run with two histories on indexed PostgreSQL, against its queries sent straight to the driver.

Goal: 1.6x.
"""

import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness import compile_files, race, report
from playbook_runtime import Runner, open_evidence

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from postgres_server import PostgresServer, find_binaries

NOW, WINDOW = datetime(2026, 6, 1, tzinfo=UTC), timedelta(days=30)
TABLES = """
CREATE TABLE payments AS SELECT 'p' || n AS id, 'c' || n % {customers} AS customer,
    (n % 97)::float8 AS amount, timestamptz '2026-06-01Z' - n * interval '26 s' AS paid_at
    FROM generate_series(1, 200000) AS n;
CREATE TABLE chargebacks AS SELECT id, 't' || substr(customer, 2)::int / 10 AS terminal, amount,
    paid_at, paid_at + interval '7 days' AS reported_at FROM payments WHERE amount < 3;
CREATE INDEX ON payments (customer, paid_at);
CREATE INDEX ON chargebacks (terminal, paid_at);
ANALYZE"""
PAYMENTS = "SELECT id, customer, amount, paid_at FROM payments"
CHARGEBACKS = "SELECT id, terminal, amount, paid_at, reported_at FROM chargebacks"
HEADERS = "-- version: 1.0.0\n-- rows: history\n-- time: paid_at\n-- id: id\n"
FILES = {
    "p.playbook.yaml": """
use_case_id: payments
version: 1.0.0
input_context:
  - {field_name: id}
  - {field_name: customer}
  - {field_name: terminal}
  - {field_name: amount, field_type: float}
history:
  card: {of: payments@1.0.0, same: customer, within: 30d}
  shop: {of: chargebacks@1.0.0, same: terminal, within: 30d}
labels: [{label_id: DECLINE}, {label_id: APPROVE}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - rule_id: unusual
      condition: count(card) >= 10 and input.amount > 3 * avg(card.amount)
      outcome: DECLINE
    - {rule_id: bad_shop, condition: count(shop) >= 300, outcome: DECLINE}
""",
    "catalog/payments.sql": f"-- catalog_id: payments\n{HEADERS}"
    f"-- columns: id string, customer string, amount float, paid_at datetime\n{PAYMENTS}",
    "catalog/chargebacks.sql": f"-- catalog_id: chargebacks\n{HEADERS}-- known_at: reported_at\n"
    "-- columns: id string, terminal string, amount float, paid_at datetime, reported_at datetime"
    f"\n{CHARGEBACKS}",
}
CASE = {"id": "p7", "customer": "c7", "terminal": "t7", "amount": 20.0}
# As a person would write them, without the compiler's care for collations and dates.
BOUNDS = "paid_at >= %(start)s AND paid_at < %(now)s AND id <> %(id)s ORDER BY paid_at, id"
BY_HAND = [
    f"{PAYMENTS} WHERE customer = %(customer)s AND {BOUNDS}",
    f"{CHARGEBACKS} WHERE terminal = %(terminal)s AND reported_at <= %(now)s AND {BOUNDS}",
]


def compare(url):
    import psycopg

    values = CASE | {"now": NOW, "start": NOW - WINDOW}
    with psycopg.connect(url, autocommit=True) as direct, open_evidence(url) as store:
        bundle = compile_files(FILES)
        runner, cursor = Runner(bundle, store), psycopg.RawCursor(direct)
        own = [store.prepare(query).bind(CASE, NOW) for query in bundle.plan.queries]

        def by_hand():
            return [direct.execute(text, values).fetchall() for text in BY_HAND]

        sizes = [len(rows) for rows in by_hand()]
        result = runner.run(CASE, NOW)
        assert result.route == "auto" and [len(x) for x in result.evidence.values()] == sizes
        contenders = {
            "the driver, with SQL by hand": by_hand,
            "the driver alone": lambda: [cursor.execute(*each).fetchall() for each in own],
            "a run": lambda: runner.run(CASE, NOW),
        }
        title = f"Two histories on PostgreSQL, of {sizes[0]} and {sizes[1]} rows"
        report(title, race(contenders, rounds=61, seconds=0.02), "the driver alone")


if __name__ == "__main__":
    if (binaries := find_binaries()) is None:
        print("PostgreSQL's server is not installed")
    else:
        server = PostgresServer(binaries)
        try:
            server.start()
            for customers in (5000, 500):
                compare(server.create_database(TABLES.format(customers=customers)))
        finally:
            server.destroy()
