"""Cases that come from a SELECT."""

import json
from datetime import UTC, datetime
from typing import Any

from playbook_runtime.adapters.files.layout import check_distinct
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Facts, Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import TupleStore
from playbook_runtime.values import to_exact_json
from playbookc.inputs.cases import CasesError, as_label

_HOUR = 3600
_ALL_ROWS = 2**31 - 2


def request_of(sql: str, most: int = _ALL_ROWS, facts: Facts | None = None) -> EvidenceRequest:
    """Return the request for the rows of SQL that has no parameters."""
    query = Query("cases", "", Sql((sql,), ()), facts=facts)
    return EvidenceRequest(query, {}, datetime.now(UTC), _HOUR, most)


def select(
    store: TupleStore, sql: str, most: int = _ALL_ROWS, facts: Facts | None = None
) -> list[dict[str, Any]]:
    """Return the rows of SQL that has no parameters, or raise EvidenceError."""
    names, rows = store.fetch_tuples(request_of(sql, most, facts))
    try:
        check_distinct(names)
    except ValueError as error:
        raise EvidenceError(f"it {error}") from None
    return [dict(zip(names, row, strict=True)) for row in rows]


def save_cases(store: TupleStore, sql: str, path: str) -> str:
    """Write the rows of a SELECT to a JSONL file of cases, and return its path."""
    from playbook_compiler.catalog.facts import facts_of

    try:
        rows = select(store, sql, facts=facts_of(Sql((sql,), ())))
    except EvidenceError as error:
        raise CasesError(f"the SELECT of cases failed: {error}") from None
    if not rows:
        raise CasesError("the SELECT of cases found no rows")
    labels = [name for name in rows[0] if name.lower() == "expected_label"]
    with open(path, "w", encoding="utf-8") as file:
        for row in rows:
            row.update((name, as_label(row[name])) for name in labels)
            file.write(json.dumps(to_exact_json(row)) + "\n")
    return path
