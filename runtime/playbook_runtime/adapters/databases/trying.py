"""Tries a query with values of no case, to tell a fault of the database from one of a case."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from time import monotonic
from typing import Any

from playbook_runtime.errors import EvidenceError, describe_exception
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.rows import OWN_VALUES
from playbook_runtime.run.stores import Tuples

Fetch = Callable[[EvidenceRequest], Tuples]


def fault_for_any_case(fetch: Fetch, query: Query, timeout: float) -> str | None:
    """Say why a query fails whatever its parameters are, or return None if it can run."""
    now, deadline = datetime.now(UTC), monotonic() + timeout
    plain: dict[str, Any] = {
        "string": "1", "boolean": True, "date": now.date(), "datetime": now,
        "duration": timedelta(days=1),
    }  # fmt: skip
    kinds = {slot.name: slot.type for slot in query.slots if slot.source == "parameter"}
    # Null suits a column of any type, but some places take none, such as a LIMIT.
    trials = [dict.fromkeys(kinds), {name: plain.get(kind, 1) for name, kind in kinds.items()}]
    fault = None
    for parameters in trials if kinds else trials[:1]:
        try:
            fetch(EvidenceRequest(query, parameters, now, max(0, deadline - monotonic()), 0))
            return None
        except Exception as error:
            fault = fault or describe_exception(error)
            if got_no_answer(fault):
                break
    return fault


def got_no_answer(fault: str) -> bool:
    """Say whether a failure came before the database could have refused any value."""
    return fault.startswith(("timed out", "cannot connect to"))


def fetch_or_blame(fetch: Fetch, request: EvidenceRequest) -> Tuples:
    """Return a query's rows. If only this case's values make it fail, the error says so.

    Each engine and driver refuses other values in other words, so no list of them would be whole.
    """
    deadline, query = monotonic() + request.timeout, request.query
    try:
        return fetch(request)
    except Exception as error:
        if (
            got_no_answer(str(error))
            or not (query.sql and query.slots)
            or fault_for_any_case(fetch, query, deadline - monotonic())
        ):
            raise
    try:  # the first failure may have been a passing one
        return fetch(request._replace(timeout=max(0, deadline - monotonic())))
    except Exception as error:
        if got_no_answer(str(error)):
            raise
        raise EvidenceError(OWN_VALUES + describe_exception(error)) from None
