"""Reads a column's type, as any engine spells it."""

import re
from functools import lru_cache

from sqlglot import exp
from sqlglot.errors import SqlglotError

from playbook_compiler.dialect_names import SCHEMA_GUESSES

UNKNOWN = exp.DataType.build("unknown")
_OWN = exp.DataType(this=exp.DType.USERDEFINED, kind="other")
_WRAPPED = re.compile(
    r"(?is)(?:nullable|lowcardinality)\s*\((.*)\)|simpleaggregatefunction\s*\(\w+\s*,(.*)\)"
)
_ARRAY = re.compile(r"(?is)array\s*[(<](.*)[)>]|(.+?)\s*(?:\[\s*\d*\s*\]|\barray(?:\s*\[\d*\])?)")
# Types that sqlglot does not know or puts in no family, by the common type that holds their values.
_SPELLINGS = {
    "text": r"(tiny|medium|long|ci|n)text|n?clob.*|bpchar.*|fixedstring.*|enum(8|16)?\s*\(.*"
    r"|set\s*\(.*|(varying|native|national) char.*|bit varying.*|varbit.*",
    "bigint": r"(small|big)?serial[248]?|int8|unsigned big int|year(\s*\(4\))?|mediumint.*"
    r"|number\s*\(\s*(\d|1[0-8])\s*(,\s*0\s*)?\)|(tiny|small|big)?int(eger)?\s*\(\d+\)",
    "int128": r"number\s*\(\s*\d+\s*(,\s*0\s*)?\)|u?int(128|256)|u?hugeint",
    "ubigint": r"(tiny|small|big)?int(eger)?\s*(\(\d+\)\s*)?unsigned",
    "double": r"(double|float|real)\b.*\bunsigned|(double|float)\s*\(\d+\s*,.*",
    "decimal": r"decimal(32|64|128|256)\b.*|(decimal|numeric)\s*\((39|[4-9]\d|\d{3,}).*",
    "json": r"array|object",
    "date": r"date32",
    "timestamp": r"datetime(2|32|64)?(\s*\(.*)?|smalldatetime|timestamp_?(ntz|s|ms|ns)\b.*",
    "timestamptz": r"timestamp_?(ltz|tz)\b.*",
}


@lru_cache(maxsize=4096)
def kind_of(spelling: str, dialect: str | None) -> exp.DataType:
    """Return the type of the values, without an engine's wrappers. The result is shared."""
    spelling = re.sub(r"(?i)^pg_catalog\s*\.|\s(zerofill|signed|binary)$", "", spelling).strip()
    if found := _WRAPPED.fullmatch(spelling):
        return kind_of(found[1] or found[2] or "", dialect)
    if found := _ARRAY.fullmatch(spelling):
        return array_of(kind_of(found[1] or found[2] or "", dialect))
    bare = re.sub(r"^public\s*\.\s*", "", spelling.lower())  # an extension's type, like citext
    for name, pattern in _SPELLINGS.items():
        if re.fullmatch(pattern, bare, re.DOTALL):
            return exp.DataType(this=exp.DType[name.upper()])
    return _parsed(re.sub(r"(?i)\sunsigned$", "", spelling), dialect)


def array_of(item: exp.DataType) -> exp.DataType:
    """Return the type of a list of these."""
    return exp.DataType(this=exp.DType.ARRAY, expressions=[item.copy()], nested=True)


def _parsed(spelling: str, dialect: str | None) -> exp.DataType:
    """Return sqlglot's reading of a type, in the first dialect that knows it."""
    if not spelling:  # SQLite lets a column go without a type
        return UNKNOWN
    for guess in SCHEMA_GUESSES if dialect is None else (dialect, *SCHEMA_GUESSES):
        try:
            kind = exp.DataType.build(spelling, dialect=guess)
        except (SqlglotError, RecursionError, ValueError):
            continue
        if isinstance(kind, exp.DataType) and kind.this is not exp.DType.USERDEFINED:
            return kind
    return _OWN
