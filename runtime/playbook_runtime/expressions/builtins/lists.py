"""Text tests with a list on their right, and list columns."""

from collections.abc import Callable, Collection
from typing import Any

from playbook_runtime.expressions.builtins.patterns import bad_pattern
from playbook_runtime.expressions.builtins.prepared import automaton, prepared
from playbook_runtime.expressions.builtins.record import (
    ANY,
    BY_A_RUN,
    TEXT,
    Builtin,
    Parameter,
    Signature,
)
from playbook_runtime.patterns.sets import pattern_set
from playbook_runtime.values import ITEM_TYPES

_LIST_COLUMN = Parameter("lists", frozenset(ITEM_TYPES))
_parts = prepared(lambda entries: automaton([(each, each) for each in entries]))
_lengths = prepared(lambda entries: sorted({*map(len, entries)}))
_patterns = prepared(lambda entries: (listed := sorted(entries), pattern_set(listed)))


def _part(text: str, entries: frozenset[str]) -> str | None:
    return "" if "" in entries else next((entry for _, entry in _parts(entries)(text)), None)


def _start(text: str, entries: frozenset[str]) -> str | None:
    return next((text[:size] for size in _lengths(entries) if text[:size] in entries), None)


def _end(text: str, entries: frozenset[str]) -> str | None:
    ends = (text[len(text) - size :] for size in _lengths(entries) if size <= len(text))
    return next((end for end in ends if end in entries), None)


def _pattern(text: str, entries: frozenset[str]) -> str | None:
    listed, search = _patterns(entries)
    return listed[min(found)] if (found := search(text)) else None


def _item(items: Collection[Any], wanted: Any) -> Any:
    entries = wanted if isinstance(wanted, frozenset) else (wanted,)
    return next((item for item in items if item in entries), None)


def _for_some_entry(
    word: str,
    entry: Callable[..., str | None],
    hit: str,
    problem: Callable[[str], Any] | None = None,
) -> Builtin:
    return Builtin(
        op=f"any_{word}",
        usage=f"text {word} list",
        doc="Whether that is so for some entry.",
        signature=Signature(
            (TEXT, TEXT._replace(takes_list=True, is_constant=True, problem=problem)), "boolean"
        ),
        apply=lambda text, entries: entry(text, entries) is not None,
        nulls="is false",
        sql=BY_A_RUN,  # for a long list; a short one is written out as a test for each entry
        examples=(
            (f"'casino' {word} ['x', '{hit}']", "true"),
            (f"'casino' {word} ['x', 'casinos']", "false"),
        ),
        entry=entry,
    )


BUILTINS = (
    _for_some_entry("contains", _part, "sin"),
    _for_some_entry("starts_with", _start, "ca"),
    _for_some_entry("ends_with", _end, "no"),
    _for_some_entry("matches", _pattern, "^c.s", bad_pattern),
    Builtin(
        op="has_item",
        usage="list contains item",
        doc="Whether a list column has the item, or one of several.",
        signature=Signature((_LIST_COLUMN, ANY._replace(takes_list=True)), "boolean"),
        apply=lambda items, wanted: _item(items, wanted) is not None,
        nulls="is false",
        sql=BY_A_RUN,
        examples=(("any(t.tags contains 'b')", "true"), ("any(t.tags contains ['ab'])", "false")),
        entry=_item,
    ),
    Builtin(
        op="item_count",
        usage="length(list)",
        doc="The number of items in a list column.",
        signature=Signature((_LIST_COLUMN,), "integer"),
        apply=len,
        nulls="gives null",
        sql=BY_A_RUN,
        examples=(("max(length(t.tags))", "2"),),
        gives="a count",
    ),
)
