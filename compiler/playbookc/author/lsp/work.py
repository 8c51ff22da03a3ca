"""What the server has a worker do. Each imports what it needs, which the server never loads."""

from collections.abc import Iterable
from pathlib import Path

from playbook_compiler.diagnostics import Diagnostic
from playbook_runtime.errors import PlaybookError
from playbookc.actions.listener import Listener
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.backtest import BacktestReport


def measure(
    path: Path, unsaved: dict[Path, str], listener: Listener
) -> tuple[BacktestReport, str | None]:
    """Backtest a playbook, and return the summary with the stamp of what was read."""
    from playbookc.actions.backtest import backtest
    from playbookc.author.lsp.stamps import stamp
    from playbookc.project.services import Services, needs_evidence

    with Services(path) as services:
        if not services.settings.cases:
            raise PlaybookError("set `cases` in playbookc.toml")
        analysis = analyse_playbook(path, unsaved)
        _refuse_errors("the playbook has errors", analysis.diagnostics)
        bundle = analysis.bundle()
        if needs_evidence(bundle) and not services.has_evidence:
            raise PlaybookError("set `database` or `[sources]` in playbookc.toml")
        # Taken first, so that a change during the run leaves the figures stale.
        before = stamp(analysis, services)
        return backtest(services, bundle, services.settings.cases, listener=listener), before


def _refuse_errors(what: str, diagnostics: Iterable[Diagnostic]) -> None:
    for each in diagnostics:
        if each.severity == "error":
            raise PlaybookError(f"{what}; {Path(each.path).name}:{each.line}: {each.message}")
