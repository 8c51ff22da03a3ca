"""Runs the application until a signal stops it."""

import logging
import math
import signal
import socket
from collections.abc import Callable

import uvicorn
from fastapi import FastAPI

from playbookc.service.bodies import BODY_SECONDS


def serve(app: FastAPI, listener: socket.socket, timeout: float, ready: Callable[[], None]) -> None:
    """Answer requests. On SIGTERM or Ctrl-C, finish those in flight and return."""
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    config = uvicorn.Config(
        app,
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        # Longer than the usual minute of a load balancer, which must be the one to hang up.
        timeout_keep_alive=75,
        timeout_graceful_shutdown=math.ceil(BODY_SECONDS + timeout) + 1,
    )
    server = uvicorn.Server(config)

    def stop(*_: object) -> None:
        server.should_exit = True

    # Uvicorn raises the signal again when it is done, which would kill us with the stores open.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, stop)
    ready()
    server.run([listener])
