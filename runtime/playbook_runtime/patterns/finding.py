"""Finds where a pattern matches, giving it the meaning that it has in `matches`."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import re2

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import SKIP, UnsupportedError, mark_parts, mark_text
from playbook_runtime.patterns.matching import where_it_differs
from playbook_runtime.patterns.plain import USUAL_MEMORY, re2_options
from playbook_runtime.patterns.tokens import read_tokens

_MARKED_WIDTH = 3  # a character, and the mark on each side of it


def find_all(pattern: str, text: str) -> Iterator[str | None]:
    """Yield each match, or its first group if the pattern has one: None if that took no part."""
    plain, differs = _plain(pattern)
    if differs and differs(text) and (marked := _marked(pattern)):
        compiled, every_line = marked
        data = mark_text(text, text.translate(KIND_OF), every_line)
        for found in _each(compiled.match, data, 1, compiled.groups > 1, _MARKED_WIDTH):
            yield found and found[1::_MARKED_WIDTH]
    else:
        yield from _each(plain.search, text, 0, plain.groups > 0, 1)


def _each(
    find: Callable[..., Any], text: str, whole: int, has_a_group: bool, width: int
) -> Iterator[str | None]:
    """`whole` numbers the group that is the match. After an empty one, go on by `width`."""
    data, at = text.encode(errors="replace"), 0
    while at <= len(data) and (match := find(data, at)):
        found = match[whole + 1 if has_a_group else whole]
        yield None if found is None else found.decode(errors="replace")
        start, at = match.span(whole)
        for _ in range(width if start == at else 0):
            at += 1
            while at < len(data) and data[at] & 0xC0 == 0x80:  # the rest of a UTF-8 character
                at += 1


@lru_cache(maxsize=1024)
def _plain(pattern: str) -> tuple[Any, Callable[[str], object] | None]:
    return _compile(pattern, USUAL_MEMORY), where_it_differs(pattern)


@lru_cache(maxsize=1024)
def _marked(pattern: str) -> tuple[Any, bool] | None:
    try:
        body, every_line = mark_parts(read_tokens(pattern))
        return _compile(f"{SKIP}({body})", 16 * USUAL_MEMORY), every_line
    except (UnsupportedError, re2.error):
        return None  # the author has had the warning `ascii-pattern`


def _compile(pattern: str, memory: int) -> Any:
    options = re2_options(memory)
    options.never_capture = False
    return re2.compile(pattern.encode(), options)
