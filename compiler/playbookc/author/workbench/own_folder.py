"""A project's folder for unsaved work and scratch files. A clone may have planted it."""

import os
import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count
from pathlib import Path

import filelock

from playbook_runtime.errors import PlaybookError

OWN_FOLDER = ".playbookc"


@contextmanager
def own_folder(root: Path, tell: Callable[[str], None]) -> Iterator[tuple[Path, str]]:
    """Yield the folder, which one workbench has at a time, and a scratch folder inside it."""
    own = root / OWN_FOLDER
    with ExitStack() as stack:
        try:
            if own.is_symlink() or own.is_file():
                tell(
                    f"`{own.name}` was not a folder, so it is set aside as `{set_aside(own).name}`"
                )
            own.mkdir(mode=0o700, exist_ok=True)
            stack.enter_context(filelock.FileLock(own / "lock", blocking=False))
            (own / ".gitignore").unlink(missing_ok=True)  # lest it be a link
            (own / ".gitignore").write_text("*\n")
            for left in own.glob("scratch-*"):  # by a workbench that was killed; they hold evidence
                shutil.rmtree(left, ignore_errors=True)
            scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="scratch-", dir=own))
        except filelock.Timeout:
            raise PlaybookError(
                f"{root} is open in another workbench; use the address that it printed, or stop it"
            ) from None
        except OSError as error:
            raise PlaybookError(
                f"cannot keep unsaved work in {own}: {cause_of(error)}; "
                "open a copy of the project in a folder that you can write to"
            ) from None
        yield own, scratch


def set_aside(path: Path) -> Path:
    """Give something that cannot be used a free name beside it. A link is moved, not followed."""
    names = (path.with_name(f"{path.name}.set-aside-{number}") for number in count(1))
    return path.rename(next(each for each in names if not os.path.lexists(each)))


def cause_of(error: OSError) -> str:
    """Say what went wrong, with no number or path."""
    return (error.strerror or str(error)).lower()
