"""Learn and tune."""

from nicegui import ui

from playbookc.author.workbench.first_error import address_of_error
from playbookc.author.workbench.screens.improve_learn import show_learning
from playbookc.author.workbench.screens.improve_tune import show_tuning
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import box, live, notice, title
from playbookc.project.settings import load_settings


def show(tab: Tab) -> None:
    """Draw the screen. With `?tune=ID`, it is at tuning, and that rule is chosen."""
    is_tuning = "tune" in tab.query

    def obstacle() -> tuple[str, str] | None:
        if tab.stamp is None:
            return "The playbook has errors. Mend them, and come back.", address_of_error(tab)
        if not load_settings(tab.path).cases:
            message = (
                "This needs past cases with labels. Set `cases` in `playbookc.toml`, and save."
            )
            return message, tab.address("files", file="playbookc.toml")
        return None

    def draw() -> None:
        if found := obstacle():
            notice(found[0])
            ui.link("Go there", found[1])
        elif is_tuning:
            show_tuning(tab)
        else:
            show_learning(tab)

    with box("stack improve"):
        title("Learn and tune")
        with box("line ways"):
            learn = ui.link("Learn new rules", tab.address("learn"))
            tune = ui.link("Tune a rule", tab.address("learn", tune=""))
            (tune if is_tuning else learn).props("aria-current=true")
        live(draw, tab.bench.changed, key=obstacle)
