"""Decides which changes are alarms: those that are both large and too unlikely to be chance.

The tests fall into three families. Each family's allowance is shared out among its tests, so on
steady traffic at most 4 runs in 100 raise any alarm, however many rules there are. Each test is
exact and one-sided: it gives the chance of a count at least so extreme.
"""

from collections.abc import Callable, Collection, Iterable, Iterator
from datetime import datetime
from math import exp, lgamma, log
from typing import Literal, NamedTuple, TypedDict

from playbook_runtime.audit.facts import moment_of
from playbookc.operate.trail.tallies import Fall, PlaybookTally, QueryTally, Rate, RuleTally, rates
from playbookc.reports.figures import counted, minute

Kind = Literal["stopped", "surged", "overturned", "failing", "empty", "assumed"]
_Family = Literal["rates", "overturns", "queries"]

_CHANGES = ("stopped", "surged")
DEFAULT_OVERTURN_LIMIT = 0.2
_ALLOWANCE: dict[_Family, float] = {"rates": 0.02, "overturns": 0.01, "queries": 0.01}
# With much traffic, any drift from one weekday to the next is significant. These keep it quiet.
_STOPPED, _SURGED = 1 / 3, 2
TRICKLE = 1 / 10  # of an earlier rate. Only a fall below it is an alarm for as long as it lasts
_FAILING = 0.05
_DRIFT_ALLOWANCE = 0.01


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
    may_be_erasure: bool = False  # erased sessions could account for the change


class Findings(NamedTuple):
    """`too_rare` has the rules, by playbook and id, that could stop without raising an alarm."""

    alarms: list[Alarm]
    too_rare: set[tuple[str, str]]
    warnings: list[str]


def find_alarms(
    playbooks: Collection[PlaybookTally], now: datetime, overturn_limit: float
) -> Findings:
    """Test every playbook, rule and query."""
    tests: dict[_Family, list[tuple[_Test, str, str | None, str | None]]]
    tests = {family: [] for family in _ALLOWANCE}
    if_stopped = {}
    for whole in playbooks:
        name = whole.plan.id
        tests["rates"].append((_traffic(whole), name, None, None))
        for_a_person = {x.id for plan in whole.running for x in plan.labels if x.review}
        for id, rule in whole.rules.items():
            if whole.status(rule, now) == "live":
                tests["rates"] += [(test, name, id, None) for test in _hits(rule, whole.erased)]
                before, recent = rates(rule.hits, rule.exposed)
                if before.cases and recent.cases and not rule.has_never_hit:
                    if_stopped[name, id] = chance_of_fewer(0, recent.cases, *before)
            if rule.rule.on_failure != "review" or any(rule.assumed.periods):
                assumed = rates(rule.assumed, rule.exposed)
                faults = _faults("assumed", "it was assumed in {} cases", *assumed)
                tests["queries"] += [(test, name, id, None) for test in faults]
            # A rule that asks for a person expects that person to choose another label.
            is_in_use = any(rule.rule in plan.rules for plan in whole.running)
            if is_in_use and rule.rule.label not in for_a_person:
                tests["overturns"] += [
                    (t, name, id, None) for t in _overturns(rule, overturn_limit)
                ]
        for id, query in whole.queries.items():
            tests["queries"] += [(test, name, None, id) for test in _query(query, whole.erased)]
    limits = {family: _ALLOWANCE[family] / max(1, len(tests[family])) for family in tests}
    alarms: dict[tuple[Kind, str, str | None, str | None], Alarm] = {}
    doubts = {}
    for family, found in tests.items():
        for (kind, chance, message, may_be_erasure), name, rule_id, query_id in found:
            key = kind, name, rule_id, query_id
            if chance >= limits[family] or key in alarms:
                continue
            if may_be_erasure:
                subject = " of ".join(f"`{each}`" for each in (rule_id, query_id, name) if each)
                doubts[key] = f"{subject}: {message}; no alarm, as erased sessions may be why"
            else:
                alarms[key] = Alarm(
                    kind=kind, playbook=name, rule=rule_id, query=query_id, chance=chance,
                    message=message,
                )  # fmt: skip
    changed = {(name, rule_id) for kind, name, rule_id, _ in (*alarms, *doubts) if kind in _CHANGES}
    too_rare = {key for key, chance in if_stopped.items() if chance >= limits["rates"]}
    warnings = [text for key, text in doubts.items() if key not in alarms]
    warnings += _drifts(playbooks, changed)
    return Findings(list(alarms.values()), too_rare - changed, warnings)


