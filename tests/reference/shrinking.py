"""Cuts a disagreement down to a case that a person can read."""

import re

from playbook_compiler import CompileError
from playbook_grammar.nodes import children, descendants
from reference.conditions import Condition
from reference.world import WIDE, time_column


def _shorter(condition):
    text = condition.written_out()
    for node in descendants(Condition(text, {}).tree()):
        for part in [each for child in children(node) for each in descendants(child)]:
            kept = text[part.span.start : part.span.end]
            yield Condition(
                text[: node.span.start] + kept + text[node.span.end :], condition.definitions
            )


def _fewer_rows(case):
    for query, rows in case.rows.items():
        for at in range(len(rows)):
            yield case._replace(rows=case.rows | {query: rows[:at] + rows[at + 1 :]})


def shrink(project, condition, case, fault):
    """Describe the smallest case found for which `fault(bundle, condition, case)` says anything."""

    def persists(condition, case):
        try:
            return fault(project.compile(condition), condition, case)
        except CompileError:
            return None

    while shorter := next((each for each in _shorter(condition) if persists(each, case)), None):
        condition = shorter
    while smaller := next((each for each in _fewer_rows(case) if persists(condition, each)), None):
        case = smaller
    return f"{condition}\n  {relevant(condition, case)}\n  {persists(condition, case)}"


def relevant(condition, case):
    """Describe the part of a case that a condition reads."""
    text = str(condition).lower()
    if re.search(r"peak|sequence|previous|within|first|last", text):
        text += " ".join(f" {q}.{time_column(q)}" for q in WIDE.many if q in text)

    def read(owner, record):
        return {name: value for name, value in record.items() if f"{owner}.{name}" in text}

    rows = {q: [read(q, row) for row in rows] for q, rows in case.rows.items() if q in text}
    return f"on {rows}, inputs {read('input', case.inputs)}, failed {sorted(case.failed)}"
