"""The data files of a folder that has no project yet: those it has, and those that are brought."""

import codecs
import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from itertools import chain, count
from pathlib import Path

from playbook_runtime.adapters.files.names import ENDINGS, ending_of, format_of, table_name
from playbook_runtime.errors import PlaybookError, shorten
from playbook_runtime.sql.names import usable_name

DATA_FOLDER = "data"
_LONGEST_STEM = 60
_START = 2**16  # bytes that are read to compare two files
_DEEPEST = 2  # folders below the project's, as that may be someone's whole home


def data_files(root: Path) -> list[Path]:
    """Return the files that could be a table, but for links to somewhere else."""
    found = []
    for parent, folders, names in os.walk(root):
        is_deep = len(Path(parent).relative_to(root).parts) >= _DEEPEST
        folders[:] = sorted(x for x in folders if not (is_deep or x[0] == "."))
        paths = (Path(parent, x) for x in sorted(names) if not x.startswith((".", "~$")))
        found += [x for x in paths if format_of(x) and x.is_file() and _is_inside(root, x)]
    return found


def take_in(root: Path, whole: Path, name: str) -> Path:
    """Move a finished file into `data/`, under a safe form of `name` that no other file has."""
    if not format_of(name):
        raise PlaybookError(f"{shorten(name)} is no data file; those end in {ENDINGS}")
    folder = root / DATA_FOLDER
    if not _is_inside(root, folder):
        raise PlaybookError(f"`{DATA_FOLDER}` is a link to outside this project")
    folder.mkdir(exist_ok=True)
    stem = re.sub(r"[^\w-]+", "_", table_name(name)).strip("_-")[:_LONGEST_STEM] or "cases"
    # Two files that differ only in their ending, say, would be one table.
    taken = {usable_name(table_name(each)) for each in os.listdir(folder)}
    stems = chain([stem], (f"{stem}_{number}" for number in count(2)))
    path = folder / (next(x for x in stems if usable_name(x) not in taken) + ending_of(name))
    keep_out_of_git(path)
    path.touch(exist_ok=False)  # a move would replace a file that has just come
    shutil.move(whole, path)
    return path


def keep_out_of_git(file: Path) -> None:
    """List a file in the `.gitignore` beside it, so that it is not committed by accident."""
    ignore = file.parent / ".gitignore"
    if ignore.is_symlink():  # git would not follow it, and it may lead anywhere
        raise PlaybookError(f"{ignore} is a link, so the data cannot be kept out of git")
    line = b"/" + os.fsencode(re.sub(r"[\\*?\[]", r"\\\g<0>", file.name).replace("\n", "?"))
    old = ignore.read_bytes() if ignore.exists() else b""
    if line not in old.splitlines():
        with open(ignore, "ab") as stream:
            stream.write((b"\n" if old and not old.endswith(b"\n") else b"") + line + b"\n")


def alike(file: Path) -> list[Path]:
    """Return a file, and the CSV files beside it that have its very header and other rows."""
    if ending_of(file) not in (".csv", ".tsv") or not (header := _header(file)):
        return [file]
    beside = [x for x in sorted(file.parent.iterdir()) if ending_of(x) == ending_of(file)]
    plain = [x for x in beside if x.is_file() and not x.is_symlink() and x.name[0] not in ".~"]
    same = sorted((x for x in plain if _header(x) == header), key=lambda x: x.stat().st_size)
    # One that begins as a smaller one does is a copy, or was joined from it: rows would come twice.
    starts: dict[Path, bytes] = {}
    for each in same:
        with open(each, "rb") as stream:
            stream.readline()
            start = stream.read(_START)
        if start.strip() and not start.startswith(tuple(starts.values())):
            starts[each] = start
    return sorted(starts) if file in starts else [file]


def join_files(root: Path, files: Sequence[Path]) -> Path:
    """Write the rows of files that are `alike` into a new one, and return that."""
    shared = os.path.commonprefix([*map(table_name, files)])  # noqa: RUF071 (names, not paths)
    stem = shared.rstrip("0123456789_- ")
    name = f"{stem if len(stem) > 2 else 'cases'}{ending_of(files[0])}"
    with tempfile.TemporaryDirectory() as scratch, open(Path(scratch, "joined"), "w+b") as joined:
        for file in files:
            if _header(file) != _header(files[0]):
                raise PlaybookError(f"{shorten(file.name)} has other columns")
            keep_out_of_git(file)
            with open(file, "rb") as part:
                if file != files[0]:
                    part.readline()
                shutil.copyfileobj(part, joined)
            joined.seek(-1, os.SEEK_END)
            if joined.read(1) != b"\n":
                joined.write(b"\n")
        joined.close()
        return take_in(root, Path(joined.name), name)


def _header(file: Path) -> bytes | None:
    """Return a file's first line, if other lines can simply be put after it."""
    try:
        with open(file, "rb") as stream:
            line = stream.readline(_START)
    except OSError:  # a file that cannot be read is like no other
        return None
    is_plain = line.endswith(b"\n") and b"\0" not in line  # UTF-16 has zeros
    return line.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n") if is_plain else None


def _is_inside(root: Path, path: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(os.path.realpath(root))
