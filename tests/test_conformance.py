"""Runs each case in conformance/cases on the fixture project.

`files` replaces or adds files (null deletes one), and `patch` is merged into the playbook. Then
either `diagnostics` says what checking must report, or the playbook runs on `input`, `evidence`
and `replies`, and `expect` maps dotted paths of the result to values. A path that ends in `+`
names a list that must hold the value. `raises` is text that a refused run's error must hold.
"""

import json
import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

from playbook_compiler import check_playbook, compile_playbook
from playbook_runtime import Bundle, InputError, RecordedEvidence, Runner, ScriptedModel
from projects import write_project

NOW = datetime(2026, 6, 1, 12, tzinfo=UTC)
CASES = [
    pytest.param(case, id=f"{file.stem}/{case['id']}")
    for file in sorted((Path(__file__).parent / "conformance" / "cases").glob("*.jsonl"))
    for case in map(json.loads, file.read_bytes().splitlines())
]


@pytest.mark.parametrize("case", CASES)
def test_case(case, tmp_path):
    encoding = case.get("encoding", "utf-8")
    path = write_project(tmp_path, case.get("patch"), case.get("files"), encoding)
    if "diagnostics" in case:
        assert_diagnostics(case, check_playbook(path))
        return
    compiled = compile_playbook(path)
    compiled.save(tmp_path / "case.bundle.json")
    loaded = Bundle.load(tmp_path / "case.bundle.json")
    assert loaded.plan == compiled.plan
    assert_run(case, loaded)


def fits(found, wanted):
    return (
        found.code in wanted["code"].split("|")
        and found.path.endswith(wanted.get("file", ""))
        and all(getattr(found, key) == wanted[key] for key in ("line", "column") if key in wanted)
        and wanted.get("mentions", "") in f"{found.message} {found.help or ''}"
    )


def assert_diagnostics(case, found):
    for wanted in case["diagnostics"]:
        assert any(fits(each, wanted) for each in found), (wanted, found)
    codes = {code for wanted in case["diagnostics"] for code in wanted["code"].split("|")}
    for each in found:
        if each.severity == "error" or each.code in case.get("absent", []):
            assert each.code in codes, each


def assert_run(case, bundle):
    runner = Runner(
        bundle,
        evidence=RecordedEvidence(case.get("evidence", {})),
        model=ScriptedModel(case["replies"]) if "replies" in case else None,
        always_ask=case.get("always_ask", False),
    )
    inputs = case.get("input", {"account_id": "a1"})
    if "raises" in case:
        with pytest.raises(InputError, match=re.escape(case["raises"])):
            runner.run(inputs, now=NOW)
        return
    result = runner.run(inputs, now=NOW).to_dict()
    for dotted, wanted in case.get("expect", {}).items():
        got = result
        for key in dotted.rstrip("+").split("."):
            got = got.get(key) if isinstance(got, dict) else None
        if dotted.endswith("+"):
            assert wanted in (got or []), dotted
        elif isinstance(wanted, float):
            assert got == pytest.approx(wanted, abs=1.1e-4), dotted
        else:
            assert got == wanted, dotted
