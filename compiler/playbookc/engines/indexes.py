"""Finds the indexes that a history needs and its database lacks."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any

from playbook_runtime.plan import Name, Query
from playbookc.engines.inspector import Inspector

_LONGEST_NAME = 63  # PostgreSQL's limit, which is the lowest


def missing_indexes(inspector: Inspector[Any], query: Query) -> Iterator[tuple[Name, str]]:
    """Yield each table that a history reads with no index to suit, and the SQL that makes one."""
    if query.history is None or query.facts is None:
        return
    # The compiler writes a test of each key first, and then that of the window's start.
    *key_slots, start = query.slots[: len(query.history.same) + 1]
    keys: dict[Name, list[Name]] = {}
    times: dict[Name, list[Name]] = {}
    for slot in (*key_slots, start):
        for use in query.facts.uses:
            if use.value and use.value.slots == (slot,):
                for table, column, _ in inspector.store.stored_columns.find(use.origin):
                    if re.fullmatch(r'\w+|"[^"]+"|`[^`]+`', column.written):  # and not a JSON path
                        (times if slot is start else keys).setdefault(table, []).append(column)
    for table in keys | times:
        own, time = list(dict.fromkeys(keys.get(table, []))), times.get(table, [])[:1]
        indexes = inspector.indexes(table)
        if indexes is not None and not any(_suits(each, own, time) for each in indexes):
            name = "_".join(re.sub(r"\W", "_", each.plain) for each in (table, *own, *time))
            yield table, inspector.create_index(name[:_LONGEST_NAME], table, own + time)


def _suits(index: Sequence[str], keys: list[Name], time: list[Name]) -> bool:
    """It must start with some of the keys, and go on with the time."""
    leading = list(takewhile({key.plain for key in keys}.__contains__, index))
    following = list(index[len(leading) :][: len(time)])
    return bool(leading or not keys) and following == [each.plain for each in time]
