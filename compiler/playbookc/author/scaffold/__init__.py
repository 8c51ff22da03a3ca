"""The project that `playbookc init` writes. Its files are in `project/`."""

import os
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path

from playbook_runtime.errors import PlaybookError
from playbookc.author.scaffold.workflow import WORKFLOW, workflow_text

NEXT_COMMANDS = (
    "playbookc check",
    "playbookc test --coverage",
    "playbookc run reported_account.playbook.yaml --cases cases.csv",
)
_TEMPLATE = Path(__file__).parent / "project"


def write_project(folder: Path) -> list[Path]:
    """Write the project and return its files. If any is in the way, nothing is written."""
    files = {
        path.relative_to(_TEMPLATE).as_posix(): path.read_bytes()
        for path in _TEMPLATE.rglob("*")
        if path.is_file()
    }
    if os.path.lexists(folder / "README.md"):
        del files["README.md"]  # most repositories have their own
    return write_files(folder, {**files, WORKFLOW: workflow_text("data")})


def write_files(
    folder: Path, files: dict[str, bytes], last: Callable[[], None] | None = None
) -> list[Path]:
    """Write new files, call `last`, and return their paths. If any step fails, none is left."""
    targets = {folder / name: files[name] for name in sorted(files)}
    for target in targets:
        blocked = [p for p in target.parents if os.path.lexists(p) and not os.path.isdir(p)]
        if blocked or os.path.lexists(target):
            obstacle = blocked[0] if blocked else target
            raise PlaybookError(f"{obstacle} already exists, so nothing was written")
    with ExitStack() as undo:  # half a project would be in the way of the next attempt
        for target, content in targets.items():
            target.parent.mkdir(parents=True, exist_ok=True)
            with open(target, "xb") as file:
                undo.callback(target.unlink)
                file.write(content)
        if last is not None:
            last()
        undo.pop_all()
    return list(targets)
