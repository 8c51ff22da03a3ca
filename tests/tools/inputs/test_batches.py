"""Evidence that is fetched for many cases at once, against each case's query alone."""

import json
import random
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from commands import playbookc
from playbook_compiler import compile_playbook
from playbook_runtime import EvidenceError, open_evidence
from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.protocols import EvidenceRequest
from playbookc.engines.duckdb import batches

NOW = datetime(2026, 6, 1, tzinfo=UTC)
IDS = ["a", "A", "é", "日本", "o'x", '"', "7", "007", "x y", "İ", "nobody"]
MINE = "FROM events WHERE who = :id"
BATCHED = [
    f"SELECT n, note {MINE}",
    f"SELECT n, note {MINE} AND at <= :now LIMIT 2 -- the first two",
    f"SELECT note AS n {MINE} AND at > :now - INTERVAL '9 days' ORDER BY at DESC, -x LIMIT 3;",
    f"SELECT -n AS n, x {MINE} ORDER BY n NULLS FIRST, 2 DESC",
    f"SELECT DISTINCT n {MINE} ORDER BY n",
    f"SELECT count(*) + 1 AS n, coalesce(sum(n), 0) AS s, avg(n) AS m, max(x) AS x {MINE}",
    f"SELECT n, count(DISTINCT note) AS c {MINE} GROUP BY n HAVING count(*) > :k ORDER BY c, n",
    f"SELECT note IS DISTINCT FROM 'ORDER BY' AS n {MINE} AND n >= :k ORDER BY at",
    f"WITH m AS (SELECT * {MINE}) SELECT n FROM m WHERE n >= (SELECT max(n) FROM m) - 1 ORDER BY n",
    "SELECT b.who AS n FROM events a JOIN events b USING (n) WHERE a.who = :id ORDER BY 1 LIMIT 4",
    f"SELECT n {MINE} UNION SELECT :k ORDER BY n",
    "SELECT n FROM events WHERE n = :id",
    "SELECT n FROM events WHERE x > 0.9",
    "SELECT n FROM events WHERE n = CASE WHEN :id LIKE '%7' THEN trim(:id) END",
]
ALONE = [
    f"SELECT sum(x) AS n {MINE}",
    f"SELECT string_agg(note, ',') AS n {MINE}",
    f"SELECT arg_max(note, n) AS n {MINE}",
    f"SELECT lag(n) OVER (ORDER BY n) AS n {MINE}",
    f"SELECT DISTINCT ON (n) n, note {MINE}",
    f"SELECT n {MINE} ORDER BY at LIMIT 2 OFFSET 1",
    f"SELECT n {MINE} ORDER BY at LIMIT :k",
    f"SELECT n {MINE} OR note = :id OFFSET 1 LIMIT 2",
    f"SELECT note, x {MINE} ORDER BY #2 DESC LIMIT 1",
    f"SELECT count(*) AS n FROM (SELECT * {MINE} LIMIT 2)",
    f"SELECT n {MINE} AND random() < 2",
    f"SELECT n {MINE} ORDER BY note COLLATE NOCASE",
    "SELECT n FROM events WHERE at::DATE = :id",
]


def project(folder, sql, seed=0):
    rng = random.Random(seed)
    rows = [
        (rng.choice(IDS[:-1]), rng.choice([None, *range(8)]), rng.random(), rng.choice(IDS))
        for _ in range(120)
    ]
    with duckdb.connect(folder / "data.duckdb") as database:
        database.execute(
            'CREATE TABLE events (who TEXT, n INT, x DOUBLE, note TEXT, "at" TIMESTAMP)'
        )
        database.executemany(
            "INSERT INTO events VALUES (?, ?, ?, ?, ?)",
            [(*row, datetime(2026, 6, 2) - timedelta(hours=rng.randrange(400))) for row in rows],
        )
    (folder / "catalog").mkdir()
    header = "-- catalog_id: q\n-- version: 1.0.0\n"
    (folder / "catalog/q.sql").write_text(header + sql.replace(" at", ' "at"') + "\n")
    playbook = {
        "use_case_id": "p", "version": "1.0.0", "baseline_catalog_refs": ["q@1.0.0"],
        "input_context": [{"field_name": "id"}, {"field_name": "k", "field_type": "integer"}],
        "labels": [{"label_id": "BAN"}, {"label_id": "OK"}],
        "decision_logic": {
            "default_label": "OK", "unmatched": "default",
            "hard_rules": [{"rule_id": "many", "condition": "count(q) > 9", "outcome": "BAN"}],
        },
    }  # fmt: skip
    (folder / "playbookc.toml").write_text('dialect = "duckdb"\ndatabase = "data.duckdb"\n')
    (folder / "p.playbook.yaml").write_text(json.dumps(playbook))
    return folder / "p.playbook.yaml"


