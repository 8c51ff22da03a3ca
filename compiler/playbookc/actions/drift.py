"""Has each database describe a playbook's queries, and reports where it differs from them."""

import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from playbook_compiler.catalog.catalog import ColumnInfo
from playbook_compiler.checker.scope import QueryInfo
from playbook_compiler.diagnostics import listed
from playbook_compiler.pipeline import Analysis
from playbook_compiler.source import Place
from playbook_compiler.sqlgen.dialects import has_loose_types
from playbook_runtime import EvidenceError
from playbook_runtime.adapters.databases.store import SqlStore
from playbook_runtime.errors import closest, shorten
from playbook_runtime.plan import Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.sql.histories import ROWS
from playbook_runtime.values import TYPE_WORDS, Type
from playbookc.engines.indexes import missing_indexes
from playbookc.engines.inspector import Inspector
from playbookc.engines.opening import inspector_of
from playbookc.project.services import Flags, Services
from playbookc.project.settings import settings_file
from playbookc.project.stale_histories import stale_histories

_NUMBERS = {"integer", "float", "decimal"}
# The kinds of column that each type can always be read from.
_FITS: dict[Type, set[str]] = {
    "boolean": {"boolean", "integer"},
    "integer": {"integer", "decimal", "boolean"},  # a sum is often a decimal, and a flag 0 or 1
    "float": _NUMBERS,
    "number": _NUMBERS,
    "string": {"text", "uuid", "integer"},
    "date": {"date"},
    "datetime": {"timestamp", "date"},
    "string[]": {"list", "text"},
    "integer[]": {"list", "text"},
}
_KIND_WORDS = {
    "boolean": "true or false", "integer": "whole numbers", "float": "fractions",
    "decimal": "decimals", "text": "text", "uuid": "UUIDs", "date": "dates", "timestamp": "times",
    "list": "lists", "bytes": "bytes",
}  # fmt: skip
_QUOTED = re.compile(r"""["'`]([\w.]+)["'`]|(?:column|name|table):? ([\w.]+)""")


def check_against_databases(
    path: Path, analysis: Analysis, flags: Flags, warn: Callable[[str], None] | None = None
) -> None:
    """Add to the analysis' report. A database that cannot be reached raises EvidenceError.

    `warn` is told of histories with no recent row. Sample data has none, so that is no diagnostic.
    """
    if analysis.checked is None or analysis.report.has_errors:
        return
    with Services(path, flags) as services:
        plan, stores = services.for_database(analysis.bundle()).plan, dict[str, SqlStore]()
        nulls = dict.fromkeys(field.parameter for field in plan.inputs)
        working: dict[str, list[Query]] = {}
        for query in (query for query in plan.queries if query.origin == "database"):
            if (location := services.location_of(query)) not in stores:
                stores[location] = services.enter_context(services.store(location))
            request = EvidenceRequest(query, nulls, datetime.now(UTC), timeout=60)
            info = analysis.checked.scope.queries[query.id]
            differences = list(_differences(stores[location], request, info))
            differences = differences or list(_refusals(stores[location], request, info))
            for place, message, help in differences:
                analysis.report.add("database-drift", place, message, help)
            inspector = inspector_of(stores[location])
            for table, statement in () if differences else missing_indexes(inspector, query):
                message = f"`{table.plain}` has no index that finds the rows of `{query.id}`"
                analysis.report.add("missing-index", info.place, message, f"run `{statement}`")
            if not differences:
                working.setdefault(location, []).append(query)
        if warn is None:
            return
        for location, queries in working.items():
            fetch, seconds = stores[location].fetch_tuples, services.settings.query_timeout
            for warning in stale_histories(fetch, plan.id, queries, seconds):
                warn(warning)


def role_warnings(paths: list[Path], flags: Flags) -> list[str]:
    """Name each role, of the databases for these paths, that may do more than read tables."""
    near = {settings_file(path): path for path in paths}.values()
    return list(dict.fromkeys(x for path in near for x in Services(path, flags).role_warnings()))


def _differences(
    store: SqlStore, request: EvidenceRequest, query: QueryInfo
) -> Iterator[tuple[Place, str, str]]:
    assert query.entry is not None
    sql = query.entry.sql
    inspector = inspector_of(store)
    if type(inspector) is Inspector:
        raise EvidenceError(f"the driver for {store.dialect} cannot describe a query")
    try:
        kinds = inspector.describe(request)
    except EvidenceError as error:
        help = "mend the query; `playbookc introspect` brings schema.sql up to date"
        complaint = str(error)
        if query.history:
            help = _help_for_a_history(inspector, request) or help
            complaint = complaint.replace(f"{ROWS}.", "")
        yield _place_of(complaint, sql), f"the database refuses this query: {complaint}", help
        return
    for column in query.columns.values():
        place = column.place or Place(sql.source, sql.start, sql.start + 1)
        if (kind := kinds.get(column.name.lower())) is None:
            near = closest(column.name, kinds)
            help = f"it has {shorten(near)}" if near else "select it, or stop using it"
            yield place, f"the database gives no column {shorten(column.name)} here", help
        elif not _fits(column, kind, store.dialect):
            message = (
                f"{shorten(column.name)} should be {TYPE_WORDS[column.type]}, "
                f"but the database gives {_KIND_WORDS[kind]}"
            )
            help = "cast it in the SQL, or mend its type in the `columns` header or schema.sql"
            yield place, message, help


def _refusals(
    store: SqlStore, request: EvidenceRequest, query: QueryInfo
) -> Iterator[tuple[Place, str, str]]:
    """Make the checks on stored values that a run makes."""
    try:
        store.guards(request)
    except EvidenceError as error:
        fault, _, advice = str(error).partition("; ")
        help = advice or "mend the stored values, or the query"
        yield query.place, f"`{query.id}` would fail in every run: {fault}", help


def _help_for_a_history(inspector: Inspector[Any], request: EvidenceRequest) -> str | None:
    """If the approved SELECT runs, the fault is in the columns that the compiler's tests read."""
    history = request.query.history
    assert history is not None
    try:
        inspector.describe(request._replace(query=Query(history.of, "", history.table)))
    except EvidenceError:
        return None
    times = listed([name for name in (history.time, history.known_at) if name], "and")
    keys = listed([key.column for key in (*history.same, history.own_row) if key], "and")
    return f"select {times} by name as a time, and {keys} in the type of the playbook's input"


def _fits(column: ColumnInfo, kind: str, dialect: str) -> bool:
    if kind not in _KIND_WORDS or column.type not in _FITS:
        return True  # one side does not say
    if has_loose_types(dialect) and kind == "text" and column.type in ("date", "datetime"):
        return True  # that is how this engine keeps times
    return kind in _FITS[column.type]


def _place_of(complaint: str, sql: Place) -> Place:
    """Return the place of the first name in an engine's complaint, or else the SQL's start."""
    for quoted in _QUOTED.finditer(complaint):
        name = (quoted[1] or quoted[2]).rpartition(".")[2]
        if name and (found := re.search(rf"(?i)(?<![\w:]){re.escape(name)}\b", sql.text)):
            return Place(sql.source, sql.start + found.start(), sql.start + found.end())
    return Place(sql.source, sql.start, sql.start + len(sql.text.split()[0]))
