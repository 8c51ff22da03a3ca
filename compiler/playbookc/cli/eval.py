"""`playbookc eval`"""

from pathlib import Path
from typing import Any

import click

from playbook_runtime.files import write_atomically
from playbookc.actions.evaluate import evaluate
from playbookc.cli import options
from playbookc.cli.golden import listing_bad_rows
from playbookc.cli.output import Terminal, show_summary, warn
from playbookc.project.services import Flags, Services
from playbookc.project.workspace import load_playbook
from playbookc.reports.terminal.evaluation import render_summary

_SHARE, _COUNT = options.SHARE, click.IntRange(0)


@click.command("eval")
@options.playbook_argument
@click.option(
    "--golden", metavar="FILE", type=options.PATH, required=True,
    help="Labelled cases, as JSONL or a JSON array.",
)  # fmt: skip
@options.shared(model=True)
@click.option(
    "--slice", "slices", metavar="NAME", multiple=True, help="Only this slice; repeatable."
)
@click.option("--limit", metavar="N", type=_COUNT, help="Only the first N cases. 0 runs none.")
@click.option(
    "--record", metavar="FILE", type=options.PATH, help="Save replies here, and reuse them."
)
@click.option("--firewall/--no-firewall", default=True, help="Hide knowledge that quotes the case.")
@click.option("--max-wrong-automatic", metavar="N", type=_COUNT, help="Exit 1 with more than N.")
@click.option("--min-accuracy", metavar="SHARE", type=_SHARE, help="Exit 1 below this.")
@click.option("--max-calibration-error", metavar="SHARE", type=_SHARE, help="Exit 1 above this.")
@options.report_option
@options.jobs_option
@options.now_option
@options.format_option()
def command(
    playbook: Path,
    golden: Path,
    flags: Flags,
    record: Path | None,
    max_wrong_automatic: int | None,
    min_accuracy: float | None,
    max_calibration_error: float | None,
    report: Path | None,
    output: str,
    **asked: Any,
) -> None:
    """Measure a playbook, model included, on a golden set of cases."""
    options.refuse_overwriting("--report", report, golden, playbook, record, flags.database)
    gates = {
        "max-wrong-automatic": max_wrong_automatic,
        "min-accuracy": min_accuracy,
        "max-calibration-error": max_calibration_error,
    }
    with listing_bad_rows(), Services(playbook, flags) as services, Terminal() as terminal:
        bundle = load_playbook(playbook, warn)
        summary = evaluate(
            services, bundle, golden, record=record, gates=gates, listener=terminal, **asked
        )
    show_summary(summary, output, render_summary)
    if report is not None:
        from playbookc.reports.pages.summaries import evaluation_page

        write_atomically(report, evaluation_page(summary).encode())
    if not all(gate["passed"] for gate in summary["gates"]):
        raise SystemExit(1)
