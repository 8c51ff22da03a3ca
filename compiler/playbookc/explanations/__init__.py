"""What each diagnostic code means, kept in one file for each: `CODE.toml`.

A file has a one-line `summary`, a paragraph `why`, and the tables `failing` and `mended`. Each
table holds snippets by file name, which `base.project_with` lays over one small project.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from playbook_compiler.codes import SEVERITIES, Severity


@dataclass(frozen=True)
class Example:
    """Snippets by file name, where None is a missing file, and the encoding they are saved in."""

    files: dict[str, str | None]
    encoding: str = "UTF-8"


@dataclass(frozen=True)
class Explanation:
    """All that `playbookc explain` says about a code."""

    code: str
    severity: Severity
    summary: str
    why: str
    failing: Example
    mended: Example


@cache
def explanation_of(code: str) -> Explanation:
    """Return a code's explanation. Raises KeyError if there is no such code."""
    severity = SEVERITIES[code]
    data = tomllib.loads((files(__name__) / f"{code}.toml").read_text(encoding="utf-8"))
    failing, mended = (_example(data[key]) for key in ("failing", "mended"))
    why = " ".join(data["why"].split())
    return Explanation(code, severity, data["summary"], why, failing, mended)


def summary_of(code: str) -> str:
    """Return what a code means, in one sentence."""
    return explanation_of(code).summary


def _example(table: dict[str, str]) -> Example:
    # TOML has no null, so `false` marks a missing file.
    snippets = {name: text or None for name, text in table.items() if name != "encoding"}
    return Example(snippets, table.get("encoding", Example.encoding))
