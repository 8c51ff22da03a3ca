"""The format of `*.tests.yaml`. Each description here is also the editor's help for that key."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema

from playbook_compiler.documents.fields import Boolean, Id, Section, Share, problem
from playbook_compiler.documents.tree import resolve
from playbook_runtime.errors import shorten
from playbook_runtime.run.result import ReviewReason
from playbook_runtime.values import convert

DEFAULT_NOW = "2026-01-01T00:00:00Z"


def _time(text: str) -> str:
    try:
        convert(text, "datetime")
    except ValueError:
        help = "write it like `2026-01-31T09:30:00Z`"
        raise problem("invalid-value", f"{shorten(text)} is not a date and time", help) from None
    return text


def _rows(value: Any) -> Any:
    if isinstance(value, list) and all(isinstance(row, dict) for row in value):
        return value
    if isinstance(value, dict) and list(value) == ["error"] and isinstance(value["error"], str):
        return value
    help = "write `[{column: value}]` for rows, `[]` for none, or `{error: why}` for a failure"
    raise problem("invalid-value", "this is neither a list of rows nor an `error`", help)


def _reply(value: Any) -> Any:
    if not isinstance(value, str | dict):
        help = "write what the model says, like `{verdict: ALLOW, rationale: ...}`"
        raise problem("invalid-value", "a reply should be text, or keys with values", help)
    return value


_FAILURE = {
    "type": "object",
    "properties": {
        "error": {"type": ["string", "number", "boolean"], "description": "Why it failed."}
    },
    "required": ["error"],
    "additionalProperties": False,
}
Time = Annotated[str, AfterValidator(_time)]
Rows = Annotated[
    Any,
    AfterValidator(_rows),
    WithJsonSchema({"anyOf": [{"type": "array", "items": {"type": "object"}}, _FAILURE]}),
]
Event = Annotated[Any, WithJsonSchema({"type": ["string", "object", "array", "null"]})]
Reply = Annotated[
    Any, AfterValidator(_reply), WithJsonSchema({"type": ["string", "number", "boolean", "object"]})
]


class ConfidenceRange(Section):
    """The range that the confidence score must be in. Both ends count."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    min: Share | None = Field(default=None, description="The lowest score that passes.")
    max: Share | None = Field(default=None, description="The highest score that passes.")

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.min is None and self.max is None:
            raise problem("missing-field", "`confidence` asserts nothing", "give `min` or `max`")
        if self.min is not None and self.max is not None and self.min > self.max:
            raise problem("invalid-value", "`min` is above `max`, so no score passes", "swap them")
        return self


class ExpectedScore(Section):
    """What one score must come to. A number alone stands for its `total`."""

    @classmethod
    def __get_pydantic_json_schema__(cls, schema: Any, handler: Any) -> dict[str, Any]:
        return {"anyOf": [{"type": "number"}, handler(schema)]}

    total: Annotated[float, Field(strict=True), BeforeValidator(resolve)] | None = Field(
        default=None, description="The sum of its points."
    )
    signals: list[str] | None = Field(
        default=None, description="Every signal that must hold, in any order."
    )

    @model_validator(mode="after")
    def _asserts_something(self) -> Self:
        if self.total is None and self.signals is None:
            raise problem(
                "missing-field", "this score asserts nothing", "give `total` or `signals`"
            )
        return self


def _as_score(value: Any) -> Any:
    return value if isinstance(value, dict) else {"total": value}


class Expect(Section):
    """What the result must be. Only the keys given are compared."""

    model_config = ConfigDict(json_schema_extra={"minProperties": 1})

    label: str | None = Field(default=None, description="The label that the case must get.")
    rule: str | None = Field(
        default=None, description="The rule that must decide. `none` or null: no rule may match."
    )
    route: Literal["auto", "review"] | None = Field(
        default=None, description="Whether the case is decided automatically or goes to a person."
    )
    review_reasons: list[ReviewReason] | None = Field(
        default=None, description="Every reason for review, in any order."
    )
    confidence: ConfidenceRange | None = Field(default=None, description=ConfidenceRange.__doc__)
    shadow_matches: list[str] | None = Field(
        default=None, description="Every shadow rule that must match, in any order."
    )
    tags: list[str] | None = Field(default=None, description="Every tag, in any order.")
    assumed_rules: list[str] | None = Field(
        default=None, description="Every rule or tag that `on_failure` settles, in any order."
    )
    actions: list[str] | None = Field(default=None, description="Every action, in order.")
    notice: str | None = Field(default=None, description="The notice, with its values.")
    scores: dict[str, Annotated[ExpectedScore, BeforeValidator(_as_score)]] | None = Field(
        default=None, description="For some scores, a total, or `total` and `signals`."
    )

    @model_validator(mode="before")
    @classmethod
    def _asserts_something(cls, data: Any) -> Any:
        if isinstance(data, dict) and all(
            value is None and key in cls.model_fields and key != "rule"
            for key, value in data.items()
        ):
            help = "give a `label`, `rule`, `route`, `review_reasons` or `confidence`"
            raise problem("missing-field", "`expect` asserts nothing", help)
        return data


class Example(Section):
    """One case, and the result that it must have."""

    model_config = ConfigDict(
        json_schema_extra={
            "not": {
                "required": ["evidence", "tables"],
                "properties": {"evidence": {"type": "object"}, "tables": {"type": "object"}},
            }
        }
    )

    name: Id = Field(description="What the test shows, in a few words.")
    input: dict[str, Any] = Field(default={}, description="The case's inputs, over the file's.")
    event: Event = Field(
        default=None,
        description="The event that holds the inputs, or the path of a JSON file with it. It "
        "takes the place of the file's `event` and `input`.",
    )
    now: Time | None = Field(default=None, description="The clock, in place of the file's.")
    evidence: dict[str, Rows] | None = Field(
        default=None,
        description="The rows of each query, or its `error`. A query left out has no rows.",
    )
    tables: dict[str, Rows] | None = Field(
        default=None,
        description="The rows of each table, on which the real SQL runs, or an `error` that "
        "fails the queries that read it.",
    )
    decisions: Rows | None = Field(
        default=None,
        description="Earlier decisions, like `[{label: REMOVE, ago: 2d, times: 3}]`, "
        "or an `error`.",
    )
    replies: list[Reply] | None = Field(
        default=None, description="What the model says, one reply a call. Without it, no model."
    )
    always_ask: Boolean = Field(
        default=False, description="Ask the model even when a rule bypasses it."
    )
    expect: Expect = Field(description="What the result must be, like `{label: REMOVE}`.")

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.evidence is not None and self.tables is not None:
            help = "keep `evidence` to test the rules alone, or `tables` to test the SQL too"
            raise problem("invalid-value", "this test has both `evidence` and `tables`", help)
        return self


class TestFile(Section):
    """Tests of one playbook."""

    __test__ = False  # pytest would take the name for a test of its own

    playbook: str | None = Field(
        default=None,
        description="The playbook's path from this file, if its name differs from this file's.",
    )
    now: Time = Field(default=DEFAULT_NOW, description="The clock of every test.")
    input: dict[str, Any] = Field(default={}, description="Inputs that every test starts from.")
    event: Event = Field(
        default=None,
        description="The event that every test starts from, or the path of a JSON file with it.",
    )
    tests: list[Example] = Field(
        min_length=1, description="The tests, each with a `name` and an `expect`."
    )
