"""`playbookc check`"""

from pathlib import Path

import click

from playbookc.cli.options import PATH, format_option
from playbookc.cli.output import show_diagnostics, show_json
from playbookc.render.diagnostics import counted, tally
from playbookc.workspace import check_paths


@click.command("check")
@click.argument("paths", metavar="PATH...", nargs=-1, type=PATH)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@format_option()
def command(paths: tuple[Path, ...], strict: bool, output: str) -> None:
    """Report the mistakes in playbooks and their queries."""
    diagnostics, playbooks = check_paths(list(paths) or [Path()])
    if output == "json":
        show_json({"diagnostics": [diagnostic.to_dict() for diagnostic in diagnostics]})
    else:
        show_diagnostics(diagnostics)
        checked = counted(playbooks, "playbook") if playbooks else "the catalog"
        click.echo(f"Checked {checked}: {tally(diagnostics)}")
    failing = ("error", "warning") if strict else ("error",)
    if any(diagnostic.severity in failing for diagnostic in diagnostics):
        raise SystemExit(1)
