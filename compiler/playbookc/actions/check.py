"""Checks everything at some paths: playbooks, catalogs and test files."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from playbook_compiler import Diagnostic
from playbook_compiler.diagnostics import in_order
from playbook_compiler.project import PLAYBOOK_ENDINGS, SHARED_ENDINGS, is_shared
from playbookc.author.testing.discovery import TESTS_ENDINGS, is_test_file
from playbookc.project.workspace import (
    analyse_playbook,
    check_queries,
    check_shared,
    find_files,
    find_playbooks,
    importers_of,
    is_catalog_file,
)

if TYPE_CHECKING:
    from playbookc.project.services import Flags


def check_paths(
    paths: list[Path], flags: "Flags | None" = None, warn: Callable[[str], None] | None = None
) -> tuple[list[Diagnostic], int]:
    """Check playbooks and catalogs. Return the diagnostics and the number of playbooks.

    With `flags`, the databases describe each playbook's queries too, and `warn` hears of old data.
    """
    files = find_files(paths, (*PLAYBOOK_ENDINGS, *TESTS_ENDINGS, *SHARED_ENDINGS, ".sql"))
    queries = [file for file in files if is_catalog_file(file)]
    tests = [file for file in files if is_test_file(file)]
    shared = [file for file in files if is_shared(file)]
    playbooks = [f for f in files if f.suffix.lower() != ".sql" and f not in tests + shared]
    # A shared file's names have a meaning only in the playbooks that import it.
    importers = [each for file in shared if file in paths for each in importers_of(file)]
    playbooks = find_files(playbooks + importers, ())
    if not (queries or playbooks or tests or shared):
        find_playbooks(path for path in paths if path.is_dir())
    found = []
    for file in playbooks:
        analysis = analyse_playbook(file, proofs="all")
        if flags is not None:
            from playbookc.actions.drift import check_against_databases

            check_against_databases(file, analysis, flags, warn)
        found += analysis.diagnostics
    catalogs = {file if ".catalog." in file.name.lower() else file.parent: file for file in queries}
    found += [d for file in catalogs.values() for d in check_queries(file)]
    found += [d for file in shared for d in check_shared(file)]
    if tests:
        from playbookc.author.testing.loading import check_test_file

        found += [d for file in tests for d in check_test_file(file)]
    return in_order(found), len(playbooks)
