"""Finds the backtest engine or the inspector of a database. Each is imported when it is used."""

import os
from collections.abc import Iterator
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from playbook_runtime.adapters.databases import (
    clickhouse,
    duckdb,
    mysql,
    postgres,
    snowflake,
    sqlite,
)
from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.drivers import Location, all_drivers, locate
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.errors import EvidenceError, visible
from playbook_runtime.files import StrPath
from playbookc.engines import spark

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.store import SqlStore
    from playbookc.engines.engine import Engine
    from playbookc.engines.inspector import Inspector

# Each is called with a location and its options. Any other database's backtest goes case by case.
_ENGINES: dict[type[Driver], str] = {
    clickhouse.ClickHouse: "playbookc.engines.clickhouse.engine:ClickHouseEngine",
    duckdb.DuckDb: "playbookc.engines.duckdb.engine:DuckDbEngine",
    postgres.Postgres: "playbookc.engines.postgres.engine:PostgresEngine",
    spark.Spark: "playbookc.engines.spark.engine:SparkEngine.open",
    sqlite.Sqlite: "playbookc.engines.sqlite.engine:SqliteEngine",
}
_INSPECTORS: dict[type[Driver], str] = {
    clickhouse.ClickHouse: "playbookc.engines.clickhouse.inspector:ClickHouseInspector",
    duckdb.DuckDb: "playbookc.engines.duckdb.inspector:DuckDbInspector",
    mysql.MySql: "playbookc.engines.mysql.inspector:MySqlInspector",
    postgres.Postgres: "playbookc.engines.postgres.inspector:PostgresInspector",
    snowflake.Snowflake: "playbookc.engines.snowflake.inspector:SnowflakeInspector",
    sqlite.Sqlite: "playbookc.engines.sqlite.inspector:SqliteInspector",
}
_READ_FOLDERS = (duckdb.DRIVER, spark.DRIVER)


def backtest_drivers() -> Iterator[Driver]:
    """Yield the drivers of runs, and Spark's."""
    return all_drivers(spark.DRIVER)


def driver_for(dialect: str) -> Driver:
    """Return the driver of a dialect, or raise EvidenceError."""
    for driver in backtest_drivers():
        if driver.dialect == dialect:
            return driver
    known = ", ".join(driver.dialect for driver in backtest_drivers())
    raise EvidenceError(f"there is no driver for `{visible(dialect)}`; use {known}")


def locate_for_backtest(location: StrPath, engine: str | None = None) -> Location:
    """As `locate`, but a folder goes to the driver that `engine` names, if it can read one."""
    found = locate(location, spark.DRIVER)
    if engine is None or engine == found.driver.dialect:
        return found
    if (driver := driver_for(engine)) in _READ_FOLDERS and os.path.isdir(found.target):
        return Location(driver, found.target)
    raise EvidenceError(
        f"--db names a {found.driver.dialect} database, which {engine} cannot query"
    )


def open_engine(
    location: StrPath, engine: str | None = None, options: Options = NO_OPTIONS
) -> "Engine":
    """Open a database for a backtest. `engine` names the one that should read a folder."""
    from playbookc.engines.engine import CaseByCase

    driver, target = found = locate_for_backtest(location, engine)
    # A statement reads a time that has no zone as UTC. ClickHouse has no such times.
    would_misread = options.local_zone is not None and driver is not clickhouse.DRIVER
    if would_misread and driver is spark.DRIVER:
        raise EvidenceError(f"{driver.dialect} takes no `time_zone` but UTC")
    if would_misread or type(driver) not in _ENGINES:
        return CaseByCase(found.open(options._replace(follows_changes=False)))
    opened: Engine = resolve_name(_ENGINES[type(driver)])(target, options)
    return opened


def inspector_of(store: "SqlStore") -> "Inspector[Any]":
    """Return what can list a store's tables and describe its queries."""
    name = _INSPECTORS.get(type(store.driver), "playbookc.engines.inspector:Inspector")
    inspector: Inspector[Any] = resolve_name(name)(store)
    return inspector
