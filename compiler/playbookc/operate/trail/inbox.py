"""Shares the waiting cases out among reviewers, so that no two work on the same one."""

from datetime import UTC, datetime, timedelta

from playbook_runtime.adapters.databases.audit import chain
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.facts import ticks
from playbook_runtime.audit.markers import is_whole
from playbookc.operate.trail.backlog import Backlog, Place
from playbookc.operate.trail.holds import Hold, Holds, Reviewer
from playbookc.operate.trail.plans import Plans

HOLD = timedelta(minutes=10)
_AT_A_TIME = 64  # places that are considered in one turn at writing


class Inbox:
    """One store's queue. Threads may share it, and other processes may have their own."""

    def __init__(self, store: SqlAudit, plans: Plans, hold: timedelta = HOLD) -> None:
        self._store, self.hold = store, hold
        self._holds = Holds()
        self.backlog = Backlog(store, plans)

    def catch_up(self) -> None:
        """Learn what waits now, and who has it. The methods that take a case do this themselves."""
        self.backlog.catch_up()
        self._store.read(lambda c: self._holds.read(c) if self._store.has_side_tables(c) else None)

    def hold_on(self, place: Place) -> Hold | None:
        """Return the hold on a case, if someone has it."""
        return self._holds.on(place.sequence, len(place.escalated_by))

    def held(self) -> list[tuple[Place, Hold]]:
        """Return the waiting cases that someone has, in the order of the queue."""
        places = filter(None, map(self.backlog.place_of, {x.case for x in self._holds.every()}))
        return [(place, hold) for place in sorted(places) if (hold := self.hold_on(place))]

    def take(self, sequence: int, reviewer: Reviewer) -> Hold | None:
        """Hold a case for whoever opens it, or renew their hold. Return who has it then.

        Nobody does if it does not wait, or if this reviewer has just escalated it.
        """
        self.catch_up()
        if (place := self.backlog.place_of(sequence)) is None:
            return None
        hold = self.hold_on(place)
        # A hold that was taken a moment ago, on the way here, is not worth a write.
        is_fresh = hold is not None and hold.until > self._from_now(self.hold * 0.95)
        is_own_answer = reviewer.name and reviewer.name in place.escalated_by[-1:]
        if not (is_fresh or is_own_answer) and self._is_free_for(place, reviewer):
            self._take_first([place], reviewer)
            self.catch_up()
        return self.hold_on(place)

    def take_next(self, reviewer: Reviewer, playbook: str | None = None) -> int | None:
        """Hold the first case that is free, and that this reviewer has not skipped or passed on."""
        self.catch_up()
        # Each stretch starts at the front, as others' answers may have moved the rest up.
        count, tried = _AT_A_TIME, set[int]()
        while True:
            places = self.backlog.places(playbook, 0, count)
            offered = [x for x in places if x.sequence not in tried and self.is_for(x, reviewer)]
            if offered and (taken := self._take_first(offered, reviewer)) is not None:
                return taken
            if len(places) < count:
                return None
            tried.update(place.sequence for place in offered)
            count *= 2

    def give_up(self, reviewer: Reviewer, sequence: int | None = None) -> None:
        """Leave a case to the others for a while, or all that this reviewer holds."""
        self.catch_up()
        if sequence is None:
            holds = [hold for _, hold in self.held() if hold.reviewer.id == reviewer.id]
            changes = [hold._replace(until=0) for hold in holds]
        else:
            places = filter(None, [self.backlog.place_of(sequence)])
            changes = [self._new(place, reviewer)._replace(is_given_up=True) for place in places]

        def work(connection: chain.Connection) -> None:
            for change in changes:
                self._holds.add(connection, change)

        if changes:
            self._store.write(work, side_tables=True)

    def is_for(self, place: Place, reviewer: Reviewer) -> bool:
        """Say whether a case may be this reviewer's next."""
        was_passed_on = reviewer.name and reviewer.name in place.escalated_by
        was_skipped = self._holds.was_given_up(place.sequence, len(place.escalated_by), reviewer)
        is_open = place.has_playbook and self._is_free_for(place, reviewer)
        return is_open and not (was_passed_on or was_skipped)

    def _is_free_for(self, place: Place, reviewer: Reviewer) -> bool:
        hold = self.hold_on(place)
        return hold is None or hold.reviewer.id == reviewer.id

    def _take_first(self, places: list[Place], reviewer: Reviewer) -> int | None:
        def work(connection: chain.Connection) -> int | None:
            # No other process can write now, so what is read here is still true at the commit.
            self._holds.read(connection)
            for place in places:
                if self._is_free_for(place, reviewer) and _is_unchanged(connection, place):
                    self._holds.add(connection, self._new(place, reviewer))
                    return place.sequence
            return None

        return self._store.write(work, side_tables=True)

    def _new(self, place: Place, reviewer: Reviewer) -> Hold:
        return Hold(place.sequence, reviewer, self._from_now(self.hold), len(place.escalated_by))

    @staticmethod
    def _from_now(time: timedelta) -> int:
        return ticks(datetime.now(UTC) + time)


def _is_unchanged(connection: chain.Connection, place: Place) -> bool:
    """Say whether a case can be shown, and has had no answer since it was given its place."""
    answers = chain.outcomes_of(connection, [place.sequence]).get(place.sequence, [])
    sessions = chain.among(connection, "sequence", [place.sequence])
    is_sound = bool(sessions) and all(map(is_whole, sessions + answers))
    return is_sound and len(answers) == len(place.escalated_by)
