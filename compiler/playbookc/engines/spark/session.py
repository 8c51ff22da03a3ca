"""Starts Spark, or connects to it, with the settings that a backtest's answers depend on."""

import atexit
import logging
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from playbook_runtime.errors import EvidenceError, needs_extra
from playbook_runtime.secrets import redact
from playbook_runtime.sql.results import one_line

SETTINGS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.ansi.enabled": "true",
    "spark.sql.variable.substitute": "false",  # or `${...}` in a literal would be replaced
    "spark.sql.parser.escapedStringLiterals": "false",
    "spark.sql.timestampType": "TIMESTAMP_LTZ",
}


def start_session(location: str = "local[*]") -> Any:
    """Return a new session on a master or a Spark Connect URL. A process has one master."""
    try:
        from pyspark.sql import SparkSession
    except ImportError:
        raise needs_extra("Spark needs", "spark") from None
    from pyspark.logger import PySparkLogger

    for name in ("SQLQueryContextLogger", "DataFrameQueryContextLogger"):
        PySparkLogger.getLogger(name).setLevel(logging.CRITICAL)  # they repeat each error as JSON
    warnings.filterwarnings("ignore", module="pyspark")  # its threads warn long after a call
    shown = redact(location.partition(";")[0])  # a Connect URL's options may hold a token
    try:
        if location.startswith("sc://"):
            session: Any = SparkSession.builder.remote(location).create()
            # By default, the client retries a server that is down for ten minutes.
            from pyspark.sql.connect.client.retries import DefaultPolicy

            session.client.set_retry_policies([DefaultPolicy(max_retries=4)])
        else:
            session = _launch(SparkSession.builder, location).newSession()
        for key, value in SETTINGS.items():
            session.conf.set(key, value)
    except EvidenceError:
        raise
    except Exception as error:
        cause = redact(one_line(str(error).split("\n\tat ")[0]))
        raise EvidenceError(f"cannot start Spark on `{shown}`: {cause}") from None
    return session


def _launch(builder: Any, location: str) -> Any:
    if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
        raise EvidenceError("Spark needs Java 17 or later; install it, or set JAVA_HOME")
    master = location.removeprefix("spark://")
    local = master == "local" or master.startswith("local[")
    master = master if local else location
    folder = _scratch()
    settings = {
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.warehouse.dir": (folder / "warehouse").as_uri(),
    }
    if local:
        os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
        settings |= {
            "spark.driver.host": "127.0.0.1",
            "spark.driver.bindAddress": "127.0.0.1",
            "spark.driver.memory": os.environ.get("SPARK_DRIVER_MEMORY", "2g"),
            "spark.local.dir": str(folder),
            "spark.sql.shuffle.partitions": str(2 * (os.cpu_count() or 1)),
        }
    with _errors_to(folder / "spark.log"):
        session = builder.master(master).appName("playbookc").config(map=settings).getOrCreate()
    session.sparkContext.setLogLevel("OFF")
    return session


@cache
def _scratch() -> Path:
    folder = tempfile.mkdtemp(prefix="playbook-spark-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


@contextmanager
def _errors_to(path: Path) -> Iterator[None]:
    # Java keeps the standard error that it starts with, and is chatty before it can be told not to.
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with open(path, "ab") as log:
            os.dup2(log.fileno(), 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
