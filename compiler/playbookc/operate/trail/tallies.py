"""Counts what each rule and query did in two periods, from the index alone."""

import math
import re
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import cache
from operator import sub
from typing import NamedTuple

from playbook_runtime.audit.facts import Facts, ticks
from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.values import convert
from playbookc.operate.trail.lookup import search_warnings
from playbookc.operate.trail.past import Past
from playbookc.operate.trail.search import Wanted
from playbookc.reports.figures import percent

_MOST_STEPS = 32
_FEW, _MANY = 20, 1000
_INSTANT = timedelta(microseconds=1)


class Periods:
    """The recent period, which ends at `now`, and the baseline just before it.

    Like a day, each takes in its start and leaves out its end. A trend cuts both into steps,
    which are numbered back from 0, the latest.
    """

    def __init__(self, now: datetime, recent: timedelta, baseline: timedelta) -> None:
        try:
            self.now, self.split, self.start = now, now - recent, now - recent - baseline
            self.wanted = Wanted(since=self.start, until=now)
        except OverflowError:
            raise PlaybookError("the periods should lie within the years 1 to 9999") from None
        self.step = recent * math.ceil((recent + baseline) / recent / _MOST_STEPS)
        self.steps = math.ceil((recent + baseline) / self.step)
        # The last tick before the baseline, the last of the baseline, and the last of all.
        self.edges = tuple(ticks(each) - 1 for each in (self.start, self.split, now))
        self._width = self.step // _INSTANT

    def place(self, clock: int) -> tuple[bool, int]:
        """Say whether a clock of the periods is recent, and in which step it is."""
        return clock > self.edges[1], (self.edges[2] - clock) // self._width


@dataclass
class Count:
    """How often something happened, as `[baseline, recent]` and by step."""

    periods: list[float] = field(default_factory=lambda: [0, 0])
    steps: Counter[int] = field(default_factory=Counter)

    def add(self, is_recent: bool, step: int, cases: int, share: float = 1) -> None:
        """Count some cases. Only a `share` of them counts towards the periods."""
        self.periods[is_recent] += cases * share
        self.steps[step] += cases


class Rate(NamedTuple):
    """How many of some cases."""

    hits: int
    cases: int

    @property
    def share(self) -> float:
        """From 0 to 1. It is 0 if there is no case."""
        return self.hits / self.cases if self.cases else 0

    def __str__(self) -> str:
        return f"{self.hits:,} of {self.cases:,} ({percent(self.share)})"


def rates(hits: Count, cases: Count) -> list[Rate]:
    """Return the rate in the baseline, and that in the recent period."""
    pairs = zip(hits.periods, cases.periods, strict=True)
    return [Rate(round(part), max(round(part), round(whole))) for part, whole in pairs]


class Fall(NamedTuple):
    """A rate up to a `clock`, and a later one that may be far lower."""

    clock: int
    before: Rate
    usual: Rate  # the part of `before` that it is fair to test against
    after: Rate
    erased: tuple[int, int]  # sessions that are missing from `before`, and from `after`
    tries: int  # by how much the chance must be raised, as this clock was chosen among others


class Silence(NamedTuple):
    """The time since a playbook's last case."""

    baselines: float  # its length
    cases_before: int  # at least so many came in one baseline's length before it
    erased: int


@dataclass
class RuleTally:
    """A rule or a tag, as it now runs, or last ran. It was live for `exposed` cases."""

    rule: Rule
    exposed: Count = field(default_factory=Count)
    hits: Count = field(default_factory=Count)
    shadow_matches: Count = field(default_factory=Count)
    assumed: Count = field(default_factory=Count)
    reviewed: Count = field(default_factory=Count)
    overturned: Count = field(default_factory=Count)
    last_hit: int | None = None
    last_shadow_match: int | None = None
    has_never_hit: bool = False  # as it is written now, and as far as the trail goes
    fall: Fall | None = None
    resumed: Rate | None = None  # its rate before a stop that has lately ended
    # Samples of its rate, each with the number of erased sessions, by the clock at its end.
    earlier: dict[int, tuple[Rate, int]] = field(default_factory=dict)


