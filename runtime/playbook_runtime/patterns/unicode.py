"""Matches a pattern against text in which each character is marked with its Unicode kind."""

from functools import lru_cache

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.marking import UnsupportedError, mark_pattern, mark_text
from playbook_runtime.patterns.plain import USUAL_MEMORY, Test, plain_matcher
from playbook_runtime.patterns.tokens import read_tokens

_LONGEST_TEXT_KEPT = 2000


def unicode_matcher(pattern: str) -> Test:
    """Compile a valid pattern for marked text, or raise UnsupportedError."""
    marked, every_line = mark_pattern(read_tokens(pattern))
    try:
        # The marks make a pattern some ten times larger.
        test = plain_matcher(marked, memory=16 * USUAL_MEMORY)
    except ValueError:
        raise UnsupportedError("it is too large") from None

    def holds(text: str) -> bool:
        mark = _marked_lately if len(text) <= _LONGEST_TEXT_KEPT else _marked
        return test(mark(text, every_line))

    return holds


def _marked(text: str, every_line: bool) -> str:
    return mark_text(text, text.translate(KIND_OF), every_line)


_marked_lately = lru_cache(maxsize=256)(_marked)  # many rules read the same few texts
