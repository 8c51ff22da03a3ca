"""The protocols between a run and the parts that an organisation may supply itself."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal, NamedTuple, Protocol

from playbook_runtime.plan import Query
from playbook_runtime.values import Row

DEFAULT_TIMEOUT = 10.0
DEFAULT_MAX_ROWS = 10_000
DEFAULT_MODEL_TIMEOUT = 120.0  # seconds for one call, retries included
DEFAULT_EVIDENCE_BUDGET = 32_000  # characters of inputs and rows in one prompt


class EvidenceRequest(NamedTuple):
    """One query to run for one case."""

    query: Query
    parameters: Mapping[str, Any]  # every validated input, by its SQL name
    now: datetime  # the run's clock, in UTC
    timeout: float = DEFAULT_TIMEOUT  # seconds
    max_rows: int = DEFAULT_MAX_ROWS

    def statement(self, placeholder: str = "?", percent: str = "%%") -> tuple[str, list[Any]]:
        """Return the query's SQL, with `?` or `%s` for each parameter, and the values to bind.

        With `%s`, the query's own `%` is written as `percent`. Times are in UTC, with no zone.
        A query that has no SQL raises EvidenceError.
        """
        from playbook_runtime.parameters import positional, without_zone
        from playbook_runtime.sql.binding import statement_for

        sql = statement_for(self.query, self.query.statement.dialect)
        bind = positional(sql, placeholder, without_zone, percent)
        return bind(self.parameters, self.now)


class EvidenceStore(Protocol):
    """A source of rows, safe to call from several threads. To say more of it, extend `Store`."""

    def fetch(self, request: EvidenceRequest) -> Iterable[Row]:
        """Return the query's rows. Any exception fails this query alone."""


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
    prompt_cut: bool = False  # the model read only part of the prompt, so it may not decide alone

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as they are stored. `prompt_cut` is there only if it is true."""
        fields = self._asdict()
        if not self.prompt_cut:
            del fields["prompt_cut"]
        return fields


class Model(Protocol):
    """A language model. It must be safe to call from several threads.

    It is called on a worker thread and abandoned when time is up, unless it has `inline = True`.
    """

    def complete(self, request: ModelRequest) -> ModelReply | str:
        """Return the reply. Any exception is a `model_error`, and the case goes to a person."""


class Exchange(NamedTuple):
    """One call: what was sent, and the raw reply or else the error."""

    request: ModelRequest
    reply: ModelReply | None
    error: str | None = None
