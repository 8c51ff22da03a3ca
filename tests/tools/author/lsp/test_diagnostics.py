"""Diagnostics follow the text, in the right file."""

import pytest
from lsprotocol import types

pytestmark = [pytest.mark.slow, pytest.mark.asyncio(loop_scope="module")]


def changed_on_disk(editor, path):
    event = types.FileEvent(path.as_uri(), types.FileChangeType.Changed)
    editor.client.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))


async def test_unsaved_text_is_checked_and_cleared(editor):
    editor.edit("logins.failed", "logins.faild")
    [found] = await editor.shows("unknown-column")
    assert found.message == "`logins` has no column `faild`\nhelp: did you mean `failed`?"
    assert (found.severity, editor.covered(found.range)) == (1, "faild")
    editor.write(editor.text)
    await editor.shows()


async def test_closing_clears(editor):
    editor.write("a: [")
    await editor.shows("yaml-syntax")
    editor.close(editor.path.as_uri())
    await editor.shows()


@pytest.mark.parametrize("is_open", [True, False])
async def test_a_changed_query_rechecks_its_playbook(editor, is_open):
    sql = editor.folder / "catalog" / "logins.sql"
    if is_open:
        editor.write(editor.text)
    editor.write(sql.read_text().replace("failed", "failures"), sql)
    await editor.shows("unknown-column")
    editor.close(sql.as_uri())
    await editor.shows()


async def test_a_fault_in_sql_is_shown_there_once(editor):
    sql = editor.folder / "catalog" / "logins.sql"
    editor.write(editor.text)
    editor.write(sql.read_text().replace("integer", "int"), sql)
    await editor.shows()
    [found] = await editor.shows("catalog-header", path=sql)
    assert editor.covered(found.range, sql) == "int"
    editor.write(sql.read_text(), sql)
    await editor.shows(path=sql)


async def test_a_playbook_clears_what_it_caused_in_a_closed_file(editor):
    sql = editor.folder / "catalog" / "logins.sql"
    editor.edit("account_id", "user")
    await editor.shows("unbound-parameter", path=sql)
    editor.write(editor.text)
    await editor.shows(path=sql)


async def test_watched_files(editor):
    editor.write(editor.text)
    await editor.shows()
    assert [each.method for each in editor.client.registrations] == [
        "workspace/didChangeWatchedFiles"
    ]
    sql = editor.folder / "catalog" / "logins.sql"
    sql.unlink()
    changed_on_disk(editor, sql)
    await editor.shows("unknown-query")


@pytest.mark.parametrize("line", ["dialekt = 'duckdb'", "dialect = ", "max_rows = 0"])
async def test_bad_settings(editor, line):
    settings = editor.folder / "playbookc.toml"
    settings.write_text(f"# ours\n{line}\n")
    at = editor.edit("logins.failed", "logins.fai‸led")
    [found] = await editor.shows("invalid-value", path=settings)
    assert editor.covered(found.range, settings) == line
    [found] = await editor.shows("invalid-value")
    assert found.message.startswith("playbookc.toml: ")
    assert await editor.client.text_document_hover_async(types.HoverParams(**at))
    settings.write_text("")
    changed_on_disk(editor, settings)
    await editor.shows(path=settings)
    await editor.shows()


@pytest.mark.parametrize("name", ["compose.yaml", "report.sql"])
async def test_other_files_are_left_alone(editor, name):
    other = editor.folder / name
    at = editor.write("a: [‸", other)
    assert await editor.client.text_document_completion_async(types.CompletionParams(**at)) is None
    editor.write(editor.text)
    await editor.shows()
    assert other.as_uri() not in editor.client.diagnostics


async def test_it_survives_any_text(editor):
    texts = [editor.text[:end] + "‸" for end in range(0, len(editor.text), 11)]
    texts += [f"{editor.text[:at]}{c}‸{editor.text[at:]}" for at in (70, 330) for c in '"[{*\t\0']
    texts += ["- ‸", "[" * 500, "labels: 3\ndefinitions: [a]\n'': 1", "definitions: {'': }", "}:‸"]
    client = editor.client
    for text in texts:
        at = editor.write(text)
        document = at["text_document"]
        await client.text_document_completion_async(types.CompletionParams(**at))
        await client.text_document_hover_async(types.HoverParams(**at))
        await client.text_document_definition_async(types.DefinitionParams(**at))
        await client.text_document_document_symbol_async(types.DocumentSymbolParams(document))
        await client.text_document_semantic_tokens_full_async(types.SemanticTokensParams(document))
    editor.edit("outcome: LOCK", "outcome: LOK")
    await editor.shows("unknown-label")


async def test_the_solver_reports_after_the_fast_checks_and_an_edit_clears_it(editor):
    editor.edit("logins.failed", "false and logins.failed")
    await editor.shows()
    await editor.shows("rule-never-fires")
    editor.write(editor.text)
    await editor.shows()
