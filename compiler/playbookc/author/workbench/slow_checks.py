"""The checks that are too slow for every key. They run in a job."""

from pathlib import Path

from playbook_compiler.diagnostics import Diagnostic, in_order
from playbook_compiler.project import is_playbook
from playbookc.actions.listener import Listener
from playbookc.author.testing.discovery import is_test_file
from playbookc.author.testing.loading import check_test_file
from playbookc.project.workspace import analyse_playbook


def check_fully(
    path: Path, playbooks: list[Path], unsaved: dict[Path, str], _: Listener
) -> list[Diagnostic]:
    """Prove a playbook, check tests against theirs, or check all that may read any other file."""
    if is_playbook(path):
        return analyse_playbook(path, unsaved, "all").diagnostics
    if is_test_file(path):
        return check_test_file(path, unsaved)
    analyses = (analyse_playbook(each, unsaved, "none") for each in playbooks)
    return in_order(each for analysis in analyses for each in analysis.diagnostics)
