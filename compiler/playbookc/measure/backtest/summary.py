"""Sums up a backtest as JSON data. docs/backtest.md describes each field."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import timedelta
from itertools import combinations
from typing import Any

from playbook_compiler.case_table import Hits, read_hits
from playbook_runtime.plan import Plan, Rule
from playbookc.measure.backtest.cautions import all_warnings
from playbookc.measure.backtest.changes import Changes
from playbookc.measure.backtest.deciding import Decided, listed_ids, unmatched_status
from playbookc.measure.backtest.decisions import columns_read
from playbookc.measure.backtest.examples import EXAMPLES, FIRST_KEYS, Examples
from playbookc.measure.backtest.future import Findings
from playbookc.measure.backtest.routes import Router
from playbookc.measure.backtest.weights import CaseWeights
from playbookc.reports.backtest import Against, BacktestReport, Figures, Marks, Method, Trend
from playbookc.reports.figures import Share, accuracy, share
from playbookc.reports.shipping import ROUTE_WORDS

STATUSES = ("rule", "model", "undecided", "refused")
# The shortest that each unit can be, and how the start of one is written.
_UNITS = {
    "hour": (timedelta(hours=1), "%Y-%m-%d %H:00"),
    "day": (timedelta(days=1), "%Y-%m-%d"),
    "week": (timedelta(days=7), "%Y-%m-%d"),
    "month": (timedelta(days=28), "%Y-%m"),
    "quarter": (timedelta(days=90), "%Y-%m"),
    "year": (timedelta(days=365), "%Y"),
}
_PERIODS = 14


class _Tally:
    """Counts cases under any number of headings, and keeps the first few of each."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[Any, ...]] = Counter()
        self.keys: dict[tuple[Any, ...], list[int]] = defaultdict(list)
        self.patterns: set[Hits] = set()  # of live rules that matched together
        self.in_doubt = 0  # this many rules, from the first, may have lacked evidence for a case

    def add(self, heading: tuple[Any, ...], count: int, keys: list[int]) -> None:
        self.counts[heading] += count
        self.keys[heading] = sorted(self.keys[heading] + keys)[:EXAMPLES]


def summarise(
    new: Decided,
    changes: Changes | None,
    stakes: CaseWeights | None,
    engine: str,
    has_clock: bool,
    hindsight: Findings,
) -> BacktestReport:
    """Return the summary of one playbook's outcomes, and how they differ from an older one's."""
    against: Against | None = None
    if changes:
        against = {
            **_provenance(changes.old),
            "revision": None,
            **changes.report(stakes),
            "before": _figures(changes.old),
        }
    ungraded = against["ungraded_changes"] if against else []
    warnings = [leak.message for leak in hindsight.leaks] + hindsight.warnings
    warnings += all_warnings(new, changes.old if changes else None, ungraded, has_clock)
    return {
        **_provenance(new),
        "engine": engine,
        **_figures(new),
        "against": against,
        "stakes": stakes.report(new.table) if stakes else None,
        "trend": _trend_of(new),
        "gates": [],
        "leaks": [
            {
                "query": query,
                "column": column,
                "tainted": None if tainted is None else list(tainted),
                "message": message,
            }
            for query, column, tainted, message in hindsight.leaks
        ],
        "warnings": warnings + (stakes.warnings if stakes else []),
    }


