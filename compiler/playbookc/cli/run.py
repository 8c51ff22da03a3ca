"""`playbookc run`"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import click

from playbook_runtime import Result
from playbook_runtime.errors import visible
from playbook_runtime.plan import Plan
from playbook_runtime.run.events import inputs_from_event
from playbook_runtime.values import to_exact_json
from playbookc.actions.run import Refusal, Run, RunTally
from playbookc.cli import options
from playbookc.cli.output import Terminal, show_json, warn
from playbookc.inputs.events import read_event
from playbookc.inputs.reading import read_text
from playbookc.project.services import Flags, Services
from playbookc.project.settings import is_select
from playbookc.project.workspace import load_playbook
from playbookc.reports.figures import counted
from playbookc.reports.null_misses import NullMisses
from playbookc.reports.terminal.coop import to_coop
from playbookc.reports.terminal.result import render_result


@click.command("run")
@options.named_playbook_argument
@options.input_option
@click.option("--event", metavar="FILE|-", type=options.PATH, help="One event, as JSON.")
@click.option("--cases", metavar="FILE|SELECT", help="A file of cases, or SQL that gives them.")
@click.option("--out", metavar="FILE", type=options.PATH, help="A CSV or Parquet file to write.")
@options.shared(model=True, audit=True, clock=True)
@click.option("--evidence", metavar="FILE", type=options.PATH, help="Recorded rows, as JSON.")
@click.option(
    "--reply", "reply_files", metavar="FILE", type=options.PATH, multiple=True,
    help="A recorded reply, in place of a model. Repeat it for further calls.",
)  # fmt: skip
@click.option("--always-ask", is_flag=True, help="Ask the model even when a rule bypasses it.")
@click.option("--show-prompt", is_flag=True, help="Print what would be sent, and send nothing.")
@click.option(
    "--session-id", metavar="ID", help="Name the session. A repeat gives the stored result."
)
@options.jobs_option
@options.now_option
@options.format_option("coop", "html")
def command(
    playbook: Path,
    pairs: tuple[str, ...],
    event: Path | None,
    cases: str | None,
    out: Path | None,
    flags: Flags,
    evidence: Path | None,
    reply_files: tuple[Path, ...],
    always_ask: bool,
    show_prompt: bool,
    session_id: str | None,
    jobs: int,
    now: datetime | None,
    output: str,
) -> None:
    """Decide one case, or a file of them. PLAYBOOK is a source file or a bundle."""
    options.refuse_both(("--input", pairs), ("--cases", cases))
    options.refuse_both(("--input", pairs), ("--event", event))
    options.refuse_both(("--event", event), ("--cases", cases))
    options.refuse_both(("--db", flags.database), ("--evidence", evidence))
    options.refuse_both(("--model", flags.model), ("--reply", reply_files))
    options.refuse_both(("--session-id", session_id is not None), ("--cases", cases))
    options.refuse_both(("--show-prompt", show_prompt), ("--format html", output == "html"))
    if flags.clock and cases is None:
        raise click.UsageError("--clock says where --cases have their time; for one, give --now")
    options.refuse_both(("--show-prompt", show_prompt), ("--out", out))
    services, bundle = Services(playbook, flags), load_playbook(playbook, warn)
    if out is not None:
        _check_out(out, cases, services)
        others = playbook, evidence, *reply_files, services.database, services.audit_location
        options.refuse_overwriting("--out", out, *others)
    if event is None:
        inputs: dict[str, Any] = options.parse_inputs(pairs, bundle.plan)
    else:
        inputs = inputs_from_event(bundle.plan.inputs, read_event(event))
    replies = [read_text(file) for file in reply_files] if reply_files or show_prompt else None
    tally, finished = RunTally(), False
    page: list[dict[str, Any]] = []
    with services, Terminal() as terminal:
        run = Run(
            services, bundle, evidence_file=evidence, replies=replies, always_ask=always_ask,
            store_results=not show_prompt, listener=terminal,
        )  # fmt: skip
        if session_id is not None and services.audit_location is None:
            warn("there is no audit store, so this session is not stored; give --audit")
        describe = _describer(run.plan, is_page=output == "html")
        outcomes: Iterable[tuple[Sequence[Any], Result | Refusal]]
        table = None
        if cases is None:
            outcomes = [((), run.decide(inputs, now, session_id))]
        else:
            path = services.cases_file(cases)
            outcomes = run.decide_file(
                path, now, jobs, tally, terminal, keeps_columns=out is not None
            )
            if out is not None:
                from playbookc.actions.run_file import RunFile

                table = services.enter_context(RunFile(path, run.is_stored))
        try:
            for cells, each in outcomes:
                if table is not None:
                    table.add(cells, each)
                own = _own(run.columns, cells) if cases is not None and output == "json" else {}
                if isinstance(each, Refusal):
                    where = "row" if is_select(cases or "") else f"{cases}, line"
                    click.echo(visible(f"error: {where} {each.line}: {each.error}"), err=True)
                    if output == "html":
                        page.append(each._asdict())
                    if output not in ("text", "html"):
                        show_json(each._asdict() | own, one_line=True)
                elif output == "html":
                    page.append(describe(each))
                elif show_prompt:
                    _show_prompts(each, output, cases is not None)
                elif own:
                    show_json(each.to_dict() | own, one_line=True)
                elif out is None or output != "text":
                    _show_result(each, describe, output, cases is not None, run.is_stored)
            finished = True
            if table is not None and out is not None:
                for warning in table.write(out, run.columns):
                    terminal.warn(warning)
        finally:
            # As in the other formats, what was decided before a failure is still printed.
            if output == "html" and (finished or page):
                from playbookc.reports.pages.case import case_page

                click.echo(case_page(page, is_cut_short=not finished), nl=False)
    if cases is not None and output == "text":
        _show_tally(tally)
    if tally.routes["refused"]:
        raise SystemExit(1)


def _check_out(out: Path, cases: str | None, services: Services) -> None:
    from playbookc.measure.backtest.out_file import check_output

    if cases is None:
        raise click.UsageError("--out writes a row for each of --cases; give that too")
    for database in [services.database or "", *services.settings.sources.values()]:
        check_output(out, cases, database)


def _own(names: Sequence[str], cells: Sequence[Any]) -> dict[str, Any]:
    """Return a case's own columns, under a key of their own so that no name can clash."""
    return {"case": {n: to_exact_json(cell) for n, cell in zip(names, cells, strict=False) if n}}


