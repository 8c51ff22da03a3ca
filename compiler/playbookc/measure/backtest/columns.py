"""Works out values, such as totals over a history, for every case in one statement."""

from collections.abc import Sequence, Set

from playbook_compiler.case_table import KEY, UNSURE
from playbook_compiler.sqlgen import Inexpressible, plan_for_values, queries_needed, values_sql
from playbook_compiler.sqlgen.builder import sql_type
from playbook_runtime.expressions.tree import Expr
from playbookc.engines.engine import CASES, Engine, OnlyByRuns, StatementEngine
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.statement import fit_queries, run_statement


def values_for_cases(
    engine: Engine,
    cases: Cases,
    values: Sequence[Expr],
    max_rows: int,
    short: Set[str] = frozenset(),
) -> str:
    """Return a table of the scratch, with `pb_key` and then `pb_value_0`, `pb_value_1` and so on.

    A truth is 0 or 1, a time is microseconds since 1970, and a fraction is a double that may be
    rounded. A case that the statement cannot vouch for has no row, and is the caller's to run.
    Raises OnlyByRuns if that is so of every case. `short` is as for `values_sql`.
    """
    if not isinstance(engine, StatementEngine):
        raise OnlyByRuns(f"there is no statement for {engine.dialect}")
    plan = plan_for_values(cases.plan, values)
    if (fitted := fit_queries(engine, cases, plan, queries_needed(plan))) is None:
        raise OnlyByRuns("no case can be given to a statement")
    try:
        sql = values_sql(fitted[0], values, engine.dialect, CASES, fitted[1], max_rows, short)
    except Inexpressible as error:
        raise OnlyByRuns(str(error)) from None
    columns = {KEY: "BIGINT", UNSURE: "INTEGER"}
    for at, each in enumerate(values):
        columns[f"pb_value_{at}"] = sql_type(each.type).replace("TEXT", "VARCHAR")
    rows, table = run_statement(engine, cases, sql, columns), cases.scratch.name("values")
    typed = ", ".join(
        f"{name}::{kind} AS {name}" for name, kind in columns.items() if name != UNSURE
    )
    cases.scratch.run(f"CREATE TABLE {table} AS SELECT {typed} FROM {rows} WHERE {UNSURE} = 0")
    return table
