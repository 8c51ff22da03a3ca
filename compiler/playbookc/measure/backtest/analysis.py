"""Looks at each rule more closely: whether it adds anything, and how it does over time."""

from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import timedelta

from playbook_compiler.case_table import Hits, read_hits
from playbook_runtime.plan import Plan, Rule
from playbookc.measure.backtest.deciding import Decided
from playbookc.reports.backtest import Trend
from playbookc.reports.figures import share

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


def idle_rules(plan: Plan, patterns: Collection[Hits], in_doubt: int) -> set[int]:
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


def trend_of(decided: Decided) -> Trend | None:
    """Return each rule's hits by period, or None unless the cases' clocks span several."""
    cases, plan = decided.cases, decided.cases.plan
    given = cases.given_cases
    clocks = [given.cells[at] for at, x in enumerate(given.names) if cases.targets.get(x) == "now"]
    if not clocks:
        return None
    timed = f"FROM {decided.table} WHERE status <> 'refused'"
    if cases.count_without_clock():  # those took the default, which says nothing of their age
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
