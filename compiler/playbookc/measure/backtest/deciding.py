"""Decides one playbook's cases: by the statement where it can vouch, and else by the runtime.

The self-check decides a sample both ways, and the two must agree.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from time import perf_counter
from typing import NamedTuple

from playbook_compiler.case_table import HITS, KEY, UNSURE, Hits, all_tried, read_hits, write_hits
from playbook_compiler.sqlgen import queries_needed
from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import Plan
from playbook_runtime.sql.lexing import quote_text
from playbookc.engines.engine import Engine, OnlyByRuns, StatementEngine
from playbookc.measure.backtest.hiding import shown_inputs
from playbookc.measure.backtest.percase import (
    Ruling,
    Run,
    reads_decisions,
    rulings_of,
    run_each,
    run_in_turn,
)
from playbookc.measure.backtest.prefetching import with_prefetched
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.backtest.statement import OFFER, run_statement, write_statement
from playbookc.measure.backtest.unseen_evidence import UnseenEvidence

# Told what is under way and, if it can be counted, how much of how many is done.
Progress = Callable[[str, int, int | None], None]
_RULING = {KEY: "BIGINT"} | dict.fromkeys(("hits", "problem", "assumed", "failure"), "VARCHAR")


class Decided(NamedTuple):
    """`table` has `pb_key`, `hits`, `rule`, `label`, `status`, `problem`, `expected`, `pb_now`.

    Its `hits` are those of rules. `tags` and `assumed` are ids, as `listed_ids` reads them, and
    `failure` says why any were assumed.
    """

    cases: Cases
    table: str
    by_runtime: int
    checked: int
    statement_seconds: float | None
    unseen: UnseenEvidence
    why_by_runs: str | None  # if the engine could not have the statement
    rerun: Callable[[str], Iterator[Run]]  # by a query of keys, while the engine is open


def decide_all(
    engine: Engine, cases: Cases, per_case: bool, sample: int, max_rows: int, progress: Progress
) -> Decided:
    """Return the outcome of every case, or raise Disagreement."""
    scratch, seconds, checked, unseen = cases.scratch, None, 0, UnseenEvidence(cases.plan)

    needed = queries_needed(cases.plan)
    rerun = partial(run_each, engine, cases, needed, max_rows=max_rows)

    def each(step: str, keys: str, served: Engine = engine) -> Iterator[Ruling]:
        [(total,)] = scratch.run(f"SELECT count(*) FROM ({keys})")
        if not total:
            return
        # No statement can read decisions, so with those the keys are every case's.
        if reads_decisions(needed):
            runs = run_in_turn(engine, cases, max_rows)
        else:
            runs = run_each(served, cases, needed, keys, max_rows)
        for done, ruling in enumerate(rulings_of(cases.plan, runs, unseen)):
            progress(step, done + 1, total)
            yield ruling

    answers = _no_answers(cases)
    progress(f"Running `{cases.plan.id}` on {engine.dialect}", 0, None)
    whole = engine if isinstance(engine, StatementEngine) and not per_case else None
    why_by_runs = None
    try:
        if whole and (sql := write_statement(whole, cases, cases.plan, max_rows)):
            started = perf_counter()
            rows = run_statement(whole, cases, sql)
            seconds = perf_counter() - started
    except OnlyByRuns as why:
        why_by_runs = str(why)
    if whole and seconds is not None:
        columns = f"{KEY}, coalesce({HITS}, ''), {UNSURE} IS DISTINCT FROM 0"
        scratch.run(f"INSERT INTO {answers} SELECT {columns} FROM {rows}")
        _require_one_row_each(cases, answers)
        if sample:
            chosen = choose_sample(cases, answers, sample)
            served = with_prefetched(whole, cases, chosen)
            checked = compare(
                cases, chosen, each("Checking", f"SELECT pb_key FROM {chosen}", served)
            )
    rest = (
        f"SELECT pb_key {cases.valid}"
        if seconds is None
        else f"SELECT pb_key {cases.valid} AND alone "
        f"UNION ALL SELECT pb_key FROM {answers} WHERE by_runtime"
    )
    rulings = _saved(cases, each("Deciding", rest))
    [(by_runtime,)] = scratch.run(f"SELECT count(*) FROM {rulings}")
    # The cases that were run have usually shown every kind of evidence, which saves a second pass.
    unmet = unseen.as_plan() if seconds is not None else None
    if whole and unmet and (sql := write_statement(whole, cases, unmet, max_rows)):
        found = scratch.run(f"SELECT DISTINCT {HITS} FROM {run_statement(whole, cases, sql)}")
        unseen.matched({position for (hits,) in found for position in read_hits(hits or "")})
    table = _settle(cases, answers, rulings)
    return Decided(cases, table, by_runtime, checked, seconds, unseen, why_by_runs, rerun)


def outcomes_of_runs(cases: Cases, rulings: Iterable[Ruling]) -> str:
    """Return a table like `Decided.table`, of only these cases and the refused ones."""
    saved = _saved(cases, rulings)
    return _settle(cases, _no_answers(cases), saved)


def _no_answers(cases: Cases) -> str:
    answers = cases.scratch.name("answers")
    cases.scratch.run(f"CREATE TABLE {answers} (pb_key BIGINT, hits VARCHAR, by_runtime BOOLEAN)")
    return answers


def _saved(cases: Cases, rulings: Iterable[Ruling]) -> str:
    rows = (
        (x.key, write_hits(x.hits), x.problem, ", ".join(x.assumed), x.failure) for x in rulings
    )
    return cases.scratch.source(_RULING, rows)


def unmatched_status(plan: Plan) -> str:
    """Return the status of a case that no live rule matches."""
    return "default" if plan.unmatched == "default" else "model"


def listed_ids(text: str) -> list[str]:
    """Return the ids in an outcome's `tags` or `assumed`."""
    return text.split(", ") if text else []


