"""Holds cases for the pages. A page is shown even if its hold cannot be written."""

import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

from playbook_runtime import AuditError, workers
from playbook_runtime.errors import describe_exception, visible
from playbookc.operate.trail.backlog import Place
from playbookc.operate.trail.holds import Hold, Reviewer
from playbookc.operate.trail.inbox import Inbox

_T = TypeVar("_T")
_LONGEST_WAIT = 5.0  # seconds
_STRETCH = 64
_log = logging.getLogger(__name__)


class Claim(NamedTuple):
    """Who has a case, if anyone does, as the reviewer who opened it is told."""

    hold: Hold | None
    is_mine: bool
    has_failed: bool


class _NotWrittenError(Exception):
    """The store refused a hold, or has not taken it yet."""


class Holding:
    """An inbox whose writes are waited for only so long that a request keeps its deadline."""

    def __init__(self, inbox: Inbox, timeout: float, max_concurrent: int) -> None:
        self.inbox = inbox
        self._wait = min(_LONGEST_WAIT, timeout / 3)
        self._limit = workers.Limit(max_concurrent)

    def claim(self, sequence: int, reviewer: Reviewer, take: bool) -> Claim:
        """Hold a case if it is free, or with `take` false, only say who has it."""
        self.inbox.catch_up()
        if (place := self.inbox.backlog.place_of(sequence)) is None:
            return Claim(None, is_mine=False, has_failed=False)
        hold, has_failed = self.inbox.hold_on(place), False
        if take:
            try:
                hold = self._written(lambda: self.inbox.take(sequence, reviewer))
            except _NotWrittenError:
                has_failed = True
        return Claim(hold, hold is not None and hold.reviewer.id == reviewer.id, has_failed)

    def next_cases(
        self, reviewer: Reviewer, playbook: str | None, skipped: int | None
    ) -> Iterator[int]:
        """Yield the next case, held. If that cannot be done, yield all that seem free, in order."""

        def take() -> int | None:
            if skipped is not None:
                self.inbox.give_up(reviewer, skipped)
            return self.inbox.take_next(reviewer, playbook)

        self.inbox.catch_up()  # the first one may be long, which is no fault of a hold
        try:
            if (taken := self._written(take)) is not None:
                yield taken
        except _NotWrittenError:
            # Nothing remembers a skip then, so the way on is down the queue.
            after = None if skipped is None else self.inbox.backlog.place_of(skipped)
            for place in self._places(playbook):
                if (after is None or place > after) and self.inbox.is_for(place, reviewer):
                    yield place.sequence

    def free(self, reviewer: Reviewer) -> None:
        """Leave all of a reviewer's cases to the others. At worst, the holds lapse."""
        with suppress(_NotWrittenError):
            self._written(lambda: self.inbox.give_up(reviewer))

    def _places(self, playbook: str | None) -> Iterator[Place]:
        start, count = 0, _STRETCH
        while places := self.inbox.backlog.places(playbook, start, count):
            yield from places
            start, count = start + count, 2 * count

    def _written(self, write: Callable[[], _T]) -> _T:
        try:
            return self._limit.start(write).result(self._wait)
        except TimeoutError:
            problem = f"the audit store stayed locked or busy for {self._wait:.3g} s"
        except (AuditError, workers.BusyError) as error:
            problem = visible(describe_exception(error))
        _log.warning("a reviewer's hold was not written: %s", problem)
        raise _NotWrittenError
