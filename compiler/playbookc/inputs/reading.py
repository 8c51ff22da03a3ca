"""Reads users' small files, with errors that name the file."""

from pathlib import Path
from typing import Any

from playbook_runtime.errors import PlaybookError
from playbook_runtime.files import decode
from playbook_runtime.strict_json import STRICT_JSON


def read_text(path: Path) -> str:
    """Return the text of a UTF-8 file."""
    try:
        return decode(path.read_bytes())
    except OSError as error:
        raise PlaybookError(f"{path}: {error.strerror}") from None
    except ValueError as error:
        raise PlaybookError(f"{path}: {error}") from None


def parse_json(text: str, where: object) -> Any:
    """Parse JSON in which no key is repeated. `where` names the text in an error."""
    try:
        return STRICT_JSON.decode(text)
    except ValueError as error:
        raise PlaybookError(f"{where}: not valid JSON: {error}") from None
    except RecursionError:
        raise PlaybookError(f"{where}: nested too deeply") from None
