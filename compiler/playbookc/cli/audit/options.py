"""The options of the commands that work on an audit trail."""

from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any

import click

from playbook_runtime import open_audit
from playbook_runtime.adapters.databases.audit.store import SqlAudit
from playbook_runtime.errors import shorten
from playbookc.cli import options
from playbookc.operate.trail.lookup import open_to_change
from playbookc.operate.trail.search import Wanted
from playbookc.project.settings import load_settings

SEQUENCE = click.IntRange(0, 2**62)


def subcommand(name: str, *formats: str) -> Callable[[Any], click.Command]:
    """Declare a command with `--audit`, which it gets as `location`, and `--format`."""

    def declare(function: Any) -> click.Command:
        function = options.format_option(*formats)(function)
        help = "The audit store: a SQLite file or a postgresql:// URL."
        function = click.option("--audit", "location", metavar="FILE|URL", help=help)(function)
        return click.command(name)(function)

    return declare


def store_location(location: str | None, out: Path | None = None) -> str:
    """Return `--audit`, or else the setting. `out` is a file that the command will write."""
    location = load_settings(Path.cwd()).audit if location is None else location
    if location is None:
        raise click.UsageError("say where the audit trail is: give --audit")
    options.refuse_overwriting("the output", out, location.removeprefix("sqlite:///"))
    return location


def open_store(location: str | None, out: Path | None = None, changing: bool = False) -> SqlAudit:
    """Open the store until the command ends. `out` is a file that the command will write."""
    location = store_location(location, out)
    store = open_to_change(location) if changing else open_audit(location, create=False)
    return click.get_current_context().with_resource(store)


def _pairs(
    context: click.Context, parameter: click.Parameter, given: tuple[str, ...]
) -> tuple[tuple[str, str], ...]:
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"{shorten(pair)} should be KEY=VALUE")
    return tuple((pair.partition("=")[0], pair.partition("=")[2]) for pair in given)


_FILTERS = {
    "inputs": click.option(
        "--input", "-i", "inputs", metavar="KEY=VALUE", multiple=True, callback=_pairs,
        help="With this input. It may be repeated.",
    ),
    "playbook": click.option("--playbook", metavar="ID", help="Of this playbook."),
    "rule": click.option("--rule", metavar="ID", help="Decided by this rule."),
    "shadow_rule": click.option("--shadow-rule", metavar="ID", help="Matched by this shadow rule."),
    "tag": click.option("--tag", metavar="ID", help="Given this tag."),
    "assumed": click.option("--assumed", is_flag=True, help="With a rule that was assumed."),
    "assumed_rule": click.option("--assumed-rule", metavar="ID", help="With this rule assumed."),
    "label": click.option("--label", metavar="LABEL", help="Given this label by the playbook."),
    "route": click.option("--route", type=click.Choice(["auto", "review"]), help="On this route."),
    "since": options.since_option,
    "until": options.until_option,
}  # fmt: skip


def filters(command: Callable[..., None]) -> Any:
    """The options that choose sessions, which the command gets as its argument `wanted`."""

    @wraps(command)
    def gathering(**given: Any) -> None:
        command(wanted=Wanted(**{name: given.pop(name) for name in _FILTERS}), **given)

    return reduce(lambda inner, option: option(inner), reversed(_FILTERS.values()), gathering)
