"""`serve --workers`, as real processes."""

import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx
import pytest

from commands import DATA, ROOT, as_json, copy_playbooks, edit

HASHES = "known_hash_match.playbook.yaml"
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not Path("/proc/self/task").exists(), reason="it reads /proc"),
]


def workers(server):
    pid = server.process.pid
    return [*map(int, Path(f"/proc/{pid}/task/{pid}/children").read_text().split())]


def from_each(server, ask):
    """Ask each worker in turn, by stopping the other."""
    answers = []
    for other in workers(server):
        os.kill(other, signal.SIGSTOP)
        try:
            with type(server)(server.process, server.url, server.log) as fresh:
                answers.append(ask(fresh))
        finally:
            os.kill(other, signal.SIGCONT)
    return answers


def total(server, name):
    lines = re.findall(rf"(?m)^playbookc_{name}(?:{{.*}})? (\S+)$", server.get("/metrics").text)
    return sum(map(float, lines))


def version(client):
    return client.run().json()["playbook_version"]


def test_workers_share_counts_reloads_and_the_trail(start, tmp_path):
    folder, audit = copy_playbooks(tmp_path), tmp_path / "audit.db"
    server = start("--workers", 2, "--audit", audit, path=folder / HASHES)
    assert from_each(server, version) == ["1.0.0"] * 2
    assert from_each(server, lambda client: total(client, "cases_total")) == [2, 2]

    edit(folder / HASHES, "1.0.0", "1.1.0")
    with ThreadPoolExecutor(4) as pool:
        during = [pool.submit(server.run) for _ in range(40)]
        server.process.send_signal(signal.SIGHUP)
    assert {each.result().status_code for each in during} == {200}
    server.logged("reloaded: known_hash_match 1.1.0", 2)
    assert from_each(server, version) == ["1.1.0"] * 2
    assert (total(server, "playbook_info"), total(server, "in_flight")) == (1, 0)

    # A new worker serves what the others do, and not what is on disk. No count is lost.
    edit(folder / HASHES, "labels:", "lables:")
    server.process.send_signal(signal.SIGHUP)
    server.logged("not reloaded", 2)
    os.kill(dead := workers(server)[0], signal.SIGKILL)
    server.logged("starting another")
    while len(workers(server)) < 2 or dead in workers(server):
        time.sleep(0.02)
    assert from_each(server, version) == ["1.1.0"] * 2
    assert from_each(server, lambda client: total(client, "cases_total")) == [46, 46]
    assert from_each(server, lambda client: total(client, "reload_failed")) == [1, 1]

    server.process.terminate()
    assert server.process.wait(30) == 0
    assert as_json("audit", "verify", "--audit", audit)["records"] == 46


def test_workers_do_not_outlive_a_killed_service(start):
    server = start("--workers", 2, path=ROOT / "playbooks" / HASHES)
    server.process.kill()
    deadline = time.monotonic() + 30
    with pytest.raises(httpx.ConnectError):
        while time.monotonic() < deadline:
            with suppress(httpx.ReadError, httpx.RemoteProtocolError):
                httpx.get(f"{server.url}/health", trust_env=False)


def test_a_fault_at_the_start_is_said_once(tmp_path):
    command = [
        sys.executable,
        "-m",
        "playbookc",
        "serve",
        ROOT / "playbooks" / HASHES,
        "--db",
        DATA,
    ]
    command += ["--port=0", "--workers=3", "--audit", tmp_path / "no" / "audit.db"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (done.returncode, done.stdout, done.stderr.count("error: ")) == (2, "", 1)
