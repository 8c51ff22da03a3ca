"""Decides cases one at a time, through the ordinary runtime."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from playbook_compiler.case_table import Hits
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime import Bundle, Result, Runner
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.failures import failures_that_count
from playbook_runtime.run.stores import Store
from playbook_runtime.values import Row
from playbookc.engines.engine import Engine
from playbookc.inputs.batches import batched
from playbookc.inputs.cases import CasesError
from playbookc.inputs.concurrency import ordered_map
from playbookc.measure.backtest.staging import BacktestCase, Cases
from playbookc.measure.backtest.unseen_evidence import UnseenEvidence
from playbookc.reports.null_misses import interpreter_of

# A backtest asks what the rules say, and not how busy the database is today.
QUERY_TIMEOUT = 3600.0


class Ruling(NamedTuple):
    """What the rules say of one case. `problem` says why it is undecided."""

    key: int
    hits: Hits
    problem: str | None


class Run(NamedTuple):
    """One case's result, and an interpreter over its evidence."""

    key: int
    result: Result
    interpreter: Interpreter


class _Needed(Store):
    """Gives no rows for any other queries, such as those that only the model would read."""

    inline = True

    def __init__(self, store: Store, queries: list[Query]) -> None:
        self._store = store
        self._needed = {query.id for query in queries}

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        return self._store.fetch(request) if request.query.id in self._needed else ()


def run_each(
    engine: Engine, cases: Cases, queries: list[Query], keys: str, max_rows: int
) -> Iterator[Run]:
    """Run the valid cases whose keys a query selects, fetching only `queries`."""
    plan = cases.plan
    bundle = Bundle(plan._replace(policy=plan.policy._replace(max_duration_ms=None)))
    batches = batched(engine.store, plan, QUERY_TIMEOUT, max_rows, queries)
    store, ready = _Needed(batches or engine.store, queries), cases.read(keys)
    if batches:
        ready = batches.ahead(ready, lambda case: (case.inputs, case.now))
    runner = Runner(bundle, store, query_timeout=QUERY_TIMEOUT, max_rows=max_rows)

    def run(case: BacktestCase) -> Run:
        if case.problem:
            raise CasesError(f"case {case.key + 1} cannot be run: {case.problem}")
        result = runner.run(case.inputs, case.now)
        return Run(case.key, result, interpreter_of(plan, result))

    return ordered_map(run, ready, engine.jobs)


def decide_each(
    engine: Engine, cases: Cases, keys: str, max_rows: int, unseen: UnseenEvidence
) -> Iterator[Ruling]:
    """Run those cases, and give the answers that the statement would."""
    plan = cases.plan
    positions = {rule.id: position for position, rule in enumerate(plan.rules)}
    shadows = {rule.id: at for at, rule in enumerate(plan.shadow_rules, len(plan.rules))}

    for key, result, interpreter in run_each(engine, cases, queries_needed(plan), keys, max_rows):
        hits, truth = [], interpreter.truth
        if result.hard_rule_triggered is not None:
            # A run stops at the first match, but the summary counts the overlap too.
            first = positions[result.hard_rule_triggered]
            later = enumerate(plan.rules[first + 1 :], first + 1)
            hits = [first, *(i for i, rule in later if truth(rule.condition) is Truth.TRUE)]
        hits += [shadows[rule] for rule in result.shadow_matches]
        unseen.observe(interpreter, result.undecided_shadow_rules)
        yield Ruling(key, tuple(hits), _problem(plan, result, interpreter))


def _problem(plan: Plan, result: Result, case: Interpreter) -> str | None:
    """Say why the rules leave a case to a person, if its evidence is the cause."""
    failed = [query for query in result.evidence if query not in case.rows]
    if not result.undecided_rules:
        # A model would weigh a gap in the evidence, so a case that is left to one stays so.
        is_settled = result.hard_rule_triggered is not None or plan.unmatched == "ask"
        failed = failures_that_count(failed, plan, is_settled, case)
    if failed:
        return f"`{failed[0]}`: {result.evidence[failed[0]]['error']}"
    if result.undecided_rules:
        return "`phase_budget` allows too few queries"
    return result.unknowns[0]["problem"] if result.unknowns else None
