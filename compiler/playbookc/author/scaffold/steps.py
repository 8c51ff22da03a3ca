"""The steps of beginning from a file, as work for another process."""

from collections.abc import Sequence
from pathlib import Path

from playbook_runtime.adapters.files.options import type_setting
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.actions.listener import Listener
from playbookc.author.scaffold.data_files import join_files, keep_out_of_git
from playbookc.author.scaffold.file_settings import Reading
from playbookc.author.scaffold.from_data import Started, start_from
from playbookc.author.scaffold.preview import Preview, preview
from playbookc.author.scaffold.subject import Given, NotAnIdError
from playbookc.author.scaffold.times import NotATimeError


def look(root: Path, file: Path, reading: Reading, listener: Listener) -> Preview:
    """Read a file's first rows, and guess what its columns are."""
    listener.step("Reading the file")
    return preview(root, file, reading)


def join(root: Path, files: Sequence[Path], listener: Listener) -> Path:
    """Make one file of several."""
    listener.step("Joining the files")
    return join_files(root, files)


def begin(root: Path, file: Path, given: Given, reading: Reading, listener: Listener) -> Started:
    """Write the project, and keep its data out of git."""
    listener.step("Studying the data")
    if not file.is_file():
        raise PlaybookError(f"{shorten(file.name)} is no longer there; choose another file")
    keep_out_of_git(file)
    try:
        return start_from(root, str(file), given, reading)
    except NotAnIdError as error:  # as when a data frame has saved `7` as `7.0`
        advice = type_setting(file, error.column, "integer", "verbatim")
        raise PlaybookError(f"{error}; {advice}") from None
    except NotATimeError as error:
        advice = type_setting(file, error.column, "epoch", "excel_date")
        raise PlaybookError(f"{shorten(error.column)} holds numbers, not times; {advice}") from None
