"""Finds a word in disguise: in look-alike letters, with repeats or markup, or set apart.

Each character of the text may stand for a few letters. One pass keeps the set of all the
beginnings of entries that the characters so far could spell.
"""

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import NamedTuple

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.text.folding import fold, is_space, joins, normalize, without_invisibles

_SIGNS = {"0": "o", "1": "il", "3": "e", "4": "a", "5": "s", "7": "t", "@": "a", "$": "s"}
_SMALL_CAPITALS = {"ғ": "f", "ǫ": "q"}  # borrowed, because most fonts lack the real ones
# Unicode's name for a small capital, or a boxed or stroked letter, says which letter it is.
_DRAWN_LETTER = re.compile(
    r"(?:LATIN|INDICATOR SYMBOL) (?:SMALL |CAPITAL |LETTER |BARRED )+([A-Z])(?: WITH .*| BAR)?$"
)
# One `_` parts words, as in `my_pen_is_red`, unless a pair of them reaches the edge of a word.
_MARKUP = re.compile(r"[*~`]+|\|{2,}|_{2,}|_(?=[^\W_]++_(?![^\W_]))|(?<![^\W_])_[^\W_]++(_)")
# A number, a price, or the two boxed letters that are drawn as a flag.
_NO_WORD = re.compile(r"\$?[\d .,:/*_~`-]+\$?|[\U0001f1e6-\U0001f1ff]{2}")
_LONGEST_NUMBER = 100  # no more is looked at, so that a run of digits is not read again and again
_APOSTROPHES = "'’"
_LEAST_WITH_RN = 6  # letters; among short words, `burn` is no disguise of `bum`


class _Attempt(NamedTuple):
    """The beginning of some entry, and how the last word of it is written."""

    spelt: str
    gap: str = ""  # the latest character that set its letters apart
    gaps: int = 0  # how many of its letters came after one, repeats aside
    in_gap: bool = False

    @property
    def reads_as_one_word(self) -> bool:
        """Whether its letters are together, or mostly apart. `ca sino` is two words."""
        return not self.gap or 2 * self.gaps > len(self.spelt.rpartition(" ")[2]) - 1


class Disguises:
    """The entries of one list."""

    def __init__(self, entries: Collection[str]) -> None:
        self._entries: dict[str, str] = {}
        for entry in sorted(entries):
            plain = "".join(map(_usual, fold(entry)))
            self._entries.setdefault(plain, entry)
            if len(plain) >= _LEAST_WITH_RN:
                self._entries.setdefault(plain.replace("m", "rn"), entry)
        self._starts = {each[:end] for each in self._entries for end in range(1, len(each) + 1)}

    def find(self, text: str) -> str | None:
        """Return an entry that stands in the text as a whole word, if any does."""
        text = _visible(text)
        markup = {at for x in _MARKUP.finditer(text) for at in range(*x.span(x.lastindex or 0))}
        attempts: dict[_Attempt, int] = {}  # with the earliest position at which each began
        for at, character in enumerate(text):
            letters = _readings(character)
            if character == "I" and re.search("[a-z]I|I[a-z]", text[max(at - 2, 0) : at + 3]):
                letters |= {"l"}
            earlier, attempts = attempts, {}
            for attempt, start in earlier.items():
                for longer in self._after(attempt, character, letters):
                    if not (longer.gap and not attempt.gap and _began_late(text, start, longer)):
                        attempts.setdefault(longer, start)
                if at in markup:
                    attempts.setdefault(attempt, start)
            for letter in letters & self._starts:
                if not _is_joined(text[max(at - 1, 0) : at], character, letter[0]):
                    attempts.setdefault(_Attempt(letter), at)
            for attempt, start in attempts.items():
                if attempt.spelt in self._entries and _is_whole(text, start, at, attempt):
                    return self._entries[attempt.spelt]
        return None

    def _after(
        self, attempt: _Attempt, character: str, letters: frozenset[str]
    ) -> Iterator[_Attempt]:
        spelt, gap, gaps, in_gap = attempt
        for letter in letters:
            if letter == spelt[-1]:
                yield _Attempt(spelt, gap, gaps)
            if letter != " " and spelt + letter in self._starts:
                yield _Attempt(spelt + letter, gap, gaps + in_gap)
        if _is_gap(character) and spelt[-1] != " ":
            parts_words = character in " _" or character == gap
            if parts_words and f"{spelt} " in self._starts and attempt.reads_as_one_word:
                yield _Attempt(f"{spelt} ")
            if not in_gap:
                yield _Attempt(spelt, character, gaps, True)


