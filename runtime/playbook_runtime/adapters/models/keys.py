"""Reading API keys, and keeping them out of whatever a server or program says."""

import os
import re

from playbook_runtime.errors import ModelError, visible

OPENAI_KEY = "OPENAI_API_KEY"
AZURE_KEY = "AZURE_OPENAI_API_KEY"
ANTHROPIC_KEY = "ANTHROPIC_API_KEY"
SERVER_KEY = "PLAYBOOKC_MODEL_KEY"  # for any server that is not a provider's own
KEYS = (OPENAI_KEY, AZURE_KEY, ANTHROPIC_KEY, SERVER_KEY)

# Local servers are given placeholders such as `x` or `none`. Hiding those would alter verdicts.
_SHORTEST_SECRET = 8
_QUOTE_WIDTH = 400


def read_key(variable: str) -> str | None:
    """Return the key in an environment variable, without the white space around it."""
    key = os.environ.get(variable, "").strip()
    if key and not re.fullmatch(r"[!-~]+", key):
        raise ModelError(f"{variable} holds a space, line break or non-ASCII character")
    return key or None


class KeyMask:
    """Hides the keys that were in the environment when it was made."""

    def __init__(self) -> None:
        values = " ".join(os.environ.get(name, "") for name in KEYS)
        keys = sorted(values.split(), key=len, reverse=True)
        spellings = [_spellings(key) for key in keys if len(key) >= _SHORTEST_SECRET]
        self._pattern = re.compile("|".join(spellings)) if spellings else None

    def hide(self, text: str) -> str:
        """Replace each key with `***`."""
        return self._pattern.sub("***", text) if self._pattern else text

    def quote(self, text: str, *, tail: bool = False) -> str:
        """Return the start or end of `text` as one safe line."""
        line = " ".join(self.hide(text).split())  # hidden first, lest the cut leave half a key
        if len(line) > _QUOTE_WIDTH:
            line = "…" + line[-_QUOTE_WIDTH:] if tail else line[:_QUOTE_WIDTH] + "…"
        return visible(line)


def _spellings(key: str) -> str:
    """A pattern for the key as it is, or with its punctuation escaped for JSON or a URL."""
    return "".join(
        c if c.isalnum() else rf"(?:\\?{re.escape(c)}|(?i:(?:%|\\u00){ord(c):02x}))" for c in key
    )
