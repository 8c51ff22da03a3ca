"""Translates a bundle's SQL to another dialect. This can change answers, so only on request."""

import re
from collections.abc import Iterator

import sqlglot
from sqlglot import exp
from sqlglot.errors import ErrorLevel, SqlglotError

from playbook_compiler.catalog.facts import facts_of
from playbook_compiler.catalog.history_sql import with_table
from playbook_compiler.dialect_names import GUESSES, dialect_named
from playbook_runtime import Bundle
from playbook_runtime.errors import PlaybookError
from playbook_runtime.plan import Query, Sql

_MARK = "playbookc_slot_"


def transpile(bundle: Bundle, dialect: str) -> Bundle:
    """Return a bundle whose queries are in `dialect`, or raise PlaybookError."""
    if dialect_named(dialect) is None:
        raise PlaybookError(f"SQL cannot be translated to {dialect}; leave out --transpile")
    queries = tuple(_transpile_query(query, dialect) for query in bundle.plan.queries)
    return Bundle(bundle.plan._replace(queries=queries))


def with_marks(sql: Sql) -> str:
    """Return the text of `sql`, with a marked column for each slot."""
    marks = [f"{_MARK}{index}_" for index in range(len(sql.slots))]
    return "".join(
        piece for pair in zip(sql.fragments, [*marks, ""], strict=True) for piece in pair
    )


def parse_with_marks(sql: Sql) -> tuple[exp.Expr, str]:
    """Return the tree of `with_marks(sql)`, and its dialect."""
    text, readings = with_marks(sql), []
    for guess in (sql.dialect,) if sql.dialect else GUESSES:
        try:
            tree = sqlglot.parse_one(text, read=guess)
        except (SqlglotError, ValueError, TypeError, AttributeError, LookupError, AssertionError):
            continue  # some of sqlglot's function builders fail in these other ways
        if tree.find(exp.Anonymous) is None:  # none can know more, and each is slow to load
            return tree, guess
        readings.append((tree, guess))
    if not readings:
        raise SqlglotError("it cannot be read")
    # With no dialect named, the one that knows most of the functions is the author's.
    return min(readings, key=lambda reading: len(list(reading[0].find_all(exp.Anonymous))))


def slots_in(tree: exp.Expr) -> Iterator[tuple[exp.Column, int]]:
    """Yield each mark in a tree from `parse_with_marks`, with the index of its slot."""
    for column in tree.find_all(exp.Column):
        if mark := re.fullmatch(rf"{_MARK}(\d+)_", column.name):
            yield column, int(mark[1])


def _transpile_query(query: Query, dialect: str) -> Query:
    if query.sql is None or query.sql.dialect == dialect:
        return query
    if query.history and query.history.table:
        # Only the approved SELECT is translated, since stores know the rest by its form.
        table = _transpile_query(query._replace(sql=query.history.table, history=None), dialect)
        sql = with_table(query.sql, query.history.table, table.statement)
        history = query.history._replace(table=table.sql)
        return query._replace(sql=sql, facts=facts_of(sql), history=history)
    try:
        tree, _ = parse_with_marks(query.sql)
        for column, index in list(slots_in(tree)):
            # Told nothing, translators take the clock for a date and drop its time.
            if query.sql.slots[index].type == "datetime":
                column.replace(exp.cast(column.copy(), "timestamp"))
        text = tree.sql(dialect, pretty=True, unsupported_level=ErrorLevel.RAISE)
    except SqlglotError as error:
        reason = str(error).splitlines()[0]
        raise PlaybookError(f"`{query.id}` cannot be translated to {dialect}: {reason}") from None
    pieces = re.split(rf"(?i){_MARK}(\d+)_", text)
    slots = tuple(query.sql.slots[int(index)] for index in pieces[1::2])
    sql = Sql(tuple(pieces[::2]), slots, dialect)
    return query._replace(sql=sql, facts=facts_of(sql))
