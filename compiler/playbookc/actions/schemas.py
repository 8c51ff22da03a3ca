"""JSON Schemas of the files that playbookc reads and writes, made from the models."""

import json
from typing import Any

from pydantic import BaseModel
from pydantic.json_schema import GenerateJsonSchema

from playbook_compiler.documents.fields import Section
from playbook_compiler.playbook import Playbook
from playbook_compiler.shared import Shared
from playbookc.author.testing.model import TestFile
from playbookc.measure.evaluation.loading import GoldenRow
from playbookc.reports.result_model import Result

MODELS: dict[str, type[BaseModel]] = {
    "playbook": Playbook,
    "tests": TestFile,
    "result": Result,
    "golden": GoldenRow,
    "definitions": Shared,
}


class _Plain(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class _AsTyped(_Plain):
    """Allows what our loader allows: `31` where text is wanted, and a key with no value."""

    def str_schema(self, schema: Any) -> dict[str, Any]:
        return {**super().str_schema(schema), "type": ["string", "number", "boolean"]}

    def model_schema(self, schema: Any) -> dict[str, Any]:
        described = super().model_schema(schema)
        for name, field in described.get("properties", {}).items():
            if name not in described.get("required", ()):
                notes = {key: field.pop(key) for key in ("description", "default") if key in field}
                options = field.get("anyOf", [field])
                if {"type": "null"} not in options:
                    options = [*options, {"type": "null"}]
                described["properties"][name] = {**notes, "anyOf": options}
        return described


def schema_text(name: str) -> str:
    """Return one of the schemas, as it is committed."""
    model = MODELS[name]
    generator = _AsTyped if issubclass(model, Section) else _Plain
    schema = {
        "$schema": generator.schema_dialect,
        **model.model_json_schema(schema_generator=generator),
    }
    return json.dumps(schema, indent=2, ensure_ascii=False) + "\n"
