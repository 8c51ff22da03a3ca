"""Writes the playbook, the queries and the tests that a survey of the data calls for."""

import json
import re
import textwrap
from uuid import UUID

from sqlglot import exp

from playbook_compiler.dialect_names import dialect_named
from playbook_compiler.sqlgen.dialects import DIALECTS, has_loose_types
from playbookc.actions.introspect import HEADING
from playbookc.author.scaffold.survey import Column, Evidence, Survey, rows_of_cases
from playbookc.project.sql_names import create_table, sql_name, table_sql

_WIDTH = 96


def draft(found: Survey) -> dict[str, str]:
    """Return the text of each file but the settings, by its path in the project."""
    subject, name = found.subject, found.subject.id
    rows = "one" if found.is_unique else "many"
    queries = {name: _query(found, subject, [f"rows: {rows}", "required: true"])}
    if subject.time and not found.is_unique:
        newest = subject._replace(id=f"last_{name}")
        queries[newest.id] = _query(found, newest, [] if found.has_ties else ["rows: one"], True)
    queries |= {each.id: _query(found, each, []) for each in found.others}
    tables = [create_table(each.table, found.dialect) for each in (subject, *found.others)]
    return {
        f"{name}.playbook.yaml": _playbook(found, list(queries)),
        f"{name}.tests.yaml": _tests(found),
        # `schema.sql` is the one name that a query's file cannot have.
        **{
            f"catalog/{'schema_query' if id == 'schema' else id}.sql": sql
            for id, sql in queries.items()
        },
        "catalog/schema.sql": "\n".join([HEADING, *tables]),
    }


def cases_sql(found: Survey) -> str:
    """Return the SELECT that gives each case its id, its clock and its label."""
    subject = found.subject
    named = {_input(found): subject.key, "now": subject.time, "expected_label": found.label}
    items = [_item(found, each._replace(alias=alias)) for alias, each in named.items() if each]
    if found.label and found.respelt:
        cell, text = f"TRIM({sql_name(found.label.name, found.dialect)})", exp.Literal.string
        pairs = (
            [text(x).sql(dialect_named(found.dialect)) for x in pair]
            for pair in found.respelt.items()
        )
        choices = " ".join(f"WHEN {typed} THEN {usual}" for typed, usual in pairs)
        items[-1] = f"CASE {cell} {choices} ELSE {cell} END AS expected_label"
    distinct = "" if found.is_unique else "DISTINCT "
    # In order, so that the same data always gives the same cases.
    order = ", ".join(map(str, range(1, len(items) + 1)))
    return f"SELECT {distinct}{', '.join(items)} {rows_of_cases(found)} ORDER BY {order}"


def _input(found: Survey) -> str:
    alias = found.subject.key.alias
    return "case_id" if alias in ("now", "expected_label") else alias


def _item(found: Survey, column: Column) -> str:
    name, alias = (sql_name(each, found.dialect) for each in column[:2])
    return name if column.name.lower() == column.alias else f"{name} AS {alias}"


