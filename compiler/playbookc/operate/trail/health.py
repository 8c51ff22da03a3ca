"""The report of `playbookc health`."""

from collections import Counter
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from typing import Any, TypedDict

from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.audit.facts import moment_of
from playbook_runtime.errors import PlaybookError
from playbookc.operate.trail.alarms import TRICKLE, Alarm, find_alarms
from playbookc.operate.trail.looking_back import look_back
from playbookc.operate.trail.lookup import unknown_names
from playbookc.operate.trail.overturns import count_overturns
from playbookc.operate.trail.past import Past
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Search, Wanted
from playbookc.operate.trail.shadow_counts import comparisons
from playbookc.operate.trail.tallies import (
    Count,
    Periods,
    PlaybookTally,
    RuleTally,
    expiry_of,
    tally,
)
from playbookc.project.versions import reused_version
from playbookc.reports.figures import counted

_SOON = timedelta(days=14)
_EXAMPLES = 5


class Health(TypedDict):
    """docs/operations.md describes each key."""

    now: str
    recent_since: str
    baseline_since: str
    steps: list[str]
    playbooks: list[dict[str, Any]]
    rules: list[dict[str, Any]]
    tags: list[dict[str, Any]]
    queries: list[dict[str, Any]]
    shadow: list[dict[str, Any]]
    alarms: list[Alarm]
    warnings: list[str]


def check_health(
    store: SqlAudit,
    periods: Periods,
    playbook: str | None,
    overturn_limit: float,
    retired: Collection[str] = (),
) -> Health:
    """Compare the recent period with the baseline. `retired` playbooks need not get cases."""
    past = Past(store)
    tallies, warnings = tally(past, periods, playbook)
    stored = {plan.id for plan in past.plans.values() if playbook in (None, plan.id)}
    look_back(past, periods, tallies, stored.difference(retired))
    warnings += count_overturns(store, past, periods, playbook, tallies)
    found = [tallies[name] for name in sorted(tallies)]
    alarms, too_rare, doubts = find_alarms(found, periods.now, overturn_limit)
    warnings += doubts
    if not found:
        for mistake in unknown_names(Plans(store), Wanted(playbook=playbook)):
            raise PlaybookError(mistake)  # or a scheduled check with a typo would pass for ever
        warnings.append(
            f"no session has a clock from {_iso(periods.start)} to {_iso(periods.now)}, so nothing "
            "was checked; give --now to look at another time"
        )
    steps = range(periods.steps - 1, -1, -1)

    def trend(count: Count) -> list[int]:
        return [count.steps[step] for step in steps]

    return {
        "now": _iso(periods.now),
        "recent_since": _iso(periods.split),
        "baseline_since": _iso(periods.start),
        "steps": [_iso(periods.now - step * periods.step) for step in steps],
        "playbooks": [
            {"playbook": whole.plan.id, "versions": list(dict.fromkeys(whole.versions.values()))}
            | _pair("cases", whole.cases)
            | _pair("for_review", whole.for_review)
            | _pair("assumed", whole.assumed)
            | {"last_case": _dated(whole.last_case), "trend": trend(whole.cases)}
            for whole in found
        ],
        "rules": [
            _rule(whole, rule, periods.now)
            | {"too_rare": (whole.plan.id, id) in too_rare}
            | {"trend": trend(rule.hits), "shadow_trend": trend(rule.shadow_matches)}
            for whole in found
            for id, rule in whole.rules.items()
            if rule.rule.label
        ],
        "tags": [
            {"playbook": whole.plan.id, "tag": id}
            | _pair("hits", tag.hits)
            | _pair("cases", tag.exposed)
            | _pair("assumed", tag.assumed)
            | {"status": whole.status(tag, periods.now), "last_hit": _dated(tag.last_hit)}
            | {"too_rare": (whole.plan.id, id) in too_rare, "trend": trend(tag.hits)}
            for whole in found
            for id, tag in whole.rules.items()
            if not tag.rule.label
        ],
        "queries": [
            {"playbook": whole.plan.id, "query": id}
            | _pair("runs", query.ran)
            | _pair("failed", query.failed)
            | _pair("empty", query.empty)
            for whole in found
            for id, query in whole.queries.items()
        ],
        "shadow": _shadow(store, periods, playbook),
        "alarms": alarms,
        "warnings": warnings + [text for whole in found for text in _cautions(whole, periods)],
    }


