"""`playbookc.toml`, with `PLAYBOOKC_*` overrides."""

import os
import re
import tomllib
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from playbook_compiler.diagnostics import listed
from playbook_compiler.dialect_names import DIALECTS, dialect_named
from playbook_compiler.project import Project
from playbook_runtime.adapters.databases.options import time_zone_of
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.errors import PlaybookError, closest, shorten
from playbook_runtime.protocols import (
    DEFAULT_EVIDENCE_BUDGET,
    DEFAULT_MAX_ROWS,
    DEFAULT_MODEL_TIMEOUT,
    DEFAULT_TIMEOUT,
)
from playbook_runtime.secrets import redact
from playbookc.inputs.periods import read_length
from playbookc.inputs.reading import read_text
from playbookc.project.file_settings import FileSettings
from playbookc.project.tokens import SCOPES, Tokens

_PREFIX = "PLAYBOOKC_"
_SOURCE_PREFIX = f"{_PREFIX}SOURCES_"
_LOCATIONS = ("database", "audit")


class SettingsError(PlaybookError):
    """A setting is unknown or has a bad value."""


def _dialect(name: str) -> str:
    if (dialect := dialect_named(name)) is None:
        raise ValueError(f"it should be one of {', '.join(DIALECTS)}")
    return dialect


def _zones(given: object) -> object:
    for name in given.values() if isinstance(given, dict) else [given]:
        try:
            time_zone_of(None, str(name))
        except PlaybookError:
            raise ValueError("it should be `UTC` or a place, like `Asia/Tokyo`") from None
    return given


def _length(given: object) -> timedelta:
    try:
        return read_length(str(given))
    except ValueError:
        raise ValueError('it should be a length of time, like "90s", "10m" or "1h"') from None


