"""`playbookc test`"""

from pathlib import Path

import click

from playbook_compiler.diagnostics import in_order
from playbook_runtime.errors import visible
from playbookc.author.testing.report import text_lines, to_dict, to_junit
from playbookc.author.testing.running import Summary, run_tests
from playbookc.cli.options import PATH, format_option, transpile_option
from playbookc.cli.output import show_diagnostics, show_json, warn
from playbookc.project.workspace import tell_warnings


def _percent(context: click.Context, parameter: click.Parameter, text: str | None) -> float | None:
    if text is None:
        return None
    try:
        if 0 <= (percent := float(text.removesuffix("%"))) <= 100:
            return percent
    except ValueError:
        pass
    raise click.BadParameter("it should be a number from 0 to 100")


@click.command("test")
@click.argument("paths", metavar="[PATH...]", nargs=-1, type=PATH)
@click.option("--coverage", is_flag=True, help="List the rules that no test fires.")
@click.option(
    "--min-coverage", metavar="PERCENT", callback=_percent, help="Fail if fewer rules fire."
)
@click.option("--junit", metavar="FILE", type=PATH, help="Also write JUnit XML to this file.")
@click.option("--suggest", is_flag=True, help="First add a test for each rule that has none.")
@transpile_option
@format_option("junit")
def command(
    paths: tuple[Path, ...],
    coverage: bool,
    min_coverage: float | None,
    junit: Path | None,
    suggest: bool,
    transpile: bool,
    output: str,
) -> None:
    """Run the tests of playbooks. PATH is a folder, a tests file or a playbook."""
    if junit is not None and junit.suffix.lower() in (".yaml", ".yml"):
        raise click.UsageError("--junit takes the file to write, like `--junit report.xml`")
    summary = run_tests(paths or [Path()], min_coverage, transpile)
    if suggest and not summary.diagnostics and _suggest(summary, err=output != "text"):
        summary = run_tests(paths or [Path()], min_coverage, transpile)
    tell_warnings(in_order(summary.playbook_warnings), warn)
    if output == "json":
        show_json(to_dict(summary))
    elif output == "junit":
        click.echo(to_junit(summary), nl=False)
    else:
        show_diagnostics(summary.diagnostics)
        for line in text_lines(summary, coverage or min_coverage is not None):
            click.echo(line)
    if junit is not None:
        junit.parent.mkdir(parents=True, exist_ok=True)
        junit.write_text(to_junit(summary), encoding="utf-8")
    if not summary.passed:
        raise SystemExit(1)


def _suggest(summary: Summary, err: bool) -> bool:
    """Add tests, say what was done, and return whether any file changed."""
    from playbookc.author.testing.suggestions import suggest_tests

    done = [suggest_tests(each) for each in summary.coverage.values() if each.unfired]
    for each in done:
        lines = [f"added a test of `{rule}` to {each.path}" for rule in each.added]
        lines += [f"no test of `{rule}` was added: {why}" for rule, why in each.skipped.items()]
        click.echo("\n".join(map(visible, lines)), err=err)
    return any(each.added for each in done)
