"""Decides which changes are alarms: those that are both large and too unlikely to be chance.

The tests fall into three families. Each family's allowance is shared out among its tests, so on
steady traffic at most 4 runs in 100 raise any alarm, however many rules there are. Each test is
exact and one-sided: it gives the chance of a count at least so extreme.
"""

from collections.abc import Callable, Iterable, Iterator
from math import exp, lgamma, log
from typing import Literal, NamedTuple, TypedDict

from playbookc.operate.trail.tallies import Count, PlaybookTally, QueryTally, RuleTally
from playbookc.reports.figures import counted, percent

Kind = Literal["stopped", "surged", "overturned", "failing", "empty", "assumed"]
_Family = Literal["rates", "overturns", "queries"]

DEFAULT_OVERTURN_LIMIT = 0.2
_ALLOWANCE: dict[_Family, float] = {"rates": 0.02, "overturns": 0.01, "queries": 0.01}
# With much traffic, any drift from one weekday to the next is significant. These keep it quiet.
_STOPPED, _SURGED = 1 / 3, 2
_FAILING_AT_FIRST, _FAILING_ALL_ALONG = 0.05, 0.25


class Alarm(TypedDict):
    """`chance` is how likely steady traffic is to look like this."""

    kind: Kind
    playbook: str
    rule: str | None
    query: str | None
    chance: float
    message: str


class _Test(NamedTuple):
    """One comparison. `chance` is 1 if the change is too small to matter."""

    kind: Kind
    chance: float
    message: str = ""


class _Rate(NamedTuple):
    hits: int
    cases: int

    @property
    def share(self) -> float:
        return self.hits / self.cases

    def __str__(self) -> str:
        return f"{self.hits:,} of {self.cases:,} ({percent(self.share)})"


class Findings(NamedTuple):
    """The alarms, and the rules, by playbook and id, that could stop without raising one."""

    alarms: list[Alarm]
    too_rare: set[tuple[str, str]]


def find_alarms(
    playbooks: Iterable[PlaybookTally], recent_share: float, overturn_limit: float
) -> Findings:
    """Test every playbook, rule and query. `recent_share` is that period's share of the time."""
    tests: dict[_Family, list[tuple[_Test, str, str | None, str | None]]]
    tests = {family: [] for family in _ALLOWANCE}
    if_stopped = {}
    for whole in playbooks:
        name = whole.plan.id
        tests["rates"].append((_traffic(whole.cases, recent_share), name, None, None))
        for_a_person = {label.id for label in whole.plan.labels if label.review}
        for id, rule in whole.rules.items():
            before, now = _rates(rule.hits, rule.exposed)
            if before.cases and now.cases:
                verb = "decided" if rule.rule.label else "tagged"
                tests["rates"] += [(test, name, id, None) for test in _hits(verb, before, now)]
                if_stopped[name, id] = chance_of_fewer(0, now.cases, *before)
            if rule.rule.on_failure != "review" or any(rule.assumed.periods):
                rates = _rates(rule.assumed, rule.exposed)
                faults = _faults("assumed", "it was assumed in {} cases", *rates)
                tests["queries"] += [(test, name, id, None) for test in faults]
            # A rule that asks for a person expects that person to choose another label.
            if rule.rule.label not in for_a_person and rule.rule in whole.plan.rules:
                tests["overturns"] += [
                    (t, name, id, None) for t in _overturns(rule, overturn_limit)
                ]
        for id, query in whole.queries.items():
            tests["queries"] += [(test, name, None, id) for test in _query(query)]
    limits = {family: _ALLOWANCE[family] / max(1, len(tests[family])) for family in tests}
    alarms: dict[tuple[object, ...], Alarm] = {}
    for family, found in tests.items():
        for (kind, chance, message), name, rule_id, query_id in found:
            if chance < limits[family]:
                alarm = Alarm(
                    kind=kind, playbook=name, rule=rule_id, query=query_id, chance=chance,
                    message=message,
                )  # fmt: skip
                alarms.setdefault((kind, name, rule_id, query_id), alarm)
    too_rare = {key for key, chance in if_stopped.items() if chance >= limits["rates"]}
    return Findings(list(alarms.values()), too_rare)


def _rates(hits: Count, cases: Count) -> list[_Rate]:
    pairs = zip(hits.periods, cases.periods, strict=True)
    return [_Rate(round(part), max(round(part), round(whole))) for part, whole in pairs]


