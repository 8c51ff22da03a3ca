"""The lock file: a digest of each query version, so that a version never changes its meaning."""

import hashlib
import json
import re
from pathlib import Path

from playbook_compiler.catalog.headers import Entry
from playbook_compiler.diagnostics import Report
from playbook_compiler.source import Files, Place

_FORMAT_VERSION = 1


def digest_of(entry: Entry, *, as_first_release: bool = False) -> str:
    """Digest all that decides a query's rows. Its description and its line ends do not."""
    meaning: list[object] = [
        [line.rstrip() for line in re.split(r"\r\n?|\n", entry.sql.text)],
        entry.dialect,
        entry.one_row,
        [(column.name.text, column.type) for column in entry.columns],
        [member.text for member in entry.members or []],
    ]
    values = [sorted(column.values) for column in entry.columns]
    if entry.required or any(values):  # only then, so that older lock files still hold
        meaning.append([entry.required, values])
    if not as_first_release and entry.time and entry.time.text.isidentifier():
        meaning.append(entry.time.text.lower())
    if not as_first_release and entry.source_name:
        meaning.append({"source": entry.source_name})
    if entry.is_history:
        named = [each and each.text.lower() for each in (entry.known_at, entry.row_id)]
        meaning.append({"history": named})
        if entry.time and not entry.time.text.isidentifier():
            meaning.append(entry.time.text)
    return "sha256:" + hashlib.sha256(json.dumps(meaning).encode()).hexdigest()


def read_lock(path: Path, files: Files, report: Report) -> dict[str, str]:
    """Return the digests by `id@version`; none if there is no lock file yet."""
    if not files.exists(path) or (source := report.read(files, path)) is None:
        return {}
    try:
        content = json.loads(source.text)
        if content["format_version"] > _FORMAT_VERSION:
            message = "this lock file was written by a newer release"
            report.add("invalid-value", Place(source), message, "upgrade playbookc")
            return {}
        return {key: str(digest) for key, digest in content["queries"].items()}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        help = "restore it from version control; in a merge conflict, keep the lines of both sides"
        report.add("invalid-value", Place(source), "this lock file is damaged", help)
        return {}


def format_lock(digests: dict[str, str]) -> bytes:
    """Return a lock file, with a line for each query version."""
    content = {"format_version": _FORMAT_VERSION, "queries": digests}
    return json.dumps(content, indent=2, sort_keys=True).encode() + b"\n"
