"""Connects the protocol's messages to the features."""

from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from typing import Any

from lsprotocol import types
from pygls.exceptions import JsonRpcException
from pygls.lsp.server import LanguageServer

from playbook_compiler.project import is_playbook, is_shared
from playbook_runtime.errors import PlaybookError
from playbookc.author.lsp.backtests import BACKTEST, Backtests, backtest_lenses
from playbookc.author.lsp.checks import is_ours
from playbookc.author.lsp.completion import TRIGGERS, complete
from playbookc.author.lsp.descriptions import hover
from playbookc.author.lsp.editor import Buffer, Editor, path_of
from playbookc.author.lsp.formatting import format_document
from playbookc.author.lsp.jobs import Jobs
from playbookc.author.lsp.matches import MATCHES, match_lenses, matching_cases
from playbookc.author.lsp.navigation import definition, outline, references
from playbookc.author.lsp.publishing import Publisher, quick_fixes
from playbookc.author.lsp.rename import prepare_rename, rename
from playbookc.author.lsp.runs_of_tests import TEST, RunsOfTests
from playbookc.author.lsp.scheduler import Scheduler
from playbookc.author.lsp.signatures import signature_help
from playbookc.author.lsp.tokens import LEGEND, semantic_tokens
from playbookc.author.testing.discovery import is_test_file

_Feature = Callable[[Editor, Path, Any], object]
_FEATURES: list[tuple[str, _Feature, object]] = [
    (types.TEXT_DOCUMENT_COMPLETION, complete, types.CompletionOptions(TRIGGERS)),
    (types.TEXT_DOCUMENT_SIGNATURE_HELP, signature_help, types.SignatureHelpOptions(["(", ","])),
    (types.TEXT_DOCUMENT_HOVER, hover, None),
    (types.TEXT_DOCUMENT_DEFINITION, definition, None),
    (types.TEXT_DOCUMENT_REFERENCES, references, None),
    (types.TEXT_DOCUMENT_PREPARE_RENAME, prepare_rename, None),
    (types.TEXT_DOCUMENT_RENAME, rename, None),
    (types.TEXT_DOCUMENT_DOCUMENT_SYMBOL, outline, None),
    (types.TEXT_DOCUMENT_FORMATTING, format_document, None),
    (types.TEXT_DOCUMENT_SEMANTIC_TOKENS_FULL, semantic_tokens, LEGEND),
]
_WATCHED = (
    "**/*.{sql,md,j2,txt}",
    "**/*.{playbook,definitions}.{yaml,yml,json}",
    "**/*.{tests,test}.{yaml,yml}",
    "**/playbookc.{toml,lock}",
)


class Server(LanguageServer):
    """The language server for playbooks and catalog SQL."""

    def __init__(self) -> None:
        # Whole texts, because pygls misplaces a partial edit that comes after U+2028.
        super().__init__("playbookc", version("playbookc"), types.TextDocumentSyncKind.Full)
        self.editor = Editor()
        self.publisher = Publisher(self.editor, self.text_document_publish_diagnostics)
        self.scheduler = Scheduler(self.editor, self.publisher)
        self.jobs = Jobs(self)
        self.backtests = Backtests(self.jobs, self.editor)
        self.tests = RunsOfTests(self.jobs, self.editor, self.publisher)
        self.shows_cases = False
        self.feature(types.INITIALIZE)(_initialize)
        self.feature(types.INITIALIZED)(_initialized)
        self.feature(types.TEXT_DOCUMENT_DID_OPEN)(_opened)
        self.feature(types.TEXT_DOCUMENT_DID_CHANGE)(_changed)
        self.feature(types.TEXT_DOCUMENT_DID_CLOSE)(_closed)
        self.feature(types.TEXT_DOCUMENT_DID_SAVE)(_saved)
        self.feature(types.WORKSPACE_DID_CHANGE_WATCHED_FILES)(_changed_on_disk)
        fix_options = types.CodeActionOptions([types.CodeActionKind.QuickFix])
        self.feature(types.TEXT_DOCUMENT_CODE_ACTION, fix_options)(_code_actions)
        self.feature(types.TEXT_DOCUMENT_CODE_LENS)(_lenses)
        self.command(BACKTEST)(_backtest)
        self.command(MATCHES)(_matches)
        self.command(TEST)(_test)
        for method, feature, options in _FEATURES:
            self.feature(method, options)(_for_playbooks(feature))

    def has_tests(self, path: Path) -> bool:
        """Say whether a file holds tests of a playbook. Other tools' files have such names too."""
        return is_test_file(path) and is_ours(path, self.editor.unsaved)

    def report_server_error(self, error: Exception, source: Any) -> None:
        """Keep quiet about a refusal, which the editor shows by itself."""
        if not isinstance(error, JsonRpcException):
            super().report_server_error(error, source)


