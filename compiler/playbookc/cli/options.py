"""Options that several subcommands share."""

import math
import os
from collections.abc import Callable
from functools import reduce, wraps
from pathlib import Path
from typing import Any, TypeVar

import click

from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.plan import Plan
from playbook_runtime.values import convert
from playbookc.inputs.periods import read_time

_Command = TypeVar("_Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path, readable=False)


class _Share(click.FloatRange):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if math.isnan(share := super().convert(value, param, ctx)):
            self.fail("it should be a number from 0 to 1", param, ctx)
        return share


SHARE = _Share(0, 1)


def _one_playbook(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path:
    from playbookc.project.workspace import one_playbook

    return one_playbook(path or Path())


# A file, or a folder that holds one playbook. The command gets the file, so that the settings
# nearest to it apply. Where no other argument follows, the working folder is the default.
named_playbook_argument = click.argument("playbook", type=PATH, callback=_one_playbook)
playbook_argument = click.argument("playbook", type=PATH, required=False, callback=_one_playbook)


def format_option(*formats: str) -> Callable[[_Command], _Command]:
    """`--format`, with text and JSON and any others."""
    choice = click.Choice(["text", "json", *formats])
    return click.option("--format", "output", type=choice, default="text", help="How to report.")


def dialect_choice() -> click.Choice[str]:
    """The dialect of any driver, those of other packages included."""
    from playbookc.engines.opening import backtest_drivers

    return click.Choice([driver.dialect for driver in backtest_drivers()])


def reading_with(read: Callable[[str], Any]) -> Callable[..., Any]:
    """Return the callback of an option whose text `read` converts, or refuses with ValueError."""

    def callback(context: click.Context, parameter: click.Parameter, value: str | None) -> Any:
        try:
            return None if value is None else read(value)
        except ValueError as error:
            raise click.BadParameter(f"it {error}") from None

    return callback


read_clock = reading_with(lambda text: convert(text, "datetime"))
now_option = click.option(
    "--now", metavar="TIME", callback=read_clock, help="The run's clock, like 2026-06-01T12:00:00Z."
)
_TIME: dict[str, Any] = {"metavar": "TIME", "callback": reading_with(read_time)}
since_option = click.option("--since", **_TIME, help="From this clock on, or so long ago, like 7d.")
until_option = click.option("--until", **_TIME, help="Before this clock.")
cases_option = click.option(
    "--cases", metavar="FILE|TABLE|SELECT", help="The cases, if not the setting `cases`."
)
transpile_option = click.option(
    "--transpile", is_flag=True, help="Translate the SQL to the database's dialect."
)
jobs_option = click.option(
    "--jobs", "-j", type=click.IntRange(1, 1024), default=1, metavar="N", help="Cases at a time."
)


def input_option(command: _Command) -> _Command:
    """`--input`, repeated or followed by several pairs. Apply it below the other arguments."""

    def join(context: click.Context, parameter: click.Parameter, more: tuple[str, ...]) -> None:
        if more and not context.params.get("pairs"):
            raise click.UsageError(f"unexpected argument {shorten(more[0])}; inputs follow --input")
        context.params["pairs"] = context.params.get("pairs", ()) + more

    help = "The inputs of the case. A list is written as JSON."
    option = click.option(
        "--input", "-i", "pairs", metavar="KEY=VALUE...", multiple=True, is_eager=True, help=help
    )
    rest = click.argument("more", nargs=-1, metavar="", callback=join, expose_value=False)
    return option(rest(command))


database_option = click.option(
    "--db", "database", metavar="FOLDER|URL",
    help="A folder of data files, a database file, or a database's URL.",
)  # fmt: skip
_SHARED = {
    "database": database_option,
    "transpile": transpile_option,
    "model": click.option(
        "--model", metavar="PROVIDER:NAME", help="openai:NAME, anthropic:NAME or command:PROGRAM."
    ),
    "base_url": click.option(
        "--base-url", metavar="URL", help="A compatible server to call instead."
    ),
    "audit": click.option(
        "--audit", metavar="FILE|URL", help="Store each decision here before giving it."
    ),
    "clock": click.option(
        "--clock", metavar="INPUT|COLUMN|PATH", help="What holds a case's time, if not `now`."
    ),
    "since": since_option,
    "until": until_option,
}  # fmt: skip


def shared(
    *, model: bool = False, audit: bool = False, clock: bool = False, period: bool = False
) -> Callable[[_Command], Any]:
    """The options of `Flags`, which the command gets as its argument `flags`."""
    names = ["database", "transpile"]
    if model:
        names += ["model", "base_url"]
    if audit:
        names.append("audit")
    if clock:
        names.append("clock")
    if period:
        names += ["since", "until"]

    def declare(command: _Command) -> Any:
        @wraps(command)
        def gathering(**given: Any) -> Any:
            from playbookc.project.services import Flags

            return command(flags=Flags(**{name: given.pop(name) for name in names}), **given)

        return reduce(lambda inner, name: _SHARED[name](inner), reversed(names), gathering)

    return declare


def refuse_both(first: tuple[str, object], second: tuple[str, object]) -> None:
    """Refuse two options, each given by its name and value, that exclude each other."""
    if first[1] and second[1]:
        raise click.UsageError(f"give {first[0]} or {second[0]}, not both")


def refuse_overwriting(option: str, output: Path | None, *others: Path | str | None) -> None:
    """Refuse an output that is also one of the command's other files, or is any playbook.

    PLAYBOOK may be left out, so an option that lacks its file takes the playbook's name for it.
    """
    from playbook_compiler.project import is_playbook

    if output is None:
        return
    is_rules = is_playbook(output) or output.name.lower().endswith(".bundle.json")
    if (is_rules and output.exists()) or any(
        other and os.path.realpath(other) == os.path.realpath(output) for other in others
    ):
        raise click.UsageError(f"{option} would overwrite {output}; give it a file of its own")


def _report(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    # Refused now, because the page is written after all the work.
    if path and (path.is_dir() or not path.resolve().parent.is_dir()):
        raise click.BadParameter(f"{path} should be a file in a folder that exists")
    return path


report_option = click.option(
    "--report", metavar="FILE", type=PATH, callback=_report, help="Also write an HTML page."
)


def parse_inputs(pairs: tuple[str, ...], plan: Plan) -> dict[str, str]:
    """Read `--input` options. A name that the playbook does not declare is a typo."""
    from playbookc.inputs.events import stray_fields
    from playbookc.inputs.recorded import input_mistakes

    inputs: dict[str, str] = {}
    for pair in pairs:
        name, equals, value = pair.partition("=")
        if not equals:
            raise PlaybookError(f"--input {shorten(pair)} should be KEY=VALUE")
        if name in inputs:
            raise PlaybookError(f"--input gives {shorten(name)} twice")
        inputs[name] = value
    for mistake in input_mistakes(inputs, plan):
        raise PlaybookError(mistake)
    for error in stray_fields(plan.inputs, inputs):
        raise error
    return inputs
