"""Looks behind the two periods, so that a fault does not pass for normal by lasting."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from datetime import timedelta
from functools import cache
from operator import attrgetter

from playbook_runtime.audit.facts import Facts, ticks
from playbook_runtime.plan import Plan, Query, Rule
from playbookc.operate.trail.alarms import TRICKLE, chance_at_rate, has_surged
from playbookc.operate.trail.past import Alike, Past
from playbookc.operate.trail.search import Summary, Wanted
from playbookc.operate.trail.tallies import (
    Fall,
    Periods,
    PlaybookTally,
    Rate,
    RuleTally,
    Silence,
    add_version,
    expiry_of,
    meaning_of,
    rates,
)

_HITS = 100  # a rule with so many in the two periods has not stopped before them
_SAMPLE = 1000  # sessions from each earlier stretch, in which to see whether a query found rows
_WORTH_COUNTING = 0.01
_BASELINES_AGO = (2, 4, 12)  # whole baselines, so that by default the weekday is the same
_TICK = timedelta(microseconds=1)


def look_back(
    past: Past, periods: Periods, found: dict[str, PlaybookTally], expected: Collection[str]
) -> None:
    """Add what came earlier to the tallies, and a tally for each `expected` playbook with none."""
    start, split, now = periods.edges
    for name in {*expected} - found.keys():
        for last in past.latest(Wanted(playbook=name), now, 1):
            add_version(found, last.facts.bundle, past.plan_of(last.facts.bundle))
    for name, whole in found.items():
        whole.erased = past.erased(name, start, split), past.erased(name, split, now)
        looker = _Looker(past, periods, whole)
        if name in expected and not whole.cases.periods[1]:
            looker.at_cases()
        looker.at_rules()
        looker.at_queries()


class _Looker:
    def __init__(self, past: Past, periods: Periods, whole: PlaybookTally) -> None:
        self._past, self._whole, self._name = past, whole, whole.plan.id
        self._periods, self._now = periods, periods.edges[2]
        self._recent = (periods.now - periods.split) // _TICK
        self._baseline = (periods.split - periods.start) // _TICK
        self._form = cache(_form)
        self._forms = cache(lambda digest: _forms(past.plan_of(digest)))

    def at_cases(self) -> None:
        """Set the silence since the last case against the traffic before it."""
        cases = self._past.latest(Wanted(playbook=self._name), self._now, _HITS)
        if cases:
            last = self._whole.last_case = cases[0].clock
            if self._is_usual_pause(self._now - last):
                return
            before = sum(each.clock > last - self._baseline for each in cases)
            before = max(before, round(self._whole.cases.periods[0]))
            if erased := self._past.erased_after_last(self._name, self._now):
                # Whether they are enough to fill the silence depends on the whole of the traffic.
                before = sum(each.cases for each in self._counts(last - self._baseline, last))
            self._whole.silence = Silence((self._now - last) / self._baseline, before, erased)

    def _is_usual_pause(self, length: int) -> bool:
        """Say whether cases paused for as long one and two baselines ago, as over a weekend."""
        least = max(length - self._recent, self._recent)  # the last case is not always as late
        for then in (self._now - self._baseline, self._now - 2 * self._baseline):
            last = self._past.latest(Wanted(playbook=self._name), then, 1)
            if not (last and least <= then - last[0].clock < self._baseline):
                return False
        return length < self._baseline

    def at_rules(self) -> None:
        """Date each rule's last hit, and find what its rate once was."""
        ends = [self._now - ago * self._baseline for ago in _BASELINES_AGO]
        samples = {end: self._counts(end - self._recent, end) for end in ends}
        erased = {end: self._erased(end - self._recent, end) for end in ends if samples[end]}
        for counts in self._whole.rules.values():
            rule = counts.rule
            is_live = self._whole.status(counts, self._periods.now) == "live"
            if is_live:
                for end, sample in samples.items():
                    if (rate := _total(self._by_step(rule, sample))).cases:
                        counts.earlier[end + 1] = rate, erased[end]
                counts.resumed = self._rate_before_pause(counts)
            if counts.last_shadow_match is None and rule.label:
                wanted = Wanted(playbook=self._name, shadow_rule=rule.id)
                for last in self._past.latest(wanted, self._now, 1):
                    counts.last_shadow_match = last.clock
            if sum(counts.hits.periods) >= _HITS:
                continue
            hits = self._hits(rule, self._now, exact=counts.last_hit is None)
            if hits and counts.last_hit is None:
                counts.last_hit = hits[0].clock
            counts.has_never_hit = not any(self._as_it_is(rule, x.facts.bundle) for x in hits)
            if is_live and hits and counts.has_never_hit:
                counts.fall = self._fall_from_earlier_form(rule, hits)
            elif is_live:
                counts.fall = self._fall(rule, hits, self._now)

    def _fall_from_earlier_form(self, rule: Rule, hits: list[Summary]) -> Fall | None:
        """Set the cases since a rule was rewritten against the rate at which it last hit."""
        former, _ = self._forms(hits[0].facts.bundle).get(rule.id, (None, None))
        if former is None or (fall := self._fall(former, hits, self._now)) is None:
            return None
        return fall._replace(after=_total(self._by_step(rule, self._counts(fall.clock, self._now))))

    def _hits(self, rule: Rule, until: int, exact: bool = False) -> list[Summary]:
        wanted = Wanted(rule=rule.id) if rule.label else Wanted(tag=rule.id)
        return self._past.latest(wanted._replace(playbook=self._name), until, _HITS, exact)

    def _rate_before_pause(self, counts: RuleTally) -> Rate | None:
        """Find a rule's former rate, if it seems to surge only because it had stopped."""
        before, recent = rates(counts.hits, counts.exposed)
        if not (before.cases and has_surged(before, recent)):
            return None
        for step, cases in sorted(counts.exposed.steps.items()):
            if counts.hits.steps[step] < cases * recent.share * TRICKLE:
                until = self._now - step * (self._periods.step // _TICK)
                fall = self._fall(counts.rule, self._hits(counts.rule, until), until)
                return fall.usual if fall else None
        return None

    def _fall(self, rule: Rule, sessions: list[Summary], until: int) -> Fall | None:
        """Count the cases on both sides of the hit after which a rule went quiet, if it did."""
        hits = [each.clock for each in sessions if self._as_it_is(rule, each.facts.bundle)]
        # Counting is dear, so the clocks alone choose the hit, and say whether to count at all.
        chance, strays = min(_quiet_spells(hits, until), default=(1, 0))
        if chance > _WORTH_COUNTING:
            return None
        fall = self._around(rule, hits, strays, until)
        # A rare rule has no hit on most days, so only its silence can be judged.
        return self._around(rule, hits, 0, until) if strays and not fall.usual.hits else fall

    def _around(self, rule: Rule, hits: list[int], strays: int, until: int) -> Fall:
        last, start = hits[strays], hits[-1] - self._baseline
        steps = sorted(self._by_step(rule, self._counts(start, last)), key=lambda x: x.share)
        before = _total(steps)
        if len(steps) <= 2:
            usual = _less_one(before)  # the hit that ends the stretch is always there
        elif strays:
            usual = _total(steps[: len(steps) // 2 + 1])  # an attack's end is not a trickle
        else:
            usual = _total(steps[:-1])  # one day's burst is not a habit
        after = _total(self._by_step(rule, self._counts(last, until)))
        erased = self._erased(start, last), self._erased(last - 1, until)
        # These shares of one allowance add up to 1, however many hits might have been chosen.
        tries = (strays + 1) * (strays + 2)
        return Fall(last, before, usual, after, erased, tries)

    def _counts(self, since: int, until: int) -> list[Alike]:
        return self._past.counts(self._name, since, until, self._recent)

    def _erased(self, since: int, until: int) -> int:
        return self._past.erased(self._name, since, until)

    def _as_it_is(self, rule: Rule, digest: str) -> Rule | None:
        """Return a rule as a bundle has it live, unless it is written otherwise there."""
        then, form = self._forms(digest).get(rule.id, (None, None))
        return then if form == self._form(rule) else None

    def _by_step(self, rule: Rule, sessions: Iterable[Alike]) -> list[Rate]:
        """Return a rule's rate in each step, among the cases for which it was in force."""
        steps = defaultdict[int, list[float]](lambda: [0, 0])
        for facts, step, clock, cases in sessions:
            then = self._as_it_is(rule, facts.bundle)
            if then is None or ((at := expiry_of(then)) and ticks(at) <= clock):
                continue
            if rule.id in (facts.rule, *facts.tags):
                steps[step][0] += cases
            steps[step][1] += cases * (then.rollout.percent / 100 if then.rollout else 1)
        return [Rate(round(hits), round(max(hits, cases))) for hits, cases in steps.values()]

    def at_queries(self) -> None:
        """For each query that hardly finds a row, find the earlier stretch in which it did best."""
        samples = cache(lambda: list(self._samples()))
        running = {x.id: x for plan in reversed(self._whole.running) for x in plan.queries}
        for query in running.values():
            if (counts := self._whole.queries.get(query.id)) is None:
                continue
            after = _total(rates(counts.found, counts.answered))
            if not after.cases or after.share >= TRICKLE:
                continue
            same = {digest for digest, plan in self._past.plans.items() if _has(plan, query)}
            counts.fall = self._query_fall(query, same, samples(), after)
            if counts.fall is None and not after.hits:
                # Until a new version has found a row, it is held to what the earlier ones found.
                fall = self._query_fall(query, self._past.plans, samples(), after)
                since = self._counts(fall.clock, self._now) if fall else []
                if not _found(query, same, (each.facts for each in since)).hits:
                    counts.fall = fall

    def _query_fall(
        self, query: Query, bundles: Collection[str], samples: list[list[Summary]], after: Rate
    ) -> Fall | None:
        earlier = [
            (_found(query, bundles, (each.facts for each in x)), x[0].clock, x[-1].clock)
            for x in samples
        ]
        before, first, last = max(earlier, default=(Rate(0, 0), 0, 0))
        if not before.hits:
            return None
        erased = self._erased(first - 1, last), sum(self._whole.erased)
        return Fall(last, before, _less_one(before), after, erased, len(earlier))

    def _samples(self) -> Iterator[list[Summary]]:
        """Yield the first sessions of stretches that double in length, back to the first of all."""
        until, length, first = self._periods.edges[0], self._baseline, self._past.first_clock()
        while until >= first:
            if sample := self._past.earliest(self._name, until - length, until, _SAMPLE):
                yield sample
            until, length = until - length, 2 * length


def _has(plan: Plan, query: Query) -> bool:
    """Say whether a playbook has a query as it is now."""
    form = attrgetter("id", "version", "sql", "history")
    return form(query) in map(form, plan.queries)


def _found(query: Query, bundles: Collection[str], sessions: Iterable[Facts]) -> Rate:
    """Return how often a query found rows, in the sessions of these bundles."""
    ran = [facts for facts in sessions if facts.bundle in bundles and query.id in facts.ran]
    answered = [facts for facts in ran if query.id not in facts.failed]
    return Rate(sum(query.id not in facts.empty for facts in answered), len(answered))


def _quiet_spells(hits: list[int], now: int) -> Iterator[tuple[float, int]]:
    """Yield each number of last hits that might be strays, after the chance of so few in time."""
    for strays, clock in enumerate(hits[: len(hits) // 2]):
        earlier, busy, quiet = len(hits) - strays - 1, max(1, clock - hits[-1]), now - clock
        if quiet and strays / quiet < TRICKLE * earlier / busy:
            yield chance_at_rate(earlier, earlier + strays, busy / (busy + quiet + 1)), strays


def _form(rule: Rule) -> tuple[object, ...]:
    # The source shows the entries of its own lists. How it is laid out does not matter.
    return meaning_of(rule), re.sub(r"[\s()]", "", rule.source)


def _forms(plan: Plan) -> dict[str, tuple[Rule, tuple[object, ...]]]:
    return {rule.id: (rule, _form(rule)) for rule in plan.rules + plan.tags}


def _total(parts: Collection[Rate]) -> Rate:
    return Rate(sum(each.hits for each in parts), sum(each.cases for each in parts))


def _less_one(rate: Rate) -> Rate:
    return Rate(rate.hits - 1, rate.cases - 1) if rate.hits else rate
