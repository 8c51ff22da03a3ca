"""Sends the test's statements to the database that serves a query."""

import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from decimal import Decimal
from functools import cached_property
from typing import Any

from sqlglot import exp

from playbook_compiler.dialect_names import dialect_named
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Facts, Query, Slot, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples
from playbook_runtime.sql.histories import sql_of
from playbookc.engines.engine import Engine
from playbookc.engines.opening import inspector_of
from playbookc.inputs.batches import fetch_together
from playbookc.measure.backtest.percase import QUERY_TIMEOUT

Row = dict[str, Any]
Parts = list[str | Slot]
Asked = tuple[Mapping[str, Any], datetime]  # a case's parameters, and its clock


class Database:
    """One source of evidence. Its methods raise EvidenceError."""

    def __init__(self, engine: Engine, source: str | None, max_rows: int) -> None:
        self._store = engine.store_of(source)
        self.max_rows = max_rows
        self.dialect = engine.dialect
        self.zone: tzinfo = UTC
        if isinstance(self._store, SqlStore):
            self.dialect = self._store.dialect
            self.zone = self._store.options.local_zone or UTC
        self.grammar = dialect_named(self.dialect)  # sqlglot's name for it

    @cached_property
    def views(self) -> dict[str, list[str]]:
        """The SQL of the views of each name, in small letters."""
        found: dict[str, list[str]] = {}
        if isinstance(self._store, SqlStore):
            for name, sql in inspector_of(self._store).views():
                found.setdefault(name.lower(), []).append(sql or "")
        return found

    def quoted(self, name: str) -> str:
        """Return a column's name as SQL."""
        return exp.to_identifier(name, quoted=True).sql(self.grammar)

    def literal(self, value: Any) -> str:
        """Return a number, a truth or a plain word as SQL, and NULL for anything else."""
        is_word = isinstance(value, str) and re.fullmatch(r"[\w -]*", value)
        is_plain = is_word or type(value) in (bool, int, float, Decimal)
        return exp.convert(value if is_plain else None).sql(self.grammar)

    def rows(self, like: Query, parts: Parts, values: Mapping[str, Any], most: int) -> list[Row]:
        """Return the first rows of a SELECT from some of a query's tables."""
        probe = variant(like, sql_of([*parts, f" LIMIT {most}"], None))
        request = EvidenceRequest(probe, values, datetime.now(UTC), QUERY_TIMEOUT, most)
        return _named(self._store.fetch_tuples(request))

    def answers(self, query: Query, cases: Sequence[Asked]) -> list[list[Row] | None]:
        """Return each case's rows, or None if it fails. If every case does, that is an error."""
        requests = [EvidenceRequest(query, *case, QUERY_TIMEOUT, self.max_rows) for case in cases]
        found = fetch_together(self._store, requests)
        failures = []
        for at, request in enumerate(requests):
            try:
                found[at] = found[at] or self._store.fetch_tuples(request)
            except EvidenceError as error:
                failures.append(error)
        if failures and len(failures) == len(cases):
            raise failures[0]
        return [each and _named(each) for each in found]


def variant(query: Query, sql: Sql) -> Query:
    """Return other SQL over a query's tables. The query's own checks have been made already."""
    facts = query.facts and Facts(query.facts.tables, query.facts.columns)
    return Query(query.id, query.version, sql, source=query.source, facts=facts)


def _named(answer: Tuples) -> list[Row]:
    names, rows = answer
    return [dict(zip(names, row, strict=True)) for row in rows]
