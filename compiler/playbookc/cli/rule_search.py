"""`playbookc try`, `tune` and `learn`"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from playbook_runtime.files import write_atomically
from playbookc.cli import options
from playbookc.cli.output import Terminal, show_summary, warn
from playbookc.project.services import Flags, Services
from playbookc.reports.terminal.rule_search import render_learn, render_try, render_tune

if TYPE_CHECKING:
    from playbookc.actions.drafts import Draft

_label_option = click.option(
    "--label",
    metavar="LABEL",
    help="The rule's outcome; of two labels, the one that is not the default.",
)


def _common(command: Callable[..., None]) -> Any:
    """Add the options that say where the cases are, and how to report."""
    added = [
        options.shared(clock=True, period=True),
        options.cases_option,
        options.now_option,
        options.report_option,
    ]
    return reduce(lambda inner, add: add(inner), [options.format_option(), *added[::-1]], command)


def _searching(command: Callable[..., None]) -> Any:
    """Add the options of a search."""
    added = [
        click.option(
            "--precision", "target", type=options.SHARE, default=0.95, metavar="SHARE",
            help="How often the hits must be right, on unseen cases: 0.95.",
        ),
        click.option(
            "--entity", metavar="COLUMN", help="A value, such as the user, to keep to one side."
        ),
        click.option(
            "--max-cases", "most_cases", type=click.IntRange(200, 10**7), metavar="N",
            help="Search a sample of this size, if there are more cases.",
        ),
        click.option("--write", is_flag=True, help="Change the playbook, if the target is met."),
    ]  # fmt: skip
    return reduce(lambda inner, add: add(inner), added[::-1], command)


@contextmanager
def _opened(
    playbook: Path, flags: Flags, cases: str | None, report: Path | None
) -> Iterator[tuple[Services, "Draft", str, Terminal]]:
    """Compile the playbook, and find its cases."""
    from playbookc.actions.drafts import open_draft
    from playbookc.project.workspace import tell_warnings

    services, draft = Services(playbook, flags), open_draft(playbook)
    tell_warnings(draft.diagnostics, warn)
    if not (cases := cases or services.settings.cases):
        raise click.UsageError("say which cases to use: give --cases, or the setting `cases`")
    options.refuse_overwriting("--report", report, draft.path, cases, services.database)
    with services, Terminal() as terminal:
        yield services, draft, cases, terminal


def _finish(
    name: str,
    summary: Mapping[str, Any],
    output: str,
    render: Callable[[Any], str],
    report: Path | None,
) -> None:
    """Print the summary, and write its page."""
    show_summary(summary, output, render)
    if report is not None:
        from playbookc.reports.pages.summaries import rule_search_page

        write_atomically(report, rule_search_page(name, summary).encode())


# A condition may start with a minus.
@click.command("try", context_settings={"ignore_unknown_options": True})
@options.named_playbook_argument
@click.argument("condition")
@_label_option
@click.option("--per-case", is_flag=True, help="Run the queries as written, a case at a time.")
@_common
def try_command(
    playbook: Path, condition: str, flags: Flags, cases: str | None, report: Path | None,
    output: str, **asked: Any,
) -> None:  # fmt: skip
    """Show what a condition would have matched. No file is edited."""
    from playbookc.actions.trial import try_condition

    with _opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = try_condition(services, draft, condition, cases, listener=terminal, **asked)
    _finish("try", summary, output, render_try, report)
    if summary["refused"]:
        raise SystemExit(1)


@click.command("tune")
@options.named_playbook_argument
@click.argument("rule")
@_searching
@_common
def tune_command(
    playbook: Path, rule: str, flags: Flags, cases: str | None, report: Path | None,
    output: str, **asked: Any,
) -> None:  # fmt: skip
    """Move a rule's numbers to catch the most, at a given precision."""
    from playbookc.actions.tune import tune

    with _opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = tune(services, draft, rule, cases, listener=terminal, **asked)
    _finish("tune", summary, output, render_tune, report)
    if not summary["target_met"]:
        raise SystemExit(1)


def _names(context: click.Context, option: click.Parameter, given: tuple[str, ...]) -> list[str]:
    return [name.strip() for each in given for name in each.split(",") if name.strip()]


@click.command("learn")
@options.playbook_argument
@_label_option
@_searching
@click.option(
    "--max-rules", type=click.IntRange(1, 50), default=10, metavar="N", help="Rules to propose: 10."
)
@click.option(
    "--max-tests", type=click.IntRange(1, 8), default=4, metavar="N", help="Tests in a rule: 4."
)
@click.option(
    "--ignore", multiple=True, callback=_names, metavar="COLUMN,...",
    help="Columns, queries or definitions that no rule may read.",
)  # fmt: skip
@click.option(
    "--allow", multiple=True, callback=_names, metavar="COLUMN,...",
    help="Columns that were wrongly taken for an id or the label.",
)  # fmt: skip
@_common
def learn_command(
    playbook: Path, flags: Flags, cases: str | None, report: Path | None, output: str, **asked: Any
) -> None:
    """Propose short rules for the cases that today's rules miss."""
    from playbookc.actions.learn import learn

    with _opened(playbook, flags, cases, report) as (services, draft, cases, terminal):
        summary = learn(services, draft, cases, listener=terminal, **asked)
    _finish("learn", summary, output, render_learn, report)
    if not summary["target_met"]:
        raise SystemExit(1)
