"""A throwaway Spark Connect server on loopback. Run as a script, this is the server."""

import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from commands import require_spark


@contextmanager
def connect_server(folder, tables):
    """Yield the URL of a server that has a table for each CSV file."""
    require_spark()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with subprocess.Popen(
        [sys.executable, __file__, str(port), *tables],
        cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True,
    ) as server:  # fmt: skip
        assert "ready\n" in server.stdout
        yield f"sc://127.0.0.1:{port}"


def serve(port, *tables):
    from pyspark.sql import SparkSession

    settings = {
        "spark.plugins": "org.apache.spark.sql.connect.SparkConnectPlugin",
        "spark.connect.grpc.binding.address": "127.0.0.1",
        "spark.connect.grpc.binding.port": port,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.session.timeZone": "UTC",
    }
    session = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
    for path in tables:
        session.read.csv(path, header=True, inferSchema=True).write.saveAsTable(Path(path).stem)
    print("ready", flush=True)
    sys.stdin.read()  # ends when the test does, however it ends
    session.stop()


if __name__ == "__main__":
    serve(*sys.argv[1:])
