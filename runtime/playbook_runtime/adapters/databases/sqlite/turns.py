"""Makes the processes that share a SQLite audit store take turns by name.

SQLite has one lock for a whole database. So each name stands for two bytes of an empty file beside
it, which the system locks for a process, frees when that ends, and does not pass on to a child.
"""

import fcntl
import os
import random
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from time import monotonic, sleep

from playbook_runtime.adapters.databases.audit.locks import NamedLocks
from playbook_runtime.files import open_privately

_PLACES = 2**61


class FileLocks(NamedLocks):
    """The locks of one database. Get them from `locks_of`."""

    def __init__(self, database: Path) -> None:
        super().__init__()
        self._database = database

    def _start_in_process(self) -> None:
        super()._start_in_process()
        self._file = -1
        self._file_users = 0

    @contextmanager
    def holding(self, names: Sequence[int], deadline: float) -> Iterator[bool]:
        """Yield whether all were had in time, or raise OSError."""
        places = sorted({name % _PLACES * 2 for name in names})
        with super().holding(places, deadline) as is_first, ExitStack() as held:
            file = held.enter_context(self._opened())
            yield is_first and all(_queue(held, file, place, deadline) for place in places)

    @contextmanager
    def _opened(self) -> Iterator[int]:
        # Closing any descriptor of a file frees all of the process's locks on it, so one is shared.
        with self._guard:
            if not self._file_users:
                self._file = _open_beside(self._database)
            self._file_users += 1
        process = os.getpid()
        try:
            yield self._file
        finally:
            if process == os.getpid():
                with self._guard:
                    self._file_users -= 1
                    if not self._file_users:
                        os.close(self._file)


_BY_DATABASE: dict[Path, FileLocks] = {}


def locks_of(database: Path) -> FileLocks:
    """Return this process's one set of locks for a database, however often that is opened."""
    return _BY_DATABASE.get(database) or _BY_DATABASE.setdefault(database, FileLocks(database))


def _open_beside(database: Path) -> int:
    path = f"{database}-turns"
    with suppress(FileNotFoundError):
        return os.open(path, os.O_RDWR)
    like = database.stat()
    file = open_privately(path, os.O_RDWR | os.O_CREAT)
    # Whoever may write to the database needs this file too. Only root can give it away.
    for owner in (-1, like.st_uid):
        with suppress(PermissionError):
            os.fchmod(file, like.st_mode & 0o666)
            os.fchown(file, owner, like.st_gid)
    return file


def _queue(held: ExitStack, file: int, place: int, deadline: float) -> bool:
    # Whoever is next holds the first byte, so that a busy process cannot take turn after turn.
    with ExitStack() as next_in_line:
        return _lock(next_in_line, file, place, deadline) and _lock(held, file, place + 1, deadline)


def _lock(held: ExitStack, file: int, place: int, deadline: float) -> bool:
    # The system's own waiting has no time limit, and takes two threads' locks for a deadlock.
    while True:
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, place)
            held.callback(fcntl.lockf, file, fcntl.LOCK_UN, 1, place)
            return True
        if monotonic() >= deadline:
            return False
        sleep(random.uniform(0.0005, 0.002))
