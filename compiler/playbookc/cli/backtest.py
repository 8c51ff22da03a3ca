"""`playbookc backtest`"""

from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from playbook_runtime.files import write_atomically
from playbookc.cli import options
from playbookc.cli.output import Terminal, show_error, show_json, show_summary, warn
from playbookc.project.revisions import is_revision, load_version
from playbookc.project.services import Flags, Services
from playbookc.project.workspace import load_playbook
from playbookc.reports.terminal.backtest import render_markdown, render_summary


@click.command("backtest")
@options.playbook_argument
@options.shared(clock=True, period=True)
@options.cases_option
@click.option("--out", type=options.PATH, metavar="FILE", help="A CSV or Parquet file to write.")
@click.option("--explain", is_flag=True, help="Add the matching rules and their values to --out.")
@click.option(
    "--against", type=options.PATH, metavar="PLAYBOOK|git:REVISION",
    help="A version to compare with.",
)  # fmt: skip
@click.option(
    "--max-broken", type=click.IntRange(0, 10**12), metavar="N",
    help="Exit 1 if more than N cases were right before and are wrong now.",
)  # fmt: skip
@click.option(
    "--min-precision", type=options.SHARE, metavar="SHARE",
    help="Exit 1 if the rules for any label are right less often than this.",
)  # fmt: skip
@click.option("--weight", metavar="COLUMN", help="A number to add up, such as the money at stake.")
@click.option("--entity", metavar="COLUMN", help="A value to count once, such as the user.")
@options.report_option
@options.now_option
@click.option("--per-case", is_flag=True, help="Run the queries as written, a case at a time.")
@click.option(
    "--sample",
    type=click.IntRange(0, 10**9),
    default=200,
    metavar="N",
    help="Cases to check against the runtime: 200. 0 is for none.",
)
@click.option(
    "--engine",
    type=options.dialect_choice(),
    help="Say spark to query a folder with Spark.",
)
@options.format_option("markdown")
def command(
    playbook: Path,
    flags: Flags,
    cases: str | None,
    out: Path | None,
    explain: bool,
    against: Path | None,
    max_broken: int | None,
    report: Path | None,
    sample: int,
    output: str,
    **asked: Any,
) -> None:
    """Show what the rules would have done to past cases. No model is called."""
    source_of = click.get_current_context().get_parameter_source
    is_usual = source_of("sample") is ParameterSource.DEFAULT
    # Imported here, so that `playbookc --help` loads no driver.
    from playbookc.actions.backtest import backtest
    from playbookc.measure.backtest import Disagreement

    if max_broken is not None and against is None:
        raise click.UsageError("--max-broken needs --against, to say what the cases were before")
    is_found = source_of("playbook") is ParameterSource.DEFAULT
    if is_found and against is not None and against.resolve() == playbook.resolve():
        raise click.UsageError(f"{playbook} would be compared with itself; name the new version")
    if explain and out is None:
        raise click.UsageError("--explain adds columns to --out; give that too")
    services, bundle = Services(playbook, flags), load_playbook(playbook, warn)
    if not (cases := cases or services.settings.cases):
        raise click.UsageError("say which cases to decide: give --cases, or the setting `cases`")
    options.refuse_overwriting("--report", report, playbook, against, cases, out, services.database)
    old = None if against is None else load_version(against, playbook, warn)
    try:
        with services, Terminal() as terminal:
            summary = backtest(
                services, bundle, cases, against=old, out=out, explain=explain,
                sample=None if is_usual else sample, max_broken=max_broken, listener=terminal,
                **asked,
            )  # fmt: skip
    except Disagreement as error:
        show_error(str(error))
        if output == "json":
            show_json({"error": str(error), "case": error.case})
        raise SystemExit(1) from None
    if summary["against"] and against and is_revision(against):
        summary["against"]["revision"] = against.as_posix().removeprefix("git:")
    show_summary(summary, output, render_markdown if output == "markdown" else render_summary)
    if report is not None:
        from playbookc.reports.pages.summaries import backtest_page

        write_atomically(report, backtest_page(summary).encode())
    if summary["statuses"]["refused"] or not all(gate["passed"] for gate in summary["gates"]):
        raise SystemExit(1)
