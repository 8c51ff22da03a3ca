"""The JSON form of a result, as a model. It exists to be published as a schema."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from playbook_runtime.run.result import ReviewReason

Share = Annotated[float, Field(ge=0, le=1)]
Count = Annotated[int, Field(ge=0)]


class _Part(BaseModel):
    # Later releases may add keys, so readers must allow them.
    model_config = ConfigDict(strict=True, extra="allow")


class Confidence(_Part):
    """The score and its parts."""

    score: Share
    level: Annotated[int, Field(ge=1, le=5)]
    c_ground: Share
    u_llm: Share
    alpha: Share
    evidence_completeness: Share
    signal_strength: Share
    signal_agreement: Share
    data_quality: Share
    base_coverage: Share
    additional_coverage: Share


class Verdict(_Part):
    """The model's own answer."""

    verdict: str
    rationale: str
    confidence_score: float
    u_llm: Share
    supporting_evidence: list[str]
    contradicting_evidence: list[str]
    critical_evidence_missing: bool
    has_contradictory_signals: bool
    is_edge_case: bool
    additional_outputs: dict[str, Any]
    citations: list[str]


class MatchingRow(_Part):
    """A row that a match rests on, with its position in its query from 0."""

    query: str
    index: Count
    row: dict[str, Any]


class Position(_Part):
    """A row, by its position in its query from 0."""

    query: str
    index: Count


class Found(_Part):
    """The window, group or chain of rows that an expression found, or the entry of a list."""

    kind: Literal["window", "group", "chain", "absence", "entry"]
    expression: str
    text: str
    rows: list[Position]


class Score(_Part):
    """The signals that held. The total is null if a query that the score reads is missing."""

    total: float | None
    signals: list[str]


class Explanation(_Part):
    """Why a rule matched."""

    rule_id: str
    description: str
    condition: str
    rows: list[MatchingRow]
    values: dict[str, Any]
    found: list[Found] = []


class Failure(_Part):
    """Why a query failed."""

    error: str


class Usage(_Part):
    """Tokens, as the provider counted them."""

    input_tokens: Count
    output_tokens: Count


class Note(_Part):
    """A knowledge note that the model was shown."""

    slug: str
    score: Count
    claim: str
    path: str


class Cut(_Part):
    """A query, or `input`, that did not fit the prompt: its rows, and how many were shown whole."""

    query: str
    rows: Count
    shown: Count


class Unknown(_Part):
    """A value that a rule could not read, or a row that it lacked."""

    rule: str
    problem: str


class Result(_Part):
    """One decision."""

    playbook_id: str
    playbook_version: str
    bundle_digest: str
    session_id: str
    ran_at: Annotated[str, Field(json_schema_extra={"format": "date-time"})]
    duration_ms: float
    inputs: dict[str, Any]
    label: str
    decided_by: Literal["rule", "model", "default"]
    route: Literal["auto", "review"]
    review_reasons: list[ReviewReason]
    hard_rule_triggered: str | None
    undecided_rules: list[str]
    waiting_rules: list[str]
    confidence: Confidence
    queries_executed: list[str]
    evidence: dict[str, list[dict[str, Any]] | Failure] = Field(
        default={}, description="Absent only where a request asked for `brief`."
    )
    unmet_evidence_types: list[str]
    explanation: Explanation | None
    verdict: Verdict | None
    model_calls: Count
    model_problems: list[str]
    replies_recorded: bool
    usage: Usage
    taints: list[str]
    repairs: list[str]
    knowledge: list[Note]
    # A session that an earlier release stored has none of these.
    cut_evidence: list[Cut] = []
    shadow_matches: list[str] = []
    actions: list[str] = []
    notice: str | None = None
    scores: dict[str, Score] = {}
    signal_points: dict[str, dict[str, float]] = {}
    unknowns: list[Unknown] = []
    undecided_shadow_rules: list[str] = []
    tags: list[str] = []
    assumed_rules: list[str] = []
