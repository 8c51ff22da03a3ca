"""Spark, for backtests: on this machine, on a cluster, or through Spark Connect."""

from typing import TYPE_CHECKING

from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options

if TYPE_CHECKING:
    from playbook_runtime.adapters.databases.backtest import Engine


class Spark(Driver):
    """The driver. Spark can neither be made read-only nor keep to a time-out, so runs refuse it."""

    dialect = "spark"
    schemes = ("spark", "sc")
    _serves_runs = False
    _reads_folders = True

    def _claims(self, location: str, start: bytes) -> bool:
        return location.lower().startswith("local[")

    def _open_backtest(self, location: str, options: Options) -> "Engine":
        from playbook_runtime.adapters.databases.spark.backtest import SparkEngine

        return SparkEngine.open(location, options.column_types)


DRIVER = Spark()
