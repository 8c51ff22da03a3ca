"""No one gets in without the URL, and the workbench starts and stops cleanly."""

import asyncio
import re
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import httpx
import nicegui
import pytest
from click.testing import CliRunner

from payment_project import PLAYBOOK, make_project
from playbookc.author.workbench.frame import SCREENS
from playbookc.author.workbench.guard import Guard
from playbookc.cli import cli, workbench

pytestmark = pytest.mark.slow

SECRET = "what_is_outside"
SOCKET = "/_nicegui_ws/socket.io/?EIO=4&transport="
UPGRADE = {
    "Connection": "Upgrade",
    "Upgrade": "websocket",
    "Sec-WebSocket-Version": "13",
    "Sec-WebSocket-Key": "MDEyMzQ1Njc4OWFiY2RlZg==",
}
# Each with what a browser that has signed in is answered.
ROUTES = [
    *[("GET", f"/{name}", {}, 200) for name in SCREENS],
    ("GET", "/", {}, 200),
    ("GET", f"/_nicegui/{nicegui.__version__}/static/nicegui.js", {}, 200),
    ("GET", "/favicon.ico", {}, 200),
    ("POST", "/_nicegui/client/none/upload/1", {}, 404),
    ("GET", f"{SOCKET}polling", {}, 200),
    ("GET", f"{SOCKET}websocket", UPGRADE, 101),
]


@contextmanager
def running(folder):
    command = [sys.executable, "-m", "playbookc", "workbench", folder, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as process, httpx.Client(trust_env=False) as client:
        try:
            url = process.stdout.readline().split()[-1]
            port, token = urlsplit(url).port, url.partition("=")[2]
            answer = httpx.get(url, trust_env=False, timeout=60)
            prefix = answer.headers["location"].rstrip("/")
            cookie = {"Cookie": f"playbookc_workbench={token}"}

            def ask(path, headers=cookie, method="GET"):
                address = f"http://127.0.0.1:{port}{prefix}{path}"
                return client.request(method, address, headers=headers, timeout=60)

            yield SimpleNamespace(**locals())
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    outside = tmp_path_factory.mktemp("outside")
    (root := outside / "project").mkdir()
    make_project(root)
    (outside / "o.playbook.yaml").write_text(PLAYBOOK.replace("large", SECRET))
    (outside / "o.definitions.yaml").write_text(f"definitions: {{{SECRET}: true}}\n")
    (outside / "o.txt").write_text(SECRET)
    (root / ".env").write_text(SECRET)
    for name in ("o.playbook.yaml", "o.definitions.yaml", "o.txt"):
        (root / name).symlink_to(outside / name)
    named = "imports: [o.definitions.yaml, ../o.definitions.yaml]\nlists: {a: o.txt, b: ../o.txt}\n"
    (root / "pay.playbook.yaml").write_text(PLAYBOOK + named)
    with running(root) as server:
        yield server
        server.process.terminate()
        log = server.process.stdout.read()
        assert server.token not in log
        assert "Traceback" not in log


@pytest.mark.parametrize(("method", "path", "more", "status"), ROUTES)
def test_every_route_needs_the_token_and_its_own_host_and_origin(
    served, method, path, more, status
):
    own, cookie = f"127.0.0.1:{served.port}", served.cookie
    answer = served.ask(path, {**more, **cookie, "Origin": f"http://{own}"}, method)
    assert answer.status_code == status
    assert served.token not in answer.text + str(answer.headers)
    for headers in (
        {},
        {"Cookie": "playbookc_workbench="},
        {"Cookie": f"playbookc_workbench={served.token[:-1]}"},
        {**cookie, "Host": f"example.com:{served.port}"},
        {**cookie, "Host": f"127.0.0.1:{served.port + 1}"},
        {**cookie, "Origin": "http://example.com"},
        {**cookie, "Origin": f"http://127.0.0.1:{served.port + 1}"},
        {**cookie, "Origin": "null"},
    ):
        assert served.ask(path, {**more, **headers}, method).status_code in (401, 403), headers


def test_only_the_right_token_signs_in(served):
    for url in (served.url[:-1], served.url + "é", served.url.partition("?")[0]):
        answer = httpx.get(url, trust_env=False)
        assert answer.status_code == 401
        assert served.prefix not in answer.text + str(answer.headers)
    cookie = served.answer.headers["set-cookie"]
    assert "HttpOnly" in cookie
    assert f"Path={served.prefix};" in cookie


def test_the_address_that_starts_a_browser_signs_in_once():
    guard = Guard(None, 80)

    async def visit(url):
        async with httpx.AsyncClient(transport=httpx.ASGITransport(guard)) as client:
            return (await client.get(url, headers={"Host": "127.0.0.1:80"})).status_code

    urls = [guard.url_for_once()] * 2 + [guard.url] * 2
    assert [asyncio.run(visit(url)) for url in urls] == [303, 401, 303, 303]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_it_listens_on_loopback_only(served):
    tables = "".join(x.read_text() for x in Path("/proc/net").glob("tcp*"))
    assert re.findall(rf"(\w+):{served.port:04X} 0+:0000 0A", tables) == ["0100007F"]


def test_no_address_or_link_reaches_outside_the_project(served):
    assert "the first rule" in served.ask("/files?file=pay.playbook.yaml").text
    names = ["o.playbook.yaml", "o.txt", "o.definitions.yaml", ".env", "%00"]
    names += [f"{folder}/{name}" for folder in ("..", served.folder.parent) for name in names[:2]]
    paths = [f"/files?playbook={name}&file={name}" for name in names]
    for path in [*paths, "/rules?playbook=o.playbook.yaml", "/lists", "/fields", "/ship"]:
        answer = served.ask(path)
        assert answer.status_code == 200
        assert SECRET not in answer.text, path


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_it_quietly_and_leaves_nothing(tmp_path, ending):
    make_project(tmp_path)
    with running(tmp_path) as server:
        server.ask("/ship")  # which starts the workers
        server.ask("/favicon.ico")
        listing = ["pgrep", "-P", str(server.process.pid), "-f", "playbookc.author.worker"]
        workers = subprocess.run(listing, capture_output=True, text=True).stdout.split()
        assert workers
        server.process.send_signal(ending)
        assert (server.process.stdout.read(), server.process.wait()) == ("", 0)
    assert subprocess.run(["ps", "-p", ",".join(workers)], capture_output=True).returncode == 1
    assert {each.name for each in (tmp_path / ".playbookc").iterdir()} <= {".gitignore", "lock"}


def test_a_busy_port_and_a_missing_extra_are_explained(tmp_path, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as mine:
        port = str(mine.getsockname()[1])
        said = CliRunner().invoke(cli, ["workbench", str(tmp_path), "--port", port]).output
    assert "in use; choose another --port, or give none" in " ".join(said.split())
    monkeypatch.setattr(workbench, "find_spec", lambda _: None)
    assert "playbookc[workbench]" in CliRunner().invoke(cli, ["workbench", str(tmp_path)]).output


def test_no_other_command_loads_the_widgets():
    code = (
        "import importlib, pkgutil, sys\n"
        "from playbookc import cli\n"
        "from playbookc.operate import service\n"
        "for package in (cli, service):\n"
        "    for each in pkgutil.iter_modules(package.__path__):\n"
        "        importlib.import_module(f'{package.__name__}.{each.name}')\n"
        "import playbookc.author.worker, playbookc.actions.review\n"
        "sys.exit('nicegui' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
