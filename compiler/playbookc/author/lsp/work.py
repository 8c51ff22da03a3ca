"""What the server has a worker do. Each function imports what the server can start without."""

import hashlib
import json
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from playbook_compiler.diagnostics import Diagnostic
from playbook_compiler.pipeline import Analysis
from playbook_compiler.source import Files
from playbook_runtime.errors import PlaybookError
from playbookc.actions.listener import Listener
from playbookc.author.testing.loading import load_test_file
from playbookc.author.testing.suite import Suite
from playbookc.project.settings import load_settings
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.backtest import BacktestReport
from playbookc.reports.matches import Listing, MatchReport


def measure(
    path: Path, unsaved: dict[Path, str], listener: Listener
) -> tuple[BacktestReport, str | None]:
    """Backtest a playbook, and return the summary with the stamp of what was read."""
    from playbookc.actions.backtest import backtest
    from playbookc.author.lsp.stamps import stamp
    from playbookc.project.services import Services

    with Services(path) as services:
        analysis, cases = _ready_to_measure(path, unsaved)
        # Taken first, so that a change during the run leaves the figures stale.
        before = stamp(analysis, services)
        return backtest(services, analysis.bundle(), cases, listener=listener), before


def match(
    path: Path, unsaved: dict[Path, str], listings: list[Listing], listener: Listener
) -> MatchReport:
    """Find these pages of a rule's past cases."""
    from playbookc.actions.matches import Question, find_matches

    _ready_to_measure(path, unsaved)
    return find_matches(Question(path, unsaved, listings), listener)


class Tested(NamedTuple):
    """A run of one tests file. `failures` has every test by name, with no lines if it passed."""

    failures: dict[str, list[str]]
    texts: dict[Path, str]  # of the tests file and its playbook
    stamp: str


def run_test_files(
    paths: list[Path], unsaved: dict[Path, str], listener: Listener
) -> dict[Path, Tested | str]:
    """Run each file's tests, or say why they cannot be run."""
    from playbookc.author.testing.report import failure_lines
    from playbookc.author.testing.running import run_suite

    found: dict[Path, Tested | str] = {}
    for path in paths:
        loaded = load_test_file(path, unsaved)
        if (suite := loaded.suite) is None:
            found[path] = _first_error(loaded.diagnostics)
            continue
        texts = {each: Files(unsaved).read(each).text for each in (path, suite.playbook)}
        tested = found[path] = Tested({}, texts, stamp_of_tests(suite))
        for done, outcome in enumerate(run_suite(suite), 1):
            tested.failures[outcome.scenario.name] = (
                [] if outcome.passed else failure_lines(outcome)
            )
            listener.step(path.name, done, len(suite.scenarios))
    return found


def stamp_of_tests(suite: Suite) -> str:
    """Sum up all that a run of these tests reads, in the same way in every process."""
    settings = load_settings(suite.playbook).model_dump()
    # A test's inputs may come from a file of their own, and the tables from schema.sql.
    read = (settings, suite.bundle.digest, [vars(each) for each in suite.scenarios], suite.layout)
    return hashlib.sha256(json.dumps(read, sort_keys=True, default=repr).encode()).hexdigest()


def _ready_to_measure(path: Path, unsaved: dict[Path, str]) -> tuple[Analysis, str]:
    """Return a sound playbook and where its cases are, or say what to mend."""
    from playbookc.project.services import needs_evidence

    settings = load_settings(path)
    if not settings.cases:
        raise PlaybookError("set `cases` in playbookc.toml")
    analysis = analyse_playbook(path, unsaved)
    if analysis.report.has_errors:
        raise PlaybookError(f"the playbook has errors; {_first_error(analysis.diagnostics)}")
    if needs_evidence(analysis.bundle()) and not (settings.database or settings.sources):
        raise PlaybookError("set `database` or `[sources]` in playbookc.toml")
    return analysis, settings.cases


def _first_error(diagnostics: Iterable[Diagnostic]) -> str:
    first = next(each for each in diagnostics if each.severity == "error")
    return f"{Path(first.path).name}:{first.line}: {first.message}"
