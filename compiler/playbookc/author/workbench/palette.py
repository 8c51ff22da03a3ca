"""A way into the language: examples, fields and functions, each to be put into a condition."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from nicegui import ui

from playbook_compiler.checker.checker import Checked
from playbook_compiler.checker.functions import FUNCTIONS
from playbookc.actions.examples import examples_of
from playbookc.actions.fields import fields_of
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.widgets import box, dialog, live, say

_MOST = 150  # in a column
_OPERATORS = {
    "and": ("a and b", "Both hold."),
    "or": ("a or b", "One or both hold."),
    "not": ("not a", "It does not hold."),
    "==": ("a == b", "They are equal. There are also `!=`, `<`, `<=`, `>` and `>=`."),
    "in": ("value in ['a', 'b']", "It is in a list."),
    "contains": ("text contains 'part'", "The text has that part in it."),
    "matches": ("text matches 'pattern'", "A regular expression is found in the text."),
    "is null": ("value is null", "It is missing."),
}
_FIRST = ("has_word", "count", "any", "length", "at_least")


class _Item(NamedTuple):
    shown: str
    about: str
    before: str  # what goes before the cursor
    after: str = ""


def choice(code: str, about: str, action: Callable[[], object]) -> None:
    """Draw a button that shows some code, with a line on it."""
    with box("choice", "button").on("click", lambda: action(), []):
        ui.label(code).classes("mono").tag = "code"
        say(about, "soft small", "div")


def leave_focus_to_editor(made: ui.dialog) -> None:
    """Have a dialog give the focus back to its button only if nothing has taken it meanwhile.

    Else it does so a moment after it closes, when the author is already typing.
    """
    made.props("no-refocus")
    made.on("before-show", js_handler="() => { window.dialogOpener = document.activeElement; }")
    is_unclaimed = "!document.activeElement.closest('main')"
    made.on("hide", js_handler=f"() => {{ if ({is_unclaimed}) window.dialogOpener?.focus(); }}")


def open_palette(checked: Checked, insert: Callable[[str, str], None]) -> None:
    """Offer all that a condition can use."""
    examples = [_Item(x.condition, x.description, x.condition) for x in examples_of(checked)]
    columns = {
        "Fields": list(_fields(checked)),
        "Examples and operators": examples
        + [_Item(*said, f"{x} ") for x, said in _OPERATORS.items()],
        "Functions": [
            _Item(usage, about, f"{name}(", ")")
            for name in dict.fromkeys([*_FIRST, *sorted(FUNCTIONS)])
            for usage, about in FUNCTIONS[name]
        ],
    }

    def choose(item: _Item) -> None:
        if made.value:  # and not at the second click of two
            made.close()
            insert(item.before, item.after)

    def draw() -> None:
        words = (search.value or "").casefold().split()
        for heading, items in columns.items():
            found = [x for x in items if all(w in (x.shown + x.about).casefold() for w in words)]
            with box():
                say(heading, tag="h3")
                for item in islice(found, _MOST):
                    choice(item.shown, item.about, partial(choose, item))
                if not 0 < len(found) <= _MOST:
                    say("Search for more." if found else "None found.", "soft small choice")

    searched = Signal()
    with dialog("Fields and functions", wide=True) as made:
        leave_focus_to_editor(made)
        search = ui.input("Search", on_change=lambda: searched.send()).props(
            "autofocus debounce=150"
        )
        with box("palette"):
            live(draw, searched)


def _fields(checked: Checked) -> Iterator[_Item]:
    for group in fields_of(checked):
        rows = " in each of many rows" if group.has_many_rows else ""
        for field in group.fields:
            about = f"{field.kind.capitalize()}{rows}. {field.description}"
            yield _Item(field.spelling, about, field.spelling)
