"""Runs the command, and measures it."""

import os
import subprocess
import sys


def playbookc(*arguments):
    """Return a command's output, its CPU seconds and its peak memory in GiB."""
    command = [sys.executable, "-m", "playbookc", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    assert os.waitstatus_to_exitcode(status) < 2, arguments
    return output, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
