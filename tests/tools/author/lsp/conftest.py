"""One real server for each test module, and a fresh project for each test."""

import asyncio
import itertools
import re
import sys

import pytest_asyncio
from lsprotocol import types
from pytest_lsp import ClientServerConfig, client_capabilities

from projects import write_project

PLAYBOOK = """\
use_case_id: case
version: 1.0.0
input_context:
  - {field_name: account_id, description: Who signed in.}
baseline_catalog_refs:
  - logins@1.0.0
  - {catalog_id: account, version: 1.0.0}
labels:
  - {label_id: LOCK, description: Stolen., severity: HIGH}
  - label_id: ALLOW
definitions:
  abroad: logins.country != account.home
decision_logic:
  hard_rules:
    - rule_id: guessing
      condition: logins.failed >= 10 and abroad
      outcome: LOCK
  default_label: ALLOW
"""
CODECS = {"utf-8": ("utf-8", 1), "utf-16": ("utf-16-le", 2), "utf-32": ("utf-32-le", 4)}


class Editor:
    """Drives a client, and counts positions without the server's help."""

    def __init__(self, client, folder):
        self.client, self.folder, self.text = client, folder, PLAYBOOK
        self.path = write_project(folder, files={"case.playbook.yaml": PLAYBOOK})
        self.buffers = {}
        self._versions = itertools.count(1)
        self._codec, self._size = CODECS[client.started.capabilities.position_encoding]

    def write(self, text, path=None):
        """Open or change a file. A `‸` is the cursor; return the parameters that name it."""
        uri, version = (path or self.path).as_uri(), next(self._versions)
        lines = re.split(r"\r\n?|\n", text.partition("‸")[0])
        position = types.Position(len(lines) - 1, len(lines[-1].encode(self._codec)) // self._size)
        text = text.replace("‸", "")
        if uri in self.buffers:
            change = types.TextDocumentContentChangeWholeDocument(text)
            document = types.VersionedTextDocumentIdentifier(version, uri)
            self.client.text_document_did_change(
                types.DidChangeTextDocumentParams(document, [change])
            )
        else:
            item = types.TextDocumentItem(uri, "yaml", version, text)
            self.client.text_document_did_open(types.DidOpenTextDocumentParams(item))
        self.buffers[uri] = text
        return {"text_document": types.TextDocumentIdentifier(uri), "position": position}

    def edit(self, old, new):
        assert old in self.text
        return self.write(self.text.replace(old, new, 1))

    def close(self, uri):
        del self.buffers[uri]
        document = types.TextDocumentIdentifier(uri)
        self.client.text_document_did_close(types.DidCloseTextDocumentParams(document))

    async def shows(self, *codes, path=None):
        """Wait until a file has just these diagnostics, and return them."""
        uri = (path or self.path).as_uri()
        for _ in range(4000):
            found = self.client.diagnostics.get(uri)
            if found is not None and tuple(each.code for each in found) == codes:
                return found
            await asyncio.sleep(0.005)
        raise AssertionError(f"wanted {codes}, but the editor shows {found}")

    def covered(self, span, path=None):
        text = self._text(path)
        return text[self._offset(text, span.start) : self._offset(text, span.end)]

    def applied(self, edits, path=None):
        text = self._text(path)
        for edit in sorted(edits, key=lambda each: each.range.start, reverse=True):
            start, end = (self._offset(text, at) for at in (edit.range.start, edit.range.end))
            text = text[:start] + edit.new_text + text[end:]
        return text

    def _text(self, path):
        path = path or self.path
        return self.buffers.get(path.as_uri()) or path.read_bytes().decode()

    def _offset(self, text, position):
        start = [0, *(end.end() for end in re.finditer(r"\r\n?|\n", text))][position.line]
        units = text[start:].encode(self._codec)[: position.character * self._size]
        return start + len(units.decode(self._codec))


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def client(request):
    command = [sys.executable, "-m", "playbookc", "lsp", "--stdio"]
    client = await ClientServerConfig(server_command=command).start()
    client.registrations, client.refreshes = [], 0

    @client.feature(types.CLIENT_REGISTER_CAPABILITY)
    def register(params):
        client.registrations += params.registrations

    @client.feature(types.WORKSPACE_CODE_LENS_REFRESH)
    def refresh(params):
        client.refreshes += 1

    capabilities = client_capabilities("visual-studio-code")
    capabilities.general.position_encodings = [getattr(request, "param", "utf-16")]
    options = getattr(request.module, "OPTIONS", None)
    client.started = await client.initialize_session(
        types.InitializeParams(capabilities, initialization_options=options)
    )
    yield client
    await client.shutdown_session()
    await client.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def editor(client, tmp_path):
    editor = Editor(client, tmp_path / "a project é")
    yield editor
    for uri in list(editor.buffers):
        editor.close(uri)
    assert client.messages == []