def _iso(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")


def _dated(clock: int | None) -> str | None:
    return None if clock is None else _iso(moment_of(clock))


def _pair(name: str, count: Count) -> dict[str, int]:
    before, now = map(round, count.periods)
    return {name: now, f"baseline_{name}": before}


def _rule(whole: PlaybookTally, counts: RuleTally, now: datetime) -> dict[str, Any]:
    rule = counts.rule
    reviewed, overturned = (round(sum(x.periods)) for x in (counts.reviewed, counts.overturned))
    return (
        {"playbook": whole.plan.id, "rule": rule.id, "label": rule.label}
        | {"status": whole.status(counts, now), "owner": rule.owner, "expires": rule.expires}
        | {"last_hit": _dated(counts.last_hit)}
        | {"last_shadow_match": _dated(counts.last_shadow_match)}
        | _pair("hits", counts.hits)
        | _pair("cases", counts.exposed)
        | _pair("shadow_matches", counts.shadow_matches)
        | _pair("assumed", counts.assumed)
        | {"reviewed": reviewed, "overturned": overturned}
        | {"overturn_rate": overturned / reviewed if reviewed else None}
    )


def _cautions(whole: PlaybookTally, periods: Periods) -> Iterator[str]:
    name = whole.plan.id
    before, now = map(round, whole.cases.periods)
    if now and not before:
        yield f"`{name}` has no case in the baseline, so no rule can be seen to stop or surge yet"
    if not now:
        yield f"`{name}` has no recent case, so its rules and queries cannot be seen to change"
    usual = round(before * ((periods.now - periods.split) / (periods.split - periods.start)))
    if 0 < now < usual * TRICKLE:
        yield (
            f"`{name}` had only {counted(now, 'recent case')}, where the baseline suggests "
            f"{usual:,}; check that its cases still reach it"
        )
    if assumed := round(whole.assumed.periods[1]):
        yield (
            f"`{name}` assumed a rule or tag in {counted(assumed, 'recent case')}; "
            "`playbookc audit list --assumed` shows which"
        )
    for version, builds in Counter(whole.versions.values()).items():
        if builds > 1:
            yield reused_version(name, version)
    if unseen := [
        f"`{id}`" for id, counts in whole.rules.items()
        if counts.has_never_hit and counts.exposed.periods[0]
        and whole.status(counts, periods.now) == "live"
    ]:  # fmt: skip
        yield (
            f"the trail holds no hit of {', '.join(unseen)} as `{name}` is now written; "
            "check with `playbookc backtest` that a hit is possible"
        )
    for counts in whole.rules.values():
        if whole.status(counts, periods.now) not in ("live", "expired"):
            continue
        rule = counts.rule
        kind, verb = ("rule", "decided") if rule.label else ("tag", "tagged")
        if before and not counts.exposed.periods[0] and (cases := round(counts.exposed.periods[1])):
            yield (
                f"the {kind} `{rule.id}` of `{name}` is new, so it cannot be seen to stop or surge "
                f"yet; it {verb} {round(counts.hits.periods[1]):,} of {counted(cases, 'case')}"
            )
        if (at := expiry_of(rule)) and at - periods.now <= _SOON:
            verb = "expired" if at <= periods.now else "expires"
            ask = f"; ask {rule.owner}" if rule.owner else ""
            yield f"the rule `{rule.id}` of `{name}` {verb} on {rule.expires}{ask}"
    live = [x.rule for x in whole.rules.values() if whole.status(x, periods.now) == "live"]
    for id, query in whole.queries.items():
        runs = round(sum(query.answered.periods))
        if not runs or runs != round(sum(query.empty.periods)):
            continue
        all_runs = f"all {runs:,} runs" if runs > 1 else "its only run"
        empty = f"the query `{id}` of `{name}` was empty in {all_runs}"
        if readers := [f"`{rule.id}`" for rule in live if id in rule.condition.reads]:
            yield (
                f"{empty}, so {', '.join(readers)} saw no row of it; check that new rows reach "
                "its table, with the keys that cases have"
            )
        elif runs >= 100:
            yield empty


def _shadow(store: SqlAudit, periods: Periods, playbook: str | None) -> list[dict[str, Any]]:
    found: dict[str, dict[str, Any]] = {}
    since, until = periods.wanted.since, periods.wanted.until
    assert since is not None and until is not None
    for each, cases, places in comparisons(store, since, until, _EXAMPLES):
        if playbook not in (None, each.playbook):
            continue
        fresh: dict[str, Any] = {"playbook": each.playbook, "version": each.version}
        fresh |= {"bundle_digest": each.bundle, "agreed": 0, "disagreed": 0, "failed": 0}
        fresh |= {"skipped": 0, "disagreements": [], "causes": []}
        candidate = found.setdefault(each.bundle, fresh)
        candidate[each.kind] += cases
        if each.live and each.candidate:
            sessions = [session.record.session_id for session in Search(store).at(places)]
            sides = {"live": each.live._asdict(), "candidate": each.candidate._asdict()}
            candidate["disagreements"].append(sides | {"cases": cases, "sessions": sessions})
        elif each.cause:
            candidate["causes"].append({"kind": each.kind, "cause": each.cause, "cases": cases})
    return sorted(found.values(), key=lambda each: (each["playbook"], each["version"]))
