"""Finds the histories that are empty for every case that arrives now, whatever its key."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime

from playbook_runtime.adapters.databases.trying import Fetch, got_no_answer
from playbook_runtime.errors import describe_exception
from playbook_runtime.plan import Facts, Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.histories import any_row_sql

_MOST_SECONDS = 2.0  # with no index on its time, a large table would be read whole


def stale_histories(
    fetch: Fetch, playbook: str, queries: Iterable[Query], timeout: float
) -> Iterator[str]:
    """Describe each history whose table has no row in its window. A failed probe says nothing."""
    alike: dict[tuple[str | None, Sql], list[Query]] = {}
    for query in queries:
        if query.origin == "database" and query.history:
            alike.setdefault((query.source, any_row_sql(query.statement)), []).append(query)
    slow: set[str | None] = set()
    for (source, sql), same in alike.items():
        if source in slow:
            continue
        probe = same[0]._replace(sql=sql, facts=same[0].facts and _of_the_select(same[0].facts))
        request = EvidenceRequest(probe, {}, datetime.now(UTC), min(timeout, _MOST_SECONDS), 1)
        try:
            _, rows = fetch(request)
        except Exception as error:
            if got_no_answer(describe_exception(error)):
                slow.add(source)
            continue
        for query in () if rows else same:
            yield (
                f"the history `{query.id}` of `{playbook}` is empty for any case that arrives "
                "now, as its table has no known row as recent as its `within`; playbookc never "
                "adds events to that table, so have your own system store each one there, or "
                "use `of: decisions`"
            )


def _of_the_select(facts: Facts) -> Facts:
    """Keep only the approved SELECT's tests of constants, which a store may have to rewrite."""
    uses = tuple(use for use in facts.uses if use.value and not use.value.slots)
    return facts._replace(uses=uses, numeric_parameters=())
