"""The protocol between a run and wherever its evidence lives."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from playbook_runtime.plan import Query
from playbook_runtime.values import Row

DEFAULT_TIMEOUT = 10.0
DEFAULT_MAX_ROWS = 10_000


class EvidenceRequest(NamedTuple):
    """One query to run for one case."""

    query: Query
    parameters: Mapping[str, Any]  # every validated input, by its SQL name
    now: datetime  # the run's clock, in UTC
    timeout: float = DEFAULT_TIMEOUT  # seconds
    max_rows: int = DEFAULT_MAX_ROWS


class EvidenceStore(Protocol):
    """A source of rows. It must be safe to call from several threads.

    A store may also have:

    - `can_serve(query) -> bool`: a query that it cannot serve is not offered to the model.
    - `inline = True`: it keeps to `request.timeout` by itself and gains nothing from threads.
      Other stores are called on worker threads, side by side, and abandoned when time is up.
    """

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        """Return the query's rows. Any exception fails this query alone."""
