"""`playbookc learn`"""

from pathlib import Path
from typing import Any

import click

from playbookc.cli import options, rule_search
from playbookc.project.services import Flags
from playbookc.reports.terminal.rule_search import render_learn


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


@click.command("learn")
@click.argument("playbook", type=options.PATH)
@rule_search.label_option
@rule_search.searching
@click.option(
    "--max-rules", type=click.IntRange(1, 50), default=10, metavar="N", help="Rules to propose: 10."
)
@click.option(
    "--max-tests", type=click.IntRange(1, 8), default=4, metavar="N", help="Tests in a rule: 4."
)
@click.option(
    "--ignore", multiple=True, callback=_names, metavar="COLUMN,...",
    help="Columns, queries or definitions that no rule may read.",
)  # fmt: skip
@click.option(
    "--allow", multiple=True, callback=_names, metavar="COLUMN,...",
    help="Columns that were wrongly taken for an id or the label.",
)  # fmt: skip
@rule_search.common
def command(
    playbook: Path, flags: Flags, cases: str | None, report: Path | None, output: str, **asked: Any
) -> None:
    """Propose short rules for the cases that today's rules miss."""
    from playbookc.actions.learn import learn

    with rule_search.opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = learn(services, draft, cases, listener=terminal, **asked)
    rule_search.finish("learn", summary, output, render_learn, report)
    if not summary["target_met"]:
        raise SystemExit(1)