def alone(store, request):
    try:
        return store.fetch_tuples(request)
    except EvidenceError as error:
        return str(error)


@pytest.mark.parametrize("sql", BATCHED + ALONE)
def test_a_case_in_a_batch_gets_the_rows_that_it_would_alone(tmp_path, sql):
    rng = random.Random(sql)
    [query] = compile_playbook(project(tmp_path, sql, seed=len(sql))).plan.queries
    requests = [
        EvidenceRequest(query, {"id": id, "k": rng.choice([1, 2, 2, 2**40])}, now, max_rows=10)
        for id in IDS
        for now in (NOW, NOW - timedelta(days=5))
    ]
    with open_evidence(tmp_path / "data.duckdb") as store:
        for most in (30, 10_000):
            answers = batches.fetch_many(store, requests, most)
            served = [(x, rows) for x, rows in zip(requests, answers, strict=True) if rows]
            assert [rows for _, rows in served] == [alone(store, each) for each, _ in served]
    assert bool(served) == (sql in BATCHED)


@pytest.mark.parametrize(
    "sql",
    [
        f"SELECT n, note {MINE} ORDER BY n LIMIT 11",  # with ties
        f"SELECT n, CASE WHEN who = 'é' THEN note::INT END AS bad {MINE}",  # fails the batch
        "SELECT n FROM events WHERE n = :id",  # fails for most ids
    ],
)
def test_commands_give_what_they_give_without_batches(tmp_path, monkeypatch, sql):
    playbook, cases = project(tmp_path, sql), tmp_path / "cases.jsonl"
    lines = [{"id": IDS[n % 11], "k": n if n % 50 else "bad"} for n in range(1, 300)]
    cases.write_text("".join(json.dumps(line) + "\n" for line in lines))
    asked, fetch_many = [], batches.fetch_many
    monkeypatch.setattr(batches, "fetch_many", lambda *x: asked.append(1) or fetch_many(*x))

    def outputs():
        given = (playbook, "--cases", cases, "--now", NOW.isoformat(), "--format", "json")
        results = playbookc("run", *given, "--jobs", 3, status=1).stdout.splitlines()
        playbookc("backtest", *given, "--per-case", "--out", tmp_path / "out.csv", status=1)
        kept = [json.loads(each) | {"session_id": 0, "duration_ms": 0} for each in results]
        return kept, (tmp_path / "out.csv").read_text()

    batched = outputs()
    monkeypatch.setattr("playbookc.inputs.batches.has_batches", lambda store: False)
    assert asked and outputs() == batched


def test_golden_and_eval_fetch_in_batches(tmp_path, monkeypatch):
    playbook, cases = project(tmp_path, f"SELECT n {MINE} AND n < :k"), tmp_path / "cases.csv"
    cases.write_text(
        "id,k,expected_label\n" + "".join(f"{x},5,OK\n" for x in [*"aAé7", *range(10, 40)])
    )
    golden = (
        "golden",
        playbook,
        "--cases",
        cases,
        "--now",
        NOW.isoformat(),
        "-o",
        tmp_path / "g.jsonl",
    )
    with monkeypatch.context() as patch:
        patch.setattr("playbookc.inputs.batches.has_batches", lambda store: False)
        playbookc(*golden)
    singles, fetch = [], DuckDbStore.fetch_tuples
    monkeypatch.setattr(DuckDbStore, "fetch_tuples", lambda *x: singles.append(1) or fetch(*x))
    playbookc(*golden, "--check")
    rows = [json.loads(line) for line in (tmp_path / "g.jsonl").read_text().splitlines()]
    bare = [{k: v for k, v in row.items() if k not in ("evidence", "queries")} for row in rows]
    (tmp_path / "bare.jsonl").write_text("".join(json.dumps(row) + "\n" for row in bare))
    reports = [
        playbookc("eval", playbook, "--golden", tmp_path / name, "--format", "json").stdout
        for name in ("g.jsonl", "bare.jsonl")
    ]
    assert len({str(json.loads(each)["confusion"]) for each in reports}) == 1 and len(singles) == 2


def test_a_query_that_ran_alone_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr("playbookc.inputs.batches._WORTH_SAYING", 20)
    playbook, cases = project(tmp_path, f"SELECT sum(x) AS n {MINE}"), tmp_path / "cases.csv"
    cases.write_text("id,k\n" + "a,1\n" * 20)
    assert "`q` ran alone for 20 cases" in playbookc("run", playbook, "--cases", cases).stderr
