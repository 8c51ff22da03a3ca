"""Begins a project from a file of data."""

from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.widgets import title


def show(bench: Bench) -> None:
    """Draw the screen of a folder that has no playbook."""
    title("Begin from your data")
