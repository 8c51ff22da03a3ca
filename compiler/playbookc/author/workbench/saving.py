"""The bar that says whether there is unsaved work, and saves or discards it."""

from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, button, live, pill


def save_bar(tab: Tab) -> None:
    """Show the state of the working copy, on every screen."""
    files = tab.bench.files

    def draw() -> None:
        pill(*(("Unsaved changes", "warn") if files.changes else ("All saved", "quiet")))
        box("grow")
        if files.last_step:
            button("Undo", files.undo, "quiet", "undo")
        if files.changes:
            button("Review and save", lambda: tab.go("ship"))

    live(draw, files.changed, key=lambda: (bool(files.changes), files.last_step))
