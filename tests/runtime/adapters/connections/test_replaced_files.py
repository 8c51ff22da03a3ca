"""A store reads its files as they are now, and a backtest as they were when it began."""

import os
import shutil
import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from accounts import failed, write_data
from playbook_runtime import Runner, open_evidence
from playbookc.measure.backtest import open_engine

pytestmark = pytest.mark.slow

KINDS = pytest.mark.parametrize("kind", ["duckdb", "sqlite", "folder"])


def file_of(path):
    return path / "logins.csv" if path.is_dir() else path


def replace(kind, path, more):
    os.replace(file_of(write_data(kind, path.with_name(f"new{more}"), more)), file_of(path))


@pytest.fixture
def path(kind, tmp_path):
    return write_data(kind, tmp_path / "data")


@pytest.fixture
def runner(bundle, path):
    with open_evidence(path) as store:
        runner = Runner(bundle, store, query_timeout=60)
        assert failed(runner, 1) == 1
        yield runner


@KINDS
def test_a_file_that_is_renamed_into_place_is_read(runner, kind, path):
    for more in (1, 2, 3):
        replace(kind, path, more)
        assert failed(runner, 1) == 1 + more


@KINDS
def test_a_file_that_is_copied_over_with_its_old_time_is_read(runner, kind, path):
    new = file_of(write_data(kind, path.with_name("new"), 5))
    shutil.copystat(file_of(path), new)
    shutil.copy2(new, file_of(path))
    assert failed(runner, 1) == 6


@KINDS
def test_a_link_that_is_pointed_elsewhere_is_followed(bundle, kind, path, tmp_path):
    (tmp_path / "current").symlink_to(path)
    with open_evidence(tmp_path / "current") as store:
        runner = Runner(bundle, store)
        assert failed(runner, 1) == 1
        (tmp_path / "next").symlink_to(write_data(kind, tmp_path / "new", 5))
        os.replace(tmp_path / "next", tmp_path / "current")
        assert failed(runner, 1) == 6


@KINDS
def test_queries_under_way_are_not_broken(runner, kind, path):
    done = threading.Event()

    def ask():
        seen = [failed(runner, 0)]
        while not done.is_set():
            seen.append(failed(runner, 0))
        return [*seen, failed(runner, 0)]

    with ThreadPoolExecutor(3) as threads:
        asking = [threads.submit(ask) for _ in range(3)]
        try:
            for more in range(1, 6):
                replace(kind, path, more)
                assert failed(runner, 0) == more
        finally:
            done.set()
    for seen in (each.result() for each in asking):
        assert set(seen) <= set(range(6))
        assert (seen, seen[-1]) == (sorted(seen), 5)


@KINDS
@pytest.mark.parametrize("fault", ["gone", "empty", "damaged"])
def test_a_bad_file_fails_queries_until_a_good_one_comes(runner, kind, path, fault):
    file = file_of(path)
    content = b"account_id,failed\na1,1,1\n" if kind == "folder" else file.read_bytes()[:5000]
    file.unlink()
    if fault != "gone":
        file.write_bytes(content if fault == "damaged" else b"")
    for _ in range(2):
        error = failed(runner, 1)
        assert isinstance(error, str) and "timed out" not in error
    replace(kind, path, 5)
    assert failed(runner, 1) == 6


@pytest.mark.parametrize("kind", ["folder"])
def test_other_files_in_a_folder_are_ignored(runner, path):
    for name in ("logins.csv.part", ".logins.csv"):
        (path / name).write_text('"half')
    assert failed(runner, 1) == 1


@pytest.mark.parametrize("kind", ["sqlite"])
@pytest.mark.parametrize("journal", ["delete", "wal"])
def test_a_sqlite_file_may_be_written_to(runner, path, journal):
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute(f"PRAGMA journal_mode = {journal}")
        for count in (2, 3, 4):
            writer.execute("UPDATE logins SET failed = failed + 1")
            assert failed(runner, 1) == count


@pytest.mark.parametrize("kind", ["sqlite"])
def test_the_old_files_log_is_not_laid_over_the_new_file(runner, kind, path):
    with closing(sqlite3.connect(path, isolation_level=None)) as writer:
        writer.execute("PRAGMA journal_mode = wal")
        writer.execute("UPDATE logins SET failed = 77")
        assert failed(runner, 1) == 77
    replace(kind, path, 5)
    assert "data-wal` seems left from the old one" in failed(runner, 1)
    for ending in ("-wal", "-shm"):
        os.remove(f"{path}{ending}")
    assert failed(runner, 1) == 6


@KINDS
def test_a_backtest_keeps_to_the_data_that_it_opened(bundle, kind, path):
    with open_engine(str(path)) as engine:
        engine.store.preload(bundle.plan.queries)
        replace(kind, path, 5)
        assert failed(Runner(bundle, engine.store), 1) == 1


@pytest.mark.parametrize("kind", ["folder"])
def test_a_backtest_fails_if_a_file_changes_before_it_is_read(bundle, kind, path):
    with open_engine(str(path)) as engine:
        replace(kind, path, 5)
        assert "has changed since it was opened" in failed(Runner(bundle, engine.store), 1)
