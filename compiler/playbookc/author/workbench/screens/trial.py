"""Try a case: from a form, a pasted event or a past id."""

from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import groupby

from nicegui import ui

from playbook_runtime.plan import Plan
from playbook_runtime.values import TYPE_WORDS
from playbookc.actions.copied_clock import clock_of_cases
from playbookc.actions.one_case import Answer, decide_case
from playbookc.actions.past_case import id_inputs
from playbookc.author.workbench.case_page import show_answer
from playbookc.author.workbench.rerun import Rerun
from playbookc.author.workbench.screens.trial_tests import tests_panel
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.tab import Tab
from playbookc.author.workbench.widgets import (
    box,
    button,
    card,
    live,
    notice,
    say,
    sentence,
    title,
    watch,
)
from playbookc.inputs.forms import (
    EVENT,
    INPUT,
    PAST_ID,
    TIME,
    FormError,
    FormField,
    Key,
    Question,
    as_typed,
    form_of,
    texts_of,
)
from playbookc.project.settings import load_settings

_WAYS = {"form": "Form", "event": "Event", "past": "Past case"}
_TIME_HINT = "Like 2026-01-31 09:30, in UTC"


@dataclass
class _Kept:
    """What survives a reload: what was last typed in any tab, and what was last asked."""

    typed: Question = field(default_factory=lambda: Question("form", {}))
    asked: Question | None = None


def show(tab: Tab) -> None:
    """Draw the screen."""
    title(
        "Try a case",
        "See what the playbook decides, and why. No decision is recorded, and no model is asked.",
    )
    screen = _Screen(tab)
    with box("trial"):
        with card(classes="trial-case"):
            screen.draw_case()
        with box("trial-answer stack"):
            screen.draw_answer()
        tests_panel(tab)


