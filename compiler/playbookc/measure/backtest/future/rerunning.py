"""Runs a query again on tables that are cut off at each case's clock, and compares the rows."""

from collections import Counter
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any, NamedTuple

from playbook_runtime.plan import Query, Slot
from playbookc.measure.backtest.future.asking import Database, Row, variant
from playbookc.measure.backtest.future.cuts import Cut, cut_table
from playbookc.measure.backtest.future.sample import Subject
from playbookc.measure.backtest.future.statement import Statement

FIRST_ROUND = 24  # cases, which even the slowest query is tested on
_NEVER = datetime(2100, 1, 1, tzinfo=UTC)  # which every engine can hold


class Change(NamedTuple):
    """A case's rows as the backtest has them, and as a cut leaves them."""

    seen: list[Row]
    left: list[Row]

    def columns(self) -> set[str] | None:
        """Return the columns that differ, or None if the rows are not the same ones."""
        if len(self.seen) != len(self.left):
            return None
        names = self.seen[0].keys()
        return {x for x in names if _tally(self.seen, [x]) != _tally(self.left, [x])} or None


class Rerun:
    """One query, and what each cut has changed so far, by the case's place in the sample."""

    def __init__(
        self, database: Database, query: Query, statement: Statement, cuts: list[Cut]
    ) -> None:
        self._database, self._query, self._statement = database, query, statement
        self.cuts = cuts
        self.changes: list[dict[int, Change]] = [{} for _ in cuts]

    def test(self, cases: dict[int, Subject], seen: dict[int, list[Row]]) -> None:
        """Make all the cuts at once, and only where that shows anything, each by itself."""
        together = [cut for cut in self.cuts if cut.kind != "changed"]
        suspects = self._differing(together, cases, seen) if together else {}
        for cut, changes in zip(self.cuts, self.changes, strict=True):
            if cut.kind == "changed":  # which most rows are, so a few cases show its pattern
                left = self._differing([cut], {x: cases[x] for x in cases if x < FIRST_ROUND}, seen)
            elif len(together) > 1:
                left = self._differing([cut], {at: cases[at] for at in suspects}, seen)
            else:
                left = suspects
            # Other SQL may break a tie another way, so the same SQL must differ with nothing cut.
            if changes or any(self._differing([cut], {x: cases[x]}, left, _NEVER) for x in left):
                changes |= {at: Change(seen[at], rows) for at, rows in left.items()}

    def _differing(
        self,
        cuts: Sequence[Cut],
        cases: dict[int, Subject],
        others: dict[int, list[Row]],
        start: datetime | None = None,
    ) -> dict[int, list[Row]]:
        """Return the rows that these cuts leave, for each case in which they are not `others`."""
        if not cases:
            return {}
        forms = [cut.table.times[cut.time] for cut in cuts]
        slots = [Slot("parameter", f"pb_start_{at}", form.type) for at, form in enumerate(forms)]
        tables = {
            place: cut_table([x for x in zip(cuts, slots, strict=True) if x[0].place == place])
            for place in {cut.place for cut in cuts}
        }
        asked = []
        for case in cases.values():
            starts = {
                slot.name: form.write(start or cut.start(case.now))
                for cut, form, slot in zip(cuts, forms, slots, strict=True)
            }
            asked.append(({**case.parameters, **starts}, case.now))
        query = variant(self._query, self._statement.with_tables(tables))
        return {
            at: rows
            for at, rows in zip(cases, self._database.answers(query, asked), strict=True)
            if rows is not None and not self._are_alike(rows, others[at])
        }

    def _are_alike(self, one: list[Row], other: list[Row]) -> bool:
        if min(len(one), len(other)) > self._database.max_rows:  # both are cut short, anywhere
            return True
        return one == other or _tally(one) == _tally(other)


def _tally(rows: list[Row], names: Sequence[str] | None = None) -> Counter[tuple[str, ...]]:
    return Counter(tuple(_spelt(row[name]) for name in names or row) for row in rows)


def _spelt(cell: Any) -> str:
    """Leave out what may differ between two runs: the last digits of a sum, and a list's order."""
    if isinstance(cell, list | tuple):
        return str(sorted(map(_spelt, cell)))
    return f"{round(cell, 9) + 0:.9g}" if isinstance(cell, float) else str(cell)
