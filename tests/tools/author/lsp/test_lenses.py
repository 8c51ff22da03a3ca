"""The lens over each rule, and the backtests that it runs."""

import asyncio
import os
import subprocess
import sys
from contextlib import suppress

import pytest
import pytest_asyncio
from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pytest_lsp import ClientServerConfig

from projects import write_project

pytestmark = [pytest.mark.long, pytest.mark.asyncio(loop_scope="module")]

PLAYBOOK = """\
use_case_id: case
version: 1.0.0
imports: [shared.definitions.yaml]
input_context:
  - {field_name: account_id, validation_pattern: '^a[0-9]$'}
baseline_catalog_refs: [logins@1.0.0]
labels: [{label_id: LOCK}, {label_id: ALLOW}]
lists:
  far: far.txt
decision_logic:
  hard_rules:
    - rule_id: guessing
      condition: many
      outcome: LOCK
    - {rule_id: abroad, condition: logins.country in far, outcome: LOCK}
    - {rule_id: trial, condition: logins.failed >= 1, outcome: LOCK, status: shadow}
    - {rule_id: old, condition: logins.failed == 2, outcome: LOCK, status: off}
    - {rule_id: dated, condition: logins.failed == 0, outcome: ALLOW, expires: 2999-01-01}
  default_label: ALLOW
"""
CASES = "account_id,expected_label\na1,LOCK\na2,ALLOW\na3,LOCK\na4,\n"
SETTINGS = 'database = "data"\ncases = "cases.csv"\n'
FILES = {
    "case.playbook.yaml": PLAYBOOK,
    "shared.definitions.yaml": "definitions:\n  many: logins.failed >= 10\n",
    "far.txt": "NZ\n",
    "catalog/logins.sql": "-- catalog_id: logins\n-- version: 1.0.0\n-- rows: one\n"
    "-- columns: country string, failed integer\n"
    "SELECT country, failed FROM logins WHERE account_id = :account_id\n",
    "data/logins.csv": "account_id,country,failed\na1,NZ,12\na2,US,10\na3,NZ,2\na4,NZ,0\n",
    "cases.csv": CASES,
    "playbookc.toml": SETTINGS,
}
OFFER, OFF = "Backtest for hits and precision", "Off, so not backtested"
OFFERS = [OFFER, OFFER, OFFER, OFF, OFFER]
FIGURES = [
    "2 hits, 50.0% precision (1 of 2 labelled) · 4 cases",
    "3 hits, 100.0% precision (2 of 2 labelled) · 4 cases",
    "in shadow: 3 hits, 66.7% precision (2 of 3 labelled) · 4 cases",
    OFF,
    "1 hit, none labelled · in shadow: 0 hits · 4 cases",
]
STALE = [each if each == OFF else f"Stale, run again · {each}" for each in FIGURES]
needs_pipes = pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs a named pipe")


@pytest_asyncio.fixture(loop_scope="module")
async def editor(editor):
    write_project(editor.folder, files=FILES)
    editor.text = PLAYBOOK
    editor.write(PLAYBOOK)
    editor.client.progress_reports.clear()
    return editor


async def lenses(client, path):
    document = types.TextDocumentIdentifier(path.as_uri())
    return await client.text_document_code_lens_async(types.CodeLensParams(document))


async def titles(editor):
    return [lens.command.title for lens in await lenses(editor.client, editor.path)]


def backtest(client, path):
    params = types.ExecuteCommandParams("playbookc.backtest", [path.as_uri()])
    return client.workspace_execute_command_async(params)


async def run(editor):
    """Backtest the playbook, and return the kind and text of each message."""
    await backtest(editor.client, editor.path)
    messages = [(each.type.name, each.message) for each in editor.client.messages]
    editor.client.messages.clear()
    return messages


async def held_run(editor):
    """Start a backtest, and return once it is waiting for its cases, which come through a pipe."""
    cases = editor.folder / "cases.csv"
    cases.unlink()
    os.mkfifo(cases)
    running = asyncio.ensure_future(backtest(editor.client, editor.path))
    while not running.done():
        with suppress(OSError):  # nothing is reading yet
            return running, open(os.open(cases, os.O_WRONLY | os.O_NONBLOCK), "wb", 0)
        await asyncio.sleep(0.01)
    raise AssertionError(f"the run did not wait: {editor.client.messages}")


