"""`playbookc tune`"""

from pathlib import Path
from typing import Any

import click

from playbookc.cli import options, rule_search
from playbookc.project.services import Flags
from playbookc.reports.terminal.rule_search import render_tune


@click.command("tune")
@click.argument("playbook", type=options.PATH)
@click.argument("rule")
@rule_search.searching
@rule_search.common
def command(
    playbook: Path, rule: str, flags: Flags, cases: str | None, report: Path | None,
    output: str, **asked: Any,
) -> None:  # fmt: skip
    """Move a rule's numbers to the most recall at a precision."""
    from playbookc.actions.tune import tune

    with rule_search.opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = tune(services, draft, rule, cases, listener=terminal, **asked)
    rule_search.finish("tune", summary, output, render_tune, report)
    if not summary["target_met"]:
        raise SystemExit(1)
