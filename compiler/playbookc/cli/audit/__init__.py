"""`playbookc audit`"""

import click

from playbookc.cli.audit import erasing, following, reading, reviewing, waiting


@click.group("audit")
def command() -> None:
    """Find, verify, review and erase what is in an audit trail."""


for _each in (
    *reading.COMMANDS,
    *waiting.COMMANDS,
    *reviewing.COMMANDS,
    *following.COMMANDS,
    *erasing.COMMANDS,
):
    command.add_command(_each)
