"""`playbookc introspect`"""

from pathlib import Path

import click

from playbook_runtime.errors import visible
from playbookc.actions.introspect import introspect
from playbookc.cli import options
from playbookc.cli.output import show_json, warn
from playbookc.project.services import Flags, Services
from playbookc.reports.figures import counted


@click.command("introspect")
@click.argument("path", type=options.PATH, default=".")
@options.database_option
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the file would change.")
@options.format_option()
def command(path: Path, database: str | None, check: bool, output: str) -> None:
    """Write catalog/schema.sql from a database or a folder of files."""
    report = introspect(Services(path, Flags(database)), path, check=check)
    for warning in report.warnings:
        warn(warning)
    if output == "json":
        paths = {"path": str(report.path), "kept": report.kept and str(report.kept)}
        show_json(report._asdict() | paths)
    else:
        said = {
            "written": f"was written, with {counted(len(report.tables), 'table')}",
            "current": "is up to date",
            "drifted": "is out of date; run the command without --check",
        }[report.status]
        kept = f"; the old one is now {report.kept}" if report.kept else ""
        click.echo(visible(f"{report.path} {said}{kept}"))
    if report.status == "drifted":
        raise SystemExit(1)
