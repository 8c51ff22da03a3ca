"""Learning and tuning on unsaved texts, and the edits that adopt their results."""

import pytest
import yaml

from playbook_runtime.errors import PlaybookError
from playbookc.actions.drafts import open_draft
from playbookc.actions.listener import SILENT
from playbookc.actions.proposals import (
    Asked,
    overlap,
    propose_numbers,
    propose_rules,
    unseen_figure,
    with_shadow_rules,
)
from playbookc.actions.tune import with_numbers
from playbookc.inputs.periods import ALL_TIME

PLAYBOOK = """\
use_case_id: pay
version: 1.0.0
input_context:
  - {field_name: amount, field_type: integer}
  - {field_name: shop}
lists:
  trusted: trusted.txt
labels: [{label_id: OK}, {label_id: BAD}]
decision_logic:
  default_label: OK
  unmatched: default
  hard_rules:
    - {rule_id: known, condition: input.shop in trusted, outcome: OK}
    - {rule_id: large, condition: input.amount > 900, outcome: BAD}  # a guess
"""


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Amounts over 500 are bad, and none is near that."""
    folder = tmp_path_factory.mktemp("proposals")
    amounts = [n for n in range(1, 1000, 3) if not 450 < n < 550]
    rows = [f"{n},{'ab'[n % 2]},{'BAD' if n > 500 else 'OK'}\n" for n in amounts]
    (folder / "cases.csv").write_text("".join(["amount,shop,expected_label\n", *rows]))
    (folder / "playbookc.toml").write_text('cases = "cases.csv"\n')
    (folder / "trusted.txt").write_text("z\n")
    (folder / "pay.playbook.yaml").write_text(PLAYBOOK)
    return folder / "pay.playbook.yaml"


@pytest.fixture(scope="module")
def tuning(path):
    return propose_numbers(path, {}, Asked("large", 0.95, ALL_TIME), SILENT)


def edited(path, old, new):
    assert old in PLAYBOOK
    return open_draft(path, {path: PLAYBOOK.replace(old, new)})


def test_learning_sees_an_unsaved_list_and_writes_nothing(path):
    unsaved = {path.with_name("trusted.txt"): "a\n"}
    report = propose_rules(path, unsaved, Asked("BAD", 0.9, ALL_TIME), SILENT)
    missed = [n for n in range(1, 1000, 3) if 550 <= n <= 900 and n % 2]
    assert report["together"]["new_right"] == len(missed)
    assert path.read_text() == PLAYBOOK


def test_a_proposal_is_added_once_as_a_shadow_rule_with_a_free_id(path):
    draft = edited(path, "rule_id: large", "rule_id: learned_1")
    proposed = {"learned_1": "input.amount > 500"}
    text = with_shadow_rules(draft, "BAD", proposed)
    assert text.startswith(draft.root.source.text)
    assert yaml.safe_load(text)["decision_logic"]["hard_rules"][2:] == [
        {"rule_id": "learned_2", "condition": proposed["learned_1"], "outcome": "BAD",
         "status": "shadow"}
    ]  # fmt: skip
    assert with_shadow_rules(draft.with_text(text), "BAD", proposed) == text


def test_a_proposal_that_reads_what_has_gone_is_refused(path):
    with pytest.raises(PlaybookError, match="no longer fits"):
        with_shadow_rules(edited(path, "amount", "total"), "BAD", {"a": "input.amount > 500"})


def test_tuned_numbers_go_into_a_playbook_that_was_edited_elsewhere(path, tuning):
    draft = edited(path, "hard_rules:\n", "hard_rules:\n    # a new note\n")
    assert with_numbers(draft, tuning) == draft.root.source.text.replace("> 900", "> 500")


@pytest.mark.parametrize(
    ("old", "new"),
    [("> 900", "> 800"), ("> 900", "< 900"), ("outcome: BAD", "outcome: OK"), ("large", "big")],
)
def test_tuned_numbers_never_overwrite_an_edit_of_their_rule(path, tuning, old, new):
    with pytest.raises(PlaybookError, match="has changed since it was tuned"):
        with_numbers(edited(path, old, new), tuning)


def test_a_figure_agrees_with_its_count_or_says_why_not():
    assert unseen_figure({"right": 9, "wrong": 1, "precision": 0.9}) == ("90.0%", "9 of 10")
    share, note = unseen_figure({"right": 90, "wrong": 5, "precision": 0.889})
    assert share == "About 88.9%"
    assert "estimated from 90 of 95" in note
    together = {"new_hits": 7, "new_right": 6, "new_wrong": 1}
    assert overlap({"rules": [{"new_hits": 3}, {"new_hits": 4}], "together": together}) is None
    shared = overlap({"rules": [{"new_hits": 5}, {"new_hits": 4}], "together": together})
    assert "6 new catches and 1 new false alarm." in shared
