"""Starts the real server, as its own process on loopback."""

import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from commands import DATA, NOW, ROOT


class Server(httpx.Client):
    """A client of one server, which also holds its process and its log."""

    def __init__(self, process, url, log):
        super().__init__(base_url=url, trust_env=False, timeout=60)
        self.process, self.url, self.log = process, url, log

    def run(self, upload="up_critical", **more):
        body = {"inputs": {"upload_id": upload}, "now": NOW, **more}
        return self.post("/v1/playbooks/known_hash_match/runs", json=body)

    def job(self, comment="c_subscribe", queue="reported_comments", **more):
        ids = {"org_id": "o1", "item_id": comment, "item_type_id": "comment"}
        body = {**ids, "item_data": {"comment_id": comment}, "now": NOW, **more}
        return self.post(f"/v1/queues/{queue}/jobs", json=body)

    def logged(self, text, times=1):
        """Wait until the log has this text, and return the log."""
        deadline = time.monotonic() + 60
        while (log := self.log.read_text()).count(text) < times:
            assert time.monotonic() < deadline, log
            time.sleep(0.02)
        return log

    def reload(self):
        """Send SIGHUP, and wait until that has worked or failed."""
        before = self.log.read_text().count(" reloaded")
        self.process.send_signal(signal.SIGHUP)
        return self.logged(" reloaded", before + 1)


@contextmanager
def running(folder, *options, path=ROOT / "playbooks", database=DATA, token="", env=None):
    command = [sys.executable, "-m", "playbookc", "serve", path, "--port", 0]
    command += ["--db", database] if database else []
    log = folder / "log"
    with (
        log.open("w") as errors,
        subprocess.Popen(
            [*map(str, command), *map(str, options)],
            stdout=subprocess.PIPE,
            stderr=errors,
            text=True,
            env=os.environ | {"PLAYBOOKC_TOKEN": token} | (env or {}),
        ) as process,
    ):
        try:
            line = process.stdout.readline()
            assert line.startswith("Listening on http://127.0.0.1:"), log.read_text()
            with Server(process, line.split()[-1], log) as server:
                yield server
        finally:
            process.kill()
    assert "Traceback" not in log.read_text()


@pytest.fixture
def start(tmp_path_factory):
    with ExitStack() as stack:
        yield lambda *options, **more: stack.enter_context(
            running(tmp_path_factory.mktemp("server"), *options, **more)
        )


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("server")
    with running(folder, "--audit", folder / "audit.db") as server:
        yield server
