"""`playbookc serve`"""

import math
import os
import queue
import signal
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from playbook_runtime.adapters.queues import DEFAULT_JOB_TIMEOUT, DEFAULT_MAX_CONCURRENT
from playbook_runtime.errors import PlaybookError
from playbookc.cli import options
from playbookc.cli.output import warn
from playbookc.operate.service.address import (
    TOKEN_VARIABLE,
    listen,
    require_loopback,
    take_token,
    url_of,
)
from playbookc.operate.service.loading import Options, read_at_start
from playbookc.project.services import Flags, Services

_EXTRA = ("fastapi", "prometheus_client", "uvicorn")


@click.command("serve")
@click.argument("paths", metavar="[PATH]...", nargs=-1, type=options.PATH)
@options.shared(model=True, audit=True)
@click.option(
    "--shadow", "candidates", metavar="PATH", multiple=True, type=options.PATH,
    help="Also run this candidate on live cases, and only compare. It may be repeated.",
)  # fmt: skip
@click.option(
    "--host", metavar="ADDRESS", default="127.0.0.1", show_default=True,
    help="Any address but loopback needs PLAYBOOKC_TOKEN or a named token.",
)  # fmt: skip
@click.option(
    "--port", metavar="N", type=click.IntRange(0, 65535), default=8080, show_default=True,
    help="0 picks a free one.",
)  # fmt: skip
@click.option(
    "--max-concurrent", metavar="N", type=click.IntRange(1, 256), default=DEFAULT_MAX_CONCURRENT,
    show_default=True, help="Requests at a time in each worker; more get 503.",
)  # fmt: skip
@click.option(
    "--timeout", metavar="SECONDS", type=click.FloatRange(0, 86_400, min_open=True),
    default=DEFAULT_JOB_TIMEOUT, show_default=True, help="The deadline of one run.",
)  # fmt: skip
@click.option(
    "--workers", metavar="N", type=click.IntRange(1, 64), default=1, show_default=True,
    help="Processes that share the port. Each uses about one core.",
)  # fmt: skip
def command(
    paths: tuple[Path, ...],
    flags: Flags,
    candidates: tuple[Path, ...],
    host: str,
    port: int,
    max_concurrent: int,
    timeout: float,
    workers: int,
) -> None:
    """Decide cases over HTTP. PATH is a file or folder of sources or bundles. SIGHUP reloads."""
    if math.isnan(timeout):
        raise click.BadParameter("it should be a number", param_hint="--timeout")
    if workers > 1 and not hasattr(os, "fork"):
        raise click.BadParameter("this system cannot fork; start replicas", param_hint="--workers")
    if not all(map(find_spec, _EXTRA)):
        raise PlaybookError(
            'the service needs the `serve` extra; in a clone, run `pip install ".[serve]"`'
        )
    # From the start, as a hang-up would otherwise end a service that is still loading.
    hangups: queue.SimpleQueue[int] = queue.SimpleQueue()
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda number, _: hangups.put(number))
    token, paths = take_token(), paths or (Path(),)
    services = Services(paths[0], flags)
    is_open = token is None and not services.settings.tokens
    if is_open:
        require_loopback(host)
    given = Options(paths, candidates, flags, timeout, max_concurrent, token)
    first = read_at_start(given, services, warn)
    with listen(host, port) as listener:
        if is_open:
            warn(
                "there is no token, so every program on this machine may decide and read cases, "
                f"and a proxy's requests are refused; set {TOKEN_VARIABLE}, or name tokens with "
                "`playbookc token`"
            )
        announce = partial(click.echo, f"Listening on {url_of(listener)}")
        if workers == 1:
            from playbookc.operate.service.server import read_on_hangup, serve

            serve(given, listener, first, read_on_hangup(given, hangups), warn, announce)
        else:
            from playbookc.operate.service.processes import Workers

            Workers(given, listener, first, warn).run(workers, hangups, announce)
