"""A reader's place in the feed, kept in a file that never gets ahead of what was printed."""

import io
import os
import re
import select
import stat
import sys
from pathlib import Path

from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import decode, write_atomically
from playbookc.cli.output import warn


class Cursor:
    """It starts at the later of `after` and the file's number. With no file, nothing is kept."""

    def __init__(self, file: Path | None, after: int | None) -> None:
        self._file = file
        self._kept = _read(file) if file and os.path.lexists(file) else None
        self.place = max(self._kept or 0, after or 0)
        if file and sys.stdout is None:
            raise PlaybookError("standard output is closed, so the answers would be lost")
        if file and not file.absolute().parent.is_dir():
            raise PlaybookError(f"--cursor {file} should be a file in a folder that exists")
        if file and self._kept is None:
            warn(f"{file} does not exist yet, so this starts after record {self.place}")
        elif after is not None and after < self.place:
            warn(f"{file} is at {self.place}, and so past --after; to go back, edit the file")

    def move_to(self, place: int) -> None:
        """Keep a place, once all that was printed has left this process safely."""
        self.place = place
        if self._file is not None and place != self._kept:
            _deliver()
            write_atomically(self._file, f"{place}\n".encode())
            self._kept = place


def _read(file: Path) -> int:
    try:
        text = decode(file.read_bytes()).strip() if file.is_file() else ""
    except ValueError:
        text = ""
    if not re.fullmatch("[0-9]{1,18}", text):
        raise PlaybookError(
            f"{file} is not a cursor: it should be a UTF-8 file with one whole number. Write into "
            "it the `sequence` of the last answer that you acted on, or 0 to read them all again"
        )
    return int(text)


def _deliver() -> None:
    """Wait until standard output is on the disk, or has been taken out of its pipe."""
    sys.stdout.flush()
    try:
        out = sys.stdout.fileno()
    except io.UnsupportedOperation:  # it is in memory
        return
    kind = os.fstat(out).st_mode
    if stat.S_ISREG(kind):
        os.fsync(out)
    elif stat.S_ISFIFO(kind) and sys.platform == "linux":
        # A pipe holds hundreds of answers, and they are gone if its reader ends.
        import fcntl
        import termios

        closing = select.poll()
        closing.register(out, select.POLLERR)
        is_closed = False
        while any(fcntl.ioctl(out, termios.FIONREAD, bytes(4))):
            if is_closed:
                raise BrokenPipeError
            is_closed = bool(closing.poll(10))
