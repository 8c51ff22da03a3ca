"""Reading text, and writing files whole or not at all, and privately."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

StrPath = str | os.PathLike[str]

_PRIVATE = 0o600


def decode(data: bytes, encoding: str = "utf-8-sig") -> str:
    """Decode UTF-8, with or without its mark. ValueError names the first bad line."""
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ValueError(f"line {line} is not UTF-8 text; save the file as UTF-8") from None
    if "\0" in text[:2]:  # UTF-16 with no mark is valid UTF-8, but none of its words would match
        raise ValueError("line 1 is not UTF-8 text; save the file as UTF-8")
    return text


def open_privately(path: StrPath, flags: int) -> int:
    """Open a file that, if it is new, only its owner can read. It suits `open(opener=...)`."""
    return os.open(path, flags, _PRIVATE)


@contextmanager
def replacing(path: StrPath, *, public: bool = False) -> Iterator[str]:
    """Yield an empty scratch file that takes the place of `path` if the block succeeds.

    Evidence and inputs are personal data, so the file is its owner's alone, or stays with the group
    that they gave it to. Only a `public` one, such as a bundle or a source, is for any user.
    """
    target = os.path.realpath(path)
    folder, name = os.path.split(target)
    scratch = os.path.join(folder, f".{name[:100]}.{os.urandom(6).hex()}.tmp")
    try:
        os.close(os.open(scratch, os.O_CREAT | os.O_EXCL, 0o666 if public else _PRIVATE))
        yield scratch
        with open(scratch, "rb+") as file:
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            mode = os.stat(target).st_mode
            if public or not mode & stat.S_IRWXO:
                os.chmod(scratch, mode)
        os.replace(scratch, target)
    except OSError as error:
        if error.filename in (None, scratch):
            error.filename = os.fspath(path)
        raise
    finally:
        with suppress(OSError):
            os.unlink(scratch)


def write_atomically(path: StrPath, data: bytes, *, public: bool = False) -> None:
    """Write a file so that readers see the old content or the new, never a part."""
    with replacing(path, public=public) as scratch, open(scratch, "wb") as file:
        file.write(data)
