"""Cuts a script or a dump into statements, and a statement into words.

sqlglot's tokenizer needs to know the dialect, stops at the first thing that it cannot read, and is
too slow for a large dump.
"""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from playbook_compiler.dialect_names import ESCAPES_WITH_BACKSLASH

_STRING = r"'(?:[^']++|'')*+'"
_ESCAPED = r"'(?:[^'\\]++|\\.|'')*+'"
_NAME = r'"(?:[^"]++|"")*+"|`(?:[^`]++|``)*+`'
_DOLLARS = r"\$(?P<tag>(?:[^\W\d]\w*)?)\$.*?\$(?P=tag)\$"
# MySQL runs what is in `/*!50001 ... */`, so only the two ends of that are passed over.
_COMMENT = (
    r"--[^\n]*+|/\*M?![0-9]++(?!\\)|/\*!|\*/|\n[ \t]*+#(?![>#-])[^\n]*+"
    r"|/\*(?:[^*/]++|\*(?!/)|/(?!\*)|/\*.*?\*/)*+\*/|/\*.*?\*/"
)
# Commands of psql, sqlite3 and sqlcmd end with their line.
_BETWEEN = re.compile(rf"(?is)(?:\s++|{_COMMENT}|(?:\\(?!copy)|[#.]|//)[^\n]*+|go\b|;)*+")
_DELIMITER = re.compile(r"(?i)delimiter[ \t]+(\S+)")
_COPY = re.compile(r"(?is)\\?copy\b.*\bfrom\s+stdin\b")
_END_OF_DATA = re.compile(r"(?m)^\\\.[ \t]*$|\Z")
_ROUTINE = re.compile(
    r"(?i)create\s+(?:(?!table\b|view\b)[^\s(]+\s+){0,5}?(?:function|procedure|trigger|event|task)\s"
)
_WANTED = re.compile(
    r"(?i)(?!(?:insert|comment|grant|revoke|select|explain|create\s+(?:unique\s+)?index)\b)"
)
_NEXT = re.compile(
    r"(?i)[\n;][ \t]*(create\s+(?:or\s+replace\s+)?(?:table|view|type)|alter\s+table)\s"
)
_BLOCK = re.compile(
    rf"(?is){_STRING}|{_NAME}|{_DOLLARS}|(?<![\w.])(?:end\s+(?:if|loop|while|repeat|for)"
    r"|(?P<close>end(?:\s+case)?)|(?P<open>begin(?!\s*(?:[;,)=]|transaction\b))|case))\b"
)
_WORD = re.compile(rf"(?s){_STRING}|{_NAME}|{_DOLLARS}|[\w$]+|\S")
_BRACKET = re.compile(rf"""(?s){_STRING}|{_NAME}|{_DOLLARS}|[][(){{}}'"`]""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "0": "\0", "'": "''"}


class Command(NamedTuple):
    """A statement without its comments, and with its strings written in the standard way."""

    start: int
    text: str


class DdlError(Exception):
    """Why a statement cannot be read."""


def commands_in(script: str, dialect: str | None) -> Iterator[Command]:
    """Yield the statements that may define something. Data and routines are left out."""
    script = script.replace("\r\n", " \n").replace("\r", "\n")
    escapes = "standard_conforming_strings" not in script and bool(
        dialect in ESCAPES_WITH_BACKSLASH or re.search(r"(?:ENGINE|engine) ?=|/\*!\d", script)
    )
    at, delimiter = 0, ";"
    while (start := _end_of(_BETWEEN, script, at)) < len(script):
        if found := _DELIMITER.match(script, start):
            at, delimiter = found.end(), found[1]
            continue
        body = _body(delimiter, escapes)
        end = _end_of(body, script, start)
        if _COPY.match(script, start, end):
            end = next(_END_OF_DATA.finditer(script, end)).start()
        elif script[start] == "\\":
            end = script.find("\n", start) % (len(script) + 1)
        elif _WANTED.match(script, start):
            text = _plain(script[start:end], escapes)
            if _ROUTINE.match(text):
                end = _end_of_routine(script, start, escapes) if delimiter == ";" else end
            else:
                # A lost `;` or quote must not take the next table with it.
                following = text[:2].lower() != "do" and _NEXT.search(text)
                if following and (cut := _NEXT.search(script, start, end)):
                    end = cut.start(1)
                    text = _plain(script[start:end], escapes)
                yield Command(start, text.strip().rstrip(";"))
        at = end + len(delimiter) if script.startswith(delimiter, end) else end


def words_of(text: str) -> list[str]:
    """Split a command's text. All that is in a pair of brackets is one word. Raises DdlError."""
    words, at = [], 0
    while found := _WORD.search(text, at):
        at = found.end()
        if found[0] in "()[]{}'\"`":
            at = _end_of_brackets(text, found.start())
        words.append(text[found.start() : at])
    return words


def items_of(words: list[str]) -> list[list[str]]:
    """Split words at their commas."""
    items: list[list[str]] = [[]]
    for word in words:
        if word == ",":
            items.append([])
        else:
            items[-1].append(word)
    return [item for item in items if item]


def unquoted(word: str) -> str:
    """Return a name or a string without its quotes."""
    return word[1:-1].replace(word[-1] * 2, word[-1]) if word[0] in "'\"`[" else word


class Words:
    """A statement's words, which are used up from the left."""

    def __init__(self, words: list[str]) -> None:
        self.rest = words

    def peek(self) -> str:
        """Return the next word in small letters, or nothing at the end."""
        return self.rest[0].lower() if self.rest else ""

    def take(self, *phrases: str) -> bool:
        """Pass over the first of these phrases that comes next, and say whether one did."""
        first = self.peek()
        for words in map(str.split, phrases):
            if words[0] == first and [word.lower() for word in self.rest[: len(words)]] == words:
                self.rest = self.rest[len(words) :]
                return True
        return False

    def skip_to(self, phrase: str) -> bool:
        """Pass over all up to the end of a phrase, if it is there."""
        words, small = phrase.split(), [word.lower() for word in self.rest]
        for at in range(len(small)):
            if small[at : at + len(words)] == words:
                self.rest = self.rest[at + len(words) :]
                return True
        return False

    def name(self) -> tuple[str, ...]:
        """Take a name, and return its dotted parts in small letters. Raises DdlError."""
        if not self.rest or not re.match(r"""[\w$"`'[]""", self.rest[0]):
            raise DdlError(
                f"a name is missing before `{self.rest[0][0]}`" if self.rest else "it ends too soon"
            )
        first, self.rest = unquoted(self.rest[0]).lower(), self.rest[1:]
        return (first, *self.name()) if self.take(".") else (first,)

    def group(self) -> list[list[str]] | None:
        """Take a list in round brackets, if one comes next, and return its items."""
        if self.peek()[:1] != "(":
            return None
        first, self.rest = self.rest[0], self.rest[1:]
        return items_of(words_of(first[1:-1]))


def _end_of(pattern: re.Pattern[str], script: str, start: int) -> int:
    found = pattern.match(script, start)
    assert found is not None  # each of these patterns may match nothing
    return found.end()


def _comments(escapes: bool) -> str:
    # The engines that escape with a backslash are those with more ways to start a comment.
    return _COMMENT + r"|(?:#|//)[^\n]*+" if escapes else _COMMENT


@lru_cache
def _body(delimiter: str, escapes: bool) -> re.Pattern[str]:
    words = rf"{_DOLLARS}|\w[\w$]*+[ ,()]*+" if delimiter == ";" else r"\w++"
    return re.compile(
        rf"(?s)(?:(?!{re.escape(delimiter)}|\n(?:GO|go) *\n)(?: ++|[eE]{_ESCAPED}|{words}"
        rf"|{_ESCAPED if escapes else _STRING}|{_NAME}|{_comments(escapes)}|.))*"
    )


@lru_cache
def _marks(escapes: bool) -> re.Pattern[str]:
    prefix = r"(?:\b[eE])?" if escapes else r"\b[eE]"  # of a string that has escapes
    return re.compile(
        rf"(?s)(?=[-'\"`$/*#\neE])(?:(?P<escaped>{prefix}{_ESCAPED})|{_STRING}"
        rf"|{_NAME}|{_DOLLARS}|(?P<comment>{_comments(escapes)}))"
    )


def _plain(text: str, escapes: bool) -> str:
    def rewrite(found: re.Match[str]) -> str:
        if found["escaped"]:
            return re.sub(r"(?s)\\(.)", lambda m: _ESCAPES.get(m[1], m[1]), found[0].lstrip("eE"))
        return " " if found["comment"] else found[0]

    return _marks(escapes).sub(rewrite, text)


def _end_of_routine(script: str, start: int, escapes: bool) -> int:
    """Go on past each `;` that is between BEGIN and END."""
    body, depth = _body(";", escapes), 0
    first = _end_of(body, script, start)
    while start < len(script):
        end = _end_of(body, script, start)
        for found in _BLOCK.finditer(_plain(script[start:end], escapes)):
            depth += bool(found["open"]) - bool(found["close"])
        if depth <= 0:
            return end
        start = end + 1
    return first  # that `begin` was a name


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for found in _BRACKET.finditer(text, start):
        if found[0] in "'\"`":
            raise DdlError("a quote is never closed")
        depth += (found[0] in "([{") - (found[0] in ")]}")
        if depth == 0:
            return found.end()
        if depth < 0:
            break
    raise DdlError("its brackets do not pair up")
