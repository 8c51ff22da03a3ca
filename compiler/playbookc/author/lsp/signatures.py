"""Hints for the parameters of the call that the cursor is in."""

import re
from pathlib import Path

from lsprotocol import types

from playbook_compiler.checker.functions import ACROSS_ROWS, FUNCTIONS, overloads
from playbook_runtime.expressions.describe import literal
from playbookc.author.lsp.cursor import CLOSED_TEXT, cursor_after
from playbookc.author.lsp.editor import Editor

_MORE = "..."


def signature_help(
    editor: Editor, path: Path, params: types.SignatureHelpParams
) -> types.SignatureHelp | None:
    """Return each way to write the innermost call, with the argument that is being typed."""
    before = editor.source(path).text[: editor.offset(path, params.position)]
    if (call := _open_call(cursor_after(before).expression() or "")) is None:
        return None
    name, commas = call
    signatures = [_signature(name, each, commas) for each in range(len(FUNCTIONS[name]))]
    fitting = (
        number
        for number, each in enumerate(signatures)
        if (each.active_parameter or 0) < len(each.parameters or ())
    )
    active = next(fitting, 0)
    return types.SignatureHelp(signatures, active, signatures[active].active_parameter)


def _open_call(expression: str) -> tuple[str, int] | None:
    """Return the innermost function whose bracket is open, and its commas so far."""
    code = re.split("['\"]", CLOSED_TEXT.sub("_", expression))[0]
    opened: list[tuple[str, int]] = []  # a list, or brackets that only group, have no name
    for mark in re.finditer(r"(?:\b(\w+)\s*)?\(|[\[\]),]", code):
        if mark[0][-1] in "([":
            opened.append(((mark[1] or "").lower(), 0))
        elif opened:
            name, commas = opened.pop()
            if mark[0] == ",":
                opened.append((name, commas + 1))
    return next((call for call in reversed(opened) if call[0] in FUNCTIONS), None)


def _signature(name: str, overload: int, commas: int) -> types.SignatureInformation:
    usage, doc = FUNCTIONS[name][overload]
    written = list(re.compile(r"[^ ,)][^,)]*").finditer(usage, len(name) + 1))
    abouts = _abouts(name, overload, len(written))
    parameters = [
        types.ParameterInformation(each.span(), about)
        for each, about in zip(written, abouts, strict=True)
    ]
    takes_any_number = written[-1][0] == _MORE or name in ACROSS_ROWS
    active = min(commas, len(written) - 1) if takes_any_number else commas
    return types.SignatureInformation(usage, doc, parameters, active)


def _abouts(name: str, overload: int, count: int) -> list[str | None]:
    """Say what each parameter takes. A function that is structure has no record to say so."""
    records = overloads(name)
    parameters = records[overload].signature.parameters_for(count) if records else None
    if parameters is None:
        return [None] * count
    return [
        f"Takes {each.words}{', or a list' if each.takes_list else ''}."
        + ("" if each.default is None else f" If left out, {literal(each.default)}.")
        for each in parameters
    ]
