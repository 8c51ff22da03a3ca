"""Puts a few cases in short words: what a rule read and matched, or what each field holds."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from playbook_compiler.case_table import input_columns
from playbook_runtime.audit.masking import (
    INPUT,
    NOT_STORED,
    hidden_columns,
    hides_anything,
    reads_any,
)
from playbook_runtime.expressions.describe import literal
from playbook_runtime.expressions.interpreter import Truth
from playbook_runtime.expressions.tree import Expr
from playbook_runtime.plan import Plan, Rule
from playbook_runtime.run.shadows import View
from playbook_runtime.values import to_json
from playbookc.measure.backtest.examples import values_read
from playbookc.measure.backtest.hiding import shown_inputs
from playbookc.measure.backtest.percase import Run
from playbookc.measure.backtest.staging import Cases
from playbookc.measure.matches.outcomes import listed
from playbookc.reports.case_context import Matches, Span
from playbookc.reports.matches import Value

_LONGEST, _LONGEST_INPUT, _LONGEST_SAMPLE = 320, 160, 48  # characters
_LEAD = 60  # characters that are kept before the first match in a long text
_MOST_PASSAGES, _SAMPLES = 3, 4
_NAMED_AS_ID = re.compile(r"(?i:(^|_)(id|uid|uuid|guid|ref|reference))$|[a-z]I[dD]$")
_RESPELT = re.compile(r"(?:(?:fold|lower|upper|trim)\()+([\w.]+)\)+")
_LONG_FRACTION = re.compile(r"(-?\d+\.0*\d{4})\d{4,}")  # as a division gives
_TIME = re.compile(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d:\d\d)(?:\.\d+)?(?:\+00:00)?")  # in UTC


def what_it_read(rule: Rule, plan: Plan, run: Run) -> list[Value]:
    """Return the values that a rule read, and then any other texts in which it found words."""
    values, spans = values_read(rule, plan, run), dict[str, list[Span]]()
    case = View(plan, [rule.condition]).of(run.interpreter)
    if case.truth(rule.condition) is Truth.TRUE and not reads_any(
        [rule.condition], _hidden(plan, run)
    ):
        spans = Matches(rule.condition, case).spans
    found = [
        short_value(name, x, _LONGEST, spans.get(x, ()) if isinstance(x, str) else ())
        for name, x in values.items()
    ]
    found = [each for each in found if not _only_repeats(each, found)]
    others = [text for text in spans if text not in values.values()][:_MOST_PASSAGES]
    return found + [short_value(_place_of(x, run), x, _LONGEST, spans[x]) for x in others]


def _only_repeats(value: Value, values: Sequence[Value]) -> bool:
    """Say whether this is another of the texts again, as `fold(x)` is, with nothing more marked."""
    inner = _RESPELT.fullmatch(value.name)
    same = (each for each in values if inner and each.name == inner[1])
    return any(each.marked or not value.marked for each in same)


def other_inputs(
    plan: Plan, given: Mapping[str, Any], run: Run | None, read: Sequence[Value]
) -> list[Value]:
    """Return the inputs that are not among the values that a rule read."""
    names = {each.name for each in read}
    hidden = {name for owner, name in _hidden(plan, run) if owner == INPUT} if run else ()
    return [
        short_value(name, NOT_STORED if name.lower() in hidden else value, _LONGEST_INPUT)
        for name, value in shown_inputs(plan, given).items()
        if f"input.{name}" not in names and value is not None
    ]


def own_ids(cases: Cases, plan: Plan, runs: Mapping[int, Run]) -> dict[int, str]:
    """Return, by key, the id of each of these cases that no other shares and that may be shown."""
    own = {x.history.own_row.input for x in plan.queries if x.history and x.history.own_row}
    names = {
        column: field.name
        for column, field in input_columns(plan).items()
        if field.type in ("string", "integer")
        if field.name in own or _NAMED_AS_ID.search(field.name) or len(plan.inputs) == 1
    }
    if (column := min(names, key=lambda x: names[x] not in own, default=None)) is None:
        return {}
    hidden = INPUT, names[column].lower()
    keys = [key for key, run in runs.items() if hidden not in _hidden(plan, run)]
    wanted = f"SELECT {column} FROM {cases.table} WHERE pb_key IN ({listed(keys)})"
    found = cases.scratch.run(
        f"SELECT min(pb_key), CAST({column} AS VARCHAR) {cases.valid} AND {column} IN ({wanted}) "
        f"GROUP BY {column} HAVING count(*) = 1"
    )
    return {key: text for key, text in found if 0 < len(text) <= _LONGEST_INPUT}


def samples_of(
    plan: Plan, definitions: Mapping[str, Expr], runs: Sequence[Run]
) -> dict[str, list[str]]:
    """Return a few different values of each field, by its spelling in a rule, in small letters."""
    hidden = {pair for run in runs for pair in _hidden(plan, run)}
    found: dict[str, dict[str, None]] = {}
    for owner, name, value in (each for run in runs for each in _cells(plan, run)):
        texts = found.setdefault(f"{owner}.{name}".lower(), {})
        if value is not None and len(texts) < _SAMPLES:
            shown = NOT_STORED if (owner, name.lower()) in hidden else to_json(value)
            texts[short_value("", shown, _LONGEST_SAMPLE).text] = None
    many = {query.id for query in plan.queries if not query.one_row}
    for name, node in definitions.items():
        if reads_any([node], hidden):
            found[name.lower()] = {NOT_STORED: None}
        elif node.bare.isdisjoint(many):  # or else it has a value for each row
            view = View(plan, [node])
            cases = (view.of(run.interpreter) for run in runs)
            values = (x.value(node, {}) for x in cases if not x.blocked(node))
            spelt = (literal(x) if node.type == "duration" else to_json(x) for x in values)
            found[name.lower()] = {short_value("", x, _LONGEST_SAMPLE).text: None for x in spelt}
    return {name: list(texts)[:_SAMPLES] for name, texts in found.items()}


def _cells(plan: Plan, run: Run) -> Iterator[tuple[str, str, Any]]:
    """Yield each input and each column of the first rows, with what it belongs to."""
    for field in plan.inputs:
        if not field.fields:
            yield INPUT, field.name, run.result.inputs[field.name]
    for query, rows in run.interpreter.rows.items():
        yield from ((query, name, value) for row in rows[:2] for name, value in row.items())


def _hidden(plan: Plan, run: Run) -> list[tuple[str, str]]:
    if not hides_anything(plan):
        return []
    columns = hidden_columns(plan, run.result.to_dict())
    return [(owner, name) for owner, names in columns.items() for name in names]


def _place_of(text: str, run: Run) -> str:
    rows = ((query, row) for query, rows in run.interpreter.rows.items() for row in rows)
    return next((f"{q}.{name}" for q, row in rows for name in row if row[name] == text), "text")


def short_value(name: str, value: Any, longest: int, spans: Sequence[Span] = ()) -> Value:
    """Cut a long value down to the part around its first match."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if isinstance(value, float):
        text = f"{value:.15g}"
        if found := _LONG_FRACTION.fullmatch(text):
            text = f"{found[1]}…"
    elif not spans and (time := _TIME.fullmatch(text)):
        text = f"{time[1]} {time[2]}"
    start = max(0, min(min(spans, default=(0, 0))[0] - _LEAD, len(text) - longest))
    end, before = start + longest, "…" if start else ""
    shift = len(before) - start
    marked = tuple((a + shift, min(b, end) + shift) for a, b in sorted(spans) if a < end)
    return Value(name, before + text[start:end] + ("…" if end < len(text) else ""), marked)
