"""Backtests on ClickHouse."""

import re
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from playbook_compiler.case_table import ANSWER
from playbook_compiler.lints.pattern_tree import escape
from playbook_runtime.adapters.databases.clickhouse.store import ClickHouseStore, explain
from playbook_runtime.adapters.databases.clickhouse.values import kind_of
from playbook_runtime.adapters.databases.options import NO_OPTIONS, Options
from playbook_runtime.errors import EvidenceError
from playbook_runtime.plan import Query, Sql
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.lexing import one_select
from playbookc.engines.clickhouse.inspector import ClickHouseInspector
from playbookc.engines.engine import (
    CASES,
    IPV4_PATTERN,
    CaseByCase,
    CaseTable,
    NewFile,
    OnlyByRuns,
    Rows,
    StatementEngine,
    whole_pattern,
    with_casts,
)

# isort: split
# The store's module comes first, as it says what to install if the library is missing.
from clickhouse_connect.driver.binding import format_str
from clickhouse_connect.driver.exceptions import Error
from clickhouse_connect.driver.external import ExternalData
from urllib3 import Timeout

# The types that a run binds, so that a query gives the same for a column of the cases.
_TYPES = {
    "BOOLEAN": "Bool", "INTEGER": "Int64", "BIGINT": "Int64", "DOUBLE": "Float64",
    "VARCHAR": "String", "DATE": "Date32", "TIMESTAMP": "DateTime64(6, 'UTC')",
}  # fmt: skip
_SLOT_TYPES = {
    "boolean": "Bool", "integer": "Int64", "float": "Float64", "number": "Float64",
    "date": "Date32", "datetime": _TYPES["TIMESTAMP"],
}  # fmt: skip
# The usual limits suit SQL that people write. One of them is 256 KiB of text.
_ROOM = {
    "max_query_size": 2**26,
    "max_ast_elements": 10**7,
    "max_expanded_ast_elements": 10**8,
    "max_parser_backtracks": 10**9,
}
_CANCELLED = 394
# Text that is not known to be good is left to a run, which may be slow but is never wrong.
_SURE_TO_CAST = {
    **{f"Int{bits}": whole_pattern(bits) for bits in (8, 16, 32, 64, 128)},
    **{f"UInt{bits}": whole_pattern(bits, signed=False) for bits in (8, 16, 32, 64, 128)},
    "UUID": "(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}",
    "IPv4": IPV4_PATTERN,
}
_LABEL = r"'((?:[^'\\]|\\.)*)' = -?\d+"
_ENUM = rf"Enum\d+\((?:{_LABEL}(?:, )?)+\)"


