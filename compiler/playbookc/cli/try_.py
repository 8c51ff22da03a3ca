"""`playbookc try`"""

from pathlib import Path
from typing import Any

import click

from playbookc.cli import options, rule_search
from playbookc.project.services import Flags
from playbookc.reports.terminal.rule_search import render_try


# A condition may start with a minus.
@click.command("try", context_settings={"ignore_unknown_options": True})
@click.argument("playbook", type=options.PATH)
@click.argument("condition")
@rule_search.label_option
@click.option("--per-case", is_flag=True, help="Run the queries as written, a case at a time.")
@rule_search.common
def command(
    playbook: Path, condition: str, flags: Flags, cases: str | None, report: Path | None,
    output: str, **asked: Any,
) -> None:  # fmt: skip
    """Show what a condition would have matched, without editing a file."""
    from playbookc.actions.trial import try_condition

    with rule_search.opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = try_condition(services, draft, condition, cases, listener=terminal, **asked)
    rule_search.finish("try", summary, output, render_try, report)
    if summary["refused"]:
        raise SystemExit(1)
