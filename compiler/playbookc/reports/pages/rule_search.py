"""The pages of `try`, `tune` and `learn`."""

from collections.abc import Mapping
from typing import Any

from playbookc.reports import rule_search
from playbookc.reports.pages.rendering import render
from playbookc.reports.tables import rule_search as tables


def finding_page(command: str, summary: Mapping[str, Any]) -> str:
    """Return the page for the summary that one of those commands gives."""
    return render(command, summary=summary, say=rule_search, tables=tables)
