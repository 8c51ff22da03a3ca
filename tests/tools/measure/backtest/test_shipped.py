"""The shipped playbooks get the same answers from every server."""

import csv
import json
import os
import re
import subprocess
import sys

import pytest

from commands import DATA, ROOT
from playbook_compiler import compile_playbook
from playbook_runtime import PlaybookError
from playbookc.engines.duckdb.engine import DuckDbEngine
from playbookc.measure.backtest import open_engine, run_backtest
from spark_connect import connect_server
from test_shipped_playbooks import RULES, path_of

pytestmark = pytest.mark.slow

# In New York, both of these instants are 01:30.
REPEATED_HOUR = """
import sys
from pyspark.sql import SparkSession
from playbookc.engines.spark.store import in_microseconds, plain_row
session = SparkSession.builder.remote(sys.argv[1]).getOrCreate()
frame = session.sql("VALUES (TIMESTAMP '2026-11-01 05:30:00Z'), (TIMESTAMP '2026-11-01 06:30:00Z')")
for row in in_microseconds(frame).collect():
    print(*plain_row(frame.dtypes, row))
"""


def check(engine, name, sample=200, cases=None):
    file = ROOT / "examples" / "cases" / f"{name}.csv"
    bundle = compile_playbook(path_of(name))
    with run_backtest(bundle, engine, cases or file, sample=sample) as backtest:
        outcomes = list(backtest.outcomes())
    assert not backtest.summary["leaks"]
    said = [each for each in backtest.summary["warnings"] if re.search("hindsight|future", each)]
    assert len(said) == (0 if engine.can_test_for_leaks else 1)
    keys = [row[0] for row in csv.reader(file.read_text().splitlines()[1:])]
    assert [each.rule for each in outcomes] == [RULES[name][key] for key in keys]
    # SQL leaves the reading of links to a run, and two comments have one.
    assert backtest.summary["by_runtime"] == (2 if name == "comment_spam" else 0)
    with DuckDbEngine(str(DATA)) as local, run_backtest(bundle, local, file, per_case=True) as runs:
        assert outcomes == list(runs.outcomes())


def test_duckdb():
    with open_engine(DATA) as engine:
        for name in RULES:
            check(engine, name)


def test_postgres(postgres_server):
    import psycopg

    url = postgres_server.create_database((ROOT / "playbooks/catalog/schema.sql").read_text())
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        for path in DATA.glob("*.csv"):
            text = path.read_text(encoding="utf-8")
            columns = text.partition("\n")[0]
            with cursor.copy(f"COPY {path.stem} ({columns}) FROM STDIN CSV HEADER") as copy:
                copy.write(text)
    with open_engine(url) as engine:
        for name in RULES:
            check(engine, name)


@pytest.mark.long
@pytest.mark.xdist_group("spark")
def test_spark(spark, monkeypatch):
    from playbookc.engines.spark.engine import SparkEngine
    from playbookc.engines.spark.store import spark_error

    with open_engine(DATA, "spark") as engine:
        for name in RULES:
            check(engine, name, sample=1)
        monkeypatch.setattr(SparkEngine, "checked_singly", 0)
        monkeypatch.setattr(engine.store, "fetch_tuples", None)  # so one job fetches every row
        check(engine, "known_hash_match", sample=200)
        # As on a cluster, which cannot read this machine's files, and with the cases in a table.
        session = engine._session
        cases = session.read.csv(str(ROOT / "examples/cases/known_hash_match.csv"), header=True)
        cases.withColumn("now", cases.now.cast("timestamp")).createOrReplaceTempView("past")
        check(SparkEngine(session), "known_hash_match", sample=0, cases="past")
        with pytest.raises(PlaybookError, match="neither a file nor a table"):
            check(engine, "comment_spam", cases="absent")
        with pytest.raises(Exception, match="TABLE_OR_VIEW_NOT_FOUND") as absent:
            session.table("absent").collect()
        assert "spark.sql.catalogImplementation hive" in spark_error(absent.value)


@pytest.mark.long
def test_spark_connect(tmp_path):
    name, out = "known_hash_match", tmp_path / "out.csv"
    tables = [DATA / f"{table}.csv" for table in ("uploads", "hash_entries", "hash_matches")]

    def backtest():
        # In its own process, because a Connect session changes PySpark for all that follow.
        options = ["--db", url, "--cases", name, "--out", out, "--sample", "1", "--format", "json"]
        command = [sys.executable, "-m", "playbookc", "backtest", path_of(name), *options]
        return subprocess.run(command, capture_output=True, text=True)

    with connect_server(tmp_path, [*tables, ROOT / f"examples/cases/{name}.csv"]) as url:
        served = backtest()
        script, env = [sys.executable, "-c", REPEATED_HOUR, url], {"TZ": "America/New_York"}
        instants = subprocess.check_output(script, env=os.environ | env, text=True).splitlines()
    assert instants == ["2026-11-01 05:30:00+00:00", "2026-11-01 06:30:00+00:00"]
    assert served.returncode == 0, served.stderr
    summary, rows = json.loads(served.stdout), csv.DictReader(out.read_text().splitlines())
    assert {row["upload_id"]: row["hard_rule_triggered"] or None for row in rows} == RULES[name]
    assert (summary["engine"], summary["by_runtime"]) == ("spark", 0)
    assert summary["self_checked"] > 1
    [complaint] = backtest().stderr.splitlines()
    assert f"cannot start Spark on `{url}`" in complaint
