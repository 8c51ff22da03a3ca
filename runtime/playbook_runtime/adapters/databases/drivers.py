"""The table of drivers, and the one place where a location is matched to one and opened."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NamedTuple

from playbook_runtime.adapters.databases import (
    clickhouse,
    duckdb,
    mysql,
    postgres,
    snowflake,
    sqlite,
)
from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.errors import AuditError, EvidenceError, describe_exception, visible
from playbook_runtime.files import StrPath
from playbook_runtime.secrets import redact

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.audit.store import SqlAudit
    from playbook_runtime.adapters.databases.store import SqlStore
    from playbook_runtime.adapters.files.options import ColumnTypes

# Each store is only named here, since importing it loads its database's library.
_STORES: dict[Driver, str] = {
    duckdb.DRIVER: "duckdb.store:DuckDbStore",
    postgres.DRIVER: "postgres.store:PostgresStore",
    sqlite.DRIVER: "sqlite.store:SqliteStore",
    clickhouse.DRIVER: "clickhouse.store:ClickHouseStore",
    mysql.DRIVER: "mysql.store:MySqlStore",
    snowflake.DRIVER: "snowflake.store:SnowflakeStore",
}
_AUDIT_STORES: dict[Driver, str] = {
    postgres.DRIVER: "postgres.audit:PostgresAudit",
    sqlite.DRIVER: "sqlite.audit:SqliteAudit",
}
DRIVERS = tuple(_STORES)
FOR_FILES = duckdb.DRIVER  # it reads a folder of data files, and runs tests unless SQL says not
FOR_AUDIT_FILES = sqlite.DRIVER
ENTRY_POINTS = "playbookc.drivers"
DEFAULT_AUDIT_TIMEOUT = 10.0


class Location(NamedTuple):
    """A driver, and the path or URL to give it."""

    driver: Driver
    target: str

    def open(self, options: Options) -> "SqlStore":
        """Open the driver's own store, or the DB-API one if the driver is another package's."""
        if self.driver not in DRIVERS:
            from playbook_runtime.adapters.databases.dbapi import DbApiStore

            return DbApiStore(self.target, self.driver, options)
        kind: Callable[..., SqlStore] = resolve_name(f"{__package__}.{_STORES[self.driver]}")
        return kind(self.target, options)


def all_drivers(*extra: Driver) -> Iterator[Driver]:
    """Yield our drivers, any `extra`, and then other packages', which are slower to find."""
    yield from DRIVERS
    yield from extra
    yield from _installed()[0]


def open_evidence(
    location: StrPath | Mapping[str, object],
    *,
    column_types: "ColumnTypes | None" = None,
    files: Mapping[str, object] | None = None,
    time_zone: str | None = None,
    row_security: bool = False,
) -> "SqlStore":
    """Open a folder of data files, a database file or a database URL, read-only.

    Or give pandas, Polars or Arrow tables by name, like `{"payments": frame}`, which are copied.
    `column_types` has types for a folder's columns, like `{"payouts": {"amount": "decimal"}}`.
    `files` has what `[files]` has in the settings, like `{"a.csv": {"date_order": "day-first"}}`.
    `time_zone` is that of times which have none, like `Asia/Tokyo`. `row_security` accepts that
    PostgreSQL's policies hide some rows.
    """
    store = open_store(location, Options(column_types, time_zone, row_security, files))
    store.serves_any_source = False
    return store


def open_store(
    location: StrPath | Mapping[str, object], options: Options = NO_OPTIONS
) -> "SqlStore":
    """Open a database for whichever queries the caller has found to be its own."""
    if isinstance(location, Mapping):
        from playbook_runtime.adapters.databases.duckdb.frames import FrameStore

        return FrameStore(location, options)
    if not isinstance(location, str | os.PathLike):
        raise EvidenceError(
            f"cannot open a `{type(location).__name__}`; give a path, a URL, or data frames by "
            'their tables\' names, like {"payments": frame}'
        )
    return locate(location).open(options)


