"""Works out where the cursor is in a document, from the text before it alone."""

import re
from typing import NamedTuple

from playbook_compiler.checker.notices import value_spans
from playbook_compiler.documents.validation import KeyPath
from playbookc.author.lsp.symbols import role_of

CLOSED_TEXT = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""", re.DOTALL)
_LINE = re.compile(r"(?:\A|\r\n?|\n)( *)([^\r\n]*)")
_DASH = re.compile(r"-[ \t]+|-(?=[\r\n])")
_KEY = re.compile(r"""(["']?)([\w.<-]+)\1[ \t]*:(?:[ \t]+|(?=[\r\n])|\Z)""")
_ANCHOR = re.compile(r"&\S+[ \t]*")
_FLOW = re.compile(
    r"""\#[^\r\n]*|&[\w-]+|[\[\]{},:]|"(?:[^"\\\r\n]|\\.)*"?|'(?:[^'\r\n]|'')*'?
    |\S(?:[^\[\]{},:\r\n]|:(?=\S))*""",
    re.VERBOSE,
)


class Cursor(NamedTuple):
    """`typed` is the scalar so far, with its opening quote. Each list index in `path` is 0."""

    path: KeyPath
    typed: str
    may_be_key: bool

    @property
    def quote(self) -> str:
        return self.typed[:1] if self.typed[:1] in ("'", '"') else ""

    @property
    def is_in_comment(self) -> bool:
        is_plain = self.typed[:1] not in ("'", '"', "|", ">")
        return is_plain and bool(re.search(r"(?:^|\s)#.*\Z", self.typed))

    def expression(self) -> str | None:
        """Return the expression so far, if the cursor is in one of a playbook's."""
        role, quote = role_of(self.path), self.quote
        if role not in ("condition", "formula", "notice", "never stored") or self.is_in_comment:
            return None
        text = self.typed.removeprefix(quote)
        if quote:
            text = text.replace("''" if quote == "'" else '\\"', quote)
        if role != "notice":
            return text
        start, end = (value_spans(text) or [(0, -1)])[-1]
        return text[start:] if end >= len(text) else None  # else it is outside any `{{`


def cursor_after(text: str) -> Cursor:
    """Return the cursor at the end of `text`, which need not be valid YAML."""
    stack: list[tuple[int, str | int]] = []  # the column of each open key or dash
    value: int | None = None  # where the innermost one's value starts
    may_be_key = True
    for line in _LINE.finditer(text):
        indent, at, is_last = len(line[1]), line.start(2), line.end() == len(text)
        if (not is_last and line[2].strip()[:1] in ("", "#")) or line[2].rstrip() == "---":
            continue
        if value is not None and indent > _owner(stack, text[value]):
            may_be_key = False
            continue
        # A list may stand level with its key.
        reach = indent + bool(_DASH.match(text, at))
        while stack and (stack[-1][0] >= reach or stack[-1] == (indent, 0)):
            stack.pop()
        while dash := _DASH.match(text, at):
            stack.append((at - line.start(1), 0))
            at = dash.end()
        if key := _KEY.match(text, at):
            stack.append((at - line.start(1), key[2]))
            at = key.end()
        if anchor := _ANCHOR.match(text, at):
            at = anchor.end()
        may_be_key = key is None
        value = at if at < line.end() and (is_last or text[at] != "#") else None
    path, typed = tuple(step for _, step in stack), "" if value is None else text[value:]
    return _in_flow(path, typed) if typed[:1] in ("[", "{") else Cursor(path, typed, may_be_key)


def _owner(stack: list[tuple[int, str | int]], first: str) -> int:
    """Return the column that a line must pass to continue a value."""
    if stack:
        return stack[-1][0]
    return -1 if first == "{" else 2**31  # all of a JSON file, or else a stray word


def _in_flow(path: KeyPath, text: str) -> Cursor:
    steps: list[str | int | None] = []  # None is a mapping that waits for a key
    scalar = None
    for token in _FLOW.finditer(text):
        mark = token[0]
        if mark in ("[", "{"):
            steps.append(0 if mark == "[" else None)
        elif mark in ("]", "}"):
            del steps[-1:]
        elif steps and steps[-1] != 0 and mark in (",", ":"):
            steps[-1] = scalar[0].strip(" \"'") if scalar and mark == ":" else None
        scalar = None if mark in ("[", "]", "{", "}", ",", ":") else token
    typed = scalar[0] if scalar and scalar.end() == len(text) else ""
    inner = tuple(step for step in steps if step is not None)
    return Cursor(path + inner, typed, steps[-1:] == [None])
