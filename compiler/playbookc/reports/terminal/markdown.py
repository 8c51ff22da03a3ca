"""Text that stays text in a pull request."""

import re

from playbook_runtime.errors import visible
from playbookc.reports.tables import Table


def code(text: str) -> str:
    """Return text as inline code."""
    ticks, pad = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{pad}{visible(text)}{pad}{ticks}"


def block(text: str, language: str) -> str:
    """Return lines of text as a block of code."""
    fence = _ticks(text, 3)
    return f"{fence}{language}\n{text}\n{fence}"


def prose(text: str) -> str:
    """Keep plain names as code, and escape whatever else Markdown would act on."""
    return re.sub(
        r"(`[\w :.-]+`)|([`*_\[\]<>&\\~@#])", lambda m: m[1] or f"\\{m[2]}", visible(text)
    )


def words(text: str) -> str:
    """As `prose`, for text from data: only code stops a mention, a link or a formula."""
    may_link = re.search(r"[@#$\\]|://|www\.|:\w+:", text, re.IGNORECASE)
    return code(text) if may_link else prose(text)


def pipe_table(table: Table) -> str:
    """Return a table as GitHub writes them."""
    # Parsers differ on a bar after a backslash, so a cell gets one that only looks the same.
    head, *body = ([words(cell.replace("|", "¦")) for cell in row] for row in table.texts())
    rule = ["---" if at < table.words else "--:" for at in range(len(head))]
    return "\n".join(f"| {' | '.join(row)} |" for row in (head, rule, *body))


def _ticks(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])
