"""Shows what a playbook's rules would have done to past cases."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from pathlib import Path

from playbook_compiler.sqlgen import queries_needed
from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import Query
from playbook_runtime.sql.lexing import quote_name
from playbookc.actions.listener import SILENT, Listener
from playbookc.engines.duckdb.engine import without_tables
from playbookc.engines.engine import Engine, SeveralSources
from playbookc.engines.opening import locate_for_backtest
from playbookc.measure.backtest import run_backtest
from playbookc.measure.backtest.gates import check_gates
from playbookc.measure.backtest.out_file import check_output
from playbookc.project.services import Services, for_dialect, needs_evidence
from playbookc.project.settings import is_cases_file, is_select
from playbookc.reports.backtest import BacktestReport


def backtest(
    services: Services,
    bundle: Bundle,
    cases: str,
    *,
    against: Bundle | None = None,
    out: Path | None = None,
    now: datetime | None = None,
    per_case: bool = False,
    sample: int | None = None,
    engine: str | None = None,
    weight: str | None = None,
    entity: str | None = None,
    explain: bool = False,
    max_broken: int | None = None,
    min_precision: float | None = None,
    listener: Listener = SILENT,
) -> BacktestReport:
    """Decide a file or table of cases, and write each outcome to `out`. No model is called."""
    bundles = [bundle] if against is None else [bundle, against]
    queries = [query for each in bundles for query in queries_needed(each.plan)]
    queries += [  # which --weight or --entity names, though no rule may read them
        q
        for q in bundle.plan.queries
        if q.one_row and any({weight, entity} & {c.name, f"{q.id}.{c.name}"} for c in q.columns)
    ]
    (bundle, *older), cases, opening = prepare(
        services, bundles, queries, cases, listener, engine, out
    )
    with (
        opening() as opened,
        run_backtest(
            bundle, opened, cases, against=next(iter(older), None), now=now, per_case=per_case,
            sample=sample, max_rows=services.settings.max_rows, progress=listener.step,
            files=services.settings.files, clock=services.clock, weight=weight, entity=entity,
            zone=services.local_zone(*bundles), period=services.period,
        ) as done,
    ):  # fmt: skip
        if out is not None:
            listener.step(f"Writing {out}")
            for warning in done.write(out, explain, listener.step):
                listener.warn(warning)
    done.summary["gates"] = check_gates(done.summary, max_broken, min_precision)
    return done.summary


def prepare(
    services: Services,
    bundles: list[Bundle],
    queries: list[Query],
    cases: str,
    listener: Listener,
    engine: str | None = None,
    out: Path | None = None,
) -> tuple[list[Bundle], str, Callable[[], Engine]]:
    """Return the bundles and the cases as the engine of `queries` needs them, and its opener."""
    if not needs_evidence(*bundles) and is_cases_file(cases):
        if out is not None:
            check_output(out, cases, services.database or "")
        return bundles, cases, without_tables
    if not (needs_evidence(*bundles) or services.database):
        raise PlaybookError(f"{shorten(cases)} is not a file of cases; for a table, give --db")
    used = {services.location_of(query) for query in queries if query.origin == "database"}
    database = min(used, default=None) or services.location()
    if out is not None:
        for each in used | {database}:
            check_output(out, cases, each)
    if services.database and used - {services.database} and not is_cases_file(cases):
        # The cases are in the default database, which the statement may not be run on.
        parts = (x if x.isidentifier() else quote_name(x) for x in cases.split("."))
        sql = cases if is_select(cases) else f"SELECT * FROM {'.'.join(parts)}"
        cases = str(services.cases_file(sql))
    opening: Callable[[], Engine]
    if len(used) > 1:
        bundles = [services.for_database(each) for each in bundles]
        dialect, opening = SeveralSources.dialect, lambda: SeveralSources(services.evidence())
    else:
        dialect = locate_for_backtest(database, engine).driver.dialect
        bundles = [_served_here(services, each, database, dialect) for each in bundles]
        opening = partial(services.engine, database, engine)
    listener.step(f"Opening {dialect}")
    return bundles, cases, opening


def _served_here(services: Services, bundle: Bundle, database: str, dialect: str) -> Bundle:
    """Drop the SQL of other sources' queries, which no rule needs, and fit the rest."""
    queries = tuple(
        q._replace(sql=None, origin="custom")
        if q.origin == "database" and services.location_of(q) != database
        else q
        for q in bundle.plan.queries
    )
    if queries != bundle.plan.queries:
        bundle = Bundle(bundle.plan._replace(queries=queries))
    return for_dialect(bundle, dialect, services.flags.transpile)
