"""YAML and JSON as one stream of events. Neither parser recurses, so depth cannot crash them."""

import json
import re
from collections.abc import Iterator
from typing import Any, Literal, NamedTuple

import yaml

MAX_DEPTH = 100
TOO_DEEP = f"this file is nested past the limit of {MAX_DEPTH} levels"

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_KINDS: dict[type, Any] = {
    yaml.MappingStartEvent: "mapping",
    yaml.SequenceStartEvent: "sequence",
    yaml.MappingEndEvent: "end",
    yaml.SequenceEndEvent: "end",
    yaml.AliasEvent: "alias",
}
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"|[{}\[\]]|[^\s{}\[\],:"]+')
_QUOTE_IT = "put the whole value in double quotes"
# What libyaml says, and what an author can do about it.
_YAML_PROBLEMS = (
    ("mapping values are not allowed", "a `:` and a space here would start a new key",
     f"check this line's indentation; if the `:` is part of the value, {_QUOTE_IT}"),
    ("expected ':'", "this line has no `:` after its key", "write `key: value`, with a space"),
    ("end of stream", "this quote is never closed", "add the closing quote"),
    ("unknown escape", "a backslash has a special meaning inside double quotes",
     "write `\\\\` for a backslash, or use single quotes"),
    ("expected ',' or ']'", "a `,` or the closing `]` is missing", "write a list like `[a, b]`"),
    ("expected ',' or '}'", "a `,` or the closing `}` is missing",
     f"if a value holds a comma, colon or bracket, {_QUOTE_IT}"),
    ("expected key", "this does not line up with the keys above it",
     f"check the indentation; if a value starts with a quote or a bracket, {_QUOTE_IT}"),
    ("expected '-'", "this does not line up with the list above it", "check the indentation"),
    ("expected comment or line break", "text cannot follow a `>` or `|` that starts a value",
     f"move the text to the next line, indented; if the sign is part of it, {_QUOTE_IT}"),
    ("cannot start any token", "a value cannot start with this character", _QUOTE_IT),
)  # fmt: skip


class Event(NamedTuple):
    """A scalar, an alias, or the start or end of a collection."""

    kind: Literal["scalar", "mapping", "sequence", "end", "alias"]
    start: int
    end: int
    text: str = ""
    style: str = ""
    anchor: str | None = None


class DocumentError(Exception):
    """A fault after which the rest of the document cannot be read."""

    def __init__(
        self, message: str, start: int, help: str | None = None, code: str = "yaml-syntax"
    ) -> None:
        super().__init__(message)
        self.start = start
        self.help = help
        self.code = code


def yaml_events(text: str) -> Iterator[Event]:
    """Yield the events of a YAML document."""
    documents = 0
    try:
        events: Iterator[Any] = yaml.parse(text, _LOADER)
        for event in events:
            kind, start = type(event), event.start_mark.index
            if getattr(event, "tag", None) is not None:
                help = f"for the opposite of a test, write `not`; to keep the `!`, {_QUOTE_IT}"
                raise DocumentError(
                    "a value cannot start with `!`: YAML tags are refused", start, help
                )
            if kind is yaml.ScalarEvent:
                if documents > 1 and event.value:
                    raise _second_document(start)
                if documents == 1:
                    style = event.style or ""
                    yield Event(
                        "scalar", start, event.end_mark.index, event.value, style, event.anchor
                    )
            elif kind in _KINDS:
                if documents > 1:
                    raise _second_document(start)
                anchor = getattr(event, "anchor", None)
                yield Event(_KINDS[kind], start, event.end_mark.index, anchor=anchor)
            elif kind is yaml.DocumentStartEvent:
                documents += 1
    except yaml.MarkedYAMLError as error:
        raise _reword(error, text) from None
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        message = f"there is a control character here (U+{code:04X})"
        raise DocumentError(message, max(0, text.find(chr(code))), "delete it") from None


def json_events(text: str) -> Iterator[Event]:
    """Yield the events of a JSON document. YAML parsers refuse some JSON, such as emoji escapes."""
    try:
        json.loads(text, parse_int=str)
    except json.JSONDecodeError as error:
        problem = error.msg[0].lower() + error.msg[1:].removesuffix(" at").removesuffix(" starting")
        help = "JSON needs double quotes, and allows no comments and no comma before `}` or `]`"
        raise DocumentError(f"this is not valid JSON: {problem}", error.pos, help) from None
    except RecursionError:
        raise DocumentError(TOO_DEEP, 0, code="limit-exceeded") from None
    for token in _JSON_TOKEN.finditer(text):
        word = token[0]
        if word[0] == '"':
            value = json.loads(word)
            if not value.isascii() and re.search("[\ud800-\udfff]", value):
                raise DocumentError(
                    "this text holds half of a `\\u` pair",
                    token.start(),
                    "type the character itself",
                )
            yield Event("scalar", *token.span(), value, '"')
        elif word in "{[":
            yield Event("mapping" if word == "{" else "sequence", *token.span())
        else:
            yield Event("end" if word in "]}" else "scalar", *token.span(), word)


def _second_document(start: int) -> DocumentError:
    return DocumentError("a second document starts here", start, "remove the `---` above it")


def _reword(error: yaml.MarkedYAMLError, text: str) -> DocumentError:
    problem = error.problem or "it cannot be read"
    at = error.problem_mark.index if error.problem_mark else 0
    if ("end of stream" in problem or "expected ':'" in problem) and error.context_mark:
        at = error.context_mark.index
    if "nesting depth" in problem:
        return DocumentError(TOO_DEEP, at, code="limit-exceeded")
    line_start = text.rfind("\n", 0, at) + 1
    indent = re.compile(r"[^\S\r\n]*").match(text, line_start)
    if odd := re.search("[^ ]", indent[0] if indent else ""):
        what = "a tab" if odd[0] == "\t" else "a no-break space"
        message = f"this line is indented with {what}"
        return DocumentError(message, line_start + odd.start(), "indent with plain spaces only")
    if text.startswith("```", at):
        return DocumentError("this is a Markdown code fence", at, "delete both lines of ```")
    # The key runs on into the next line, so the parser may only stop there.
    nearby = text.rfind("\n", 0, max(0, line_start - 1)) + 1
    if odd := re.compile(r"(?m)^[ -]*\w+:([^\S \t\r\n])").search(text, nearby, at + 200):
        return DocumentError("a no-break space follows this `:`", odd.start(1), "use a plain space")
    if error.context_mark and (flow := re.search(r"expected ',' or '(.)'", problem)):
        start = error.context_mark.index
        opener, closer = text[start], flow[1]
        if opener in "[{" and text.count(opener, start) > text.count(closer, start):
            return DocumentError(f"this `{opener}` is never closed", start, f"add a `{closer}`")
    if "expected key" in problem and re.search(r""":\s+['"\[{]""", text[line_start:at]):
        message = "the value seems to end at the quote or bracket before this"
        return DocumentError(message, at, _QUOTE_IT)
    for phrase, message, help in _YAML_PROBLEMS:
        if phrase in problem:
            return DocumentError(message, at, help)
    return DocumentError(f"this is not valid YAML: {problem}", at)
