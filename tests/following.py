"""Follows a page of the manual as its reader would: saves its files, and types its commands."""

import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, chdir, suppress
from pathlib import Path

from commands import ROOT, edit, eventually, give_up, playbookc

SHOWN_ADDRESS = "127.0.0.1:8080"


def blocks(page):
    """Yield each fenced block's kind, its options such as `exit=1`, and its text."""
    text = (ROOT / page).read_text(encoding="utf-8")
    for info, body in re.findall(r"(?ms)^```([^\n]*)\n(.*?)^```", text):
        kind, *options = info.split()
        yield kind, dict(option.partition("=")[::2] for option in options), body


def assert_shown(output, shown):
    """A line of `...` stands for any lines, and `...` within a line for any text in it."""
    output = re.sub(r"(?m)^progress: .*\n", "", output)  # said only when the machine is slow
    pattern = "".join(
        r"(?:.*\n)*" if line == "..." else ".*".join(map(re.escape, line.split("..."))) + "\n"
        for line in shown.splitlines()
    )
    assert re.fullmatch(pattern, output), f"The page shows:\n{shown}\nbut this came:\n{output}"


class Reader(ExitStack):
    """Leaves the folders that it entered, and stops the service that it started."""

    address = None

    def follow(self, kind, options, body):
        if kind == "console":
            joined = body.replace("\\\n", "")
            for command, shown in re.findall(r"(?m)^\$ (.*)\n((?:(?!\$ ).*\n)*)", joined):
                # `after=A,B` means that the command is typed twice before, and gives those labels.
                for label in filter(None, options.get("after", "").split(",")):
                    assert self.type(command).split()[0] == label
                assert_shown(self.type(command, int(options.get("exit", 0))), shown)
        elif kind == "diff":
            old, new = body.splitlines()
            edit(Path(options["file"]), old.removeprefix("-"), new.removeprefix("+"))
        else:
            with open(options["append"], "a", encoding="utf-8") as file:
                file.write(body)

    def type(self, command, status=0):
        match shlex.split(command, comments=True):
            case ["cd", folder]:
                self.enter_context(chdir(folder))
                return ""
            case ["playbookc", "serve", *arguments]:
                return self.serve([each for each in arguments if each != "&"])
            case ["playbookc", *arguments]:
                return playbookc(*arguments, status=status).output
            case ["curl", *_]:
                if not shutil.which("curl"):
                    give_up("needs curl")
                # Only ever to the service that this reader started.
                assert self.address
                assert SHOWN_ADDRESS in command
                command = command.replace(SHOWN_ADDRESS, self.address)
                return shell(f"no_proxy=127.0.0.1 {command}") + "\n"
            case ["python", *_]:
                return shell(command.replace("python", shlex.quote(sys.executable), 1))
        return shell(command)

    def serve(self, arguments):
        """Start the service on a free port, and return what it says until it listens."""
        command = [sys.executable, "-m", "playbookc", "serve", *arguments, "--port", "0"]
        service = self.enter_context(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        )
        self.callback(service.terminate)
        said = ""
        for line in service.stdout:
            said += line
            if line.startswith("Listening on"):
                self.address = line.strip().rpartition("/")[2]
                return said.replace(self.address, SHOWN_ADDRESS)
        raise AssertionError(said)


class Terminal(ExitStack):
    """One shell, for pages whose blocks leave variables and background jobs to later ones."""

    def __init__(self, folder, env):
        super().__init__()
        self._log = folder / "terminal.log"
        self._shell = subprocess.Popen(
            ["bash"], cwd=folder, env=env, text=True, start_new_session=True,
            stdin=subprocess.PIPE, stdout=self.enter_context(self._log.open("w")),
            stderr=subprocess.STDOUT,
        )  # fmt: skip
        self.enter_context(self._shell)
        self.callback(self._stop_every_job)
        # Unlike `set -e`, this leaves the shell open.
        self._shell.stdin.write("trap 'echo \"[failed: $BASH_COMMAND]\"' ERR\n")

    def type(self, commands, until=""):
        """Return what is printed by the time that the commands end, and a job has said `until`."""
        start = len(self._log.read_text())
        self._shell.stdin.write(f"{{\n{commands}\n}} < /dev/null; echo '[done]'\n")
        self._shell.stdin.flush()

        def said():
            return self._log.read_text()[start:]

        try:
            eventually(lambda: "[done]" in said() and until in said(), 120)
        finally:
            print(commands, said(), sep="\n")  # pytest shows it if the test fails
        assert "[failed: " not in said()
        return said().replace("[done]\n", "")

    def _stop_every_job(self):
        with suppress(ProcessLookupError):
            os.killpg(self._shell.pid, signal.SIGKILL)


def shell(command):
    return subprocess.check_output(["sh", "-c", command], text=True)
