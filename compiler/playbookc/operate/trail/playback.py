"""Stand-ins for the database, the model and the deadline, which answer from a record."""

import math
from collections.abc import Sequence
from datetime import datetime
from typing import Any

from playbook_runtime.audit.masking import reads_any
from playbook_runtime.errors import RecordedError
from playbook_runtime.expressions.untyped import compared_columns
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest, Exchange, ModelReply, ModelRequest
from playbook_runtime.run.case import Case
from playbook_runtime.run.fetching import Fetcher
from playbook_runtime.run.result import Result
from playbook_runtime.run.stores import Store
from playbook_runtime.values import Row, to_exact_json


class PlayedEvidence(Store):
    """Serves what a session's queries gave. What it does not know fails, and is never empty."""

    inline = True

    def __init__(self, plan: Plan, stored: Result, unserved: Sequence[str]) -> None:
        self._queries = {query.id: query for query in plan.queries}
        self._inputs = stored.inputs
        self._parameters = {each.parameter: stored.inputs[each.name] for each in plan.inputs}
        self._evidence = stored.evidence
        self._unserved = unserved
        self.notes: list[str] = []
        self.withheld: dict[str, str] = {}  # a query that fails for want of this column

    def note_dropped_inputs(self, plan: Plan) -> None:
        """Note each stored input that `plan` does not have."""
        given = {name for name, value in self._inputs.items() if value is not None}
        for name in sorted(given - {field.name for field in plan.inputs}):
            self.notes.append(f"the stored input `{name}` was left out, as this version lacks it")

    def withhold(self, lacking: Sequence[Sequence[str]], plan: Plan) -> None:
        """Fail each query of which `plan` needs a column that was never stored."""
        evidence = self._evidence = dict(self._evidence)
        sources = [source for kind in plan.evidence_types for source in kind.sources]
        for query, name in lacking:
            is_source = any(each.query == query and name in each[1:] for each in sources)
            if is_source or reads_any(plan.expressions(), [(query, name)]):
                self.withheld[query] = name
            evidence[query] = [row | {name: None} for row in evidence[query]]

    def can_serve(self, query: Query) -> bool:
        """Answer as the session's store did."""
        return query.id not in self._unserved

    def fetch(self, request: EvidenceRequest) -> list[Row]:
        """Return the recorded rows, or raise the recorded error."""
        query = request.query
        if lack := self._lack(query) or self._rebound(request):
            self.notes.append(f"`{query.id}` counts as failed: {lack}")
            raise RecordedError(lack)
        if query.sql != self._queries[query.id].sql:
            self.notes.append(
                f"`{query.id}` has other SQL under the same version; the recorded rows were used"
            )
        outcome = self._evidence[query.id]
        if isinstance(outcome, dict):
            raise RecordedError(outcome["error"])
        return list(outcome)

    def _rebound(self, request: EvidenceRequest) -> str | None:
        # A custom store may read any parameter.
        is_custom = request.query.origin == "custom"
        names = request.parameters if is_custom else [slot.name for slot in request.query.slots]
        for name in names:
            values = [each[name] for each in (self._parameters, request.parameters) if name in each]
            if len({str(to_exact_json(value)) for value in values}) > 1:
                return f"it was recorded for another value of `:{name}`"
        return None

    def _lack(self, query: Query) -> str | None:
        if query.id not in self._evidence:
            return "it was not recorded"
        if query.id in self.withheld:
            return f"its column `{self.withheld[query.id]}` is never stored"
        recorded, rows = self._queries[query.id], self._evidence[query.id]
        if recorded.version != query.version:
            return f"version {recorded.version} was recorded, not {query.version}"
        if isinstance(rows, list):
            names = rows[0] if rows else [column.name for column in recorded.columns]
            known = {name.lower() for name in names}
            for column in query.columns:
                if column.name.lower() not in known:
                    return f"its column `{column.name}` was not recorded"
        return None


class PlayedModel:
    """Gives a session's replies and errors, in order."""

    inline = True

    def __init__(self, exchanges: Sequence[Exchange], recorded: bool) -> None:
        self._exchanges = iter(exchanges)
        self.recorded = recorded
        self.notes: list[str] = []

    def complete(self, request: ModelRequest) -> ModelReply:
        """Return the next reply, whatever is asked."""
        exchange = next(self._exchanges, None)
        if exchange is None:
            self.notes.append("a call to the model counts as failed: no reply was recorded")
            raise RecordedError("no reply was recorded")
        if request[:2] != exchange.request[:2]:
            self.notes.append("a recorded reply was used, though it answered another prompt")
        if exchange.reply is None:
            raise RecordedError(exchange.error)
        return exchange.reply


class PlayedCase(Case):
    """A case whose time runs out where the session's did, however fast it goes."""

    def __init__(
        self, plan: Plan, fetcher: Fetcher, inputs: dict[str, Any], now: datetime, late: list[int]
    ) -> None:
        super().__init__(plan, fetcher, inputs, now, compared=compared_columns(plan.expressions()))
        self.deadline = math.inf
        self._late = frozenset(late)

    def is_late(self, margin: float = 0) -> bool:
        """Give the answer that this check got in the session."""
        self.checks += 1
        return self.checks in self._late
