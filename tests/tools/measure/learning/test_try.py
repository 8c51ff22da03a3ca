"""Trying a condition, and adding rules to a playbook's text."""

import json
from pathlib import Path

import pytest
import yaml

from commands import as_json, playbookc
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.reader import read_document
from playbook_compiler.source import Source
from playbook_runtime.errors import PlaybookError
from playbookc.project.new_rules import with_rules

pytestmark = pytest.mark.slow

NEW = [{"rule_id": "new", "condition": "a.b == 'x: #y'", "outcome": "null"}, {"rule_id": "z"}]


def added(text):
    return with_rules(read_document(Source(Path("p.playbook.yaml"), text), Report()), NEW)


def test_the_counts_and_examples(bank):
    project = bank()
    before, labels = project.playbook.read_text(), {x[0]: x[2] for x in project.cases}
    hits = [x for x in project.tables["accounts"] if (x[1] or 0) > 60]
    marks = [labels[x[0]] for x in hits]
    found = as_json("try", ".", "-account.age < -60", "--label", "BAD")
    assert (found["cases"], found["hits"]) == (400, len(hits))
    assert (found["right"], found["wrong"]) == (marks.count("BAD"), marks.count("OK"))
    assert found["new_hits"] == sum(x[2] != "HQ" for x in hits)
    assert found["examples"][0]["inputs"] == {"user": hits[0][0]}
    assert project.playbook.read_text() == before


def test_a_slip_is_shown_in_the_condition(bank):
    bank()
    said = playbookc("try", ".", 'account.home == "a: #" and account.aeg > 1', status=1).stderr
    assert "CONDITION:1:36" in said and "did you mean `age`" in said
    assert "did you mean `BAD`" in playbookc("try", ".", "true", "--label", "BAF", status=2).stderr
    assert as_json("try", ".", "lower(account.home) == 'US'")["warnings"]


@pytest.mark.parametrize("end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "logic",
    [
        "\n  hard_rules:  # none yet\n  default_label: A",
        "\n  default_label: A\n  hard_rules:",
        "\n  hard_rules: []  # none yet\n  default_label: A",
        "\n  hard_rules: null\n  default_label: A",
        "\n  default_label: A\n  scoring_guidance:\n  - guidance_id: g\n# after\nlabels: []",
        "\n  hard_rules:\n  - rule_id: a\n\n  # note\n  - rule_id: b\n  default_label: A",
        "\n    hard_rules:\n        -   id: a\n            when: >\n              x\n\nz: 1",
        "\n  hard_rules: [{rule_id: a}]  # one\n",
        "\n  hard_rules: [\n    {rule_id: a},  # one\n  ]\n",
        " {default_label: A}",
        " {hard_rules: [], default_label: A}",
    ],
)
def test_rules_are_added_to_any_layout(logic, end):
    text = f"# top\ndecision_logic:{logic}".replace("\n", end)
    expected = yaml.safe_load(text)
    expected["decision_logic"]["hard_rules"] = (
        expected["decision_logic"].get("hard_rules") or []
    ) + NEW
    new = added(text)
    assert yaml.safe_load(new) == expected and new.count("# ") == text.count("# ")
    assert "\n" not in new.replace(end, "")


@pytest.mark.parametrize("logic", [{"a": "b"}, {"hard_rules": []}, {"hard_rules": [{"a": "b"}]}])
def test_json_stays_json(logic):
    new = json.loads(added(json.dumps({"decision_logic": logic}, indent=2)))
    assert new == {"decision_logic": logic | {"hard_rules": logic.get("hard_rules", []) + NEW}}


def test_a_list_that_is_used_elsewhere_is_refused():
    with pytest.raises(PlaybookError, match="alias"):
        added("x: &all\n  - rule_id: a\ndecision_logic:\n  hard_rules: *all\ny: *all\n")