def _require_one_row_each(cases: Cases, answers: str) -> None:
    tally = "SELECT count(*), sum(hash(pb_key))"
    if cases.scratch.run(f"{tally} FROM {answers}") != cases.scratch.run(
        f"{tally} {cases.for_sql}"
    ):
        raise PlaybookError(f"the statement did not return one row for each case; {OFFER}")


def _settle(cases: Cases, answers: str, rulings: str) -> str:
    plan, table = cases.plan, cases.scratch.name("outcomes")
    hits, tags = "coalesce(a.hits, '')", "''"
    if plan.tags:
        first_tag = len(all_tried(plan)) - len(plan.tags)
        held = [
            f"CASE WHEN contains(',' || a.hits, ',{at},') THEN {quote_text(tag.id)} END"
            for at, tag in enumerate(plan.tags, first_tag)
        ]
        tags = f"concat_ws(', ', {', '.join(held)})"
        places = "|".join(map(str, range(first_tag, first_tag + len(held))))
        hits = rf"regexp_replace({hits}, '\b({places}),', '', 'g')"
    rules, labels = (
        f"([{', '.join(map(quote_text, texts))}]::VARCHAR[])[first]"
        for texts in ([x.id for x in plan.rules], [x.label for x in plan.rules])
    )
    # Text is dear to copy for every case, so what follows from `hits` is left to a view.
    cases.scratch.run(
        f"""
        CREATE TABLE {table}_kept AS
        SELECT pb_key, hits, CAST(nullif(split_part(hits, ',', 1), '') AS INTEGER) + 1 AS first,
            is_refused, problem, expected, pb_now, assumed, failure
        FROM (
            SELECT pb_key, hits, expected, pb_now, false AS is_refused
            FROM {cases.table} JOIN {answers} USING (pb_key) WHERE NOT by_runtime
            UNION ALL BY NAME
            SELECT r.*, expected, pb_now, false AS is_refused
            FROM {cases.table} JOIN {rulings} AS r USING (pb_key)
            UNION ALL BY NAME
            SELECT pb_key, problem, expected, pb_now, true AS is_refused
            FROM {cases.table} WHERE problem IS NOT NULL);
        CREATE VIEW {table} AS
        SELECT pb_key, {hits} AS hits, {tags} AS tags,
            CASE WHEN first <= {len(plan.rules)} THEN {rules} END AS rule,
            CASE WHEN first <= {len(plan.rules)} THEN {labels}
                WHEN NOT is_refused THEN {quote_text(plan.default_label)} END AS label,
            CASE WHEN is_refused THEN 'refused' WHEN problem IS NOT NULL THEN 'undecided'
                WHEN first <= {len(plan.rules)} THEN 'rule'
                ELSE '{unmatched_status(plan)}' END AS status,
            problem, expected, pb_now, coalesce(assumed, '') AS assumed, failure
        FROM {table}_kept AS a
        """
    )
    cases.scratch.run(f"DROP TABLE {answers}")
    return table


