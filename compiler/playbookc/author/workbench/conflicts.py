"""Asks which version to keep, when a file with unsaved changes has changed on disk too."""

from nicegui import ui

from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.line_diff import line_diff
from playbookc.author.workbench.widgets import box, button, complain, dialog, live, markup, say
from playbookc.author.workbench.working_copy import Conflict, WorkingCopy
from playbookc.project.revisions import combined


def what_happened(files: WorkingCopy, conflict: Conflict) -> str:
    """Say what became of the file."""
    how = "was deleted from the disk" if conflict.disk is None else "has changed on disk"
    unreadable = "" if conflict.is_text or conflict.disk is None else ", and is no longer UTF-8"
    return f"`{files.name(conflict.path)}` {how}{unreadable}."


def choose_versions(files: WorkingCopy) -> None:
    """Open a dialog that goes through the conflicts, and closes when there are no more."""
    with dialog("Which version do you want?", wide=True) as asking:
        asking.classes("versions")
        live(lambda: _first(files, asking), files.changed, key=files.conflicts)


def _first(files: WorkingCopy, asking: ui.dialog) -> None:
    if not (conflicts := files.conflicts()):
        asking.close()
        return
    conflict = conflicts[0]
    (base, mine), disk = conflict.mine, conflict.disk or ""
    both = combined(base, mine, disk) if base is not None and conflict.is_text else None

    def choose(text: str | None) -> None:
        with asking:
            try:
                files.settle(conflict, text)
            except PlaybookError as error:
                complain(str(error))

    say(f"{what_happened(files, conflict)} Nothing is written until you press Save.")
    with box("sides"):
        with box("stack tight"):
            say("Your changes", tag="h3")
            markup(line_diff(base or "", mine))
        with box("stack tight"):
            say("The changes on disk", tag="h3")
            if conflict.is_text:
                markup(line_diff(base or "", disk))
            else:
                say(
                    "The file is gone." if conflict.disk is None else "They cannot be read.", "soft"
                )
    with box("line"):
        if both is not None:
            button("Combine both", lambda: choose(both), "main")
        button("Keep mine", lambda: choose(mine))
        button("Take the disk's", lambda: choose(None))
        if both is None and conflict.is_text:
            say("These cannot be combined for you.", "soft")