def _visible(text: str) -> str:
    """Keep the characters as they look, capitals included, with one space for each run."""
    kept = [" "]
    for character in normalize("NFC", without_invisibles(text)):
        if is_space(character):
            if kept[-1] != " ":
                kept.append(" ")
        elif fold(character) and not _is_ornament(character, kept[-1]):
            kept.append(character)
    return "".join(kept).strip(" ")


def _is_ornament(character: str, base: str) -> bool:
    """Say whether it is a mark that spells nothing: on a sign, or on Latin, Greek or Cyrillic."""
    is_mark = unicodedata.category(character)[0] == "M"
    return is_mark and (base < "\u0530" or bool(_drawn(base)) or _is_gap(base))


def _is_gap(character: str) -> bool:
    return character == "_" or (KIND_OF[ord(character)] not in "wdWD" and not _drawn(character))


def _is_joined(outside: str, character: str, letter: str) -> bool:
    """Say whether a word goes on past a character that is read as this letter."""
    if outside and _drawn(outside) and _drawn(character):
        return True  # a boxed letter is an emoji beside plain ones, and a letter among its like
    return joins(outside, letter)


def _is_whole(text: str, first: int, last: int, attempt: _Attempt) -> bool:
    """Say whether the part that spells an entry is a word, and the whole of it."""
    after = text[last + 1 : last + 6]
    if attempt.in_gap or not attempt.reads_as_one_word:
        return False
    if _is_joined(after[:1], text[last], attempt.spelt[-1]) or _goes_on(after, attempt.gap):
        return False
    return not _NO_WORD.fullmatch(text, first, min(last + 1, first + _LONGEST_NUMBER))


def _began_late(text: str, first: int, attempt: _Attempt) -> bool:
    """Say whether letters that are set apart began inside a word, like the `t` of `don't it's`."""
    if " " in attempt.spelt:
        return False
    before = text[max(first - 5, 0) : first][::-1]
    is_contraction = attempt.gap == " " and text[first] in "dmst" and re.match(r"['’]\w", before)
    return bool(is_contraction) or _goes_on(before, attempt.gap)


def _goes_on(side: str, gap: str) -> bool:
    """Say whether more letters are set apart on one side, read outwards, as in `c l a s s i c`."""
    if not gap or side[:1] != gap or side[2:3].isalnum():
        return False
    if gap == " " and side[1:2] in _SIGNS:
        # After a space, a digit may be a number, unless the run goes on past it.
        return re.fullmatch(r" \w\W?", side[2:]) is not None
    letter = side[1:2]
    is_a_word = gap == " " and letter in "aAiI" and (side[4:].isalpha() or not side[3:])
    return not is_a_word and (letter.isalpha() or letter in _SIGNS or bool(_drawn(letter)))


@lru_cache(maxsize=8192)
def _drawn(character: str) -> str:
    """Return the Latin letter that a character beyond ASCII is a drawing of, or nothing."""
    found = None if character.isascii() else _DRAWN_LETTER.search(unicodedata.name(character, ""))
    return found[1].lower() if found else ""


@lru_cache(maxsize=8192)
def _readings(character: str) -> frozenset[str]:
    """Return the letters that a character may stand for."""
    plain = fold(character) or character
    found = {"".join(map(_usual, plain)), *_SIGNS.get(plain, "")}
    found.update(_drawn(character), _drawn(plain[0]), _SMALL_CAPITALS.get(character, ""))
    if not (character.isascii() and character.isalnum()):
        # A capital may look like one letter and its small form like another, as Greek nu does.
        found.update(_usual(fold(twin)) for twin in _twins(character) if len(fold(twin)) == 1)
    return frozenset(found)


@lru_cache(maxsize=8192)
def _usual(letter: str) -> str:
    """Return the one letter that stands for all those that look like this small one."""
    if letter in _APOSTROPHES:
        return "'"
    if letter.isascii():
        return letter
    return min(twin for twin in {letter, *_twins(letter)} if twin == letter or twin.islower())


def _twins(character: str) -> set[str]:
    """Return what Unicode's list of confusables gives the same shape."""
    from confusable_homoglyphs import confusables

    def listed(key: str) -> set[str]:
        # The library wraps right-to-left letters in a direction mark.
        data = confusables.confusables_data
        found = data.get(key) or data.get(f"\u200e{key}\u200e") or ()
        return {twin for each in found if len(twin := each["c"].strip("\u200e")) == 1}

    direct = listed(character)
    return direct.union(*map(listed, direct))
