"""A playbook's own earlier decisions, as the rows of its histories. See docs/events.md."""

from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from time import monotonic
from typing import Any, NamedTuple, Protocol, runtime_checkable

from playbook_runtime.audit.facts import input_key, key_of, moment_of, ticks
from playbook_runtime.audit.record import AuditRecord
from playbook_runtime.bundle import Bundle
from playbook_runtime.errors import AuditError, EvidenceError
from playbook_runtime.expressions.tree import walk
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.fetching import Outcome
from playbook_runtime.run.rows import NO_TURN, OVER_THE_LIMIT
from playbook_runtime.values import TYPE_WORDS, Type, convert, to_exact_json

MOST_SKEW_US = 60_000_000  # how far another replica's clock may be ahead of this one's

Sources = dict[str, list[int]]  # for each history, the sequence of the session behind each row


class Decision(NamedTuple):
    """What a history shows of a stored session. Its inputs are in JSON form."""

    sequence: int
    clock: int
    playbook: str
    label: str
    rule: str | None
    route: str
    tags: tuple[str, ...]
    inputs: Mapping[str, Any]


class Wanted(NamedTuple):
    """Which sessions to look up. Both ends of the period are included."""

    playbook: str
    # Of the index. Other values may share one, so `is_same` has the last word.
    keys: tuple[int, ...]
    is_same: Callable[[Decision], bool]
    since: int
    until: int
    within_us: int
    max_rows: int
    deadline: float


class Turn(Protocol):
    """The use of an audit store by one case, while those that share a key with it wait."""

    def decisions(self, wanted: Wanted) -> list[Decision]:
        """Return the newest `max_rows + 1`, oldest first, or raise EvidenceError."""

    def outcomes(self, sequences: Sequence[int], known_by: int) -> dict[int, str]:
        """Return the latest answer to each of these sessions, unless it only escalated the case."""

    def append(self, session_id: str, bundle: Bundle, body: str) -> AuditRecord:
        """As `AuditStore.append`, or raise ErasedMeanwhileError."""


@runtime_checkable
class DecisionStore(Protocol):
    """An audit store that can look decisions up."""

    def prepare_for_decisions(self) -> None:
        """Bring the index up to date, or raise AuditError if look-ups cannot work."""

    def turn(
        self, names: Collection[int], wait: float, hold: float
    ) -> AbstractContextManager[Turn | None]:
        """Wait until no other case holds any of these names. It gives None if time runs out.

        A server may end the turn of a holder that is silent for `hold` seconds.
        """


class ErasedMeanwhileError(AuditError):
    """A session that the case has read was erased since, so its copy must not be stored."""


class Past(NamedTuple):
    """What a case sees of earlier decisions, and its clock."""

    now: datetime
    rows: dict[str, Outcome]
    sources: Sources


