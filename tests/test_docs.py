"""Compiles what the docs show, and follows their links."""

import re
import shutil

import pytest
import yaml

from commands import ROOT
from playbookc.operate.service.metrics import Metrics
from projects import PLAYBOOK, check_project, errors, rules

PAGES = [ROOT / "README.md", ROOT / "playbooks" / "README.md", *sorted(ROOT.glob("docs/*.md"))]
ALL = ["logins@1.0.0", "account@1.0.0", "reports@1.0.0", "devices@1.0.0"]


def blocks(info):
    fence = re.compile(rf"^```{info}\n(.*?)^```", re.DOTALL | re.MULTILINE)
    found = [
        pytest.param(text, id=page.name)
        for page in PAGES
        for text in fence.findall(page.read_text())
    ]
    assert found
    return found


@pytest.mark.parametrize("text", blocks("yaml playbook"))
def test_whole_playbooks(tmp_path, text):
    assert check_project(tmp_path, None, {PLAYBOOK: text}) == []


@pytest.mark.parametrize("text", blocks("yaml patch"))
def test_parts_of_playbooks(tmp_path, text):
    assert check_project(tmp_path, yaml.safe_load(text)) == []


@pytest.mark.parametrize("text", blocks("condition"))
def test_conditions(tmp_path, text):
    for line in text.splitlines():
        assert check_project(tmp_path, rules(line, baseline_catalog_refs=ALL)) == []


def test_the_table_of_ambiguous_conditions(tmp_path):
    table = (ROOT / "docs" / "language.md").read_text().split("| refused | write |\n|---|---|\n")[1]
    for row in table.split("\n\n")[0].splitlines():
        refused, *written = re.findall("`([^`]+)`", row)
        assert errors(check_project(tmp_path, rules(refused))) == ["ambiguous-row"]
        assert [errors(check_project(tmp_path, rules(each))) for each in written] == [[]] * len(
            written
        )


def test_the_example_query(tmp_path):
    text = (ROOT / "docs" / "catalog.md").read_text()
    query, history = re.findall(r"```sql\n(.*?)```", text, re.DOTALL)
    files = {"catalog/logins.sql": query, "catalog/chargebacks.sql": history}
    shop = {"of": "chargebacks@1.0.0", "same": {"terminal": "account_id"}, "within": "30d"}
    assert check_project(tmp_path, {"history": {"shop": shop}}, files) == []


def test_the_example_program(tmp_path, monkeypatch):
    [program] = re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "runtime.md").read_text())
    shutil.copytree(ROOT / "examples" / "events", tmp_path / "examples" / "events")
    monkeypatch.chdir(tmp_path)
    exec(program, names := {})
    result = names["result"]
    assert (result.route, result.assumed_rules, result.inputs["amount_minor"]) == (
        "auto",
        [],
        19900,
    )


def test_the_alert_rules_read_real_metrics():
    text = (ROOT / "examples" / "operations" / "alerts.yml").read_text()
    offered = set(re.findall(r"# TYPE (\w+)", Metrics().text().decode()))
    assert set() < set(re.findall(r"playbookc_\w+", text)) <= offered


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text())
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
