"""What an evaluation reports. docs/evaluation.md describes each field."""

from typing import Any, TypedDict


class LabelRates(TypedDict):
    """One label."""

    precision: float | None
    recall: float | None
    support: int


class Totals(TypedDict):
    """The figures of one slice, or of the whole set."""

    cases: int
    failed: int
    automatic: int
    wrong_automatic: int
    correct: int
    accuracy: float | None
    automation_rate: float | None
    review_recall: float | None
    needless_reviews: int
    calibration_error: float | None
    tainted_failures: int
    honest_wrong: int
    defaulted: int
    correct_by_default: int
    tokens: dict[str, int]
    confusion: dict[str, dict[str, int]]
    labels: dict[str, LabelRates]


class Bin(TypedDict):
    """The verdicts in one range of scores."""

    low: float
    high: float
    cases: int
    confidence: float | None
    accuracy: float | None


class Threshold(TypedDict):
    """What another `target_confidence` would have done."""

    target_confidence: float
    automatic: int
    wrong_automatic: int
    automation_rate: float | None


class Gate(TypedDict):
    """A limit that fails a CI job."""

    name: str
    limit: float
    value: float | None
    passed: bool


class FailedCase(TypedDict):
    """A case that a real database or model left with no answer."""

    id: str
    slice: str
    cause: str


class EvaluationReport(Totals):
    """The whole report."""

    playbook_id: str
    playbook_version: str
    replies_recorded: bool
    cases_replayed: int
    replies_reused: int
    model_errors: int
    unmeasured: int
    warnings: list[str]
    knowledge_hidden: int
    bins: list[Bin]
    target_confidence: float
    thresholds: list[Threshold]
    wrong_cases: list[dict[str, Any]]
    failed_cases: list[FailedCase]
    slices: dict[str, Totals]
    left_out: int
    model: str | None
    gates: list[Gate]
