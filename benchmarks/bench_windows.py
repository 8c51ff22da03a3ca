"""A whole backtest of window rules, in CPU, against one hand-written query with windows.

python benchmarks/bench_windows.py [--payments FILE.parquet | --size 700000] [--postgres] [--growth]

The file has id, at, customer, terminal, amount and fraud. Amounts have two decimals at most.
Each payment is a case, and a label is known after seven days. `--postgres` takes the last 67,000
as cases. `--growth` adds windows that are ten times as long, and a tenth of the cases.
Goals: 2x, and 5x on PostgreSQL; longer windows 1.5x; ten times the cases 12x.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from harness import write_files

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from postgres_server import PostgresServer, find_binaries

# Twenty customers pay one amount ten times, and then just three times as much, which is a tie.
MADE = """
SELECT n AS id, TIMESTAMP '2026-01-01' + to_seconds(n * 9) AS "at",
    if(is_planted, 5000 + n % 1200, hash(n, 1) % 5000)::INT AS customer,
    (hash(hash(n), 2) % 10000)::INT AS terminal,
    if(is_planted, (10 + n % 1200 * 37) * if(n < 12000, 1, 3) / 100,
        round(exp(hash(hash(n + 3)) % 1000 / 180), 2)) AS amount,
    (hash(hash(n + 4)) % 50 = 0)::INT AS fraud
FROM (SELECT n, n < 13200 AND n % 1200 < 20 AS is_planted FROM range({}) AS t(n))"""
HEADERS = "-- version: 1.0.0\n-- rows: history\n-- time: paid_at\n-- id: id\n"
PLAYBOOK = """
use_case_id: payments
version: 1.0.0
input_context:
  - {{field_name: id, field_type: integer}}
  - {{field_name: customer, field_type: integer}}
  - {{field_name: terminal, field_type: integer}}
  - {{field_name: amount, field_type: float}}
history:
  card: {{of: payments@1.0.0, same: customer, within: {month}d}}
  shop: {{of: labels@1.0.0, same: terminal, within: {fortnight}d}}
labels: [{{label_id: DECLINE}}, {{label_id: APPROVE}}]
decision_logic:
  default_label: APPROVE
  unmatched: default
  hard_rules:
    - rule_id: unusual
      condition: count(card) >= 10 and input.amount > 3 * avg(card.amount)
      outcome: DECLINE
    - {{rule_id: burst, condition: count(card within {day}d) >= 9, outcome: DECLINE}}
    - {{rule_id: bad_shop, condition: count(shop where shop.fraud == 1) >= 2, outcome: DECLINE}}
"""
# In whole cents, and with no division, so that it is right on a tie.
BY_HAND = """
SELECT count(*) FROM (
    SELECT id, cents, count(*) OVER month AS n, sum(cents) OVER month AS total,
        count(*) OVER (PARTITION BY customer ORDER BY "at"
            RANGE BETWEEN INTERVAL '{day} days' PRECEDING AND {tick} PRECEDING) AS today,
        sum(fraud) OVER (PARTITION BY terminal ORDER BY "at" RANGE BETWEEN
            INTERVAL '{fortnight} days' PRECEDING AND INTERVAL '7 days' PRECEDING) AS frauds
    FROM (SELECT *, CAST(amount * 100 AS BIGINT) AS cents FROM payments) AS p
    WHERE "at" >= TIMESTAMP '{start}' - INTERVAL '{month} days'
    WINDOW month AS (PARTITION BY customer ORDER BY "at"
        RANGE BETWEEN INTERVAL '{month} days' PRECEDING AND {tick} PRECEDING)
) AS t WHERE id >= {first} AND (n >= 10 AND cents * n > 3 * total OR today >= 9 OR frauds >= 2)"""
ON_DUCKDB = "import duckdb, sys; print(duckdb.sql(sys.argv[1]).fetchall()[0][0])"
ON_POSTGRES = (
    "import psycopg, sys; print(psycopg.connect(sys.argv[2]).execute(sys.argv[1]).fetchone()[0])"
)


def project(folder, windows):
    return write_files(
        folder,
        {
            "p.playbook.yaml": PLAYBOOK.format(**windows),
            "playbookc.toml": 'time_zone = "UTC"',
            "catalog/payments.sql": f"-- catalog_id: payments\n{HEADERS}"
            "-- columns: id integer, customer integer, amount float, paid_at datetime\n"
            'SELECT id, customer, amount, "at" AS paid_at FROM payments',
            "catalog/labels.sql": f"-- catalog_id: labels\n{HEADERS}-- known_at: told_at\n"
            "-- columns: id integer, terminal integer, fraud integer, paid_at datetime, "
            'told_at datetime\nSELECT id, terminal, fraud, "at" AS paid_at, '
            "\"at\" + INTERVAL '7 days' AS told_at FROM payments",
        },
    )


def server_cpu(server):
    """Return the CPU of a PostgreSQL server's finished connections, which Linux keeps."""
    if server is None:
        return 0
    pid = next(server._folder.rglob("postmaster.pid")).read_text().split()[0]
    time.sleep(0.3)  # for them to end
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def cost(command, rounds, server):
    """Return a command's least CPU, its most memory in GiB, and its output."""
    found = []
    for _ in range(rounds):
        before = server_cpu(server)
        with subprocess.Popen([*map(str, command)], stdout=subprocess.PIPE, text=True) as process:
            output = process.stdout.read()
            _, status, used = os.wait4(process.pid, 0)
        assert status == 0, output
        seconds = used.ru_utime + used.ru_stime + server_cpu(server) - before
        found.append((seconds, used.ru_maxrss / 2**20, output))
    return min(found)


