"""`playbookc check`"""

from pathlib import Path

import click

from playbookc.actions.check import check_paths
from playbookc.cli.options import PATH, format_option, transpile_option
from playbookc.cli.output import show_diagnostics, show_json, warn
from playbookc.project.editing import apply_safe_fixes
from playbookc.reports.figures import counted
from playbookc.reports.terminal.diagnostics import tally

# An expression shows one syntax error at a time, so fixing goes in passes.
_MOST_PASSES = 100


@click.command("check")
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=PATH)
@click.option("--strict", is_flag=True, help="Fail on warnings too.")
@click.option("--fix", is_flag=True, help="Apply the fixes that cannot change what you meant.")
@click.option("--db", "database", metavar="FOLDER|URL", help="Have it describe each query too.")
@transpile_option
@format_option("github", "sarif")
def command(
    paths: tuple[Path, ...],
    strict: bool,
    fix: bool,
    database: str | None,
    transpile: bool,
    output: str,
) -> None:
    """Report the mistakes in playbooks, their queries and their tests."""
    targets, fixed = list(paths) or [Path()], 0
    flags = None
    if database is not None:
        from playbookc.project.services import Flags

        flags = Flags(database, transpile)
    diagnostics, playbooks = check_paths(targets, flags, warn)
    for _ in range(_MOST_PASSES if fix else 0):
        if not (applied := apply_safe_fixes(diagnostics)):
            break
        fixed += applied
        diagnostics, playbooks = check_paths(targets, flags)
    if flags is not None:
        from playbookc.actions.drift import role_warnings

        for warning in role_warnings(targets, flags):
            warn(warning)
    if output == "json":
        show_json({"diagnostics": [diagnostic.to_dict() for diagnostic in diagnostics]})
    elif output == "text":
        show_diagnostics(diagnostics)
        checked = (
            f" {counted(playbooks, 'playbook')}"
            if playbooks
            else " only queries or tests, and no playbook"
        )
        mended = f", after {counted(fixed, 'fix', 'fixes')}" if fixed else ""
        click.echo(f"Checked{checked}: {tally(diagnostics)}{mended}")
    else:
        from playbookc.reports.terminal.annotations import github_annotation, sarif_log

        if output == "sarif":
            show_json(sarif_log(diagnostics))
        if output == "github":
            for diagnostic in diagnostics:
                click.echo(github_annotation(diagnostic))
    failing = ("error", "warning") if strict else ("error",)
    if any(diagnostic.severity in failing for diagnostic in diagnostics):
        raise SystemExit(1)