class Settings(BaseModel):
    """Every setting. docs/command-line.md describes them."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    dialect: Annotated[str, AfterValidator(_dialect)] | None = None
    database: str | None = Field(default=None, min_length=1, repr=False)
    sources: dict[str, Annotated[str, Field(min_length=1)]] = Field(default={}, repr=False)
    time_zone: Annotated[Any, AfterValidator(_zones)] = None  # a name, or a table of them
    row_security: bool = False
    cases: str | None = Field(default=None, min_length=1)
    clock: str | None = Field(default=None, min_length=1)
    audit: str | None = Field(default=None, min_length=1, repr=False)
    second_look: float = Field(default=0, ge=0, le=1)
    hold: Annotated[timedelta, BeforeValidator(_length)] = timedelta(minutes=10)
    retired: list[str] = []
    query_timeout: float = Field(default=DEFAULT_TIMEOUT, gt=0, le=86_400)
    max_rows: int = Field(default=DEFAULT_MAX_ROWS, ge=1, le=10**9)
    model: str | None = Field(default=None, min_length=1)
    base_url: str | None = Field(default=None, min_length=1, repr=False)
    model_timeout: float = Field(default=DEFAULT_MODEL_TIMEOUT, gt=0, le=86_400)
    evidence_budget: int = Field(default=DEFAULT_EVIDENCE_BUDGET, ge=100)
    max_tokens: int | None = Field(default=None, ge=1)
    effort: str | None = Field(default=None, pattern="^[a-z]+$")
    token_limit_field: Literal["max_tokens", "max_completion_tokens"] | None = None
    structured_output: bool = True
    temperature: float | None = Field(default=None, ge=0, le=2)
    queues: dict[str, Annotated[str, Field(min_length=1)]] = {}
    tokens: Tokens = {}
    files: dict[str, FileSettings] = {}


_VARIABLES = Settings.model_fields.keys() - {"sources", "tokens", "retired"}


def is_select(cases: str) -> bool:
    """Say whether cases are given as SQL, and not as the name of a file or a table."""
    start = re.match(r"(?is)(?:\s|\(|--[^\n]*|/\*.*?\*/)*+(?:select|with)\b\s*[^\s._-]", cases)
    return start is not None and not os.path.exists(cases) and not format_of(cases)


def is_cases_file(cases: str, folder: Path = Path()) -> bool:
    """Say whether cases are given as a file, which may be missing."""
    looks_so = format_of(cases) or re.search(r"[/\\]", cases) or os.path.exists(folder / cases)
    return bool(looks_so) and not is_select(cases)


def settings_file(near: Path) -> Path | None:
    """Return the `playbookc.toml` that applies to a file or folder, if any does."""
    return Project.near(near).settings


def load_settings(near: Path, environment: Mapping[str, str] = os.environ) -> Settings:
    """Read the settings that apply to a file or folder, or raise SettingsError."""
    file = settings_file(near)
    written: dict[str, Any] = {}
    if file is not None:
        try:
            written = tomllib.loads(read_text(file))
        except (ValueError, RecursionError) as error:
            raise SettingsError(f"{file}: not valid TOML: {error}") from None
        _validate(written, f"{file}: the setting `{{}}`", strict=True)
        written |= {name: _beside(file, written[name]) for name in _LOCATIONS if name in written}
        if "cases" in written and is_cases_file(written["cases"], file.parent):
            written["cases"] = str(file.parent / os.path.expanduser(written["cases"]))
    named = written.get("sources", {})
    sources = {name.lower(): _beside(file, each) for name, each in named.items()}
    overrides: dict[str, Any] = {"sources": sources}
    for variable, value in environment.items():
        name = variable.removeprefix(_PREFIX).lower()
        if variable.startswith(_SOURCE_PREFIX) and value:
            name = name.removeprefix("sources_")  # a variable's name cannot hold a `-`
            sources[next((x for x in sources if x.replace("-", "_") == name), name)] = value
        # Other programs may share the prefix, so only a near miss counts as a mistake.
        elif variable.startswith(_PREFIX) and value and closest(name, _VARIABLES, 0.85):
            overrides[name] = value
    settings = _validate(written | overrides, f"the variable `{_PREFIX}{{}}`", strict=False)
    if isinstance(settings.time_zone, dict):
        for name in settings.time_zone:
            if name.lower() not in ("database", *sources):
                raise SettingsError(
                    f"{file}: `[time_zone]` names {shorten(name)}, which is no source; "
                    f"use {listed(['database', *sources], 'or')}"
                )
    return settings


def _beside(file: Path | None, location: str) -> str:
    """Return a location with any path in it taken from the folder of the settings."""
    if file is None or "://" in location or "=" in location:
        return location
    return str(file.parent / os.path.expanduser(location))


def _validate(values: dict[str, Any], subject: str, strict: bool) -> Settings:
    try:
        return Settings.model_validate(values, strict=strict)
    except ValidationError as error:
        first = error.errors()[0]
    spell = str if strict else str.upper
    name = ".".join(map(str, first["loc"]))
    subject = spell(name).join(subject.rsplit("{}", 1))
    if (
        first["loc"][1:]
        and first["loc"][-1] in Settings.model_fields
        and first["type"] == "extra_forbidden"
    ):
        raise SettingsError(f"{subject} is inside a table; move it above the first `[table]`")
    if first["loc"][0] == "tokens":  # the value may be a token that was pasted by mistake
        raise SettingsError(
            f"{subject} is not valid; a token has a plain name, a `sha256` of its own, and "
            f"`scopes` among {listed(SCOPES)}. `playbookc token` writes one"
        )
    if first["type"] == "extra_forbidden":
        near = closest(name, Settings.model_fields)
        help = (
            f"did you mean `{spell(near)}`?"
            if near
            else f"use {listed(Settings.model_fields, 'or')}"
        )
        raise SettingsError(f"{subject} is unknown; {help}")
    problem = first["msg"].removeprefix("Value error, ").replace("Input should", "it should")
    problem = problem.partition(", unable to")[0]
    if type(first["input"]) is str and first["type"] in ("int_type", "float_type", "bool_type"):
        problem += ", with no quotes"
    raise SettingsError(f"{subject} is {shorten(redact(str(first['input'])))}, but {problem}")
