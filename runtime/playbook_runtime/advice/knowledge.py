"""Picks the policy notes and precedents that bear on a case."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable

from playbook_runtime.plan import Knowledge, Note

# Given the texts of a case, returns the notes that the model must not see.
Withhold = Callable[[Iterable[str]], Collection[Note]]

_SLUG_POINTS, _TAG_POINTS, _CLAIM_POINTS = 3, 2, 1
_LEAST_SCORE = 3
_MOST_NOTES = 5
_WORD = re.compile(r"[^\W_]+")
_FILLER = frozenset(
    """about across also always being both could current does each from have here into just like
    make more most need only onto over properly setup should some such sure than that their them
    then there these they this those used using very want what when where which while will with
    work working would your the and for not are was you but its has had can""".split()  # noqa: SIM905  (a list would run to 60 lines)
)
_COMMON = frozenset({"data", "session", "state", "file", "pattern", "remove"})


class Library:
    """An index of a playbook's notes by the words that select them."""

    def __init__(self, knowledge: Knowledge) -> None:
        self._notes = knowledge.notes
        # For each word: the notes that it scores in, with the points and whether it names the note.
        self._index: dict[str, list[tuple[int, int, bool]]] = {}
        for position, note in enumerate(self._notes):
            names = Counter(dict.fromkeys(_long_words(note.slug), _SLUG_POINTS))
            tags = {"-".join(_words(tag)) for tag in note.tags} - _FILLER
            names.update({tag: _TAG_POINTS for tag in tags if len(tag) >= 3})
            claim = Counter(dict.fromkeys(_long_words(note.claim), _CLAIM_POINTS))
            for word, points in (names + claim).items():
                self._index.setdefault(word, []).append((position, points, word in names))
        self._longest_tag = max((word.count("-") + 1 for word in self._index), default=0)
        most = max(6, 0.15 * len(self._notes))
        self._common = _COMMON | {word.casefold() for word in knowledge.common_words}
        self._common |= {word for word, found in self._index.items() if len(found) > most}

    def select(self, texts: Iterable[str], hidden: Collection[Note] = ()) -> list[tuple[Note, int]]:
        """Return the most relevant notes with their scores, best first."""
        if not self._index:
            return []
        scores: Counter[int] = Counter()
        named = set()
        for word in self._terms(texts) & self._index.keys():
            for position, points, names_it in self._index[word]:
                scores[position] += points
                if names_it and word not in self._common:
                    named.add(position)
        chosen = [(self._notes[at], scores[at]) for at in named if scores[at] >= _LEAST_SCORE]
        if hidden:
            chosen = [each for each in chosen if each[0] not in hidden]
        return sorted(chosen, key=lambda each: (-each[1], each[0].slug))[:_MOST_NOTES]

    def _terms(self, texts: Iterable[str]) -> set[str]:
        """Return each word, and each run of words that is short enough to be a tag."""
        terms = set()
        for text in set(texts):
            runs = words = _words(text)
            terms.update(words)
            for length in range(1, self._longest_tag):
                runs = [f"{run}-{word}" for run, word in zip(runs, words[length:], strict=False)]
                terms.update(runs)
        return terms


def _words(text: str) -> list[str]:
    return _WORD.findall(text.casefold())


def _long_words(text: str) -> set[str]:
    # Two characters make a whole word in scripts such as Chinese.
    wanted = {w for w in _words(text) if len(w) >= (2 if w[0] >= "\u2e80" else 4)}
    return {word for word in wanted - _FILLER if not word.isdigit()}
