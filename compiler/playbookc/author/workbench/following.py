"""Keeps the matches of a playbook's rules up to date, for all the parts that show them."""

import asyncio
from collections.abc import Callable
from functools import partial
from pathlib import Path

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbookc.actions.matches import Question, data_files, find_matches
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box
from playbookc.measure.matches.outcomes import DECIDING
from playbookc.project.settings import Settings, load_settings
from playbookc.reports.matches import Listing, MatchReport

_IDLE_SECONDS = 900  # after which the cases are let go, with their memory and their connection
Want = Callable[[], Listing]  # gives the page of cases that a part of a screen is on


class Follower:
    """One job answers for every tab. `changed` is sent whenever there is something new to show."""

    def __init__(self, bench: Bench, path: Path) -> None:
        self._bench, self._path = bench, path
        self.job: Job[MatchReport] = bench.job("matches", path, stays=True)
        self.changed = Signal()
        self.settings: Settings | None = None  # None while they cannot be read
        self._parts: list[tuple[ui.element, Want | None, bool]] = []
        self._version: tuple[object, object] | None = None  # of the playbook, and of the data
        self._asked: object = None
        self._letting_go: asyncio.Task[None] | None = None
        bench.changed.add(self.refresh)
        self.job.ended.add(self._wait_to_let_go)
        self.job.ended.add(self._tell)

    @property
    def can_run(self) -> bool:
        """Whether the playbook has no errors, and the settings name some cases."""
        return self._version is not None

    @property
    def report(self) -> MatchReport | None:
        """The last answer, if it is of the playbook and the data as they stand."""
        last = self.job.result
        return last if last and self.can_run and last.version == self._version else None

    def follow(self, want: Want | None = None, *, samples: bool = False) -> None:
        """Answer for the part that is being drawn, for as long as it is on the screen."""
        self._parts.append((box(tag="template"), want, samples))
        self.refresh()

    def reload(self) -> None:
        """Read the cases and the evidence again, as when a database has changed or come back."""
        self._bench.reload_data()

    def resume(self) -> None:
        """Ask again after the work was cancelled."""
        self._asked = None
        self.refresh()

    def refresh(self) -> bool:
        """Ask again, if anything that the answer rests on has changed."""
        self._parts = [each for each in self._parts if not each[0].is_deleted]
        if not self._parts:
            return True
        before, (stamp, self._version) = self._version, self._as_it_stands()
        if self._version is None:
            self._asked = None
            return self._tell()
        listings = sorted({want() for _, want, _ in self._parts if want})
        samples = any(samples for *_, samples in self._parts)
        if (asked := (self._version, listings, samples)) != self._asked:
            self._asked, path, unsaved = asked, self._path, self._bench.files.unsaved
            reloads = self._bench.reloads
            question = Question(path, unsaved, listings, samples, reloads, self._version)
            has_new_data = before is not None and before[1] != self._version[1]
            if has_new_data:
                self.job.stamp = None  # which says nothing of the data
            # Typing waits for the work in hand, or the cases would never finish loading.
            is_futile = has_new_data or (before != self._version and self.job.doing == DECIDING)
            self.job.start(partial(find_matches, question), stamp, patient=not is_futile)
        return self._tell()

    def _as_it_stands(self) -> tuple[str | None, tuple[object, object] | None]:
        try:
            self.settings = settings = load_settings(self._path)
            stamp, checked = self._bench.stamp(self._path), self._bench.analysis(self._path).checked
        except (PlaybookError, OSError):
            self.settings = None
            return None, None
        if stamp is None or checked is None or not settings.cases:
            return None, None
        # The stamp leaves out the rules that are off, and definitions that nothing uses.
        texts = hash((self._bench.files.text(self._path), *checked.conditions.values()))
        return stamp, ((stamp, texts), (self._bench.reloads, data_files(settings)))

    def _wait_to_let_go(self) -> bool:
        async def let_go() -> None:
            await asyncio.sleep(_IDLE_SECONDS)
            if not self.job.is_running:
                await self.job.close()

        if self._letting_go:
            self._letting_go.cancel()
        self._letting_go = asyncio.create_task(let_go())
        return True

    def _tell(self) -> bool:
        self.changed.send()
        return True


def follower_of(tab: Tab) -> Follower:
    """Return the one that all tabs on this playbook share."""
    return tab.bench.kept("matches", tab.path, partial(Follower, tab.bench, tab.path))
