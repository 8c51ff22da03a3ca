"""A first look at a data file, and what its id, time, label and entities are likely to be."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from playbook_runtime.errors import PlaybookError
from playbook_runtime.values import Type, to_exact_json
from playbookc.author.scaffold.columns import read_rows
from playbookc.author.scaffold.file_settings import Reading
from playbookc.author.scaffold.from_data import first_settings, opened
from playbookc.author.scaffold.labels import MOST_LABELS, read_labels
from playbookc.author.scaffold.rows import Column, Rows
from playbookc.author.scaffold.subject import Given
from playbookc.author.scaffold.survey import likely_entities
from playbookc.author.scaffold.times import read_times

_FIRST_ROWS, _LONGEST_CELL = 5, 120
_NAMED_AS_ID = re.compile(r"(^|_)(id|uid|uuid|guid|key|ref|reference|no|number)$")
_NAMED_AS_LABEL = re.compile(r"(^|_)(label|class|target|verdict|outcome|decision)($|_)")
_NAMED_AS_HARM = re.compile(r"fraud|spam|scam|abus|toxic|phish|chargeback|violat|banned")
_NAMED_AS_LATER = re.compile(r"updat|modif|clos|resolv|review|label|report|expir|birth|sign_?up")


class Seen(NamedTuple):
    """A column. `labels` are its values, the likely default first, if they are few enough."""

    name: str
    type: Type
    filled: int
    distinct: int
    first: list[str]
    labels: list[str]


class Preview(NamedTuple):
    """`faults` are of the columns that cannot be read. `notes` tell how the file was read."""

    rows: int
    columns: list[Seen]
    likely: Given
    faults: list[str]
    notes: list[str]


def preview(folder: Path, file: Path, reading: Reading) -> Preview:
    """Read a file as `start_from` would, and write nothing."""
    settings = first_settings(folder, file, reading)
    with opened(str(file.parent), file, settings) as (store, [table], faults):
        if not table.columns:
            raise PlaybookError(faults[0])
        rows = read_rows(store, table, [])
        [total] = rows.counts("COUNT(*)")
        columns = [each for each in rows.columns if not each.is_list]
        if not (total and columns):
            raise PlaybookError(f"`{file.name}` has no rows of plain text, numbers or times")
        first = rows.ask(*(each.sql for each in columns), rest=f"LIMIT {_FIRST_ROWS}")
        seen = {x: _seen(rows, x, [row[at] for row in first]) for at, x in enumerate(columns)}
        return Preview(total, [*seen.values()], _likely(rows, seen, total), faults, settings.notes)


def _seen(rows: Rows, column: Column, first: list[Any]) -> Seen:
    filled, distinct = rows.counts(f"COUNT({column.sql})", f"COUNT(DISTINCT {column.sql})")
    labels: list[str] = []
    if distinct <= 2 * MOST_LABELS and not column.is_time:  # some may differ only in their case
        with suppress(PlaybookError):  # it is empty, or has too many values to be a label
            cases = f"SELECT {column.sql} AS playbook_label FROM {rows.sql}"
            labels = [*read_labels(rows, column, cases, {}).values]
    return Seen(column.name, column.type, filled, distinct, [*map(_cell, first)], labels)


def _cell(value: Any) -> str:
    plain = "" if value is None else to_exact_json(value)
    text = plain if isinstance(plain, str) else json.dumps(plain)
    return text if len(text) <= _LONGEST_CELL else f"{text[:_LONGEST_CELL]}…"


def _likely(rows: Rows, seen: dict[Column, Seen], total: int) -> Given:
    label = _likely_label(seen)
    times = [time.parts[0] for time in read_times(rows, [], [label] if label else [])]
    time = min(
        times, key=lambda x: (bool(_NAMED_AS_LATER.search(x.alias)), -seen[x].filled), default=None
    )
    others = [x for x in seen if x in rows.columns and x != label and x not in times]

    def merit_as_id(column: Column) -> tuple[bool, bool, int]:
        distinct = seen[column].distinct
        return distinct >= 0.9 * total, bool(_NAMED_AS_ID.search(column.alias)), distinct

    keys = [x for x in others if x.type in ("string", "integer") or x.alias == "id"]
    key = max(keys, key=merit_as_id, default=None)
    # With an entity, a row that has no time is no case, and a default must lose no rows.
    is_all_timed = time is not None and seen[time].filled == total
    entities = likely_entities(rows, [x for x in others if x != key]) if is_all_timed else []
    return Given(
        table=None,
        id=key.name if key else "",
        label=label.name if label else None,
        time=time.name if time else None,
        events=True,
        entities=tuple(each.name for each in entities),
    )


def _likely_label(seen: dict[Column, Seen]) -> Column | None:
    """Return a column of few values that is named like a label. A last column of two may be one."""
    few = [column for column, own in seen.items() if len(own.labels) > 1]
    named = [x for name in (_NAMED_AS_LABEL, _NAMED_AS_HARM) for x in few if name.search(x.alias)]
    last = [x for x in [*seen][-1:] if len(seen[x].labels) == 2]
    return next(iter([*named, *last]), None)
