"""Finds columns that may be totals as of the export, which each row has from the first on."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

from playbookc.author.scaffold.rows import Column, Rows, count_where
from playbookc.author.scaffold.subject import merged

_MOST_ENTITIES = 20_000
_FEWEST_ENTITIES = 5  # of each kind, with several rows
_TELLING = 0.8  # of `_order`, where chance gives 0.5


def lifetime_totals(
    rows: Rows, entity: Column, columns: list[Column], is_bad: str
) -> Iterator[Column]:
    """Yield the numbers and flags that never change for an entity, yet tell if it has a bad row.

    The data cannot tell these from a lasting trait that is a strong signal, so they are doubts.
    """
    columns = [x for x in columns if x.type in ("integer", "float", "boolean") and x != entity]
    if not columns:
        return
    groups = rows.ask(
        count_where(is_bad),
        *(sql for x in columns for sql in (f"COUNT(DISTINCT {x.sql})", merged(x, rows.dialect))),
        rest=f"WHERE {entity.sql} IS NOT NULL GROUP BY {entity.sql} HAVING COUNT(*) > 1 "
        f"ORDER BY {entity.sql} LIMIT {_MOST_ENTITIES}",
    )
    for at, column in enumerate(columns):
        cells = [(int(x[0]) > 0, int(x[2 * at + 1]), x[2 * at + 2]) for x in groups]
        if any(values > 1 for _, values, _ in cells):
            continue
        bad = [value or 0 for has_bad, _, value in cells if has_bad]
        good = [value or 0 for has_bad, _, value in cells if not has_bad]
        if min(len(bad), len(good)) >= _FEWEST_ENTITIES and _order(bad, good) >= _TELLING:
            yield column


def _order(some: list[Any], others: list[Any]) -> float:
    """Return the share of pairs, one of each list, in the commoner order. A tie is half."""
    others = sorted(others)
    below = sum(bisect_left(others, x) + bisect_right(others, x) for x in some) / 2
    share = below / (len(some) * len(others))
    return max(share, 1 - share)
