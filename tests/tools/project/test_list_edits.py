"""Changing lists and rules, held to the exact text that an author would have typed."""

from pathlib import Path

import pytest

from playbook_compiler.pipeline import analyse
from playbook_runtime.errors import PlaybookError
from playbookc.actions.rule_uses import guarantees_resting_on
from playbookc.actions.rule_uses import tests_naming as naming
from playbookc.project.document_edits import root_of
from playbookc.project.list_edits import with_entries, with_new_list, without_entry
from playbookc.project.named_lists import entries_of, faults_of, lists_of, shared_with, uses_of
from playbookc.project.rule_edits import with_rule_moved, with_setting

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context: [{field_name: text}]
labels: [{label_id: BAD}, {label_id: OK}]
decision_logic:
  default_label: OK
  hard_rules:
    - rule_id: a
      condition: is_listed
      outcome: BAD
      status: shadow  # until March
      expires: 2099-01-01
    - {rule_id: b, condition: input.text == 'b', outcome: OK}
guarantees: [{guarantee_id: g, when: is_listed, label: [BAD]}]
definitions:
  is_listed: input.text in words
"""


def opened(folder, file, text):
    """Return the list `words`, the text that holds it, and its entries."""
    playbook = folder / "p.playbook.yaml"
    if file:
        texts = {playbook: f"{PLAYBOOK}lists: {{words: {file}}}\n", folder / file: text}
    else:
        texts = {playbook: (text := f"{PLAYBOOK}  words:{text}")}
    analysis = analyse(playbook, unsaved=texts, proofs="none")
    named = lists_of(analysis)["words"]
    return named, text, entries_of(analysis, named)


@pytest.mark.parametrize(
    ("file", "before", "new", "after"),
    [
        ("w.txt", "# top\r\na\r\n\r\n# end\r\n", ["#ad", "007"], "#ad\r\n007\r\n"),
        ("w.txt", "a", ["b"], "\nb"),
        ("w.txt", "# none yet\n", ["b"], "b\n"),
        ("w.csv", "entry\na\n", ["# b", 'c, "d"', "e"], '"# b"\n"c, ""d"""\ne\n'),
        ("hosts", "127.0.0.1 a.example\n", ["b.example"], "127.0.0.1 b.example\n"),
        ("m.csv", "#domain,#severity,#x\na.example,silence,\n", ["b.test"], "b.test,suspend,\n"),
        ("", "\n    - a  # why\n", ["#ad", "7", "no"], '    - "#ad"\n    - "7"\n    - "no"\n'),
        ("", "\n  - 1\n", ["1.10"], "  - 1.10\n"),
    ],
)
def test_entries_come_and_go_in_the_lists_own_form(tmp_path, file, before, new, after):
    named, text, old = opened(tmp_path, file, before)
    again = [each.text for each in old[:1]] + new[:1]
    assert with_entries(named, text, old, new + again) == (text + after, new, again)
    now = before + after
    for entry in new:
        now = without_entry(*opened(tmp_path, file, now), entry).removeprefix(f"{PLAYBOOK}  words:")
    assert now.rstrip() == before.rstrip()


def test_an_entry_goes_wherever_it_is_and_takes_no_other(tmp_path):
    assert without_entry(*opened(tmp_path, "w.txt", "a\n# b\nb\n a \n"), "a") == "# b\nb\n"
    hosts = opened(tmp_path, "hosts", "0.0.0.0 a.test b.test # two\n")
    assert without_entry(*hosts, "a.test") == "0.0.0.0 b.test # two\n"


@pytest.mark.parametrize(
    ("file", "text", "entry", "why"),
    [
        ("w.txt", "a\n", "# b", "would misread `# b`"),
        ("w.txt", "a\n", '"b"', "is in quotes"),
        ("w.txt", '"a"\n', "b", "is in quotes"),
        ("hosts", "0.0.0.0 a.test\n", "two words", "would misread"),
        ("", " [1, 2]\n", "007", "holds numbers"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, file, text, entry, why):
    with pytest.raises(PlaybookError, match=why):
        with_entries(*opened(tmp_path, file, text), [entry])


def test_a_new_list_takes_no_file_and_holds_any_text():
    root = root_of(Path("p.playbook.yaml"), PLAYBOOK)
    assert with_new_list(root, "w", ["a", "a"], (), lambda path: path.name == "w.txt") == {
        Path("p.playbook.yaml"): f"{PLAYBOOK}lists:\n  w: lists/w_2.txt\n",
        Path("lists/w_2.txt"): "a\n",
    }
    made = with_new_list(root, "w", ["# a"], (), lambda _: False)
    assert made[Path("lists/w.csv")] == 'entry\n"# a"\n'
    for name in ("../w", "in", "taken"):
        with pytest.raises(PlaybookError, match="name"):
            with_new_list(root, name, ["a"], {"taken"}, lambda _: False)


def test_what_uses_a_list_and_who_shares_it(tmp_path):
    paths = [tmp_path / f"{name}.playbook.yaml" for name in "pqr"]
    texts = dict.fromkeys(paths[:2], f"{PLAYBOOK}imports: [s.definitions.yaml]\n")
    texts[paths[2]] = f"{PLAYBOOK}  words: [a]\n"
    texts[tmp_path / "s.definitions.yaml"] = "lists: {words: w.txt, far: ../w.txt}\n"
    analysis = analyse(paths[0], unsaved=texts, proofs="none")
    far, words = lists_of(analysis).values()
    assert (far.path, words.path) == (None, tmp_path / "w.txt")
    assert [each.code for each in faults_of(analysis, words)] == ["unreadable-file"]
    assert sorted(uses_of(analysis, "words")) == [("guarantee", "g"), ("rule", "a")]
    assert shared_with(words, paths[1:], texts) == paths[1:2]


def test_a_rules_settings(tmp_path):
    root = root_of(path := tmp_path / "p.playbook.yaml", PLAYBOOK)
    assert with_setting(root, "a", ("status",), "live", "live") == PLAYBOOK.replace(
        "shadow", "live"
    )
    undated = PLAYBOOK.replace("      expires: 2099-01-01\n", "")
    assert with_setting(root, "a", ("expires",), None) == undated
    assert with_rule_moved(root, "a", -1) == PLAYBOOK
    with pytest.raises(PlaybookError, match="no longer"):
        with_rule_moved(root, "gone", 1)
    assert (guarantees_resting_on(root, "a"), guarantees_resting_on(root, "b")) == (["g"], [])
    tests = "tests:\n- {name: t, expect: {rule: b, shadow_matches: [a]}}\n"
    unsaved = {path: PLAYBOOK, tmp_path / "p.tests.yaml": tests, tmp_path / "q.tests.yaml": tests}
    assert naming(path, unsaved, "a") == [("t", tmp_path / "p.tests.yaml", 2, "shadow")]
