"""Everything that a rule can read, with a few values from the past cases."""

from functools import partial

from nicegui import ui

from playbookc.actions.fields import Field, FieldGroup, fields_of
from playbookc.author.workbench.following import follower_of
from playbookc.author.workbench.matches import cases_trouble, trouble_of
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    card,
    live,
    notice,
    pill,
    progress,
    say,
    text,
    title,
)

_MOST = 300  # fields that are drawn at once
_LONGEST, _LONGEST_ENTRY = 300, 48  # characters


def show(tab: Tab) -> None:
    """Draw the screen."""
    follower, searched = follower_of(tab), Signal()
    follower.follow(samples=True)
    with box("fields stack"):
        with box("line"):
            with box("grow"):
                title("Fields", "Everything that a rule can read, spelt as in a rule.")
            search = ui.input("Search the fields", on_change=searched.send)
            search.props("outlined dense clearable debounce=120").classes("search")
        progress(follower.job)
        trouble = partial(cases_trouble, tab, follower)
        live(trouble, follower.changed, key=partial(trouble_of, follower))

        def shown() -> tuple[list[FieldGroup] | None, dict[str, list[str]]]:
            checked, report = tab.analysis.checked, follower.report
            groups = checked and [each.matching(search.value or "") for each in fields_of(checked)]
            if groups and search.value:
                groups = [each for each in groups if each.fields]
            return groups, (report and report.samples) or {}

        live(lambda: _groups(tab, *shown()), follower.changed, searched, key=shown)


def _groups(tab: Tab, groups: list[FieldGroup] | None, samples: dict[str, list[str]]) -> None:
    if groups is None:
        notice("The playbook cannot be read, so its fields are not known.", "bad")
        ui.link("Open its file", tab.address("files", file=tab.bench.files.name(tab.path)))
        return
    if not groups:
        say("No field has those words.", "soft")
    room = _MOST
    for group in groups:
        if room > 0:
            _group(group._replace(fields=group.fields[:room]), samples)
        room -= len(group.fields)
    if room < 0:
        say(f"There are {-room:,} more. Search to find them.", "soft")


def _group(group: FieldGroup, samples: dict[str, list[str]]) -> None:
    with card() as section:
        section.props["aria-label"] = group.name
        with box("stack tight"):
            with box("line"):
                with box(tag="h2"):
                    text(group.name)
                if group.has_many_rows is not None:
                    pill("Many rows" if group.has_many_rows else "One row", "quiet")
            if group.description:
                say(group.description, "soft small")
        with box("table", "table"), box(tag="tbody"):
            with box(tag="tr"):
                for heading in ("In a rule", "Type", "Such as"):
                    say(heading, tag="th")
            for field in group.fields:
                _field(field, samples.get(field.spelling.lower()) or list(field.entries))


def _field(field: Field, values: list[str]) -> None:
    with box(tag="tr"):
        with box(tag="td"), box("stack tight"):
            with box():
                text(field.spelling, "mono spelling")
            if field.description:
                text(_cut(field.description, _LONGEST), "soft small")
            if field.formula:
                text(_cut(field.formula, _LONGEST), "soft small mono")
        say(field.kind, "soft", "td")
        with box(tag="td"), box("samples"):
            for value in values[: 2 if sum(map(len, values)) > 2 * _LONGEST_ENTRY else None]:
                text(_cut(value, _LONGEST_ENTRY), "sample small")


def _cut(words: str, longest: int) -> str:
    return words if len(words) <= longest else f"{words[:longest]}…"
