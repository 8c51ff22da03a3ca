"""Looks for times after the clock, in the inputs and the evidence."""

from datetime import datetime

from playbook_compiler.case_table import input_columns
from playbook_runtime.values import convert
from playbookc.engines.engine import Engine
from playbookc.measure.backtest.deciding import Progress
from playbookc.measure.backtest.future.leak import INPUT, Leak
from playbookc.measure.backtest.percase import run_each
from playbookc.measure.backtest.staging import Cases


def find_leaks(engine: Engine, cases: Cases, max_rows: int, progress: Progress) -> list[Leak]:
    """Test the inputs, and every baseline query of the plan."""
    if not cases.has_clock:
        return []
    progress("Testing for the future", 0, None)
    found = {}
    for column, field in input_columns(cases.plan).items():
        is_tested = field.type in ("date", "datetime") and not field.known_ahead
        if is_tested and cases.scratch.run(f"{cases.valid} AND {column} > pb_now LIMIT 1"):
            said = f"`input.{field.name}` is after the clock; remove it, or add `known_ahead: true`"
            found[INPUT, field.name] = Leak(INPUT, field.name, (field.name,), said)
    queries = [x for x in cases.plan.queries if x.baseline and x.origin == "database"]
    turn = "row_number() OVER (PARTITION BY expected ORDER BY hash(pb_key))"
    keys = f"SELECT pb_key {cases.valid} ORDER BY {turn}, pb_key LIMIT 200"
    clocks = {case.key: case.now for case in cases.read(keys)}
    for run in run_each(engine, cases, queries, keys, max_rows):
        for query in queries:
            rows = run.result.evidence.get(query.id)
            for name, kind in query.columns if isinstance(rows, list) else ():
                if kind == "datetime" and name.lower() not in query.known_ahead:
                    times: list[datetime] = [convert(row[name], kind) for row in rows]
                    if any(time and time > clocks[run.key] for time in times):
                        said = f"`{query.id}.{name}` is after the clock"
                        said += f"; bound it with `:now`, or add `-- known_ahead: {name}`"
                        found[query.id, name] = Leak(query.id, name, None, said)
    return list(found.values())
