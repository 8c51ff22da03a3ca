"""Has an engine decide all the cases at once."""

from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager

from playbook_compiler.case_table import ANSWER
from playbook_compiler.sqlgen import Inexpressible, NotJoinable, backtest_sql, queries_needed
from playbook_runtime import workers
from playbook_runtime.adapters.databases.vetting import numeric_extremes
from playbook_runtime.errors import PlaybookError, is_interruption
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.inputs import validate_inputs
from playbook_runtime.sql.results import refused
from playbookc.engines.engine import CASES, OnlyByRuns, StatementEngine
from playbookc.measure.backtest.percase import QUERY_TIMEOUT
from playbookc.measure.backtest.staging import Cases

OFFER = "add --per-case to run the queries as written, a case at a time"
_CANCEL_TRIES = 20


def fit_queries(
    engine: StatementEngine, cases: Cases, plan: Plan, needed: list[Query]
) -> tuple[Plan, dict[str, dict[str, str]]] | None:
    """Return the plan as SQL for all cases must have it, and the kind of each query's columns.

    Cases that such SQL cannot take are set aside. None means that it can take no case.
    """
    first = list(cases.read(f"SELECT min(pb_key) {cases.for_sql}"))
    if not first:
        return None
    inputs = validate_inputs(plan.inputs, first[0].inputs)
    parameters = {field.parameter: inputs[field.name] for field in plan.inputs}
    kinds, queries = {}, {query.id: query for query in plan.queries}
    for query in needed:
        request = EvidenceRequest(query, parameters, first[0].now, QUERY_TIMEOUT)
        if query.origin == "database":
            with explaining(engine, f"`{query.id}` failed on {engine.dialect}: {{}}"):
                for guard in engine.guards(request):
                    cases.set_aside(guard.parameter, f"{guard.safe}|[^0-9]*")
                found = kinds[query.id] = engine.describe(request)
                # A run refuses these, so each case is left to one.
                found |= {n: "other" for n in numeric_extremes(query) if found.get(n) == "text"}
                for parameter, safe in engine.safe_texts(request):
                    cases.set_aside(parameter, safe)
                if (written := engine.for_statement(request)) is None:
                    return None
                queries[query.id] = written
    if not cases.scratch.run(f"{cases.for_sql} LIMIT 1"):
        return None
    return plan._replace(queries=tuple(queries.values())), kinds


def write_statement(engine: StatementEngine, cases: Cases, plan: Plan, max_rows: int) -> str | None:
    """Return the statement for the engine's real column types, or None if no case needs it."""
    if (fitted := fit_queries(engine, cases, plan, queries_needed(plan))) is None:
        return None
    try:
        return backtest_sql(fitted[0], engine.dialect, CASES, fitted[1], max_rows)
    except NotJoinable as error:
        raise OnlyByRuns(str(error)) from None
    except Inexpressible as error:
        if not any(query.needs_evidence for query in plan.queries):  # so runs burden no database
            raise OnlyByRuns(str(error)) from None
        raise Inexpressible(f"{error}; {OFFER}") from None


def run_statement(
    engine: StatementEngine, cases: Cases, sql: str, columns: Mapping[str, str] = ANSWER
) -> str:
    """Run it, and return SQL with which the scratch can read its rows. Ctrl-C cancels it."""
    failure = f"the statement failed on {engine.dialect}: {{}}; {OFFER}"
    with explaining(engine, failure), engine.holding(cases):
        # On a thread, because drivers hold back a signal until they are done.
        running = workers.start(
            lambda: cases.scratch.reading(
                engine.answer(sql, cases.scratch.file)._replace(names=[*columns]),
                [*columns.values()],
            )
        )
        try:
            while not wait([running], 0.2).done:
                pass
        except KeyboardInterrupt:
            for _ in range(_CANCEL_TRIES):  # it may not have begun
                engine.cancel()
                if wait([running], 0.25).done:
                    break
            raise
        return running.result()


@contextmanager
def explaining(engine: StatementEngine, template: str) -> Iterator[None]:
    """Turn an engine's errors into ours, with the cause in the template's `{}`."""
    errors: tuple[type[Exception], ...] = (PlaybookError, *engine.errors)
    try:
        yield
    except OnlyByRuns:
        raise
    except errors as error:
        if is_interruption(error):
            raise KeyboardInterrupt from None
        cause = error if isinstance(error, PlaybookError) else refused(engine.explain(error))
        raise PlaybookError(template.format(cause)) from None
