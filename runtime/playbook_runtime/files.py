"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress

StrPath = str | os.PathLike[str]

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)


def detect_encoding(start: bytes) -> tuple[bytes, str]:
    """Return the byte-order mark and the encoding of a file that starts with these bytes."""
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return mark, encoding
    if start[1:4:2] == b"\0\0" and start[0]:
        return b"", "utf-16-le"
    if start[0:3:2] == b"\0\0" and start[1]:
        return b"", "utf-16-be"
    return b"", "utf-8"


def decode(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32 and drop the mark. ValueError names the first bad line."""
    mark, encoding = detect_encoding(data)
    data = data[len(mark) :]
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = data[: error.start].decode(encoding, "replace").count("\n") + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def replacing(path: StrPath) -> Iterator[str]:
    """Yield a scratch path that takes the place of `path` if the block succeeds."""
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    scratch = os.path.join(folder, f".{name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        yield scratch
        with open(scratch, "rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            os.chmod(scratch, os.stat(target).st_mode)
        os.replace(scratch, target)
    except OSError as error:
        if error.filename in (None, scratch):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def write_atomically(path: StrPath, data: bytes) -> None:
    """Write a file so that readers see the old content or the new, never a part."""
    with replacing(path) as scratch, open(scratch, "wb") as file:
        file.write(data)
