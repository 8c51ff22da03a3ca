"""Runs the application until a signal stops it."""

import logging
import math
import queue
import signal
import socket
import threading
from collections.abc import Callable, Iterator

import uvicorn
from starlette.types import ASGIApp

from playbookc.operate.service.bodies import BODY_SECONDS
from playbookc.operate.service.loading import Configuration, Options, read_again
from playbookc.operate.service.service import Service, log_warning
from playbookc.operate.service.telemetry import Tracing, sending_spans


def serve(
    options: Options,
    listener: socket.socket,
    first: Configuration,
    later: Iterator[Configuration],
    warn: Callable[[str], None],
    ready: Callable[[], None],
) -> None:
    """Serve `first`, and then each of `later`. Finish when they end, or on SIGTERM or Ctrl-C."""
    with sending_spans(warn) as spans, Service(options, first) as service:
        service.start(warn)
        server = uvicorn.Server(_config(Tracing(service, spans), options))
        logging.basicConfig(handlers=[service.log], force=True)
        logging.getLogger("playbookc").setLevel(logging.INFO)

        def stop(*_: object) -> None:
            server.should_exit = True

        def reload_on_request() -> None:
            for configuration in later:
                with reloading:
                    if not server.should_exit:
                        service.reload(configuration)
            stop()

        reloading = threading.Lock()
        threading.Thread(target=reload_on_request, name="playbook-reload", daemon=True).start()
        # Uvicorn raises the signal again at its end, which would kill us with the stores open.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, stop)
        ready()
        server.run([listener])
        # A reload that is under way gets time to end before the stores close.
        if reloading.acquire(timeout=BODY_SECONDS):
            reloading.release()


def _config(app: ASGIApp, options: Options) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        # Longer than the usual minute of a load balancer, which must be the one to hang up.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=math.ceil(BODY_SECONDS + options.timeout) + 1,
    )


def read_on_hangup(options: Options, hangups: "queue.SimpleQueue[int]") -> Iterator[Configuration]:
    """Read the files again at each hang-up. Several at once need only one reading."""
    while hangups.get():
        if hangups.empty():
            yield read_again(options, log_warning)
