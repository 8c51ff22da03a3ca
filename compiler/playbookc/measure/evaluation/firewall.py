"""Hides the notes that quote a case, since a precedent may hold the case's own answer."""

import re
from collections.abc import Iterable, Iterator, Sequence

from playbook_runtime.plan import Note
from playbookc.measure.evaluation.loading import GoldenCase

_WORD = re.compile(r"[^\W_]+")
_ID_NAME = re.compile(r"(?:^|_)(?:id|ID)$|[a-z]I[dD]$")
_LEAST_WORDS, _LEAST_LENGTH = 3, 20  # a shorter text, such as `password`, is no one case's own
_LEAST_UNSPACED = 6  # characters of a script, such as Chinese, that is written without spaces
_MOST_COMPARED = 200  # a note is cut short, and so is a long quotation in it


class Firewall:
    """A playbook's notes, ready to be searched for any case."""

    def __init__(self, notes: Sequence[Note]) -> None:
        self._notes = [
            (note, f" {_plain(' '.join([note.slug, *note.tags, note.claim, note.body]))} ")
            for note in notes
        ]
        self._all = "\n".join(text for _, text in self._notes)

    def leaks(self, case: GoldenCase, texts: Iterable[str]) -> set[Note]:
        """Return the notes that hold an id of the case, or one of its texts."""
        found: set[Note] = set()
        for needle in {*_ids(case), *_quotations(texts)}:
            if needle in self._all:
                found.update(note for note, text in self._notes if needle in text)
        return found


def _ids(case: GoldenCase) -> Iterator[str]:
    given = [v for name, v in case.inputs.items() if v is not None and _ID_NAME.search(name)]
    for value in (case.id, *given):
        plain = _plain(str(value))
        if plain and not (plain.isdigit() and len(plain) < 3):  # `24` is in "24 hours" too
            yield f" {plain} "


def _quotations(texts: Iterable[str]) -> Iterator[str]:
    for text in texts:
        if len(text) < _LEAST_LENGTH and " " not in text and text.isascii():
            continue
        plain = _plain(text)
        if (
            len(plain) >= _LEAST_LENGTH
            or plain.count(" ") + 1 >= _LEAST_WORDS
            or sum(character >= "\u2e80" for character in plain) >= _LEAST_UNSPACED
        ):
            yield plain[:_MOST_COMPARED]


def _plain(text: str) -> str:
    return " ".join(_WORD.findall(text.casefold()))
