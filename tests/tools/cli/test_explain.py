"""`playbookc explain`, its examples, and the table of codes in the docs."""

import os
import re
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from commands import ROOT, as_json, playbookc
from playbook_compiler.codes import SEVERITIES
from playbookc import explanations
from playbookc.actions.check import check_paths
from playbookc.explanations import explanation_of, summary_of
from playbookc.explanations.base import project_with
from playbookc.project.services import Flags
from projects import fixture_files, write_project


def check_example(folder, example):
    files = dict.fromkeys(fixture_files()) | project_with(example.files)
    write_project(folder, files=files, encoding=example.encoding)
    if script := example.files.get("database.sql"):
        with closing(sqlite3.connect(folder / "data")) as connection:
            connection.executescript(script)
    has_data = (folder / "data").exists()
    return check_paths([folder], Flags(str(folder / "data")) if has_data else None)[0]


def test_there_is_one_file_for_each_code():
    files = Path(explanations.__file__).parent.glob("*.toml")
    assert {path.stem for path in files} == set(SEVERITIES)


@pytest.mark.parametrize("code", SEVERITIES)
def test_the_failing_example_gives_the_code(code, tmp_path):
    found = check_example(tmp_path, explanation_of(code).failing)
    # A comment that silences nothing leaves its warning standing.
    beside = {"bare-word"} if code == "unused-ignore" else set()
    assert {each.code for each in found} == {code} | beside


@pytest.mark.parametrize("code", SEVERITIES)
def test_the_mended_example_is_clean(code, tmp_path):
    assert check_example(tmp_path, explanation_of(code).mended) == []


@pytest.mark.parametrize("code", SEVERITIES)
def test_each_code_is_explained(code):
    text = playbookc("explain", code).stdout
    assert text.startswith(f"{SEVERITIES[code]}[{code}]: {summary_of(code)}\n")
    assert "Mended:" in text
    assert re.fullmatch(r".{10,80}\.", summary_of(code))


def test_no_code_lists_them_all():
    lines = playbookc("explain").stdout.split("\n\n")[0].splitlines()
    assert [line.split()[0] for line in lines] == sorted(SEVERITIES)
    assert [each["code"] for each in as_json("explain")["codes"]] == sorted(SEVERITIES)


@pytest.mark.parametrize("typed", ["bare-word", "BARE_WORD", "warning[bare-word]:"])
def test_a_code_may_be_typed_loosely(typed):
    data = as_json("explain", typed)
    assert (data["code"], data["severity"]) == ("bare-word", "warning")
    assert data["failing"]["files"] == {"demo.playbook.yaml": "condition: logins.country == US\n"}


@pytest.mark.parametrize(
    ("typed", "help"),
    [
        ("unknown-colum", "did you mean `unknown-column`?"),
        ("regex", "did you mean `invalid-regex`?"),
        ("../zzz", "lists them all"),
    ],
)
def test_an_unknown_code_is_refused(typed, help):
    assert help in playbookc("explain", typed, status=2).stderr


def test_the_docs_list_every_code():
    path = ROOT / "docs" / "diagnostics.md"
    head, rule, table = path.read_text(encoding="utf-8").partition("## Codes\n")
    rows = ""
    for severity in ("error", "warning", "note"):
        codes = sorted(code for code in SEVERITIES if SEVERITIES[code] == severity)
        rows += f"\n| {severity} | meaning |\n|---|---|\n"
        rows += "".join(f"| `{code}` | {summary_of(code)} |\n" for code in codes)
    assert rows.count("\n| `") == len(SEVERITIES)
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text(head + rule + rows, encoding="utf-8")
    else:
        assert table == rows, "refresh it with UPDATE_SNAPSHOTS=1"
