"""Which playbook, and which settings, a command takes when it is given a folder or no path."""

from pathlib import Path

import pytest

import playbookc as notebook
from commands import as_json, playbookc
from playbookc.operate.service.loading import Options, read_at_start
from playbookc.project.services import Flags, Services

PLAYBOOK = """\
use_case_id: bans
version: 1.0.0
input_context: [{field_name: user}]
baseline_catalog_refs: [bans@1.0.0]
labels: [{label_id: REFUSE}, {label_id: ACCEPT}]
decision_logic:
  hard_rules: [{rule_id: banned, condition: count(bans) > 0, outcome: REFUSE}]
  default_label: ACCEPT
  unmatched: default
"""
QUERY = "-- catalog_id: bans\n-- version: 1.0.0\nSELECT name FROM bans WHERE name = :user\n"
INNER = Path("inner/bans.playbook.yaml")


@pytest.fixture(autouse=True)
def nested(tmp_path, monkeypatch):
    """A project within a folder that has other settings. Only the project's data bans Ann."""
    monkeypatch.chdir(tmp_path)
    for folder, banned in (Path(), "bo"), (Path("inner"), "ann"):
        (folder / "data").mkdir(parents=True)
        (folder / "data" / "bans.csv").write_text(f"name\n{banned}\n")
        (folder / "playbookc.toml").write_text('database = "data"\n')
    INNER.write_text(PLAYBOOK)
    Path("inner/bans.catalog.sql").write_text(QUERY)
    Path("cases.csv").write_text("user\nann\n")


def test_a_folder_gets_the_settings_of_its_playbook():
    cases = "--cases", "cases.csv"
    assert as_json("run", ".", "--input", "user=ann")["label"] == "REFUSE"
    assert as_json("try", ".", "count(bans) > 0", *cases)["hits"] == 1
    assert as_json("backtest", *cases)["rules"][0]["hits"] == 1


def test_so_does_a_folder_in_a_notebook():
    assert notebook.backtest(".", "cases.csv").summary["rules"][0]["hits"] == 1


@pytest.mark.parametrize(("path", "count"), [(".", 1), ("inner", 0)])
def test_the_service_names_settings_that_it_passes_over(path, count):
    warnings = []
    with Services(Path(path)) as services:
        read_at_start(Options((Path(path),), (), Flags(), 30, 64, None), services, warnings.append)
    assert len([each for each in warnings if "is served with the settings of" in each]) == count


def test_a_report_that_lacks_its_file_does_not_take_the_bundle():
    playbookc("build", "-o", "built")
    bundle = Path("built/bans.bundle.json")
    before = bundle.read_bytes()
    refusal = playbookc("backtest", "--cases", "cases.csv", "--report", bundle, status=2)
    assert "--report would overwrite" in refusal.stderr
    assert bundle.read_bytes() == before


def test_the_playbook_that_was_found_is_not_compared_with_itself():
    refusal = playbookc("backtest", "--cases", "cases.csv", "--against", INNER, status=2)
    assert "compared with itself" in refusal.stderr
