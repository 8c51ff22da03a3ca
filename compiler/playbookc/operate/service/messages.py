"""The bodies of requests and answers, apart from the result."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator
from pydantic.alias_generators import to_camel

from playbookc.reports.result_model import Result

_Id = Annotated[str, Field(min_length=1)]

_ESCALATED = "The answer's label has `review: true`, so the case still waits."


class _Request(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    session_id: str | None = Field(
        default=None, description="With an audit store, a repeat returns the stored result."
    )
    now: str | None = Field(
        default=None, description="The run's clock, like 2026-06-01T12:00:00Z; else the real time."
    )
    on_conflict: Literal["error", "stored"] = Field(
        default="error",
        description="With `stored`, a case that another version has decided gets that result.",
    )
    brief: bool = Field(default=False, description="Leave `evidence` out of the result.")


class RunRequest(_Request):
    """One case: its `inputs` by name, or the `event` that holds them."""

    inputs: dict[str, Any] = {}
    event: Any = None


class JobRequest(_Request):
    """One item in a review queue. The playbook's other inputs come from `item_data`."""

    org_id: _Id
    item_id: _Id
    item_type_id: _Id
    item_data: dict[str, Any] = {}
    queue_id: str | None = Field(default=None, description="If given, the one in the path.")

    @model_validator(mode="before")
    @classmethod
    def _take_coops_names(cls, given: Any) -> Any:
        """Coop writes `itemId` for `item_id`. With both, its own is left, and so is refused."""
        ours = {to_camel(name): name for name in cls.model_fields if name not in given}
        return {ours.get(key, key): value for key, value in given.items()}


class OutcomeRequest(BaseModel):
    """A reviewer's answer."""

    model_config = ConfigDict(strict=True, extra="forbid")

    label: str
    note: str = ""
    by: str | None = Field(default=None, description="Who reviewed it, if the token has no name.")
    seen: int | None = Field(
        default=None, ge=0, description="The number of the last outcome known, or 0. Else 409."
    )


class Outcome(BaseModel):
    """An answer that is recorded. Those of one session are numbered from 1."""

    label: str
    by: str
    note: str
    at: str
    number: int
    caller: str | None


class RecordedOutcome(Outcome):
    """The session's outcome now, and the one that it took the place of."""

    session_id: str
    supersedes: Outcome | None
    escalated: bool = Field(description=_ESCALATED)


class Session(Result):
    """A stored result, and the outcome that stands."""

    outcome: Outcome | None
    escalated: bool = Field(description=_ESCALATED)


class ListedSession(BaseModel):
    """A session in a list. While it is `escalated`, it has an outcome and is still `pending`."""

    sequence: int
    session_id: str
    stored_at: str
    ran_at: str
    playbook_id: str
    playbook_version: str
    label: str
    route: Literal["auto", "review"]
    hard_rule_triggered: str | None
    inputs: dict[str, Any]
    tags: list[str]
    assumed_rules: list[str]
    caller: str | None
    second_look: bool
    pending: bool
    escalated: bool
    outcome: Outcome | None


class DamagedSession(BaseModel):
    """A session that cannot be read."""

    sequence: int
    session_id: str
    error: str


class Sessions(BaseModel):
    """A page of sessions, as `audit list` gives them. `next` is the `after` of the next page."""

    sessions: list[ListedSession | DamagedSession]
    damaged: int
    next: int | None
    warnings: list[str]


class OutcomeWithActions(Outcome):
    """An answer, with its label's actions in the version that decided the case."""

    actions: list[str]


class Decision(BaseModel):
    """What the playbook gave, before any answer."""

    label: str
    route: Literal["auto", "review"]
    actions: list[str]


class InForce(BaseModel):
    """The last earlier answer that was no escalation, or else the playbook's decision."""

    label: str
    actions: list[str]
    number: int = Field(description="That answer's number, or 0 for the decision.")


class FeedEntry(OutcomeWithActions):
    """An answer to act on."""

    sequence: int = Field(description="Its own place in the audit trail. No other entry has it.")
    session_id: str
    playbook_id: str
    playbook_version: str
    inputs: dict[str, Any]
    escalated: bool = Field(description=_ESCALATED)
    supersedes: OutcomeWithActions | None
    was_in_force: InForce
    decision: Decision


class Outcomes(BaseModel):
    """A page of answers, in the order given."""

    outcomes: list[FeedEntry]
    next: int = Field(description="The `after` of the next request, even if this page is empty.")
    caught_up: bool = Field(description="If false, ask again at once, even if this page is empty.")
    warnings: list[str]


class Playbook(BaseModel):
    """A playbook that is served. `inputs` is a JSON Schema."""

    id: str
    version: str
    bundle_digest: str
    display_name: str
    description: str
    inputs: dict[str, Any]
    labels: list[str]
    queues: list[str]


class Playbooks(BaseModel):
    """Every playbook that is served."""

    playbooks: list[Playbook]


class Health(BaseModel):
    """The process is answering."""

    status: str


class Problem(BaseModel):
    """What went wrong. `code` is stable, and `field` names a bad input."""

    code: str
    message: str
    field: str | None


class Error(BaseModel):
    """The body of every answer but 200."""

    error: Problem
    result: Result | None = Field(
        default=None, description="With a 409, what another version decided about this case."
    )
    outcome: Outcome | None = Field(default=None, description="With a 409, the answer that stands.")
    record: int | None = Field(default=None, description="With `damaged`, where the feed stops.")
