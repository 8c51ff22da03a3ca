"""The steps of a backtest, in order."""

import json
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime

import duckdb

from playbook_compiler.catalog.facts import facts_of
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime import Bundle
from playbook_runtime.adapters.files.options import FileOptions, Files
from playbook_runtime.errors import PlaybookError, is_interruption, shorten
from playbook_runtime.files import StrPath
from playbook_runtime.plan import Plan, Sql
from playbook_runtime.protocols import DEFAULT_MAX_ROWS
from playbook_runtime.sql.lexing import quote_name
from playbook_runtime.sql.results import one_line
from playbook_runtime.values import convert, to_exact_json
from playbookc.engines.engine import CaseByCase, Engine, Rows, SeveralSources
from playbookc.inputs.cases import CasesError, blaming
from playbookc.inputs.periods import ALL_TIME, Period
from playbookc.inputs.selected import request_of, save_cases
from playbookc.measure.backtest.cautions import require_clocks
from playbookc.measure.backtest.changes import Changes
from playbookc.measure.backtest.deciding import Progress, decide_all
from playbookc.measure.backtest.given import load_given
from playbookc.measure.backtest.hiding import hiding_alike
from playbookc.measure.backtest.hindsight import hindsight_of
from playbookc.measure.backtest.period import in_period
from playbookc.measure.backtest.result import Backtest
from playbookc.measure.backtest.scratch import Scratch
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.summary import summarise
from playbookc.measure.backtest.weights import CaseWeights, Columns
from playbookc.project.services import for_dialect
from playbookc.project.settings import is_cases_file, is_select


def run_backtest(
    bundle: Bundle,
    engine: Engine,
    cases: StrPath,
    *,
    against: Bundle | None = None,
    now: datetime | None = None,
    per_case: bool = False,
    sample: int | None = None,
    max_rows: int = DEFAULT_MAX_ROWS,
    transpile: bool = False,
    progress: Progress = lambda step, done, total: None,
    files: Files | None = None,
    clock: str | None = None,
    weight: str | None = None,
    entity: str | None = None,
    zone: str | None = None,
    period: Period = ALL_TIME,
) -> Backtest:
    """Decide a file or table of cases by the rules alone. Use the result in a `with` block.

    `clock` says where cases have their own clock, and `now` is that of those with none. Raises
    Disagreement if the self-check fails, and another PlaybookError if the job cannot be done.
    `zone` is the evidence's, if that is not UTC.
    """
    bundles = [bundle] if against is None else [bundle, against]
    if not isinstance(engine, SeveralSources):
        bundles = [for_dialect(each, engine.dialect, transpile) for each in bundles]
    bundles = hiding_alike(bundles)
    sample = engine.sample if sample is None else sample
    with ExitStack() as stack:
        scratch = stack.enter_context(closing(Scratch()))
        with plain_errors():
            plans = [each.plan for each in bundles]
            staged = stage(engine, scratch, cases, plans, now, files, clock, progress, period)
            if zone and is_cases_file(os.fspath(cases)):
                staged[0].check_zone(zone)
            if now is None:
                for each in staged:
                    require_clocks(each, queries_needed(each.plan))
            stakes = None
            if weight is not None or entity is not None:  # first, so a bad cell is heard of soon
                columns = Columns(engine, staged[0], max_rows, progress)
                stakes = CaseWeights(columns, weight, entity)
                stakes.warnings += [
                    f"{option} is read with the new SQL of `{query.id}`, which has changed"
                    for option, query in columns.queries_read.items()
                    if any(
                        q.id == query.id and q.sql != query.sql for q in bundles[-1].plan.queries
                    )
                ]
            new, *older = [
                decide_all(engine, c, per_case, sample, max_rows, progress) for c in staged
            ]
            if zone and isinstance(engine, CaseByCase) and not per_case:
                new = new._replace(why_by_runs=f"`time_zone` is {zone}, and not UTC")
            hindsight = hindsight_of(engine, [new, *older], max_rows, progress)
            progress("Summing up", 0, None)
            changes = Changes(new, older[0]) if older else None
            summary = summarise(new, changes, stakes, engine.dialect, now is not None, hindsight)
        stack.pop_all()
    return Backtest(new, changes, summary)


