"""What the subcommands print in common."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from datetime import timedelta
from threading import Event, Thread
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

import click

from playbook_compiler import Diagnostic
from playbook_runtime.errors import visible
from playbookc.actions.listener import Listener
from playbookc.reports.terminal.diagnostics import render_diagnostic

if TYPE_CHECKING:
    from rich.progress import Progress

_T = TypeVar("_T")
_Report = TypeVar("_Report", bound=Mapping[str, Any])
_MOST_SHOWN = 200
QUIET_SECONDS = 10.0  # before a log has its first line of progress, and between two
_REPEAT_SECONDS = 60.0  # between two lines about one step


def show_diagnostics(diagnostics: list[Diagnostic], err: bool = False) -> None:
    """Print diagnostics with their source lines."""
    if (hidden := len(diagnostics) - _MOST_SHOWN) > 0:
        diagnostics = sorted(diagnostics, key=lambda each: each.severity != "error")
    for diagnostic in diagnostics[:_MOST_SHOWN]:
        click.echo(render_diagnostic(diagnostic), err=err)
    if hidden > 0:
        click.echo(f"{hidden:,} more are not shown; `check --format json` lists them all", err=err)


def show_json(data: Any, one_line: bool = False) -> None:
    """Print JSON, in ASCII so that no terminal or pipe can garble it."""
    click.echo(json.dumps(data, indent=None if one_line else 2, allow_nan=False))


def warn(message: str) -> None:
    """Print a remark that is not part of the command's result."""
    click.echo(f"{click.style('warning', fg='yellow', bold=True)}: {visible(message)}", err=True)


def show_error(message: str) -> None:
    """Print a fault that does not end the command by itself."""
    click.echo(f"{click.style('error', fg='red', bold=True)}: {visible(message)}", err=True)


def show_summary(summary: _Report, output: str, render: Callable[[_Report], str]) -> None:
    """Print a summary's warnings, and then the summary as JSON or as text."""
    for warning in summary["warnings"]:
        warn(warning)
    if output == "json":
        show_json(summary)
    else:
        click.echo(render(summary))


class Terminal(ExitStack, Listener):
    """Shows warnings, and until it is closed, progress: a bar, or in a log a line now and then."""

    def __init__(self) -> None:
        super().__init__()
        self._is_log = not sys.stderr.isatty()
        self._bar: Progress | None = None
        self._state: tuple[str, int, int | None] | None = None

    def warn(self, message: str) -> None:
        warn(message)

    def step(self, name: str, done: int = 0, total: int | None = None) -> None:
        before, self._state = self._state, (name, done, total)
        if self._is_log:
            if before is None:
                self._start_logging()
            return
        bar = self._bar = self._bar or self.enter_context(_progress_bar())
        if before is None or name != before[0]:
            for task in bar.task_ids:
                bar.remove_task(task)
            bar.add_task(visible(name), total=total)
        bar.update(bar.task_ids[0], completed=done, total=total)

    def track(
        self, items: Iterable[_T], name: str, total: Callable[[], int | None]
    ) -> Iterator[_T]:
        count = None if self._is_log else total()
        self.step(name, 0, count)
        for done, item in enumerate(items, 1):
            yield item
            self.step(name, done, count)

    def _start_logging(self) -> None:
        # On a thread, because one statement may run for minutes with no step in between.
        is_closed, started = Event(), monotonic()

        def log() -> None:
            shown, shown_at = None, started
            while not is_closed.wait(QUIET_SECONDS):
                assert self._state is not None
                name, done, total = self._state
                if name != shown or monotonic() - shown_at >= _REPEAT_SECONDS:
                    shown, shown_at = name, monotonic()
                    part = f", {done:,} of {total:,}" if total else f", {done:,}" if done else ""
                    elapsed = timedelta(seconds=int(shown_at - started))
                    with suppress(OSError):  # the work goes on, though nobody reads the log
                        click.echo(f"progress: {visible(name)}{part} ({elapsed})", err=True)

        thread = Thread(target=log, daemon=True)
        thread.start()
        self.callback(thread.join)
        self.callback(is_closed.set)


def _progress_bar() -> "Progress":
    from rich import progress
    from rich.console import Console

    return progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
        progress.TimeRemainingColumn(),
        console=Console(stderr=True, soft_wrap=True),
        transient=True,
        # Results on the same terminal must be printed above the bar; any others are left alone.
        redirect_stdout=sys.stdout.isatty(),
    )
