"""Finds the values inside DuckDB's structs and JSON, which is how nested files are loaded."""

import json
import re
from collections.abc import Iterator
from typing import Any

from sqlglot import exp

from playbook_runtime.sql.lexing import quote_text
from playbook_runtime.values import Type
from playbookc.author.scaffold.rows import Column, Rows, count_where
from playbookc.project.sql_names import sql_name

# A shape is as `json_structure` gives it: a dict, a list of one shape, or a type's name.
Shape = Any
Path = tuple[str, ...]

_TYPES: dict[Type, str] = {
    "boolean": "BOOLEAN",
    "integer": "U?(TINY|SMALL|BIG|HUGE)?INT",
    "float": "DOUBLE|FLOAT|REAL|DECIMAL.*",
    "string": "VARCHAR|TEXT|UUID|ENUM.*|JSON",
    "date": "DATE",
    "datetime": "TIMESTAMP.*",
}
_CASTS = {"boolean": "BOOLEAN", "integer": "BIGINT", "float": "DOUBLE", "string": "VARCHAR"}
_DAY = r"\d{4}-\d\d-\d\d"
# JSON that an input of text would refuse.
_NO_TEXT = r"[{\[].*|true|false|-?\d+\.\d+"
# An object with more keys than this is a map, such as one from ids to counts.
_MOST_KEYS = 200


def is_nested(declared: str) -> bool:
    """Say whether a column of this type holds objects."""
    return declared.startswith(("STRUCT(", "JSON"))


def values_inside(rows: Rows, name: str, declared: str) -> Iterator[Column]:
    """Yield a column for each value or list that a nested column holds."""
    top = sql_name(name, rows.dialect)
    if declared == "JSON":
        shape = json.loads(rows.ask(f"CAST(json_group_structure({top}) AS VARCHAR)")[0][0])
    else:
        shape = _shape_of(
            exp.DataType.build(declared, dialect=rows.dialect, udt=True), rows.dialect
        )
    for path, leaf in _leaves(shape, ()):
        if declared == "JSON":
            pointer = "".join("/" + x.replace("~", "~0").replace("/", "~1") for x in path)
            sql = f"JSON_EXTRACT_STRING({top}, {quote_text(pointer)})"
        else:
            sql = top + "".join(f"[{quote_text(step)}]" for step in path)
            if leaf == "JSON":  # a key that holds numbers in some rows and text in others
                sql = f"JSON_EXTRACT_STRING({sql}, '$')"
        if not rows.sample(sql, 1):
            rows.leave_out(".".join((name, *path)), ": it is empty")
        elif column := _column(rows, (name, *path), leaf, sql, is_text=declared == "JSON"):
            yield column
        else:
            rows.leave_out(".".join((name, *path)), ": rules have no type for it")


def _shape_of(kind: exp.DataType, dialect: str) -> Shape:
    if kind.is_type("struct"):
        return {each.name: _shape_of(each.args["kind"], dialect) for each in kind.expressions}
    if kind.is_type("array"):
        return [_shape_of(kind.expressions[0], dialect)]
    return kind.sql(dialect).strip('"')


def _leaves(shape: Shape, path: Path) -> Iterator[tuple[Path, Shape]]:
    if isinstance(shape, dict) and len(shape) <= _MOST_KEYS:
        for key, inner in shape.items():
            yield from _leaves(inner, (*path, key))
    else:
        yield path, shape


def _type_of(shape: Shape) -> Type | None:
    fitting = (x for x, names in _TYPES.items() if re.fullmatch(names, str(shape)))
    return next(fitting, None)


def _column(rows: Rows, path: Path, shape: Shape, sql: str, is_text: bool) -> Column | None:
    if isinstance(shape, list):
        return _list(path, shape[0], f"JSON({sql})" if is_text else sql)
    if (kind := _type_of(shape)) is None:
        return None
    if shape == "JSON" and rows.has(f"regexp_full_match({sql}, {quote_text(_NO_TEXT)}, 's')"):
        return None
    if kind == "integer" and rows.has(f"{sql} IS NOT NULL AND TRY_CAST({sql} AS BIGINT) IS NULL"):
        return Column(path, "", "string", f"CAST({sql} AS VARCHAR)")
    if shape in ("VARCHAR", "TEXT"):
        return _text_or_time(rows, Column(path, "", "string", sql))
    if kind in _CASTS and (is_text or shape not in ("BIGINT", "DOUBLE", "BOOLEAN", "JSON")):
        sql = f"CAST({sql} AS {_CASTS[kind]})"
    return Column(path, "", kind, sql)


def _list(path: Path, item: Shape, sql: str) -> Column | None:
    if isinstance(item, dict):
        typed = ((inner, _type_of(leaf)) for inner, leaf in _leaves(item, ()) if leaf != "JSON")
        fields = tuple(Column(inner, "", kind, "") for inner, kind in typed if kind)
        return Column(path, "", "object[]", sql, fields) if fields else None
    if _type_of(item) == "integer":
        return Column(path, "", "integer[]", f"CAST({sql} AS BIGINT[])")
    if item in ("VARCHAR", "TEXT"):
        return Column(path, "", "string[]", f"CAST({sql} AS VARCHAR[])")
    return None


def _text_or_time(rows: Rows, text: Column) -> Column:
    """JSON has no type for times, so text is one if all of it can be read so."""
    if not any(re.match(_DAY, value) for value in rows.sample(text.sql, 1)):
        return text
    moment = f"CAST({text.sql} AS TIMESTAMPTZ)"
    is_day = f"regexp_full_match({text.sql}, '{_DAY}')"
    filled, times, days = rows.counts(
        f"COUNT({text.sql})", f"COUNT(TRY_{moment})", count_where(is_day)
    )
    if times < filled:
        return text
    if days == filled:
        return text._replace(type="date", sql=f"CAST({text.sql} AS DATE)")
    return text._replace(type="datetime", sql=moment)
