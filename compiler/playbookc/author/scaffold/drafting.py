"""Writes the playbook, the queries and the tests that a survey of the data calls for."""

import json
import re
import textwrap
from collections.abc import Sequence
from uuid import UUID

from playbook_compiler.sqlgen.dialects import DIALECTS, has_loose_types
from playbookc.actions.introspect import HEADING
from playbookc.author.scaffold.rows import Column, cast
from playbookc.author.scaffold.subject import merged
from playbookc.author.scaffold.survey import Evidence, Survey, case_keys, cases_where
from playbookc.engines.inspector import Table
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
    tables = [each.table for each in (subject, *found.others)]
    return {
        f"{name}.playbook.yaml": _playbook(found, list(queries)),
        f"{name}.tests.yaml": _tests(found),
        **{query_file(id): sql for id, sql in queries.items()},
        "catalog/schema.sql": schema_text(tables, found.dialect),
    }


def query_file(id: str) -> str:
    """Return a query's path. `schema.sql` is the one name that it cannot have."""
    return f"catalog/{'schema_query' if id == 'schema' else id}.sql"


def schema_text(tables: list[Table], dialect: str) -> str:
    """Return the text of `schema.sql`."""
    return "\n".join([HEADING, *(create_table(each, dialect) for each in tables)])


def cases_sql(found: Survey) -> str:
    """Return the SELECT that gives each case its id, its clock and its label."""
    subject, dialect = found.subject, found.dialect
    columns = [subject.key._replace(alias=_input(found))]
    if subject.time:
        columns.append(subject.time._replace(alias="now"))
    if found.labels:
        label = found.labels.column
        cell = merged(label, dialect) if found.merges_labels else label.sql
        sql = found.labels.expected(cell, dialect)
        columns.append(label._replace(alias="expected_label", sql=sql))
    items = ", ".join(select_item(each, dialect) for each in columns)
    rest = f"FROM {table_sql(subject.table, dialect)} {cases_where(found)}"
    if found.merges_labels:
        rest += f" GROUP BY {', '.join(case_keys(found))}"
    elif not found.is_unique:
        items = f"DISTINCT {items}"
    # In order, so that the same data always gives the same cases.
    order = ", ".join(map(str, range(1, len(columns) + 1)))
    return f"SELECT {items} {rest} ORDER BY {order}"


def _input(found: Survey) -> str:
    alias = found.subject.key.alias
    return "case_id" if alias in ("now", "expected_label") else alias


def select_item(column: Column, dialect: str) -> str:
    """Return a column as a SELECT lists it."""
    is_named = column.name.lower() == column.alias and column.sql == sql_name(column.name, dialect)
    return column.sql if is_named else f"{column.sql} AS {sql_name(column.alias, dialect)}"


def _query(found: Survey, each: Evidence, headers: list[str], only_newest: bool = False) -> str:
    dialect, time, is_subject = found.dialect, each.time, each.table is found.subject.table
    key, given = each.key.sql, f":{_input(found)}"
    kinds = {each.key.type, found.subject.key.type}
    # Or else `007` might find the rows of 7. But as text, 7 would miss those of 7.0.
    if len(kinds) > 1 and kinds != {"integer", "float"}:
        key, given = (cast(side, "text", dialect) for side in (key, given))
    clauses = [f"FROM {table_sql(each.table, dialect)}", f"WHERE {key} = {given}"]
    if time is not None:
        when, bound = _comparable(time, dialect), _bound(found, time, is_subject)
        clauses.append(f"  AND {bound}")
        if only_newest and found.has_ties:
            clauses[-1] = f"  AND {when} = (SELECT MAX({when}) {' '.join(clauses[:2])} AND {bound})"
        elif only_newest:
            clauses[-1:] = [f"  AND {when} <= :now", f"ORDER BY {when} DESC", "LIMIT 1"]
        elif "rows: one" not in headers:
            headers = [*headers, f"time: {time.alias}"]
    if each.known_at:
        clauses.append(f"  AND {_bound(found, each.known_at, is_subject)}")
    headers = [*headers, *known_ahead(each.planned)]
    noun = "row" if "rows: one" in headers else "rows"
    what = f"The newest {noun}" if only_newest else f"The {noun}"
    about = f"{what} of {each.table.name} for this {found.subject.key.alias}"
    columns = each.columns or [Column((), "present", "integer", "1")]
    return query_text(each.id, about, headers, columns, clauses, dialect)


def known_ahead(times: Sequence[Column]) -> list[str]:
    """Return the header, if one is needed, for times that are meant to lie after the clock."""
    return [f"known_ahead: {', '.join(each.alias for each in times)}"] if times else []


def _comparable(time: Column, dialect: str) -> str:
    if has_loose_types(dialect):
        return DIALECTS[dialect].as_time.replace("_0", time.sql)  # text, in any of its forms
    return time.sql


def _bound(found: Survey, time: Column, is_subject: bool) -> str:
    """Return the condition that a row's time has come."""
    if time.type == "date" and found.subject.time and not is_subject:
        return f"{time.sql} < CURRENT_DATE  -- a row of the case's own day may be later"
    bound = f"{_comparable(time, found.dialect)} <= :now"
    may_lack = is_subject and found.has_one_time and found.lacks_times
    return f"({time.sql} IS NULL OR {bound})" if may_lack else bound


def query_text(
    id: str, about: str, headers: list[str], columns: list[Column], clauses: list[str], dialect: str
) -> str:
    """Return a query of the catalog. `clauses` follow its select list."""
    lines = [f"catalog_id: {id}", "version: 1.0.0", f"description: {' '.join(about.split())}"]
    comments = [f"-- {line}" for line in [*lines, *headers]]
    typed = _wrapped("-- columns: ", "--   ", [f"{x.alias} {x.type}" for x in columns])
    items = _wrapped("SELECT ", "  ", [select_item(each, dialect) for each in columns])
    return "\n".join([*comments, typed, items, *clauses]) + "\n"


def _wrapped(first: str, later: str, items: list[str]) -> str:
    lines = [first + items[0]]
    for item in items[1:]:
        if len(lines[-1]) + len(item) < _WIDTH:
            lines[-1] += f", {item}"
        else:
            lines[-1:] = [lines[-1] + ",", later + item]
    return "\n".join(lines)


def _playbook(found: Survey, queries: list[str]) -> str:
    subject = found.subject
    labels = [as_yaml(each) for each in found.labels.values] if found.labels else ["ALLOW", "FLAG"]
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
    is_uuid = "uuid" in dict(found.subject.table.columns)[found.subject.key.path[0]].lower()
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


def as_yaml(text: str) -> str:
    """Return text as a value in YAML, in quotes if it needs them."""
    is_plain = re.fullmatch(r"[^\W\d][\w.-]*", text) and text.lower() not in (
        "null",
        "true",
        "false",
    )
    return text if is_plain else json.dumps(text, ensure_ascii=not text.isprintable())
