"""The editor's text and its places, the examples, and renaming a rule, with no browser."""

import json
from pathlib import Path

import pytest
import yaml

from playbook_compiler.pipeline import analyse
from playbook_runtime.errors import PlaybookError
from playbookc.actions.examples import examples_of
from playbookc.author.lsp.rename_rule import renamed
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.passages import Condition, WholeFile, merged
from playbookc.author.workbench.slow_checks import check_fully
from playbookc.project.document_edits import with_item
from playbookc.project.list_edits import comma_remark
from playbookc.project.named_lists import faults_by_use
from playbookc.project.rule_entries import RULE, TAG

HEAD = """\
use_case_id: p
version: 1.0.0
input_context: [{field_name: text}]
labels: [{label_id: A}, {label_id: B}]
"""
BLOCK = HEAD + (
    "decision_logic:\n  default_label: A\n  hard_rules:\n"
    "    - rule_id: r\n      condition: %s\n      outcome: B\n"
)
FILES = {
    "plain": BLOCK % "input.text == 'a'  # kept",
    "single": BLOCK % "'input.text == ''a'''",
    "folded": BLOCK % ">\n        input.text\n        == 'a'",
    "crlf": (BLOCK % "|-\n        input.text\n        == 'a'").replace("\n", "\r\n"),
    "json": json.dumps(yaml.safe_load(BLOCK % "input.text == 'a'")),
}
ROOT = Path(__file__).parents[4]


def bench_with(folder, text, name="p.playbook.yaml"):
    (folder / name).write_bytes(text.encode())
    (folder / ".own").mkdir()
    return Bench(folder, folder / ".own"), folder / name


@pytest.mark.parametrize("style", FILES)
@pytest.mark.parametrize(
    "typed",
    [
        "input.text == 'a: #b' or input.txet == 'c'",
        "  input.text == '😀😀\\'' or\n\n   input.txet == \"it's\" \n",
        '"é\u200b\t" == input.txet',
    ],
)
def test_a_condition_is_written_as_typed_and_its_fault_is_found_in_it(tmp_path, style, typed):
    name = "p.playbook.json" if style == "json" else "p.playbook.yaml"
    bench, path = bench_with(tmp_path, FILES[style], name)
    passage = Condition(bench, path, RULE, "r")
    bench.files.change("type", {path: passage.written(typed)})
    read = json.loads if style == "json" else yaml.safe_load
    [rule] = read(bench.files.text(path))["decision_logic"]["hard_rules"]
    assert rule["condition"] == typed.strip()
    assert passage.text(typed) == typed
    [fault] = [each for each in bench.analysis(path).diagnostics if each.severity == "error"]
    at = typed.index("txet")
    assert passage.spans(typed)(fault.place) == (at, at + 4)
    assert passage.about(typed, at) is None
    start, offered = passage.completions(typed, at + 1)
    assert (start, [each.label for each in offered]) == (at, ["text"])


def test_white_space_at_the_ends_changes_no_file(tmp_path):
    bench, path = bench_with(tmp_path, FILES["folded"])
    assert Condition(bench, path, RULE, "r").written("input.text == 'a' \n") == FILES["folded"]


def test_a_file_keeps_each_of_its_line_ends(tmp_path):
    bench, path = bench_with(tmp_path, "a\r\n😀\nc\r\n", "words.txt")
    passage = WholeFile(bench, path)
    assert passage.text() == "a\n😀\nc\n"
    assert passage.written("a\n😀\nc\nd\n") == "a\r\n😀\nc\r\nd\r\n"
    assert passage.written("a😀\nc\n") == "a😀\nc\r\n"


def test_a_key_that_crosses_a_change_from_elsewhere_loses_neither():
    assert merged("a > 1", "a > 10", "bb > 1") == "bb > 10"
    assert merged("a > 1", "a > 2", "a > 3") is None


@pytest.mark.parametrize(
    "path",
    sorted([*ROOT.glob("playbooks/*.playbook.yaml"), *ROOT.glob("examples/events/*/*.playbook.*")]),
    ids=lambda path: path.name,
)
def test_the_examples_compile(path):
    analysis = analyse(path, proofs="none")
    examples = examples_of(analysis.checked)
    assert len(examples) >= 2
    label = analysis.document.value.labels[0].label_id
    for each in examples:
        rule = {"rule_id": "example", "condition": each.condition, "outcome": label}
        text = with_item(analysis.document.root, RULE.steps, rule)
        found = analyse(path, unsaved={path: text}, proofs="none").diagnostics
        assert [x for x in found if x.severity == "error"] == []


