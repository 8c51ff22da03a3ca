"""Tells the open tabs that something has changed."""

import traceback
from collections.abc import Callable


class Signal:
    """Each watcher is called at every change, until it answers that it has gone."""

    def __init__(self) -> None:
        self._watchers: list[Callable[[], bool]] = []

    def add(self, watcher: Callable[[], bool]) -> None:
        """Add a watcher, which returns whether it is still there."""
        self._watchers.append(watcher)

    def send(self) -> None:
        """Call the watchers. They may add others, which wait for the next change."""
        gone = {each for each in list(self._watchers) if not _call(each)}
        self._watchers = [each for each in self._watchers if each not in gone]


def _call(watcher: Callable[[], bool]) -> bool:
    try:
        return watcher()
    except Exception:  # a fault in one part must not leave the others showing what is out of date
        traceback.print_exc()
        return True
