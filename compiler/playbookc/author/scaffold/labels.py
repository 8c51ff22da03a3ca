"""Finds the labels that a column holds, and which of them is the default."""

import re
from collections import Counter
from collections.abc import Mapping
from typing import Any, NamedTuple

from playbook_runtime.errors import PlaybookError, shorten
from playbookc.author.scaffold.rows import Column, Rows, literal
from playbookc.inputs.cases import as_label
from playbookc.inputs.selected import select

INNOCENT = re.compile(r"(?i)0|false|no?|ok|good|fine|ham|safe|legit\w*|normal|benign|no[nt][-_ ].*")
MOST_LABELS = 20


class Labels(NamedTuple):
    """`values` has the stored values that stand for each label. The first label is the default."""

    column: Column
    values: dict[str, list[Any]]

    def holds(self, cell: str, labels: list[str], dialect: str) -> str:
        """Return the condition that a cell has one of these labels."""
        stored = [literal(value, dialect) for label in labels for value in self.values[label]]
        return f"{cell} = {stored[0]}" if len(stored) == 1 else f"{cell} IN ({', '.join(stored)})"

    def text(self, cell: str, dialect: str) -> str:
        """Return the SQL for a cell's label, as the playbook spells it."""
        choices = (
            f"WHEN {self.holds(cell, [x], dialect)} THEN {literal(x, dialect)}" for x in self.values
        )
        return f"CASE {' '.join(choices)} END"

    def expected(self, cell: str, dialect: str) -> str:
        """Return the SQL for a case's `expected_label`."""
        is_respelt = any(as_label(x) != label for label, own in self.values.items() for x in own)
        return self.text(cell, dialect) if is_respelt else cell


def read_labels(rows: Rows, column: Column, cases: str, names: Mapping[str, str]) -> Labels:
    """Return the labels of some cases, whose SELECT calls the column `playbook_label`.

    `names` may give them other names, and another order.
    """
    grouped = (
        f"SELECT playbook_label, COUNT(*) AS playbook_rows FROM ({cases}) AS playbook_cases "
        "GROUP BY playbook_label"
    )
    counts, values = Counter[str](), dict[str, list[Any]]()
    for value, total in (row.values() for row in select(rows.store, grouped, 10 * MOST_LABELS)):
        counts[as_label(value) or ""] += int(total)
        values.setdefault(as_label(value) or "", []).append(value)
    usual: dict[str, str] = {}
    for label in sorted(counts, key=lambda each: (-counts[each], each)):
        if (first := usual.setdefault(label.casefold(), label)) != label:
            rows.notes.append(f"{shorten(label)} is taken for {shorten(first)}")
            counts[first] += counts.pop(label)
            values[first] += values[label]
    unlabelled = counts.pop("", 0)
    if not 0 < len(counts) <= MOST_LABELS:
        problem = f"has over {MOST_LABELS} values" if counts else "is empty"
        raise PlaybookError(f"{column.shown} {problem}, so it cannot give the labels")
    labels = sorted(counts, key=lambda each: (-counts[each], each))
    called = _called(labels, names)
    shown = ", ".join(f"{shorten(called[each])} ({counts[each]:,})" for each in labels)
    if unlabelled:
        shown += f"; {unlabelled:,} have none"
    rows.notes.append(f"the labels are {shown}")
    if len(labels) == 1:
        rows.notes.append("with only one label, nothing can be learned or measured")
    # The first is the default, which should not accuse anyone.
    ordered = sorted(labels, key=lambda each: not INNOCENT.fullmatch(each))
    if names:
        places = {name.strip(): place for place, name in enumerate(names.values())}
        ordered.sort(key=lambda each: places.get(called[each], len(places)))
    elif ordered[0] != labels[0]:
        rows.notes.append(
            f"the default is {shorten(ordered[0])}, going by its name; if it accuses anyone, "
            "change `default_label`"
        )
    return Labels(column, {called[label]: sorted(values[label]) for label in ordered})


def _called(labels: list[str], names: Mapping[str, str]) -> dict[str, str]:
    """Return each label's name in the playbook."""
    given = {label.casefold(): name.strip() for label, name in names.items()}
    called = {label: given.get(label.casefold(), label) for label in labels}
    for label, name in called.items():
        if name != label and not (name and name.isprintable()):
            raise PlaybookError(f"give the label {shorten(label)} a name, in plain characters")
    if len({name.casefold() for name in called.values()}) < len(called):
        raise PlaybookError("two labels have the same name; give each its own")
    return called
