"""Diagnostics in the formats that CI services show beside the code."""

import os
from collections import Counter
from hashlib import sha256
from importlib.metadata import version
from pathlib import Path
from typing import Any
from urllib.parse import quote

from playbook_compiler import Diagnostic
from playbook_compiler.codes import SEVERITIES
from playbookc.explanations import explanation_of, summary_of

_BRACES = {ord("{"): "{{", ord("}"): "}}"}  # in SARIF a single brace starts a placeholder


def github_annotation(diagnostic: Diagnostic) -> str:
    """Return a workflow command for GitHub Actions."""
    properties: dict[str, object] = {
        "file": _from_here(diagnostic.path).as_posix(),
        "line": diagnostic.line,
        "endLine": diagnostic.end_line,
    }
    if diagnostic.line == diagnostic.end_line:  # GitHub takes columns only within one line
        properties |= {"col": diagnostic.column, "endColumn": diagnostic.end_column}
    properties["title"] = diagnostic.code
    listed = ",".join(f"{name}={_escape(str(value), ':,')}" for name, value in properties.items())
    level = "notice" if diagnostic.severity == "note" else diagnostic.severity
    return f"::{level} {listed}::{_escape(_text(diagnostic))}"


def sarif_log(diagnostics: list[Diagnostic]) -> dict[str, Any]:
    """Return a SARIF 2.1.0 log."""
    codes = sorted({diagnostic.code for diagnostic in diagnostics})
    rules = [
        {
            "id": code,
            "shortDescription": {"text": summary_of(code)},
            "fullDescription": {"text": explanation_of(code).why.translate(_BRACES)},
            "help": {"text": f"Run `playbookc explain {code}` for an example."},
            "defaultConfiguration": {"level": SEVERITIES[code]},
        }
        for code in codes
    ]
    seen = Counter[str]()
    run = {
        "tool": {"driver": {"name": "playbookc", "version": version("playbookc"), "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": [_result(each, codes.index(each.code), seen) for each in diagnostics],
    }
    return {
        "$schema": "https://json.schemastore.org/sarif-2.1.0.json",
        "version": "2.1.0",
        "runs": [run],
    }


def _result(diagnostic: Diagnostic, rule_index: int, seen: Counter[str]) -> dict[str, Any]:
    path = _from_here(diagnostic.path)
    # By the line's text and not its number, so that an alert survives an edit above it.
    line = diagnostic.place.source.line(diagnostic.line)
    subject = f"{path.as_posix()} {diagnostic.code} {line.strip()}"
    digest = sha256(subject.encode(errors="replace")).hexdigest()[:16]
    seen[digest] += 1
    file = {"uri": path.as_uri() if path.is_absolute() else quote(os.fsencode(path.as_posix()))}
    region = {
        "startLine": diagnostic.line,
        "startColumn": diagnostic.column,
        "endLine": diagnostic.end_line,
        "endColumn": diagnostic.end_column,
    }
    result = {
        "ruleId": diagnostic.code,
        "ruleIndex": rule_index,
        "level": diagnostic.severity,
        "message": {"text": _text(diagnostic).translate(_BRACES)},
        # Not `primaryLocationLineHash`: GitHub works that out itself, and warns of any other.
        "partialFingerprints": {"playbookcLineHash/v1": f"{digest}:{seen[digest]}"},
        "locations": [{"physicalLocation": {"artifactLocation": file, "region": region}}],
    }
    if diagnostic.fix is not None:
        edit = {"deletedRegion": region, "insertedContent": {"text": diagnostic.fix.replacement}}
        result["fixes"] = [
            {"artifactChanges": [{"artifactLocation": file, "replacements": [edit]}]}
        ]
    return result


def _text(diagnostic: Diagnostic) -> str:
    return diagnostic.message + (f"\nhelp: {diagnostic.help}" if diagnostic.help else "")


def _from_here(path: str) -> Path:
    whole = Path(os.path.abspath(path))
    return whole.relative_to(Path.cwd()) if whole.is_relative_to(Path.cwd()) else whole


def _escape(text: str, also: str = "") -> str:
    return text.translate({ord(each): f"%{ord(each):02X}" for each in "%\r\n" + also})
