"""The runtime with none of the compiler: what it loads, what it changes, and how it installs."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest

from commands import ROOT
from projects import compile_project, rules

pytestmark = pytest.mark.slow

RULES = rules(
    "count(logins where lower(logins.ip) matches '^10') > 2 * input.ceiling",
    "logins.failed >= 10 and logins.country != 'US'",
)
COUNT_LINES = """
import sys
from playbook_runtime import Bundle, RecordedEvidence, Runner
evidence = RecordedEvidence({"logins": [{"failed": 12, "country": "NL"}]})
result = Runner(Bundle.load(sys.argv[1]), evidence).run({"account_id": "a1"})
assert result.hard_rule_triggered == "r1"
ours = [module for name, module in sys.modules.items() if name.startswith("playbook")]
print(sum(len(open(module.__file__, "rb").readlines()) for module in ours))
"""
READ_A_LONG_CELL = """
import csv, sys
from playbook_runtime import open_evidence
before = csv.field_size_limit()
open_evidence(sys.argv[1]).close()
print(csv.field_size_limit() - before)
"""
DECIDE = """
import sys
from playbook_runtime import Bundle, PlaybookError, Runner, open_evidence
try:
    with open_evidence(sys.argv[2]) as evidence:
        runner = Runner(Bundle.load(sys.argv[1]), evidence)
        print(runner.run({"account_id": "a1"}).hard_rule_triggered)
except PlaybookError as error:
    print(error)
"""
TABLES = """
CREATE TABLE logins AS SELECT 'a1' AS account_id, 'NL' AS country, 12 AS failed, 'x' AS ip,
    0.5 AS risk, false AS vpn, now() AS seen;
"""


@pytest.fixture
def bundle(tmp_path):
    compile_project(tmp_path / "project", RULES).save(tmp_path / "bundle.json")
    return tmp_path / "bundle.json"


def output(*command, folder=None):
    return subprocess.check_output(list(map(str, command)), text=True, cwd=folder).strip()


def test_a_run_with_no_model_loads_little(bundle):
    assert 2000 < int(output(sys.executable, "-c", COUNT_LINES, bundle)) < 5400


def test_a_long_cell_changes_no_setting_of_the_csv_module(tmp_path):
    (tmp_path / "t.csv").write_text("\nid,text\n1," + "x" * 200_000)
    assert output(sys.executable, "-c", READ_A_LONG_CELL, tmp_path) == "0"


def test_both_projects_ask_for_the_same_versions():
    whole, alone = (
        tomllib.loads((folder / "pyproject.toml").read_text())["project"]
        for folder in (ROOT, ROOT / "runtime")
    )

    def needs(project):
        return {*project["dependencies"]}.union(*project["optional-dependencies"].values())

    assert needs(alone) <= needs(whole) and alone["version"] == whole["version"]


@pytest.mark.skipif("TEST_INSTALL" not in os.environ, reason="`make test-install` runs it")
def test_it_installs_alone_and_decides_on_postgres(bundle, tmp_path, postgres_server):
    source, site = shutil.copytree(ROOT / "runtime", tmp_path / "runtime"), tmp_path / "site"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--target", site]
    # With -S and a working folder of its own, Python sees nothing but what is installed there.
    decide = [sys.executable, "-S", "-c", DECIDE, bundle]
    url = postgres_server.create_database(TABLES)

    output(*pip, source)
    assert sum(path.stat().st_size for path in site.rglob("*")) < 15_000_000
    assert [path.name for path in site.glob("playbook*[a-z]") if "." not in path.name] == [
        "playbook_runtime"
    ]
    assert '"./runtime[postgres]"' in output(*decide, url, folder=site)
    assert '"./runtime[duckdb]"' in output(*decide, tmp_path, folder=site)

    output(*pip, "--upgrade", f"{source}[postgres]")
    assert output(*decide, url, folder=site) == "r1"