async def test_it_only_offers_until_asked(editor):
    editor.edit("== 2", "== 3")
    found = await lenses(editor.client, editor.path)
    assert [each.command.title for each in found] == OFFERS
    assert [each.range.start.line for each in found] == [11, 14, 15, 16, 17]
    commands = editor.client.started.capabilities.execute_command_provider.commands
    assert found[0].command.command in commands
    assert list(found[0].command.arguments) == [editor.path.as_uri()]
    assert editor.client.progress_reports == {}


@pytest.mark.parametrize("settings", ["", 'database = "data"', 'cases = "cases.csv"', "cases = ["])
async def test_it_needs_both_settings(editor, settings):
    (editor.folder / "playbookc.toml").write_text(settings)
    assert await titles(editor) == []
    [(kind, message)] = await run(editor)
    assert kind == "Error"
    assert "playbookc.toml" in message


async def test_tags_of_a_playbook_that_needs_no_database(editor):
    (editor.folder / "playbookc.toml").write_text('cases = "cases.csv"')
    editor.write(
        "use_case_id: case\nversion: 1.0.0\ninput_context: [{field_name: account_id}]\n"
        "labels: [{label_id: LOCK}, {label_id: ALLOW}]\n"
        "decision_logic: {default_label: ALLOW, unmatched: default}\n"
        "tags: [{tag_id: second, when: input.account_id == 'a2'}]\n"
    )
    assert await titles(editor) == [OFFER]
    await run(editor)
    [title] = await titles(editor)
    assert title.startswith("1 hit · 4 cases")


async def test_figures_progress_and_refresh(editor):
    await titles(editor)
    before = editor.client.refreshes
    assert await run(editor) == []
    assert await titles(editor) == FIGURES
    assert editor.client.refreshes == before + 2
    [reports] = editor.client.progress_reports.values()
    assert (reports[0].kind, reports[-1].kind) == ("begin", "end")
    assert "Reading the cases" in [each.message for each in reports[1:-1]]


async def test_sources_serve_as_the_database(editor):
    (editor.folder / "playbookc.toml").write_text('cases = "cases.csv"\n[sources]\nauth = "data"')
    editor.write(
        "-- source: auth\n" + FILES["catalog/logins.sql"], editor.folder / "catalog/logins.sql"
    )
    await run(editor)
    assert (await titles(editor))[0].startswith(FIGURES[0])


async def test_unsaved_edits_are_stale_until_run(editor):
    await run(editor)
    editor.edit(
        "  default_label", "    - {rule_id: new, condition: many, outcome: LOCK}\n  default_label"
    )
    assert await titles(editor) == [*STALE, OFFER]
    editor.edit("outcome: LOCK\n", "outcome: [\n")
    assert {each.partition(",")[0] for each in await titles(editor)} == {"Stale", "Off"}
    editor.write(PLAYBOOK)
    assert await titles(editor) == FIGURES
    assert len(editor.client.progress_reports) == 1

    editor.edit("condition: many", "condition: many and logins.country == 'NZ'")
    await run(editor)
    assert (await titles(editor))[0] == "1 hit, 100.0% precision (1 of 1 labelled) · 4 cases"


async def test_a_change_to_anything_read_is_stale(editor):
    await run(editor)
    changes = [
        ("catalog/logins.sql", ":account_id", ":account_id AND failed > 0"),
        ("catalog/logins.sql", "SELECT", "SELEC"),
        ("shared.definitions.yaml", "10", "11"),
        ("far.txt", "NZ", "US"),
    ]
    for name, old, new in changes:
        path, before = editor.folder / name, editor.client.refreshes
        editor.write(FILES[name].replace(old, new), path)
        assert await titles(editor) == STALE, name
        assert editor.client.refreshes > before
        editor.close(path.as_uri())
        assert await titles(editor) == FIGURES
    # On disk, and with no word from the editor.
    changes += [("playbookc.toml", "cases =", "max_rows = 5\ncases ="), ("cases.csv", "a4", "a11")]
    for name, old, new in changes:
        assert await titles(editor) == FIGURES
        (editor.folder / name).write_text(FILES[name].replace(old, new))
        assert await titles(editor) == STALE, name
        (editor.folder / name).write_text(FILES[name])


