"""A backtest of ten rules over three queries, with ten events a case.

python benchmarks/bench_backtest.py [--cases 1000000] [--servers] [--whole-only]

`--servers` adds PostgreSQL and Spark, at a tenth of the cases. `--whole-only` stops after the
whole processes, which have half of them.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import compile_files, write_files
from playbook_runtime.adapters.files.engine import connect
from playbookc.engines.opening import driver_for

WINDOW = "account = :account AND ts > :now - INTERVAL '{} days' AND ts <= :now"
QUERIES = {
    "daily": (
        "day date, n integer, failed integer",
        "SELECT CAST(ts AS DATE) AS day, COUNT(*) AS n, "
        "SUM(CASE WHEN ok THEN 0 ELSE 1 END) AS failed "
        f"FROM events WHERE {WINDOW.format(30)} GROUP BY CAST(ts AS DATE) "
        "ORDER BY day DESC LIMIT 3",
    ),
    "large": (
        "amount integer, country string",
        f"SELECT amount, country FROM events WHERE {WINDOW.format(7)} AND amount > 800",
    ),
    "totals": (
        "n integer, countries integer, spent integer",
        "SELECT COUNT(*) AS n, COUNT(DISTINCT country) AS countries, SUM(amount) AS spent "
        f"FROM events WHERE {WINDOW.format(30)}",
    ),
}
# Each rule as a playbook has it, and as the hand-written join does.
RULES = [
    ("daily.failed >= 3", "daily", "bool_or(failed >= 3)"),
    ("daily.n >= 4", "daily", "bool_or(n >= 4)"),
    (
        "large.amount > 990 and large.country == 'c1'",
        "large",
        "bool_or(amount > 990 AND country = 'c1')",
    ),
    ("totals.countries >= 9", "totals", "count(DISTINCT country) >= 9"),
    ("totals.spent > 7000", "totals", "sum(amount) > 7000"),
    ("daily.n >= 2 and daily.failed >= 2", "daily", "bool_or(n >= 2 AND failed >= 2)"),
    ("large.country in ['c2', 'c3']", "large", "bool_or(country IN ('c2', 'c3'))"),
    ("large.amount > 950", "large", "bool_or(amount > 950)"),
    ("totals.n >= 10", "totals", "count(*) >= 10"),
    ("totals.spent < 1000", "totals", "sum(amount) < 1000"),
]
ONE_JOIN = """
    SELECT k, CASE WHEN sum(amount) > 7000 THEN 'r4' END AS rule FROM cases AS c
    LEFT JOIN events AS e ON e.account = c.account AND ts > now - INTERVAL '30 days' AND ts <= now
    GROUP BY k
