"""The format of one row of a golden set."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

Text = Annotated[str, Field(pattern=r"\S")]
Route = Literal["auto", "review"]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True, defer_build=True)


class Expected(_Strict):
    """The right answer."""

    label: Text = Field(description="The right label.")
    route: Route | None = Field(None, description="With `review`, no automatic decision is right.")
    labels: Annotated[list[Text], Field(min_length=1)] | None = Field(
        None, description="Every label that applies, if several do. `label` is always one of them."
    )


class GoldenRow(_Strict):
    """One labelled case. A golden set is a file of these, one a line or in an array."""

    id: Text | int = Field(description="Unique in the file.")
    slice: Text = Field(description="The group that the case is reported in.")
    input: dict[str, Any] = Field(description="The playbook's inputs.")
    now: Text | None = Field(None, description="The run's clock, like 2026-06-01T12:00:00Z.")
    evidence: dict[str, Any] | None = Field(
        None, description="Each query's rows, or its `error`. Without it, the database is asked."
    )
    queries: dict[str, str] | None = Field(
        None, description="The version of each query that `evidence` was frozen from."
    )
    replies: list[Any] | None = Field(
        None,
        description="Replies to replay in order, as text or objects. Without it, a model is asked.",
        json_schema_extra={"items": {"type": ["string", "object"]}},
    )
    expected: Expected
    provenance: Text = Field(description="Who or what gave the label.")
    notes: str | None = Field(None, description="Anything else, for the reader.")
