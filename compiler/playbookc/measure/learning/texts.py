"""Tests of free text: its words and phrases, and its shapes."""

import re
from collections.abc import Iterable, Sequence
from functools import cache

from playbook_grammar.printer import quote
from playbook_runtime.expressions.builtins import function
from playbook_runtime.patterns import matcher
from playbook_runtime.text.folding import fold, joins
from playbookc.measure.learning.sets import members, set_at
from playbookc.measure.learning.tests import Entries, Tests, common_entries, listed

SHAPES = (
    r"(?i)https?://|www\.",
    r"(?i)https?://|[a-z0-9]\.(com|net|org|info|biz|co|io|ly|me|ru)([^a-z]|$)",
    r"[A-Za-z0-9]@[A-Za-z0-9]",
    r"[0-9]",
    r"[0-9]{3}",
    r"[0-9]{5}",
    r"[0-9]{10}",
    r"[0-9][A-Za-z]",
    r"[$£€¥₹]",
    r"[A-Z]{5}",
    r"[!?]{3}",
    r"[^[:ascii:]]{3}",
)
_PARTS = range(4, 16)  # letters of a word that is also looked for inside others
_WORD = re.compile(r"[^\W_]+")
_PHRASE = re.compile(r"(?<![^\W_])(?=([^\W_]+ [^\W_]+))")
_PIECE = re.compile(r"[^\x00-\x2f\x3a-\x40\x5b-\x60\x7b-\x7f]+")


def add_text(
    tests: Tests, subject: str, texts: Sequence[Sequence[str]], present: int, many: bool
) -> None:
    """Add the tests of a text. Each case has one or none, or with `many`, one for each row."""

    def both(test: str, opposite: str) -> tuple[str, str]:
        return (f"any({test})", f"none({test})") if many else (test, opposite)

    def spell(words: Sequence[str]) -> tuple[str, str]:
        test = f"has_word({subject}, {listed(words)})"
        return both(test, f"not {test}")

    def spell_stems(stems: Sequence[str]) -> tuple[str, str]:
        test = f"fold({subject}) contains {listed(stems)}"
        return both(test, f"not {test}")

    everyone = (1 << len(texts)) - 1
    for shape in SHAPES:
        matches = matcher(shape)
        spelling = both(*(f"{subject} {op} {quote(shape)}" for op in ("matches", "not matches")))
        flags = (any(map(matches, each)) for each in texts)
        tests.add_flag(subject, spelling, flags, everyone if many else present).may_stand = False
    folded = ["\n".join(map(fold, each)) for each in texts]
    words = _words(texts, folded)
    tests.entries.append(Entries(subject, words, spell, everyone, are_words=True))
    tests.entries.append(
        Entries(subject, _stems(words, folded), spell_stems, everyone, are_words=True)
    )


def _stems(words: Iterable[str], folded: list[str]) -> dict[str, int]:
    """Return the cases that hold each word, even inside a longer one."""
    stems = {word for word in words if len(word) in _PARTS and word.isalpha()}

    @cache
    def inside(run: str) -> set[str]:
        return stems.intersection(
            run[at : at + n] for n in _PARTS for at in range(len(run) - n + 1)
        )

    each = (set[str]().union(*map(inside, _WORD.findall(text))) for text in folded)
    return common_entries(each, len(folded))


def _words(texts: Sequence[Sequence[str]], folded: list[str]) -> dict[str, int]:
    found = common_entries(map(_pieces, folded), len(texts))
    # Beyond ASCII, only `has_word` itself knows where a word ends.
    has_word = function("has_word")
    wide = {at: text for at, text in enumerate(folded) if not text.isascii()}
    wide_cases = set_at(wide, len(texts))
    for word, cases in found.items():
        doubtful = members(cases & wide_cases) if cases & wide_cases else ()
        wrong = [at for at in doubtful if not any(has_word(x, word) for x in texts[at])]
        found[word] = cases & ~set_at(wrong, len(texts)) if wrong else cases
    return {word: cases for word, cases in found.items() if word.isprintable()}


def _pieces(text: str) -> set[str]:
    pieces = {*_WORD.findall(text), *_PHRASE.findall(text)}
    for run in () if text.isascii() else _PIECE.findall(text):
        if not run.isascii():
            pieces |= _parts(run)
    return pieces


def _parts(run: str) -> set[str]:
    """Return the words of a run, and pairs of them, as in a script that does not set them apart."""
    edges = [0, *(at for at in range(1, len(run)) if not joins(run[at - 1], run[at])), len(run)]
    parts = {run[a:b] for gap in (1, 2) for a, b in zip(edges, edges[gap:], strict=False)}
    return {part for part in parts if "’" not in part}  # `has_word` would find `'` for it too
