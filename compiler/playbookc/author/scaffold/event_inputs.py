"""Declares an event's inputs, so that a row of the data is a valid event as it is written."""

import re
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple

from playbook_runtime.adapters.files.dates import epoch_digits
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.errors import InputError, shorten
from playbook_runtime.plan import InputField
from playbook_runtime.run.inputs import validate_input
from playbookc.author.scaffold.cells import file_of
from playbookc.author.scaffold.rows import Column, Rows, count_where
from playbookc.author.scaffold.subject import Subject
from playbookc.inputs.cases import read_records

# Keys that a `from` would take for a path in another notation.
_NO_PATH = re.compile(r"^[/$]|[\[\]]|^\*$|^-\d+$|\\$|^$|\.$|^\.|\.\.")
_SAMPLE = 200


class Input(NamedTuple):
    """`column` gives it in the cases, and `type` is its `field_type`."""

    column: Column
    type: str
    required: bool
    known_ahead: bool = False


def inputs_of(subject: Subject) -> list[Input]:
    """Return an input for each column but the label. One that some row lacks is optional."""
    rows = subject.rows
    columns = [each for each in rows.columns if each != subject.label]
    nulls = rows.counts(*(count_where(f"{each.sql} IS NULL") for each in columns))
    clock = subject.clock.parts if subject.clock else ()
    counts = {x.parts[0]: x.column for x in subject.times if not x.parts[0].is_time}
    ahead = [x.time.parts[0] for x in subject.later if x.is_planned]
    if (
        subject.clock
        and len(clock) > 1
        and rows.has(f"{clock[0].sql} > {subject.clock.column.sql}")
    ):
        ahead.append(clock[0])  # east of UTC, a day begins sooner
    written, inputs = _as_written(rows), []
    for column, missing in zip(columns, nulls, strict=True):
        required = not missing and column not in (subject.key, *clock)
        own, cells = Input(column, column.type, required), written.get(column.name, [])
        if column in counts:
            # A live 0 would be a time in 1970, and not the null that it stands for.
            if _are_seconds(rows.sample(column.sql)) and not rows.has(f"{column.sql} = 0"):
                own = Input(counts[column], "epoch", required)
        elif column.is_time and _are_seconds(cells):
            own = own._replace(type="epoch")
        elif (cell := _refused(column, cells)) is not None:
            if column in clock:
                rows.notes.append(f"{column.shown} is no input; rules have it as `now`")
                continue
            rows.notes.append(
                f"an event must give {column.shown} as JSON would, and not like {shorten(cell)}"
            )
        if not has_path(column):
            rows.notes.append(f"no path can spell {column.shown}; send it as `{column.alias}`")
        inputs.append(own._replace(known_ahead=column in ahead))
    return inputs


def has_path(column: Column) -> bool:
    """Say whether a `from` can lead to a column."""
    return not any(map(_NO_PATH.search, column.path))


def _as_written(rows: Rows) -> dict[str, list[Any]]:
    """Return the first cells of each column of a text file, before the loader has read them."""
    file, cells = file_of(rows), dict[str, list[Any]]()
    if file and format_of(file.path) in ("csv", "jsonl"):
        with suppress(OSError, ValueError):  # the loader has reported such a fault
            header, records = read_records(file.path, file.options, ())
            for record in islice(records, _SAMPLE):
                for name, cell in zip(header.names, record.cells, strict=False):
                    if cell not in (None, ""):
                        cells.setdefault(name, []).append(cell)
    return cells


def _are_seconds(cells: list[Any]) -> bool:
    return bool(cells) and all(epoch_digits(str(cell)) == 0 for cell in cells)


def _refused(column: Column, cells: list[Any]) -> Any:
    """Return a cell that an event could not have, such as `$5` for a number."""
    for cell in cells if not column.is_list else ():
        try:
            validate_input(InputField(column.alias, column.type, column.alias), cell)
        except InputError:
            return cell
    return None
