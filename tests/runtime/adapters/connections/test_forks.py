"""What was opened before a fork serves the parent and each child, and never mixes them up."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest

from accounts import script, write_data
from clickhouse_server import create_folder
from commands import ROOT
from model_servers import ModelServer, openai_answer
from playbook_runtime import open_audit
from playbookc.operate.trail.verify import verify

pytestmark = [pytest.mark.long, pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")]
FORKER = Path(__file__).with_name("forker.py")
# A fork in C breaks Python itself if another thread is running, so it comes before any use.
EVERY_WAY = pytest.mark.parametrize("how", ["idle", "busy", "unused, in C"])
AFTER_USE = pytest.mark.parametrize("how", ["idle", "busy"])


@pytest.fixture
def python(bundle, tmp_path):
    """Runs Python, and returns its output. A hang fails the test and leaves no process."""
    bundle.save(tmp_path / "bundle.json")
    path = os.pathsep.join([str(ROOT / "tests"), *sys.path])

    def run(*arguments, status=0):
        with subprocess.Popen(
            [sys.executable, "-Wignore::DeprecationWarning", *map(str, arguments)],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        ) as process:
            try:
                output, _ = process.communicate(timeout=120)
            finally:
                with suppress(ProcessLookupError):
                    os.killpg(process.pid, signal.SIGKILL)
        assert process.returncode == status, output
        return output

    return run


@EVERY_WAY
@pytest.mark.parametrize("kind", ["postgres", "duckdb", "sqlite", "folder"])
def test_each_process_gets_its_own_rows(python, tmp_path, request, kind, how):
    if kind == "postgres":
        location = request.getfixturevalue("postgres_server").create_database(script())
    else:
        location = write_data(kind, tmp_path / "data")
    python(FORKER, how, "evidence", location)


@EVERY_WAY
@pytest.mark.parametrize("name", ["clickhouse_server", "mariadb_server", "snowflake_server"])
def test_each_process_gets_its_own_rows_from_a_server(python, request, name, how):
    location = request.getfixturevalue(name).create_database(script())
    if name == "snowflake_server" and int(version("snowflake-connector-python")[0]) >= 5:
        assert "fork" in python(FORKER, how, "evidence", location, status=1)  # it refuses
    else:
        python(FORKER, how, "evidence", location)


def test_chdb_refuses_a_child_and_goes_on_in_the_parent(python, tmp_path):
    program = """if True:
        import os, sys
        from accounts import failed
        from playbook_runtime import Bundle, Runner, open_evidence
        runner = Runner(Bundle.load("bundle.json"), open_evidence(sys.argv[1]))
        if not os.fork():
            print(failed(runner, 7), flush=True)
            os._exit(0)
        os.wait()
        print(failed(runner, 7))
    """
    output = python("-c", program, create_folder(tmp_path / "clickhouse", script()))
    assert output.endswith("open it only after the fork\n7\n")


@EVERY_WAY
@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_every_session_of_every_process_is_in_one_chain(python, tmp_path, request, kind, how):
    location = str(tmp_path / "audit.db")
    if kind == "postgres":
        location = request.getfixturevalue("postgres_server").create_database()
    sessions = python(FORKER, how, "audit", location).split()
    with open_audit(location, create=False) as store:
        assert sorted(record.session_id for record in store.records()) == sorted(sessions)
        assert verify(store).problems == []


@pytest.mark.parametrize("opener", ["open_evidence", "open_audit"])
def test_a_child_does_not_close_its_parents_connection(python, postgres_server, opener):
    program = f"""if True:
        import os, sys, psycopg
        from playbook_runtime import {opener}
        store = {opener}(sys.argv[1])
        if not os.fork():
            store.close()
            sys.exit()
        os.wait()
        with psycopg.connect(sys.argv[1]) as other:
            print(other.execute(sys.argv[2]).fetchone()[0])
    """
    count = (
        "SELECT count(*) FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = 'playbookc'"
    )
    assert python("-c", program, postgres_server.create_database(), count) == "1\n"


def test_a_sqlite_trail_keeps_what_a_child_stores_after_its_parent_has_closed_it(python, tmp_path):
    program = """if True:
        import os
        from playbook_runtime import Bundle, RecordedEvidence, Runner, open_audit
        audit = open_audit("audit.db")
        runner = Runner(Bundle.load("bundle.json"), RecordedEvidence({}), audit=audit)
        runner.run({"account_id": "a1"}, session_id="parent")
        stored, closed = os.pipe(), os.pipe()
        if not os.fork():
            runner.run({"account_id": "a1"}, session_id="before")
            os.write(stored[1], b".")
            os.read(closed[0], 1)
            runner.run({"account_id": "a1"}, session_id="after")
            os._exit(0)
        os.read(stored[0], 1)
        audit.close()
        os.write(closed[1], b".")
        os.wait()
    """
    python("-c", program)
    with open_audit(str(tmp_path / "audit.db"), create=False) as store:
        assert [record.session_id for record in store.records()] == ["parent", "before", "after"]


def test_a_sqlite_trail_that_was_in_use_refuses_a_fork_with_no_hooks(python):
    output = python(FORKER, "idle, in C", "audit", "audit.db", status=1)
    assert output.count("open it only after the fork") == 4


@AFTER_USE
def test_each_process_gets_its_own_replies_over_http(python, how):
    with ModelServer(lambda sent: openai_answer(sent.body["messages"][-1]["content"])) as server:
        python(FORKER, how, "model", "openai:m", server.url)


@AFTER_USE
def test_each_process_gets_its_own_replies_from_a_command(python, how):
    python(FORKER, how, "model", "command:cat")


def test_a_child_neither_holds_up_nor_stops_its_parents_command(python):
    program = """if True:
        import os
        from concurrent.futures import ThreadPoolExecutor
        from playbook_runtime import ModelRequest, open_model
        from playbook_runtime.protocols import Message
        os.mkfifo("started")
        os.mkfifo("go")
        model = open_model("command:sh -c 'echo >started; cat go; wc -c'")
        request = ModelRequest("", (Message("user", "x" * 999_999),), timeout=30)
        reply = ThreadPoolExecutor().submit(model.complete, request)
        open("started").read()
        done = os.pipe()
        if not os.fork():
            os.close(done[1])
            model.close()
            open("go", "w").close()
            os.read(done[0], 1)  # it lives as long as its parent
            os._exit(0)
        print(reply.result().text)
    """
    assert python("-c", program).split() == ["1000000"]


def test_a_child_has_every_place_in_a_queue(python):
    program = """if True:
        import os, threading
        from playbook_runtime import Bundle, Queues, Runner
        parent, fetching = os.getpid(), threading.Event()
        class Store:
            def fetch(self, request):
                if os.getpid() == parent:
                    fetching.set()
                    threading.Event().wait()
                return [{"failed": 12}]
        queues = Queues({"q": Runner(Bundle.load("bundle.json"), Store())}, max_concurrent=1)
        job = ("o", "q", "i", "t", {"account_id": "a1"})
        threading.Thread(target=queues.run_for_job, args=job, daemon=True).start()
        fetching.wait()
        if os.fork():
            os.wait()
        else:
            print(queues.run_for_job(*job).label)
    """
    assert python("-c", program) == "REMOVE\n"


def test_a_fork_may_wait_for_a_thread_that_logs(python):
    program = """if True:
        import os, threading, time
        from playbook_runtime import forks
        import logging
        inside, forking = threading.Event(), threading.Event()
        os.register_at_fork(before=forking.set)
        def connect():
            with forks.database_call:
                inside.set()
                forking.wait()
                time.sleep(0.1)
                logging.getLogger("driver")
        threading.Thread(target=connect).start()
        inside.wait()
        os.fork() or os._exit(0)
    """
    python("-c", program)
