"""Runs SQL with no parameters on an evidence store."""

from datetime import UTC, datetime

from playbook_compiler.catalog.facts import facts_of
from playbook_runtime.plan import Query, Sql
from playbook_runtime.protocols import EvidenceRequest


def compiled(sql, columns=()):
    """A query with the facts that the compiler would give it."""
    return Query("q", "1.0.0", sql, columns, facts=facts_of(sql))


def rows(store, sql, timeout=30):
    query = compiled(Sql((sql,), ()))
    return store.fetch_tuples(EvidenceRequest(query, {}, datetime.now(UTC), timeout, 10**6))[1]