class _Screen:
    def __init__(self, tab: Tab) -> None:
        self._tab, self._kept = tab, tab.bench.kept("try", tab.path, _Kept)
        self._typed, self._asked = self._kept.typed, self._kept.asked
        self._controls: dict[Key, ui.input | ui.select] = {}
        self._edited, self._replaced, self._decided = Signal(), Signal(), Signal()
        self._copies = 0

    def draw_case(self) -> None:
        with ui.tabs().props("no-caps dense align=left") as self._ways:
            for way, words in _WAYS.items():
                ui.tab(way, words)
        self._ways.value = self._typed.way
        self._ways.on_value_change(lambda event: self._switch(event.value))

        def shape() -> object:
            plan = self._plan()
            cases = load_settings(self._tab.path).cases
            return self._typed.way, self._copies, plan and form_of(plan), cases

        live(self._fields, self._tab.bench.changed, self._replaced, key=shape)

    def draw_answer(self) -> None:
        tab = self._tab

        def hint() -> None:
            if self._asked is None:
                with box("empty stack tight"):
                    ui.icon("o_science")
                    say("The decision will be here, with the reason for each rule.", "soft")
            elif not self._asked.is_same(self._typed):
                notice("choose Decide to see the answer for what is typed now", "")

        def draw(answer: Answer) -> None:
            is_form = self._asked is not None and self._asked.way == "form"
            show_answer(tab, answer, None if is_form else partial(self._copy, answer))

        def state() -> object:
            return self._asked and [self._asked.is_same(self._typed)]

        top = box("answer-top")
        watch(lambda: top.run_method("scrollIntoView", {"block": "nearest"}), self._decided)
        live(hint, self._edited, self._decided, key=state)
        Rerun(
            tab,
            tab.bench.job("try", tab.path, stays=True),
            lambda: partial(decide_case, *tab.snapshot, self._asked or self._typed),
            lambda: self._asked,
            draw,
        ).show(self._decided)

    def _plan(self) -> Plan | None:
        analysis = self._tab.analysis
        return (
            None
            if analysis.checked is None or analysis.report.has_errors
            else analysis.checked.plan
        )

    def _clock(self, plan: Plan) -> str | None:
        return clock_of_cases(load_settings(self._tab.path), plan.inputs)

    def _fields(self) -> None:
        self._controls.clear()
        if (plan := self._plan()) is None:
            say("What you typed is kept, and will be here once the playbook has no errors.", "soft")
            return
        if self._typed.way == "past":
            if load_settings(self._tab.path).cases is None:
                say("This project names no past cases. Set `cases` in its settings.", "soft")
                ui.link("Open the settings", self._tab.address("files", file="playbookc.toml"))
                return
            named = "".join(f"The value of its {name}. " for name in id_inputs(plan)[:1])
            self._line(PAST_ID, "Id of a past case", f"{named}It is decided as of its own time.")
        else:
            if self._typed.way == "event":
                self._box(EVENT, "Event, as JSON", "", 12).props("input-class=mono")
            else:
                self._form(plan)
            clock = self._clock(plan)
            usual = "now" if clock is None else f"the case's {clock}, or else now"
            self._line(TIME, "Decide as of", f"{_TIME_HINT}. If empty: {usual}.")
        with box("line decide"):
            button("Decide", self._decide, "main")
            button("Clear", self._clear, "quiet")

    def _form(self, plan: Plan) -> None:
        for owner, fields in groupby(form_of(plan), lambda each: each.owner):
            if owner != INPUT:
                with box("stack tight"):
                    say(f"Values of `{owner}`", tag="h3")
                    say("What you type takes the place of what is stored.", "soft small")
            with box("trial-fields"):
                for each in fields:
                    self._field(each)

    def _field(self, each: FormField) -> None:
        key, name, hint = each.key, each.field.name, _hint(each)
        value = self._typed.texts.get(key, "")
        if each.control == "choice":
            first = value if value in each.choices else None
            self._add(
                key, ui.select(list(each.choices), label=name, value=first, clearable=True), hint
            )
        elif each.control == "line" and "\n" not in value:
            line = self._line(key, name, hint)
            if each.field.type in ("integer", "float", "number"):
                line.props("inputmode=decimal")
            line.classes("" if each.stand_in is None else "wide")
        else:
            self._box(key, name, hint, 5 if each.control == "text" else 3)

    def _line(self, key: Key, label: str, hint: str) -> ui.input:
        line = ui.input(label, value=self._typed.texts.get(key, ""))
        self._add(key, line.on("keydown.enter", self._decide), hint)
        return line

    def _box(self, key: Key, label: str, hint: str, rows: int) -> ui.textarea:
        area = ui.textarea(label, value=self._typed.texts.get(key, "")).classes("wide")
        area.props["rows"] = rows
        self._add(key, area.on("keydown.ctrl.enter", self._decide), hint)
        return area

    def _add(self, key: Key, control: ui.input | ui.select, hint: str) -> None:
        def note(value: str | None) -> None:
            if control.props.get("error"):
                control.props["error"] = False
            self._type(replace(self._typed, texts={**self._typed.texts, key: value or ""}))

        control.props("hide-bottom-space")
        if hint:
            control.props["hint"] = hint
        self._controls[key] = control.on_value_change(lambda event: note(event.value))

    def _type(self, typed: Question) -> None:
        self._typed = self._kept.typed = typed
        self._edited.send()

    def _switch(self, way: str) -> None:
        self._type(replace(self._typed, way=way))
        self._replaced.send()

    def _decide(self) -> None:
        problems: dict[Key, str] = {}
        if (plan := self._plan()) is None:
            return
        try:
            self._typed.read(plan, self._clock(plan))
        except FormError as error:
            problems = error.problems
        for key, control in self._controls.items():
            problem = sentence(f"this {problems[key]}".replace("`", "")) if key in problems else ""
            control.props.update({"error": bool(problem), "error-message": problem})
        if problems:
            self._controls[next(iter(problems))].run_method("focus")
            return
        # Asked anew each time, as the clock and the database have moved on.
        self._asked = self._kept.asked = replace(
            self._typed, at=datetime.now(UTC).replace(microsecond=0)
        )
        self._decided.send()

    def _clear(self) -> None:
        for control in self._controls.values():
            control.value = None if isinstance(control, ui.select) else ""

    def _copy(self, answer: Answer) -> None:
        if (plan := self._plan()) is None:
            return
        hidden = {(owner, name) for owner, name in answer.recording.hidden}
        others = {key: x for key, x in self._typed.texts.items() if key in (EVENT, PAST_ID)}
        texts = texts_of(plan, answer.recording.inputs, answer.recording.evidence, hidden)
        time = "" if answer.recording.hides_clock else as_typed(answer.recording.now, "datetime")
        self._copies += 1
        self._type(Question("form", others | texts | {TIME: time}))
        self._ways.value = "form"
        self._replaced.send()
        if hidden:
            ui.notify("Values that are never stored were not copied.")


def _hint(each: FormField) -> str:
    field = each.field
    parts = [field.description.strip()] if field.description else []
    if each.control == "lines":
        parts.append("One on each line")
    elif each.control == "json":
        parts.append(f"JSON: a list of objects with {', '.join(x.name for x in field.fields)}")
    elif field.type == "datetime":
        parts.append(_TIME_HINT)
    elif field.type == "date":
        parts.append("Like 2026-01-31")
    elif field.type in ("integer", "float", "number"):
        parts.append(TYPE_WORDS[field.type])
    if field.default is not None:
        parts.append(f"If empty: {as_typed(field.default)}")
    elif each.stand_in is not None and field.required:
        parts.append("Leave it empty to make up a case below")
    elif each.filler is not None:
        parts.append("Nothing reads it, so it is made up if empty. A live event must have it")
    elif each.owner == INPUT and not field.required:
        parts.append("Optional")
    return " ".join(map(sentence, parts))
