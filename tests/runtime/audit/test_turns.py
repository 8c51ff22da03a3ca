"""Cases that share a key are decided one after another."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

import own_decisions
from own_decisions import at_once, payments
from playbook_runtime import AuditError, Runner, open_audit

ANN = {"customer": "ann"}
FIVE_OF_FIFTY = {("APPROVE", "auto"): 5, ("DECLINE", "auto"): 45}
NO_TURN = {"error": "timed out waiting for other cases with the same key"}


@pytest.fixture
def replica(tmp_path):
    """Starts a process, which decides its cases at once when it is sent a line."""
    with ExitStack() as stack:

        def start(bundle, location, cases):
            bundle.save(tmp_path / "bundle.json")
            program = [sys.executable, own_decisions.__file__, tmp_path / "bundle.json"]
            pipes = dict.fromkeys(["stdin", "stdout"], subprocess.PIPE)
            process = subprocess.Popen([*program, location, json.dumps(cases)], text=True, **pipes)
            stack.enter_context(process)
            stack.callback(process.kill)
            assert process.stdout.readline() == "ready\n"
            return process

        yield start


def go(*processes):
    for process in processes:
        print(file=process.stdin, flush=True)


def results_of(*processes):
    go(*processes)
    return Counter(tuple(x) for each in processes for x in json.loads(each.stdout.readline()))


@contextmanager
def holding(store, inputs):
    """Keeps a case in its call to a model while the block runs."""
    asked, may_answer = threading.Event(), threading.Event()

    class Slow:
        def complete(self, request):
            asked.set()
            may_answer.wait(30)
            raise ValueError

    runner = Runner(payments(unmatched="ask"), model=Slow(), audit=store)
    with ThreadPoolExecutor() as pool:
        running = pool.submit(runner.run, inputs)
        try:
            assert asked.wait(30)
            yield running
        finally:
            may_answer.set()


def test_five_of_fifty_threads_pass(location):
    with open_audit(location, timeout=60) as store:
        assert Counter(at_once(Runner(payments(), audit=store), [ANN] * 50)) == FIVE_OF_FIFTY


@pytest.mark.slow
def test_five_of_fifty_pass_on_two_replicas(location, replica):
    assert results_of(*[replica(payments(), location, [ANN] * 25) for _ in "ab"]) == FIVE_OF_FIFTY


@pytest.mark.slow
def test_a_pooler_with_one_connection_is_enough(postgres_server, pooler, replica):
    location = pooler.start(postgres_server.create_database(), size=1)
    cases = [ANN] * 25 + [{"customer": f"c{number}"} for number in range(5)]
    found = results_of(*[replica(payments(), location, cases) for _ in "ab"])
    assert found == {("APPROVE", "auto"): 15, ("DECLINE", "auto"): 45}


@pytest.mark.slow
def test_keys_that_cross_are_exact_and_do_not_deadlock(location, replica):
    history = "{earlier: {of: decisions, same: {shop: customer}, within: 1h}}"
    bundle = payments(history=history, condition="count(earlier) >= 1")
    pairs = [(f"a{number}", f"b{number}") for number in range(15)]
    there = replica(bundle, location, [{"customer": a, "shop": b} for a, b in pairs])
    back = replica(bundle, location, [{"customer": b, "shop": a} for a, b in pairs])
    assert results_of(there, back) == {("APPROVE", "auto"): 15, ("DECLINE", "auto"): 15}


def test_only_the_same_key_waits_and_a_long_wait_is_not_skipped(location):
    with open_audit(location) as store, open_audit(location) as another:
        runners = [Runner(payments(on_failure="skip"), audit=each) for each in (store, another)]
        with holding(store, ANN):
            for runner in runners:
                assert runner.run({"customer": "bob"}).route == "auto"
                late = runner.run(ANN, timeout=0.05)
                assert (late.route, late.evidence["earlier"]) == ("review", NO_TURN)
        assert len(runners[1].run(ANN).evidence["earlier"]) == 3


@pytest.mark.slow
def test_a_killed_holder_frees_its_key(location, replica):
    holder = replica(payments(unmatched="ask"), location, [ANN])
    go(holder)
    assert holder.stdout.readline() == "asked\n"
    with open_audit(location) as store:
        runner = Runner(payments(), audit=store)
        assert runner.run({"customer": "bob"}).route == "auto"
        assert runner.run(ANN, timeout=0.05).evidence["earlier"] == NO_TURN
        holder.kill()
        assert [row["route"] for row in runner.run(ANN).evidence["earlier"]] == ["review"]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_waits_for_a_turn_that_its_parent_held_at_the_fork(location):
    with open_audit(location) as store:
        runner = Runner(payments(), audit=store)
        with holding(store, ANN):
            if not (child := os.fork()):
                count = 99
                try:
                    count = len(runner.run(ANN).evidence["earlier"][:])
                finally:
                    os._exit(count)
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 1


def test_a_holder_that_lost_its_lock_stores_nothing(postgres_server, connect):
    location = postgres_server.create_database()
    with open_audit(location) as store:
        with holding(store, ANN) as running, connect(location) as connection:
            connection.execute(
                "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
                "WHERE datname = current_database() AND state = 'idle in transaction'"
            )
        assert isinstance(running.exception(), AuditError)
        assert Runner(payments(), audit=store).run(ANN).evidence["earlier"] == []


def test_a_role_that_only_appends_and_has_few_connections(postgres_server, connect):
    owner = postgres_server.create_database()
    open_audit(owner).close()
    with connect(owner) as connection:
        connection.execute(
            "CREATE ROLE appender LOGIN PASSWORD 'x' CONNECTION LIMIT 3;"
            "GRANT SELECT, INSERT ON ALL TABLES IN SCHEMA public TO appender"
        )
        with open_audit(f"postgresql://appender:x@{owner.rpartition('@')[2]}") as store:
            cases = [{"customer": f"c{number % 6}"} for number in range(36)]
            found = Counter(at_once(Runner(payments(), audit=store), cases))
            assert found == {("APPROVE", "auto"): 30, ("DECLINE", "auto"): 6}
            connection.execute("REVOKE INSERT ON playbook_audit_keys FROM appender")
            with pytest.raises(AuditError, match="this role cannot use its index"):
                Runner(payments(), audit=store)
