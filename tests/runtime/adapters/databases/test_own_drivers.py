"""A driver from another package, and a store of one's own, as the docs show them."""

import re
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from commands import ROOT
from playbook_compiler import compile_playbook
from playbook_runtime import Driver, Runner
from playbook_runtime.adapters.databases.drivers import Location
from playbook_runtime.adapters.databases.options import Options

pytestmark = pytest.mark.slow

DRIVER = """
import sqlite3
from playbook_runtime import Driver

class Tiny(Driver):
    dialect = "tiny"
    schemes = ("tiny",)

    def connect(self, location):
        return sqlite3.connect(location.removeprefix("tiny://"), check_same_thread=False)
"""


@pytest.fixture(autouse=True)
def files(project):
    project.ask("SELECT n FROM t WHERE id = :id AND id NOT LIKE '%?' AND at < :now", "q.n > 5")
    project.write("cases.csv", "id\na\nb\n")
    with closing(sqlite3.connect("evidence.db")) as connection:
        connection.executescript(
            "CREATE TABLE t (id, n, at); INSERT INTO t VALUES ('a', 9, '2020'), ('b', 1, '2020')"
        )


def install(project, target):
    project.write("tiny_driver.py", DRIVER)
    project.write("tiny-1.dist-info/METADATA", "Name: tiny\nVersion: 1\n")
    project.write("tiny-1.dist-info/entry_points.txt", f"[playbookc.drivers]\ntiny = {target}\n")


def command(*arguments):
    start = [sys.executable, "-m", "playbookc", *arguments, "--db", "tiny://evidence.db"]
    return subprocess.run(start, capture_output=True, text=True)


def test_the_commands_accept_a_driver_from_an_entry_point(project):
    install(project, "tiny_driver:Tiny")
    assert command("run", "p.playbook.yaml", "-i", "id=a").stdout.startswith("FLAG  route auto")
    assert "id = ?" in command("sql", "p.playbook.yaml").stdout
    backtest = command("backtest", "p.playbook.yaml", "--cases", "cases.csv").stdout
    assert re.search(r"decided by a rule +1 ", backtest) and "one at a time" in backtest


def test_a_driver_that_cannot_load_is_named(project):
    install(project, "tiny_driver:Missing")
    done = command("run", "p.playbook.yaml", "-i", "id=a")
    assert done.returncode == 2 and "`tiny_driver:Missing` cannot be loaded" in done.stderr


def test_the_store_in_the_docs(project):
    page, names = (ROOT / "docs" / "databases.md").read_text(), {}
    exec(next(x for x in re.findall(r"(?s)```python\n(.*?)```", page) if "def fetch" in x), names)
    runner = Runner(compile_playbook("p.playbook.yaml"), names["MyStore"]())
    assert [runner.run({"id": key}).hard_rule_triggered for key in "ab"] == ["r", None]


@pytest.mark.parametrize("undoubles", ["always", "with values", "never"])
@pytest.mark.parametrize("where", ["", " WHERE :id = 'a'"])
def test_a_percent_sign_arrives_once_whatever_the_library_does(project, undoubles, where):
    class Cursor(sqlite3.Cursor):
        def execute(self, sql, values):
            if undoubles == "always" or (undoubles == "with values" and values):
                return super().execute(sql % (("?",) * len(values)), values)
            return super().execute(sql.replace("%s", "?"), values)

    class Connection(sqlite3.Connection):
        def cursor(self):
            return super().cursor(Cursor)

    class Formats(Driver):
        dialect, schemes, placeholder = "tiny", ("tiny",), "%s"

        def connect(self, location):
            return sqlite3.connect(":memory:", factory=Connection, check_same_thread=False)

    project.ask(f"SELECT length('100%') AS n{where}", "q.n == 4")
    with Location(Formats(), "tiny://").open(Options()) as store:
        result = Runner(compile_playbook("p.playbook.yaml"), store).run({"id": "a"})
    assert result.hard_rule_triggered == "r"


def test_what_a_driver_cannot_do_is_an_error_that_spares_the_others(project):
    install(project, "tiny_driver:Tiny")
    assert "cannot be translated" in command("sql", "p.playbook.yaml", "--transpile").stderr
    install(project, "tiny_driver:Missing")
    assert command("backtest", "--help").returncode == 0
