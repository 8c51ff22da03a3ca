"""What a run returns."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal

from playbook_runtime.protocols import Exchange
from playbook_runtime.run.confidence import Confidence
from playbook_runtime.values import to_json

ReviewReason = Literal[
    "undecided_rule", "label_needs_review", "no_model", "no_verdict", "model_error",
    "budget_exhausted", "low_confidence", "conflicting_verdicts", "tainted_reply",
    "missing_evidence", "unknown_value",
]  # fmt: skip
_HEADLINE = (
    "session_id", "playbook_id", "playbook_version", "label", "route", "decided_by",
    "hard_rule_triggered", "tags", "assumed_rules", "repeated",
)  # fmt: skip


@dataclass
class Result:
    """One decision. docs/runtime.md describes each field."""

    playbook_id: str
    playbook_version: str
    bundle_digest: str
    session_id: str
    ran_at: datetime
    duration_ms: float
    inputs: dict[str, Any]
    label: str
    decided_by: Literal["rule", "model", "default"]
    route: Literal["auto", "review"]
    review_reasons: list[str]
    hard_rule_triggered: str | None
    undecided_rules: list[str]
    waiting_rules: list[str]
    confidence: Confidence
    queries_executed: list[str]
    evidence: dict[str, Any]
    unmet_evidence_types: list[str]
    explanation: dict[str, Any] | None
    verdict: dict[str, Any] | None = None
    model_calls: int = 0
    model_problems: list[str] = field(default_factory=list)
    replies_recorded: bool = False
    usage: dict[str, int] = field(default_factory=lambda: {"input_tokens": 0, "output_tokens": 0})
    taints: list[str] = field(default_factory=list)
    repairs: list[str] = field(default_factory=list)
    knowledge: list[dict[str, Any]] = field(default_factory=list)
    exchanges: tuple[Exchange, ...] = field(default=(), repr=False, compare=False)
    cut_evidence: list[dict[str, Any]] = field(default_factory=list)
    shadow_matches: list[str] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    notice: str | None = None
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)
    signal_points: dict[str, dict[str, float]] = field(default_factory=dict)
    unknowns: list[dict[str, str]] = field(default_factory=list)
    undecided_shadow_rules: list[str] = field(default_factory=list)
    tags: list[str] = field(default_factory=list)
    assumed_rules: list[str] = field(default_factory=list)
    repeated: bool = field(default=False, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return a copy of the result as JSON data, without the prompts and raw replies."""
        data: dict[str, Any] = to_json(self.fields())
        return data

    def headline(self) -> dict[str, Any]:
        """Return what a log or a trace may say: the decision, with no input or evidence."""
        fields = vars(self)
        return {name: fields[name] for name in _HEADLINE}

    def fields(self) -> dict[str, Any]:
        """Return what `to_dict` holds, with the values neither copied nor converted."""
        fields = {**vars(self), "confidence": self.confidence._asdict()}
        del fields["exchanges"], fields["repeated"]
        return fields
