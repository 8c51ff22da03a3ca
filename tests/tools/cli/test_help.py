"""The help, and what the commands take when they are given no path."""

import re

import pytest

from commands import playbookc
from playbook_runtime.advice.replies import taints
from playbookc.cli import audit
from playbookc.reports.result_words import TAINTS


def listed(*group):
    _, *jobs = playbookc(*group, "--help").stdout.split("Options:")[1].strip().split("\n\n")
    assert len(jobs) > 1
    lines = [line for job in jobs for line in job.splitlines()[1:]]
    assert [x for x in lines if not re.fullmatch(r"  [a-z]+  +[A-Z].*[^.]\.", x)] == []
    return [line.split()[0] for line in lines]


def test_no_summary_is_cut_or_wrapped():
    names = listed()
    assert names[0] == "init"
    assert len(set(names)) == len(names)


def test_every_audit_command_has_a_job():
    assert sorted(listed("audit")) == sorted(audit.command.commands)


def test_every_taint_has_words():
    constants = {name: x for name, x in vars(taints).items() if re.match("[A-Z]", name)}
    assert set(TAINTS) == {x for x in constants.values() if isinstance(x, str)}


@pytest.mark.parametrize("command", ["backtest", "learn"])
def test_a_report_never_replaces_the_playbook_of_a_folder(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    playbookc("init", ".")
    report = "--report", "reported_account.playbook.yaml"
    refusal = playbookc(command, "--cases", "cases.csv", *report, status=2)
    assert "--report would overwrite" in refusal.stderr
