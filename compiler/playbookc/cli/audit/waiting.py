"""`playbookc audit queue`"""

from collections import Counter
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any

import click

from playbookc.cli.audit.options import open_store, subcommand
from playbookc.cli.output import show_summary
from playbookc.operate.trail.inbox import Inbox
from playbookc.operate.trail.lookup import unknown_names
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Wanted
from playbookc.reports.figures import counted, wait_text
from playbookc.reports.terminal.layout import align

_COUNTS = ("waiting", "held", "escalated")
_SHOWN = itemgetter("playbook_id", "severity", "second_look", *_COUNTS, "longest_wait_seconds")


@subcommand("queue")
@click.option("--playbook", metavar="ID", help="Of this playbook.")
def queue(playbook: str | None, location: str | None, output: str) -> None:
    """Show how many cases wait for a person, and for how long."""
    store = open_store(location)
    inbox = Inbox(store, plans := Plans(store))
    inbox.catch_up()
    rows, warnings = _rows(inbox, playbook), inbox.backlog.warnings
    if not rows:
        warnings += unknown_names(plans, Wanted(playbook=playbook))
    totals = {name: sum(row[name] for row in rows) for name in _COUNTS}
    show_summary({"queue": rows, **totals, "warnings": warnings}, output, _render)


def _rows(inbox: Inbox, playbook: str | None) -> list[dict[str, Any]]:
    backlog, now = inbox.backlog, datetime.now(UTC)
    held = Counter(
        (place.playbook, place.severity, place.is_second_look) for place, _ in inbox.held()
    )
    places = filter(None, map(backlog.place_of, backlog.escalated))
    escalated = Counter((place.playbook, place.severity, place.is_second_look) for place in places)
    return [
        {
            "playbook_id": name,
            "severity": severity,
            "second_look": is_second_look,
            "waiting": cases,
            "held": held[name, severity, is_second_look],
            "escalated": escalated[name, severity, is_second_look],
            "oldest": oldest.isoformat(),
            "longest_wait_seconds": max(0, int((now - oldest).total_seconds())),
        }
        for name, severity, cases, oldest, is_second_look in backlog.shares(playbook)
    ]


def _render(summary: dict[str, Any]) -> str:
    if not summary["queue"]:
        return "No case is waiting"
    rows = [
        [name, "second look" if is_second_look else severity or "-", *counts, wait_text(seconds)]
        for name, severity, is_second_look, *counts, seconds in map(_SHOWN, summary["queue"])
    ]
    table = align([["playbook", "severity", *_COUNTS, "longest wait"], *rows], texts=2)
    total = "waiting, of which {held:,} held by a reviewer and {escalated:,} escalated"
    return "\n".join([*table, f"{counted(summary['waiting'], 'case')} {total.format(**summary)}"])


COMMANDS = (queue,)
