"""Diagnostics as data. The command line and the editor only render them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from playbook_compiler.codes import SEVERITIES, Severity
from playbook_compiler.ignores import find_ignores
from playbook_compiler.source import Files, Place, Source, UnreadableError
from playbook_runtime.errors import PlaybookError, closest, shorten, visible

_CHOICES_SHOWN = 12
# Matching costs time for each candidate, and nobody reads this many suggestions.
_SUGGESTION_BUDGET = 200_000


@dataclass(frozen=True)
class Fix:
    """Text to put in the place of a diagnostic. A `safe` fix cannot change what was meant."""

    replacement: str
    safe: bool = False


@dataclass(frozen=True)
class Diagnostic:
    """One problem. Lines and columns count characters from 1, and the end is exclusive."""

    code: str
    severity: Severity
    message: str
    help: str | None
    path: str
    line: int
    column: int
    end_line: int
    end_column: int
    fix: Fix | None
    place: Place = field(compare=False, repr=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the diagnostic as JSON data."""
        data = {name: value for name, value in vars(self).items() if name != "place"}
        return {**data, "fix": self.fix and dict(vars(self.fix))}

    def __str__(self) -> str:
        where = f"{self.path}:{self.line}:{self.column}"
        return f"{where}: {self.severity}[{self.code}]: {self.message}"


class CompileError(PlaybookError):
    """A playbook has errors. `diagnostics` holds them, with any warnings and notes."""

    def __init__(self, diagnostics: list[Diagnostic]) -> None:
        super().__init__(diagnostics)
        self.diagnostics = diagnostics

    def __str__(self) -> str:
        errors = (d for d in self.diagnostics if d.severity == "error")
        return "\n".join(f"{d}\n  help: {d.help}" if d.help else str(d) for d in errors)


class Report:
    """Collects the diagnostics of one check."""

    def __init__(self) -> None:
        self._found: dict[Diagnostic, None] = {}
        self._silenced: set[tuple[Path, int, str]] = set()
        self._suggestion_budget = _SUGGESTION_BUDGET
        self.has_errors = False

    def add(
        self, code: str, place: Place, message: str, help: str | None = None, fix: Fix | None = None
    ) -> None:
        """Record a problem, once."""
        source, severity = place.source, SEVERITIES[code]
        where = (*source.position(place.start), *source.position(place.end))
        if (source.path, where[0], code) in self._silenced:
            return
        message = visible(message)  # it may quote what was typed
        found = Diagnostic(code, severity, message, help, str(source.path), *where, fix, place)
        self._found[found] = None
        self.has_errors |= severity == "error"

    def unknown(
        self, code: str, place: Place, message: str, name: str, choices: Collection[str], noun: str
    ) -> str | None:
        """Record an unknown name, with the nearest choice (returned) or else all of them."""
        self._suggestion_budget -= len(choices)
        nearest = closest(name, choices) if self._suggestion_budget > 0 else None
        if nearest is not None:
            # A quoted or escaped name is mended by replacing just the name.
            fix = Fix(place.text.replace(name, nearest, 1)) if name in place.text else None
            self.add(code, place, message, f"did you mean {shorten(nearest)}?", fix)
        else:
            help = f"the {noun} are {listed(choices)}" if choices else f"there are no {noun}"
            self.add(code, place, message, help)
        return nearest

    def read(self, files: Files, path: Path) -> Source | None:
        """Read a file and take note of its `ignore` comments, or record why it cannot be read."""
        try:
            source = files.read(path)
        except UnreadableError as error:
            self.add(error.code, Place(Source(path, "")), str(error))
            return None
        for place, lines in find_ignores(source):
            code = place.text
            if SEVERITIES.get(code) == "error":
                message = f"`{code}` is an error, and errors cannot be silenced"
                self.add("unused-ignore", place, message, "remove this comment")
            elif code in SEVERITIES:
                self._silenced.update((source.path, line, code) for line in lines)
            else:
                message = "this comment names no warning, so it silences nothing"
                quiet = [name for name, severity in SEVERITIES.items() if severity != "error"]
                self.unknown("unused-ignore", place, message, code, quiet, "warnings")
        return source

    def sibling(self) -> "Report":
        """Return an empty report that heeds the same `ignore` comments."""
        report = Report()
        report._silenced = self._silenced
        return report

    def sorted(self) -> list[Diagnostic]:
        """Return the diagnostics by file and position."""
        return in_order(self._found)


def in_order(diagnostics: Iterable[Diagnostic]) -> list[Diagnostic]:
    """Sort diagnostics by file and position, dropping repeats."""
    return sorted(dict.fromkeys(diagnostics), key=lambda d: (d.path, d.line, d.column))


def listed(names: Collection[str], last: str = "and") -> str:
    """Spell out names for a message: "`a`, `b` and `c`"."""
    shown = [shorten(name) for name, _ in zip(names, range(_CHOICES_SHOWN), strict=False)]
    if len(names) > _CHOICES_SHOWN:
        shown.append(f"{len(names) - _CHOICES_SHOWN} more")
    return f" {last} ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
