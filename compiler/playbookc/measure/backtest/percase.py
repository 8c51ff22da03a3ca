"""Decides cases one at a time, through the ordinary runtime."""

from collections.abc import Iterable, Iterator
from copy import copy
from threading import local
from typing import NamedTuple

from playbook_compiler.case_table import Hits, all_tried
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime import Bundle, Result, Runner
from playbook_runtime.audit.masking import hides_anything, mask_result
from playbook_runtime.expressions.interpreter import Interpreter, Truth
from playbook_runtime.plan import Plan, Query
from playbook_runtime.protocols import EvidenceRequest
from playbook_runtime.run.failures import failures_that_count, queries_behind
from playbook_runtime.run.stores import Store
from playbook_runtime.values import Row
from playbookc.engines.engine import Engine
from playbookc.inputs.batches import batched
from playbookc.inputs.cases import CasesError
from playbookc.inputs.concurrency import ordered_map
from playbookc.measure.backtest.decisions import Decisions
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
    assumed: list[str]  # the rules and tags that `on_failure` settled
    failure: str | None  # why it had to


class Run(NamedTuple):
    """One case's result, and an interpreter over its evidence."""

    key: int
    result: Result
    interpreter: Interpreter


class Evidence(Store):
    """Serves some queries from a store, and a case's earlier decisions from memory.

    It gives no rows for any other queries, such as those that only the model would read.
    """

    inline = True
    serves_decisions = True

    def __init__(self, store: Store, queries: list[Query], decisions: Decisions) -> None:
        self._store, self._decisions = store, decisions
        self._needed = {query.id for query in queries}
        self._current = local()

    def turn_to(self, case: BacktestCase) -> None:
        """Say which case this thread runs next, as a request does not tell equal cases apart."""
        self._current.key = case.key

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        if request.query.id not in self._needed:
            return ()
        if request.query.origin == "decisions":
            return self._decisions.seen_by(self._current.key, request)
        return self._store.fetch(request)


def reads_decisions(queries: Iterable[Query]) -> bool:
    """Say whether any of these is a history of the playbook's own decisions."""
    return any(query.origin == "decisions" for query in queries)


def run_each(
    engine: Engine, cases: Cases, queries: list[Query], keys: str, max_rows: int
) -> Iterator[Run]:
    """Run the valid cases whose keys a query selects, fetching only `queries`.

    If those read decisions, `run_in_turn` must have made them first.
    """
    return _run(engine, cases, queries, cases.read(keys), max_rows, engine.jobs)


def run_in_turn(engine: Engine, cases: Cases, max_rows: int) -> Iterator[Run]:
    """Run every valid case by the order of the clocks, keeping each decision for those after."""
    for run in _run(engine, cases, queries_needed(cases.plan), cases.read_by_clock(), max_rows, 1):
        cases.decisions.add(run.key, run.result)
        yield run


def _run(
    engine: Engine,
    cases: Cases,
    queries: list[Query],
    ready: Iterator[BacktestCase],
    max_rows: int,
    jobs: int,
) -> Iterator[Run]:
    plan, stored = cases.plan, [query for query in queries if query.needs_evidence]
    bundle = Bundle(plan._replace(policy=plan.policy._replace(max_duration_ms=None)))
    batches = batched(engine.store, plan, QUERY_TIMEOUT, max_rows, stored) if stored else None
    store = Evidence(batches or engine.store, queries, cases.decisions)
    if batches:
        ready = batches.ahead(ready, lambda case: (case.inputs, case.now))
    runner = Runner(bundle, store, query_timeout=QUERY_TIMEOUT, max_rows=max_rows)

    def run(case: BacktestCase) -> Run:
        if case.problem:
            raise CasesError(f"case {case.key + 1} cannot be run: {case.problem}")
        store.turn_to(case)
        result = runner.run(case.inputs, case.now)
        return Run(case.key, result, interpreter_of(plan, result))

    return ordered_map(run, ready, jobs)


def rulings_of(plan: Plan, runs: Iterable[Run], unseen: UnseenEvidence) -> Iterator[Ruling]:
    """Give the answers that the statement would."""
    positions = {rule.id: position for position, rule in enumerate(plan.rules)}
    shadows = {rule.id: at for at, rule in enumerate(plan.shadow_rules, len(plan.rules))}
    tags = {x.id: at for at, x in enumerate(plan.tags, len(all_tried(plan)) - len(plan.tags))}

    for key, result, interpreter in runs:
        hits, truth = [], interpreter.truth
        if result.hard_rule_triggered is not None:
            # A run stops at the first match, but the summary counts the overlap too.
            first = positions[result.hard_rule_triggered]
            later = enumerate(plan.rules[first + 1 :], first + 1)
            hits = [first, *(i for i, rule in later if truth(rule.condition) is Truth.TRUE)]
        hits += [shadows[rule] for rule in result.shadow_matches]
        hits += [tags[tag] for tag in result.tags]
        unseen.observe(interpreter, result.undecided_shadow_rules)
        problem, assumed = _problem(plan, result, interpreter), result.assumed_rules
        if (problem or assumed) and hides_anything(plan):  # an error may quote a hidden value
            masked = mask_result(result.to_dict(), plan)[0]
            result = copy(result)
            result.evidence, result.unknowns = masked["evidence"], masked.get("unknowns", [])
            problem = _problem(plan, result, interpreter)
        failure = _why_open(plan, assumed, result) if assumed else None
        yield Ruling(key, tuple(hits), problem, assumed, failure)


def _problem(plan: Plan, result: Result, case: Interpreter) -> str | None:
    """Say why the rules leave a case to a person, if its evidence is the cause."""
    if result.undecided_rules:
        return _why_open(plan, result.undecided_rules, result)
    failed = [query for query in result.evidence if query not in case.rows]
    # A model would weigh a gap in the evidence, so a case that is left to one stays so.
    is_settled = result.hard_rule_triggered is not None or plan.unmatched == "ask"
    if failed := failures_that_count(failed, plan, is_settled, case):
        return f"`{failed[0]}`: {result.evidence[failed[0]]['error']}"
    return result.unknowns[0]["problem"] if result.unknowns else None


def _why_open(plan: Plan, ids: list[str], result: Result) -> str:
    """Say why these rules or tags lacked their evidence."""
    rules = [rule for rule in plan.rules + plan.tags if rule.id in ids]
    needed = {query for rule in rules for query in queries_behind(rule, plan)}
    for query, rows in result.evidence.items():
        if query in needed and not isinstance(rows, list):
            return f"`{query}`: {rows['error']}"
    return "`phase_budget` allows too few queries"