class ClickHouseEngine(CaseByCase, StatementEngine):
    """Needs only the rights of a run. A server gets the cases with the statement, as external data.

    ClickHouse joins less than other engines do. If it refuses the statement, runs take over.
    """

    _store: ClickHouseStore
    errors = (EvidenceError, Error)  # type: ignore[assignment]

    def __init__(self, url: str, options: Options = NO_OPTIONS) -> None:
        super().__init__(ClickHouseStore(url, options))
        self._mark = f"/* playbookc {uuid4()} */"  # by which `cancel` finds the statement
        self._casts: dict[Query, dict[int, str]] = {}
        self._held: tuple[str, bytes] | None = None  # the cases' columns, and their Parquet

    def describe(self, request: EvidenceRequest) -> dict[str, str]:
        sql, types = request.query.statement, self._text_types(request)
        self._require_columns(request.query, types)
        return {name.lower(): _kind(declared) for name, declared in self._described(sql, types)}

    def for_statement(self, request: EvidenceRequest) -> Query:
        """A bound text takes the type that it is compared with, but a column of text does not."""
        types = self._text_types(request).items()
        casts = {at: f"Nullable({kind})" for at, kind in types if kind != "String"}
        return with_casts(request.query, casts)

    def safe_texts(self, request: EvidenceRequest) -> Iterator[tuple[str, str]]:
        for index, kind in self._text_types(request).items():
            if kind != "String":
                labels = (escape(x) for x in re.findall(_LABEL, kind) if "\\" not in x)
                safe = _SURE_TO_CAST.get(kind) or "|".join(labels) or r"[^\s\S]"
                yield request.query.slots[index].name, safe

    @contextmanager
    def holding(self, cases: CaseTable) -> Iterator[None]:
        # Only where it must, as a type that allows null changes what some functions give.
        blank = {at for row in cases.rows() for at, cell in enumerate(row) if cell is None}
        columns = (
            f"{name} Nullable({_TYPES[kind]})" if at in blank else f"{name} {_TYPES[kind]}"
            for at, (name, kind) in enumerate(cases.columns().items())
        )
        self._held = ", ".join(columns), Path(cases.save(".parquet")).read_bytes()
        try:
            yield
        finally:
            self._held = None

    def answer(self, sql: str, new_file: NewFile) -> Rows:
        try:
            with closing(self._store.new_client()) as client:
                data = self._send(client, f"{self._mark} {sql}")
        except Error as error:
            if getattr(error, "code", None) in (None, _CANCELLED):  # None: it gave no answer
                raise EvidenceError(explain(error)) from None
            raise OnlyByRuns(f"{self.dialect} refused the statement: {explain(error)}") from None
        Path(path := new_file(".csv")).write_bytes(data)
        return Rows(list(ANSWER), path)

    def explain(self, error: Exception) -> str:
        return explain(error)

    def cancel(self) -> None:
        with suppress(Error, EvidenceError), closing(self._store.new_client()) as client:
            client.command(f"KILL QUERY WHERE startsWith(query, '{self._mark}') ASYNC")

    def _send(self, client: Any, sql: str) -> bytes:
        assert self._held is not None
        (columns, data), known, external = self._held, client.server_settings, None
        settings = {k: v for k, v in _ROOM.items() if k in known and not known[k].readonly}
        if self._store.in_process:  # it takes no external data; the table ends with the client
            client.command(f"CREATE TEMPORARY TABLE {CASES} ({columns}) ENGINE Memory")
            client.raw_insert(CASES, insert_block=data, fmt="Parquet")
        else:
            external = ExternalData(file_name=CASES, data=data, fmt="Parquet", structure=columns)
            client.timeout = Timeout(connect=client.timeout.connect_timeout, read=None)
            settings["wait_end_of_query"] = 1  # or else a late error would come as part of the rows
        if known["readonly"].value == "0":
            settings["readonly"] = 1
        return bytes(
            client.raw_query(sql, settings=settings, fmt="CSVWithNames", external_data=external)
        )

    def _text_types(self, request: EvidenceRequest) -> dict[int, str]:
        """Return, by position, the type that each text slot must have as a column."""
        query = request.query
        if query not in self._casts:
            self._require_sound(request)
            slots = enumerate(query.slots)
            texts = [at for at, x in slots if (x.source, x.type) == ("parameter", "string")]
            others = dict.fromkeys(texts, "String")
            if self._refusal(query.statement, others):
                others = {}
                self._require_columns(query, others)
            self._casts[query] = {at: self._text_type(query, at, others) for at in texts}
        return self._casts[query]

    def _require_sound(self, request: EvidenceRequest) -> None:
        """Raise the error of a query that a run would refuse, whatever the case."""
        blank = EvidenceRequest(
            request.query, dict.fromkeys(request.parameters), datetime.now(UTC), request.timeout
        )
        try:
            ClickHouseInspector(self._store).describe(blank)
        except EvidenceError:  # it may only be that a function takes no null
            ClickHouseInspector(self._store).describe(request)

    def _require_columns(self, query: Query, types: Mapping[int, str]) -> None:
        if refusal := self._refusal(query.statement, types):
            raise OnlyByRuns(f"`{query.id}` needs its parameters to be constants: {refusal}")

    def _text_type(self, query: Query, at: int, others: dict[int, str]) -> str:
        """ClickHouse tells what a slot is compared with only by refusing a type that won't fit."""
        if refusal := self._refusal(query.statement, others | {at: "String"}):
            for kind in map(str, re.findall(r"\w+", refusal)):
                if kind in _SURE_TO_CAST and not self._refusal(
                    query.statement, others | {at: kind}
                ):
                    return kind
            name = query.slots[at].name
            raise OnlyByRuns(f"`{query.id}` needs `:{name}` to be a constant: {refusal}")
        # An enum takes a column of text too, but then sorts by its labels and not by its numbers.
        try:
            self._described(query.statement, others | {at: "UUID"})
        except Error as error:
            if enum := re.search(_ENUM, str(error).partition("In scope ")[0]):
                return enum[0]
        return "String"

    def _refusal(self, sql: Sql, types: Mapping[int, str]) -> str | None:
        try:
            self._described(sql, types)
        except Error as error:
            if getattr(error, "code", None) is None:  # it gave no answer
                raise
            return explain(error)
        return None

    def _described(self, sql: Sql, types: Mapping[int, str]) -> list[tuple[str, str]]:
        """Describe a query whose slots are columns. Text that is not in `types` is null."""
        text = sql.fragments[0]
        for at, (slot, rest) in enumerate(zip(sql.slots, sql.fragments[1:], strict=True)):
            kind = "String" if slot.source == "time" else types.get(at, _SLOT_TYPES.get(slot.type))
            column = f"materialize(defaultValueOfTypeName({format_str(kind)}))" if kind else "NULL"
            text += f" {column} {rest}"
        select = one_select(text, self.dialect)
        return [row[:2] for row in self._client.query(f"DESCRIBE ({select}\n)").result_rows]

    @cached_property
    def _client(self) -> Any:
        client = self.enter_context(closing(self._store.new_client()))
        if client.server_settings["readonly"].value == "0":
            client.set_client_setting("readonly", "1")
        return client


def _kind(declared: str) -> str:
    kind = kind_of(declared)
    if kind == "float" and "Float64" not in declared:
        # A run reads 4 bytes by their shortest spelling, as it does a decimal.
        return "decimal" if "Float32" in declared else "other"
    return "other" if "IPv6" in declared else kind  # Python spells some addresses differently
