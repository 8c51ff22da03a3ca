"""The bodies of requests and answers, apart from the result."""

from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field

from playbook_runtime.plan import InputField, Plan

_Id = Annotated[str, Field(min_length=1)]
_TYPES: dict[str, dict[str, str]] = {
    "float": {"type": "number"},
    "date": {"type": "string", "format": "date"},
    "datetime": {"type": "string", "format": "date-time"},
}


class _Request(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid")

    session_id: str | None = Field(
        default=None, description="With an audit store, a repeat returns the stored result."
    )
    now: str | None = Field(
        default=None, description="The run's clock, like 2026-06-01T12:00:00Z; else the real time."
    )


class RunRequest(_Request):
    """One case."""

    inputs: dict[str, Any] = {}


class JobRequest(_Request):
    """One item in a review queue. The playbook's other inputs come from `item_data`."""

    org_id: _Id
    item_id: _Id
    item_type_id: _Id
    item_data: dict[str, Any] = {}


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


def inputs_schema(plan: Plan) -> dict[str, Any]:
    """Describe a playbook's inputs as a JSON Schema."""
    return {
        "type": "object",
        "properties": {field.name: _input_schema(field) for field in plan.inputs},
        "required": [f.name for f in plan.inputs if f.required and f.default is None],
        "additionalProperties": False,
    }


def run_schema(plan: Plan) -> dict[str, Any]:
    """Describe a `RunRequest` for one playbook."""
    schema, inputs = RunRequest.model_json_schema(), inputs_schema(plan)
    schema["properties"]["inputs"] = inputs
    required = ["inputs"] if inputs["required"] else []
    return schema | {"title": f"{plan.id} request", "required": required}


def _input_schema(field: InputField) -> dict[str, Any]:
    pattern = None if field.pattern is None else f"^(?:{field.pattern})$"
    more = {"description": field.description or None, "default": field.default, "pattern": pattern}
    kind = _TYPES.get(field.type, {"type": field.type})
    return kind | {key: value for key, value in more.items() if value is not None}
