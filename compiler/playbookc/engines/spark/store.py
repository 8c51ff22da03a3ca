"""Evidence from Spark, one query at a time, for the self-check and for `--per-case`."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

from playbook_runtime.adapters.databases.store import check_columns
from playbook_runtime.adapters.databases.vetting import Guard
from playbook_runtime.errors import EvidenceError
from playbook_runtime.numbers import from_single
from playbook_runtime.parameters import earlier
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.stores import Tuples, TupleStore
from playbook_runtime.sql.binding import statement_for
from playbook_runtime.sql.lexing import mask
from playbook_runtime.sql.results import one_line

_HIVE = " For a Hive metastore, set `spark.sql.catalogImplementation hive` in spark-defaults.conf."
_TYPES = {
    "string": "STRING",
    "integer": "INT",
    "float": "DOUBLE",
    "boolean": "BOOLEAN",
    "date": "DATE",
    "datetime": "TIMESTAMP",
}


class SparkStore(TupleStore):
    """Runs queries as written, with bound parameters. It does not limit their time."""

    inline = True

    def __init__(
        self,
        session: Any,
        check: Callable[[Query], list[Guard]] = lambda query: [],
    ) -> None:
        self._session = session
        # It loads the files that a query reads, and checks them as `SqlStore.guards` does.
        self.check = cache(check)

    def preload(self, queries: Iterable[Query]) -> None:
        """Load the files that these queries read, or raise EvidenceError for a fault in them."""
        for query in queries:
            self.check(query)

    def frame(self, request: EvidenceRequest) -> Any:
        """Return a query's data frame, which is not yet run."""
        sql = statement_for(request.query, "spark")
        for guard in self.check(request.query):
            if refusal := guard.refusal(request.parameters):
                raise refusal
        text, values = sql.fragments[0], {}
        for slot, after in zip(sql.slots, sql.fragments[1:], strict=True):
            if slot.source == "time":
                raise EvidenceError("Spark has no type for a time of day")
            if slot.source == "parameter":
                value, kind = request.parameters[slot.name], _TYPES[slot.type]
            else:
                now = earlier(request.now, timedelta(microseconds=slot.back_us))
                value, kind = (now, "TIMESTAMP") if slot.source == "now" else (now.date(), "DATE")
            if kind == "INT":
                multiplied = text.rstrip("-( ").endswith("*") or after.lstrip().startswith("*")
                bits = (value or 0).bit_length()
                kind = "DECIMAL(38)" if bits > 63 else "BIGINT" if bits > 31 or multiplied else kind
            # As text, so that neither this machine's time zone nor Python's calendar plays a part.
            name = f"{slot.source}_{slot.name}_{slot.back_us}"
            values[name] = None if value is None else str(value)
            text += f"CAST(:{name} AS {kind}){after}"
        # Spark has no read-only mode, but a subquery can only be a SELECT.
        text = text[: len(mask(text).rstrip("; \t\r\n"))] if text.rstrip().endswith(";") else text
        wrapped = f"SELECT * FROM ({text}\n) AS evidence LIMIT {request.max_rows + 1}"
        return self._session.sql(wrapped, values)

    def fetch_tuples(self, request: EvidenceRequest) -> Tuples:
        try:
            frame = self.frame(request)
            rows = [plain_row(frame.dtypes, row) for row in in_microseconds(frame).collect()]
        except Exception as error:
            raise EvidenceError(spark_error(error)) from None
        check_columns(request.query, frame.columns)
        return frame.columns, rows


def in_microseconds(frame: Any) -> Any:
    """Make each instant a number. PySpark gives local time, in which an hour can come twice."""
    kinds = [kind for _, kind in frame.dtypes]
    if "timestamp" not in kinds:
        return frame
    cells = [f"unix_micros(c{at})" if x == "timestamp" else f"c{at}" for at, x in enumerate(kinds)]
    return frame.toDF(*[f"c{at}" for at in range(len(kinds))]).selectExpr(*cells)


def plain_row(types: list[tuple[str, str]], row: Any) -> list[Any]:
    """Return a row of `in_microseconds` as other engines' stores give them."""
    return [_plain(kind, value) for (_, kind), value in zip(types, row, strict=True)]


def _plain(kind: str, value: Any) -> Any:
    if value is None:
        return None
    if kind == "timestamp":
        return datetime(1970, 1, 1, tzinfo=UTC) + timedelta(microseconds=value)
    if kind.startswith("char("):
        return value.rstrip(" ")
    return from_single(value) if kind == "float" else value


def spark_error(error: Exception) -> str:
    """Return an error's message without the plan or the stack trace."""
    message = one_line(str(error).split("\n\tat ")[0].split(" SQLSTATE:")[0])
    return message + _HIVE if "TABLE_OR_VIEW_NOT_FOUND" in message else message
