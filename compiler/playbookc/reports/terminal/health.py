"""The report of `health`, for a terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

from playbookc.reports.figures import counted
from playbookc.reports.tables.health import TOO_RARE, queries, rules, side, tags
from playbookc.reports.terminal.layout import paragraphs, table_lines


def render_health(health: Mapping[str, Any]) -> str:
    """Return each playbook's figures, then the candidates in shadow, and the alarms last."""
    periods = "Recent: {recent_since} to {now}. Baseline: from {baseline_since}.".format_map(health)
    blocks = [block for each in health["playbooks"] for block in _playbook(each, health)]
    alarms = [
        f"{each['kind']}: {each['playbook']}"
        + "".join(f", {part} {each[part]}" for part in ("rule", "query") if each[part])
        + f": {each['message']}"
        for each in health["alarms"]
    ]
    last = (
        counted(len(alarms), "alarm")
        if alarms
        else "No alarms"
        if health["playbooks"]
        else "Nothing was checked"
    )
    return paragraphs([periods], *blocks, *map(_shadow, health["shadow"]), [*alarms, last])


def _playbook(whole: Mapping[str, Any], health: Mapping[str, Any]) -> Iterator[list[str]]:
    name = whole["playbook"]
    yield [
        f"{name} {', '.join(whole['versions'])}: {counted(whole['cases'], 'recent case')}, "
        f"{whole['for_review']:,} for review; {whole['baseline_cases']:,} in the baseline"
    ]
    lines = table_lines(rules(health, name))
    if (of_tags := tags(health, name)).rows:
        lines += ["", *table_lines(of_tags)]
    if any(
        each["too_rare"] for each in health["rules"] + health["tags"] if each["playbook"] == name
    ):
        lines.append(f"  * {TOO_RARE}")
    yield lines
    yield table_lines(queries(health, name))


def _shadow(candidate: Mapping[str, Any]) -> Iterator[str]:
    yield (
        "In shadow, {playbook} {version}: {agreed:,} agreed, {disagreed:,} disagreed, "
        "{failed:,} failed, {skipped:,} skipped".format_map(candidate)
    )
    for each in candidate["disagreements"]:
        yield f"  {each['cases']:>6,}  {side(each['live'])} -> {side(each['candidate'])}"
        if each["sessions"]:
            yield f"          such as {', '.join(each['sessions'])}"
    for each in candidate["causes"]:
        yield f"  {each['cases']:>6,}  {each['kind']}: {each['cause']}"