def _query(found: Survey, each: Evidence, headers: list[str], only_newest: bool = False) -> str:
    dialect, time, is_subject = found.dialect, each.time, each.table is found.subject.table
    key, given = sql_name(each.key.name, dialect), f":{_input(found)}"
    kinds = {each.key.type, found.subject.key.type}
    # Or else `007` might find the rows of 7. But as text, 7 would miss those of 7.0.
    if len(kinds) > 1 and kinds != {"integer", "float"}:
        text = exp.DataType.build("text").sql(dialect_named(dialect))
        as_text = exp.cast(exp.column("_"), text).sql(dialect_named(dialect))
        key, given = (as_text.replace("_", side, 1) for side in (key, given))
    clauses = [f"FROM {table_sql(each.table, dialect)}", f"WHERE {key} = {given}"]
    if time is not None:
        column = when = sql_name(time.name, dialect)
        if has_loose_types(dialect):
            when = DIALECTS[dialect].as_time.replace("_0", column)  # text, in any of its forms
        may_lack = is_subject and found.is_unique and found.lacks_times
        bound = f"({column} IS NULL OR {when} <= :now)" if may_lack else f"{when} <= :now"
        if time.type == "date" and found.subject.time and not is_subject:
            bound = f"{column} < CURRENT_DATE  -- a row of the case's own day may be later"
        clauses.append(f"  AND {bound}")
        if only_newest and found.has_ties:
            clauses[-1] = f"  AND {when} = (SELECT MAX({when}) {' '.join(clauses[:2])} AND {bound})"
        elif only_newest:
            clauses += [f"ORDER BY {when} DESC", "LIMIT 1"]
        elif "rows: one" not in headers:
            headers = [*headers, f"time: {time.alias}"]
    items = [_item(found, column) for column in each.columns] or ["1 AS present"]
    typed = [f"{column.alias} {column.type}" for column in each.columns] or ["present integer"]
    noun = "row" if "rows: one" in headers else "rows"
    what = f"The newest {noun}" if only_newest else f"The {noun}"
    about = f"{what} of {each.table.name} for this {found.subject.key.alias}"
    lines = [f"catalog_id: {each.id}", "version: 1.0.0", f"description: {' '.join(about.split())}"]
    comments = [f"-- {line}" for line in [*lines, *headers]]
    columns = _wrapped("-- columns: ", "--   ", typed)
    return "\n".join([*comments, columns, _wrapped("SELECT ", "  ", items), *clauses]) + "\n"


def _wrapped(first: str, later: str, items: list[str]) -> str:
    lines = [first + items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines[-1:] = [lines[-1] + ",", later + item]
    return "\n".join(lines)


def _playbook(found: Survey, queries: list[str]) -> str:
    subject, labels = found.subject, [_yaml(each) for each in found.labels]
    query = next((each for each in queries if each == f"last_{subject.id}"), subject.id)
    tests = {"integer": "> 100", "float": "> 100", "string": "== 'some text'", "boolean": "== true"}
    examples = (f"{query}.{x.alias} {tests[x.type]}" for x in subject.columns if x.type in tests)
    described = (f"  - {{label_id: {each}}}" for each in labels)
    return textwrap.dedent("""\
        use_case_id: {name}
        version: 0.1.0

        input_context:
          - {{field_name: {id}, field_type: {type}}}

        baseline_catalog_refs:
        {queries}

        labels:
        {labels}

        decision_logic:
          # A case that no rule matches gets this label, and goes to a model or to a person.
          # To accept the label with neither, add `unmatched: default`.
          default_label: {default}
          # The first rule that matches gives the label. Add yours at the end, like this:
          # - rule_id: my_rule
          #   condition: {example}
          #   outcome: {rare}
          hard_rules:
        """).format(
        name=subject.id,
        id=_input(found),
        type=subject.key.type,
        queries="\n".join(f"  - {each}@1.0.0" for each in queries),
        labels="\n".join(described),
        default=labels[0],
        example=next(examples, f"count({query}) > 1"),
        rare=labels[-1],
    )


def _tests(found: Survey) -> str:
    is_uuid = "uuid" in dict(found.subject.table.columns)[found.subject.key.name].lower()
    return (
        "# Queries see only the rows up to this clock. If they are not written for DuckDB or\n"
        "# SQLite, a test that gives `tables` needs `playbookc test --transpile`.\n"
        "now: 2099-01-01T00:00:00Z\n"
        f"input: {{{_input(found)}: {UUID(int=1) if is_uuid else 1}}}\n\n"
        "tests:\n"
        "  - name: an id that is not in the data goes to a person\n"
        f"    evidence: {{{found.subject.id}: []}}\n"
        "    expect: {route: review}\n"
    )


def _yaml(text: str) -> str:
    is_plain = re.fullmatch(r"[^\W\d][\w-]*", text) and text.lower() not in (
        "null",
        "true",
        "false",
    )
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
