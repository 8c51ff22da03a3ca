"""Rename, quick fixes and formatting."""

import pytest
from lsprotocol import types
from pygls.exceptions import JsonRpcException

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]

USES = """\
definitions:
  "NAME": logins.country != account.home
  plain: &shared NAME and logins.ip != 'abroad'
  alias: *shared
  single: 'logins.ip == ''😀'' and NAME'
  double: "logins.ip == \\"\\u00e9\\" and\\n  NAME"
  folded: >  # abroad
    NAME or
    (NAME)
  unfinished: NAME and
  texts: [abroad]
evidence_request_policy:
  trigger_deep_dive_if: NAME
  stop_investigation_if: the user is plainly abroad
confidence_computation: {formula: "if(NAME, 0.5, 1)"}
"""


async def rename(editor, at, name):
    params = types.RenameParams(new_name=name, **at)
    return (await editor.client.text_document_rename_async(params)).changes


async def test_rename_a_definition_in_any_quoting(editor):
    text = editor.text.replace("definitions:\n  abroad: logins.country != account.home\n", USES)
    text = text.replace("and abroad", "and NAME‸")
    at = editor.write(text.replace("NAME", "abroad"))
    span = await editor.client.text_document_prepare_rename_async(types.PrepareRenameParams(**at))
    assert editor.covered(span) == "abroad"
    [edits] = (await rename(editor, at, "away")).values()
    assert editor.applied(edits) == text.replace("NAME", "away").replace("‸", "")


@pytest.mark.parametrize(
    ("name", "plain", "quoted"),
    [("BAN", "BAN", "'BAN'"), ("don't, ever", '"don\'t, ever"', "'don''t, ever'")],
)
async def test_rename_a_label_and_its_tests(editor, name, plain, quoted):
    tests = editor.folder / "case.tests.yaml"
    cases = "tests:\n- name: LOCK\n  inputs: {label: LOCK}\n  expect: {label: @}\n"
    cases += "  replies: [{verdict: @}]\n"
    tests.write_text(cases.replace("@", "LOCK"))
    changes = await rename(editor, editor.edit("outcome: LOCK", "outcome: 'L‸OCK'"), name)
    expected = editor.text.replace("outcome: LOCK", f"outcome: {quoted}").replace("LOCK", plain)
    assert editor.applied(changes[editor.path.as_uri()]) == expected
    assert editor.applied(changes[tests.as_uri()], tests) == cases.replace("@", plain)


@pytest.mark.parametrize(
    ("old", "new", "name", "reason"),
    [
        ("LOCK", "L‸OCK", "ALLOW", "already a label"),
        ("LOCK", "L‸OCK", " ", "write one line"),
        ("abroad", "ab‸road", "logins", "id of a query"),
        ("abroad", "ab‸road", "NOT", "the language uses"),
        ("abroad", "ab‸road", "far away", "use letters"),
        ("and abroad", "and ab‸road and account.home == US", "US", "change its meaning"),
        ("and abroad", "and ab‸road and account.home == FRANCE", "france", "would break line 16"),
        ("logins.failed", "logins.fa‸iled", "x", "only labels, definitions"),
        ("outcome: LOCK", "outcome: L‸OCK\n  [", "BAN", "syntax first"),
    ],
)
async def test_rename_refuses(editor, old, new, name, reason):
    with pytest.raises(JsonRpcException, match=reason):
        await rename(editor, editor.edit(old, new), name)


async def test_rename_refuses_unreadable_tests(editor):
    editor.write("tests: [", editor.folder / "case.tests.yaml")
    with pytest.raises(JsonRpcException, match=r"mend case\.tests\.yaml first"):
        await rename(editor, editor.edit("LOCK", "L‸OCK"), "BAN")


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [("case.playbook.yaml", "failed", "faild"), ("catalog/logins.sql", "integer", "int")],
)
async def test_quick_fix(editor, file, right, wrong):
    path = editor.folder / file
    at = editor.write(path.read_text().replace(right, wrong + "‸"), path)
    span = types.Range(at["position"], at["position"])
    params = types.CodeActionParams(at["text_document"], span, types.CodeActionContext([]))
    [action] = await editor.client.text_document_code_action_async(params)
    assert action.title == f"Change `{wrong}` to `{right}`"
    assert editor.applied(action.edit.changes[path.as_uri()], path) == path.read_text()


@pytest.mark.parametrize("end", ["\n", "\r\n"])
async def test_formatting(editor, end):
    async def edits(text):
        document, options = editor.write(text)["text_document"], types.FormattingOptions(2, True)
        params = types.DocumentFormattingParams(document, options)
        return await editor.client.text_document_formatting_async(params)

    tidy = editor.text.replace("\n", end)
    assert editor.applied(await edits(tidy.replace(" >= 10 and", ">=10  AND"))) == tidy
    assert not await edits(tidy)
    assert await edits("a: [") is None


async def test_an_imported_name_is_checked_and_renamed_in_its_own_file(editor):
    shared = editor.folder / "a.definitions.yaml"
    shared.write_text("definitions:\n  busy: peak(count(logins) within 1h) > 3\n")
    editor.text = "imports: [a.definitions.yaml]\n" + editor.text.replace(
        "and abroad", "and abroad and busy"
    )
    editor.path.write_text(editor.text)
    changes = await rename(editor, editor.edit("and busy", "and bu‸sy"), "hot")
    assert editor.applied(changes[editor.path.as_uri()]) == editor.text.replace("busy", "hot")
    assert editor.applied(changes[shared.as_uri()], shared).startswith("definitions:\n  hot: peak")
    editor.write("definitions:\n  busy: logins.faild > 3\n", shared)
    [fault] = await editor.shows("unknown-column", path=shared)
    assert editor.covered(fault.range, shared) == "faild"
