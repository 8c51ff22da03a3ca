"""Finds the rows of a golden file, and the line that each starts on."""

import io
import json
from collections.abc import Iterator
from pathlib import Path

from playbook_runtime.adapters.files import delimited
from playbook_runtime.adapters.files.text import open_bytes
from playbook_runtime.files import decode
from playbookc.inputs.cases import blaming


def read_rows(path: Path) -> Iterator[delimited.Found]:
    """Yield the rows of JSONL or of a JSON array, whatever the file's ending."""
    with blaming(path), open_bytes(path) as file:
        data = file.read()
        # Stored sets must go on opening, and some are UTF-16. This is how `json.loads` reads bytes.
        text = decode(data, json.detect_encoding(data))
        yield from delimited.read_json(io.StringIO(text, newline=""))
