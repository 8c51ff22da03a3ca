"""`run --cases` on a folder, the whole command, beside a bare loop of its queries on DuckDB.

    python benchmarks/bench_batches.py [soc-sign-bitcoinotc.csv.gz]

The file is the Bitcoin OTC network of Stanford's SNAP. Without it, the ratings are made up.
"""

import json
import subprocess
import sys
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from harness import race, report, write_files
from playbook_compiler import compile_playbook
from playbook_runtime.adapters.files.engine import connect
from playbookc.engines.opening import driver_for

ROOT = Path(__file__).parent.parent
NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
QUERIES = {
    "received": "SELECT count(*) AS n, sum(CASE WHEN rating < 0 THEN 1 ELSE 0 END) AS negative, "
    "avg(rating) AS mean FROM ratings WHERE ratee = :trader AND ts <= :now",
    "newest": "SELECT rater, rating, ts FROM ratings WHERE ratee = :trader AND ts <= :now "
    "ORDER BY ts DESC LIMIT 10",
    "given": "SELECT ratee, rating FROM ratings WHERE rater = :trader AND rating < 0",
}
RULES = ["received.negative >= 3 and received.mean < 0", "newest.rating == -10", "count(given) > 9"]
MADE_UP = """SELECT hash(i, 1) % 4814 AS rater,
    (pow(hash(i, 2) % 1000 / 1000, 3) * 5800)::INT AS ratee,
    CASE WHEN hash(i, 3) % 10 = 0 THEN -10 ELSE 1 END AS rating, 1.3e9 + 4000 * i AS time
    FROM range(35592) AS t(i)"""


def traders(folder):
    rules = [{"rule_id": f"r{n}", "condition": x, "outcome": "BAN"} for n, x in enumerate(RULES)]
    playbook = {
        "use_case_id": "bench", "version": "1.0.0",
        "input_context": [{"field_name": "trader", "field_type": "integer"}],
        "baseline_catalog_refs": [f"{name}@1.0.0" for name in QUERIES],
        "labels": [{"label_id": "BAN"}, {"label_id": "OK"}],
        "decision_logic": {"default_label": "OK", "hard_rules": rules},
    }  # fmt: skip
    catalog = {
        f"catalog/{name}.sql": f"-- catalog_id: {name}\n-- version: 1.0.0\n{sql}\n"
        for name, sql in QUERIES.items()
    }
    source = f"({MADE_UP})"
    if sys.argv[1:]:
        source = f"read_csv('{sys.argv[1]}', names = ['rater', 'ratee', 'rating', 'time'])"
    (folder / "data").mkdir(parents=True)
    connect().execute(f"""
        COPY (SELECT * EXCLUDE (time), to_timestamp(time)::TIMESTAMP AS ts FROM {source})
            TO '{folder}/data/ratings.csv';
        COPY (SELECT DISTINCT rater AS trader FROM {source} ORDER BY 1) TO '{folder}/cases.csv'
    """)
    return write_files(folder, {"bench.playbook.yaml": playbook} | catalog)


def account_takeover(folder):
    """The shipped playbook, on 200 copies of each example account."""
    (folder / "data").mkdir(parents=True)
    for table in ("logins", "account_changes", "payouts", "support_tickets"):
        connect().execute(f"""
            COPY (SELECT t.* REPLACE (account_id || '_' || copy AS account_id)
                FROM '{ROOT}/examples/data/{table}.csv' AS t, range(200) AS r(copy))
            TO '{folder}/data/{table}.csv'""")
    accounts = f"SELECT DISTINCT account_id FROM '{folder}/data/logins.csv' ORDER BY 1"
    connect().execute(f"COPY ({accounts}) TO '{folder}/cases.csv'")
    return ROOT / "playbooks" / "account_takeover.playbook.yaml"


def compare(folder, playbook):
    bundle, database = compile_playbook(playbook), connect()
    for file in (folder / "data").iterdir():
        database.execute(f"CREATE TABLE {file.stem} AS FROM '{file}'")
    [field] = bundle.plan.inputs
    cases = [value for (value,) in database.execute(f"FROM '{folder}/cases.csv'").fetchall()]
    binders = {q.id: driver_for("duckdb")._binder(q.sql) for q in bundle.plan.queries if q.baseline}
    seen = {}

    def loop():
        seen["loop"] = [
            [
                database.execute(*bind({field.parameter: case}, NOW)).fetchall()
                for bind in binders.values()
            ]
            for case in cases
        ]

    def command():
        arguments = ["run", playbook, "--db", folder / "data", "--cases", folder / "cases.csv"]
        arguments += ["--now", NOW.isoformat(), "--format", "json"]
        seen["command"] = subprocess.check_output([sys.executable, "-m", "playbookc", *arguments])

    times = race({"a bare loop of the queries": loop, "the whole command": command}, rounds=2)
    for rows, line in zip(seen["loop"], seen["command"].splitlines(), strict=True):
        evidence = json.loads(line)["evidence"]
        assert [
            [[*map(as_json, row.values())] for row in evidence[query]] for query in binders
        ] == [[[as_json(cell) for cell in row] for row in each] for each in rows]
    report(f"`run --cases` of {bundle.plan.id}, {len(cases):,} cases", times, next(iter(times)))


def as_json(cell):
    text = cell.isoformat() if isinstance(cell, datetime) else cell
    return text.removesuffix("+00:00") if isinstance(text, str) else text


if __name__ == "__main__":
    for make in (traders, account_takeover):
        with tempfile.TemporaryDirectory() as name:
            compare(Path(name), make(Path(name)))
