import os
import random
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from audit_stores import stored_result
from commands import ROOT
from playbook_runtime import AuditError, RecordedEvidence, Runner, open_audit
from playbookc.operate.trail.verify import verify
from postgres_server import PASSWORD

pytestmark = pytest.mark.slow

CASE = {"account_id": "a1"}
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


@pytest.fixture
def writers(bundle, tmp_path):
    """Starts writing processes, and lets them all go at the same moment."""
    bundle.save(tmp_path / "bundle.json")
    program = [sys.executable, ROOT / "tests" / "audit_writer.py", tmp_path / "bundle.json"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    started = []

    def start(location, prefixes, *arguments):
        group = [
            subprocess.Popen([*program, location, prefix, *map(str, arguments)], bufsize=0, **pipes)
            for prefix in prefixes
        ]
        started.extend(group)
        assert [process.stdout.readline() for process in group] == [b"ready\n"] * len(group)
        for process in group:
            process.stdin.write(b"\n")
        return group

    yield start
    for process in started:
        process.kill()
        process.wait()


def check(location, printed):
    """Assert that the chain verifies and holds what was returned. Return its length."""
    with open_audit(location, create=False) as store:
        found = verify(store)
        assert found.problems == []
        for session, ran_at in map(str.split, printed.decode().splitlines()):
            assert stored_result(store, session)["ran_at"] == ran_at
    return found.records


def test_eight_processes_race_to_create_and_write(location, writers):
    outputs = [process.communicate() for process in writers(location, "abcdefgh", 25)]
    assert [(out.count(b"\n"), err) for out, err in outputs] == [(25, b"")] * 8
    assert check(location, b"".join(out for out, _ in outputs)) == 8 * 20 + 5


def test_eight_threads_share_a_store(location, bundle):
    with open_audit(location) as store, ThreadPoolExecutor(8) as pool:
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        sessions = [f"s{number // 4}" for number in range(160)]
        results = list(pool.map(lambda each: runner.run(CASE, session_id=each), sessions))
        assert [each.to_dict() for each in results] == [stored_result(store, s) for s in sessions]
    assert check(location, b"") == 40


@posix
def test_killed_writers_lose_nothing_that_they_returned(location, writers):
    rng, printed = random.Random(1), b""
    for round in range(4):
        for process in writers(location, [f"{round}{name}" for name in "abc"], 10**6):
            if round:  # the first round is killed while it creates the store
                printed += process.stdout.readline()
            time.sleep(rng.uniform(0, 0.02))
            process.kill()
            out, err = process.communicate()
            assert (process.returncode, err) == (-signal.SIGKILL, b"")
            printed += out
        if round:
            assert check(location, printed) >= 3 * round


@posix
@pytest.mark.parametrize("limit", [0, 10_000, 300_000])
def test_a_full_disk_is_an_error_and_the_store_recovers(tmp_path, writers, fill, limit):
    location = tmp_path / "audit.db"
    [process] = writers(location, "a", 1000, limit)
    out, err = process.communicate()
    assert process.returncode == 1
    assert err.startswith(b"cannot ") and b"full" in err
    assert bool(out) == (limit == 300_000)
    fill(location, 1)
    assert check(location, out) == out.count(b"\n") + 1


def test_a_locked_store_is_an_error_until_it_is_free(location, bundle, connect):
    open_audit(location).close()
    with open_audit(location, timeout=0.5) as store, connect(location) as other:
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        lock = "BEGIN; LOCK playbook_audit_records IN EXCLUSIVE MODE"
        other.execute(lock if "://" in location else "BEGIN EXCLUSIVE")
        with pytest.raises(AuditError, match=r"cannot write to .* locked or busy for 0\.5 s"):
            runner.run(CASE, session_id="s")
        assert stored_result(store, "s") is None
        other.execute("ROLLBACK")
        assert runner.run(CASE, session_id="s").to_dict() == stored_result(store, "s")


@posix
def test_a_deleted_file_takes_no_more_sessions(tmp_path, bundle):
    with open_audit(tmp_path / "audit.db") as store:
        (tmp_path / "audit.db").unlink()
        with pytest.raises(AuditError, match="cannot write"):
            Runner(bundle, RecordedEvidence({}), audit=store).run(CASE)


def test_postgres_goes_away_and_comes_back(postgres_server, bundle):
    url = postgres_server.create_database()
    with open_audit(url) as store:
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        runner.run(CASE)
        postgres_server.stop()
        try:
            with pytest.raises(AuditError, match="cannot write") as caught:
                runner.run(CASE)
        finally:
            postgres_server.start()
        assert PASSWORD not in str(caught.value) and caught.value.__context__ is None
        runner.run(CASE)
        postgres_server.stop()
        postgres_server.start()
        runner.run(CASE)
    assert check(url, b"") == 3


@posix
def test_a_silent_postgres_is_given_up_on(postgres_server, bundle, connect):
    url = postgres_server.create_database()
    with open_audit(url, timeout=0.5) as store, connect(url) as other:
        [(backend,)] = other.execute(
            "SELECT pid FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'playbookc'"
        )
        runner = Runner(bundle, RecordedEvidence({}), audit=store)
        os.kill(backend, signal.SIGSTOP)
        try:
            with pytest.raises(AuditError, match="locked or busy"):
                runner.run(CASE)
        finally:
            os.kill(backend, signal.SIGCONT)
        runner.run(CASE)
    assert check(url, b"") == 1
