"""The errors that the runtime raises on purpose. Each message is fit to show to a user."""

import re
from collections.abc import Iterable
from typing import Any

SURELY_MEANT = 0.85  # names that are this alike, for `closest`, are taken to mean the same
# A joiner is part of the spelling between letters of Persian, Hindi and the like, and of emoji.
_LETTER, _EMOJI = "[\u0620-\u06d3\u0900-\u0dff]", "[\u2600-\u27bf\ufe0f\U0001f000-\U0001faff]"
_JOINER_IN_SPELLING = f"(?<={_LETTER})[\u200c\u200d](?={_LETTER})|(?<={_EMOJI})\u200d(?={_EMOJI})"


class PlaybookError(Exception):
    """The base of every error below."""


class BundleError(PlaybookError):
    """A bundle is unreadable, damaged or of a newer format."""


class InputError(PlaybookError, ValueError):
    """A case's input is missing or invalid. `field` names it, and `path` its place in an event."""

    def __init__(self, field: str, problem: str, path: str | None = None) -> None:
        super().__init__(field, problem, path)
        self.field, self.problem, self.path = field, problem, path

    def __str__(self) -> str:
        where = "" if self.path in (None, self.field) else f", at `{self.path}`,"
        return f"input `{self.field}`{where} {self.problem}"


class EvidenceError(PlaybookError):
    """A query failed, or an evidence store could not be opened."""


class UnreachableError(EvidenceError):
    """A server takes no connection for now. Unlike a wrong path or password, that may pass."""


class ModelError(PlaybookError):
    """A model could not be set up, or gave no reply."""


class AuditError(PlaybookError):
    """An audit store could not be opened, read or written, or a record in it is damaged."""


class SessionConflictError(AuditError):
    """A session id is already stored, with other inputs or another bundle, or was erased.

    If only the playbook's version differs, `result` is the stored `Result`.
    """

    result: Any = None


class ErasedError(SessionConflictError):
    """A session was erased, so it can be neither read nor decided again."""


class RecordedError(PlaybookError):
    """A failure played back from a record. Its text is already fit to show, and is kept as is."""


def needs_extra(who: str, extra: str, kind: type[PlaybookError] = EvidenceError) -> PlaybookError:
    """Return the error for a library that is not installed. `who` is like "Spark needs"."""
    from importlib.util import find_spec

    project = "." if find_spec("playbook_compiler") else "./runtime"  # whichever is installed
    return kind(f'{who} the `{extra}` extra; in a clone, run `pip install "{project}[{extra}]"`')


def shorten(value: object, width: int = 60) -> str:
    """Quote a user's value for a message: one line, bounded, with nothing invisible."""
    if isinstance(value, int) and value.bit_length() > 1000:
        return "a very large number"
    text = str(value).lower() if isinstance(value, bool) else str(value)  # as JSON spells it
    if len(text) > width:
        text = text[: width - 1] + "…"
    return f"`{visible(text)}`"


def closest(name: str, choices: Iterable[str], cutoff: float = 0.65) -> str | None:
    """Return the choice that `name` is most likely a slip for, if any."""
    from difflib import get_close_matches

    by_folded = {choice.lower(): choice for choice in choices}
    matches = get_close_matches(name[:200].lower(), by_folded, 1, cutoff)
    return by_folded[matches[0]] if matches else None


def visible(text: str) -> str:
    """Spell out control and direction characters, so that text cannot steer a terminal."""
    if text.isprintable():
        return text
    spelling = {found.start() for found in re.finditer(_JOINER_IN_SPELLING, text)}
    return "".join(
        c if c.isprintable() or at in spelling else c.encode("unicode_escape").decode()
        for at, c in enumerate(text)
    )


def is_interruption(error: Exception) -> bool:
    """Say whether this is how DuckDB reports a Ctrl-C. Not every version gives the cause."""
    is_bare = isinstance(error, RuntimeError) and str(error) == "Query interrupted"
    return is_bare or isinstance(error.__cause__, KeyboardInterrupt)


def describe_exception(error: BaseException) -> str:
    """Say in one line what an organisation's own part raised, without any password in it."""
    from playbook_runtime.secrets import redact

    if isinstance(error, RecordedError):
        return str(error)
    kind = "" if isinstance(error, PlaybookError) else f"{type(error).__name__}: "
    return " ".join((kind + redact(str(error))).split())[:1000]
