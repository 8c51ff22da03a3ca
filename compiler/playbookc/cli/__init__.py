"""The `playbookc` command. A subcommand's module is imported only when it is needed."""

import atexit
import gc
import io
import os
import sys
from pkgutil import resolve_name
from typing import Any

import click

from playbook_runtime.errors import PlaybookError, visible
from playbook_runtime.recursion import room_to_recurse
from playbookc.cli.by_job import ByJob

_JOBS = {
    "Start": ("init", "workbench", "introspect"),
    "Write and check rules": ("check", "explain", "fmt", "test", "diff"),
    "Measure on past cases": ("backtest", "try", "tune", "learn", "eval", "golden"),
    "Decide and ship": ("run", "build", "serve", "token"),
    "Look after what has shipped": ("audit", "health"),
    "For other tools": ("sql", "schema", "lsp"),
}
_SHARING_A_MODULE = {name: f"rule_search:{name}_command" for name in ("try", "tune", "learn")}


class _Commands(ByJob):
    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        place = _SHARING_A_MODULE.get(cmd_name, f"{cmd_name}:command")
        command: click.Command = resolve_name(f"{__name__}.{place}")
        return command

    @room_to_recurse()
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # The reader, such as `head`, has gone. Python would complain again at exit.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(141)
        except KeyboardInterrupt:
            click.echo("interrupted", err=True)
            ctx.exit(130)
        except PlaybookError as error:
            if diagnostics := getattr(error, "diagnostics", None):
                from playbookc.cli.output import show_diagnostics

                show_diagnostics(diagnostics, err=True)
                ctx.exit(1)
            problem = str(error)
        except OSError as error:
            problem = f"{error.filename or 'output'}: {error.strerror or error}"
        click.echo(f"{click.style('error', fg='red', bold=True)}: {visible(problem)}", err=True)
        raise SystemExit(2)


@click.group(cls=_Commands, jobs=_JOBS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="playbookc", prog_name="playbookc")
def cli() -> None:
    """Check, compile and run trust-and-safety playbooks.

    Exit status 0 is fine, 1 is a finding, and 2 means that the job could not be done.
    """


def main() -> None:
    """Run the command line."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(
                encoding=None if stream.isatty() else "utf-8", errors="backslashreplace"
            )
    # Start-up makes many objects that live to the end. Searching them for garbage, again and again
    # and once more at exit, took a fifth of a `check`.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    cli(prog_name="playbookc")
