"""Files with evidence or inputs in them are as private as the audit store."""

import os
import stat
from pathlib import Path

import pytest

from commands import DATA, NOW, ROOT, SOON_AFTER, copy_playbooks, playbookc
from playbook_runtime.adapters.files.engine import connect
from playbook_runtime.files import write_atomically

pytestmark = pytest.mark.skipif(os.name != "posix", reason="it reads POSIX permissions")


@pytest.fixture(autouse=True)
def _usual_umask():
    before = os.umask(0o022)
    yield
    os.umask(before)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_each_command_that_writes_cases(tmp_path, monkeypatch):
    playbook = copy_playbooks(tmp_path) / "known_hash_match.playbook.yaml"
    (out := tmp_path / "out").mkdir()
    monkeypatch.chdir(out)
    source = (playbook, "--db", DATA, "--now", NOW)
    cases = (*source, "--cases", ROOT / "examples/cases/known_hash_match.csv")
    audit = ("--audit", "audit.db")
    playbookc("run", *source, "-i", "upload_id=up_critical", "--session-id=s", *audit)
    playbookc("audit", "resolve", "s", "--label=NO_ACTION", "--by=kim", *audit)
    playbookc("audit", "export", "--out", "export.csv", *audit)
    playbookc("health", "--now", SOON_AFTER, "--report", "health.html", *audit)
    playbookc("backtest", *cases, "--out", "backtest.csv", "--report", "backtest.html")
    playbookc("backtest", *cases, "--out", "backtest.parquet")
    playbookc("golden", *cases, "--provenance=model-labelled", "--out", "set.jsonl")
    written = ("--report", "eval.html", "--record", "replies.jsonl", "--model", "command:true")
    playbookc("eval", playbook, "--golden", "set.jsonl", *written)
    assert [mode(path) for path in out.iterdir()] == [0o600] * 9
    playbookc("build", playbook, "--out", built := tmp_path / "built")
    assert {mode(path) for path in built.iterdir()} == {0o644}


@pytest.mark.parametrize(
    ("public", "before", "after"),
    [(False, 0o644, 0o600), (False, 0o640, 0o640), (True, 0o664, 0o664), (True, 0o600, 0o600)],
)
def test_a_file_that_is_replaced(tmp_path, public, before, after):
    (path := tmp_path / "file").touch()
    path.chmod(before)
    write_atomically(path, b"new", public=public)
    assert (mode(path), path.read_bytes()) == (after, b"new")


def test_the_folder_for_rows_that_do_not_fit_in_memory():
    connection = connect()
    [(folder,)] = connection.execute("SELECT current_setting('temp_directory')").fetchall()
    assert mode(Path(folder)) == 0o700
    del connection
    assert not os.path.exists(folder)
