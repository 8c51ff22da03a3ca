"""Tidies what a database's driver gives back: its rows, and its error messages."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Any

from playbook_runtime.errors import EvidenceError, visible

Mender = Callable[[Any], Any]


class RefusedError(EvidenceError):
    """The engine would not run a statement, though it was reached and had time."""


def mended(rows: Sequence[Any], menders: Sequence[Mender | None]) -> Sequence[Any]:
    """Return rows with each cell but a null passed through its column's mender, if it has one."""
    for at, mend in enumerate(menders):
        if mend:
            rows = [
                row if row[at] is None else (*row[:at], mend(row[at]), *row[at + 1 :])
                for row in rows
            ]
    return rows


def from_json(text: str) -> Any:
    """Return the value of JSON's text or null. Any other JSON stays as it is written."""
    return json.loads(text) if text.lstrip()[:1] == '"' or text.strip() == "null" else text


def timed_out(timeout: float) -> EvidenceError:
    """Return the error for a query that ran out of time."""
    return EvidenceError(f"timed out after {round(timeout, 3):g} s")


def one_line(error: object) -> str:
    """Return a driver's message without its excerpt of the statement, bounded and printable."""
    text = " ".join(str(error).split("\n\n")[0].split("\nLINE ")[0].split())
    return visible(text if len(text) <= 400 else text[:399] + "…") or type(error).__name__


def refused(cause: str) -> RefusedError:
    """Return the error for SQL that an engine would not run."""
    foreign = re.search(r"(?i)syntax error|no such function|function .* does not exist", cause)
    hint = "; if the SQL is for another engine, try `--transpile`" if foreign else ""
    return RefusedError(cause + hint)