def compare(title, folder, count, rounds, stretch=1, server=None, url=None):
    """Time both on the last `count` payments, and return the backtest's CPU."""
    windows = {"day": stretch, "fortnight": 14 * stretch, "month": 30 * stretch}
    data, cases = folder / "data/payments.parquet", folder / "cases.parquet"
    last = f"FROM '{data}' ORDER BY id DESC LIMIT {count}"
    [(first, start)] = duckdb.sql(f'SELECT min(id), min("at") FROM ({last})').fetchall()
    duckdb.sql(
        f"SELECT id, customer, terminal, amount, \"at\" AS now FROM '{data}' WHERE id >= {first}"
    ).write_parquet(str(cases))
    query = BY_HAND.format(**windows, first=first, start=start, tick="INTERVAL '1 microsecond'")
    script = (
        [ON_POSTGRES, query, url] if url else [ON_DUCKDB, query.replace("payments", f"'{data}'")]
    )
    by_hand, _, declined = cost([sys.executable, "-c", *script], rounds, server)
    flags = ["--db", url or data.parent, "--cases", cases, "--format", "json"]
    command = [sys.executable, "-m", "playbookc", "backtest", project(folder, windows), *flags]
    ours, memory, output = cost(command, rounds, server)
    summary = json.loads(output)
    decided = sum(rule["decided"] for rule in summary["rules"])
    assert decided == int(declined.split()[-1]), (decided, declined)
    print(
        f"{title}, {count:,} cases: by hand {by_hand:.2f} s, backtest {ours:.2f} s, "
        f"{ours / by_hand:.1f}x, in {memory:.1f} GiB; {summary['by_runtime']} left to runs"
    )
    return ours


def on_postgres(folder, count, rounds):
    import psycopg

    duckdb.read_parquet(str(folder / "data/payments.parquet")).write_csv(str(folder / "all.csv"))
    server = PostgresServer(find_binaries())
    try:
        server.start()
        url = server.create_database(
            'CREATE TABLE payments (id bigint, "at" timestamp, customer int, terminal int, '
            "amount float8, fraud int)"
        )
        with psycopg.connect(url, autocommit=True) as connection:
            with connection.cursor().copy("COPY payments FROM STDIN (FORMAT csv, HEADER)") as copy:
                copy.write((folder / "all.csv").read_bytes())
            for key in ("customer", "terminal"):
                connection.execute(f'CREATE INDEX ON payments ({key}, "at")')
            connection.execute("VACUUM ANALYZE")
        compare("PostgreSQL", folder, count, rounds, server=server, url=url)
    finally:
        server.destroy()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--payments")
    parser.add_argument("--size", type=int, default=700_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--postgres", action="store_true")
    parser.add_argument("--growth", action="store_true")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        (data := (folder := Path(name)) / "data").mkdir()
        given = options.payments
        payments = duckdb.read_parquet(given) if given else duckdb.sql(MADE.format(options.size))
        payments.write_parquet(str(data / "payments.parquet"))
        size, rounds = len(payments), options.rounds
        if options.postgres:
            on_postgres(folder, min(size, 67_000), rounds)
            return
        usual = compare("DuckDB", folder, size, rounds)
        if options.growth:
            longer = compare("Windows ten times as long", folder, size, rounds, stretch=10)
            fewer = compare("A tenth of the cases", folder, size // 10, rounds)
            print(f"longer windows {longer / usual:.2f}x; ten times the cases {usual / fewer:.1f}x")


if __name__ == "__main__":
    main()
