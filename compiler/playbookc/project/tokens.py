"""The named tokens under `[tokens]` in the settings."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, TypeAdapter

from playbook_runtime.errors import PlaybookError
from playbookc.inputs.reading import read_text

Scope = Literal["decide", "read", "review", "metrics", "set-the-clock"]
SCOPES: tuple[Scope, ...] = get_args(Scope)
NAME = r"^[\w][\w.@ -]{0,99}$"


class TokenSettings(BaseModel):
    """One token. Only its digest is written down, so the file can be committed."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    sha256: str = Field(pattern="^[0-9a-fA-F]{64}$")
    scopes: list[Scope]


def _distinct(tokens: dict[str, TokenSettings]) -> dict[str, TokenSettings]:
    # Otherwise one holder's work would be recorded under another's name.
    if (
        len({x.sha256.lower() for x in tokens.values()}) < len(tokens)
        or "PLAYBOOKC_TOKEN" in tokens
    ):
        raise ValueError
    return tokens


Tokens = Annotated[
    dict[Annotated[str, Field(pattern=NAME)], TokenSettings], AfterValidator(_distinct)
]


def sound_tokens(file: Path | None) -> dict[str, TokenSettings]:
    """Return the entries that can still be read from settings with a fault somewhere.

    Any other token counts as withdrawn, since that may be what the edit meant.
    """
    try:
        text = "" if file is None else read_text(file)
    except (OSError, PlaybookError):
        return {}
    found: dict[str, TokenSettings] = {}
    adapter = TypeAdapter[dict[str, TokenSettings]](Tokens)
    # A table at a time, so that bad TOML in one of them leaves the others readable.
    for table in re.split(r"(?m)^(?=[ \t]*\[)", text):
        for name, entry in _entries(table).items():
            with suppress(ValueError):
                found = adapter.validate_python(found | {name: entry})
    return found


def _entries(table: str) -> dict[str, Any]:
    try:
        entries = tomllib.loads(table).get("tokens")
    except (ValueError, RecursionError):
        return {}
    return entries if isinstance(entries, dict) else {}
