"""`playbookc diff`"""

from pathlib import Path

import click

from playbook_compiler import CompileError
from playbookc.actions.diff import compare_playbooks
from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_diagnostics, show_json, warn
from playbookc.project.revisions import load_version
from playbookc.reports.terminal.differences import render_differences


@click.command("diff")
@click.argument("old", type=PATH)
@click.argument("new", type=PATH)
@format_option("markdown")
def command(old: Path, new: Path, output: str) -> None:
    """Show which labels an edit can change, or prove that none can.

    Either version may be git:REVISION, for the other playbook as it was then.
    """
    try:
        plans = load_version(old, new, warn).plan, load_version(new, old, warn).plan
    except CompileError as error:
        show_diagnostics(error.diagnostics, err=True)
        raise SystemExit(2) from None  # here, 1 would mean that they differ
    report = compare_playbooks(*plans)
    if output == "json":
        show_json(report)
    else:
        click.echo(render_differences(report, markdown=output == "markdown"))
    if report["equivalent"] is not True:
        raise SystemExit(1)
