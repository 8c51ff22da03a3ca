"""Makes the threads of one process take turns by name."""

import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from time import monotonic

from playbook_runtime import forks


class NamedLocks(forks.PerProcess):
    """A lock for each name that is in use. Only its holder competes with other processes."""

    def _start_in_process(self) -> None:
        self._guard = threading.Lock()
        self._locks: dict[int, threading.Lock] = {}
        self._users = Counter[int]()

    @contextmanager
    def holding(self, names: Sequence[int], deadline: float) -> Iterator[bool]:
        """Yield whether all were had in time. They must be sorted, or two callers may deadlock."""
        forks.catch_up()
        with ExitStack() as held:
            yield all(held.enter_context(self._one(name, deadline)) for name in names)

    @contextmanager
    def _one(self, name: int, deadline: float) -> Iterator[bool]:
        guard, locks, users = self._guard, self._locks, self._users  # a fork replaces them
        with guard:
            lock = locks.setdefault(name, threading.Lock())
            users[name] += 1
        is_held = False
        try:
            is_held = lock.acquire(timeout=max(0, deadline - monotonic()))
            yield is_held
        finally:
            if is_held:
                lock.release()
            with guard:
                users[name] -= 1
                if not users[name]:
                    del locks[name], users[name]
