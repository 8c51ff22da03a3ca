"""The options and the steps that `try`, `tune` and `learn` share."""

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

if TYPE_CHECKING:
    from playbookc.actions.drafts import Draft

label_option = click.option(
    "--label",
    metavar="LABEL",
    help="The rule's outcome; of two labels, the one that is not the default.",
)


def common(command: Callable[..., None]) -> Any:
    """Add the options that say where the cases are, and how to report."""
    added = [options.shared(), options.cases_option, options.now_option, options.report_option]
    return reduce(lambda inner, add: add(inner), [options.format_option(), *added[::-1]], command)


def searching(command: Callable[..., None]) -> Any:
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
def opened(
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


def finish(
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
