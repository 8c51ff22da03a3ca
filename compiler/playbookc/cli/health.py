"""`playbookc health`"""

from datetime import UTC, datetime, timedelta
from pathlib import Path

import click

from playbook_runtime.files import write_atomically
from playbookc.cli import options
from playbookc.cli.audit.options import open_store, subcommand
from playbookc.cli.output import show_summary
from playbookc.inputs.periods import read_length
from playbookc.operate.trail.alarms import DEFAULT_OVERTURN_LIMIT
from playbookc.operate.trail.health import check_health
from playbookc.operate.trail.tallies import Periods
from playbookc.project.settings import load_settings
from playbookc.reports.terminal.health import render_health


@subcommand("health")
@click.option(
    "--now", metavar="TIME", callback=options.read_clock,
    help="When the recent period ends; else now.",
)  # fmt: skip
@click.option(
    "--recent", metavar="LENGTH", default="1d", show_default=True,
    callback=options.reading_with(read_length), help="The period to check.",
)  # fmt: skip
@click.option(
    "--baseline", metavar="LENGTH", default="7d", show_default=True,
    callback=options.reading_with(read_length), help="The period before it, to compare with.",
)  # fmt: skip
@click.option("--playbook", metavar="ID", help="Check only this playbook.")
@click.option(
    "--retired", metavar="ID", multiple=True,
    help="A playbook that is meant to get no more cases. It may be repeated.",
)  # fmt: skip
@click.option(
    "--overturn-limit", metavar="SHARE", type=options.SHARE, default=DEFAULT_OVERTURN_LIMIT,
    show_default=True, help="How often reviewers may choose another label than a rule's.",
)  # fmt: skip
@options.report_option
def command(
    now: datetime | None,
    recent: timedelta,
    baseline: timedelta,
    playbook: str | None,
    retired: tuple[str, ...],
    overturn_limit: float,
    report: Path | None,
    location: str | None,
    output: str,
) -> None:
    """Say whether each rule and query still behaves as it did. Any alarm exits 1."""
    if not overturn_limit:
        raise click.BadParameter("it should be above 0", param_hint="--overturn-limit")
    periods = Periods(now or datetime.now(UTC), recent, baseline)
    retired += tuple(load_settings(Path.cwd()).retired)
    health = check_health(open_store(location, report), periods, playbook, overturn_limit, retired)
    if report is not None:
        from playbookc.reports.pages.summaries import health_page

        write_atomically(report, health_page(health).encode())
    show_summary(health, output, render_health)
    if health["alarms"]:
        raise SystemExit(1)
