"""Long work in another process: its progress, and each way in which it can end."""

import asyncio
import os
import signal
from functools import partial

import pytest

from playbookc.author.workbench.jobs import Job

pytestmark = pytest.mark.slow

WORK = """
import os, signal, sys, time
from playbook_runtime.errors import PlaybookError

def count(listener):
    listener.step("Counting", 1, 2)
    listener.warn("careful")
    print("a driver's noise")
    return os.getpid()

def wait(listener, deaf=False):
    if deaf:
        signal.signal(signal.SIGINT, signal.SIG_IGN)
    listener.step("Waiting")
    time.sleep(600)

def query(listener):
    import duckdb

    listener.step("Waiting")
    duckdb.execute("SELECT sum(hash(range)) FROM range(1000000000000)").fetchall()

def load(listener):
    sys.listener = listener
    import slow_module
    time.sleep(600)

def is_loaded(listener):
    return "slow_module" in sys.modules

def end(listener):
    listener.step("Ending")

def refuse(listener):
    raise PlaybookError("no cases")

def crash(listener):
    return 1 / 0
"""


@pytest.fixture
def work(tmp_path, monkeypatch):
    (tmp_path / "some_work.py").write_text(WORK)
    slow = "import sys, time; sys.listener.step('Waiting'); time.sleep(0.3)"
    (tmp_path / "slow_module.py").write_text(slow)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    import some_work

    return some_work


async def finish(job, work):
    job.start(work, work)
    await job.wait()
    assert (job.stamp, job.is_running) == (work, False)
    return job.result


async def begin(job, work):
    begun = asyncio.Event()
    job.progressed.add(lambda: job.doing != "Waiting" or begun.set())
    job.start(work, work)
    await asyncio.wait_for(begun.wait(), 60)


def test_one_process_outlasts_errors_and_cancels_and_is_replaced_if_killed(work, capfd):
    async def run():
        job, steps = Job(stays=True), []
        job.progressed.add(lambda: steps.append((job.doing, job.done, job.total)) or True)
        pid = await finish(job, work.count)
        assert ("Counting", 1, 2) in steps
        assert job.warnings == ["careful"]

        await begin(job, work.wait)
        job.cancel()
        await job.wait()
        assert (job.result, job.stamp, job.is_running) == (pid, work.count, False)

        await finish(job, work.refuse)
        assert job.problem == "no cases"
        await finish(job, work.crash)
        assert "ZeroDivisionError" in job.problem
        await finish(job, lambda _: "cannot be pickled")
        assert "a fault in playbookc" in job.problem
        assert await finish(job, work.count) == pid

        await begin(job, work.wait)
        os.kill(pid, signal.SIGKILL)
        await job.wait()
        assert "was killed" in job.problem
        new_pid = await finish(job, work.count)
        assert new_pid not in (pid, None)

        await begin(job, partial(work.wait, deaf=True))
        await job.close()
        await job.wait()
        with pytest.raises(ProcessLookupError):
            os.kill(new_pid, 0)

    asyncio.run(run())
    assert "noise" not in capfd.readouterr().out


def test_a_cancel_that_comes_late_does_not_end_the_next_work(work):
    async def run():
        job = Job(stays=True)
        pid = await finish(job, work.count)
        # Its reply follows its first step at once, so the request to stop finds it finished.
        job.progressed.add(lambda: job.doing != "Ending" or job.cancel())
        job.start(work.end, "late")
        await job.wait()
        assert job.stamp != "late"
        await begin(job, work.wait)
        assert await finish(job, work.count) == pid
        await job.close()

    asyncio.run(run())


def test_a_cancel_is_quiet_in_a_query_and_waits_for_an_import(work, capfd):
    async def run():
        job = Job(stays=True)
        await begin(job, work.query)
        await asyncio.sleep(0.1)
        await finish(job, work.count)
        await begin(job, work.load)
        assert await finish(job, work.is_loaded)
        await job.close()

    asyncio.run(run())
    assert "Traceback" not in capfd.readouterr().err
