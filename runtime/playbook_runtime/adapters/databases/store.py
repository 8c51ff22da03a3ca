"""What the SQL evidence stores share: a pool, binding, and the checks on a result."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime, tzinfo
from functools import lru_cache, partial
from time import monotonic
from typing import Any, Protocol

from playbook_runtime import forks
from playbook_runtime.adapters.databases.driver import Driver
from playbook_runtime.adapters.databases.options import Options
from playbook_runtime.adapters.databases.pool import Pool
from playbook_runtime.adapters.databases.trying import fetch_or_blame
from playbook_runtime.adapters.databases.vetting import (
    Columns,
    Guard,
    Stored,
    numeric_extremes,
    vet,
)
from playbook_runtime.errors import EvidenceError, PlaybookError, shorten
from playbook_runtime.parameters import ZONE, Binder
from playbook_runtime.plan import Facts, Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples, TupleStore
from playbook_runtime.sql.binding import statement_for
from playbook_runtime.sql.results import RefusedError, mended

CHECK_SECONDS = 60.0  # for each statement that looks at a column
_MOST_REMEMBERED = 4096
_SAMPLE, _OTHERS = 10_000, 100  # rows


class Connection(Protocol):
    """One connection, used by one thread at a time."""

    def run(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        """Return at most `limit` rows, or raise EvidenceError."""

    @property
    def usable(self) -> bool:
        """Whether it can run another query after a failed one."""

    def close(self) -> None:
        """Release the connection."""


class Prepared:
    """What is known about a query from its earlier runs."""

    def __init__(self, query: Query, bind: Binder) -> None:
        self.query = query  # held, so that no other query can take its id()
        self.bind = bind
        self.vetted_on: object = None  # the `Columns.state` in which it passed its checks
        self.guards: list[Guard] = []
        self.checked: Sequence[str] | None = None
        self.extremes: list[int] = []  # the positions of `numeric_extremes`


class SqlStore(Pool, TupleStore):
    """A read-only database that serves evidence to any number of threads."""

    serves_any_source = True  # if not, it is the default database, and there is no other
    orders_text_as_numbers = False
    takes_words_for_numbers = False

    def __init__(self, name: str, driver: Driver, options: Options) -> None:
        super().__init__()
        self.driver = driver
        self.dialect = driver.dialect
        self._binder: Callable[[Sql], Binder] = driver._binder
        self.name = name
        self.options = options
        self._zone = options.local_zone
        self._prepared: dict[int, Prepared] = {}
        self.stored_columns = Columns(self)

    def admit(self, queries: Iterable[Query]) -> None:
        admit(queries, lambda source: self.serves_any_source)

    def can_serve(self, query: Query) -> bool:
        """Say whether the query has SQL that is meant for this engine."""
        return query.sql is not None and query.sql.dialect in (None, self.dialect)

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        forks.catch_up()
        return fetch_or_blame(self._fetch_checked, request)

    def _fetch_checked(self, request: EvidenceRequest) -> Tuples:
        query = request.query
        if query.source and not self.serves_any_source:  # a wrapper may have kept it from `admit`
            raise _no_such_source(query)
        prepared = self.prepare(query)
        bind = prepared.bind
        # The query runs before the checks, because running it is what notices new data.
        try:
            names, rows = self.answer(bind, request)
        except RefusedError:
            self._require_sound(prepared, request)  # a check may give a clearer cause
            raise
        self._require_sound(prepared, request)
        if prepared.bind is not bind:  # a check has rewritten the statement
            names, rows = self.answer(prepared.bind, request)
        if names != prepared.checked:
            check_columns(query, names)
            prepared.extremes = [
                [n.lower() for n in names].index(x) for x in numeric_extremes(query)
            ]
            prepared.checked = names
        for index in prepared.extremes:
            if any(type(row[index]) is str for row in rows):
                raise EvidenceError(
                    f"`{names[index]}` is the least or greatest of some texts, among which 95 is "
                    "more than 900; cast them to numbers inside `min` or `max`"
                )
        return names, rows

    def guards(self, request: EvidenceRequest) -> list[Guard]:
        """Raise EvidenceError if no case could trust a query, or return what each must pass."""
        prepared = self.prepare(request.query)
        if self.stored_columns.expires < monotonic():
            self.stored_columns = Columns(self)
        columns, facts = self.stored_columns, request.query.facts
        state = columns.state
        if facts is not None and prepared.vetted_on is not state:
            self.refuse_traps(facts)
            prepared.guards = self._vet(request, facts, columns)
            if self._is_vetted_by(request):
                prepared.vetted_on = state
        return prepared.guards

    def kinds(self, select: str) -> list[tuple[str, str]]:
        """Return the name and the kind of each column, as `Stored` has them, reading no rows."""
        return []

    def cells(self, stored: Stored, few: bool) -> list[Any]:
        """Return the distinct cells in a sample of a column."""
        column = f"SELECT {stored.column.written} AS v FROM {stored.table.written}"
        sample = f"SELECT DISTINCT v FROM ({column} LIMIT {_SAMPLE}) AS cells"
        cells = [row[0] for row in self._ask(sample, _SAMPLE)]
        texts = [cell for cell in cells if cell]
        lengths = {len(cell) for cell in cells if isinstance(cell, str)}
        # A sample of one value, or of digits of one length, would pass the checks on order.
        # So look in the rest of the table for cells of any other length.
        is_even = len(lengths - {0}) == 1 and all(str(text).isdigit() for text in texts)
        if not few and cells and (is_even or len(texts) <= 1):
            seen = ", ".join(map(str, [-1, *lengths]))
            others = f"{column} WHERE length({stored.column.written}) NOT IN ({seen})"
            cells += {row[0] for row in self._ask(f"{others} LIMIT {_OTHERS}", _OTHERS)}
        return cells

    def place(self, stored: Stored, cell: Any) -> str:
        """Say where a cell is."""
        return f"`{stored.table.plain}.{stored.column.plain}`"

    def reword(self, error: PlaybookError) -> None:
        """Put an error in the words of the store's user. Most stores have no need to."""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.name!r})"

    @abstractmethod
    def run_sql(self, text: str, values: list[Any], timeout: float, limit: int) -> Tuples:
        """Run a statement on an idle connection or a new one, or raise EvidenceError."""

    def _ask(self, select: str, limit: int) -> Sequence[Sequence[Any]]:
        """Run SQL that holds some of a query's own names."""
        text, values = self._binder(Sql((select,), ()))({}, datetime.min)
        return self.run_sql(text, values, CHECK_SECONDS, limit)[1]

    def answer(self, bind: Binder, request: EvidenceRequest) -> Tuples:
        query, parameters, now, timeout, max_rows = request
        if (zone := self._zone) is None:
            return self.run_sql(*bind(parameters, now), timeout, max_rows + 1)
        parameters = {name: _as_local(zone, value) for name, value in parameters.items()}
        parameters[ZONE] = zone
        names, rows = self.run_sql(*bind(parameters, _as_local(zone, now)), timeout, max_rows + 1)
        # In a table of cases, `now` is the clock.
        times = {"now", *(name.lower() for name, kind in query.columns if kind == "datetime")}
        if self.options.clock and query.id == "cases" and not query.version:
            times.add(self.options.clock.lower())
        return names, mended(rows, [partial(_in_zone, zone, n.lower() in times) for n in names])

    def _require_sound(self, prepared: Prepared, request: EvidenceRequest) -> None:
        columns = self.stored_columns
        is_known = prepared.vetted_on is columns.state and columns.expires > monotonic()
        for guard in prepared.guards if is_known else self.guards(request):
            if refusal := guard.refusal(request.parameters):
                raise refusal

    def refuse_traps(self, facts: Facts) -> None:
        for trap in facts.traps:
            if trap.dialect == self.dialect:
                raise EvidenceError(trap.why)

    def _vet(self, request: EvidenceRequest, facts: Facts, columns: Columns) -> list[Guard]:
        """Make the checks of `guards`. An engine may add its own."""
        return vet(facts, columns)

    def _is_vetted_by(self, request: EvidenceRequest) -> bool:
        """Say whether the checks of this case hold for all others."""
        return True

    def _require_open(self) -> None:
        if self._closed:
            raise EvidenceError("the evidence store is closed")

    def _use(
        self, connection: Connection, text: str, values: list[Any], timeout: float, limit: int
    ) -> Tuples:
        keep = True
        try:
            return connection.run(text, values, timeout, limit)
        except BaseException:
            keep = connection.usable
            raise
        finally:
            if keep:
                self._give_back(connection)
            else:
                connection.close()

    def prepare(self, query: Query) -> Prepared:
        if prepared := self._prepared.get(id(query)):
            return prepared
        sql = query.statement
        if not self.can_serve(query):
            raise EvidenceError(
                f"the SQL is written for {sql.dialect}, but the database is {self.dialect}; "
                "translate it with `--transpile`"
            )
        if len(self._prepared) >= _MOST_REMEMBERED:
            self._prepared.clear()
        bind = self._binder(statement_for(query, self.dialect))
        prepared = self._prepared[id(query)] = Prepared(query, bind)
        return prepared