@dataclass
class QueryTally:
    """A query's runs."""

    ran: Count = field(default_factory=Count)
    failed: Count = field(default_factory=Count)
    empty: Count = field(default_factory=Count)
    fall: Fall | None = None  # in how often it found rows

    @property
    def answered(self) -> Count:
        """The runs that did not fail."""
        return Count(list(map(sub, self.ran.periods, self.failed.periods)))

    @property
    def found(self) -> Count:
        """The runs that found rows."""
        return Count(list(map(sub, self.answered.periods, self.empty.periods)))


@dataclass
class PlaybookTally:
    """A playbook in all its versions. `plan` is the highest of those that ran last."""

    plan: Plan
    beside: list[Plan] = field(default_factory=list)  # lower versions that still run with it
    versions: dict[str, str] = field(default_factory=dict)  # by digest
    cases: Count = field(default_factory=Count)
    for_review: Count = field(default_factory=Count)
    assumed: Count = field(default_factory=Count)  # cases with any assumed rule
    rules: dict[str, RuleTally] = field(default_factory=dict)
    queries: dict[str, QueryTally] = field(default_factory=dict)
    last_case: int | None = None
    silence: Silence | None = None  # if it has no recent case, and should have
    erased: tuple[int, int] = (0, 0)  # sessions that are missing from each period

    @property
    def running(self) -> list[Plan]:
        """The versions that ran last: several during a roll-out."""
        return [self.plan, *self.beside]

    def status(self, counts: RuleTally, now: datetime) -> str:
        """Say whether a rule or tag is live, expired, shadow or removed."""
        rule = counts.rule
        if any(rule in plan.rules + plan.tags for plan in self.running):
            return "expired" if (at := expiry_of(rule)) and at <= now else "live"
        return "shadow" if any(rule in plan.shadow_rules for plan in self.running) else "removed"


class _Group(NamedTuple):
    """Sessions that count alike."""

    facts: Facts
    is_recent: bool
    step: int
    expired: int  # how many of its playbook's expiry dates had passed


def expiry_of(rule: Rule) -> datetime | None:
    """Return the moment from which a rule only reports."""
    moment: datetime | None = convert(rule.expires, "datetime")
    return moment


def add_version(found: dict[str, PlaybookTally], digest: str, plan: Plan) -> None:
    """Make room for a version's rules. A playbook's last version to run must come first."""
    whole = found.setdefault(plan.id, PlaybookTally(plan))
    whole.versions[digest] = plan.version
    for rule in plan.rules + plan.shadow_rules + plan.tags:
        whole.rules.setdefault(rule.id, RuleTally(rule))


def _still_running(clocks: Mapping[str, Sequence[int]]) -> Iterator[str]:
    """Yield those of a playbook's bundles that have not given way to the others.

    Versions that run at once take turns. One has gone when more of the others' cases have come
    since its last case than came among its last few.
    """
    ordered = {digest: array("q", sorted(each)) for digest, each in clocks.items()}

    def others_after(digest: str, own_cases: int) -> int:
        clock = ordered[digest][-own_cases:][0]
        return sum(len(x) - bisect_right(x, clock) for key, x in ordered.items() if key != digest)

    for digest in ordered:
        since = others_after(digest, 1)
        among_few, among_many = (others_after(digest, n) - since for n in (_FEW, _MANY))
        # A small canary may have no case among the last few, and so is looked for further back.
        if since <= max(among_few, min(among_many, _FEW)):
            yield digest


def _start_tally(
    found: dict[str, PlaybookTally], running: Mapping[str, Plan], now: datetime
) -> None:
    """Begin with the versions that run. A rule is live if it is live in any of them."""

    def height(digest: str) -> tuple[list[int], str]:
        return list(map(int, re.findall("[0-9]+", running[digest].version))), digest

    digests = sorted(running, key=height, reverse=True)
    for digest in digests:
        add_version(found, digest, running[digest])
    whole = found[running[digests[0]].id]
    whole.beside = [running[digest] for digest in digests[1:]]
    for plan in whole.beside:
        for counts in map(RuleTally, plan.rules + plan.tags):
            held = whole.rules[counts.rule.id]
            if whole.status(held, now) != "live" and whole.status(counts, now) == "live":
                whole.rules[counts.rule.id] = counts


