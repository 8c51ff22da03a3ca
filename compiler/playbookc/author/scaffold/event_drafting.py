"""Writes the playbook, the histories and the tests that a survey of events calls for."""

from collections.abc import Iterator
from datetime import timedelta
from itertools import islice

from playbookc.author.scaffold.drafting import (
    as_yaml,
    known_ahead,
    query_file,
    query_text,
    schema_text,
    select_item,
)
from playbookc.author.scaffold.event_inputs import Input, has_path
from playbookc.author.scaffold.events import EventSurvey, History, Past
from playbookc.author.scaffold.labels import INNOCENT
from playbookc.author.scaffold.windows import in_words
from playbookc.project.sql_names import table_sql

_MADE_UP = {
    "string": "example", "integer": "1", "float": "1", "boolean": "false", "date": "2026-01-01",
    "datetime": "2026-01-01T00:00:00Z", "epoch": "1767225600",
}  # fmt: skip


def draft_events(found: EventSurvey) -> dict[str, str]:
    """Return the text of each file but the settings, by its path in the project."""
    name, pasts = found.subject.id, {x.of.id: x.of for x in found.histories}.values()
    tables = {x[:2]: x for x in (found.subject.rows.table, *(each.table for each in pasts))}
    return {
        f"{name}.playbook.yaml": "\n".join(_playbook(found)) + "\n",
        f"{name}.tests.yaml": _tests(found),
        **{query_file(each.id): _query(each, found.dialect) for each in pasts},
        "catalog/schema.sql": schema_text(list(tables.values()), found.dialect),
    }


def event_cases_sql(found: EventSurvey) -> str:
    """Return the SELECT that gives each case its inputs, its clock and its label."""
    subject, dialect = found.subject, found.dialect
    columns = [found.of_event(each.column) for each in found.inputs]
    # In order, so that the same data always gives the same cases.
    order = [1 + [each.column for each in found.inputs].index(subject.key)]
    if subject.clock:
        columns.append(found.of_event(subject.clock.column)._replace(alias="now"))
        order.insert(0, len(columns))
    if found.labels:
        label = found.of_event(found.labels.column)
        sql = found.labels.expected(label.sql, dialect)
        columns.append(label._replace(alias="expected_label", sql=sql))
    items = ", ".join(select_item(each, dialect) for each in columns)
    return f"SELECT {items} {found.cases_from()} ORDER BY {', '.join(map(str, order))}"


def _query(past: Past, dialect: str) -> str:
    named = {"time": past.time, "known_at": past.known_at, "id": past.key}
    headers = ["rows: history", *(f"{key}: {x.alias}" for key, x in named.items() if x)]
    headers += known_ahead(past.planned)
    clauses = [f"FROM {table_sql(past.table, dialect)}", *filter(None, [past.rest])]
    return query_text(past.id, past.about, headers, past.columns, clauses, dialect)


def _labels(found: EventSurvey) -> list[str]:
    """Return the labels, the default first. It is given with no review, so it must be harmless."""
    labels = [*found.labels.values] if found.labels else ["ALLOW"]
    if len(labels) == 1:
        is_harmless = INNOCENT.fullmatch(labels[0]) or labels[0].upper() == "ALLOW"
        labels = [*labels, "FLAG"] if is_harmless else ["ALLOW", *labels]
    return [as_yaml(each) for each in labels]


def _playbook(found: EventSurvey) -> Iterator[str]:
    labels = _labels(found)
    yield from (f"use_case_id: {found.subject.id}", "version: 0.1.0", "", "input_context:")
    for each in found.inputs:
        yield from _input(each, "  ")
    if found.histories:
        yield from ("", "history:")
    for name, past, same, within in found.histories:
        keys = f"of: {past.id}@1.0.0, same: {same.alias}, within: {in_words(within)}"
        yield f"  {name}: {{{keys}}}"
    yield from ("", "labels:", *(f"  - {{label_id: {each}}}" for each in labels))
    yield from ("", "decision_logic:", "  # An event that no rule matches gets this label at once.")
    yield from (f"  default_label: {labels[0]}", "  unmatched: default")
    yield "  # The first rule that matches gives the label. Add yours at the end, like these:"
    for rule, condition in islice(_examples(found, labels[-1]), 3):
        yield f"  # - rule_id: {rule}"
        yield f"  #   condition: {condition}"
        yield f"  #   outcome: {labels[-1]}"
    yield "  hard_rules:"


def _input(each: Input, indent: str) -> Iterator[str]:
    column = each.column
    keys = [f"field_name: {column.alias}"]
    if each.type not in ("string", "object[]"):
        keys.append(f"field_type: {as_yaml(each.type)}")
    if column.path != (column.alias,) and has_path(column):
        path = ".".join(step.replace(".", "\\.") for step in column.path)
        keys.append(f"from: {as_yaml(path)}")
    if not each.required:
        keys.append("required: false")
    if each.known_ahead:
        keys.append("known_ahead: true")
    if not column.fields:
        yield f"{indent}- {{{', '.join(keys)}}}"
        return
    yield f"{indent}- {keys[0]}"
    yield from (f"{indent}  {key}" for key in (*keys[1:], "fields:"))
    for field in column.fields:
        yield from _input(Input(field, field.type, False), f"{indent}    ")


def _examples(found: EventSurvey, rare: str) -> Iterator[tuple[str, str]]:
    """Yield the id and the condition of rules that could be written."""
    subject, outcome = found.subject, found.outcome
    values = [x for x in found.inputs if x.column not in (*subject.named, *found.doubted)]
    times = [part for time in subject.times for part in time.parts]
    values = [x for x in values if x.column not in times and not x.column.alias.endswith("id")]
    measures = [x for x in values if x.column not in found.keys]
    numbers = [x.column.alias for kind in ("float", "integer") for x in measures if x.type == kind]
    events = [each for each in found.histories if each.of.id == subject.id]
    for name, past, _, within in events[:1]:
        recent = min(within, timedelta(days=7) if past.time.type == "date" else timedelta(hours=1))
        yield "burst", f"count({name} within {in_words(recent)}) >= 5"
        for number in numbers[:1]:
            yield "unusual", f"count({name}) >= 5 and input.{number} > 3 * avg({name}.{number})"
    labelled: list[History] = [x for x in found.histories if outcome in x.of.columns]
    if outcome and labelled:
        name = labelled[-1].name
        bad = [*found.labels.values][-1] if found.labels else rare
        is_bad = "" if outcome.type == "boolean" else f" == {bad!r}"
        yield "known_bad", f"count({name} where {name}.{outcome.alias}{is_bad}) >= 2"
    for number in numbers[:1]:
        yield "large", f"input.{number} > 100"
    for text in [x.column.alias for x in values if x.type == "string"][-1:]:
        yield "wording", f"input.{text} contains 'some text'"


def _tests(found: EventSurvey) -> str:
    given = [x for x in found.inputs if x.required]
    values = "".join(f"      {x.column.alias}: {_MADE_UP.get(x.type, '[]')}\n" for x in given)
    return (
        "tests:\n"
        "  - name: an ordinary event with no past gets the default label\n"
        + (f"    input:\n{values}" if values else "")
        + f"    expect: {{label: {_labels(found)[0]}, route: auto}}\n"
    )