def _describer(plan: Plan, is_page: bool) -> Callable[[Result], dict[str, Any]]:
    """Return a function that gives a result's data, with what a page or a text adds to it."""
    misses, parts = NullMisses(plan), dict[Any, Any]()

    def describe(result: Result) -> dict[str, Any]:
        from playbookc.reports.case_context import context_of

        data = misses.added_to(result.to_dict(), result)
        return data | {"context": context_of(plan, data, result, has_words=is_page, parts=parts)}

    return describe


def _show_result(
    result: Result,
    describe: Callable[[Result], dict[str, Any]],
    output: str,
    one_of_many: bool,
    stored: bool,
) -> None:
    if output == "text":
        text = render_result(describe(result))
        if stored:
            text += f"  {click.style('session   ', dim=True)} {result.session_id}\n"
        click.echo(text, nl=one_of_many)
    else:
        data = result.to_dict()
        show_json(to_coop(data, stored) if output == "coop" else data, one_line=one_of_many)


def _show_prompts(result: Result, output: str, one_of_many: bool) -> None:
    requests = [exchange.request for exchange in result.exchanges]
    if output != "text":
        prompts = [
            {"system": system, "messages": [each._asdict() for each in messages], "schema": schema}
            for system, messages, schema, _ in requests
        ]
        show_json({"prompts": prompts}, one_line=one_of_many)
        return
    if not requests:
        rule = result.hard_rule_triggered
        why = f"the rule `{rule}` bypasses the model" if rule else "`phase_budget` allows no call"
        click.echo(f"Nothing would be sent: {visible(why)}.")
    for request in requests:
        for role, text in [("system", request.system), *request.messages]:
            click.echo(click.style(f"--- {role} ---", bold=True))
            click.echo("\n".join(map(visible, text.split("\n"))) + "\n")


def _show_tally(tally: RunTally) -> None:
    routes = tally.routes
    summary = f"{routes['auto']:,} automatic, {routes['review']:,} for review"
    refused = f", {routes['refused']:,} refused" if routes["refused"] else ""
    click.echo(f"{counted(routes.total(), 'case')}: {summary}{refused}")
    if tally.unexpected:
        click.echo(f"{counted(tally.unexpected, 'label')} did not match `expected_label`")
