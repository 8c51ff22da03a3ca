"""What the stores of database servers share: a bounded pool that recovers, and their URLs."""

import queue
import re
import threading
from abc import abstractmethod
from collections.abc import Callable, Collection
from functools import cached_property
from ipaddress import ip_address
from time import monotonic
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

from playbook_runtime import forks
from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.databases.store import Connection, SqlStore
from playbook_runtime.adapters.databases.vetting import Columns, Guard, require_zones
from playbook_runtime.errors import EvidenceError, UnreachableError, shorten
from playbook_runtime.plan import Facts
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbook_runtime.secrets import redact
from playbook_runtime.sql.results import one_line, timed_out

CONNECT_SECONDS = 5
GRACE = 1.0  # seconds that a server gets to report its own time-out
LONGEST = 86_400.0  # seconds; servers refuse or overflow on an endless time-out
_MOST_CONNECTIONS = 10
_LONGEST_WAIT = threading.TIMEOUT_MAX / 2  # a queue adds the clock to it
_TRUSTED_SECONDS = 10  # the least time before a column that passed its checks is read again
_QUICK = 0.001  # seconds
# How the system and the servers say that one is down. Any other cause may be a wrong setting.
_DOWN = re.compile(
    r"(?i)connection (refused|reset|aborted)|timed? ?out|unreachable|no route|temporary failure"
    r"|closed (it|the connection)|lost connection|the database system is|shutdown in progress"
    r"|too many (clients|connections)|slots are reserved|\b50[234]\b"
)
# From the kinds that a connection reports to those of `Stored`. `local` is a time with no zone.
_STORED_KINDS = {
    "text": "text", "integer": "integer", "boolean": "integer", "float": "fraction",
    "decimal": "fraction", "local": "local",
}  # fmt: skip


class StaleError(EvidenceError):
    """The connection dropped or is out of date, so a new one may succeed."""


class ServerStore(SqlStore):
    """Serves evidence over a bounded number of connections, and replaces any that drop.

    With a limit of 0, a connection's `run` reads nothing: its rows are each column's name and kind.
    """

    def __init__(self, url: str, driver: Driver, options: Options) -> None:
        super().__init__(redact(url), driver, options)
        self._typical_seconds = 2 * _QUICK
        self._idle.append(self.connect())

    @property
    def is_quick(self) -> bool:
        return self._typical_seconds < _QUICK

    def kinds(self, select: str) -> list[tuple[str, str]]:
        return [(name, _STORED_KINDS.get(kind, "other")) for name, kind in self._ask(select, 0)]

    def _vet(self, request: EvidenceRequest, facts: Facts, columns: Columns) -> list[Guard]:
        try:
            self.vet_names(facts, columns)
            return super()._vet(request, facts, columns)
        finally:
            columns.may_have_changed(least=_TRUSTED_SECONDS)  # a server does not say when it has

    def vet_names(self, facts: Facts, columns: Columns) -> None:
        """Make the checks that read no rows."""
        if self.options.time_zone is None and facts.columns and self._own_zone:
            require_zones(facts, columns, self._own_zone)

    @cached_property
    def _own_zone(self) -> str | None:
        return self._read_own_zone()

    @abstractmethod
    def _read_own_zone(self) -> str | None:
        """Return the zone that the server gives other clients, or None if that is UTC."""

    @abstractmethod
    def _new_connection(self) -> Connection:
        """Connect, or raise the library's error."""

    def _why_not_connected(self, error: Exception) -> str:
        return one_line(error)

    def _start_in_process(self) -> None:
        super()._start_in_process()
        # A semaphore would do, but it is written in Python, and slows a quick query.
        self._turns: queue.SimpleQueue[None] = queue.SimpleQueue()
        for _ in range(_MOST_CONNECTIONS):
            self._turns.put(None)

    def connect(self) -> Connection:
        return connected(self.name, self._new_connection, self._why_not_connected)

    def _idle_or_new(self) -> Connection:
        self._require_open()
        return self._take() or self.connect()

    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        try:
            self._turns.get(timeout=min(max(timeout, 0), _LONGEST_WAIT))
        except queue.Empty:
            raise EvidenceError(f"{timed_out(timeout)} waiting for a free connection") from None
        started = monotonic()
        try:
            try:
                return self._use(self._idle_or_new(), text, values, timeout, limit)
            except StaleError:
                self._close_idle()  # whatever spoilt one connection spoilt the others too
            return self._use(self._idle_or_new(), text, values, timeout, limit)
        finally:
            self._turns.put(None)
            self._typical_seconds += (monotonic() - started - self._typical_seconds) / 8


def connected(
    name: str, connect: Callable[[], Connection], explain: Callable[[Exception], str] = one_line
) -> Connection:
    """Return a new connection, or raise an EvidenceError that holds no password."""
    try:
        with forks.database_call:  # name look-up and TLS take process-wide locks
            return connect()
    except Exception as error:  # libraries share no base class
        cause = redact(explain(error))
    # Raised out here, because the library's error holds the connection and so its password.
    kind = UnreachableError if _DOWN.search(cause) else EvidenceError
    raise kind(f"cannot connect to `{name}`: {cause}")


class Address(NamedTuple):
    """The parts of a server's URL, with their percent signs decoded."""

    scheme: str
    user: str | None
    password: str | None
    host: str
    port: int | None
    path: list[str]
    options: dict[str, str]


def is_local(host: str) -> bool:
    """Say whether a host is this machine, so that nobody else can be on the way to it."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host.lower().rstrip(".") == "localhost"


def read_address(url: str, form: str, options: Collection[str]) -> Address:
    """Split a URL, or raise EvidenceError without its password. `form` is like `HOST:PORT/NAME`."""
    try:
        parts = urlsplit(url)
        port, path = parts.port, [unquote(part) for part in parts.path.split("/") if part]
        # What follows an unescaped `/`, `?` or `#` in a password would be taken for another part.
        is_clear = "@" not in parts.path + parts.query and "#" not in url
    except ValueError:
        is_clear = False
    if not is_clear or not parts.hostname or len(path) > form.count("/"):
        raise EvidenceError(
            f"`{redact(url)}` is not a valid URL; write {url.partition(':')[0].lower()}://"
            f"USER:PASSWORD@{form} and percent-encode any of `@ / ? # % &` in the password"
        )
    pairs = [pair.partition("=") for pair in parts.query.split("&") if pair]
    if unknown := [shorten(name) for name, _, _ in pairs if name not in options]:
        raise EvidenceError(
            f"`{redact(url)}` has the unknown option {unknown[0]}; use {', '.join(options)}"
        )
    user, password = (each and unquote(each) for each in (parts.username, parts.password))
    given = {name: unquote(value) for name, _, value in pairs}
    return Address(parts.scheme, user, password, parts.hostname, port, path, given)
