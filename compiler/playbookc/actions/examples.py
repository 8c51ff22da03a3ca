"""First rules for an author who does not know the language, made from a playbook's own fields."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_runtime.values import Type

_PROSE = re.compile(r"(?i)text|content|body|message|comment|title|subject|description|bio")
_IDENTIFIER = re.compile(r"(?i)(^|_)(id|key|uuid)$")
_MOST = 3


class Example(NamedTuple):
    """Its words and numbers are only there to be changed."""

    name: str
    condition: str
    description: str


def examples_of(checked: Checked) -> list[Example]:
    """Return a few conditions that compile, each of another kind."""
    by_kind: dict[str, Example] = {}
    for example in _examples(checked):
        by_kind.setdefault(example.name, example)
    return list(by_kind.values())[:_MOST]


def _examples(checked: Checked) -> Iterator[Example]:
    scope = checked.scope
    queries = [each for each in scope.queries.values() if each.baseline and not each.broken]
    values: list[tuple[str, str, Type]] = [
        (f"input.{x.name}", x.name, x.type) for x in scope.inputs.values() if x and not x.fields
    ]
    for query in queries:
        if query.one_row:
            values += [(f"{query.id}.{x.name}", x.name, x.type) for x in query.columns.values()]
    values = [each for each in values if not _IDENTIFIER.search(each[1])]
    for field, name, kind in values:
        if kind == "string" and _PROSE.search(name):
            condition = f"has_word({field}, ['free', 'subscribe'])"
            yield Example("listed_words", condition, f"`{name}` has one of some words.")
            condition = f"{field} matches 'https?://'"
            yield Example("has_link", condition, f"`{name}` has a link in it.")
    for field, name, kind in values:
        if kind in ("integer", "float"):
            yield Example("large_value", f"{field} >= 1000", f"`{name}` is large.")
    for query in queries:
        if not query.one_row:
            yield Example("many_rows", f"count({query.id}) >= 5", f"`{query.id}` has many rows.")
    for field, name, kind in values:
        if kind == "boolean":
            yield Example("flagged", field, f"`{name}` is true.")
        elif kind == "string":
            yield Example("long_text", f"length({field}) > 200", f"`{name}` is long.")
