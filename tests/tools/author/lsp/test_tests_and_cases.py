"""Tests and matching cases in the editor, completion in tests files, and hints for parameters."""

import asyncio

import pytest
import pytest_asyncio
from lsprotocol import types

from playbook_compiler.checker.functions import FUNCTIONS
from projects import write_project

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

OPTIONS = {"showsCases": True}
PLAYBOOK = """\
use_case_id: case
version: 1.0.0
input_context:
  - {field_name: account_id}
  - {field_name: text}
  - {field_name: email, required: false}
never_store: [input.email]
baseline_catalog_refs: [logins@1.0.0]
history:
  earlier: {of: decisions, same: [account_id], within: 7d}
labels: [{label_id: LOCK}, {label_id: ALLOW}]
scores:
  risk:
    - {signal_id: failing, when: logins.failed > 0, points: 1}
tags:
  - {tag_id: again, when: count(earlier) > 0}
decision_logic:
  hard_rules:
    - rule_id: begging
      condition: has_word(input.text, ['gift'])
      outcome: LOCK
    - {rule_id: trial, condition: risk >= 1, outcome: LOCK, status: shadow}
    - {rule_id: old, condition: logins.failed == 2, outcome: LOCK, status: off}
  default_label: ALLOW
"""
TESTS = """\
input: {account_id: a1}
tests:
  - name: a gift
    input: {text: a gift}
    expect: {label: LOCK}
  - name: a prize
    input: {text: a prize}
    expect: {label: LOCK}
"""
FILES = {
    "case.playbook.yaml": PLAYBOOK,
    "case.tests.yaml": TESTS,
    "catalog/logins.sql": "-- catalog_id: logins\n-- version: 1.0.0\n-- rows: one\n"
    "-- columns: country string, failed integer\n"
    "SELECT country, failed FROM sign_ins WHERE account_id = :account_id\n",
    "catalog/schema.sql": "CREATE TABLE sign_ins (account_id TEXT, country TEXT, failed INT);",
}
STALE = "Stale, run again · "


@pytest_asyncio.fixture(loop_scope="module")
async def editor(editor):
    write_project(editor.folder, files=FILES)
    editor.text, editor.tests = PLAYBOOK, editor.folder / "case.tests.yaml"
    return editor


async def lenses(editor, path, command="playbookc.test"):
    params = types.CodeLensParams(types.TextDocumentIdentifier(path.as_uri()))
    found = await editor.client.text_document_code_lens_async(params)
    return [each.command for each in found if each.command.command == command]


async def titles(editor, path):
    return [each.title for each in await lenses(editor, path)]


async def click(editor, lens):
    """Return the command's result, and the messages that came with it."""
    params = types.ExecuteCommandParams(lens.command, lens.arguments)
    result = await editor.client.workspace_execute_command_async(params)
    messages = [each.message for each in editor.client.messages]
    editor.client.messages.clear()
    return result, messages


async def failure(editor, severity):
    """Wait for the one failure, and return what it underlines and says."""
    for _ in range(400):
        [found] = await editor.shows("test-failed", path=editor.tests)
        if found.severity == severity:
            return editor.covered(found.range, editor.tests), found.message
        await asyncio.sleep(0.02)
    raise AssertionError(found)


async def test_a_failure_is_a_problem_until_it_is_stale_or_mended(editor):
    error, information = types.DiagnosticSeverity.Error, types.DiagnosticSeverity.Information
    editor.write(PLAYBOOK)
    [lens] = await lenses(editor, editor.path)
    assert lens.title == "Run tests"
    tally = "2 tests, 1 passed, 1 failed"
    assert await click(editor, lens) == (None, [f"case.tests.yaml: {tally}"])
    name, message = await failure(editor, error)  # in a file that is not open
    assert name == "a prize"
    assert message.startswith("label: expected LOCK, but got ALLOW\n")
    assert "begging did not match" in message
    editor.write(TESTS, editor.tests)
    assert await titles(editor, editor.tests) == [tally, "Passed", "Failed"]
    assert await titles(editor, editor.path) == [tally]

    query = editor.folder / "catalog/logins.sql"
    for path, text in [
        (editor.tests, "# It moves down.\n" + TESTS),
        (editor.path, PLAYBOOK.replace("'gift'", "'gifts'")),
        (query, FILES["catalog/logins.sql"].replace(":account_id", ":account_id AND failed > 0")),
    ]:
        editor.write(text, path)
        assert await failure(editor, information) == ("a prize", STALE + message)
        assert await titles(editor, editor.tests) == [
            STALE + each for each in (tally, "Passed", "Failed")
        ]
        editor.write(path.read_text(), path)
        assert await failure(editor, error) == ("a prize", message)

    editor.edit("'gift'", "'gift', 'prize'")
    third = "  - {name: hello, input: {text: hello}, expect: {rule: none}}\n"
    editor.write(TESTS + third, editor.tests)
    _, messages = await click(editor, (await lenses(editor, editor.tests))[0])
    assert messages == ["case.tests.yaml: 3 tests, 3 passed, 0 failed"]
    await editor.shows(path=editor.tests)


