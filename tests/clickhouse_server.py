"""ClickHouse for tests: chdb, which is the real engine, and a stand-in for its HTTP server.

chdb cannot listen on a port, so this file is also a program that passes requests on to it.
"""

import base64
import itertools
import re
import subprocess
import sys
from contextlib import closing
from email import message_from_bytes
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from mariadb_server import PASSWORD, wait_for_port
from ports import free_port

_NOT_SETTINGS = re.compile(r"param_|query$|database|query_id|wait_end|client_protocol|.*http")

# What the profile of the user `careless` turns on.
CARELESS = (
    "skip_unavailable_shards", "limit", "use_query_cache",
    "fallback_to_stale_replicas_for_distributed_queries",
)  # fmt: skip


def require_chdb() -> None:
    from commands import give_up

    if find_spec("chdb") is None:
        give_up("needs chdb, which `make engines` installs")


def create_folder(folder: Path, script: str) -> str:
    """Make a chdb database, and return its URL. A process can have only one open at a time."""
    require_chdb()
    import chdb

    with closing(chdb.connect(str(folder))) as connection:
        connection.query("SET default_table_engine = 'Log'")
        for statement in filter(str.strip, script.split(";")):
            connection.query(statement)
    return f"chdb://{folder}"


class ClickHouseServer:
    """Its time zone is not UTC. The user `locked` has `readonly = 1`, and `reader` has 2."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._process = folder, None
        self._numbers = itertools.count(1)
        self.port = free_port()

    def start(self) -> None:
        with open(self._folder / "log", "w") as log:
            command = ["env", "TZ=Asia/Tokyo", sys.executable, __file__, str(self.port)]
            self._process = subprocess.Popen(command, cwd=self._folder, stderr=log)
        wait_for_port(self.port, self._process, self._folder / "log")

    def stop(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()

    def create_database(self, script: str = "") -> str:
        """Make an empty database, run `script` in it, and return its URL."""
        import clickhouse_connect

        name = f"test_{next(self._numbers)}"
        login = {"host": "127.0.0.1", "port": self.port, "username": "tester", "password": PASSWORD}
        with clickhouse_connect.get_client(**login, autogenerate_session_id=False) as client:
            client.command(f"CREATE DATABASE {name}")
            client.database = name
            for statement in filter(str.strip, script.split(";")):
                client.command(statement, settings={"default_table_engine": "Log"})
        return f"clickhouse://tester:{PASSWORD}@127.0.0.1:{self.port}/{name}"


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True  # or each reply's body waits 40 ms behind its headers

    def do_POST(self):
        given = dict(parse_qsl(urlsplit(self.path).query, keep_blank_values=True))
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.tables = {}
        if (kind := self.headers.get("Content-Type", "")).startswith("multipart/"):
            form = message_from_bytes(f"Content-Type: {kind}\r\n\r\n".encode() + body)
            for part in form.get_payload():
                if name := part.get_filename():
                    self.tables[name] = part.get_payload(decode=True)
                else:  # the client sends many parameters in the form, and its query with them
                    name = part.get_param("name", header="Content-Disposition")
                    given[name] = part.get_payload(decode=True).decode()
            body = b""
        body = body.decode()
        try:
            status, code, reply = 200, None, self._answer(given.get("query", "") + body, given)
        except RuntimeError as error:
            status, code, reply = 500, re.search(r"\d+", str(error))[0], str(error).encode()
        self.send_response(status)
        if code:
            self.send_header("X-ClickHouse-Exception-Code", code)
        self.send_header("Content-Length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def _answer(self, sql, given):
        import chdb

        user, password = base64.b64decode(self.headers["Authorization"][6:]).decode().split(":", 1)
        if password != PASSWORD:
            raise RuntimeError(f"Code: 516. DB::Exception: {user}: Authentication failed")
        with closing(chdb.connect("data")) as connection:
            connection.query(f"USE {given.get('database', 'default')}")
            for name, data in self.tables.items():  # external data, which any user may send
                Path(name).write_bytes(data)
                shape = given.pop(f"{name}_format"), given.pop(f"{name}_structure")
                connection.query(f"CREATE TEMPORARY TABLE {name} ({shape[1]}) ENGINE Memory")
                connection.query(f"INSERT INTO {name} SELECT * FROM file('{name}', {shape[0]})")
            if user == "careless":
                connection.query(f"SET {', '.join(f'{name} = 1' for name in CARELESS)}")
            connection.query(f"SET readonly = { {'locked': 1, 'reader': 2}.get(user, 0) }")
            if settings := [f"{k} = '{v}'" for k, v in given.items() if not _NOT_SETTINGS.match(k)]:
                connection.query(f"SET {', '.join(settings)}")
            values = {k[6:]: v for k, v in given.items() if k.startswith("param_")}
            return connection.query(sql, "TabSeparated", params=values).bytes()


if __name__ == "__main__":
    import chdb

    with closing(chdb.connect("data")):  # which keeps the engine running between requests
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[1])), _Handler).serve_forever()
