"""`playbookc run`"""

from collections import Counter
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path

import click

from playbook_runtime import EvidenceStore, InputError, Runner, open_evidence
from playbook_runtime.errors import visible
from playbook_runtime.stores.opening import dialect_of
from playbookc.cases import count_cases, read_cases
from playbookc.cli import options
from playbookc.cli.output import show_json, warn, with_progress
from playbookc.recorded import load_evidence_file
from playbookc.render.diagnostics import counted
from playbookc.render.result import render_result
from playbookc.settings import load_settings
from playbookc.workspace import load_playbook


@click.command("run")
@click.argument("playbook", type=options.PATH)
@options.input_option
@click.option("--cases", metavar="FILE", type=options.PATH, help="Cases as CSV, JSONL or Parquet.")
@options.database_option
@click.option("--evidence", metavar="FILE", type=options.PATH, help="Recorded rows, as JSON.")
@options.now_option
@options.transpile_option
@options.format_option()
def command(
    playbook: Path,
    pairs: tuple[str, ...],
    cases: Path | None,
    database: str | None,
    evidence: Path | None,
    now: datetime | None,
    transpile: bool,
    output: str,
) -> None:
    """Decide one case, or a file of them. PLAYBOOK is a source file or a bundle."""
    if pairs and cases:
        raise click.UsageError("give --input or --cases, not both")
    if database and evidence:
        raise click.UsageError("give --db or --evidence, not both")
    settings, bundle = load_settings(playbook), load_playbook(playbook)
    inputs = options.parse_inputs(pairs, bundle.plan)
    with ExitStack() as stack:
        store: EvidenceStore
        if evidence is not None:
            store = load_evidence_file(evidence, bundle.plan)
        elif database := database or settings.database:
            options.require_sql(bundle.plan)
            bundle = options.for_dialect(bundle, dialect_of(database), transpile)
            store = stack.enter_context(open_evidence(database))
        else:
            raise click.UsageError("say where the evidence is: give --db or --evidence")
        runner = Runner(
            bundle, store, query_timeout=settings.query_timeout, max_rows=settings.max_rows
        )
        if cases is not None:
            _run_cases(runner, cases, now, output)
        elif output == "json":
            show_json(runner.run(inputs, now).to_dict())
        else:
            click.echo(render_result(runner.run(inputs, now).to_dict()), nl=False)


def _run_cases(runner: Runner, path: Path, now: datetime | None, output: str) -> None:
    def ignored(columns: list[str]) -> None:
        warn(f"{path}: these columns are not inputs, and are ignored: {', '.join(columns)}")

    cases = read_cases(path, runner.bundle.plan.inputs, on_ignored=ignored)
    routes: Counter[str] = Counter()
    for case in with_progress(cases, "Deciding", lambda: count_cases(path)):
        problem = case.problem
        try:
            result = None if problem else runner.run(case.inputs, case.now or now).to_dict()
        except InputError as error:
            result, problem = None, str(error)
        routes[result["route"] if result else "refused"] += 1
        if result is None:
            click.echo(visible(f"error: {path}, line {case.line}: {problem}"), err=True)
        if output == "json":
            show_json(result or {"error": problem, "line": case.line}, one_line=True)
        elif result is not None:
            click.echo(render_result(result))
    if output == "text":
        summary = f"{routes['auto']:,} automatic, {routes['review']:,} for review"
        refused = f", {routes['refused']:,} refused" if routes["refused"] else ""
        click.echo(f"{counted(routes.total(), 'case')}: {summary}{refused}")
    if routes["refused"]:
        raise SystemExit(1)
