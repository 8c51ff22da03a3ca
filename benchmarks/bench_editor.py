"""From an edit to its published diagnostics, through the protocol. The goal is 50 ms, warm."""

import itertools
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import report, write_files
from workload import make_rules, playbook_files

ROUNDS = 60


class Editor:
    """The least that a client can be, so that the time measured is the server's."""

    def __init__(self, process):
        self._process = process
        self._numbers = itertools.count(1)

    def notify(self, method, params, **more):
        body = json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **more}).encode()
        self._process.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
        self._process.stdin.flush()

    def request(self, method, params):
        self.notify(method, params, id=next(self._numbers))
        return self.receive()["result"]

    def receive(self):
        length = int(self._process.stdout.readline().split(b":")[1])
        while self._process.stdout.readline().strip():
            pass
        return json.loads(self._process.stdout.read(length))


def measure(editor, path):
    uri, text, versions = path.as_uri(), path.read_text(), itertools.count(2)
    editor.request("initialize", {"capabilities": {}})
    editor.notify("initialized", {})
    document = {"uri": uri, "languageId": "yaml", "version": 1, "text": text}
    editor.notify("textDocument/didOpen", {"textDocument": document})
    assert editor.receive()["params"]["diagnostics"] == []

    def edit():
        # A new mistake each time, so that no answer can be an old one.
        version = next(versions)
        changed = text.replace("condition: ", f"condition: logins.m{version} > 1 and ", 1)
        document = {"uri": uri, "version": version}
        params = {"textDocument": document, "contentChanges": [{"text": changed}]}
        editor.notify("textDocument/didChange", params)
        [found] = editor.receive()["params"]["diagnostics"]
        assert f"`m{version}`" in found["message"]

    def no_op():
        other = {"uri": path.with_name("other.yaml").as_uri()}
        editor.request("textDocument/documentSymbol", {"textDocument": other})

    times = {no_op: [], edit: []}
    for _ in range(ROUNDS):
        for call, seconds in times.items():
            started = time.perf_counter()
            call()
            seconds.append(time.perf_counter() - started)
    editor.request("shutdown", None)
    editor.notify("exit", None)
    return {
        "no-op request, median": statistics.median(times[no_op]),
        "edit to diagnostics, best": min(times[edit]),
        "edit to diagnostics, median": statistics.median(times[edit]),
        "edit to diagnostics, 95th centile": statistics.quantiles(times[edit], n=20)[-1],
    }


def main():
    command = [sys.executable, "-m", "playbookc", "lsp"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process,
    ):
        path = write_files(Path(folder), playbook_files(make_rules(200)))
        times = measure(Editor(process), path)
    report("Editing a playbook of 200 rules", times, "no-op request, median")


if __name__ == "__main__":
    main()
