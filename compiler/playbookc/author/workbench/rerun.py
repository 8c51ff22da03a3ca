"""Work that is done again whenever the playbook changes."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.first_error import address_of_error
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, button, live, notice, progress, say, watch
from playbookc.author.worker import Work

_T = TypeVar("_T")


@dataclass(eq=False)
class _Outcome(Generic[_T]):
    stamp: object
    result: _T | None
    problem: str | None
    warnings: list[str]


@dataclass
class Rerun(Generic[_T]):
    """Draws what `work` gives, only ever for the playbook and for `asked` as they stand.

    While `asked` gives None, there is nothing to do.
    """

    tab: Tab
    job: Job[_T]
    work: Callable[[], Work[_T]]
    asked: Callable[[], object]
    draw: Callable[[_T], None]
    _outcome: _Outcome[_T] | None = None  # kept here, as another tab may give the job other work

    def show(self, *signals: Signal) -> None:
        """Begin. `signals` say that `asked` may have changed."""
        job, changes = self.job, (self.tab.bench.changed, *signals)
        self._keep_up()
        watch(self._keep_up, *changes)
        progress(job)
        live(self._draw, job.progressed, job.ended, *changes, key=self._state)

    def _wanted(self) -> object:
        return self.tab.stamp, self.asked()

    def _is_under_way(self) -> bool:
        return self.job.is_running and self.job.wanted == self._wanted()

    def _current(self) -> _Outcome[_T] | None:
        job, wanted = self.job, self._wanted()
        if self._outcome is None or self._outcome.stamp != wanted:
            is_done = job.stamp == wanted
            self._outcome = (
                _Outcome(wanted, job.result, job.problem, job.warnings) if is_done else None
            )
        return self._outcome

    def _state(self) -> object:
        return self._wanted(), self._current() or self._is_under_way()

    def _keep_up(self) -> None:
        with suppress(PlaybookError):  # bad settings, which `live` meets too, and shows
            if not (self._current() or self._is_under_way()):
                self._start()

    def _start(self) -> None:
        if self.tab.stamp is not None and self.asked() is not None:
            self._outcome = self.job.stamp = None
            self.job.start(self.work(), self._wanted())

    def _draw(self) -> None:
        outcome = self._current()
        if self.tab.stamp is None:
            notice("the playbook has errors, so this cannot run")
            ui.link("Go to the error", address_of_error(self.tab))
        elif outcome and outcome.result is not None:
            for warning in outcome.warnings:
                notice(warning, "")
            self.draw(outcome.result)
        elif self.asked() is not None and (outcome or not self._is_under_way()):
            if outcome and outcome.problem:
                notice(outcome.problem, "bad")
            else:
                say("This was stopped.", "soft")
            with box("line"):
                button("Try again", self._start)
