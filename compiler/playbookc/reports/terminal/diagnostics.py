"""Shows a diagnostic with its source line, and the fault underlined."""

import unicodedata
from collections import Counter
from collections.abc import Iterable

from click import style

from playbook_compiler import Diagnostic
from playbook_runtime.errors import visible
from playbookc.reports.figures import counted

_COLOURS = {"error": "red", "warning": "yellow", "note": "cyan"}
_CONTEXT = 60  # characters kept on each side of a fault in a long line
_MOST_LINES = 4


def render_diagnostic(diagnostic: Diagnostic) -> str:
    """Return the text for a terminal. `click.echo` drops the colours anywhere else."""
    colour = _COLOURS[diagnostic.severity]
    first, last = diagnostic.line, min(diagnostic.end_line, diagnostic.line + _MOST_LINES - 1)
    margin = " " * len(str(last))
    title = render_code(diagnostic.severity, diagnostic.code)
    lines = [
        f"{title}: {style(visible(diagnostic.message), bold=True)}",
        f"{margin}--> {visible(diagnostic.path)}:{first}:{diagnostic.column}",
    ]
    source = diagnostic.place.source
    numbers = range(first, last + 1) if source.text else []  # an unreadable file has no lines
    for number in numbers:
        text = source.line(number)
        start = diagnostic.column - 1 if number == first else len(text) - len(text.lstrip())
        end = diagnostic.end_column - 1 if number == diagnostic.end_line else len(text)
        if number > first and end <= start:
            continue
        before, fault, after = _window(text[:start], text[start:end], text[end:])
        marks = style("^" * max(1, _width(fault)), fg=colour, bold=True)
        lines.append(f"{number:>{len(margin)}} | {before}{fault}{after}".rstrip())
        lines.append(f"{margin} | {' ' * _width(before)}{marks}")
    if diagnostic.help:
        help = f"\n{margin}   ".join(map(visible, diagnostic.help.split("\n")))
        lines.append(f"{margin} = {style('help', bold=True)}: {help}")
    return "\n".join(lines) + "\n"


def render_code(severity: str, code: str) -> str:
    """Return, for example, "error[syntax]" in its colour."""
    return style(f"{severity}[{code}]", fg=_COLOURS[severity], bold=True)


def tally(diagnostics: Iterable[Diagnostic]) -> str:
    """Return, for example, "1 error, 2 warnings"."""
    counts = Counter(diagnostic.severity for diagnostic in diagnostics)
    parts = [counted(counts[name], name) for name in ("error", "warning", "note") if counts[name]]
    return ", ".join(parts) or "no problems"


def _window(before: str, fault: str, after: str) -> list[str]:
    if len(before) > 2 * _CONTEXT:
        before = "…" + before[-_CONTEXT:]
    if len(fault) > 2 * _CONTEXT:
        fault, after = fault[: 2 * _CONTEXT] + "…", ""
    if len(after) > 2 * _CONTEXT:
        after = after[:_CONTEXT] + "…"
    return [visible(part.replace("\t", "    ")) for part in (before, fault, after)]


def _width(text: str) -> int:
    wide = sum(unicodedata.east_asian_width(character) in "WF" for character in text)
    return len(text) + wide - sum(bool(unicodedata.combining(character)) for character in text)
