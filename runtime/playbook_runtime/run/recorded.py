"""Evidence given as data, for tests and replays."""

from collections.abc import Mapping, Sequence
from typing import Any

from playbook_runtime.errors import EvidenceError
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Store
from playbook_runtime.values import Row


class RecordedEvidence(Store):
    """Serves `{query id: rows}`, where `{"error": text}` in place of rows fails the query.

    A query left out has no rows, and a column left out is null. But if a misspelling of its name
    is there, the query fails.
    """

    inline = True
    omits_nulls = True
    serves_decisions = True

    def __init__(self, recorded: Mapping[str, Sequence[Row] | Mapping[str, Any]]) -> None:
        self._recorded = recorded

    def recorded_ids(self) -> list[str]:
        return list(self._recorded)

    def fetch(self, request: EvidenceRequest) -> Sequence[Row]:
        rows = self._recorded.get(request.query.id, ())
        if isinstance(rows, list | tuple):
            return rows
        if isinstance(rows, Mapping) and "error" in rows:
            raise EvidenceError(str(rows["error"]))
        raise EvidenceError('recorded evidence should be a list of rows, or {"error": "..."}')
