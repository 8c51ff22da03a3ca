"""Earlier decisions for a run that is not stored: a candidate's, or one that shows its prompt."""

import math
from collections.abc import Iterable

from playbook_runtime import AuditError, EvidenceError, Store
from playbook_runtime.adapters.databases.audit.earlier import Finder
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.adapters.databases.audit.turn import SqlTurn
from playbook_runtime.audit.decisions import Decision, Decisions, Wanted
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.values import Row


class _Onlooker(SqlTurn):
    """Looks up the decisions `before` a record. It takes no turn, so it holds up no case."""

    def __init__(self, audit: SqlAudit, finder: Finder, before: float) -> None:
        super().__init__(audit, finder)
        self._before = before

    def decisions(self, wanted: Wanted) -> list[Decision]:
        def is_same(decision: Decision) -> bool:
            return decision.sequence < self._before and wanted.is_same(decision)

        return super().decisions(wanted._replace(is_same=is_same))


class WithDecisions(Store):
    """One playbook's evidence, with its histories of decisions. It only reads the audit store.

    If `session` is set, the rows are those that were stored before that session was.
    """

    serves_decisions = True

    def __init__(self, evidence: Store, audit: SqlAudit, plan: Plan) -> None:
        self._evidence, self._audit, self._plan, self._finder = evidence, audit, plan, Finder()
        self.inline, self.omits_nulls = evidence.inline, evidence.omits_nulls
        self.session: str | None = None

    def can_serve(self, query: Query) -> bool:
        return query.origin == "decisions" or self._evidence.can_serve(query)

    def admit(self, queries: Iterable[Query]) -> None:
        self._evidence.admit(queries)

    def preload(self, queries: Iterable[Query]) -> None:
        self._evidence.preload(queries)

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        query, parameters, now, timeout, max_rows = request
        if query.origin != "decisions":
            return self._evidence.fetch(request)
        inputs = {field.name: parameters[field.parameter] for field in self._plan.inputs}
        decisions = Decisions(self._plan._replace(queries=(query,)), self._audit, timeout, max_rows)
        onlooker = _Onlooker(self._audit, self._finder, self._end())
        rows = decisions.past(onlooker, inputs, now).rows[query.id]
        if isinstance(rows, EvidenceError):
            raise rows
        return rows

    def _end(self) -> float:
        if self.session is None:
            return math.inf
        if (record := self._audit.find(self.session)) is None:
            raise AuditError("the live case is not in the audit store")
        return record.sequence
