"""The base of the document models, and the kinds of field that they share."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator
from pydantic.json_schema import WithJsonSchema
from pydantic_core import PydanticCustomError

from playbook_compiler.documents.tree import Unquoted, resolve
from playbook_runtime.errors import shorten

FLOATING = ("latest", "head", "main", "master", "current")
VERSION = r"(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)\.(0|[1-9][0-9]*)"
SWITCHES = {"yes": True, "on": True, "no": False, "off": False}


class Section(BaseModel):
    """A mapping in a document. An unknown key is an error, and an empty value is no value."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _drop_empty(cls, data: Any) -> Any:
        if isinstance(data, dict) and None in data.values():
            known = {field.alias or name for name, field in cls.model_fields.items()}
            return {k: v for k, v in data.items() if v is not None or k not in known}
        return data


def problem(code: str, message: str, help: str) -> PydanticCustomError:
    """Return a validation error that becomes this very diagnostic."""
    return PydanticCustomError(
        "diagnostic", "{text}", {"code": code, "text": message, "help": help}
    )


def version_problem(version: str) -> tuple[str, str, str] | None:
    """Return the code, message and help for a version that is not `X.Y.Z`."""
    if re.fullmatch(VERSION, version):
        return None
    if version.lower() in FLOATING:
        help = "name an exact version, like `1.0.0`, so that a decision can be repeated"
        return "floating-version", f"`{version}` is not a fixed version", help
    help = "write three numbers with no leading zeros, like `1.0.0`"
    return "invalid-version", f"{shorten(version)} is not a version", help


def _version(text: str) -> str:
    if found := version_problem(text):
        raise problem(*found)
    return text


def shaped(pattern: str, noun: str, help: str) -> Any:
    """Return the annotations of text that must match a pattern as a whole."""
    compiled = re.compile(pattern)

    schema: dict[str, Any] = {"pattern": f"^(?:{pattern})$"}
    # Typed without quotes, these look like a number or a boolean to other tools.
    samples = {"string": "x", "number": "0.5", "boolean": "true"}
    schema["type"] = [kind for kind, text in samples.items() if compiled.fullmatch(text)]
    if "number" in schema["type"] and not compiled.fullmatch("-1"):
        schema["minimum"] = 0

    def check(text: str) -> str:
        if not compiled.fullmatch(text):
            raise problem("invalid-value", f"{shorten(text)} cannot be {noun}", help)
        return text

    return AfterValidator(check), WithJsonSchema(schema)


def _switch(value: Any) -> Any:
    return SWITCHES.get(value.lower(), value.resolve()) if isinstance(value, Unquoted) else value


def _whole(value: Any) -> Any:
    value = resolve(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


Boolean = Annotated[bool, Field(strict=True), BeforeValidator(_switch)]
Count = Annotated[int, Field(strict=True, ge=0, le=10**15), BeforeValidator(_whole)]
Positive = Annotated[int, Field(strict=True, ge=1, le=10**15), BeforeValidator(_whole)]
Share = Annotated[float, Field(strict=True, ge=0, le=1), BeforeValidator(resolve)]
Version = Annotated[
    str, AfterValidator(_version), WithJsonSchema({"type": "string", "pattern": f"^{VERSION}$"})
]
_ID = shaped(r"\S([^\r\n]*\S)?", "an id", "write one line, with no space at either end")
Id = Annotated[str, *_ID]
