"""First rules for an author who does not know the language, made from a playbook's own fields."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_runtime.plan import Plan
from playbook_runtime.values import Type

# A name's last word says what it holds: `user_comment` is a text, and `comment_user` a person.
_PROSE = re.compile(
    r"(text|content|body|message|comment|title|subject|description|bio|review|caption|note)s?$"
)
_IDENTIFIER = re.compile(
    r"(^|_)(id|uid|uuid|guid|key|ref|no|number|code|zip|ip|phone|customer|user|account|author|card"
    r"|terminal|merchant|device|seller|buyer|payer|payee|sender|recipient|shop)$|name$"
)
_AMOUNT = re.compile(r"amount|amt|price|total|value|cost")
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
    keys = _keys(checked.plan)
    values = [x for x in values if x[1] not in keys and not _IDENTIFIER.search(_words(x[1]))]
    texts = [x for x in values if x[2] == "string" and _PROSE.search(_words(x[1]))]
    for field, name, _ in texts:
        condition = f"has_word({field}, ['free', 'subscribe'])"
        yield Example("listed_words", condition, f"`{name}` has one of some words.")
        yield Example("has_link", f"{field} matches 'https?://'", f"`{name}` has a link in it.")
    amounts_first = sorted(
        values, key=lambda x: (not _AMOUNT.search(_words(x[1])), x[2] != "float")
    )
    for field, name, kind in amounts_first:
        if kind in ("integer", "float"):
            yield Example("large_value", f"{field} >= 1000", f"`{name}` is large.")
    for query in queries:
        if not query.one_row:
            yield Example("many_rows", f"count({query.id}) >= 5", f"`{query.id}` has many rows.")
    for field, name, kind in values:
        if kind == "boolean":
            yield Example("flagged", field, f"`{name}` is true.")
    for field, name, _ in texts:
        yield Example("long_text", f"length({field}) > 200", f"`{name}` is long.")


def _keys(plan: Plan) -> set[str]:
    """Return the inputs by which a history finds its rows."""
    histories = [query.history for query in plan.queries if query.history]
    return {key.input for each in histories for key in (*each.same, each.own_row) if key}


def _words(name: str) -> str:
    """Spell `customerId` as `customer_id`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