def _figures(decided: Decided) -> Figures:
    plan, tally, examples = decided.cases.plan, _tally(decided), Examples(decided)
    counts = tally.counts
    unmatched, idle = unmatched_status(plan), _idle_rules(plan, tally.patterns, tally.in_doubt)
    statuses = list(dict.fromkeys([*STATUSES[:2], unmatched, *STATUSES[2:]]))
    total = sum(counts["status", status] for status in statuses)
    expected = {heading[1]: n for heading, n in counts.items() if heading[0] == "expected"}

    def marks(heading: tuple[Any, ...], label: str, rule: Rule | None = None) -> Marks:
        right, wrong = counts["right", *heading], counts["wrong", *heading]
        return {
            **accuracy(right, right + wrong, expected.get(label, 0)),
            "mistakes": examples(tally.keys["wrong", *heading], rule),
        }

    def precision(*heading: Any) -> Share | None:
        right = counts["right", *heading]
        return share(right, right + counts["wrong", *heading])

    figures: Figures = {
        "cases": total,
        "labelled": sum(expected.values()),
        "statuses": {status: counts["status", status] for status in statuses},
        "routes": {route: counts["route", route] for route in ROUTE_WORDS},
        "examples": {status: examples(tally.keys["status", status]) for status in statuses[1:]},
        "rules": [
            {
                "id": rule.id,
                "label": rule.label,
                "hits": counts["hits", position],
                "decided": counts["rule", position],
                "lost": counts["lost", position],
                "hit_precision": precision("hits", position),
                "alone": counts["alone", position],
                "alone_precision": precision("alone", position),
                "adds_nothing": position in idle,
                "examples": examples(
                    tally.keys["rule", position] or tally.keys["hits", position], rule
                ),
                **marks(("rule", position), rule.label),
            }
            for position, rule in enumerate(plan.rules)
        ],
        "shadow_rules": [
            {
                "id": rule.id,
                "label": rule.label,
                "hits": counts["shadow", position],
                "unmatched": counts["shadow alone", position],
                "hit_precision": precision("shadow", position),
                "unmatched_precision": precision("shadow alone", position),
                "examples": examples(tally.keys["shadow", position], rule),
                **marks(("shadow", position), rule.label, rule),
            }
            for position, rule in enumerate(plan.shadow_rules)
        ],
        "tags": [
            {
                "id": tag.id,
                "hits": counts["tag", tag.id],
                "examples": examples(tally.keys["tag", tag.id], tag),
            }
            for tag in plan.tags
        ],
        "actions": {x[1]: count for x, count in counts.most_common() if x[0] == "action"},
        "assumed": counts["any assumed",],
        "assumed_rules": {x[1]: count for x, count in counts.most_common() if x[0] == "assumed"},
        "overlaps": [
            {"earlier": plan.rules[pair[0]].id, "later": plan.rules[pair[1]].id, "cases": count}
            for (kind, *pair), count in counts.most_common()
            if kind == "overlap"
        ],
        "labels": [
            {
                "id": label.id,
                "decided": counts["label", label.id],
                "expected": expected.get(label.id, 0),
                **marks(("label", label.id), label.id),
            }
            for label in plan.labels
        ],
        "left_to_model": {
            "share": counts["status", unmatched] / total if total else None,
            "default_label": plan.default_label,
            **marks(("default",), plan.default_label),
        },
    }
    examples.fill()
    return figures


def _provenance(decided: Decided) -> Method:
    seconds = decided.statement_seconds
    return {
        "playbook_id": decided.cases.plan.id,
        "playbook_version": decided.cases.plan.version,
        "by_runtime": decided.by_runtime,
        "self_checked": decided.checked,
        "statement_seconds": seconds and round(seconds, 3),
    }


def _tally(decided: Decided) -> _Tally:
    tally, plan, router = _Tally(), decided.cases.plan, Router(decided.cases.plan)
    live, tried = len(plan.rules), plan.rules + plan.shadow_rules
    groups = decided.cases.scratch.stream(
        f"SELECT status, hits, rule, label, expected, tags, assumed, count(*), {FIRST_KEYS} "
        f"FROM {decided.table} GROUP BY ALL ORDER BY ALL"
    )
    if columns_read(plan, plan.expressions(), "rule"):
        tally.in_doubt = live  # later cases can tell which rule gave a label
    for status, hits, rule, label, expected, tags, assumed, count, keys in groups:
        matched = [each for each in read_hits(hits) if each < live]
        if status == "undecided":
            tally.in_doubt = max(tally.in_doubt, matched[0] if matched else live)
        if assumed:  # the rule that decided may be among them
            tally.in_doubt = max(tally.in_doubt, matched[0] + 1 if matched else live)
            tally.counts["any assumed",] += count
        if status != "refused":
            tally.patterns.add(tuple(matched))
        tally.counts["route", router.standing(rule, label, status)["route"]] += count
        verdicts: list[tuple[Any, ...]] = [("default",)] if status == unmatched_status(plan) else []
        if status == "rule":
            verdicts = [("rule", matched[0]), ("label", label)]
        headings = [("status", status), *verdicts]
        headings += [("lost", each) for each in matched[1:]]
        headings += [("tag", each) for each in listed_ids(tags)]
        headings += [("assumed", each) for each in listed_ids(assumed)]
        headings += [("action", each) for each in router.treatment(rule, label, status, tags)[0]]
        if expected is not None:
            mark = "right" if expected == label else "wrong"
            headings += [("expected", expected), *((mark, *each) for each in verdicts)]
        for position in read_hits(hits):
            if position < live:
                own = [("hits", position)]
                if len(matched) == 1:
                    own.append(("alone", position))
            else:
                shadow = position - live
                own = [("shadow", shadow)]
                if not matched:
                    own.append(("shadow alone", shadow))
            headings += own
            if expected is not None:
                mark = "right" if expected == tried[position].label else "wrong"
                headings += [(mark, *each) for each in own]
        for heading in headings:
            tally.add(heading, count, keys)
        for pair in combinations(matched, 2):
            tally.counts["overlap", *pair] += count
    return tally