async def test_undecided_and_refused_cases_and_warnings_are_shown(editor):
    logins = FILES["data/logins.csv"] + "a4,US,1\n"
    logins += "a5,US,1\n"
    cases = CASES + "b1,LOCK\na5,BAN\n"
    write_project(editor.folder, files=FILES | {"data/logins.csv": logins, "cases.csv": cases})
    [(kind, message)] = await run(editor)
    assert kind == "Warning"
    for part in ("1 case refused; the first is case 5", "1 case could not be decided", "`BAN`"):
        assert part in message
    assert (await titles(editor))[0].endswith("6 cases, 1 undecided, 1 refused · 3 warnings")


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"far.txt": None}, "the playbook has errors; "),
        ({"playbookc.toml": SETTINGS.replace('"data"', '"gone.duckdb"')}, "gone.duckdb"),
        ({"cases.csv": None}, "cases.csv"),
        ({"cases.csv": "who\na1\n"}, "account_id"),
    ],
)
async def test_a_failure_takes_the_place_of_the_figures(editor, files, reason):
    await run(editor)
    write_project(editor.folder, files=FILES | files)
    [(kind, message)] = await run(editor)
    assert kind == "Error"
    assert message.startswith("Cannot backtest case.playbook.yaml: ")
    assert reason in message
    assert {each.partition(":")[0] for each in await titles(editor)} == {
        "Last backtest failed",
        OFF,
    }


async def test_only_an_open_playbook_is_run(editor):
    query = editor.folder / "catalog/logins.sql"
    editor.write(FILES["catalog/logins.sql"], query)
    assert await lenses(editor.client, query) is None
    with pytest.raises(JsonRpcException, match="is not an open playbook"):
        await backtest(editor.client, query)


@needs_pipes
async def test_one_run_at_a_time_while_editing_goes_on(editor):
    running, pipe = await held_run(editor)
    with pipe:
        assert await run(editor) == [("Info", "case.playbook.yaml is already being backtested")]
        editor.edit("condition: many", "condition: not many")
        assert set(await titles(editor)) == {"Backtesting…", OFF}
        pipe.write(CASES.encode())
    await running
    assert await titles(editor) == STALE
    assert len(editor.client.progress_reports) == 1


@needs_pipes
@pytest.mark.parametrize("how", ["cancel", "close"])
async def test_a_run_can_be_stopped(editor, how):
    running, pipe = await held_run(editor)
    [(token, reports)] = editor.client.progress_reports.items()
    with pipe:
        if how == "cancel":
            editor.client.window_work_done_progress_cancel(
                types.WorkDoneProgressCancelParams(token)
            )
        else:
            editor.close(editor.path.as_uri())
            editor.write(PLAYBOOK)
        await running
        with pytest.raises(BrokenPipeError):  # the worker has gone
            pipe.write(CASES.encode())
    assert reports[-1].kind == "end"
    assert await titles(editor) == OFFERS


async def test_a_plain_client_and_a_driver_that_prints_or_crashes(tmp_path):
    in_worker = "import atexit, os, sys\nif 'playbookc.author.worker' in sys.orig_argv: "
    noise = in_worker + "atexit.register(os.write, 1, b'noise\\n')"
    path = write_project(tmp_path, files=FILES | {"site/sitecustomize.py": noise})
    paths = os.pathsep.join([str(tmp_path / "site"), *sys.path])
    command = [sys.executable, "-m", "playbookc", "lsp"]
    config = ClientServerConfig(command, server_env=os.environ | {"PYTHONPATH": paths})
    client = await config.start()
    try:
        await client.initialize_session(types.InitializeParams(types.ClientCapabilities()))
        item = types.TextDocumentItem(path.as_uri(), "yaml", 1, PLAYBOOK)
        client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        await backtest(client, path)
        assert [each.command.title for each in await lenses(client, path)] == FIGURES
        assert (client.progress_reports, client.messages) == ({}, [])

        (tmp_path / "site/sitecustomize.py").write_text(in_worker + "os._exit(3)")
        await backtest(client, path)
        title = (await lenses(client, path))[0].command.title
        assert title.startswith("Last backtest failed: the work ended early, with status 3")
    finally:
        await client.shutdown_session()
        await client.stop()


async def test_the_server_starts_without_the_backtest():
    code = "import sys, playbookc.author.lsp.server; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"duckdb", "playbookc.measure.backtest", "playbookc.project.services"}.isdisjoint(loaded)
