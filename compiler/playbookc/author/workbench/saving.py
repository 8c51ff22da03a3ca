"""The bar that says whether there is unsaved work, and saves or discards it."""

from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, button, complain, live, pill


def save_bar(tab: Tab) -> None:
    """Show the state of the working copy, on every screen."""
    files = tab.bench.files

    def save() -> None:
        try:
            files.save()
        except (PlaybookError, OSError) as error:
            complain(str(error))

    def draw() -> None:
        pill(*(("Unsaved changes", "warn") if files.changes else ("All saved", "quiet")))
        box("grow")
        if files.last_step:
            button("Undo", files.undo, "quiet", "undo")
        if files.changes:
            button("Review", lambda: tab.go("ship"))
            button("Save", save, "main")

    live(draw, files.changed, key=lambda: (bool(files.changes), files.last_step))
