import json
import os
import shlex
import subprocess
import sys
from importlib.metadata import Distribution

import pytest
import yaml

from commands import as_json, json_lines, playbookc


@pytest.fixture
def project(tmp_path, monkeypatch):
    playbookc("init", tmp_path / "new" / "policies")
    monkeypatch.chdir(tmp_path / "new" / "policies")
    return tmp_path / "new" / "policies"


def steps(project):
    workflow = yaml.safe_load((project / ".github/workflows/playbooks.yml").read_text())
    return [step["run"] for step in workflow["jobs"]["check"]["steps"] if "run" in step]


def test_the_workflow_passes(project):
    commands = [shlex.split(step)[1:] for step in steps(project)[1:-1]]
    assert [command[0] for command in commands] == ["check", "fmt", "test", "build"]
    for command in commands:
        playbookc(*command)


@pytest.mark.slow
@pytest.mark.parametrize("own_data", [False, True])
def test_the_workflow_says_whether_to_ship_where_it_has_cases(tmp_path, monkeypatch, own_data):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text("id,amount,label\n1,5,ok\n2,900,bad\n")
    playbookc("init", ".", *["--from", "t.csv", "--id", "id", "--label", "label"] * own_data)
    for step in steps(tmp_path)[1:-1]:
        playbookc(*shlex.split(step)[1:])
    commit = (
        "git init -q && git add . && git -c user.name=t -c user.email=t@example.org commit -qm t"
    )
    subprocess.run(commit, shell=True, check=True)
    workflow = yaml.safe_load((tmp_path / ".github/workflows/playbooks.yml").read_text())
    step = workflow["jobs"]["check"]["steps"][-1]
    given = {"BASE": "HEAD", "PLAYBOOKC_DATABASE": "", "GITHUB_STEP_SUMMARY": "summary.md"}
    given["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])

    def ship():
        environment = {**os.environ, **step["env"], **given}
        return subprocess.check_output(["sh", "-ec", step["run"]], env=environment, text=True)

    assert ship() == ""
    assert "at HEAD" in (tmp_path / "summary.md").read_text()
    (tmp_path / step["env"]["DATA"]).rename("gone")
    assert "No backtest was run" in ship()


def test_the_workflow_says_what_it_needs_to_install(project):
    environment = {**os.environ, "PLAYBOOKC_GIT_URL": ""}
    ran = subprocess.run(["sh", "-ec", steps(project)[0]], env=environment, capture_output=True)
    assert ran.returncode == 1
    assert b"playbooks.yml, set PLAYBOOKC_GIT_URL" in ran.stdout


@pytest.mark.parametrize(
    ("url", "written"),
    [
        ("https://example.org/o/p.git", "https://example.org/o/p.git@abc1"),
        ("https://k@x.org/p", ""),
    ],
)
def test_the_workflow_holds_the_url_that_was_installed(tmp_path, monkeypatch, url, written):
    (tmp_path / "direct_url.json").write_text(
        json.dumps({"url": url, "vcs_info": {"commit_id": "abc1"}})
    )
    monkeypatch.setattr(
        "playbookc.author.scaffold.workflow.distribution", lambda _: Distribution.at(tmp_path)
    )
    playbookc("init", tmp_path / "new")
    workflow = yaml.safe_load((tmp_path / "new/.github/workflows/playbooks.yml").read_text())
    assert workflow["jobs"]["check"]["steps"][2]["env"] == {"PLAYBOOKC_GIT_URL": written}


@pytest.mark.parametrize("now", ["2001-01-01", "2099-01-01"])
def test_it_runs_on_its_own_data_on_any_day(project, now):
    playbook = "reported_account.playbook.yaml"
    results = json_lines("run", playbook, "--cases", "cases.csv", "--now", now)
    assert [result["label"] for result in results] == ["SUSPEND", "NO_ACTION", "ESCALATE"]


def test_the_next_commands_work(tmp_path, monkeypatch):
    move, *commands = as_json("init", tmp_path / "my policies")["next"]
    monkeypatch.chdir(*shlex.split(move)[1:])
    for command in commands:
        playbookc(*shlex.split(command)[1:])


@pytest.mark.parametrize("name", ["playbookc.toml", "data", ".github"])
def test_nothing_is_written_if_a_file_is_in_the_way(tmp_path, name):
    (tmp_path / name).write_text("mine")
    assert f"{name} already exists" in playbookc("init", tmp_path, status=2).stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "mine")]


def test_a_repository_keeps_its_readme(tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "README.md" not in playbookc("init", tmp_path).stdout
    assert (tmp_path / "README.md").read_text() == "mine"


def test_an_id_with_no_account_goes_to_a_person(project):
    with open(project / "data/reports.csv", "a") as file:
        file.writelines(f"z9,{reporter},spam,open\n" for reporter in "uvw")
    result = as_json("run", "reported_account.playbook.yaml", "--input", "account_id=z9")
    assert (result["route"], result["hard_rule_triggered"]) == ("review", None)


def test_the_lock_file_covers_required(project):
    playbookc("build", ".", "--out", "built")
    query = project / "catalog/account.sql"
    query.write_text(query.read_text().replace("-- required: true\n", ""))
    assert "version-reused" in playbookc("check", status=1).output
