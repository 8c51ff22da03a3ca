"""Serves the workbench on loopback, until Ctrl-C."""

import asyncio
import signal
import socket
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI
from nicegui import app as nicegui_app
from nicegui import ui

from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.frame import show_workbench
from playbookc.author.workbench.guard import Guard
from playbookc.author.workbench.own_folder import own_folder
from playbookc.reports.pages.rendering import common_style

_ICON = (
    '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 32 32"><rect width="32" height="32" '
    'rx="7" fill="#2b5fa8"/><path d="M9 17l5 5 9-11" fill="none" stroke="#fff" stroke-width="3.5"/>'
    "</svg>"
)


def serve(
    root: Path, first: Path | None, listener: socket.socket, ready: Callable[[str, str], None]
) -> None:
    """Serve the project in `root`, at the playbook `first`.

    `ready` is given the URL, and another that signs in only once.
    """
    notices: list[str] = []
    with own_folder(root, notices.append) as (own, scratch):
        tempfile.tempdir = scratch  # not in the environment, which a browser would inherit
        bench = Bench(root, own, first)
        bench.files.notices += notices

        @asynccontextmanager
        async def lifespan(_: FastAPI) -> AsyncIterator[None]:
            watching = asyncio.create_task(bench.watch_disk())
            ready(guard.url, guard.url_for_once())
            yield
            await bench.close()
            await watching

        app = FastAPI(lifespan=lifespan, openapi_url=None)
        guard = Guard(app, listener.getsockname()[1])
        _style()
        ui.run_with(
            app,
            root=lambda: show_workbench(bench),
            mount_path=guard.prefix,
            title="playbookc",
            favicon=_ICON,
            dark=None,  # as the reader's system is set, like the pages
            language="en-US",
            tailwind=False,
            binding_refresh_interval=None,
            reconnect_timeout=30,
            gzip_middleware_factory=None,
            show_welcome_message=False,
        )
        config = uvicorn.Config(
            guard,
            log_level="warning",
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=2,
        )
        server = uvicorn.Server(config)
        # Uvicorn sends a signal on once it has stopped, which would end us before we had tidied.
        for each in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(each, server.handle_exit)
        server.run([listener])


def _style() -> None:
    sheets = sorted(Path(__file__).parent.glob("*.css")) + sorted(
        Path(__file__).parent.glob("screens/*.css")
    )
    ui.add_css("".join([common_style(), *(x.read_text("ascii") for x in sheets)]), shared=True)
    script = Path(__file__).with_name("frame.js").read_text("ascii")
    ui.add_head_html(f"<script>{script}</script>", shared=True)
    for field in (ui.input, ui.textarea, ui.number, ui.select):
        field.default_props("outlined dense")
    nicegui_app.colors(primary="var(--accent)", negative="#a92e26", positive="#1c6b45")
