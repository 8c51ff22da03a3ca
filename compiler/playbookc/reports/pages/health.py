"""The page of `health`."""

from collections.abc import Mapping
from typing import Any

from playbookc.reports.pages.rendering import render
from playbookc.reports.tables import health as tables


def health_page(health: Mapping[str, Any]) -> str:
    """Return the page for what `health --format json` prints."""
    return render("health", health=health, tables=tables)