def _when(clock: int) -> str:
    return f"{minute(moment_of(clock))} UTC"


def _traffic(whole: PlaybookTally) -> _Test:
    if whole.silence is None or whole.last_case is None:
        return _Test("stopped", 1)
    length, before, erased = whole.silence
    message = (
        f"no case has come in since {_when(whole.last_case)}; "
        f"if it was retired, give `--retired {whole.plan.id}`"
    )
    # The last case is left out, since it marks the end of the stretch and so is always there.
    chance = (1 + length) ** (1 - before)
    return _Test("stopped", chance, message, erased > before * length * _STOPPED)


def _hits(rule: RuleTally, erased: tuple[int, int]) -> Iterator[_Test]:
    verb = "decided" if rule.rule.label else "tagged"
    before, now = rates(rule.hits, rule.exposed)
    last = "" if rule.last_hit is None else f"; its last hit was at {_when(rule.last_hit)}"
    if fall := rule.fall:
        if rule.has_never_hit:
            message = (
                f"it has not hit in the {counted(fall.after.cases, 'case')} since it was "
                f"rewritten, though it once {verb} {fall.before}{last}; if it is meant to be "
                "this rare, give it a new id"
            )
        elif fall.clock == rule.last_hit:
            message = (
                f"its last hit was at {_when(fall.clock)}, {counted(fall.after.cases, 'case')} "
                f"ago; until then it {verb} {fall.before}"
            )
        else:
            message = (
                f"it has {verb} {fall.after} cases since {_when(fall.clock)}, "
                f"against {fall.before} until then{last}"
            )
        yield _lasting("stopped", fall, now, message)
    else:
        yield _Test("stopped", 1)  # it was looked for, and so has its share of the allowance
    if before.cases and now.cases:
        message = f"it {verb} {now} cases, against {before} in the baseline"
        yield _fall_test("stopped", before, now, erased, message + last)
        is_back = rule.resumed is not None and not has_surged(rule.resumed, now)
        surge = _rise_test("surged", has_surged, before, now, erased, message)
        yield _Test("surged", 1) if is_back else surge


def _fall_test(kind: Kind, before: Rate, now: Rate, erased: tuple[int, int], text: str) -> _Test:
    chance = chance_of_fewer(*now, *before) if _fell(before, now) else 1
    return _Test(
        kind, chance, text, not _fell(_lowest(before, erased[0]), _highest(now, erased[1]))
    )


def _rise_test(
    kind: Kind,
    rose: Callable[[Rate, Rate], bool],
    before: Rate,
    now: Rate,
    erased: tuple[int, int],
    text: str,
) -> _Test:
    chance = chance_of_more(*now, *before) if rose(before, now) else 1
    return _Test(kind, chance, text, not rose(_highest(before, erased[0]), _lowest(now, erased[1])))


def _lasting(kind: Kind, fall: Fall, recent: Rate, message: str) -> _Test:
    """Test a fall however long ago it was, unless the recent period shows that it is over."""
    usual, after = fall.usual, fall.after
    if after.share >= usual.share * TRICKLE or not _fell(usual, recent):
        return _Test(kind, 1)
    test = _fall_test(kind, usual, after, fall.erased, message)
    return test._replace(chance=min(1, test.chance * fall.tries))


