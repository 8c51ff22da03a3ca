"""Runs the command line in this process."""

import importlib.util
import json
import os
import shutil
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from playbookc.cli import cli

ROOT = Path(__file__).parent.parent
DATA = ROOT / "examples" / "data"
NOW = "2026-06-01T12:00:00Z"
SOON_AFTER = "2026-06-01T12:00:01Z"  # ends a period that has the cases of NOW


def playbookc(*arguments, status=0, env=None):
    """Return click's result. Any exception that would be a traceback fails the test."""
    result = CliRunner().invoke(cli, list(map(str, arguments)), env=env, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def as_json(*arguments, **options):
    return json.loads(playbookc(*arguments, "--format", "json", **options).stdout)


def json_lines(*arguments, **options):
    output = playbookc(*arguments, "--format", "json", **options).stdout
    return [json.loads(line) for line in output.splitlines()]


def copy_playbooks(folder):
    return Path(shutil.copytree(ROOT / "playbooks", folder / "playbooks"))


def edit(path, old, new):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, 1))


def give_up(reason):
    """Skip a test whose server or program is missing, or in CI fail it."""
    (pytest.fail if os.environ.get("REQUIRE_SERVICES") == "1" else pytest.skip)(reason)


def require_spark():
    if importlib.util.find_spec("pyspark") is None or shutil.which("java") is None:
        give_up("needs Java and the `spark` extra")


def eventually(holds, seconds=30):
    for _ in range(20 * seconds):
        if holds():
            return
        time.sleep(0.05)
    pytest.fail("it never happened")