def admit(queries: Iterable[Query], serves: Callable[[str], bool]) -> None:
    """Refuse a query whose source is not served, and warn of one that cannot be checked."""
    for query in queries:
        if query.origin == "database":
            if query.source and not serves(query.source):
                raise _no_such_source(query)
            warn_if_unchecked(query)


def _no_such_source(query: Query) -> EvidenceError:
    """Return the error for a query whose `source` header names no database."""
    return EvidenceError(
        f"`{query.id}` is served by `{query.source}`, but there is no such source; "
        "name it in `open_sources`, or delete the query's `source` header"
    )


def warn_if_unchecked(query: Query) -> None:
    """Warn of a query whose bundle does not say what its SQL does."""
    if query.facts is None:
        _warn_once(query.id, query.sql)


@lru_cache(_MOST_REMEMBERED)
def _warn_once(query_id: str, sql: Sql | None) -> None:
    import logging

    logging.getLogger("playbookc").warning(
        "warning: `%s` is not checked for numbers held as text, ids like 007 or misread times; "
        "build its bundle again, and mend any `unchecked-sql` that `playbookc check` reports",
        query_id,
    )


def _as_local(zone: tzinfo, value: Any) -> Any:
    return value.astimezone(zone).replace(tzinfo=None) if isinstance(value, datetime) else value


def _in_zone(zone: tzinfo, is_a_time: bool, cell: Any) -> Any:
    """Give a time that has no zone this one."""
    time = cell
    if is_a_time and isinstance(cell, str):
        with suppress(ValueError):  # the run says what is wrong with it
            time = datetime.fromisoformat(cell)
    return time.replace(tzinfo=zone) if isinstance(time, datetime) and not time.tzinfo else cell


def check_columns(query: Query, names: Sequence[str]) -> None:
    """Raise EvidenceError unless a result has each of the query's columns exactly once."""
    folded = [name.lower() for name in names]
    for column in query.columns:
        count = folded.count(column.name.lower())
        if count > 1:
            raise EvidenceError(f"the result has the column `{column.name}` twice")
        if not count:
            found = ", ".join(shorten(name) for name in names[:20]) or "none"
            raise EvidenceError(f"the result has no column `{column.name}`; it has {found}")
