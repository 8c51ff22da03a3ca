"""`playbookc audit`"""

import click

from playbookc.cli.audit import erasing, following, reading, reviewing, waiting
from playbookc.cli.by_job import ByJob

_JOBS = {
    "Find decisions": ("list", "show"),
    "Review them": ("queue", "resolve", "outcomes", "export"),
    "Check the trail": ("verify", "replay", "index"),
    "Remove data": ("erase", "prune"),
}


@click.group("audit", cls=ByJob, jobs=_JOBS)
def command() -> None:
    """Find, review, verify and erase stored decisions."""


for _each in (
    *reading.COMMANDS,
    *waiting.COMMANDS,
    *reviewing.COMMANDS,
    *following.COMMANDS,
    *erasing.COMMANDS,
):
    command.add_command(_each)
