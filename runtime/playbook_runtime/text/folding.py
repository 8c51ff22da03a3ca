"""Reduces text to a plain form, and says where its words begin and end."""

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from itertools import groupby
from typing import Literal

from playbook_runtime.patterns.kinds import KIND_OF

_SPACES = re.compile("[\t-\r \x85\xa0\u1680\u2000-\u200a\u2028\u2029\u202f\u205f\u3000]+")
# Unicode's Default_Ignorable_Code_Point, which Python cannot look up, and its format characters.
_INVISIBLE = (
    "\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2\u115f\u1160\u17b4\u17b5"
    "\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164\ufe00-\ufe0f\ufeff\uffa0"
    "\ufff0-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f\U0001bca0-\U0001bca3"
    "\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
_ACCENTS = "\u0300-\u036f"
_HEBREW_POINTS = "\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\ufb1e"
# With the tatweel, which only stretches a word. Hamza and madda make other letters, so they stay.
_ARABIC_VOWELS = (
    "\u0610-\u061a\u0640\u064b-\u0652\u0656-\u065f\u0670\u06d6-\u06dc\u06df-\u06e4\u06e7\u06e8"
    "\u06ea-\u06ed\u0897-\u089f\u08ca-\u08ff\U00010efa-\U00010eff"
)
_INVISIBLES = re.compile(f"[{_INVISIBLE}]+")
_IGNORED = re.compile(f"[{_INVISIBLE}{_ACCENTS}{_HEBREW_POINTS}{_ARABIC_VOWELS}]+")
_SAME_LETTERS = {
    "\N{LATIN SMALL LETTER DOTLESS I}": "i",
    "\N{ARABIC LETTER KEHEH}": "\N{ARABIC LETTER KAF}",
    "\N{ARABIC LETTER FARSI YEH}": "\N{ARABIC LETTER YEH}",
}
_PILE_OF_MARKS = re.compile(r"(?:[^\w\x00-\x7f]|[\uff9e\uff9f]){32,}")
_LONGEST_PLAIN_SORT = 500
_LONGEST_KEPT = 4000


def fold(text: str) -> str:
    """Return text without case, accents, styled letters, invisible characters or extra space."""
    return _fold_lately(text) if len(text) <= _LONGEST_KEPT else _fold(text)


@contextmanager
def keeping_folds(count: int) -> Iterator[None]:
    """Remember more folds for a while, in a process that tests the same texts again and again."""
    global _fold_lately
    usual, _fold_lately = _fold_lately, lru_cache(maxsize=count)(_fold)
    try:
        yield
    finally:
        _fold_lately = usual


def spellings_of_word(entry: str) -> tuple[str, ...]:
    """Return what a listed word is in folded text. Keyboards differ in their apostrophe."""
    word = _fold(entry)  # not kept, since a list would push out the texts that are
    if "'" in word or "’" in word:
        return word, word.replace("’", "'"), word.replace("'", "’")
    return (word,) if word else ()


def without_invisibles(text: str) -> str:
    """Drop what draws nothing, such as a zero-width space, a soft hyphen or a Hangul filler."""
    return text if text.isascii() else _INVISIBLES.sub("", text)


def normalize(form: Literal["NFC", "NFKD"], text: str) -> str:
    """As `unicodedata.normalize`, which alone takes quadratic time to sort a pile of marks."""

    def in_order(pile: re.Match[str]) -> str:
        apart = "".join(unicodedata.normalize("NFD" if form == "NFC" else form, c) for c in pile[0])
        runs = groupby(apart, lambda c: unicodedata.combining(c) > 0)
        return "".join(c for _, run in runs for c in sorted(run, key=unicodedata.combining))

    if len(text) > _LONGEST_PLAIN_SORT:
        text = _PILE_OF_MARKS.sub(in_order, text)
    return unicodedata.normalize(form, text)


def is_space(character: str) -> bool:
    """Say whether Unicode counts a character as white space."""
    return _SPACES.match(character) is not None


def joins(first: str, second: str) -> bool:
    """Say whether two characters side by side are of one word. Either may be missing."""
    return _is_in_words(first) and _is_in_words(second)


def stands_alone(text: str, first: int, last: int) -> bool:
    """Say whether the part between these indexes, both included, is no part of a longer word."""
    before, after = text[first - 1] if first else "", text[last + 1 : last + 2]
    return not joins(before, text[first]) and not joins(after, text[last])


def _is_in_words(character: str) -> bool:
    """Say whether it is a letter, a mark or a digit, of a script that sets its words apart."""
    return character not in ("", "_") and KIND_OF[ord(character)] in "wd"


def _fold(text: str) -> str:
    text = text.replace("\ufeff", "")  # common in pasted text, and often all that is not ASCII
    if text.isascii() and text.isprintable():
        return " ".join(text.lower().split()) if "  " in text else text.lower().strip(" ")
    if not text.isascii():
        text = _IGNORED.sub("", normalize("NFKD", text)).casefold()
        for letter, usual in _SAME_LETTERS.items():
            text = text.replace(letter, usual)
        text = normalize("NFC", text)
    return _SPACES.sub(" ", text.lower() if text.isascii() else text).strip(" ")


_fold_lately = lru_cache(maxsize=256)(_fold)  # many rules read the same few texts
