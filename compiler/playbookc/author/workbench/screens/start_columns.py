"""The questions of the start screen: which column is what."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from nicegui import ui

from playbookc.author.scaffold.preview import Preview
from playbookc.author.workbench.screens.start_choices import Choices
from playbookc.author.workbench.widgets import box, live, pill, say, text, watch
from playbookc.reports.figures import counted

_KINDS = {"string": "text", "integer": "whole number", "float": "number", "boolean": "yes or no",
          "datetime": "time"}  # fmt: skip
_ARRIVALS = {True: "As an event, with all its columns", False: "As an id, to look up in this file"}
_KNOWN = {"never": "I don't know", "delay": "After a delay", "column": "At the time in a column"}


def first_rows(choices: Choices, preview: Preview) -> None:
    """Show the top of the file, with each column's part marked."""

    def parts() -> dict[str, str]:
        entities = choices.entities if choices.can_have_entities else []
        named = {choices.id: "id", choices.time: "time", choices.label: "label"}
        return (
            dict.fromkeys(choices.left_out, "left out") | dict.fromkeys(entities, "entity") | named
        )

    def heads() -> None:
        for column in preview.columns:
            with box(tag="th").props("scope=col"):
                text(column.name, "column-name")
                if part := parts().get(column.name):
                    pill(part)
                say(_KINDS.get(column.type, column.type), tag="div")

    with (
        box("scroll").props("tabindex=0 role=region aria-label='First rows'"),
        box("table first-rows", "table"),
    ):
        with box(tag="thead"), box(tag="tr"):
            live(heads, choices.changed, key=parts)
        with box(tag="tbody"):
            for row in zip(*(each.first for each in preview.columns), strict=True):
                with box(tag="tr"):
                    for cell in row:
                        with box(tag="td"):
                            text(cell)


def questions(choices: Choices, preview: Preview) -> None:
    """Ask what the columns are. A question that does not apply is hidden."""
    columns = preview.columns
    keys = [x.name for x in columns if x.type in ("string", "integer", "float")]
    times = [x.name for x in columns if x.type in ("date", "datetime")]
    times += [x.name for x in columns if x.type not in ("date", "datetime", "boolean")]

    def choose(name: str, label: str, options: Any, **more: Any) -> ui.select:
        old = getattr(choices, name)  # a setting may have changed a column's type since
        if isinstance(old, list):
            setattr(choices, name, [each for each in old if each in options])
        elif old not in options:
            setattr(choices, name, "")
        made = ui.select(options, label=label, value=getattr(choices, name), **more)
        return made.bind_value(choices, name).on_value_change(choices.changed.send)

    with _question(choices, "Names each case.", lambda: _about_ids(choices, preview)):
        choose("id", "Id", _or_none(keys))
    with _question(
        choices,
        "When each case happened. A rule sees only what came before.",
        lambda: _about_times(choices, preview),
    ):
        choose("time", "Time", _or_none(times))
    with _question(
        choices,
        "The right answer for each past case. Rules are measured by it, and cannot read it.",
        lambda: "" if choices.label else "With no label, rules cannot be measured or learned.",
    ):
        label = choose("label", "Label", _or_none([x.name for x in columns if x.labels]))
        label.on_value_change(choices.choose_default)
    live(lambda: _label_names(choices), choices.changed, key=lambda: choices.label)
    with _question(choices, "With events, you can paste a new case and see its decision."):
        choose("events", "A new case arrives", _ARRIVALS)
    with _question(
        choices,
        "Who or what comes again, such as a customer. Rules can count the past of each.",
        choices.loss_by_entities,
        shown=lambda: choices.can_have_entities,
    ):
        choose("entities", "Entities", keys, multiple=True).props("use-chips")
    with _question(
        choices,
        "Say when, and rules can read an entity's earlier labels. If you say too soon, rules "
        "will look better than they are.",
        shown=lambda: choices.has_past_labels,
    ):
        choose("known", "A label becomes known", _KNOWN)
        days = ui.number("Days until it is known", min=0).bind_value(choices, "days")
        days.on_value_change(choices.changed.send).bind_visibility_from(
            choices, "known", value="delay"
        )
        when = choose("label_time", "Column with that time", _or_none(times))
        when.bind_visibility_from(choices, "known", value="column")
    with _question(choices, "Any that was filled in afterwards, or that rules should not use."):
        names = [each.name for each in columns]
        choose("left_out", "Columns to leave out", names, multiple=True).props("use-chips")


def _or_none(names: list[str]) -> dict[str, str]:
    return {"": "None"} | {name: name for name in names}


@contextmanager
def _question(
    choices: Choices,
    why: str,
    caution: Callable[[], str] = str,
    shown: Callable[[], bool] = lambda: True,
) -> Iterator[None]:
    with box("question") as part:
        with box("stack"):
            yield
        with box("why"):
            say(why, "soft")
            live(lambda: caution() and say(caution(), "caution"), choices.changed, key=caution)
    part.visible = shown()
    watch(lambda: part.set_visibility(shown()), choices.changed)


def _label_names(choices: Choices) -> None:
    if not choices.labels:
        return
    with _question(choices, "What your rules will call them, such as OK and SPAM."), box("names"):
        for label in choices.labels:
            name = ui.input(f"Name for {label}").bind_value(choices.name_of(label), "name")
            name.on_value_change(choices.changed.send)

    def options() -> dict[str, str]:
        return {each: choices.name_of(each).name or each for each in choices.labels}

    if choices.default not in choices.labels:
        choices.choose_default()
    with _question(choices, "A case that no rule matches gets this. It should accuse nobody."):
        default = ui.select(options(), label="Default label", value=choices.default)
        default.bind_value(choices, "default").on_value_change(choices.changed.send)
        watch(
            lambda: default.options == options() or default.set_options(options()), choices.changed
        )


def _about_ids(choices: Choices, preview: Preview) -> str:
    column = choices.column(choices.id)
    if column is None:
        return ""
    said, repeats = [], column.distinct < column.filled
    if repeats:
        said.append(
            f"{counted(preview.rows, 'row')} have {counted(column.distinct, 'different id')}."
        )
    if (blank := preview.rows - column.filled) and (repeats or not choices.events):
        said.append(
            f"You {'may' if choices.events else 'will'} lose {counted(blank, 'row')} with no id."
        )
    return " ".join(said)


def _about_times(choices: Choices, preview: Preview) -> str:
    column = choices.column(choices.time)
    if column is None or column.filled == preview.rows:
        return ""
    return f"It is blank in {counted(preview.rows - column.filled, 'row')}."
