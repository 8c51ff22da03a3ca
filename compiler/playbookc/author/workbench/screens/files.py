"""Files: the project as text, for all that has no form of its own, and for mending."""

import os
from contextlib import suppress
from pathlib import Path

from nicegui import ui

from playbook_compiler.project import PLAYBOOK_ENDINGS, SETTINGS_FILE, SHARED_ENDINGS
from playbook_compiler.source import MAX_FILE_BYTES
from playbook_runtime.errors import PlaybookError
from playbookc.author.testing.discovery import TESTS_ENDINGS
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.code_editor import CodeEditor
from playbookc.author.workbench.palette import open_palette
from playbookc.author.workbench.passages import WholeFile
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    live,
    notice,
    pill,
    say,
    text,
    title,
    watch,
)
from playbookc.project.workspace import files_named, find_files

_LISTS, _ENGINEERS = "Lists", "Queries and settings"
_ENDINGS = {
    "Playbooks": PLAYBOOK_ENDINGS,
    "Tests": TESTS_ENDINGS,
    "Definitions": SHARED_ENDINGS,
    _LISTS: (".txt",),
    _ENGINEERS: (".sql", SETTINGS_FILE),
}


def show(tab: Tab) -> None:
    """Draw the screen."""
    bench, files = tab.bench, tab.bench.files
    name = tab.query.get("file", files.name(tab.path))
    title("Files", "The project as text. Definitions, histories and labels are written here.")

    named = _named_by(bench, bench.playbooks())
    found = _project_files(bench, named)

    def look_again() -> None:
        nonlocal found
        # At every key, so only the playbook at hand is read again.
        named.update(_named_by(bench, [tab.path]))
        found = _project_files(bench, named)

    def chosen() -> tuple[Path, str] | None:
        return next((each for each in found.items() if files.name(each[0]) == name), None)

    watch(look_again, bench.changed)
    with box("files"):
        with box("card file-list", "section").props("aria-label=Files"):
            live(
                lambda: _draw_list(tab, name, found),
                bench.changed,
                key=lambda: (found, set(files.changes)),
            )
        live(lambda: _draw_file(tab, name, chosen()), bench.changed, key=chosen)


def _named_by(bench: Bench, playbooks: list[Path]) -> set[Path]:
    """Return the files that playbooks name, since a list's file may have any ending."""
    named = set[Path]()
    for playbook in playbooks:
        with suppress(PlaybookError):  # with bad settings, nothing is read
            named |= files_named(bench.analysis(playbook))
    return named


def _project_files(bench: Bench, named: set[Path]) -> dict[Path, str]:
    """Return the files that may be opened, saved or not, each with the name of its group."""
    endings = tuple(ending for each in _ENDINGS.values() for ending in each)
    saved = [*find_files([bench.root], endings), *filter(os.path.isfile, named)]
    paths = sorted({*saved, *bench.files.changes})
    inside = [x for x in paths if Path(os.path.realpath(x)).is_relative_to(bench.root)]
    return {
        path: group
        for group, own in _ENDINGS.items()
        for path in inside
        if path.name.lower().endswith(own)
        or (group == _LISTS and not path.name.lower().endswith(endings))
    }


def _draw_list(tab: Tab, current: str, found: dict[Path, str]) -> None:
    files, last = tab.bench.files, None
    for path, group in found.items():
        if group != last:
            say(last := group, "soft small", "h2")
        name = files.name(path)
        with ui.link(target=tab.address("files", file=name)).classes("choice") as link:
            text(name)
            if path in files.changes:
                pill("Unsaved", "warn")
        link.props["aria-current"] = "true" if name == current else "false"


def _draw_file(tab: Tab, name: str, chosen: tuple[Path, str] | None) -> None:
    with card():
        if chosen is None:
            notice(f"This project has no file `{name}` that can be opened here.")
            return
        path, group = chosen
        if path.is_file() and path.stat().st_size > MAX_FILE_BYTES:
            raise PlaybookError(f"{name} is too large to open here")
        with box("line file-name"):
            text(name, "grow")
            if group == _ENGINEERS:
                pill("Read only: an engineer changes this", "quiet")
            elif group == "Playbooks":
                button("Fields and functions", lambda: palette(), "quiet", "o_menu_book")
        line = tab.query.get("line", "")[:9]
        editor = CodeEditor(
            tab,
            WholeFile(tab.bench, path),
            "Text of the file",
            read_only=group == _ENGINEERS,
            line=int(line) if line.isdecimal() else 0,
        )

    def palette() -> None:
        if checked := tab.bench.editor(path).names(path).checked:
            open_palette(checked, editor.insert)
