"""What is known about one case so far, and what is left of its budget."""

import json
import math
import time
from collections.abc import Iterator, Mapping, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Query
from playbook_runtime.run.fetching import Fetcher, Outcome
from playbook_runtime.values import to_json

if TYPE_CHECKING:
    from playbook_runtime.expressions.untyped import Compared


class Case:
    """The run's own log of evidence. Confidence is counted from here, never from a model's word."""

    def __init__(
        self,
        plan: Plan,
        fetcher: Fetcher,
        inputs: dict[str, Any],
        now: datetime,
        timeout: float | None = None,
        compared: Sequence["Compared"] = (),
        looked_up: Mapping[str, Outcome] | None = None,
    ) -> None:
        self.plan = plan
        self._compared = compared  # the untyped columns that must hold values of one kind
        self.fetcher = fetcher
        self._looked_up = looked_up  # the rows of earlier decisions, if an audit store gave them
        self.inputs = inputs
        self.now = now
        self.started = time.monotonic()
        limit = plan.policy.max_duration_ms
        self.deadline = math.inf if limit is None else self.started + limit / 1000
        if timeout is not None:
            self.deadline = min(self.deadline, self.started + timeout)
        self.checks = 0  # of the deadline, so far
        self.late_checks: list[int] = []
        self.served: dict[str, bool] = {}
        self.executed: list[str] = []
        self.rows: dict[str, list[dict[str, Any]]] = {}
        self.errors: dict[str, str] = {}
        self.unavailable = {query.id: Truth.WAITING for query in plan.queries}
        self._parameters = {field.parameter: inputs[field.name] for field in plan.inputs}
        self._lists = [field.name for field in plan.inputs if field.fields]

    def run_queries(self, ids: Sequence[str]) -> None:
        """Run queries and log how each went."""
        if self._lists:
            for name in (name for name in ids if name in self._lists):
                self.executed.append(name)
                self.rows[name] = list(self.inputs[name] or ())
                del self.unavailable[name]
            ids = [name for name in ids if name not in self._lists]
        if known := self._looked_up:
            others = [name for name in ids if name not in known]
            fetched = iter(self.fetcher.fetch(others, self._parameters, self.now, self.deadline))
            outcomes = [known[name] if name in known else next(fetched) for name in ids]
        else:
            outcomes = self.fetcher.fetch(ids, self._parameters, self.now, self.deadline)
        for query_id, outcome in zip(ids, outcomes, strict=True):
            self.executed.append(query_id)
            if self._compared and isinstance(outcome, list):
                outcome = self._mixture(query_id, outcome) or outcome
            if isinstance(outcome, EvidenceError):
                self.errors[query_id] = str(outcome)
                self.unavailable[query_id] = Truth.UNDECIDED
            else:
                self.rows[query_id] = outcome
                del self.unavailable[query_id]

    def _mixture(self, query_id: str, rows: list[dict[str, Any]]) -> EvidenceError | None:
        """Fail new rows whose untyped values cannot be compared with those that they will meet."""
        from playbook_runtime.expressions.untyped import find_mixture

        for compared in self._compared:
            is_affected = any(query == query_id for query, _ in compared.columns)
            if is_affected and (mixture := find_mixture(compared, self.rows | {query_id: rows})):
                return EvidenceError(mixture)
        return None

    def can_serve(self, query: Query) -> bool:
        """Say whether the store knows how to run `query`, and log its answer for a replay."""
        if query.id not in self.served:
            self.served[query.id] = self.fetcher.can_serve(query)
        return self.served[query.id]

    def give_up_on(self, ids: Sequence[str]) -> None:
        """Count queries that were called for, but cannot run, as failed."""
        for query_id in ids:
            if query_id in self.unavailable:
                self.unavailable[query_id] = Truth.UNDECIDED

    def queries_left(self) -> float:
        """Return how many more queries `phase_budget` allows."""
        if self.is_late():
            return 0
        limit = self.plan.policy.max_queries
        return math.inf if limit is None else max(0, limit - len(self.executed))

    def is_late(self, margin: float = 0) -> bool:
        """Say whether time is up. Every choice that rests on the deadline must ask here.

        A replay gives the logged answers by their numbers, so the order of these calls is part
        of the audit format.
        """
        self.checks += 1
        if late := self.seconds_left() <= margin:
            self.late_checks.append(self.checks)
        return late

    def seconds_left(self) -> float:
        """Return the time until the deadline, to limit a call with."""
        return self.deadline - time.monotonic()

    def texts(self) -> Iterator[str]:
        """Yield every text in the inputs and the evidence: the content under review."""
        stack: list[Any] = [self.inputs, self.rows]
        while stack:
            value = stack.pop()
            if isinstance(value, str):
                yield value
            elif isinstance(value, dict):
                if "verdict" in value:
                    # A structure shaped like a verdict can be quoted just as text can.
                    yield json.dumps(to_json(value), ensure_ascii=False)
                stack += value.values()
            elif isinstance(value, list | tuple):
                stack += value

    def interpreter(self, variables: dict[str, float] | None = None) -> Interpreter:
        """Return an interpreter that is good until the next query runs."""
        return Interpreter(self.rows, self.inputs, self.now, self.unavailable, variables)
