"""The parts that all screens are made of. Users' text enters a page only through these."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Literal

from markupsafe import Markup
from nicegui import ui

from playbook_runtime.errors import PlaybookError, visible
from playbookc.author.workbench.jobs import Job
from playbookc.author.workbench.signals import Signal
from playbookc.author.workbench.wording import step_words
from playbookc.reports.pages.rendering import Span, code, prose, readable

Tone = Literal["", "good", "warn", "bad", "quiet"]
_LOOKS = {"main": "unelevated color=primary", "plain": "outline", "quiet": "flat"}


def box(classes: str = "", tag: str = "div") -> ui.element:
    """Return a container. `workbench.css` has `stack`, `line`, `card`, `split` and others."""
    return ui.element(tag).classes(classes)


def markup(html: Markup, classes: str = "", tag: str = "div") -> ui.element:
    """Show HTML that the pages' own code has escaped."""
    return ui.html(html, sanitize=False, tag=tag).classes(classes)


def text(value: str, classes: str = "", marked: Sequence[Span] = ()) -> ui.element:
    """Show users' text in its own direction, with any hidden characters in view."""
    return markup(readable(value, marked), f"passage {classes}", "bdi")


def condition_text(value: str, classes: str = "") -> ui.element:
    """Show a condition, whose strings do not reorder the code around them."""
    return markup(code(value), f"passage mono {classes}", "bdi")


def say(message: str, classes: str = "", tag: str = "p") -> ui.element:
    """Show one of our own sentences, with what it puts in backticks set as code."""
    return markup(prose(message), classes, tag)


def sentence(message: str) -> str:
    """Return a terminal's message, which has no capital or stop, as a sentence."""
    first = message.partition(" ")[0]
    message = first.capitalize() + message[len(first) :] if first.isalpha() else message
    return message if message.endswith((".", "?")) else f"{message}."


def title(words: str, lead: str = "") -> None:
    """Begin a screen."""
    with box("heading-block"):
        say(words, tag="h1")
        if lead:
            say(lead, "soft")


@contextmanager
def card(heading: str = "", classes: str = "") -> Iterator[ui.element]:
    """Hold a part of a screen."""
    with box(f"card stack {classes}", "section") as section:
        if heading:
            say(heading, tag="h2")
            section.props["aria-label"] = heading
        yield section


def notice(message: str, tone: Tone = "warn") -> ui.element:
    """Show a message that must not be missed."""
    role = "alert" if tone == "bad" else "status"
    return say(sentence(message), f"notice {tone}", "div").props(f"role={role}")


@contextmanager
def folded(summary: str) -> Iterator[ui.element]:
    """Hold what most authors need not see, behind a line that opens it."""
    with box("folded", "details") as details:
        say(summary, tag="summary")
        with box("stack tight"):
            yield details


def pill(words: str, tone: Tone = "") -> ui.element:
    """Show a status or a label."""
    return markup(readable(words), f"pill {tone}", "span")


def figure(name: str, value: str, note: str = "", tone: Tone = "") -> None:
    """Show a number and what it counts. Put several in a box of class `figures`."""
    with box(f"figure {tone}"):
        say(name, "soft small", "div")
        say(value, "value", "div")
        if note:
            say(note, "soft small", "div")


def button(
    words: str,
    action: Callable[[], Any],
    look: Literal["main", "plain", "quiet"] = "plain",
    icon: str | None = None,
) -> ui.button:
    """Return a button. A screen has at most one that is `main`."""
    made = ui.button(words, on_click=lambda: action(), icon=icon, color=None)
    return made.props(f"no-caps {_LOOKS[look]}").classes(f"button {look}")


def icon_button(icon: str, words: str, action: Callable[[], Any]) -> ui.button:
    """Return a button that shows only an icon. `words` are for a tooltip and a screen reader."""
    made = ui.button(on_click=lambda: action(), icon=icon, color=None).props("flat round dense")
    made.props.update({"aria-label": words, "title": words})
    return made.classes("button quiet")


def complain(message: str) -> None:
    """Tell the author that what they just asked for was not done."""
    said = sentence(" ".join(map(visible, message.splitlines())))
    ui.notify(said, type="negative", close_button="Close", multi_line=True, timeout=0)


def page_frame(html: str, name: str) -> ui.element:
    """Show a whole page of `reports/pages`, in a frame that can run no script."""
    frame = box("page-frame", "iframe")
    frame.props.update({"srcdoc": html, "sandbox": "", "title": name})
    return frame


@contextmanager
def dialog(heading: str, wide: bool = False) -> Iterator[ui.dialog]:
    """Open a dialog, which Escape closes. It stays open if the part that made it is redrawn."""
    with ui.context.client.content, ui.dialog(value=True) as made:
        made.props["aria-label"] = heading
        made.on("hide", made.delete)
        with box(f"card stack dialog {'wide' if wide else ''}"):
            with box("line"):
                say(heading, "grow", "h2")
                icon_button("close", "Close", made.close)
            yield made


def watch(callback: Callable[[], object], *signals: Signal) -> None:
    """Call this at each signal, for as long as the part that is being drawn is on the screen."""
    anchor = box(tag="template")
    place = anchor.parent_slot
    assert place is not None

    def call() -> bool:
        if anchor.is_deleted:
            return False
        with place:
            try:
                callback()
            except PlaybookError as error:
                complain(str(error))
        return True

    for signal in signals:
        signal.add(call)


def live(
    draw: Callable[[], object], *signals: Signal, key: Callable[[], object] | None = None
) -> ui.element:
    """Draw a part now, and again at each signal. With `key`, only if that has changed.

    Drawing again loses the focus and the scroll position, so keep fields outside such a part.
    """
    part, drawn = box("live"), list[object]()

    def redraw() -> None:
        try:
            if key and drawn == (latest := [key()]):
                return
            drawn[:] = latest if key else []
            with part.clear():
                draw()
        except PlaybookError as error:  # such as bad settings, or a file that cannot be read
            drawn.clear()
            with part.clear():
                notice(str(error), "bad")

    redraw()
    watch(redraw, *signals)
    return part


def progress(job: Job[Any]) -> None:
    """Show how far a job has got while it runs, with a way to cancel it."""
    with box("progress line").props("role=status") as part:
        with box("grow stack tight"):
            doing = ui.label().classes("soft small")
            bar = ui.linear_progress(show_value=False, size="4px").props("rounded")
            bar.props["aria-label"] = "Progress"
        button("Cancel", job.cancel, "quiet")

    def update() -> None:
        part.visible = job.is_running
        step = step_words(job.doing)
        doing.text = f"{step}: {job.done:,} of {job.total:,}" if job.total else f"{step}…"
        bar.value = job.done / job.total if job.total else 0
        bar.props["indeterminate"] = not job.total

    update()
    watch(update, job.progressed)