"""
LOOPED = 20_000


def project(sqlite=False):
    rules = [
        {"rule_id": f"r{index}", "condition": rule[0], "outcome": "FLAG"}
        for index, rule in enumerate(RULES)
    ]
    files = {
        "bench.playbook.yaml": {
            "use_case_id": "bench",
            "version": "1.0.0",
            "input_context": [{"field_name": "account", "field_type": "integer"}],
            "baseline_catalog_refs": [f"{name}@1.0.0" for name in QUERIES],
            "labels": [{"label_id": "FLAG"}, {"label_id": "OK"}],
            "decision_logic": {"default_label": "OK", "hard_rules": rules},
        }
    }
    for name, (columns, sql) in QUERIES.items():
        if sqlite:
            sql = sql.replace(":now - INTERVAL '", "datetime(:now, '-").replace("days'", "days')")
            sql = sql.replace("CAST(ts AS DATE)", "date(ts)")
        header = f"-- catalog_id: {name}\n-- version: 1.0.0\n-- columns: {columns}\n"
        files[f"catalog/{name}.sql"] = f"{header}{sql}\n"
    return files


def make_data(folder, count):
    write_files(folder, project())
    with connect() as db:
        db.execute(f"""
            ATTACH '{folder}/history.duckdb' AS history;
            CREATE TABLE history.events AS SELECT (hash(i, 1) % {count})::BIGINT AS account,
                TIMESTAMP '2026-05-01' + to_seconds(hash(i, 2) % (35 * 86400)) AS ts,
                hash(i, 3) % 4 > 0 AS ok, (hash(i, 4) % 1000)::INTEGER AS amount,
                'c' || hash(i, 5) % 12 AS country
            FROM range({10 * count}) AS t(i);
            COPY (SELECT hash(i, 6) % {count + count // 20} AS account,
                TIMESTAMP '2026-06-01' + to_seconds(hash(i, 7) % (4 * 86400)) AS now
                FROM range({count}) AS t(i)) TO '{folder}/cases.csv'
        """)


def history(folder):
    db = connect()
    db.execute(f"ATTACH '{folder}/history.duckdb' AS history (READ_ONLY); USE history")
    return db


def command(folder, database, *more):
    """Return the whole command's seconds and peak MiB, its summary, and each case's rule."""
    arguments = [
        sys.executable, "-m", "playbookc", "backtest", folder / "bench.playbook.yaml",
        "--db", database, "--cases", folder / "cases.csv", "--out", folder / "out.csv",
        "--format", "json", *more,
    ]  # fmt: skip
    # Linux starts a child's peak at its parent's, so a small process stands between.
    measure = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss // 1024)"
    )
    started = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", measure, *arguments], text=True)
    seconds = time.perf_counter() - started
    summary, _, peak = output.rstrip().rpartition("\n")
    with open(folder / "out.csv") as file:
        rules = [line.split(",")[2] or None for line in file][1:]
    return seconds, int(peak), json.loads(summary), rules


def join_sql():
    """The plain join that an analyst would write. It finds only each case's first rule."""
    tests = {
        name: ", ".join(f"{sql} AS r{i}" for i, (_, q, sql) in enumerate(RULES) if q == name)
        for name in QUERIES
    }
    joined = (
        "FROM cases AS c JOIN events AS e ON e.account = c.account "
        "AND ts > now - INTERVAL '{} days' AND ts <= now"
    ).format
    first = " ".join(f"WHEN r{index} THEN 'r{index}'" for index in range(len(RULES)))
    return f"""
            WITH days AS (
                SELECT k, ts::DATE AS day, count(*) AS n,
                    sum(CASE WHEN ok THEN 0 ELSE 1 END) AS failed
                {joined(30)} GROUP BY k, day
                QUALIFY row_number() OVER (PARTITION BY k ORDER BY day DESC) <= 3),
            daily AS (SELECT k, {tests["daily"]} FROM days GROUP BY k),
            large AS (SELECT k, {tests["large"]} {joined(7)} AND amount > 800 GROUP BY k),
            totals AS (SELECT k, {tests["totals"]} {joined(30)} GROUP BY k)
            SELECT k, CASE {first} END AS rule FROM cases
            LEFT JOIN daily USING (k) LEFT JOIN large USING (k) LEFT JOIN totals USING (k)
    """


def by_hand(folder):
    with history(folder) as db:
        db.execute(f"CREATE TEMP TABLE given AS FROM '{folder}/cases.csv'")
        db.execute("CREATE TEMP TABLE cases AS SELECT rowid AS k, * FROM given")
        started = time.perf_counter()
        db.execute(f"CREATE TEMP TABLE answers AS {join_sql()}")
        seconds = time.perf_counter() - started
        return seconds, [rule for _, rule in db.execute("FROM answers ORDER BY k").fetchall()]


def cpu_seconds(folder, *arguments):
    """Run Python with these arguments, and return the CPU time of all its threads."""
    # An installed package has its bytecode, so ours is kept between rounds too.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "pyc")}
    before = os.times()
    subprocess.run(
        [sys.executable, *arguments], cwd=folder, env=env, check=True, capture_output=True
    )
    after = os.times()
    return sum(after[2:4]) - sum(before[2:4])


def whole_processes(folder, count, rounds):
    """From Parquet to Parquet, beside a process that only runs the join and writes its answers."""
    make_data(folder, count)
    (folder / "data").mkdir()
    with history(folder) as db:
        db.execute(f"COPY events TO '{folder}/data/events.parquet'")
        db.execute(f"COPY (FROM '{folder}/cases.csv') TO '{folder}/cases.parquet'")
    one = project()["bench.playbook.yaml"]
    one["baseline_catalog_refs"] = ["totals@1.0.0"]
    one["decision_logic"]["hard_rules"] = one["decision_logic"]["hard_rules"][4:5]
    write_files(folder, {"one.playbook.yaml": one})
    print(f"\nWhole processes, {count:,} cases, in CPU seconds")
    for title, name, join in (("one rule", "one", ONE_JOIN), ("ten rules", "bench", join_sql())):
        script = f"""
            CREATE VIEW events AS FROM 'data/events.parquet';
            CREATE TABLE cases AS SELECT row_number() OVER () AS k, * FROM 'cases.parquet';
            COPY ({join} ORDER BY k) TO 'joined.parquet'"""
        theirs = ["-c", "import duckdb, sys; duckdb.execute(sys.argv[1])", script]
        ours = f"-m playbookc backtest {name}.playbook.yaml --db data --cases cases.parquet"
        contenders = theirs, [*ours.split(), "--out", "o.parquet"]
        times = [[cpu_seconds(folder, *each) for each in contenders] for _ in range(rounds)]
        by_hand, whole = map(min, zip(*times, strict=True))
        read = connect().execute
        joined = read(f"SELECT rule FROM '{folder}/joined.parquet'").fetchall()
        assert joined == read(f"SELECT hard_rule_triggered FROM '{folder}/o.parquet'").fetchall()
        print(f"  {title:<12}the join {by_hand:.2f}, backtest {whole:.2f}: {whole / by_hand:.2f}x")


def against_a_list(folder):
    """So many cases, each looked up in a list of as many rows."""
    print("\nA list that all cases share")
    files = project()
    rule = {"rule_id": "listed", "condition": "own.name in banned.name", "outcome": "FLAG"}
    files["bench.playbook.yaml"]["decision_logic"]["hard_rules"] = [rule]
    files["bench.playbook.yaml"]["baseline_catalog_refs"] = ["own@1.0.0", "banned@1.0.0"]
    for name, rest in (("own", "users WHERE account = :account"), ("banned", "banned")):
        header = f"-- catalog_id: {name}\n-- version: 1.0.0\n-- columns: name string\n"
        files[f"catalog/{name}.sql"] = f"{header}SELECT name FROM {rest}\n"
    write_files(folder, files | {"playbookc.toml": "max_rows = 100000", "data/.keep": ""})
    for count in (6000, 60_000):
        connect().execute(f"""
            COPY (SELECT i AS account, 'w' || i AS name FROM range({count}) AS t(i))
                TO '{folder}/data/users.csv';
            COPY (SELECT 'w' || 7 * i AS name FROM range({count}) AS t(i))
                TO '{folder}/data/banned.csv';
            COPY (SELECT i AS account, '2026-06-01' AS now FROM range({count}) AS t(i))
                TO '{folder}/cases.csv'""")
        *figures, rules = command(folder, folder / "data", "--sample", "0")
        assert rules == [None if account % 7 else "listed" for account in range(count)]
        show(f"{count:,} cases and rows", *figures)


def loop(folder):
    """Return a function that decides the first cases by a bare loop on indexed SQLite."""
    db = sqlite3.connect(folder / "history.sqlite")
    db.execute("CREATE TABLE events (account INTEGER, ts TEXT, ok, amount INTEGER, country TEXT)")
    with history(folder) as source:
        cases = source.execute(f"FROM '{folder}/cases.csv' LIMIT {LOOPED}").fetchall()
        source.execute("SELECT * REPLACE (ts::VARCHAR AS ts) FROM events")
        while rows := source.fetchmany(100_000):
            db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
    db.execute("CREATE INDEX by_account ON events (account, ts)")
    db.commit()
    bundle = compile_files(project(sqlite=True))
    queries = [
        (
            query.id,
            driver_for("sqlite")._binder(query.sql),
            [column.name for column in query.columns],
        )
        for query in bundle.plan.queries
    ]

    def decide(inputs, now):
        return bundle.first_match(
            {
                name: [dict(zip(names, row)) for row in db.execute(*bind(inputs, now))]  # noqa: B905
                for name, bind, names in queries
            }
        )

    def run():
        started = time.perf_counter()
        rules = [decide({"account": a}, now) for a, now in cases]
        return (time.perf_counter() - started) / len(cases), rules

    return run


def show(title, seconds, peak, summary):
    print(
        f"  {title:<34}statement {summary['statement_seconds']:6.2f} s, "
        f"whole command {seconds:6.2f} s, Python's peak {peak:,} MiB",
        flush=True,
    )


def servers(folder, expected):
    import psycopg

    sys.path.append(str(Path(__file__).parent.parent / "tests"))
    from postgres_server import PostgresServer, find_binaries

    (folder / "data").mkdir()
    with history(folder) as db:
        db.execute(f"COPY events TO '{folder}/events.csv'")
        db.execute(f"COPY events TO '{folder}/data/events.parquet'")
    server = PostgresServer(find_binaries())
    try:
        server.start()
        url = server.create_database()  # in UTC, as the events are
        with psycopg.connect(url, autocommit=True) as db:
            columns = "account bigint, ts timestamp, ok boolean, amount integer, country text"
            db.execute(f"CREATE TABLE events ({columns})")
            with db.cursor().copy("COPY events FROM STDIN CSV HEADER") as copy:
                copy.write((folder / "events.csv").read_bytes())
            db.execute("CREATE INDEX ON events (account, ts)")
            db.execute("VACUUM ANALYZE events")
        *figures, rules = command(folder, url)
    finally:
        server.destroy()
    assert rules == expected
    show(f"PostgreSQL, {len(rules):,} cases", *figures)
    *figures, rules = command(folder, folder / "data", "--engine", "spark")
    assert rules == expected
    show(f"Spark, {len(rules):,} cases", *figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", type=int, default=1_000_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--servers", action="store_true")
    parser.add_argument("--whole-only", action="store_true")
    arguments = parser.parse_args()
    count = arguments.cases
    with tempfile.TemporaryDirectory() as scratch:
        small, large = Path(scratch, "small"), Path(scratch, "large")
        whole_processes(Path(scratch, "whole"), count // 2, arguments.rounds)
        if arguments.whole_only:
            return
        against_a_list(Path(scratch, "list"))
        make_data(small, count // 10)
        make_data(large, count)
        looping = loop(large)
        runs, hand, looped = {small: [], large: []}, [], []
        for _ in range(arguments.rounds):
            answers = {}
            for folder, figures in runs.items():
                *measured, answers[folder] = command(folder, folder / "history.duckdb")
                figures.append(measured)
            for contender, times in ((lambda: by_hand(large), hand), (looping, looped)):
                seconds, rules = contender()
                assert rules == answers[large][: len(rules)]
                times.append(seconds)
        print(f"\nBacktest ({os.cpu_count()} cores; best of {arguments.rounds})")
        best = {}
        for folder, figures in runs.items():
            statement = min(each[2]["statement_seconds"] for each in figures)
            whole, peak = min(each[0] for each in figures), max(each[1] for each in figures)
            best[folder] = statement, whole
            title = f"DuckDB, {figures[0][2]['cases']:,} cases"
            show(title, whole, peak, {"statement_seconds": statement})
        print(f"  hand-written join {min(hand):.2f} s; SQLite loop {1 / min(looped):,.0f} cases/s")
        for name, big, little in zip(
            ("statement", "command"), *map(best.get, (large, small)), strict=True
        ):
            print(
                f"  {name:<10}{min(looped) * count / big:5.1f}x the loop's rate, "
                f"{big / min(hand):.2f}x the join's time, {big / little:.1f}x for 10x the cases",
                flush=True,
            )
        if arguments.servers:
            servers(small, answers[small])


if __name__ == "__main__":
    main()