def _idle_rules(plan: Plan, patterns: Collection[Hits], in_doubt: int) -> set[int]:
    """Return rules that could all go with no case treated otherwise, given what matched together.

    Of two rules that do the same, only the later is named, since one of them is needed. The
    first `in_doubt` rules are never named: one that could not be tried is not known to be idle.
    """
    if not patterns:
        return set()
    having = defaultdict(list)
    for pattern in patterns:
        for position in pattern:
            having[position].append(pattern)
    idle: set[int] = set()

    def is_covered(position: int, pattern: Hits) -> bool:
        first, *later = (each for each in pattern if each not in idle)
        effects = [_effect(plan.rules[each]) for each in (position, *later[:1])]
        return first != position or effects[1:] == effects[:1]

    for position in reversed(range(in_doubt, len(plan.rules))):
        if all(is_covered(position, pattern) for pattern in having[position]):
            idle.add(position)
    return idle


def _effect(rule: Rule) -> object:
    return rule.label, rule.bypass_model, rule.actions, rule.notice


def _trend_of(decided: Decided) -> Trend | None:
    """Return each rule's hits by period, or None unless the cases' clocks span several."""
    cases, plan = decided.cases, decided.cases.plan
    given = cases.given_cases
    clocks = [given.cells[at] for at, x in enumerate(given.names) if cases.targets.get(x) == "now"]
    if not cases.has_clock:
        return None
    timed = f"FROM {decided.table} WHERE status <> 'refused'"
    if clocks and cases.count_without_clock():  # their default says nothing of their age
        has_own = " OR ".join(f"trim({cell}::VARCHAR) <> ''" for cell in clocks)
        timed += f" AND pb_key IN (SELECT rowid FROM {given.table} WHERE {has_own})"
    [(first, last)] = cases.scratch.run(f"SELECT min(pb_now), max(pb_now) {timed}")
    if first == last:
        return None
    unit = next((u for u, (size, _) in _UNITS.items() if last - first < size * _PERIODS), "year")
    tried = plan.rules + plan.shadow_rules
    totals: Counter[str] = Counter()
    hits: Counter[tuple[int, str, bool | None]] = Counter()  # by rule, period and being right
    for start, matched, expected, count in cases.scratch.stream(
        f"SELECT date_trunc('{unit}', pb_now), hits, expected, count(*) {timed} "
        "GROUP BY ALL ORDER BY 1"
    ):
        totals[period := start.strftime(_UNITS[unit][1])] += count
        for position in read_hits(matched):
            hits[position, period, expected and expected == tried[position].label] += count
    if len(totals) < 2:
        return None
    return {
        "unit": unit,
        "periods": [{"start": period, "cases": count} for period, count in totals.items()],
        "rules": [
            {
                "id": rule.id,
                "shadow": at >= len(plan.rules),
                "hits": [sum(hits[at, p, right] for right in (True, False, None)) for p in totals],
                "precision": [
                    share(hits[at, p, True], hits[at, p, True] + hits[at, p, False]) for p in totals
                ],
            }
            for at, rule in enumerate(tried)
        ],
    }
