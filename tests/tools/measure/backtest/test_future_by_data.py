"""Leaks that no column's name gives away, so that only the data can."""

from contextlib import closing
from pathlib import Path

import duckdb
import pytest

from playbook_compiler import compile_playbook
from playbookc.measure.backtest import open_engine
from playbookc.measure.backtest.future import examine
from playbookc.measure.backtest.running import stage
from playbookc.measure.backtest.scratch import Scratch

# Each card pays twice, an hour apart. Only late cards have frauds, so the first rows show none.
SCRIPT = """
CREATE TEMP TABLE made AS SELECT n, 'k' || n // 2 AS karte, n >= 600 AND n // 2 % 5 = 0 AS bad,
    TIMESTAMP '2026-01-01 00:07:00' + INTERVAL (n) HOUR AS zeit FROM range(800) AS r(n);
CREATE TEMP TABLE late AS SELECT *, CASE WHEN bad THEN zeit + INTERVAL 9 DAY END AS dann FROM made;
CREATE TABLE zahlung AS SELECT karte, zeit, bad::INTEGER AS betrug, n % 3 AS kanal,
    4900000000 + n AS telefon FROM made ORDER BY n;
CREATE TABLE kauf AS SELECT karte, zeit, dann AS erstattet,
    if(bad, 'zurueck', 'bezahlt') AS zustand FROM late ORDER BY n;
CREATE TABLE buchung AS SELECT karte, zeit, coalesce(epoch(dann), 0)::BIGINT AS storno
    FROM late ORDER BY n;
CREATE TABLE meldung AS SELECT karte, zeit - INTERVAL 1 DAY AS zeit,
    CASE WHEN n <> 600 THEN dann END AS gemeldet FROM late WHERE bad;
CREATE TABLE returns AS SELECT karte, zeit - INTERVAL 1 DAY AS zeit, dann AS refunded_at
    FROM late WHERE bad;
CREATE TABLE faelle AS SELECT karte, zeit FROM made WHERE bad;
CREATE TABLE sperre AS SELECT DISTINCT karte FROM made WHERE bad;
CREATE TABLE bans AS SELECT karte, dann AS expires_at FROM late WHERE bad;
COPY (SELECT karte, zeit AS now, if(bad, 'BAD', 'OK') AS expected_label FROM made) TO '{}';
"""
BEFORE = "WHERE karte = :karte AND zeit < :now"
QUERIES = {
    "label": (f"zahlung {BEFORE} AND betrug = 1", "betrug"),
    "rare_time": (f"kauf {BEFORE} AND erstattet IS NOT NULL", "erstattet"),
    "state": (f"kauf {BEFORE} AND zustand = 'zurueck'", "erstattet"),
    "seconds": (f"buchung {BEFORE} AND storno > 0", "storno"),
    "one_missing": (f"meldung {BEFORE}", "gemeldet"),
    "refunds": (f"returns {BEFORE}", "refunded_at"),
    "rows_are_labels": (f"faelle {BEFORE}", "zeit"),
    "joined": (f"zahlung {BEFORE} AND karte IN (SELECT karte FROM sperre)", "warned"),
    "only_a_plan": ("bans WHERE karte = :karte", "warned"),
    "other_columns": (f"zahlung {BEFORE} AND kanal = 1 AND telefon > 0", None),
    "by_then": (f"kauf {BEFORE} AND erstattet <= :now", None),
    "all_rows": (f"buchung {BEFORE}", None),
    "reported": ("meldung WHERE karte = :karte AND gemeldet <= :now", None),
    "long_ago": (f"faelle {BEFORE} - INTERVAL 9 DAY", None),
}


@pytest.fixture(scope="module")
def findings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("laden")
    with duckdb.connect(folder / "laden.duckdb") as connection:
        connection.execute(SCRIPT.format(folder / "cases.csv"))
    Path(folder / "catalog").mkdir()
    for name, (rest, _) in QUERIES.items():
        (folder / f"catalog/{name}.sql").write_text(
            f"-- catalog_id: {name}\n-- version: 1.0.0\nSELECT count(*) AS n FROM {rest}\n"
        )
    (folder / "p.playbook.yaml").write_text(
        "use_case_id: p\nversion: 1.0.0\ninput_context: [{field_name: karte}]\n"
        f"baseline_catalog_refs: [{', '.join(f'{x}@1.0.0' for x in QUERIES)}]\n"
        "labels: [{label_id: BAD}, {label_id: OK}]\ndecision_logic:\n  default_label: OK\n"
        "  hard_rules: [{rule_id: r, condition: label.n > 0, outcome: BAD}]\n"
    )
    plan = compile_playbook(folder / "p.playbook.yaml").plan
    with open_engine(folder / "laden.duckdb") as engine, closing(Scratch()) as scratch:
        [staged] = stage(engine, scratch, folder / "cases.csv", [plan], None, None)
        return examine(engine, staged, plan.queries, 1000, lambda *_: None)


@pytest.mark.parametrize("name", QUERIES)
def test_the_data_decides(findings, name):
    leaks = [x.column for x in findings.leaks if x.query == name]
    warned = ["warned" for x in findings.warnings if x.startswith(f"`{name}`")]
    assert next(iter(leaks + warned), None) == QUERIES[name][1]