async def test_tests_that_cannot_run_say_why(editor):
    editor.write(TESTS.replace("LOCK", "'[x](command:y)'"), editor.tests)
    [lens] = await lenses(editor, editor.tests)
    assert (await click(editor, lens))[1] == [
        "Cannot run the tests of case.tests.yaml: case.tests.yaml:5: "
        "the playbook has no label `[x] (command:y)`"
    ]
    editor.close(editor.tests.as_uri())
    editor.tests.unlink()
    editor.write(PLAYBOOK)
    assert await lenses(editor, editor.path) == []
    _, [message] = await click(
        editor, types.Command("", lens.command, None, [editor.path.as_uri()])
    )
    assert message.endswith("it has none; they go in case.tests.yaml beside it")


async def test_the_cases_behind_a_lens(editor):
    cases = (
        "account_id,text,email,expected_label\n"
        "a1,a gift,kept@example.org,LOCK\n"
        'a2,"no prize\nRight (9)\x1b[2J",,ALLOW\n'
        "a3,prize,,\n"
        "a4,hello,,LOCK\n"
    )
    playbook = PLAYBOOK.replace("count(earlier) > 0", "logins.failed > 0")
    playbook = playbook.replace("  earlier: {of: decisions, same: [account_id], within: 7d}\n", "")
    files = {
        "cases.csv": cases,
        "data/sign_ins.csv": "account_id,country,failed\na1,NZ,0\na2,NZ,0\na3,NZ,0\na4,NZ,1\n",
        "playbookc.toml": 'database = "data"\ncases = "cases.csv"\n',
    }
    write_project(editor.folder, files=FILES | files)
    editor.write(playbook.replace("history:\n", "").replace("'gift'", "'gift', 'prize'"))
    found = await lenses(editor, editor.path, "playbookc.matches")
    assert [each.arguments[1] for each in found] == ["begging", "trial", "old", "again"]
    text, messages = await click(editor, found[0])
    assert messages == []
    head, wrong, case_2, right, case_1, unlabelled, case_3 = text.split("\n\n")
    assert head.splitlines()[:2] == [
        "begging matches 3 of 4 cases",
        "As LOCK: 1 right, 1 wrong, 1 unlabelled",
    ]
    assert [wrong, right, unlabelled] == ["Wrong (1)", "Right (1)", "Unlabelled (1)"]
    assert case_2.startswith("  Case 2, labelled ALLOW\n    input.text = no prize")
    assert case_1.startswith(
        "  Case 1, labelled LOCK\n    input.text = a gift\n      matched: gift\n"
    )
    assert case_3.startswith("  Case 3\n")
    assert all(line.startswith("  ") for line in case_2.splitlines())
    assert "\x1b" not in text
    assert "kept@" not in text

    editor.edit("outcome: LOCK\n", "outcome: LOKC\n")
    text, [message] = await click(editor, found[0])
    assert text is None
    assert message.startswith("Cannot find the cases of `begging`: the playbook has errors; ")