def tally(
    past: Past, periods: Periods, playbook: str | None
) -> tuple[dict[str, PlaybookTally], list[str]]:
    """Return the counts of each playbook that ran, or of one, and any warnings."""
    search, plan_of = past.search, past.plan_of
    wanted = periods.wanted._replace(playbook=playbook)

    @cache
    def expiries(digest: str) -> list[int]:
        return sorted(ticks(at) for at in map(expiry_of, plan_of(digest).rules) if at)

    groups = Counter[tuple[Facts, bool, int, int]]()
    last_seen: dict[Facts, int] = {}
    clocks: defaultdict[str, array[int]] = defaultdict(lambda: array("q"))
    for _, clock, facts, _ in search.summaries(wanted):
        clocks[facts.bundle].append(clock)
        expired = bisect_right(expiries(facts.bundle), clock)
        groups[facts, *periods.place(clock), expired] += 1
        if clock >= last_seen.get(facts, clock):
            last_seen[facts] = clock
    warnings = search_warnings(search)

    found: dict[str, PlaybookTally] = {}
    for name in {plan_of(digest).id for digest in clocks}:
        own = {digest: each for digest, each in clocks.items() if plan_of(digest).id == name}
        _start_tally(found, {x: plan_of(x) for x in _still_running(own)}, periods.now)
    latest_first = sorted(last_seen, key=last_seen.__getitem__, reverse=True)
    for digest in dict.fromkeys(facts.bundle for facts in latest_first):
        add_version(found, digest, plan_of(digest))
    for facts in reversed(latest_first):
        whole = found[plan_of(facts.bundle).id]
        whole.last_case = last_seen[facts]
        for id in filter(None, (facts.rule, *facts.tags)):
            whole.rules[id].last_hit = last_seen[facts]
        for id in facts.shadow:
            whole.rules[id].last_shadow_match = last_seen[facts]
    exposure = Counter[tuple[str, bool, int, int]]()
    for group, cases in groups.items():
        exposure[group[0].bundle, *group[1:]] += cases
        _add(found[plan_of(group[0].bundle).id], _Group(*group), cases)
    for (digest, is_recent, step, expired), cases in exposure.items():
        plan, passed = plan_of(digest), expiries(digest)[:expired]
        for rule in plan.rules + plan.tags:
            if (at := expiry_of(rule)) is None or ticks(at) not in passed:
                share = rule.rollout.percent / 100 if rule.rollout else 1
                found[plan.id].rules[rule.id].exposed.add(is_recent, step, cases, share)
    return found, warnings


def meaning_of(rule: Rule) -> tuple[object, ...]:
    """Return what a rule tests and gives, but for its expiry, roll-out and lists' entries."""
    condition = rule.condition
    tests = condition.args if condition.op == "and" else (condition,)
    if rule.expires or rule.rollout:
        tests = tuple(test for test in tests if not _is_about_its_life(test, rule))
    nodes = [node for node in walk(*tests) if node.op not in ("list", "table")]
    # `walk` gives a repeated node once, so only its position says where else it stands.
    at = {node: position for position, node in enumerate(nodes)}
    return rule.id, rule.label, tuple((n.op, n.value, *map(at.get, n.args)) for n in nodes)


def _is_about_its_life(test: Expr, rule: Rule) -> bool:
    expiry = Expr("const", "datetime", value=expiry_of(rule))
    return any(node.op == "in_rollout" or node == expiry for node in walk(test))


def _add(whole: PlaybookTally, group: _Group, cases: int) -> None:
    facts, when = group.facts, (group.is_recent, group.step, cases)
    whole.cases.add(*when)
    if facts.route == "review":
        whole.for_review.add(*when)
    if facts.assumed:
        whole.assumed.add(*when)
    if facts.rule is not None:
        whole.rules[facts.rule].hits.add(*when)
    for tag in facts.tags:
        whole.rules[tag].hits.add(*when)
    for rule in facts.assumed:
        whole.rules[rule].assumed.add(*when)
    for rule in facts.shadow:
        whole.rules[rule].shadow_matches.add(*when)
    for query in facts.ran:
        counts = whole.queries.setdefault(query, QueryTally())
        counts.ran.add(*when)
        if query in facts.failed:
            counts.failed.add(*when)
        elif query in facts.empty:
            counts.empty.add(*when)
