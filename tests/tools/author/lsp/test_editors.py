"""The set-ups in examples/editors."""

import json
import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
from pathlib import Path

import httpx
import pytest

from commands import give_up
from projects import PLAYBOOK, fixture_files, write_project

pytestmark = pytest.mark.slow

EDITORS = Path(__file__).parents[4] / "examples" / "editors"


def in_neovim(path, script):
    """Open a file with our set-up, and return the JSON that a script prints."""
    if shutil.which("nvim") is None:
        give_up("Neovim is not installed")
    folder = path.parent
    shutil.copy(Path(__file__).with_name(script), folder)
    environment = os.environ | {
        "PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"],
        "XDG_CACHE_HOME": str(folder),
        "XDG_STATE_HOME": str(folder),
    }
    setup = EDITORS / "neovim" / "playbookc.lua"
    command = ["nvim", "--headless", "--clean", "-n", "-u", setup, path, "-c", f"luafile {script}"]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_neovim(tmp_path):
    text = fixture_files()[PLAYBOOK].replace("logins.failed", "logins.ip == '😀' or logins.faild")
    path = write_project(tmp_path, files={PLAYBOOK: text.replace("\n", "\r\n")})
    assert in_neovim(path, "neovim.lua") == {
        "code": "unknown-column",
        "underlined": "faild",
        "mended": "condition: logins.ip == '😀' or logins.failed >= 10",
        "offered": ["home", "age_days", "verified", "email"],
    }


def test_neovim_shows_and_runs_the_lens(tmp_path):
    files = {
        PLAYBOOK: fixture_files()[PLAYBOOK].replace("logins.failed", "input.ceiling"),
        "case.tests.yaml": "tests:\n  - name: ten\n    input: {account_id: a1, ceiling: 10}\n"
        "    expect: {label: REMOVE}\n",
        "playbookc.toml": 'database = "data"\ncases = "cases.csv"\n',
        "data/logins.csv": "account_id,country,failed,ip,risk,vpn,seen\n",
        "data/accounts.csv": "account_id,home,age_days,verified,email\n",
        "data/reports.csv": "account_id,reason,weight,ip\n",
        "cases.csv": "account_id,ceiling,expected_label\na1,12,REMOVE\na2,10,ALLOW\na3,1,ALLOW\n",
    }
    seen = in_neovim(write_project(tmp_path, files=files), "neovim_lens.lua")
    assert [each.partition(" · 3 cases")[0] for each in seen] == [
        "Backtest for hits and precision",
        "2 hits, 50.0% precision (1 of 2 labelled)",
        "Stale, run again · 2 hits, 50.0% precision (1 of 2 labelled)",
        "1 hit, 100.0% precision (1 of 1 labelled)",
        "As REMOVE: 1 right, 0 wrong, 0 unlabelled",
        "label: expected REMOVE, but got ALLOW",
        "",
    ]


def test_a_workbench_opens_the_playbook_asked_for_and_ends_with_its_editor(tmp_path):
    path = write_project(tmp_path, files={"second.playbook.yaml": fixture_files()[PLAYBOOK]})
    command = [sys.executable, "-m", "playbookc", "workbench", path, "--no-browser"]
    pipe = subprocess.PIPE
    with subprocess.Popen([*command, "--until-input-closes"], stdin=pipe, stdout=pipe) as process:
        try:
            url = process.stdout.readline().decode().split()[-1] + "&playbook=second.playbook.yaml"
            page = httpx.get(url, follow_redirects=True, trust_env=False, timeout=60)
            assert "· second ·" in page.text
            assert "token" not in str(page.url)
            process.stdin.close()
            process.wait(60)
        finally:
            process.kill()


def test_helix_names_the_server():
    settings = tomllib.loads((EDITORS / "helix" / "languages.toml").read_text())
    assert settings["language-server"] == {"playbookc": {"command": "playbookc", "args": ["lsp"]}}
    assert [each["language-servers"] for each in settings["language"]] == [["playbookc"]] * 2