def _traffic(cases: Count, recent_share: float) -> _Test:
    before, now = map(round, cases.periods)
    message = f"no case came in, after {counted(before, 'case')} in the baseline"
    return _Test("stopped", 1 if now else (1 - recent_share) ** before, message)


def _hits(verb: str, before: _Rate, now: _Rate) -> Iterator[_Test]:
    message = f"it {verb} {now} cases, against {before} in the baseline"
    fell = now.share < before.share * _STOPPED
    # A rule for nearly every case gains the few that any other rule loses, which is no surge.
    rose = _rose(before, now) and now.share >= min(before.share * _SURGED, before.share + 0.25)
    yield _Test("stopped", chance_of_fewer(*now, *before) if fell else 1, message)
    yield _Test("surged", chance_of_more(*now, *before) if rose else 1, message)


def _rose(before: _Rate, now: _Rate) -> bool:
    """Say whether a rate doubled, or what was left of the whole fell to a third."""
    doubled = now.hits > 0 and now.share >= before.share * _SURGED
    return doubled or 1 - now.share < (1 - before.share) * _STOPPED


def _overturns(rule: RuleTally, limit: float) -> Iterator[_Test]:
    before, now = _rates(rule.overturned, rule.reviewed)
    both = _Rate(before.hits + now.hits, before.cases + now.cases)
    for rate, which in {both: "", now: "" if now == both else " recent"}.items():
        if rate.cases:
            chance = chance_at_rate(*rate, limit) if rate.share > limit else 1
            message = f"reviewers chose another label for {rate}{which} cases that they saw"
            yield _Test("overturned", chance, message)


def _faults(kind: Kind, sentence: str, before: _Rate, now: _Rate) -> Iterator[_Test]:
    """Test something that should hardly ever happen. `sentence` has a place for its rate."""
    if not now.cases:
        return
    message = sentence.format(now)
    if before.cases:
        chance = chance_of_more(*now, *before) if _rose(before, now) else 1
        yield _Test(kind, chance, f"{message}, against {before} in the baseline")
    # A fault that has been there from the first day shows no change.
    limit = _FAILING_ALL_ALONG if before.cases else _FAILING_AT_FIRST
    yield _Test(kind, chance_at_rate(*now, limit) if now.share > limit else 1, message)


def _query(query: QueryTally) -> Iterator[_Test]:
    before, now = _rates(query.failed, query.ran)
    yield from _faults("failing", "it failed in {} runs", before, now)
    answered = Count([before.cases - before.hits, now.cases - now.hits])
    before, now = _rates(query.empty, answered)
    if before.cases and now.cases:
        chance = chance_of_more(*now, *before) if _rose(before, now) else 1
        yield _Test(
            "empty", chance, f"it was empty in {now} runs, against {before} in the baseline"
        )


def chance_of_fewer(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """Fisher's test: the chance of at most `hits`, if both groups have one rate."""
    total, everyone = hits + other_hits, cases + other_cases

    def term(k: int) -> float:
        return _choices(cases, k) + _choices(other_cases, total - k) - _choices(everyone, total)

    return _sum(term, range(hits, max(0, total - other_cases) - 1, -1))


def chance_of_more(hits: int, cases: int, other_hits: int, other_cases: int) -> float:
    """Fisher's test: the chance of at least `hits`, if both groups have one rate."""
    return chance_of_fewer(other_hits, other_cases, hits, cases)


def chance_at_rate(hits: int, cases: int, rate: float) -> float:
    """The binomial test: the chance of at least `hits`, at a rate above 0 and below 1."""

    def term(k: int) -> float:
        return _choices(cases, k) + k * log(rate) + (cases - k) * log(1 - rate)

    return _sum(term, range(hits, cases + 1))


def _choices(n: int, k: int) -> float:
    return lgamma(n + 1) - lgamma(k + 1) - lgamma(n - k + 1)


def _sum(log_term: Callable[[int], float], counts: range) -> float:
    total, before = 0.0, float("-inf")
    for count in counts:
        logarithm = log_term(count)
        total += (term := exp(logarithm))
        # The terms rise to one peak and then fall, so the rest cannot matter.
        if logarithm < before and term <= total * 1e-12:
            break
        before = logarithm
    return min(1.0, total)