def open_audit(
    location: StrPath, *, create: bool = True, timeout: float = DEFAULT_AUDIT_TIMEOUT
) -> "SqlAudit":
    """Open a SQLite file, or a sqlite:/// or postgresql:// URL, or raise AuditError.

    With `create=False` the store must exist, and is only read. A call waits for a lock or for the
    server for `timeout` seconds.
    """
    text = os.fspath(location)
    fitting = list(_AUDIT_STORES)
    advice = f"give a file, or a {_urls(fitting)} URL"
    schemes = "|".join(scheme for driver in fitting for scheme in driver.schemes)
    try:
        found = _read_url(text, lambda: iter(fitting), lambda: advice)
        # A mistyped URL or a connection string must not become a file, password and all.
        if not found and re.match(rf"(?i)({schemes}):|(host|dbname|user|password)\s*=", text):
            raise ValueError(f"it is neither a file nor a URL; {advice}")
        driver, target = found or Location(FOR_AUDIT_FILES, text)
        if target in ("", ":memory:") or "\0" in target:
            raise ValueError(f"it names no file; {advice}")
    except ValueError as cause:
        raise AuditError(
            f"cannot open the audit store `{visible(redact(text))}`: {cause}"
        ) from None
    kind: Callable[..., SqlAudit] = resolve_name(f"{__package__}.{_AUDIT_STORES[driver]}")
    return kind(target, create, timeout)


def locate(location: StrPath, *extra: Driver) -> Location:
    """Return where evidence is, without connecting, or raise EvidenceError."""

    def fitting() -> Iterator[Driver]:
        return all_drivers(*extra)

    def advice() -> str:
        kinds = f"give a folder of data files, a database file, or a {_urls([*fitting()])} URL"
        return "; ".join([kinds, *_installed()[1]])

    text = os.fspath(location)
    try:
        return _read_url(text, fitting, advice) or _read_path(text, fitting, advice)
    except ValueError as cause:
        raise EvidenceError(f"cannot open `{visible(redact(text))}`: {cause}") from None


_Drivers = Callable[[], Iterator[Driver]]


def _read_url(text: str, drivers: _Drivers, advice: Callable[[], str]) -> Location | None:
    if not (url := re.match(r"([A-Za-z][\w+.:-]+)://", text)):
        return None
    scheme, rest = url[1].lower(), text[url.end() :]
    driver = next((each for each in drivers() if scheme in each.schemes), None)
    if driver is None:
        raise ValueError(f"`{scheme}` is not supported; {advice()}")
    if driver._is_file and (not rest.startswith("/") or rest == "/"):
        raise ValueError(f"write {scheme}:///relative/path or {scheme}:////absolute/path")
    return Location(driver, rest[1:] if driver._is_file else text)


def _read_path(text: str, drivers: _Drivers, advice: Callable[[], str]) -> Location:
    if os.path.isdir(text):
        return Location(FOR_FILES, text)
    start = b""
    if is_file := os.path.isfile(text):
        try:
            with open(text, "rb") as file:
                start = file.read(16)
        except OSError as error:
            raise ValueError(str(error.strerror).lower()) from None
    if driver := next((each for each in drivers() if each._claims(text, start)), None):
        return Location(driver, text)
    from playbook_runtime.adapters.files.names import format_of

    if is_file and format_of(text):
        raise ValueError("it is one data file; give the folder that holds it")
    cause = "it is not a database" if is_file else "there is no such file or folder"
    raise ValueError(f"{cause}; {advice()}")


def _urls(drivers: list[Driver]) -> str:
    *first, last = [f"{d.schemes[0]}://{'/' if d._is_file else ''}" for d in drivers]
    return f"{', '.join(first)} or {last}"


@cache
def _installed() -> tuple[list[Driver], list[str]]:
    """Return other packages' drivers, and the faults of those that would not load."""
    from importlib.metadata import entry_points

    drivers, faults = [], []
    for point in sorted(entry_points(group=ENTRY_POINTS), key=lambda each: each.name):
        try:
            driver = point.load()()
            if not (isinstance(driver, Driver) and driver.dialect and driver.schemes):
                raise TypeError("it should be a subclass of `Driver`, with `dialect` and `schemes`")
        except Exception as error:
            cause = describe_exception(error)
            faults.append(f"the driver `{point.value}` cannot be loaded: {cause}")
        else:
            drivers.append(driver)
    return drivers, faults
