"""The report of `health`, for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from playbookc.reports.tables import health as tables
from playbookc.reports.terminal.layout import paragraphs, table_lines


def render_health(health: Mapping[str, Any]) -> str:
    """Return each playbook's figures, then the candidates in shadow, and the alarms last."""
    blocks = [block for each in health["playbooks"] for block in _playbook(each, health)]
    alarms = [
        f"{each['kind']}: {each['playbook']}"
        + "".join(f", {part} {each[part]}" for part in ("rule", "query") if each[part])
        + f": {each['message']}"
        for each in health["alarms"]
    ]
    shadows = map(_shadow, health["shadow"])
    return paragraphs(
        [tables.periods(health)], *blocks, *shadows, [*alarms, tables.verdict(health)]
    )


def _playbook(whole: Mapping[str, Any], health: Mapping[str, Any]) -> Iterator[list[str]]:
    name = whole["playbook"]
    yield [f"{name} {', '.join(whole['versions'])}: {tables.traffic(whole)}"]
    lines = table_lines(tables.rules(health, name))
    if (of_tags := tables.tags(health, name)).rows:
        lines += ["", *table_lines(of_tags)]
    if any(
        each["too_rare"] for each in health["rules"] + health["tags"] if each["playbook"] == name
    ):
        lines.append(f"  * {tables.TOO_RARE}")
    yield lines
    if any(whole["trend"]):
        yield table_lines(tables.trends(health, whole))
    yield table_lines(tables.queries(health, name))


def _shadow(candidate: Mapping[str, Any]) -> Iterator[str]:
    yield (
        "In shadow, {playbook} {version}: {agreed:,} agreed, {disagreed:,} disagreed, "
        "{failed:,} failed, {skipped:,} skipped".format_map(candidate)
    )
    for each in candidate["disagreements"]:
        live, changed = tables.side(each["live"]), tables.side(each["candidate"])
        yield f"  {each['cases']:>6,}  {live} -> {changed}"
        if each["sessions"]:
            yield f"          such as {', '.join(each['sessions'])}"
    for each in candidate["causes"]:
        yield f"  {each['cases']:>6,}  {each['kind']}: {each['cause']}"