def _for_playbooks(feature: _Feature) -> Callable[[Server, Any], object]:
    def handle(ls: Server, params: Any) -> object:
        path = path_of(params.text_document.uri)
        if path is None or path not in ls.editor.buffers:
            return None
        if not (
            is_playbook(path) or is_shared(path) or (feature is complete and ls.has_tests(path))
        ):
            return None
        ls.scheduler.catch_up(path)
        try:
            return feature(ls.editor, path, params)
        except PlaybookError as error:
            raise JsonRpcException(str(error), types.LSPErrorCodes.RequestFailed) from None

    return handle


def _initialize(ls: Server, params: types.InitializeParams) -> None:
    # The protocol has no way to show a command's result, so an editor says if it will.
    options = params.initialization_options
    ls.shows_cases = isinstance(options, dict) and options.get("showsCases") is True


def _initialized(ls: Server, params: types.InitializedParams) -> None:
    ls.editor.encoding = types.PositionEncodingKind(ls.workspace.position_encoding).value
    workspace = ls.client_capabilities.workspace
    watching = workspace.did_change_watched_files if workspace else None
    if watching and watching.dynamic_registration:
        watchers = [types.FileSystemWatcher(pattern) for pattern in _WATCHED]
        options = types.DidChangeWatchedFilesRegistrationOptions(watchers)
        wanted = types.Registration("files", types.WORKSPACE_DID_CHANGE_WATCHED_FILES, options)
        ls.client_register_capability(types.RegistrationParams([wanted]))


def _opened(ls: Server, params: types.DidOpenTextDocumentParams) -> None:
    document = params.text_document
    if path := path_of(document.uri):
        ls.editor.buffers[path] = Buffer(document.uri, document.version, document.text)
        if is_ours(path, ls.editor.unsaved):
            ls.scheduler.rescan()
            ls.scheduler.edited(path)
        _age_figures(ls)


def _changed(ls: Server, params: types.DidChangeTextDocumentParams) -> None:
    document = params.text_document
    if (path := path_of(document.uri)) and path in ls.editor.buffers and params.content_changes:
        text = params.content_changes[-1].text
        was_ours = is_ours(path, ls.editor.unsaved)
        ls.editor.buffers[path] = Buffer(document.uri, document.version, text)
        if was_ours != is_ours(path, ls.editor.unsaved):
            ls.scheduler.rescan()
        elif was_ours:
            ls.scheduler.edited(path)
        _age_figures(ls)


def _closed(ls: Server, params: types.DidCloseTextDocumentParams) -> None:
    if path := path_of(params.text_document.uri):
        was_ours = is_ours(path, ls.editor.unsaved)
        ls.editor.close(path)
        ls.backtests.close(path)
        _age_figures(ls)
        if was_ours:
            ls.publisher.expire(path)
            ls.scheduler.rescan()


def _saved(ls: Server, params: types.DidSaveTextDocumentParams) -> None:
    # For an editor that watches no files, this is the only news of the disk.
    ls.scheduler.rescan()
    ls.tests.review()
    ls.jobs.refresh_lenses()


def _changed_on_disk(ls: Server, params: types.DidChangeWatchedFilesParams) -> None:
    ls.scheduler.rescan()
    ls.tests.review()
    ls.jobs.refresh_lenses()


def _age_figures(ls: Server) -> None:
    """Have lenses that show figures asked for again, since any file may be one that was read."""
    ls.tests.review()
    if ls.backtests.last:
        ls.jobs.refresh_lenses()


def _code_actions(ls: Server, params: types.CodeActionParams) -> list[types.CodeAction] | None:
    if (path := path_of(params.text_document.uri)) is None or not is_ours(path, ls.editor.unsaved):
        return None
    ls.scheduler.catch_up(path)
    return quick_fixes(ls.editor, ls.publisher.found_in(path), params)


def _lenses(ls: Server, params: types.CodeLensParams) -> list[types.CodeLens] | None:
    path = path_of(params.text_document.uri)
    if path is None or path not in ls.editor.buffers:
        return None
    if ls.has_tests(path):
        return ls.tests.lenses_in_tests(path)
    if not is_playbook(path):
        return None
    ls.scheduler.catch_up(path)
    return [
        *ls.tests.lenses_in_playbook(path),
        *(match_lenses(ls.editor, path) if ls.shows_cases else []),
        *backtest_lenses(ls.editor, ls.backtests, path),  # last, as they may not fit on the line
    ]


# Each command is answered at its end, as an editor that cannot be told to refresh does so then.
async def _backtest(ls: Server, uri: str) -> None:
    await ls.backtests.run(_open_playbook(ls, uri))


async def _matches(ls: Server, uri: str, rule_id: str) -> str | None:
    return await matching_cases(ls.jobs, ls.editor, _open_playbook(ls, uri), rule_id)


async def _test(ls: Server, uri: str) -> None:
    path = path_of(uri)
    await ls.tests.run(path if path and is_test_file(path) else _open_playbook(ls, uri))


def _open_playbook(ls: Server, uri: str) -> Path:
    if (path := path_of(uri)) and path in ls.editor.buffers and is_playbook(path):
        return path
    raise JsonRpcException(f"{uri} is not an open playbook", types.LSPErrorCodes.RequestFailed)
