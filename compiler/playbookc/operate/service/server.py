"""Runs the application until a signal stops it."""

import logging
import math
import queue
import signal
import socket
import threading
from collections.abc import Callable, Iterator

import uvicorn

from playbookc.operate.service.bodies import BODY_SECONDS
from playbookc.operate.service.loading import Load, Options, load_again
from playbookc.operate.service.reloading import Service, log_warning
from playbookc.operate.service.telemetry import Tracing


def serve(
    service: Service,
    listener: socket.socket,
    options: Options,
    loads: Iterator[Load],
    spans: bool,
    ready: Callable[[], None],
) -> None:
    """Answer requests, and serve each load. On SIGTERM or Ctrl-C, or when those end, finish."""
    logging.basicConfig(handlers=[service.log], force=True)
    logging.getLogger("playbookc").setLevel(logging.INFO)
    config = uvicorn.Config(
        Tracing(service, spans),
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
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    def reload_on_request() -> None:
        for load in loads:
            with reloading:
                if not server.should_exit:
                    service.reload(load)
        stop()

    reloading = threading.Lock()
    reloader = threading.Thread(target=reload_on_request, name="playbook-reload", daemon=True)
    reloader.start()
    # Uvicorn raises the signal again when it is done, which would kill us with the stores open.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    ready()
    server.run([listener])
    if reloading.acquire(timeout=BODY_SECONDS):
        reloading.release()


def loads_on_hangup(options: Options, hangups: "queue.SimpleQueue[int]") -> Iterator[Load]:
    """Read the files again at each hang-up. Several at once need only one reading."""
    while hangups.get():
        if hangups.empty():
            yield load_again(options, log_warning)
