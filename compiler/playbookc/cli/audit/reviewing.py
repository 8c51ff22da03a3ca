"""`playbookc audit resolve`, `export` and `index`."""

from pathlib import Path

import click

from playbook_runtime import InputError
from playbook_runtime.errors import PlaybookError, visible
from playbookc.cli import options
from playbookc.cli.audit.options import filters, open_store, subcommand
from playbookc.cli.golden import listing_bad_rows
from playbookc.cli.output import Terminal, show_json, warn
from playbookc.operate.trail.escalations import escalated_among
from playbookc.operate.trail.exporting import export_cases
from playbookc.operate.trail.lookup import record_of
from playbookc.operate.trail.outcomes import answer_to, answers_in, checked_name, record_outcomes
from playbookc.operate.trail.plans import Plans
from playbookc.operate.trail.search import Wanted, build_index
from playbookc.project.settings import load_settings
from playbookc.reports.figures import counted

_AT_ONCE = 200  # outcomes in one transaction, so that writers do not wait long


@subcommand("resolve")
@click.argument("session", required=False)
@click.option("--label", metavar="LABEL", help="The reviewer's label for SESSION.")
@click.option(
    "--file", metavar="CSV", type=options.PATH,
    help="Many answers: `session_id` and `label`, and perhaps `by` and `note`.",
)  # fmt: skip
@click.option("--by", metavar="NAME", required=True, help="Who reviewed it.")
@click.option("--note", metavar="TEXT", default="", help="Why.")
def resolve(
    session: str | None,
    label: str | None,
    file: Path | None,
    by: str,
    note: str,
    location: str | None,
    output: str,
) -> None:
    """Record a reviewer's label. It supersedes any earlier one, and both stay."""
    options.refuse_both(("SESSION with --label", session or label), ("--file", file))
    try:
        by = checked_name(by)
        if file is not None:
            store = open_store(location, changing=True)
            files = load_settings(Path.cwd()).files
            with listing_bad_rows():
                answers, warnings = answers_in(file, store, by, note, files)
        elif session is not None and label is not None:
            store, warnings = open_store(location, changing=True), []
            answers = {session: answer_to(record_of(store, session), Plans(store), label, by, note)}
        else:
            raise click.UsageError("give SESSION and --label, or --file")
    except InputError as error:
        raise PlaybookError(f"--{error.field} {error.args[1]}") from None
    for warning in warnings:
        warn(warning)
    given, done, plans, escalated = list(answers.values()), [], Plans(store), set[int]()
    with Terminal() as terminal:
        for start in range(0, len(given), _AT_ONCE):
            terminal.step("Recording", start, len(given))
            part = given[start : start + _AT_ONCE]
            done += record_outcomes(store, part)
            escalated |= escalated_among(store, plans, [each.sequence for each in part])
    if output == "json":
        outcomes = [
            each.to_dict(id) | {"escalated": answers[id].sequence in escalated}
            for id, each in zip(answers, done, strict=True)
        ]
        show_json({"outcomes": outcomes, "warnings": warnings})
        return
    for id, (new, old, _) in zip(answers, done, strict=True):
        if old is not None:
            click.echo(visible(f"{id}: {new.label} supersedes {old.label} by {old.by}"))
        if answers[id].sequence in escalated:
            click.echo(
                visible(f"{id}: escalated, and still pending, as {new.label} asks for review")
            )
    repeats = sum(not each.is_new for each in done)
    already = f"; {repeats:,} had been recorded already" if repeats else ""
    click.echo(f"{counted(len(done) - repeats, 'outcome')} recorded{already}")


@subcommand("export")
@click.option(
    "--out", "-o", metavar="FILE", type=options.PATH, required=True, help="A .csv or .jsonl file."
)
@filters
def export(out: Path, wanted: Wanted, location: str | None, output: str) -> None:
    """Write the reviewed sessions as cases. They have `now` and `expected_label`."""
    warnings: list[str] = []
    try:
        done = export_cases(open_store(location, out), wanted, out, warnings.append)
    finally:
        for warning in warnings:
            warn(warning)
    if output == "json":
        show_json({"path": str(out), **done._asdict(), "warnings": warnings})
    else:
        click.echo(visible(f"{out} was written, with {counted(done.cases, 'case')}"))


@subcommand("index")
@click.option("--rebuild", is_flag=True, help="Make the index again from the records.")
def index(rebuild: bool, location: str | None, output: str) -> None:
    """Index the records that are not yet indexed. Writers do this too, a few at a time."""
    done = 0
    with Terminal() as terminal:
        for done, total in build_index(open_store(location, changing=True), rebuild=rebuild):
            terminal.step("Indexing", done, total)
    if output == "json":
        show_json({"indexed": done})
    else:
        click.echo(f"{counted(done, 'record')} in the index")


COMMANDS = (resolve, export, index)
