"""A text field that the server writes to as well.

A `ui.input` takes the server's value whenever that arrives, and so loses what was typed meanwhile.
"""

from collections.abc import Callable
from typing import Literal, Self

from nicegui import ui
from nicegui.events import GenericEventArguments

# "done" is when the author presses Enter or leaves the field.
Stage = Literal["paused", "done", "unreadable"]


class TextField(ui.element, component="text_field.js"):
    """Takes Quasar's props for an input. A `value` that crosses with typing gives way to it."""

    def __init__(self, label: str) -> None:
        super().__init__()
        self.props("outlined dense").props.update(label=label, shown={"edits": 0, "text": ""})
        self._typed: Callable[[Stage], object] = lambda _: None
        self.on("typed", self._hear)

    @property
    def value(self) -> str:
        text: str = self.props["shown"]["text"]
        return text

    @value.setter
    def value(self, text: str) -> None:
        self.props["shown"] = {"edits": self.props["shown"]["edits"], "text": text}

    def on_typed(self, handler: Callable[[Stage], object]) -> Self:
        """Call this whenever the author has typed something, and never when `value` is set."""
        self._typed = handler
        return self

    def on_submit(self, handler: Callable[[str], object]) -> Self:
        """Have Enter empty the field, and call this with what it held."""
        return self.props("submits").on("submitted", lambda event: handler(event.args))

    def _hear(self, event: GenericEventArguments) -> None:
        # With no new edit, our value stands: the browser may not have had it yet.
        if event.args["edits"] != self.props["shown"]["edits"]:
            self.props["shown"] = {"edits": event.args["edits"], "text": event.args["text"]}
        self._typed(event.args["stage"])
