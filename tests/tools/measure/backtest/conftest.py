import sqlite3
from contextlib import closing

import pytest

PLAYBOOK = """\
use_case_id: shop
version: 1.0.0
input_context: [{field_name: id, field_type: string}]
baseline_catalog_refs: [orders@1.0.0]
labels: [{label_id: FRAUD, review: true}, {label_id: OK}]
decision_logic:
  default_label: OK
  hard_rules:
    - {rule_id: large, condition: orders.amount > 100, outcome: FRAUD}
    - {rule_id: retried, condition: orders.tries > 3, outcome: FRAUD}
"""
QUERY = """\
-- catalog_id: orders
-- version: 1.0.0
-- rows: one
-- columns: amount float, tries integer, buyer string
SELECT amount, tries, buyer FROM orders WHERE id = :id
"""
ORDERS = [
    ("a", 500.1, 0, "ann", "FRAUD"),
    ("b", 150.1, 0, "bob", "OK"),
    ("c", 150.2, 1, "bob", "OK"),
    ("d", 120.5, 0, "cy", "FRAUD"),
    ("e", 10, 5, "cy", "FRAUD"),
    ("f", 10, 0, "di", "OK"),
]


class Shop:
    """A project of orders in the working folder, with its data as CSV and in SQLite."""

    def __init__(self, folder):
        self.folder = folder
        self.playbook, self.query = folder / "p.playbook.yaml", folder / "catalog" / "orders.sql"
        self.command = ("backtest", self.playbook.name, "--db", "data", "--cases", "cases.csv")
        for name in ("catalog", "data"):
            (folder / name).mkdir()
        self.playbook.write_text(PLAYBOOK)
        (folder / "old.playbook.yaml").write_text(PLAYBOOK)
        self.query.write_text(QUERY)
        self.stock(ORDERS)

    def stock(self, orders):
        lines = [",".join(map(str, order[:4])) for order in orders]
        (self.folder / "data/orders.csv").write_text("\n".join(["id,amount,tries,buyer", *lines]))
        lines = [f"{order[0]},{order[4]}" for order in orders]
        (self.folder / "cases.csv").write_text("\n".join(["id,expected_label", *lines]))
        with closing(sqlite3.connect(self.folder / "data.sqlite")) as database, database:
            database.execute("DROP TABLE IF EXISTS orders")
            database.execute("CREATE TABLE orders (id, amount REAL, tries INTEGER, buyer TEXT)")
            database.executemany("INSERT INTO orders VALUES (?, ?, ?, ?)", [x[:4] for x in orders])


@pytest.fixture
def shop(tmp_path, monkeypatch):
    (folder := tmp_path / "shop").mkdir()
    monkeypatch.chdir(folder)
    return Shop(folder)
