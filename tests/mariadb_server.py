"""A throwaway MariaDB server on loopback, for tests."""

import getpass
import itertools
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from ports import free_port
from postgres_server import PASSWORD


def find_mariadb() -> str | None:
    return shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")


def wait_for_port(port: int, process: subprocess.Popen, log: Path) -> None:
    while process.poll() is None:
        try:
            return socket.create_connection(("127.0.0.1", port)).close()
        except ConnectionRefusedError:
            time.sleep(0.05)
    raise RuntimeError(f"the server did not start: {log.read_text()}")


class MariaDbServer:
    """Its time zone is not UTC and its `sql_mode` is odd, so that tests notice a leak."""

    def __init__(self, program: str) -> None:
        self._program, self._process = program, None
        self._folder = Path(tempfile.mkdtemp(prefix="playbookc-mariadb-"))
        self._numbers = itertools.count(1)
        self._common = [
            "--no-defaults", f"--datadir={self._folder}/data", f"--user={getpass.getuser()}",
            "--innodb-log-file-size=4M", "--innodb-flush-log-at-trx-commit=0",
        ]  # fmt: skip
        install = ["mariadb-install-db", *self._common, "--skip-test-db", "--skip-name-resolve"]
        subprocess.run(install, check=True, capture_output=True)
        (self._folder / "init.sql").write_text(
            f"GRANT ALL ON *.* TO tester@'127.0.0.1' IDENTIFIED BY '{PASSWORD}' WITH GRANT OPTION;"
        )
        self.port = free_port()

    def start(self, certificate: Path | None = None) -> None:
        """`certificate` is a file with its key. With none, the server has no TLS."""
        tls = (
            [f"--ssl-{x}={certificate}" for x in ("cert", "key")] if certificate else ["--skip-ssl"]
        )
        options = [
            "--bind-address=127.0.0.1", f"--port={self.port}", f"--socket={self._folder}/socket",
            "--skip-name-resolve", f"--init-file={self._folder}/init.sql",
            "--default-time-zone=+09:00", "--character-set-server=utf8mb4",
            "--sql-mode=NO_BACKSLASH_ESCAPES,EMPTY_STRING_IS_NULL,HIGH_NOT_PRECEDENCE",
        ]  # fmt: skip
        with open(self._folder / "log", "w") as log:
            self._process = subprocess.Popen(
                [self._program, *self._common, *options, *tls], stderr=log
            )
        wait_for_port(self.port, self._process, self._folder / "log")
        self.execute("SELECT 1")  # it listens a little before it is ready

    def stop(self) -> None:
        if self._process:
            self._process.terminate()
            self._process.wait()

    def execute(self, script: str) -> tuple:
        """Run statements in UTC, and return the rows of the last."""
        import pymysql

        with pymysql.connect(
            host="127.0.0.1", port=self.port, user="tester", password=PASSWORD, autocommit=True,
            client_flag=pymysql.constants.CLIENT.MULTI_STATEMENTS, sql_mode="",
            init_command="SET time_zone = '+00:00'",
        ) as connection:  # fmt: skip
            cursor = connection.cursor()
            cursor.execute(script)
            rows = cursor.fetchall()
            while cursor.nextset():
                rows = cursor.fetchall()
            return rows

    def create_database(self, script: str = "") -> str:
        """Make an empty database, run `script` in it, and return its URL."""
        name = f"test_{next(self._numbers)}"
        self.execute(f"CREATE DATABASE {name}; USE {name}; {script}".strip())
        return f"mysql://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"

    def destroy(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)
