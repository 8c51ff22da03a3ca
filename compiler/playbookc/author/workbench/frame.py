"""What is around every screen: the list of screens, the playbook, and the state of the work."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

from nicegui import PageArguments, ui

from playbook_compiler.project import Project
from playbook_runtime.errors import shorten
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.saving import alarms, save_bar
from playbookc.author.workbench.screens import (
    fields,
    files,
    improve,
    lists,
    rules,
    ship,
    start,
    trial,
)
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, live, notice, text


class Screen(NamedTuple):
    """A place in the workbench."""

    title: str
    icon: str
    show: Callable[[Tab], None]


SCREENS = {
    "rules": Screen("Rules", "o_rule", rules.show),
    "fields": Screen("Fields", "o_table_chart", fields.show),
    "lists": Screen("Lists", "o_format_list_bulleted", lists.show),
    "try": Screen("Try a case", "o_science", trial.show),
    "learn": Screen("Learn and tune", "o_lightbulb", improve.show),
    "ship": Screen("Review and save", "o_task_alt", ship.show),
    "files": Screen("Files", "o_description", files.show),
}


def show_workbench(bench: Bench) -> None:
    """Draw a tab. Its address says which screen, and which playbook."""
    routes = {f"/{name}": partial(_show, bench, name) for name in SCREENS}
    ui.sub_pages({"/": partial(_show, bench, "rules"), **routes}).classes("frame")


def _show(bench: Bench, name: str, arguments: PageArguments) -> None:
    query, playbooks = dict(arguments.query_parameters), bench.playbooks()
    if not playbooks or start.is_under_way(bench):
        with box("screen alone stack"):
            alarms(bench)
            start.show(bench)
        return
    by_name = {bench.files.name(path): path for path in playbooks}
    first = bench.first if bench.first in playbooks else playbooks[0]
    assert first is not None
    tab = Tab(bench, by_name.get(query.get("playbook", ""), first), query)
    bench.earlier(tab.path)  # of one that is new, before anything is saved over it
    bench.follow_data(tab.path)
    ui.page_title(f"{SCREENS[name].title} · {_stem(tab.path)} · playbookc")
    live(lambda: _side(tab, name, bench.playbooks()), bench.changed, key=bench.playbooks)
    with box("beside"):
        with box("top line", "header"):
            save_bar(tab, is_review=name == "ship")
        with box("screen stack"):
            alarms(bench)
            if (asked := query.get("playbook")) and asked not in by_name:
                shown = bench.files.name(tab.path)
                notice(f"this project has no playbook {shorten(asked)}, so this is `{shown}`")
            # Drawn again only if it could not be drawn, as when the settings are broken.
            live(partial(SCREENS[name].show, tab), bench.changed, key=lambda: name)


def _side(tab: Tab, current: str, playbooks: list[Path]) -> None:
    with box("side stack", "nav").props("aria-label=Screens"):
        ui.label("playbookc").classes("brand")
        if len(playbooks := list(dict.fromkeys([*playbooks, tab.path]))) == 1:
            text(_stem(tab.path), "playbook-name")
        else:
            names = [tab.bench.files.name(path) for path in playbooks]
            ui.select(
                {name: name.partition(".playbook.")[0] for name in names},
                value=tab.bench.files.name(tab.path),
                label="Playbook",
                on_change=lambda event: tab.go(current, playbook=event.value),
            )
        with box("places"):
            for name, screen in SCREENS.items():
                with ui.link(target=tab.address(name)).classes("place") as link:
                    ui.icon(screen.icon)
                    ui.label(screen.title)
                if name == current:
                    link.props("aria-current=page")


def _stem(path: Path) -> str:
    return Project.around(path).stem