class Decisions:
    """Serves the histories of one playbook that are `of: decisions`. Threads may share it."""

    def __init__(self, plan: Plan, store: DecisionStore, timeout: float, max_rows: int) -> None:
        self._playbook, self._store = plan.id, store
        self._histories = [_History(q, plan) for q in plan.queries if q.origin == "decisions"]
        self._timeout, self._max_rows = timeout, max_rows

    def turn(
        self, inputs: Mapping[str, Any], wait: float, hold: float
    ) -> AbstractContextManager[Turn | None]:
        """Wait for the cases that this one would count, and for those that would count it."""
        names = {
            key_of(f"turn {self._playbook}", str(sorted(_keys(values))))
            for history in self._histories
            # With `same: {payee: payer}`, a case is found by other values than it looks for.
            for values in (history.sought(inputs), history.found_by(inputs))
            if values is not None
        }
        return self._store.turn(names, wait, hold)

    def past(self, turn: Turn | None, inputs: Mapping[str, Any], now: datetime | None) -> Past:
        """Look up each history. With no `now` the clock is read here, within the turn."""
        clock = ticks(now or datetime.now(UTC))
        until = clock if now else clock + MOST_SKEW_US
        found: dict[_History, list[Decision]] = {}
        past = Past(moment_of(clock), {}, {})
        for history in self._histories:
            if (values := history.sought(inputs)) is None:
                past.rows[history.id] = []
            elif turn is None:
                past.rows[history.id] = EvidenceError(NO_TURN)
            else:
                try:
                    found[history] = turn.decisions(self._wanted(history, values, clock, until))
                except EvidenceError as error:
                    past.rows[history.id] = error
        # A decision that is already stored came first, even if its replica's clock is ahead.
        clock = max([clock, *(each[-1].clock for each in found.values() if each)])
        for history, decisions in found.items():
            assert turn is not None
            seen = [each for each in decisions if each.clock >= clock - history.within_us]
            sequences = [each.sequence for each in seen]
            try:
                if len(seen) > self._max_rows:
                    raise EvidenceError(f"{OVER_THE_LIMIT} {self._max_rows:,} rows")
                outcomes = turn.outcomes(sequences, until)
                past.rows[history.id] = [history.row(x, outcomes.get(x.sequence)) for x in seen]
                past.sources[history.id] = sequences
            except EvidenceError as error:
                past.rows[history.id] = error
        return past._replace(now=moment_of(clock))

    def _wanted(
        self, history: "_History", values: dict[str, Any], clock: int, until: int
    ) -> Wanted:
        def is_same(decision: Decision) -> bool:
            return decision.playbook == self._playbook and history.has(decision, values)

        within, deadline = history.within_us, monotonic() + self._timeout
        period = clock - within, until, within
        return Wanted(self._playbook, _keys(values), is_same, *period, self._max_rows, deadline)


class _History:
    """One history's keys and columns. Other versions' inputs are read as this version's types."""

    def __init__(self, query: Query, plan: Plan) -> None:
        assert query.history is not None
        self.id, self.within_us, self._same = query.id, query.history.within_us, query.history.same
        self._types: dict[str, Type] = dict(query.columns)
        columns = (node.value for node in walk(*plan.expressions()) if node.op == "column")
        self._read = {name.lower() for of, name in columns if of == query.id}

    def sought(self, inputs: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the value that each key must have, or None if no session can match."""
        values: dict[str, Any] = {}
        for column, name in self._same:
            if inputs[name] is None or values.setdefault(column, inputs[name]) != inputs[name]:
                return None
        return values

    def found_by(self, inputs: Mapping[str, Any]) -> dict[str, Any] | None:
        """Return the values by which later cases will find this one, or None if none will."""
        values = {column: inputs[column] for column, _ in self._same}
        return None if None in values.values() else values

    def has(self, decision: Decision, values: Mapping[str, Any]) -> bool:
        """Say whether a session has these inputs."""
        try:
            return all(
                convert(decision.inputs.get(name), self._types[name]) == value
                for name, value in values.items()
            )
        except ValueError:
            return False  # what is not of the key's type cannot equal it

    def row(self, decision: Decision, outcome: str | None) -> dict[str, Any]:
        """Return a session as a row, or raise EvidenceError."""
        own = {"at": moment_of(decision.clock), "label": decision.label, "rule": decision.rule}
        own |= {"route": decision.route, "tags": decision.tags, "outcome": outcome}
        return {
            name: own[name] if name in own else self._input(decision, name) for name in self._types
        }

    def _input(self, decision: Decision, name: str) -> Any:
        try:
            return convert(decision.inputs.get(name), self._types[name])
        except ValueError:
            if name.lower() not in self._read:
                return None
        # The value is not quoted, as an erasure would not find it in an error.
        raise EvidenceError(
            f"`{name}` should be {TYPE_WORDS[self._types[name]]}, but another version stored "
            f"something else in record {decision.sequence}; give the input a new name"
        )


def _keys(values: Mapping[str, Any]) -> tuple[int, ...]:
    return tuple(input_key(name, to_exact_json(value)) for name, value in values.items())
