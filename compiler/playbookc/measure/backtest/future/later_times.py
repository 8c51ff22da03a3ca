"""Looks for times after the clock in what a case is given: its inputs, and its queries' rows."""

from collections.abc import Iterator, Sequence
from datetime import UTC, tzinfo

from playbook_compiler.case_table import input_columns
from playbook_runtime.plan import Query
from playbookc.measure.backtest.future.asking import Row
from playbookc.measure.backtest.future.leak import INPUT, Leak, unless_meant
from playbookc.measure.backtest.future.sample import Subject
from playbookc.measure.backtest.future.tables import set_together
from playbookc.measure.backtest.future.times import form_of, is_blank, meaning_of
from playbookc.measure.backtest.staging import Cases
from playbookc.reports.figures import counted

_SKEW = "INTERVAL 1 MINUTE"  # by which a sender's clock may run ahead of the case's
_END_OF_TIME = 9000  # a year from which a time only stands for "never"
_ROWS = 500


def in_inputs(cases: Cases, sample: Sequence[Subject]) -> Iterator[Leak]:
    """Test every case that has a clock of its own."""
    fields, run = input_columns(cases.plan), cases.scratch.run
    for column, field in fields.items():
        cells = [x.parameters[field.parameter] for x in sample]
        form = form_of(field.name, cells, UTC, [x.now for x in sample])
        if field.known_ahead:
            continue
        if form and form.type == "integer":
            time = f"try(make_timestamp(({column} * {10**6 / form.per_second})::BIGINT))"
        elif form or field.type in ("date", "datetime"):
            time = (
                f"try_cast({column} AS TIMESTAMPTZ)::TIMESTAMP"
                if field.type == "string"
                else column
            )
        else:
            continue
        is_later = f"{time} > pb_now + {_SKEW} AND year({time}) < {_END_OF_TIME} AND pb_now <> ?"
        now = cases.now.replace(tzinfo=None)
        [(count,)] = run(f"SELECT count(*) {cases.valid} AND {is_later}", now)
        if not count:
            continue
        select = f"SELECT {', '.join(fields)} {cases.valid} AND {column} IS"
        found = run(f"({select} NULL LIMIT {_ROWS}) UNION ALL ({select} NOT NULL LIMIT {_ROWS})")
        rows = [dict(zip((x.name for x in fields.values()), row, strict=True)) for row in found]
        message = (
            f"`input.{field.name}` is from the future: it is after the clock in "
            f"{counted(count, 'case')}, so a live case would not have it; remove it. "
            "If it is known in time, as an expiry is, add `known_ahead: true` to the input"
        )
        yield Leak(INPUT, field.name, _with_those_set_together(rows, field.name), message)


def in_rows(
    query: Query, answers: Sequence[tuple[Subject, list[Row]]], zone: tzinfo
) -> Iterator[Leak]:
    """Test the rows that each of some cases got."""
    rows = [row for _, own in answers for row in own]
    declared = {column.name.lower(): column.name for column in query.columns}
    for name in rows[0] if rows else ():
        form = form_of(name, [row[name] for row in rows], zone)
        if form is None or name.lower() in query.known_ahead:
            continue
        count = 0
        for case, own in answers:
            times, start = (form.read(row[name]) for row in own), form.after(case.now)
            count += any(x and x >= start and x.year < _END_OF_TIME for x in times)
        if not count:
            continue
        # Unless the time is a later step in a row's life, the row may have come only then.
        is_a_step = meaning_of(name) in ("planned", "stamp", "step")
        tainted = None
        if is_a_step or query.one_row or any(is_blank(row[name]) for row in rows):
            tainted = tuple(
                declared.get(x.lower(), x) for x in _with_those_set_together(rows, name)
            )
        column = declared.get(name.lower(), name)
        fix = f"use it only where `{column} <= :now`"
        if query.history:
            fix = f"add `-- known_at: {column}` if a row is only known then, or else leave it out"
        message = (
            f"`{query.id}` sees the future: in {count} of {len(answers)} sampled cases, "
            f"`{query.id}.{column}` is after the clock; {fix}. {unless_meant(column)}"
        )
        yield Leak(query.id, column, tainted, message)


def _with_those_set_together(rows: list[Row], name: str) -> tuple[str, ...]:
    return (name, *set_together(rows, [not is_blank(row[name]) for row in rows], name))