LABELS, COLUMNS = ["LOCK", "ALLOW"], ["country: ", "failed: "]
INPUTS = ["account_id: ", "text: ", "email: "]
IN_A_TEST = [
    ("input: {‸", INPUTS),
    ("input:\n      te‸", INPUTS),
    ("input: {text: ‸", []),
    ("evidence:\n      ‸", ["logins: ", "earlier: "]),
    ("evidence: {logins: [{country: NZ, fa‸}]}", COLUMNS),
    ("evidence:\n      logins:\n        - ‸", COLUMNS),
    ("evidence: {logins: {‸", ["error: "]),
    ("evidence: {nothing: [{‸", []),
    ("tables: {‸", ["sign_ins: "]),
    ("tables: {sign_ins: [{‸", ["account_id: ", *COLUMNS]),
    ("decisions: [{label: ‸", LABELS),
    ("decisions: [{route: ‸", ["auto", "review"]),
    ("replies: [{verdict: ‸", LABELS),
    ("replies: [{request_evidence: [‸", ["logins", "earlier"]),
    ("always_ask: ‸", ["true", "false"]),
    ("expect: {label: L‸}", LABELS),
    ("expect:\n      label: '‸", LABELS),
    ("expect:\n      label: LOCK # ‸", []),
    ("expect: {rule: ‸", ["begging", "none"]),
    ("expect: {route: ‸", ["auto", "review"]),
    ("expect: {shadow_matches: [‸", ["trial"]),
    ("expect:\n      tags:\n        - ‸", ["again"]),
    ("expect: {assumed_rules: [begging, ‸", ["begging", "again"]),
    ("expect: {scores: {‸", ["risk: "]),
    ("expect: {scores: {risk: {‸", ["total: ", "signals: "]),
    ("expect: {scores: {risk: {signals: [‸", ["failing"]),
]


async def inserted(editor, text, path):
    params = types.CompletionParams(**editor.write(text, path))
    found = await editor.client.text_document_completion_async(params)
    return found and [each.text_edit.new_text for each in found]


async def test_completion_in_a_tests_file(editor):
    start = "tests:\n  - name: new\n    "
    for typed, expected in IN_A_TEST:
        assert await inserted(editor, start + typed, editor.tests) == expected, typed
    for text, wanted in [
        ("‸", {"playbook: ", "tests: "}),
        ("input:\n  ‸", set(INPUTS)),
        ("tests:\n  - ‸", {"name: ", "expect: "}),
        (start + "expect: {‸", {"label: ", "rule: "}),
        (start + "decisions: [{‸", {"label: ", "ago: ", "times: "}),
        (start + "expect: {review_reasons: [‸", {"low_confidence"}),
    ]:
        assert wanted <= set(await inserted(editor, text, editor.tests)), text


async def test_completion_follows_the_playbook_that_is_named_and_unsaved(editor):
    editor.write(PLAYBOOK.replace("LOCK", "BAN"))
    other, text = editor.folder / "other.tests.yaml", "tests:\n  - expect: {label: ‸"
    assert await inserted(editor, text, other) is None  # another tool's file
    named = "playbook: case.playbook.yaml\n" + text
    assert await inserted(editor, named, other) == ["BAN", "ALLOW"]


async def hint(editor, condition):
    """Return the signature shown, with its current parameter in angle brackets, and its help."""
    at = editor.edit("has_word(input.text, ['gift'])", condition)
    found = await editor.client.text_document_signature_help_async(types.SignatureHelpParams(**at))
    if found is None:
        return None, None
    signature = found.signatures[found.active_signature]
    if found.active_parameter >= len(signature.parameters):
        return signature.label, None
    parameter, label = signature.parameters[found.active_parameter], signature.label
    start, end = parameter.label
    return f"{label[:start]}<{label[start:end]}>{label[end:]}", parameter.documentation


async def test_hints_for_parameters(editor):
    for typed, expected in [
        ("has_word(‸", "has_word(<text>, words)"),
        ("HAS_WORD (input.text, ['a, (b', 'c', ‸", "has_word(text, <words>)"),
        ("has_word('a, b‸", "has_word(<text>, words)"),
        ("\"has_word(lower(‸), 'a')\"", "lower(<text>)"),
        (">\n        similarity(lower(input.text),\n        ‸", "similarity(text, <text>)"),
        ("clamp((1 + ‸", "clamp(<value>, low, high)"),
        ("min(‸", "min(<value where condition>)"),
        ("min(1, ‸", "min(a, <b>, ...)"),
        ("at_least(2, a, b, c, d, ‸", "at_least(n, a, b, <...>)"),
        ("peak(count(x) per a, ‸", "peak(<aggregate per keys within duration>)"),
        ("lower(a, ‸", "lower(text)"),
        ("lower(a) ‸", None),
        ("unknown(‸", None),
        ("risk > 1 # lower(‸", None),
        ("risk > 1\n      description: lower(‸", None),
    ]:
        assert (await hint(editor, typed))[0] == expected, typed
    assert (await hint(editor, "round(1.5, ‸"))[1].endswith("If left out, 0.")
    assert (await hint(editor, "has_word(a, ‸"))[1] == "Takes text, or a list."
    for name in FUNCTIONS:
        assert (await hint(editor, f"{name}(‸"))[0].startswith(f"{name}(<")