class Disagreement(PlaybookError):
    """The statement and the runtime decided a case differently. `case` counts from 1."""

    def __init__(self, message: str, case: int) -> None:
        super().__init__(message)
        self.case = case


def choose_sample(cases: Cases, answers: str, size: int) -> str:
    """Return a table of `size` keys and hits, or more if that many rules fired.

    It has a case that each rule decides, or else matches, and one that none does. The rest are
    drawn by a hash of their position, so the same cases get the same sample.
    """
    sample = cases.scratch.name("sample")
    cases.scratch.run(
        f"""
        CREATE TABLE {sample} AS
        WITH sure AS NOT MATERIALIZED (
            SELECT pb_key, hits, hash(pb_key + 1) AS draw FROM {answers} WHERE NOT by_runtime),
        patterns AS (SELECT hits, arg_min(pb_key, draw) AS pb_key FROM sure GROUP BY hits),
        covering AS (
            SELECT DISTINCT arg_min(pb_key, (split_part(hits, ',', 1) <> rule, pb_key)) AS pb_key
            FROM (SELECT *, unnest(string_split(rtrim(hits, ','), ',')) AS rule FROM patterns)
            GROUP BY rule),
        drawn AS (
            SELECT pb_key FROM sure WHERE pb_key NOT IN (FROM covering)
            ORDER BY draw LIMIT greatest({size} - (SELECT count(*) FROM covering), 0))
        SELECT pb_key, hits FROM sure WHERE pb_key IN (FROM covering UNION ALL FROM drawn)
        """
    )
    return sample


def compare(cases: Cases, sample: str, rulings: Iterable[Ruling]) -> int:
    """Return how many cases agree, or raise Disagreement at the first that does not."""
    expected = {key: read_hits(hits) for key, hits in cases.scratch.run(f"FROM {sample}")}
    for key, hits, problem, _, failure in rulings:
        if (problem := problem or failure) or hits != expected[key]:
            [case] = cases.read(str(key))
            now = cases.shown_clock(case) or case.now.isoformat()
            given = json.dumps(shown_inputs(cases.plan, case.inputs) | {"now": now})
            found = f"leaves it undecided ({problem})" if problem else _matches(cases, hits)
            raise Disagreement(
                f"the self-check failed on case {key + 1} of `{cases.plan.id}`, {given}: the "
                f"statement {_matches(cases, expected[key])}, but a run {found}; a query may "
                "depend on the order of tied rows or on changing data; add --per-case to use "
                "runs alone",
                key + 1,
            )
    return len(expected)


def _matches(cases: Cases, hits: Hits) -> str:
    tried = all_tried(cases.plan)
    rules = [f"`{tried[position].id}`" for position in hits]
    return f"matches {', '.join(rules) or 'no rule'}"
