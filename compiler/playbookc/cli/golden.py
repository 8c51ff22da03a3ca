"""`playbookc golden`"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path

import click

from playbook_runtime.errors import visible
from playbookc.actions.golden import build_golden, save_golden
from playbookc.cli import options
from playbookc.cli.output import Terminal, show_error, show_json, warn
from playbookc.measure.evaluation.loading import BadRowsError
from playbookc.project.services import Flags, Services
from playbookc.project.workspace import load_playbook

_MOST_SHOWN = 20


@contextmanager
def listing_bad_rows() -> Iterator[None]:
    """Print the rows behind a BadRowsError, ahead of the error itself."""
    try:
        yield
    except BadRowsError as error:
        for problem in error.problems[:_MOST_SHOWN]:
            show_error(problem)
        raise


@click.command("golden")
@options.playbook_argument
@click.option(
    "--cases", metavar="FILE|SELECT",
    help="Cases with an `expected_label` column: a file, or SQL that gives them.",
)  # fmt: skip
@click.option(
    "--audit", "location", metavar="FILE|URL",
    help="Take the reviewed sessions of this audit store, with the evidence that they recorded.",
)  # fmt: skip
@options.shared(clock=True)
@click.option("--out", "-o", metavar="FILE", type=options.PATH, required=True, help="The set.")
@click.option("--check", is_flag=True, help="Write nothing, and exit 1 if the set would change.")
@click.option("--provenance", metavar="TEXT", help="Who or what gave the labels.")
@options.jobs_option
@options.now_option
@options.format_option()
def command(
    playbook: Path,
    cases: str | None,
    location: str | None,
    flags: Flags,
    out: Path,
    check: bool,
    provenance: str | None,
    jobs: int,
    now: datetime | None,
    output: str,
) -> None:
    """Freeze labelled or reviewed cases and their evidence for `eval`."""
    if cases is None and location is None:
        raise click.UsageError("say where the labels are: give --cases or --audit")
    options.refuse_both(("--cases", cases), ("--audit", location))
    options.refuse_both(("--audit", location), ("--db or --now", flags.database or now))
    options.refuse_both(("--audit", location), ("--clock", flags.clock))
    options.refuse_overwriting("--out", out, cases, playbook, flags.database, location)
    if provenance is not None and not provenance.strip():
        raise click.UsageError("--provenance should not be empty")
    if cases is None:
        from playbookc.cli.audit.options import open_store
        from playbookc.operate.trail.exporting import golden_lines

        rows = golden_lines(
            open_store(location, out), load_playbook(playbook, warn).plan, provenance, warn
        )
        count, status, detail = save_golden(rows, out, check)
    else:
        with listing_bad_rows(), Services(playbook, flags) as services, Terminal() as terminal:
            count, status, detail = build_golden(
                services, load_playbook(playbook, warn), services.cases_file(cases), out,
                check=check, provenance=provenance, jobs=jobs, now=now, listener=terminal,
            )  # fmt: skip
    if output == "json":
        show_json({"path": str(out), "cases": count, "status": status})
    else:
        click.echo(visible(f"{out} {detail}"))
    if status in ("missing", "drifted"):
        raise SystemExit(1)
