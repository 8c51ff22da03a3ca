import csv
import random
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pytest

from commands import playbookc

PLAYBOOK = """\
# Who may pay.
use_case_id: pay
version: 1.0.0
input_context: [{field_name: user, field_type: string}]
baseline_catalog_refs: [account@1.0.0, payments@1.0.0]
labels: [{label_id: BAD}, {label_id: OK}]
definitions:
  abroad: payments.country != account.home
  spare: coalesce(account.age, 0) * 2
decision_logic:
  default_label: OK
  hard_rules:
    # Staff are trusted.
    - {rule_id: staff, condition: account.home == 'HQ', outcome: OK}
"""
ACCOUNT = """\
-- catalog_id: account
-- version: 1.0.0
-- rows: one
-- columns: age integer, home string, bio string, verified boolean
SELECT age, home, bio, verified FROM accounts WHERE name = :user
"""
PAYMENTS = """\
-- catalog_id: payments
-- version: 1.0.0
-- columns: amount float, country string, declined boolean, paid datetime, memo string
SELECT amount, country, declined, paid, memo FROM payments WHERE name = :user AND paid <= :now
"""
TABLES = {
    "accounts": "name TEXT, age INTEGER, home TEXT, bio TEXT, verified BOOLEAN",
    "payments": "name TEXT, amount FLOAT8, country TEXT, declined BOOL, paid TIMESTAMP, memo TEXT",
}
WORDS = (
    "the cat likes tea and long walks near café Straße 音乐 好听 it's a.b.com 12345 free_ CAPITALS"
)
START = datetime(2026, 1, 1)


def write_csv(path, header, rows):
    with open(path, "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


class Bank:
    """Users with an account and payments. A burst of declines or a casino in the bio is BAD."""

    def __init__(self, folder, seed, users=400):
        self.folder, self.playbook = folder, folder / "pay.playbook.yaml"
        self.tables, self.cases = {name: [] for name in TABLES}, []
        rng = random.Random(seed)
        for number in range(users):
            self._add_user(rng, f"u{number}", START + timedelta(days=9, hours=number))
        for name in ("catalog", "data"):
            (folder / name).mkdir()
        self.playbook.write_text(PLAYBOOK)
        (folder / "catalog/account.sql").write_text(ACCOUNT)
        (folder / "catalog/payments.sql").write_text(PAYMENTS)
        (folder / "playbookc.toml").write_text('database = "data"\ncases = "cases.csv"\n')
        write_csv(folder / "cases.csv", ["user", "now", "expected_label"], self.cases)
        for name, columns in TABLES.items():
            header = [each.split()[0] for each in columns.split(", ")]
            write_csv(folder / f"data/{name}.csv", header, self.tables[name])

    def _add_user(self, rng, name, now):
        kind = rng.choices(["burst", "casino", "plain"], [2, 2, 6])[0]

        def text():
            return " ".join(rng.choices(WORDS.split(), k=rng.randint(1, 9)))

        def maybe(value):
            return value if rng.random() < 0.9 else None

        if kind == "casino" or rng.random() < 0.9:
            bio = f"{text()} CASINO!" if kind == "casino" else maybe(text())
            home = maybe(rng.choices(["US", "NO", "it's", "HQ"], [5, 3, 2, 1])[0])
            row = (name, maybe(rng.randint(0, 90)), home, bio, maybe(rng.random() < 0.5))
            self.tables["accounts"].append(row)
        minutes = [rng.randrange(12_000) for _ in range(rng.randint(0, 14))]
        declined = [rng.random() < 0.6 for _ in minutes]
        if kind == "burst":
            minutes[:5], declined[:5] = range(500, 505), [True] * 5
        for ago, failed in zip(minutes, declined, strict=True):
            paid, amount = str(now - timedelta(minutes=ago)), maybe(rng.randrange(-500, 9000) / 100)
            row = (name, amount, maybe(rng.choice(["US", "NO"])), failed, paid, maybe(text()))
            self.tables["payments"].append(row)
        is_bad = (kind != "plain") != (rng.random() < 0.01)
        self.cases.append((name, now, maybe("BAD" if is_bad else "OK")))

    def load(self, connection, mark):
        for name, columns in TABLES.items():
            connection.execute(f"CREATE TABLE {name} ({columns})")
            marks = ", ".join([mark] * len(columns.split(",")))
            connection.cursor().executemany(
                f"INSERT INTO {name} VALUES ({marks})", self.tables[name]
            )
        connection.commit()

    def database(self, engine, request):
        if engine == "sqlite":
            with closing(sqlite3.connect(self.folder / "data.sqlite")) as connection:
                self.load(connection, "?")
            return "data.sqlite"
        if engine == "postgres":
            url = request.getfixturevalue("postgres_server").create_database("")
            with pytest.importorskip("psycopg").connect(url) as connection:
                self.load(connection, "%s")
            return url
        return "data"


@pytest.fixture
def bank(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda seed=1: Bank(tmp_path, seed)


@pytest.fixture
def table(tmp_path, monkeypatch):
    """Starts a project in the working folder, from rows that a function makes of a generator."""

    def start(make_row, *options, size=600, seed=1):
        rng = random.Random(seed)
        rows = [{"id": number} | make_row(rng, number) for number in range(size)]
        write_csv(tmp_path / "t.csv", rows[0], [row.values() for row in rows])
        given = ("--from", tmp_path / "t.csv", "--id", "id", "--label", "label", *options)
        playbookc("init", tmp_path / "p", *given)
        monkeypatch.chdir(tmp_path / "p")
        return rows, tmp_path / "p" / "t.playbook.yaml"

    return start
