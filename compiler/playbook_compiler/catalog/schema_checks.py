"""Finds the tables and columns in a query that `schema.sql` says are not there."""

import re
from collections.abc import Callable, Iterable, Iterator

from sqlglot import exp

from playbook_compiler.catalog.schema import Name, Schema, Shape, tables_in
from playbook_compiler.typos import is_typo, within_edits
from playbook_runtime.errors import closest, shorten
from playbook_runtime.sql.names import usable_name, usable_names

# Words that a parser may take for columns: parts of dates, and engines' own columns.
_NOT_COLUMNS = {
    "year", "quarter", "month", "week", "day", "hour", "minute", "second", "millisecond",
    "epoch", "dow", "rowid", "ctid", "sysdate", "localtimestamp", "localtime", "current_user",
    "tableoid", "xmin", "xmax", "_part", "_partition_id", "_shard_num",
}  # fmt: skip


def unknown_columns(
    tree: exp.Query, shape_of: Callable[[Name], Shape | None]
) -> Iterator[tuple[exp.Column, list[str]]]:
    """Yield each column that the schema surely lacks, with the names that it could have been."""
    by_alias: dict[str, list[str]] = {}
    for table, name in tables_in(tree):
        shape = shape_of(name)
        if shape is None or not shape.complete:
            return  # any name might be one of this table's
        by_alias.setdefault(table.alias_or_name.lower(), []).extend(shape.kinds)
    if not by_alias or tree.find(exp.UDTF, exp.Pivot):
        return
    own = [column for columns in by_alias.values() for column in columns]
    aliases = {alias.alias.lower() for alias in tree.find_all(exp.Alias)}
    for alias in tree.find_all(exp.TableAlias):
        aliases.update(name.name.lower() for name in [alias, *alias.columns])
        if isinstance(alias.parent, exp.CTE | exp.Subquery):  # it may hide a table of its name
            by_alias[alias.name.lower()] = own
    for column in tree.find_all(exp.Column):
        word, owner = column.name.lower(), column.table.lower()
        if column.is_star or word in _NOT_COLUMNS or word in aliases or word in by_alias:
            continue
        choices = by_alias.get(owner) if owner else own
        if choices is own and owner:
            continue
        if choices is None or word in choices or column.find_ancestor(exp.Lambda):
            continue
        if word not in usable_names(choices).values():  # as a data file's columns also go by
            yield column, choices


def unknown_tables(tree: exp.Query, schema: Schema) -> Iterator[tuple[exp.Expr, str, str | None]]:
    """Yield each name that looks like a slip, with what is wrong and the name that was meant.

    A schema may leave tables out, so a name that is like none of its own is passed over.
    """
    awkward = [each for each in schema.tables.by_name if not each.isidentifier()]
    for table, name in tables_in(tree):
        if not name[-1] or schema.find(name) or name[-1] in map(usable_name, awkward):
            continue
        owner = table.args.get("db")
        schemas = {each.name[-2] for each in schema.tables if len(each.name) > 1}
        homes = [each.name[-2] for each in schema.tables.find(name[-1:]) if len(each.name) > 1]
        missing = f"schema.sql has no table {shorten('.'.join(name))}"
        if owner and name[-2] not in schemas and (meant := _slip_for(name[-2], schemas)):
            yield owner, f"schema.sql has no schema {shorten(name[-2])}", meant
        elif owner and name[-2] in schemas and homes and name[-2] not in homes:
            yield owner, missing, homes[0]
        elif not homes and (gone := schema.created.get(name[-1])):
            now = gone[-1].name[-1]
            yield table.this, f"{missing} any more", None if now == name[-1] else now
        else:
            others = (each for each in schema.tables.by_name if schema.find((*name[:-1], each)))
            ctes = [cte.alias.lower() for cte in tree.find_all(exp.CTE)]
            if meant := _slip_for(name[-1], [*others, *ctes] if schema.created else []):
                yield table.this, missing, meant


def _slip_for(name: str, choices: Iterable[str]) -> str | None:
    """Return the choice that is a key or two away. `events_2025` is no slip for `events_2024`."""
    digits = re.findall(r"\d+", name)
    alike = [each for each in choices if each != name and re.findall(r"\d+", each) == digits]
    # This only warns, so even a short name counts if it has a letter too few or too many.
    near = [each for each in alike if len(each) != len(name) and within_edits(name, each, 1)]
    return closest(name, [*near, *(each for each in alike if is_typo(name, each))], 0)
