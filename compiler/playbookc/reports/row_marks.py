"""The part that each row of evidence had in a rule's match, for a terminal and for a page."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any, Literal, NamedTuple

# A row is `matched` if a test singled it out, and `counted` if it only fed a total or another
# row's test. It is `used` if it is known to be one of those, but the rule cannot be run again.
Role = Literal["matched", "counted", "used"]
ROLES: tuple[Role, ...] = ("matched", "counted", "used")


class Use(NamedTuple):
    """The rows of one query that one part of a condition rests on. There may be none."""

    query: str
    role: Role
    rows: Sequence[int]
    part: str = ""  # of the condition, unless it just reads the query's one row
    total: Any = None  # the value of that part, if it is an aggregate
    is_example: bool = False  # other rows may do as well, as with one chain of a `sequence`


class Stretch(NamedTuple):
    """A length of time in which a part of a condition looks at a query's rows."""

    query: str
    column: str
    kind: str  # `recent`, `peak`, `sequence` or `absence`
    length: timedelta
    # The query, index and time column of the row that ends a peak or starts a sequence.
    anchor: tuple[str, int, str] | None = None  # a recent stretch goes by the case's clock
    ago: timedelta = timedelta(0)  # so much of a recent stretch's end is left out


def uses_in(result: dict[str, Any]) -> list[Use]:
    """Return the uses in a result's `context`, or else the few rows that its explanation names."""
    known: list[Use] | None = result.get("context", {}).get("uses")
    if known is not None:
        return known
    explanation, rows = result["explanation"] or {"rows": []}, dict[str, list[int]]()
    found = [row for each in explanation.get("found", ()) for row in each["rows"]]
    for row in explanation["rows"] + found:
        rows.setdefault(row["query"], []).append(row["index"])
    return [Use(query, "used", indexes, is_example=True) for query, indexes in rows.items()]


def roles_of(uses: Sequence[Use]) -> dict[int, Role]:
    """Return the role of each row of one query, by index, with the most telling rows first.

    Those are the ones that passed a test, and of those, the test that the fewest rows passed.
    """
    roles: dict[int, Role] = {}
    for use in in_order(uses):
        for index in sorted(use.rows):
            roles.setdefault(index, use.role)
    return roles


def in_order(uses: Sequence[Use]) -> list[Use]:
    """Return uses with the most telling first."""
    return sorted(uses, key=lambda use: (ROLES.index(use.role), len(use.rows)))
