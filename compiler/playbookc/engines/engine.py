"""What a backtest asks of a database."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from datetime import UTC, datetime
from typing import Any, ClassVar, NamedTuple, Protocol

from playbook_runtime.adapters.databases.sources import Sources
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.adapters.databases.vetting import Guard
from playbook_runtime.errors import EvidenceError, PlaybookError
from playbook_runtime.plan import Facts, Name, Origin, Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import TupleStore
from playbook_runtime.sql.results import one_line

CASES = "playbook_backtest_cases"
# DuckDB's options for a file that is read once, where packing it would cost more than it saves.
QUICK_PARQUET = "FORMAT parquet, COMPRESSION uncompressed, DICTIONARY_SIZE_LIMIT 0"
_BYTE = "(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
IPV4_PATTERN = rf"{_BYTE}(\.{_BYTE}){{3}}"
UUID_PATTERN = "(?i)[0-9a-f]{8}(-?[0-9a-f]{4}){3}-?[0-9a-f]{12}"

NewFile = Callable[[str], str]  # gives an unused scratch path with an ending


class OnlyByRuns(PlaybookError):
    """Says why an engine cannot have the statement. Each case is then a run."""


class Rows(NamedTuple):
    """Rows from a database: themselves, or the path of a tidy `.csv` file, or of Parquet.

    Parquet has its own names. A CSV column with an empty name is left out.
    """

    names: Sequence[str]
    source: str | Iterable[Sequence[Any]]


class CaseTable(Protocol):
    """The cases that a statement is to decide."""

    def columns(self) -> dict[str, str]:
        """Return each column's type in standard SQL, such as BIGINT, VARCHAR or TIMESTAMP."""

    def save(self, ending: str) -> str:
        """Write them to a `.parquet` file, or a `.csv` with a header, and return its path."""

    def rows(self) -> Iterator[Sequence[Any]]:
        """Yield them, with dates and times as text like `2026-01-31 09:30:00`."""


class Engine(ExitStack, ABC):
    """A database that serves one backtest at a time, and none of whose tables is written."""

    dialect: str
    errors: ClassVar[tuple[type[Exception], ...]]  # its library's
    jobs: ClassVar[int] = 1  # cases at a time, when they are decided one by one
    sample: ClassVar[int] = 200  # cases for the self-check, unless the user says
    can_test_for_leaks: ClassVar[bool] = True  # which takes some hundreds of small queries
    store: TupleStore

    @abstractmethod
    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        """Return the rows of a table, which is named by its parts."""

    def export_select(self, request: EvidenceRequest, new_file: NewFile) -> str | None:
        """Return a Parquet file of a SELECT's rows, or None if the store must give them."""
        return None

    def store_of(self, source: str | None) -> TupleStore:
        """Return the one database that serves the queries of a source, or raise EvidenceError."""
        return self.store.store_of(source) if isinstance(self.store, Sources) else self.store

    def leave_room(self) -> None:
        """Use less of this process's memory from now on, as the caller holds much of its own."""
        return

    def explain(self, error: Exception) -> str:
        """Return one of the library's errors as a line for the user."""
        return one_line(error)


class CaseByCase(Engine):
    """Any evidence store, on which each case is a run."""

    errors = (EvidenceError,)
    jobs = 4

    def __init__(self, store: SqlStore) -> None:
        super().__init__()
        self.store = self._store = self.enter_context(store)
        self.dialect = store.dialect

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        if not all(part.isidentifier() for part in table):  # engines quote names differently
            raise EvidenceError("name it with letters, digits, `_` and `.` only")
        return Rows(*self._store.fetch_tuples(whole_table(".".join(table))))


class StatementEngine(Engine):
    """A database that decides all cases in one statement, which its dialect writes."""

    # If given, only so many cases of the self-check ask it for their rows one by one.
    checked_singly: ClassVar[int | None] = None

    @abstractmethod
    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        """Return the kind of each column of a query, by its name in lower case."""

    @abstractmethod
    def holding(self, cases: CaseTable) -> AbstractContextManager[None]:
        """Keep the cases in the temporary table `CASES` for the length of a block."""

    @abstractmethod
    def answer(self, sql: str, new_file: NewFile) -> Rows:
        """Run the statement, whose columns are those of `case_table.ANSWER`."""

    @abstractmethod
    def cancel(self) -> None:
        """Stop `answer`, from another thread."""

    def guards(self, request: EvidenceRequest) -> list[Guard]:
        """Refuse a query as a run would, or return the tests that a run makes of each case."""
        if not isinstance(self.store, SqlStore):
            return []
        self.store.admit([request.query])
        return self.store.guards(request)

    def rows_of(self, sql: str) -> Sequence[Sequence[Any]] | None:
        """Return a SELECT's rows with the very values that the store would give, if it can."""
        return None

    def for_statement(self, request: EvidenceRequest) -> Query | None:
        """Return the query as the statement must have it, or None if only a run can run it."""
        return request.query

    def safe_texts(self, request: EvidenceRequest) -> Iterable[tuple[str, str]]:
        """Yield each text parameter that the engine casts, and an RE2 pattern of what is safe.

        One text that cannot be cast would fail every case, so a case with any other is run alone.
        """
        return ()


def whole_table(name: str) -> EvidenceRequest:
    """Return the request for every row of a table of cases, which is named as in SQL."""
    tables = (Name(name.rpartition(".")[2].strip('"').lower(), name),)
    facts = Facts(tables, (Origin(Name("*", "*"), tables),))
    query = Query("cases", "", Sql((f"SELECT * FROM {name}",), ()), facts=facts)
    return EvidenceRequest(query, {}, datetime.now(UTC), 3600, 2**31 - 2)


def with_casts(query: Query, types: dict[int, str]) -> Query:
    """Return a query in which the slots at these positions are cast to these types."""
    fragments = list(query.statement.fragments)
    for at, kind in types.items():
        fragments[at] += "CAST("
        fragments[at + 1] = f" AS {kind}){fragments[at + 1]}"
    return query._replace(sql=query.statement._replace(fragments=tuple(fragments)))


def whole_pattern(bits: int, signed: bool = True) -> str:
    """Return a pattern for most whole numbers of this width, as they are usually written."""
    most = str(2 ** (bits - 1 if signed else bits) - 1)
    longest = f"|[1-{int(most[0]) - 1}][0-9]{{{len(most) - 1}}}" if most[0] != "1" else ""
    return f"0|{'-?' if signed else ''}([1-9][0-9]{{0,{len(most) - 2}}}{longest})"


class SeveralSources(Engine):
    """For queries that several databases serve. No statement can reach them all."""

    dialect = "several sources"
    errors = (EvidenceError,)
    jobs = 4

    def __init__(self, store: TupleStore) -> None:
        super().__init__()
        self.store = store

    def export(self, table: Sequence[str], new_file: NewFile) -> Rows:
        raise EvidenceError("with several sources, a table of cases needs a default database")