def stage(
    engine: Engine,
    scratch: Scratch,
    cases: StrPath,
    plans: list[Plan],
    now: datetime | None,
    files: Files | None,
    clock: str | None = None,
    progress: Progress = lambda step, done, total: None,
    period: Period = ALL_TIME,
) -> list[Cases]:
    """Read a file, a table or a SELECT of cases into the scratch, once for all these plans."""
    has_now = now is not None
    now = convert(now, "datetime") or datetime.now(UTC)
    progress("Finding the cases", 0, None)
    path = _as_file(engine, scratch, cases)
    if path != cases and os.fspath(path).endswith(".parquet"):
        # A database writes its numbers with a point, whatever its columns of text hold.
        files = {os.path.basename(path): FileOptions(decimal_mark=".")}
    queries = [query for plan in plans for query in plan.queries]
    progress("Loading the evidence", 0, None)
    engine.store.preload([query for query in queries if query.baseline and query.needs_evidence])
    progress("Reading the cases", 0, None)
    with blaming("the SELECT of cases" if is_select(os.fspath(cases)) else cases):
        given_cases = load_given(scratch, path, files, plans[0].inputs)
        warnings: list[str] = []
        if period != ALL_TIME:
            every = Cases(scratch, given_cases, plans[0], now, clock)
            given_cases, warnings = in_period(every, period, plans, has_now)
            scratch.run(f"DROP TABLE {every.table}")
        staged = [Cases(scratch, given_cases, plan, now, clock) for plan in plans]
    staged[0].warnings += warnings
    return staged


@contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the errors of the scratch into ours."""
    try:
        yield
    except Exception as error:
        if is_interruption(error):
            raise KeyboardInterrupt from None
        if isinstance(error, duckdb.Error):
            raise PlaybookError(f"cannot work through the cases: {one_line(error)}") from None
        raise


def _as_file(engine: Engine, scratch: Scratch, cases: StrPath) -> StrPath:
    text = os.fspath(cases)
    if is_select(text):
        request = request_of(text, facts=facts_of(Sql((text,), ())))
        path = engine.export_select(request, scratch.file)
        if path and scratch.run(f"FROM {scratch.reading(Rows((), path), ())} LIMIT 1"):
            return path
        return save_cases(engine.store, text, scratch.file(".jsonl"))
    if is_cases_file(text):
        return cases
    try:
        return _as_cases_file(engine.export(text.split("."), scratch.file), scratch)
    except engine.errors as error:
        cause = engine.explain(error)
        raise CasesError(f"{shorten(text)} is neither a file nor a table: {cause}") from None


def _as_cases_file(rows: Rows, scratch: Scratch) -> str:
    names = {f"c{index}": name for index, name in enumerate(rows.names)}
    source = f"(SELECT {', '.join(f'NULL::VARCHAR AS {cell}' for cell in names)} LIMIT 0)"
    if not isinstance(rows.source, str):
        # JSON keeps each value's own kind, which may differ from row to row.
        with open(path := scratch.file(".jsonl"), "w", encoding="utf-8") as file:
            for row in rows.source:
                file.write(
                    json.dumps(to_exact_json(dict(zip(rows.names, row, strict=True)))) + "\n"
                )
            if file.tell():
                return path
    elif rows.source.endswith(".parquet"):
        return rows.source
    else:
        source = scratch.reading(Rows(list(names), rows.source), ["VARCHAR"] * len(names))
    columns = ", ".join(f"{cell} AS {quote_name(name)}" for cell, name in names.items() if name)
    return scratch.export(f"SELECT {columns} FROM {source}", scratch.file(".parquet"))
