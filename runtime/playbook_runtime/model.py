"""The protocol between a run and a language model."""

from typing import Any, Literal, NamedTuple, Protocol

DEFAULT_MODEL_TIMEOUT = 120.0  # seconds for one call, retries included
DEFAULT_EVIDENCE_BUDGET = 32_000  # characters of inputs and rows in one prompt


class Message(NamedTuple):
    """One turn of a conversation."""

    role: Literal["user", "assistant"]
    content: str


class ModelRequest(NamedTuple):
    """One call. It holds the whole conversation, so a model keeps no state."""

    system: str
    messages: tuple[Message, ...]
    schema: dict[str, Any] | None = None  # for providers that can enforce a reply's shape
    timeout: float = DEFAULT_MODEL_TIMEOUT


class ModelReply(NamedTuple):
    """A reply, with what the provider said about it."""

    text: str
    input_tokens: int = 0
    output_tokens: int = 0
    fault: str | None = None  # why the text may not be read as a verdict, such as being cut off


class Model(Protocol):
    """A language model. It must be safe to call from several threads.

    It is called on a worker thread and abandoned when time is up, unless it has `inline = True`.
    """

    def complete(self, request: ModelRequest) -> ModelReply | str:
        """Return the reply. Any exception is a `model_error`, and the case goes to a person."""
