"""Which rows could have come just before a row, when some share a time or have none."""

from collections.abc import Sequence
from typing import Any

from playbook_runtime.values import Row

_MOST_PAIRS = 100_000  # of a row and one before it. Past this, anything is possible.


class RowOrder:
    """One query's rows. `why` names a row whose place is not known, if there is one."""

    def __init__(self, query: str, rows: Sequence[Row], time: str, in_order: bool) -> None:
        """With `in_order`, rows of one time happened in the order in which they came."""
        moments: dict[Any, list[int]] = {}
        for index, row in enumerate(rows):
            moments.setdefault(row[time], []).append(index)
        timeless = moments.pop(None, [])
        groups = [group for _, group in sorted(moments.items())]
        if in_order:
            groups = [[index] for group in groups for index in group]
        self.why = None
        if timeless:
            self.why = f"`{query}.{time}` is null in row {timeless[0] + 1} of `{query}`"
        elif tied := next((group for group in groups if len(group) > 1), None):
            self.why = (
                f"rows {tied[0] + 1} and {tied[1] + 1} of `{query}` have the same time, so their "
                "order is not known; if an id tells, end the query's ORDER BY with it, ascending"
            )
        self._rows, self._timeless = rows, timeless
        # By each row's identity: the rows of its own moment, and those of the one before.
        self._near = {
            id(rows[index]): (group, groups[at - 1] if at else None)
            for at, group in enumerate(groups)
            for index in group
        }
        pairs = sum(len(group) ** 2 for group in groups if len(group) > 1)
        self._is_too_many = pairs + len(timeless) * len(rows) > _MOST_PAIRS

    def could_precede(self, row: Row) -> list[Row | None] | None:
        """Return those rows, with None if it could be first. Return None if there are too many."""
        if self._is_too_many:
            return None
        if id(row) not in self._near:  # with no time, it could stand anywhere
            return [None, *[each for each in self._rows if each is not row]]
        own, earlier = self._near[id(row)]
        others = [self._rows[index] for index in (*own, *(earlier or ()), *self._timeless)]
        found: list[Row | None] = [each for each in others if each is not row]
        return found if earlier else [None, *found]
