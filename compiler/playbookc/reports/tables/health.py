"""The tables of `health`."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from math import ceil
from typing import Any

from playbookc.reports.figures import counted, minute, percent
from playbookc.reports.tables import Cell, Row, Table, Tone

TOO_RARE = "too rare for a stop to be noticed soon; try a longer --recent and --baseline"
_MOST_COLUMNS = 8


def verdict(health: Mapping[str, Any]) -> str:
    """Sum up a report. "No alarms" is said only where there were recent cases to check."""
    if health["alarms"]:
        return counted(len(health["alarms"]), "alarm")
    return "No alarms" if any(x["cases"] for x in health["playbooks"]) else "Nothing was checked"


def when(time: str | None) -> str:
    """Write a time of the report to the minute."""
    return minute(datetime.fromisoformat(time)) if time else "none stored"


def periods(health: Mapping[str, Any]) -> str:
    """Say what the two periods are."""
    since, now, start = (when(health[key]) for key in ("recent_since", "now", "baseline_since"))
    return f"Recent: {since} to {now}. Baseline: from {start}. Times are in UTC."


def traffic(whole: Mapping[str, Any]) -> str:
    """Say how many cases a playbook had, and when the last was."""
    return (
        f"{counted(whole['cases'], 'recent case')}, {whole['for_review']:,} for review; "
        f"{whole['baseline_cases']:,} in the baseline; the last at {when(whole['last_case'])}"
    )


def step_starts(health: Mapping[str, Any]) -> list[str]:
    """Return the time at which each step of a trend starts."""
    return [health["baseline_since"], *health["steps"][:-1]]


def step_names(health: Mapping[str, Any]) -> list[str]:
    """Name each step by the day on which it starts, and by the time too if steps are shorter."""
    starts = list(map(datetime.fromisoformat, step_starts(health)))
    is_short = datetime.fromisoformat(health["now"]) - starts[-1] < timedelta(days=1)
    return [f"{at.day} {at:%b}" + (f" {at:%H:%M}" if is_short else "") for at in starts]


def trends(health: Mapping[str, Any], whole: Mapping[str, Any]) -> Table:
    """Return the cases and hits of each step. Steps are joined, so as to fit a terminal."""
    steps = len(health["steps"])
    width = ceil(steps / _MOST_COLUMNS)
    parts = [slice(max(0, end - width), end) for end in range(steps, 0, -width)][::-1]
    lines = {"(all cases)": whole["trend"]}
    for x in health["rules"] + health["tags"]:
        if x["playbook"] == whole["playbook"] and x["status"] == "shadow":
            lines[f"{x['rule']} (shadow)"] = x["shadow_trend"]
        elif x["playbook"] == whole["playbook"]:
            lines[x.get("rule") or x["tag"]] = x["trend"]
    rows: list[Row] = [[name, *(sum(line[x]) for x in parts)] for name, line in lines.items()]
    names, start = step_names(health), when(step_starts(health)[-1])[-5:]
    corner = "hits from" if ":" in names[0] else f"hits from {start} on"
    return Table("Trends", [corner, *(names[x.start] for x in parts)], rows)


def rules(health: Mapping[str, Any], playbook: str) -> Table:
    """Return how often each of a playbook's rules matched, lately and before."""
    own = [x for x in health["rules"] if x["playbook"] == playbook]
    has_assumed = any(x["assumed"] or x["baseline_assumed"] for x in own)
    rows: list[Row] = []
    for x in own:
        name = f"{x['rule']} *" if x["too_rare"] else x["rule"]
        note = ", ".join(filter(None, [x["label"], x["owner"]]))
        rows.append(
            [
                Cell(name, "code", note=note, flags=_alarms(health, x, "rule")),
                _standing(x),
                _last_hit(x),
                _rate(x["hits"], x["cases"]),
                _rate(x["baseline_hits"], x["baseline_cases"]),
                f"{x['overturned']:,} of {x['reviewed']:,}" if x["reviewed"] else "-",
                x["shadow_matches"],
                *([_rate(x["assumed"], x["cases"])] if has_assumed else []),
            ]
        )
    head = ["rule", "status", "last hit", "recent hits", "baseline", "overturned", "shadow matches"]
    if has_assumed:
        head.append("assumed")
    return Table(f"Rules of {playbook}", head, rows, words=3)


def tags(health: Mapping[str, Any], playbook: str) -> Table:
    """Return how often each of a playbook's tags held, lately and before."""
    rows: list[Row] = [
        [
            Cell(
                f"{x['tag']} *" if x["too_rare"] else x["tag"],
                "code",
                flags=_alarms(health, x | {"rule": x["tag"]}, "rule"),
            ),
            x["status"],
            when(x["last_hit"]),
            _rate(x["hits"], x["cases"]),
            _rate(x["baseline_hits"], x["baseline_cases"]),
            _rate(x["assumed"], x["cases"]),
        ]
        for x in health["tags"]
        if x["playbook"] == playbook
    ]
    head = ["tag", "status", "last hit", "recent hits", "baseline", "assumed"]
    return Table(f"Tags of {playbook}", head, rows, words=3)


def queries(health: Mapping[str, Any], playbook: str) -> Table:
    """Return how often each of a playbook's queries failed or was empty, lately and before."""
    rows: list[Row] = [
        [
            Cell(x["query"], "code", flags=_alarms(health, x, "query")),
            x["runs"],
            _rate(x["failed"], x["runs"]),
            _rate(x["baseline_failed"], x["baseline_runs"]),
            _rate(x["empty"], x["runs"]),
            _rate(x["baseline_empty"], x["baseline_runs"]),
        ]
        for x in health["queries"]
        if x["playbook"] == playbook
    ]
    head = ["query", "recent runs", "failed", "baseline failed", "empty", "baseline empty"]
    return Table(f"Queries of {playbook}", head, rows)


def side(it: Mapping[str, Any]) -> str:
    """Say what one version made of a case."""
    if it["label"] is None:
        return "left to a model"
    actions = f" [{', '.join(it['actions'])}]" if it["actions"] else ""
    tags = f", tagged {', '.join(it['tags'])}" if it["tags"] else ""
    rule = f" by {it['rule']}" if it["rule"] else ""
    return f"{it['label']}{rule}{actions}{tags}{', for review' if it['route'] == 'review' else ''}"


def _alarms(health: Mapping[str, Any], it: Mapping[str, Any], key: str) -> list[tuple[Tone, str]]:
    own = [x for x in health["alarms"] if (x["playbook"], x[key]) == (it["playbook"], it[key])]
    return [("bad", alarm["kind"]) for alarm in own]


def _rate(hits: int, cases: int) -> str:
    return f"{hits:,} ({percent(min(1, hits / cases))})" if cases else "-"


def _last_hit(rule: Mapping[str, Any]) -> str:
    if rule["status"] != "live" and (rule["last_shadow_match"] or "") > (rule["last_hit"] or ""):
        return f"{when(rule['last_shadow_match'])} in shadow"
    return when(rule["last_hit"])


def _standing(rule: Mapping[str, Any]) -> str:
    if rule["expires"] and rule["status"] in ("live", "expired"):
        return f"{'until' if rule['status'] == 'live' else 'expired'} {rule['expires']}"
    return str(rule["status"])
