"""What the stores of local files share: they notice when the files change."""

import os
from abc import abstractmethod
from pathlib import Path
from time import monotonic
from typing import Any, NamedTuple, Protocol

from playbook_runtime import forks
from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.databases.store import Connection, SqlStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.files import StrPath
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.results import timed_out


class Stamp(NamedTuple):
    """What `stat` says about a file, which differs once the file is written to or replaced."""

    identity: tuple[int, int]  # the device and the inode
    size: int
    modified_ns: int
    changed_ns: int  # `cp -p` and rsync put back the other time, but cannot set this one


class RetryError(EvidenceError):
    """The query may succeed if it is run again."""


class ChangedError(RetryError):
    """The file changed under a query."""

    def __init__(self) -> None:
        super().__init__("the database file changed while it was being read")


class LocalConnection(Connection, Protocol):
    """A connection to one version of the files. It raises TimeoutError when time is up."""

    version: object


class LocalStore(SqlStore):
    """Runs each query in this process, on the files as they are when it starts."""

    inline = True

    def __init__(self, path: StrPath, driver: Driver, options: Options) -> None:
        super().__init__(os.fspath(path), driver, options)
        self.path = Path(path).absolute()  # not resolved, since a link may be pointed elsewhere

    @abstractmethod
    def _version(self, deadline: float) -> Any:
        """Return a value that stands for the files as they are now, or raise EvidenceError."""

    @abstractmethod
    def connect(self, version: Any) -> LocalConnection:
        """Open a connection to that version, or raise EvidenceError."""

    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        deadline = monotonic() + timeout
        while True:
            try:
                self._require_open()
                version = self._version(deadline)
                with forks.database_call:
                    while (
                        connection := self._take()
                    ) is not None and connection.version != version:
                        connection.close()
                    connection = connection or self.connect(version)
                    return self._use(connection, text, values, deadline - monotonic(), limit)
            except TimeoutError:
                raise timed_out(timeout) from None
            except RetryError as error:
                if isinstance(error, ChangedError) and not self.options.follows_changes:
                    raise
                if monotonic() >= deadline:
                    raise EvidenceError(f"{timed_out(timeout)}: {error}") from None
            except OSError as error:
                raise self._unreadable(error) from None

    def _unreadable(self, error: OSError) -> EvidenceError:
        return EvidenceError(f"cannot read `{self.name}`: {str(error.strerror).lower()}")

    def _close_idle(self) -> None:
        with forks.database_call:
            super()._close_idle()


def stamp_of(path: StrPath) -> Stamp:
    """Return a file's stamp, following links, or raise OSError."""
    found = os.stat(path)
    return Stamp((found.st_dev, found.st_ino), found.st_size, found.st_mtime_ns, found.st_ctime_ns)


def require_not_overwritten(path: StrPath, before: Stamp) -> None:
    """Raise ChangedError if an open file was written to, so a query may have mixed two versions."""
    try:
        after = stamp_of(path)
    except FileNotFoundError:
        return  # a file that is deleted, like one that is replaced, stays whole while it is open
    if after != before and after.identity == before.identity:
        raise ChangedError
