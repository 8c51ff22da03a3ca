"""Reading a data file's bytes and lines, whether or not it is gzipped."""

import codecs
import gzip
import io
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

from playbook_runtime.adapters.files.options import setting
from playbook_runtime.files import StrPath

_GZIP = b"\x1f\x8b"


def is_gzipped(path: StrPath) -> bool:
    """Say whether a file is gzipped, by its content."""
    with open(path, "rb") as file:
        return file.read(2) == _GZIP


@contextmanager
def open_bytes(path: StrPath) -> Iterator[io.BufferedReader | gzip.GzipFile]:
    """Open a file's content, unzipped. Damage raises ValueError, as a file's other faults do."""
    with open(path, "rb") as file:
        try:
            yield gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == _GZIP else file
        except (EOFError, gzip.BadGzipFile, zlib.error):
            raise ValueError("is a gzip file that is damaged or cut short") from None


def read_lines(path: StrPath, encoding: str | None = None) -> Iterator[str]:
    """Yield the lines, with their ends, of a file in UTF-8 or in the `encoding` of its settings."""
    read = 0
    with open_bytes(path) as content:
        if content.peek(3).startswith(codecs.BOM_UTF8):
            encoding = None  # the file was saved again since the setting was written
        try:
            with io.TextIOWrapper(content, encoding or "utf-8", newline="") as text:
                for read, line in enumerate(text, 1):
                    if read == 1 and "\0" in line:  # UTF-16 can pass for UTF-8 with NULs
                        raise not_text(path, 1, encoding)
                    yield line.removeprefix("\ufeff") if read == 1 else line
        except UnicodeDecodeError as error:
            # The error holds only the bytes that come after the lines already read.
            line_number = read + error.object.count(b"\n", 0, error.start) + 1
            raise not_text(path, line_number, encoding) from None


def not_text(path: StrPath, line: int, encoding: str | None) -> ValueError:
    """Return the error for a line that is not in the file's encoding."""
    advice = setting(path, 'encoding = "NAME"')
    return ValueError(
        f"line {line} is not {encoding or 'UTF-8'} text; save the file as UTF-8, or {advice}, "
        'with a name like "windows-1252" or "utf-16"'
    )
