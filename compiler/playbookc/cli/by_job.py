"""A group of commands whose help lists them by job."""

from collections.abc import Mapping, Sequence
from typing import Any

import click

_UNCUT = 200  # characters of a summary; a narrow terminal wraps it


class ByJob(click.Group):
    """`jobs` has every command's name, under the heading of its job."""

    def __init__(self, *args: Any, jobs: Mapping[str, Sequence[str]], **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.jobs = jobs

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [name for names in self.jobs.values() for name in names]

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.list_commands(ctx)))
        for job, names in self.jobs.items():
            rows = [
                (name.ljust(width), command.get_short_help_str(_UNCUT))
                for name in names
                if (command := self.get_command(ctx, name))
            ]
            with formatter.section(job):
                formatter.write_dl(rows)
