"""Finds the rows of a golden file, and the line that each starts on."""

from collections.abc import Iterator
from pathlib import Path

from playbook_runtime.adapters.files import delimited
from playbookc.inputs.cases import blaming


def read_rows(path: Path) -> Iterator[delimited.Found]:
    """Yield the rows of JSONL or of a JSON array, whatever the file's ending."""
    with blaming(path), delimited.open_text(path) as file:
        yield from delimited.read_json(file)
