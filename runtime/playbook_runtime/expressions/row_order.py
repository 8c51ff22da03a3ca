"""Which rows could have come just before a row, when some share a time or have none."""

from collections.abc import Iterable, Sequence
from typing import Any

from playbook_runtime.values import Row

_MOST_PAIRS = 100_000  # of a row and one before it. Past this, anything is possible.


class RowOrder:
    """One query's rows. `why` names a row whose place is not known, if there is one."""

    def __init__(
        self,
        query: str,
        rows: Sequence[Row],
        time: str,
        in_order: bool,
        passes: Sequence[bool | None],
    ) -> None:
        """With `in_order`, rows of one time happened in the order in which they came.

        `passes` says of each row whether `previous` may read it, with None if that is not known.
        """
        moments: dict[Any, list[int]] = {}
        for index, row in enumerate(rows):
            moments.setdefault(row[time], []).append(index)
        timeless = moments.pop(None, [])
        groups = [group for _, group in sorted(moments.items())]
        if in_order:
            groups = [[index] for group in groups for index in group]
        tied = next((group for group in groups if len(group) > 1), None)
        self.why = why_unplaced(query, time, timeless, tied)

        def readable(indexes: Iterable[int]) -> list[Row | None]:
            return [rows[index] for index in indexes if passes[index] is not False]

        self._every, self._timeless = readable(range(len(rows))), readable(timeless)
        # By each row's identity: the rows of its own moment, and those that could be last before.
        self._near: dict[int, tuple[list[Row | None], list[Row | None]]] = {}
        earlier: list[Row | None] = [None]
        self._pairs = len(timeless) * len(rows)
        for group in groups:
            own = readable(group)
            self._pairs += len(group) * (len(own) + len(earlier) - 2)
            if self._pairs > _MOST_PAIRS:
                break
            self._near |= {id(rows[index]): (own, earlier) for index in group}
            earlier = own if any(passes[index] for index in group) else earlier + own

    def could_precede(self, row: Row) -> list[Row | None] | None:
        """Return those rows, with None if there could be none. Return None if they are too many."""
        if self._pairs > _MOST_PAIRS:
            return None
        if id(row) not in self._near:  # with no time, it could stand anywhere
            return [None, *[each for each in self._every if each is not row]]
        own, earlier = self._near[id(row)]
        return [each for each in (*earlier, *own, *self._timeless) if each is not row]


def why_unplaced(query: str, time: str, timeless: list[int], tied: list[int] | None) -> str | None:
    """Name a row that has no time, or else two rows that share one."""
    if timeless:
        return f"`{query}.{time}` is null in row {timeless[0] + 1} of `{query}`"
    if not tied or len(tied) < 2:
        return None
    return (
        f"rows {tied[0] + 1} and {tied[1] + 1} of `{query}` have the same time, so their "
        "order is not known; if an id tells, end the query's ORDER BY with it, ascending"
    )