def test_renaming_changes_the_tests_that_name_it_and_nothing_else(tmp_path):
    text = FILES["plain"] + "tags: [{tag_id: t, when: \"input.text == 'r'\"}]\n"
    _, path = bench_with(tmp_path, text)
    tests = tmp_path / "p.tests.yaml"
    form = "tests:\n- {name: r, input: {text: r}, expect: {rule: %s, tags: [%s]}}\n"
    form += "- {name: t, expect: {assumed_rules: [%s, %s]}}\n"
    unsaved = {tests: form % ("r", "t", "r", "t")}
    assert renamed(analyse(path), unsaved, RULE, "r", "s") == {
        path: text.replace("rule_id: r", "rule_id: s"),
        tests: form % ("s", "t", "s", "t"),
    }
    assert renamed(analyse(path), unsaved, TAG, "t", "u")[tests] == form % ("r", "u", "r", "u")


@pytest.mark.parametrize(
    ("more", "name", "reason"),
    [
        ("", "", "give it a name"),
        ("      rollout: {percent: 5, by: text}\n", "s", "roll-out"),
        (
            "history: {past: {of: decisions, same: text, within: 1d}}\n"
            "definitions: {again: \"any(past.rule == 'r')\"}\n",
            "s",
            "past decisions",
        ),
    ],
)
def test_a_rule_is_not_renamed_if_that_would_change_decisions(tmp_path, more, name, reason):
    _, path = bench_with(tmp_path, FILES["plain"] + more)
    with pytest.raises(PlaybookError, match=reason):
        renamed(analyse(path), {}, RULE, "r", name)


def test_shadow_rules_are_proved_as_if_live_and_no_live_rule_is_blamed_for_them(tmp_path):
    rule = "    - {rule_id: %s, condition: %s, outcome: B, status: %s}\n"
    text = FILES["plain"] + rule % ("hidden", "input.text == 'a'", "shadow")
    text += rule % ("never", "length(input.text) > 5 and length(input.text) < 2", "shadow")
    text += rule % ("fine", "input.text == 'b'", "shadow")
    text += rule % ("later", "input.text == 'b'", "live")
    _, path = bench_with(tmp_path, text)
    found = check_fully(path, [path], {}, None)
    assert [x.message for x in found if x.code in ("rule-shadowed", "rule-never-fires")] == [
        "with shadow rules made live, the rule `hidden` never decides, because `r` always matches "
        "first",
        "the rule `never` can never match",
    ]


def test_a_tests_file_is_completed_from_its_playbook(tmp_path):
    bench, _ = bench_with(tmp_path, FILES["plain"])
    typed = "tests:\n  - name: 😀\n    expect: {label: "
    (path := tmp_path / "p.tests.yaml").write_text(typed)
    start, offered = WholeFile(bench, path).completions(typed, len(typed))
    assert (start, [each.label for each in offered]) == (len(typed), ["A", "B"])


def test_examples_are_of_the_text_and_the_amount_and_never_of_a_key_or_a_name(tmp_path):
    fields = dict.fromkeys(["till", "customer", "orderId", "items"], "integer")
    fields |= {"comment_author": "string", "content": "string", "amount": "float"}
    playbook = yaml.safe_load(BLOCK % "input.items > 1")
    playbook["history"] = {"past": {"of": "decisions", "same": "till", "within": "1d"}}
    for last in ("amount", "items"):
        playbook["input_context"] = [{"field_name": x, "field_type": t} for x, t in fields.items()]
        (path := tmp_path / "p.playbook.yaml").write_text(yaml.safe_dump(playbook))
        examples = examples_of(analyse(path, proofs="none").checked)
        assert [x.description.split("`")[1] for x in examples] == ["content", "content", last]
        del fields[last]


def test_a_rule_has_the_faults_of_the_lists_and_definitions_that_it_uses(tmp_path):
    (tmp_path / "words.txt").write_text("free\nsubscrib*\n")
    conditions = ["has_word(input.text, words)", "wordy", "odd", "input.text == 'a'"]
    playbook = yaml.safe_load(BLOCK % "x") | {"lists": {"words": "words.txt"}}
    playbook["definitions"] = {"wordy": conditions[0], "odd": "input.txet == 'b'"}
    playbook["decision_logic"]["hard_rules"] = [
        {"rule_id": f"r{at}", "condition": x, "outcome": "B"} for at, x in enumerate(conditions)
    ]
    (path := tmp_path / "p.playbook.yaml").write_text(yaml.safe_dump(playbook))
    analysis = analyse(path, proofs="none")
    found = faults_by_use(analysis, analysis.diagnostics)
    assert {use.id: [x.code for x in faults] for use, faults in found.items()} == {
        "r0": ["pattern-as-text"],
        "r1": ["pattern-as-text"],
        "r2": ["unknown-input"],
    }


def test_an_entry_that_looks_like_several_gets_a_remark():
    assert "`free, money` is one entry" in comma_remark(["gift", "free, money"])
    assert comma_remark(["gift card", "1,000"]) == ""
