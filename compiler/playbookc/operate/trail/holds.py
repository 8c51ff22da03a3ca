"""Which reviewer has which case open, as every worker and replica knows it.

A hold lapses like a sign-in, and the two share a table. So a store needs no new table for holds,
and a role that may only read and add rows can take them: each change is one more row.
"""

import json
import threading
from datetime import UTC, datetime
from typing import NamedTuple

from playbook_runtime.adapters.databases.audit.chain import Connection
from playbook_runtime.adapters.databases.audit.tables import SIGN_INS
from playbook_runtime.audit.facts import ticks

_NAME = "holds"  # in the place of a cookie's digest, which is longer
_NEWER = f"SELECT expires, holder FROM {SIGN_INS} WHERE cookie = ? AND expires > ? ORDER BY expires"
_NEWEST = f"SELECT expires FROM {SIGN_INS} WHERE cookie = ? ORDER BY expires DESC LIMIT 1"


class Reviewer(NamedTuple):
    """`id` tells reviewers apart, even those who share a token. `name` is shown, and may be ""."""

    id: str
    name: str


class Hold(NamedTuple):
    """A reviewer's claim on a case. It ends at `until`, or once the case gets another answer."""

    case: int
    reviewer: Reviewer
    until: int
    answers: int  # how many the case had
    is_given_up: bool = False  # others may have the case, and this reviewer is led past it


class Holds:
    """The holds that have not lapsed. `read` brings them up to date."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._seen = 0
        self._holds: dict[int, dict[str, Hold]] = {}  # by case, and then by reviewer

    def read(self, connection: Connection) -> None:
        """Learn of the changes since the last time."""
        now = ticks(datetime.now(UTC))
        rows = connection.execute(_NEWER, (_NAME, max(now, self._seen))).fetchall()
        with self._lock:
            holds = [each for each in self.every() if each.until > now]
            for number, text in rows:
                if number > self._seen:  # another thread may have been quicker
                    case, reviewer, *rest = json.loads(text)
                    holds.append(Hold(case, Reviewer(*reviewer), *rest))
                    self._seen = number
            by_case: dict[int, dict[str, Hold]] = {}
            for hold in holds:
                by_case.setdefault(hold.case, {})[hold.reviewer.id] = hold
            self._holds = by_case  # replaced whole, so that readers need no lock

    def add(self, connection: Connection, hold: Hold) -> None:
        """Store a change, within a transaction that excludes other writers."""
        newest = connection.execute(_NEWEST, (_NAME,)).fetchall()
        # `expires` also puts the changes in order, so it rises even if two clocks disagree.
        number = max(hold.until, newest[0][0] + 1) if newest else hold.until
        row = (_NAME, number, json.dumps(hold))
        connection.execute(f"INSERT INTO {SIGN_INS} VALUES (?, ?, ?)", row)

    def every(self) -> list[Hold]:
        """Return each reviewer's last word on each case."""
        return [hold for holds in self._holds.values() for hold in holds.values()]

    def on(self, case: int, answers: int) -> Hold | None:
        """Return the hold that stands on a case with so many answers."""
        held = [each for each in self._current(case, answers) if not each.is_given_up]
        return max(held, key=lambda hold: hold.until, default=None)

    def was_given_up(self, case: int, answers: int, reviewer: Reviewer) -> bool:
        """Say whether a reviewer has lately skipped a case."""
        holds = self._current(case, answers)
        return any(each.is_given_up and each.reviewer.id == reviewer.id for each in holds)

    def _current(self, case: int, answers: int) -> list[Hold]:
        now, holds = ticks(datetime.now(UTC)), self._holds.get(case, {})
        return [each for each in holds.values() if each.until > now and each.answers >= answers]


def prune_holds(connection: Connection, before: datetime) -> None:
    """Delete the holds that had lapsed by a time."""
    old = f"DELETE FROM {SIGN_INS} WHERE cookie = ? AND expires < ?"
    connection.execute(old, (_NAME, ticks(before)))
