"""Looks for a text in stored ones, however they were escaped and whatever their letter case."""

import html
import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.text.folding import without_invisibles

_MOST_LAYERS = 4  # of escapes, as in a URL inside a URL inside JSON
_BESIDE = 40  # characters to read on each side of a match, enough for two that are escaped
_JSON_ESCAPE = re.compile(r'\\u([0-9a-fA-F]{4})|\\(["\\/nrt])')
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t"}
_HEX = re.compile("[0-9a-fA-F]{12,}")  # fewer digits would spell a text by chance
_ESCAPED_VALUE = re.compile(r"(?<![^\s\0=&])[^\s\0=&]*?%[0-9a-fA-F]{2}[^\s\0=&]*")
_ADDRESS = re.compile(r"\S+@\S+")
_START_OF_A_MAILBOX = re.compile(r"\w[\w.!#$'*+=^~-]*")
_HEX_GROUPS = re.compile(r"[0-9a-f]*(?::[0-9a-f.]*){2,}")  # as in an IPv6 or a MAC address
_ANOTHER_GROUP = re.compile(r"::|:?[0-9a-f]{1,4}\b")


class Needle:
    """A text to look for. It is also found as the bytes of a binary column."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.folded = _folded(text).strip()
        self._forms = {self.folded, self.folded.replace(" ", "+")}  # as a web form sends it
        self._is_address = _ADDRESS.fullmatch(self.folded) is not None

    def is_in(self, texts: Iterable[str]) -> bool:
        """Say whether any of the texts holds it, even as a part of something longer."""
        return any(form in text for text in _readings(texts) for form in self._forms)

    def is_whole_in(self, texts: Iterable[str]) -> bool:
        """Say whether any holds it, other than as a part of a longer word, id or address."""
        for text in _readings(each for each in texts if not self._is_in_longer_address(each)):
            for form in self._forms:
                start = -1
                while (start := text.find(form, start + 1)) >= 0:
                    if self._stands_alone(text, start, start + len(form)):
                        return True
        return False

    def is_a_field_of(self, session_id: str) -> bool:
        """Say whether an id was built around this address, as in `appeal-ann@x.example-2`."""
        field = rf"(?:^|[-_]){re.escape(self.folded)}(?:[-_]|$)"
        return self._is_address and re.search(field, _folded(session_id)) is not None

    def may_have_built(self, session_id: str) -> bool:
        """Say whether an id holds it with no letter or digit beside it, as `case-u_12` does."""
        part = rf"(?<![^\W_]){re.escape(self.folded)}(?![^\W_])"
        return self.is_whole_in([session_id]) or re.search(part, _folded(session_id)) is not None

    def _is_in_longer_address(self, value: str) -> bool:
        """In a sentence or a URL, `=` comes before an address. In a whole value, it is in one."""
        if not (self._is_address and "@" in value):
            return False
        start, found, rest = _folded(value).strip().partition(self.folded)
        return bool(found and not rest and _START_OF_A_MAILBOX.fullmatch(start))

    def _stands_alone(self, text: str, start: int, end: int) -> bool:
        # Neighbours are unescaped first: `Ren%C3%A9e` does not hold the word `Ren`.
        before = _unescaped(text[max(0, start - _BESIDE) : start])[::-1]
        after = _unescaped(text[end : end + _BESIDE])
        if self._is_address:  # a mailbox's name may hold more marks than a host's
            if after.startswith("_"):
                before, after = before.removeprefix("_"), ""  # as in Markdown's `_emphasis_`
            return not (_goes_on(text[start], before, ".-+'&") or _goes_on(text[end - 1], after))
        if _HEX_GROUPS.fullmatch(self.folded) and any(map(_ANOTHER_GROUP.match, (before, after))):
            return False
        return not (_goes_on(text[start], before) or _goes_on(text[end - 1], after))


def texts_in(data: Any) -> Iterator[str]:
    """Yield each key and each value of JSON data, as text."""
    stack = [data]
    while stack:
        value = stack.pop()
        if isinstance(value, dict):
            yield from value
            stack += value.values()
        elif isinstance(value, list):
            stack += value
        elif isinstance(value, float) and value.is_integer():
            yield from (str(value), str(int(value)))  # an id may be in a column of floats
        elif value is not None and not isinstance(value, bool):
            yield str(value)


def _goes_on(edge: str, outwards: str, links: str = ".-") -> bool:
    """Say whether a word continues past its `edge`, at once or after one of the `links`."""
    if outwards[:1] in links:
        outwards = outwards[1:]
    # Scripts that set no words apart have other kinds, so a name in them is found anywhere.
    return bool(outwards) and KIND_OF[ord(edge)] in "wd" and KIND_OF[ord(outwards[0])] in "wd"


def _readings(texts: Iterable[str]) -> Iterator[str]:
    """Yield the texts as they stand, and then with more and more escapes taken off.

    Each step is searched, as a backslash or a `%` may have been meant as it is.
    """
    whole = "\0".join(texts)
    yield _folded(_from_hex(whole))
    layer, seen = {whole}, {whole}
    for _ in range(_MOST_LAYERS + 1):
        yield from map(_folded, layer)
        layer = {undo(x) for x in layer for undo in (_from_json, _from_url, _from_html)} - seen
        seen |= layer


def _unescaped(text: str) -> str:
    for _ in range(_MOST_LAYERS):
        text = _from_html(unquote(_from_json(text)))
    return _folded(text)


def _from_json(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 16)) if found[1] else _CONTROLS.get(found[2], found[2])

    if "\\" not in text:
        return text
    # Through UTF-16, which joins the two halves of an escaped emoji.
    halves = _JSON_ESCAPE.sub(character, text).encode("utf-16-le", "surrogatepass")
    return halves.decode("utf-16-le", "surrogatepass")


def _from_url(text: str) -> str:
    def value(found: re.Match[str]) -> str:
        # A form writes a space as `+`. It escapes every `@`, so `jo+ann@` is not from a form.
        return unquote(found[0] if "@" in found[0] else found[0].replace("+", " "))

    if "%" not in text:
        return text
    return _ESCAPED_VALUE.sub(value, text) if "+" in text else unquote(text)


def _from_html(text: str) -> str:
    # Python refuses to read a number of thousands of digits, and no character has one.
    return html.unescape(re.sub("&#[0-9]{20,}", "", text))


def _from_hex(text: str) -> str:
    """Return only what the runs of hex digits spell, from their first digit or their second."""
    runs = [run[skip:] for run in _HEX.findall(text) for skip in (0, 1)]
    spelt = (bytes.fromhex(run[: len(run) // 2 * 2]) for run in runs)
    return b"\0".join(spelt).decode(errors="replace").replace("\ufffd", "\0")


def _folded(text: str) -> str:
    """Return text as `fold` does, but with its accents, which tell one name from another."""
    if text.isascii():
        return _one_space(text.lower())
    # Turkish has an `i` with a dot and one without, and their capitals cross with ours.
    text = unicodedata.normalize("NFKC", without_invisibles(text)).replace("İ", "i").casefold()
    return _one_space(text.replace("ı", "i").replace("i\u0307", "i").replace("’", "'"))


def _one_space(text: str) -> str:
    return " ".join(f"\0{text}\0".split())[1:-1]
