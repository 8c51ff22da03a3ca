import csv
import json
from datetime import date, datetime

import pytest

from plain_sql import rows
from playbook_runtime import open_evidence
from playbook_runtime.adapters.databases.duckdb.store import DuckDbStore
from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.errors import EvidenceError
from playbookc.engines.opening import inspector_of

CLEAN = 'id,note,n\n007,"é, \n""x""",1\nb,,2\n'
ROWS = [("007", 'é, \n"x"', 1), ("b", None, 2)]
LINES = '{"id": "007", "note": "é, \\n\\"x\\"", "n": 1}\n{"n": 2, "id": "b"}\n'


@pytest.fixture
def load(tmp_path):
    def load(content, name="t.csv", query="FROM t", **settings):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with open_evidence(path.parent, files={path.name: {"table": "t", **settings}}) as store:
            return rows(store, query)

    return load


@pytest.mark.parametrize(
    ("content", "name"),
    [
        (CLEAN, "t.csv"),
        (CLEAN, "n=5/it's [a]*.CSV"),
        (CLEAN.encode("utf-8-sig"), "t.csv"),
        (CLEAN.replace("n\n", "n\r\n").replace("1\n", "1\r\n"), "t.csv"),
        (CLEAN.replace("id,note,n", " ID , Note,N "), "t.csv"),
        ("\n,,\n" + CLEAN + "\n  \n,,\n", "t.csv"),
        (CLEAN + "\n,,\n", "t.csv"),
        ('sep=;\nid;note;n\n007;"é, \n""x""";1\nb;;2', "t.csv"),
        ('id\tnote\tn\t\n007\t"é, \n""x"""\t1\t\nb\t\t2\n', "t.tsv"),
        (LINES, "t.jsonl"),
        (LINES.replace('"n": 2', '"N ": 2'), "t.NDJSON"),
        (LINES.encode("utf-8-sig"), "t.jsonl"),
        (LINES.replace("\n", "\r\n\r\n"), "t.jsonl"),
    ],
)
def test_files_as_people_save_them(load, content, name):
    assert load(content, name, "SELECT id, note, n FROM t") == ROWS


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1", " -2 ", "", "N/A"], [1, -2, None, None]),
        (["1", "2.5", "1e-05", "1e5"], [1.0, 2.5, 0.00001, 100000.0]),
        (["1", "-inf"], [1.0, float("-inf")]),
        (["TRUE", "false"], [True, False]),
        (["2026-01-31", "2026/2/1"], [date(2026, 1, 31), date(2026, 2, 1)]),
        (
            ["2026-01-31", "2026-01-31 00:00", "2026-01-31T02:00:00+02:00", "2026-01-31t00:00z"],
            [datetime(2026, 1, 31)] * 4,
        ),
        (["2026-01-31 00:00:00 UTC", "2026-01-30 19:00:00 -0500"], [datetime(2026, 1, 31)] * 2),
        *(
            (cells, cells)
            for cells in (
                ["1", "007"],
                ["+4915", "1"],
                ["1e5", "12"],
                ["1" * 25],
                ["NO", "yes", "T"],
                ["NA", "DE"],
                ["1.2.10", "10.0.0.1"],
                ["1"] * 30_000 + ["x"],
            )
        ),
    ],
)
def test_types_come_from_all_values(load, cells, expected):
    found = load("k,v\n" + "".join(f"k,{cell}\n" for cell in cells), query="SELECT v FROM t")
    assert [repr(value) for (value,) in found] == list(map(repr, expected))


def test_json_keeps_its_own_types(load):
    row = {"a": "12", "b": 1e21, "c": 10**30, "d": {"e": [1]}, "f/~": "2026-01-31", "*": True}
    assert load(json.dumps(row), "t.jsonl") == [
        ("12", 1e21, str(10**30), {"e": [1]}, date(2026, 1, 31), True)
    ]


def test_columns_may_have_any_name(load):
    assert load("c1,c0,select\n1,x,2\n") == [(1, "x", 2)]


@pytest.mark.parametrize("content", ["a,b,seen_at", "a,b,seen_at\n,x,\n"])
def test_empty_columns_compare_with_anything(load, content):
    query = "FROM t WHERE a > now() OR a > 3 OR a = 'x'"
    assert load(content, query=query) == []
    later = "FROM t WHERE seen_at + INTERVAL 1 DAY > now()"
    with pytest.raises(EvidenceError, match=r'`seen_at` is empty.*seen_at = "datetime"'):
        load(content, query=later)
    assert load(content, query=later, types={"seen_at": "datetime"}) == []


def test_a_huge_cell(load):
    csv.field_size_limit(131_072)
    assert load(f"a,b\n{'x' * 3_000_000},1\n", query="SELECT length(a) FROM t") == [(3_000_000,)]


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        ("", "t.csv", "no header"),
        ("a,A\n1,2\n", "t.csv", "`A` twice"),
        ("a,b\n1,2\n3\n", "t.csv", "line 3 has 1 cell, but the header has 2"),
        ("a,b\n1,2,3\n", "t.csv", "line 2 has 3 cells"),
        ("a,b\n1,2\na,b\n", "t.csv", "line 3 repeats the header"),
        ('a,b\n1,"2\n3,4\n', "t.csv", "line 2 has a stray or unclosed quote"),
        ("a,b\né,é\n".encode() + b"1,\xe9", "t.csv", "line 3 is not UTF-8"),
        ("a\n1.5\n#DIV/0!\n", "t.csv", "spreadsheet error"),
        ("Who,,What\n1,2,3\n", "t.csv", "column 2 has values, but no name"),
        ("a\n2026-02-30\n", "t.csv", "no real date"),
        ('{"a": 1}\n{"a": \n', "t.jsonl", "line 2 is not valid JSON"),
        ('{"a": 1}\nnull\n', "t.jsonl", "line 2 is not a JSON object"),
        ('{"a": 1, "a": 2}\n', "t.jsonl", "twice"),
        ("", "t.jsonl", "no rows"),
        ("not parquet at all", "t.parquet", "Parquet"),
    ],
)
def test_faults_name_the_file_and_cause(load, content, name, cause):
    with pytest.raises(EvidenceError, match=f"{name}`: .*{cause}"):
        load(content, name)


def test_a_folder_has_a_table_for_each_data_file(tmp_path):
    for name in ("a.csv", ".hidden.csv", "~$a.csv", "notes.txt"):
        (tmp_path / name).write_text("x\n1\n")
    with connect() as connection:
        connection.execute(f"COPY (SELECT 2 AS x) TO '{tmp_path}/b[1].parquet'")
        connection.execute(f"COPY (SELECT 3 AS x) TO '{tmp_path}/b1.parquet'")
    with DuckDbStore(tmp_path) as store:
        assert [table.name for table in inspector_of(store).tables()] == ["a", "b1", "b[1]"]
        assert rows(store, 'FROM "b[1]"') == [(2,)]


def test_a_folder_needs_distinct_data_files(tmp_path):
    with pytest.raises(EvidenceError, match="no data files"):
        DuckDbStore(tmp_path)
    (tmp_path / "a.csv").write_text("x\n")
    (tmp_path / "A.jsonl").write_text('{"x": 1}')
    with pytest.raises(EvidenceError, match="would both be the table"):
        rows(DuckDbStore(tmp_path), "FROM a")
