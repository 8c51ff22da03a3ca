"""Hides the notes that quote a case, since a precedent may hold the case's own answer."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

from playbook_runtime.plan import InputField, Note, Plan
from playbookc.measure.evaluation.loading import GoldenCase

_WORD = re.compile(r"[^\W_]+")
_ID_NAME = re.compile(r"(?:^|_)(?:id|ID)s?$|[a-z]I[dD]s?$")
_LEAST_WORDS, _LEAST_LENGTH = 3, 20  # a shorter text, such as `password`, is no one case's own
_LEAST_UNSPACED = 6  # characters of a script, such as Chinese, that is written without spaces
_MOST_COMPARED = 200  # a note is cut short, and so is a long quotation in it


class Firewall:
    """A playbook's notes, ready to be searched for any case."""

    def __init__(self, plan: Plan) -> None:
        self._notes = [
            (note, f" {_plain(' '.join([note.slug, *note.tags, note.claim, note.body]))} ")
            for note in plan.knowledge.notes
        ]
        self._all = "\n".join(text for _, text in self._notes)
        self._inputs = plan.inputs
        # What a history is found by names the case or its subject, whatever the input is called.
        histories = [query.history for query in plan.queries if query.history]
        self._keys = {key.input for x in histories for key in (*x.same, x.own_row) if key}
        # Earlier decisions hold these names, but a note that mentions a rule quotes no case.
        self._own_names = {x.id for x in plan.labels} | {x.id for x in plan.rules + plan.tags}

    def leaks(self, case: GoldenCase, texts: Iterable[str]) -> set[Note]:
        """Return the notes that hold an id of the case, or one of its texts."""
        found: set[Note] = set()
        ids = [case.id, *_id_values(self._inputs, case.inputs, self._keys)]
        quoted = (text for text in texts if text not in self._own_names)
        for needle in {*_ids(ids), *_quotations(quoted)}:
            if needle in self._all:
                found.update(note for note, text in self._notes if needle in text)
        return found


def _id_values(
    fields: Sequence[InputField], values: Mapping[str, Any], keys: Collection[str] = ()
) -> Iterator[Any]:
    for field in fields:
        value = values[field.name]
        items = [x for x in (value if isinstance(value, tuple) else [value]) if x is not None]
        if field.fields:
            for item in items:
                yield from _id_values(field.fields, item)
        elif field.name in keys or any(map(_ID_NAME.search, (field.name, *field.path[-1:]))):
            yield from items


def _ids(values: Iterable[Any]) -> Iterator[str]:
    for value in values:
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
