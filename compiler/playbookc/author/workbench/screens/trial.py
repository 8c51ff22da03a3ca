"""Try a case."""

from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import title


def show(tab: Tab) -> None:
    """Draw the screen."""
    title("Try a case")