def _lowest(rate: Rate, erased: int) -> Rate:
    return Rate(rate.hits, rate.cases + erased)


def _highest(rate: Rate, erased: int) -> Rate:
    return Rate(rate.hits + erased, rate.cases + erased)


def _drifts(
    playbooks: Iterable[PlaybookTally], changed: Collection[tuple[str, str | None]]
) -> Iterator[str]:
    """Name the rules that moved too slowly for an alarm, or so long ago that it has cleared."""
    rules = [(whole, rule) for whole in playbooks for rule in whole.rules.values()]
    limit = _DRIFT_ALLOWANCE / max(1, sum(2 * len(rule.earlier) for _, rule in rules))
    for whole, rule in rules:
        name, id = whole.plan.id, rule.rule.id
        now = rates(rule.hits, rule.exposed)[1]
        if (name, id) in changed or not now.cases:
            continue
        for clock, (then, lost) in rule.earlier.items():
            erased = lost, whole.erased[1]
            tests = (
                _fall_test("stopped", then, now, erased, "faded"),
                _rise_test("surged", has_surged, then, now, erased, "grown"),
            )
            test = min(tests, key=lambda each: each.chance)
            if test.chance < limit and not test.may_be_erasure:
                yield (
                    f"`{id}` of `{name}` has {test.message}: it hit {now} recent cases, "
                    f"against {then} in a like period up to {_when(clock)}"
                )
                break


def _fell(before: Rate, now: Rate) -> bool:
    return now.share < before.share * _STOPPED


def has_surged(before: Rate, now: Rate) -> bool:
    """Say whether a rule's rate rose enough to matter, were it not chance."""
    # A rule for nearly every case gains the few that any other rule loses, which is no surge.
    return _rose(before, now) and now.share >= min(before.share * _SURGED, before.share + 0.25)


def _rose(before: Rate, now: Rate) -> bool:
    """Say whether a rate doubled, or what was left of the whole fell to a third."""
    doubled = now.hits > 0 and now.share >= before.share * _SURGED
    return doubled or 1 - now.share < (1 - before.share) * _STOPPED


def _overturns(rule: RuleTally, limit: float) -> Iterator[_Test]:
    before, now = rates(rule.overturned, rule.reviewed)
    both = Rate(before.hits + now.hits, before.cases + now.cases)
    for rate, which in {both: "", now: "" if now == both else " recent"}.items():
        if rate.cases:
            chance = chance_at_rate(*rate, limit) if rate.share > limit else 1
            message = f"reviewers chose another label for {rate}{which} cases that they saw"
            yield _Test("overturned", chance, message)


def _faults(kind: Kind, sentence: str, before: Rate, now: Rate) -> Iterator[_Test]:
    """Test something that should hardly ever happen. `sentence` has a place for its rate."""
    if not now.cases:
        return
    message = sentence.format(now)
    if before.cases:
        chance = chance_of_more(*now, *before) if _rose(before, now) else 1
        yield _Test(kind, chance, f"{message}, against {before} in the baseline")
    # A fault that has lasted through the baseline shows no change.
    yield _Test(kind, chance_at_rate(*now, _FAILING) if now.share > _FAILING else 1, message)


def _query(query: QueryTally, erased: tuple[int, int]) -> Iterator[_Test]:
    yield from _faults("failing", "it failed in {} runs", *rates(query.failed, query.ran))
    before, now = rates(query.empty, query.answered)
    if before.cases and now.cases:
        message = f"it was empty in {now} runs, against {before} in the baseline"
        yield _rise_test("empty", _rose, before, now, erased, message)
    if fall := query.fall:
        message = (
            f"it found rows in {fall.after} runs of both periods, against {fall.before} "
            f"up to {_when(fall.clock)}"
        )
        yield _lasting("empty", fall, rates(query.found, query.answered)[1], message)
    else:
        yield _Test("empty", 1)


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
