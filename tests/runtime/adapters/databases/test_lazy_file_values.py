"""A folder's files are loaded once a query reads them, and only then can their faults matter."""

import gzip
import os
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from commands import playbookc, require_spark
from plain_sql import rows
from playbook_runtime import EvidenceError, open_evidence
from playbook_runtime.adapters.databases import folder_tables as folder_tables
from playbookc.engines.opening import inspector_of
from sql_engines import MARKS

BROKEN = 'a,b\n1,"2\n'
PAY = "id,Order Total,seen\na,900,01/02/2026\n"
RUN = ("run", "p.playbook.yaml", "--db", "data", "--input", "id=a")


@pytest.fixture
def store(project):
    project.write("data/pay.csv", PAY)
    project.write("data/shops.csv", "id,seen,notes\na,3,x\n")
    project.write("data/notes.csv", BROKEN)
    with open_evidence("data") as store:
        yield store


@pytest.fixture
def loads(monkeypatch):
    names, real = [], folder_tables.load_table

    def load_table(connection, path, *rest):
        names.append(path.name)
        return real(connection, path, *rest)

    monkeypatch.setattr(folder_tables, "load_table", load_table)
    return names


@pytest.mark.parametrize(
    ("sql", "expected", "files"),
    [
        ("SELECT notes, seen FROM shops", ("x", 3), ["shops.csv"]),
        ("WITH notes AS (SELECT 1) FROM notes", (1,), []),
        ("WITH shops AS (SELECT seen FROM shops) FROM shops", (3,), ["shops.csv"]),
        ("SELECT trim('x' FROM notes) FROM main.shops", ("",), ["shops.csv"]),
        ("SELECT seen FROM query_table('shops')", (3,), ["shops.csv"]),
        ("SELECT s.seen FROM pay p, shops s", (3,), ["pay.csv", "shops.csv"]),
        ("SELECT seen FROM shops WHERE id IN (SELECT id FROM pay)", (3,), ["pay.csv", "shops.csv"]),
        ("SELECT count(*) AS seen FROM (SELECT * FROM pay)", (1,), ["pay.csv"]),
        ('SELECT order_total, "Order Total" FROM pay', (900, 900), ["pay.csv"]),
    ],
)
def test_only_what_is_read_matters(store, loads, sql, expected, files):
    assert (rows(store, sql), loads) == ([expected], files)


@pytest.mark.parametrize(
    "sql", ["SELECT * FROM pay", "SELECT 1 FROM pay WHERE seen > now()", "SELECT p FROM pay p"]
)
def test_a_faulty_column_fails_what_reads_it(store, sql):
    with pytest.raises(EvidenceError, match=r"^`data/pay.csv`: column `seen`.*date_order.*line 2"):
        rows(store, sql)


def test_a_usable_name_changes_no_sql_that_has_the_original(project):
    project.write("data/My Users.csv", "User Name\nAnn\nANN\n")
    grouped = 'SELECT lower("User Name") AS user_name, count(*) FROM "My Users" GROUP BY user_name'
    with open_evidence("data") as store:
        assert rows(store, grouped) == [("ann", 2)]
        assert rows(store, 'FROM "My Users"') == [("Ann",), ("ANN",)]
        assert rows(store, "SELECT max(user_name) AS user_name FROM my_users") == [("Ann",)]


def test_files_stay_out_of_reach_after_each_load(store):
    for table in ("pay", "shops"):
        assert rows(store, f"SELECT id FROM {table}") == [("a",)]
        with pytest.raises(EvidenceError, match="disabled"):
            rows(store, f"FROM read_text('data/{table}.csv')")


def test_a_first_load_is_not_timed_and_an_unread_file_may_change(store, loads, monkeypatch):
    counting = folder_tables.load_table
    monkeypatch.setattr(folder_tables, "load_table", lambda *a: time.sleep(1.1) or counting(*a))
    assert rows(store, "SELECT id FROM pay", timeout=1) == [("a",)]
    os.remove("data/notes.csv")
    assert (rows(store, "SELECT id FROM pay"), loads) == ([("a",)], ["pay.csv"])


def test_threads_that_each_want_another_table(project):
    for n in range(6):
        project.write(f"data/t{n}.csv", f"n\n{n}\n")
    with open_evidence("data") as store, ThreadPoolExecutor(6) as pool:
        found = pool.map(lambda n: rows(store, f"FROM t{n % 6}")[0][0], range(60))
        assert list(found) == list(range(6)) * 10


def test_tables_lists_what_can_be_read(store):
    inspector = inspector_of(store)
    pay = ("pay", [("id", "VARCHAR"), ("Order Total", "BIGINT")])
    assert [table[1:] for table in inspector.tables(only="PAY")] == [pay]
    assert [table.name for table in inspector.tables()] == ["pay", "shops"]
    assert [fault.split("`")[1] for fault in inspector.faults] == ["data/notes.csv", "data/pay.csv"]
    with pytest.raises(EvidenceError, match="unclosed quote"):
        inspector.tables(only="notes")


def test_a_stray_file_of_a_newer_kind_is_no_clash(store, project):
    for name in ("pay.json", "pay.xlsx", "pay.csv.gz"):
        project.write(f"data/{name}", BROKEN)
    assert rows(store, "SELECT id FROM pay") == [("a",)]


def test_a_file_that_is_skipped_is_named(store, project):
    project.write("data/bans.csv.zip", "")
    with pytest.raises(EvidenceError, match=r"`bans\.csv\.zip` is not read"):
        rows(store, "FROM bans")


def test_a_file_of_words_that_may_have_no_header(store, project):
    project.write("data/bans.csv", "ann,spam\nbob,fraud\n")
    with pytest.raises(EvidenceError, match=r"`bans\.csv` does not start with its header"):
        rows(store, "SELECT reason FROM bans")


def test_the_command_line_reports_a_fault_before_any_case(store, project):
    project.ask("SELECT a FROM notes", "count(q) > 0")
    assert "notes.csv`: line 2" in playbookc(*RUN, status=2).stderr


def test_epoch_times_say_how_to_declare_them(project):
    project.write("data/pay.csv", "id,seen\na,1769860800000\n")
    project.ask("SELECT id FROM pay WHERE seen > :now - INTERVAL '1 day'", "count(q) > 0")
    assert '`types = { seen = "epoch" }` or `types = { seen = "excel_date" }`' in project.run()


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [(), ("--per-case",), pytest.param(("--engine", "spark"), marks=MARKS["spark"])],
    ids=str,
)
def test_settings_reach_tables_and_cases(project, options):
    if "spark" in options:
        require_spark()
    project.write("data/notes.csv", BROKEN)
    (project.folder / "data/as-sent.csv.gz").write_bytes(gzip.compress(b"a,9,1769860800.5,5%\n"))
    project.write(
        "playbookc.toml",
        '[files."as-sent.csv.gz"]\ntable = "pay"\n'
        'columns = ["id string", "Order Total integer", "seen epoch", "share"]\n'
        '[files."cases.csv"]\ncolumns = ["id"]\n',
    )
    project.ask("SELECT order_total FROM pay WHERE id = :id AND seen < :now", "q.order_total == 9")
    assert project.run() is True
    assert project.backtest("data", ["a"], *options)[1] == ["ALLOW", "FLAG"]  # `id` is a case too
    assert playbookc(*RUN[:4], "--cases", "cases.csv").stdout.count("id=") == 2
