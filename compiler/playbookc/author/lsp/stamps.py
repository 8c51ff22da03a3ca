"""Tells whether a backtest's figures still belong to a playbook."""

import hashlib
import os

from playbook_compiler.pipeline import Analysis
from playbook_runtime import Bundle
from playbookc.project.services import Services


def stamp(analysis: Analysis, services: Services) -> str | None:
    """Sum up all that a backtest reads, but for the database. A playbook with errors has none."""
    if analysis.checked is None or analysis.report.has_errors:
        return None
    cases = services.settings.cases
    saved = os.stat(cases) if cases and os.path.isfile(cases) else None
    read = (
        Bundle(analysis.checked.plan).digest,  # the plan holds the SQL, the lists and the imports
        services.settings.model_dump(),
        services.column_types(),
        saved and (saved.st_mtime_ns, saved.st_size),
    )
    return hashlib.sha256(repr(read).encode()).hexdigest()
