"""A throwaway PostgreSQL server on loopback, for tests."""

import glob
import itertools
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from ports import free_port

PASSWORD = "throwaway-Secret7"


def find_binaries() -> Path | None:
    """Return the folder that holds `initdb` and `pg_ctl`, if PostgreSQL is installed."""
    found = [shutil.which("initdb"), *sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb"))[::-1]]
    return next((Path(path).resolve().parent for path in found if path), None)


class PostgresServer:
    """A new cluster on a free port. Its first database's time zone is not UTC."""

    def __init__(self, binaries: Path) -> None:
        self._binaries = binaries
        # PostgreSQL refuses to run as root, and its user cannot enter pytest's own folders.
        self._user = "postgres" if os.name == "posix" and os.geteuid() == 0 else None
        self._folder = Path(tempfile.mkdtemp(prefix="playbookc-postgres-"))
        self._numbers = itertools.count(1)
        (self._folder / "password").write_text(PASSWORD)
        if self._user:
            for path in (self._folder, self._folder / "password"):
                shutil.chown(path, self._user)
        self._run(
            "initdb", "-D", "data", "-U", "tester", "--pwfile=password", "--auth=scram-sha-256",
            "--encoding=UTF8", "--locale=C", "--no-sync",
        )  # fmt: skip
        self.port = free_port()
        with open(self._folder / "data" / "postgresql.conf", "a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                "unix_socket_directories = ''\nfsync = off\ntimezone = 'Asia/Tokyo'\n"
            )
        self.url = self._url("postgres")

    def start(self, certificate: Path | None = None) -> None:
        """`certificate` is a file with its key. With none, the server has no TLS."""
        options = "-c ssl=off"
        if certificate:
            own = shutil.copy(certificate, self._folder / "server.pem")
            os.chmod(own, 0o600)
            if self._user:
                shutil.chown(own, self._user)
            options = f"-c ssl=on -c ssl_cert_file={own} -c ssl_key_file={own}"
        self._run("pg_ctl", "start", "-D", "data", "-w", "-l", "log", "-o", options)

    def stop(self) -> None:
        if (self._folder / "data" / "postmaster.pid").exists():
            self._run("pg_ctl", "stop", "-D", "data", "-w", "-m", "fast")

    def create_database(self, script: str = "", zone: str = "UTC") -> str:
        """Make an empty database whose own zone is `zone`, run `script`, and return its URL."""
        import psycopg

        name = f"test_{next(self._numbers)}"
        with psycopg.connect(self.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
            connection.execute(f"ALTER DATABASE {name} SET timezone = '{zone}'")
        if script:
            with psycopg.connect(self._url(name)) as connection:
                connection.execute(script)
        return self._url(name)

    def destroy(self) -> None:
        self.stop()
        shutil.rmtree(self._folder)

    def _url(self, database: str) -> str:
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def _run(self, program: str, *arguments: str) -> None:
        done = subprocess.run(
            [self._binaries / program, *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")
