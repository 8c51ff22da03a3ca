"""Compiles patterns into tests of text."""

import re
from collections.abc import Callable
from functools import cache, lru_cache

from playbook_runtime.patterns.plain import Test, plain_matcher

_SHORTHANDS = {"w": "word", "d": "digit", "s": "space"}
_MAY_DIFFER = re.compile(r"\\[bBdDsSwW]|\$|\(\?[msU]*i")


# RE2's own classes and anchors are right on ASCII, and beside common punctuation, symbols and
# emoji, which are no word, digit or space to either of us. This finds anything else.
_USUAL = (
    "\t\n\f -~\xa1-\xa9\u200b-\u2027\u20a0-\u20bf\u2190-\u2bff\ufe0f\ufeff\U0001f300-\U0001faff"
)
UNUSUAL_TEXT = rf"[^{_USUAL}]|\n\z"
_find_unusual = re.compile(f"[^{_USUAL}]").search


@lru_cache(maxsize=16_384)
def matcher(pattern: str) -> Test:
    """Compile the pattern of a `matches`. ValueError says what is wrong with it."""
    plain = plain_matcher(pattern)
    if (differs := where_it_differs(pattern)) is None:
        return plain

    @cache  # on first need, as most texts mean the same either way
    def marked() -> Test:
        from playbook_runtime.patterns.marking import UnsupportedError, unicode_matcher

        try:
            return unicode_matcher(pattern)
        except UnsupportedError:
            return plain  # the author has had the warning `ascii-pattern`

    return lambda text: marked()(text) if differs(text) else plain(text)


def where_it_differs(pattern: str) -> Callable[[str], object] | None:
    """Return a test for the texts on which RE2 alone may misread a pattern, if there are any."""
    if not (causes := differences(pattern)):
        return None
    classes, ends = bool(causes & {"word", "digit", "space"}), "line end" in causes
    # RE2 finds `\B` inside a character of several bytes, so only ASCII is safe for that.
    needs_ascii = r"\B" in pattern
    return lambda text: (
        (classes and ("\v" in text if text.isascii() else needs_ascii or _find_unusual(text)))
        or (ends and ("\r" in text or text.endswith("\n")))
        or "İ" in text
    )


def differences(pattern: str) -> set[str]:
    """Name what RE2 alone reads differently: `word`, `digit`, `space`, `line end`, `dotted i`."""
    if not _MAY_DIFFER.search(pattern):
        return set()
    from playbook_runtime.patterns.tokens import Anchor, Characters, read_tokens

    causes = set()
    for part, *_ in read_tokens(pattern):
        match part:
            case Anchor("line end" | "last line end"):
                causes.add("line end")
            case Anchor("boundary" | "no boundary"):
                causes.add("word")
            case Characters():
                causes |= {_SHORTHANDS[letter] for letter in part.shorthands.lower()}
                causes |= {"dotted i"} if part.all_ranges != part.ranges else set()
    return causes
