"""Decides a sample again through the ordinary runtime, which must agree with the statement."""

import json
from collections.abc import Iterable

from playbook_compiler.case_table import Hits, read_hits
from playbook_runtime.errors import PlaybookError
from playbook_runtime.values import to_json
from playbookc.measure.backtest.percase import Ruling
from playbookc.measure.backtest.staging import Cases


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
    for key, hits, problem in rulings:
        if problem or hits != expected[key]:
            [case] = cases.read(str(key))
            given = json.dumps(to_json({**case.inputs, "now": case.now}))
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
    tried = cases.plan.rules + cases.plan.shadow_rules
    rules = [f"`{tried[position].id}`" for position in hits]
    return f"matches {', '.join(rules) or 'no rule'}"
