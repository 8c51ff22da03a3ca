"""Reads what was typed into a search box: an id, a case number, NAME=VALUE or a bare value."""

import re
from collections.abc import Collection
from typing import NamedTuple

# White space, and the marks that come along unseen when text is copied from a page or a chat.
_EDGE = "[\\s\u200b\u200e\u200f\u202a-\u202e\u2066-\u2069\ufeff]+"
_CASE_NUMBER = re.compile(r"(?i:case\s*)?#?([1-9][0-9]{0,17})")


class Readings(NamedTuple):
    """All that a text may mean. Each is tried, so none has to be guessed."""

    session_ids: list[str]
    case: int | None
    inputs: list[tuple[str, str]]
    name: str | None  # what stands before its `=`, if that could be an input's name


def readings_of(text: str, names: Collection[str]) -> Readings:
    """Return the readings of a text, given the inputs that it may be a value of."""
    inputs = [(name, value) for name in sorted(names) for value in _spellings(text)]
    name, equals, value = text.partition("=")
    if equals and (name := trimmed(name)) in names:
        inputs += [(name, each) for each in _spellings(value)]
    is_pair = equals and name.isidentifier() and value.strip("= ")  # and not padded base64
    case = _CASE_NUMBER.fullmatch(trimmed(text))
    return Readings(
        _spellings(text), int(case[1]) if case else None, inputs, name if is_pair else None
    )


def trimmed(text: str) -> str:
    """Return a text without what pasting may have put around it."""
    return re.sub(f"^{_EDGE}", "", re.sub(f"^{_EDGE}", "", text)[::-1])[::-1]


def _spellings(text: str) -> list[str]:
    """A stored value may itself end in a space, so the text is also tried as it is."""
    return list(dict.fromkeys([trimmed(text), text]))
