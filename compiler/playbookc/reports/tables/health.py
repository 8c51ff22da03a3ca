"""The tables of `health`."""

from collections.abc import Mapping
from typing import Any

from playbookc.reports.figures import percent
from playbookc.reports.tables import Cell, Row, Table, Tone

TOO_RARE = "too rare for a stop to be noticed; try a longer --recent and --baseline"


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
                _rate(x["hits"], x["cases"]),
                _rate(x["baseline_hits"], x["baseline_cases"]),
                f"{x['overturned']:,} of {x['reviewed']:,}" if x["reviewed"] else "-",
                x["shadow_matches"],
                *([_rate(x["assumed"], x["cases"])] if has_assumed else []),
            ]
        )
    head = ["rule", "status", "recent hits", "baseline", "overturned", "shadow matches"]
    if has_assumed:
        head.append("assumed")
    return Table(f"Rules of {playbook}", head, rows, words=2)


def tags(health: Mapping[str, Any], playbook: str) -> Table:
    """Return how often each of a playbook's tags held, lately and before."""
    rows: list[Row] = [
        [
            Cell(
                f"{x['tag']} *" if x["too_rare"] else x["tag"],
                "code",
                flags=_alarms(health, x | {"rule": x["tag"]}, "rule"),
            ),
            _rate(x["hits"], x["cases"]),
            _rate(x["baseline_hits"], x["baseline_cases"]),
            _rate(x["assumed"], x["cases"]),
        ]
        for x in health["tags"]
        if x["playbook"] == playbook
    ]
    return Table(f"Tags of {playbook}", ["tag", "recent hits", "baseline", "assumed"], rows)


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
    head = ["query", "recent runs", "failed", "baseline", "empty", "baseline"]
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


def _standing(rule: Mapping[str, Any]) -> str:
    if rule["expires"] and rule["status"] in ("live", "expired"):
        return f"{'until' if rule['status'] == 'live' else 'expired'} {rule['expires']}"
    return str(rule["status"])
