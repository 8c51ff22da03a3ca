"""Writes the part of a prompt that differs from case to case.

The content under review is JSON with every angle bracket escaped, so it cannot close its tag.
"""

import json
import operator
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from playbook_runtime.plan import Note, Offer
from playbook_runtime.run.case import Case
from playbook_runtime.values import to_json

_NOTE_LENGTH = 1_500
_CUT = "… [cut]"
# Brackets, and characters that hide or reorder text or that UTF-8 cannot carry.
_ESCAPED = re.compile(
    "[<>\x7f-\x9f\u200b-\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff\U000e0000-\U000e007f]"
)


class Cut(NamedTuple):
    """A query, or `input`, of whose `rows` the model saw only `shown` in full."""

    query: str
    rows: int
    shown: int


def write_message(
    case: Case, notes: Sequence[Note], offers: Sequence[Offer], most: int, budget: int
) -> tuple[str, list[Cut]]:
    """Return a round's message, and what did not fit. The model may ask for `most` `offers`."""
    lists = {field.name for field in case.plan.inputs if field.fields}  # shown as queries
    inputs = {name: value for name, value in case.inputs.items() if name not in lists}
    shown, cuts = _fit_all({"input": [inputs]} | case.rows, budget)  # no query has that id
    descriptions = {query.id: query.description for query in case.plan.queries}
    lines = ["<case_data>", f"The time is {case.now.isoformat()}.", "", "Inputs:", *shown["input"]]
    for name in case.executed:
        about = f" ({descriptions[name]})" if descriptions[name] else ""
        if name in case.errors:
            lines += ["", f"Query {name}{about} failed, so its rows are unknown."]
        else:
            count = len(case.rows[name])
            noun = "row" if count == 1 else "rows"
            lines += ["", f"Query {name}{about} returned {count} {noun}."]
            lines += shown[name]
    lines.append("</case_data>")
    if notes:
        lines += ["", "<background>", *[_encode(_note(note)) for note in notes], "</background>"]
    if offers:
        lines += [
            "",
            f"Queries on offer (ask for at most {most}):",
            *[offer.text for offer in offers],
        ]
        lines += ["", "Reply with one JSON object: your verdict, or a request for evidence."]
    else:
        lines += ["", "No queries are on offer. Reply with one JSON object: your verdict."]
    return "\n".join(lines), cuts


def write_retry(message: str, problem: str) -> str:
    """Return the message again, with what was wrong with the reply to it."""
    fault = " ".join(problem.split())[:1200].rstrip(".")
    return f"{message}\n\nYour last reply could not be used: {_encode(fault)}. Reply again."


def _note(note: Note) -> dict[str, str]:
    parts = {"note": note.slug, "type": note.type, "claim": note.claim, "text": note.body}
    return {key: _shortened(text, _NOTE_LENGTH) for key, text in parts.items() if text}


def _encode(value: Any) -> str:
    text = json.dumps(to_json(value), ensure_ascii=False)
    return _ESCAPED.sub(lambda found: _escape(found[0]), text)


def _escape(character: str) -> str:
    return f"\\u{ord(character):04x}" if character.isascii() else json.dumps(character)[1:-1]


def _fit_all(
    tables: dict[str, list[dict[str, Any]]], budget: int
) -> tuple[dict[str, list[str]], list[Cut]]:
    """Share the budget evenly, and give what a small table leaves to the larger ones."""
    encoded = {name: _encode_rows(rows, budget) for name, rows in tables.items()}
    shown, cuts = {}, []
    for left, name in zip(
        range(len(tables), 0, -1), sorted(tables, key=lambda n: _size(encoded[n])), strict=True
    ):
        shown[name] = _fit(tables[name], encoded[name], max(0, budget) // left)
        budget -= _size(shown[name])
        whole = sum(map(operator.eq, shown[name], encoded[name]))
        if whole < len(tables[name]):
            cuts.append(Cut(name, len(tables[name]), whole))
    return shown, cuts


def _encode_rows(rows: list[dict[str, Any]], budget: int) -> list[str]:
    """Encode rows until the budget is passed."""
    lines = []
    for row in rows:
        lines.append(_encode(row))
        if (budget := budget - len(lines[-1]) - 1) < 0:
            break
    return lines


def _fit(rows: list[dict[str, Any]], lines: list[str], budget: int) -> list[str]:
    if _size(lines) <= budget:
        return lines
    kept, left = [], budget
    for line in lines:
        if (left := left - len(line) - 1) < 0:
            break
        kept.append(line)
    length = budget
    while not kept and length > 8:
        # Not even one row fits whole, so its long values are shortened.
        length = length * 3 // 4
        line = _encode({key: _shortened(value, length) for key, value in rows[0].items()})
        kept = [line] if len(line) < budget else []
    return [
        *kept,
        f"Notice: cut to fit. {len(kept)} of {len(rows)} rows are shown, perhaps in part.",
    ]


def _shortened(value: Any, length: int) -> Any:
    text = json.dumps(to_json(value)) if isinstance(value, list | tuple | dict | bytes) else value
    return text[:length] + _CUT if isinstance(text, str) and len(text) > length else value


def _size(lines: list[str]) -> int:
    return sum(map(len, lines)) + len(lines)
