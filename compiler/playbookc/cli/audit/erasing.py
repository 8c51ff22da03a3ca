"""`playbookc audit erase` and `prune`."""

import getpass
from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

import click

from playbook_runtime import InputError
from playbook_runtime.errors import visible
from playbookc.cli import options
from playbookc.cli.audit.options import open_store, subcommand
from playbookc.cli.output import Terminal, show_summary
from playbookc.inputs.periods import read_cut_off
from playbookc.operate.trail.erasure import Eraser, Erasure
from playbookc.operate.trail.outcomes import checked_name
from playbookc.reports.figures import counted

_MOST_SHOWN = 20
_by_option = click.option("--by", metavar="NAME", help="Who is erasing; else your login name.")
_dry_run_option = click.option("--dry-run", is_flag=True, help="Only say what would be erased.")


@subcommand("erase")
@click.argument("session", required=False)
@click.option("--containing", metavar="TEXT", help="Every session with this value or word.")
@click.option("--reason", metavar="TEXT", required=True, help="Why. It stays in the chain.")
@_by_option
@_dry_run_option
def erase(session: str | None, containing: str | None, reason: str, **shared: Any) -> None:
    """Remove the content of sessions, and of their outcomes, for good."""
    options.refuse_both(("SESSION", session is not None), ("--containing", containing is not None))
    if session is not None:
        _run(lambda eraser: eraser.session(session), reason, **shared)
    elif containing is not None:
        _run(lambda eraser: eraser.containing(containing), reason, **shared)
    else:
        raise click.UsageError("give SESSION or --containing")


@subcommand("prune")
@click.option(
    "--before", metavar="TIME", required=True, callback=options.reading_with(read_cut_off),
    help="A run's clock, or so long ago, like 90d.",
)  # fmt: skip
@click.option("--include-pending", is_flag=True, help="Also erase cases that await review.")
@click.option("--reason", metavar="TEXT", help="Why. It stays in the chain.")
@_by_option
@_dry_run_option
def prune(before: datetime, include_pending: bool, reason: str | None, **shared: Any) -> None:
    """Erase the sessions from before a time. Those that await review are kept."""
    reason = f"retention: before {before.isoformat()}" if reason is None else reason
    work = partial(Eraser.before, moment=before, include_pending=include_pending)
    _run(work, reason, **shared)


def _run(
    work: Callable[[Eraser], Erasure],
    reason: str,
    by: str | None,
    dry_run: bool,
    location: str | None,
    output: str,
) -> None:
    if not reason.strip():
        raise click.UsageError("--reason should not be empty")
    try:
        by = checked_name(getpass.getuser() if by is None else by)
    except (KeyError, OSError, InputError):  # a container's user may have no name
        raise click.UsageError("say who is erasing: give --by a name") from None
    store = open_store(location, changing=not dry_run)
    with Terminal() as terminal:
        done = work(Eraser(store, by, reason.strip(), dry_run, terminal.step))
    show_summary(done, output, _render)


def _render(done: Erasure) -> str:
    if "before" in done:
        lines = [f"The cut-off is {done['before']}"]
    else:
        lines = [
            visible(f"{each['sequence']:>6}  {each['session_id'] or '(its id holds the text)'}")
            for each in done["sessions"][:_MOST_SHOWN]
        ]
    if done["redacted"]:
        loses = "would lose" if done["dry_run"] else "lost"
        lines.append(f"{counted(done['redacted'], 'other session')} {loses} only rows of a history")
    verb = "would be erased; nothing was changed" if done["dry_run"] else "erased"
    lines.append(f"{counted(done['erased'], 'session')} {verb}")
    advice = "; let it catch up first" if done["dry_run"] else ""
    among = [
        (done["pending"], "pending"),
        (
            done["answered"],
            f"with answers, which a feed's reader that is behind never gets{advice}",
        ),
        (done["only_in_evidence"], "with the text only in evidence, so perhaps about someone else"),
    ]
    return "\n".join(lines + [f"  {count:,} {what}" for count, what in among if count])


COMMANDS = (erase, prune)
