"""Telling SQL code from the strings, quoted names and comments in it."""

import re
from functools import lru_cache
from itertools import accumulate

from playbook_runtime.errors import EvidenceError

NOT_ONE_SELECT = "the database is read-only; write one SELECT"

_NAMES = r'"(?:[^"]|"")*"'
_STRINGS = r"'[^']*'"
_SQLITE = re.compile(rf"--[^\n]*|/\*.*?(?:\*/|\Z)|{_STRINGS}|{_NAMES}|`[^`]*`|\[[^\]]*\]", re.S)
_STANDARD = re.compile(
    rf"--[^\n\r]*|/\*|(?<![\w$])[eE]'(?:[^'\\]|\\.|'')*'|{_STRINGS}|{_NAMES}"
    r"|(?<![\w$])(\$(?:[^\W\d]\w*)?\$).*?\1",
    re.S,
)
_ESCAPED = r"'(?:[^'\\]|\\.)*'"
_ESCAPED_NAMES = r'"(?:[^"\\]|\\.|"")*"'
# A comment that is matched whole does not nest. MySQL runs what is in `/*! */`, so that is code.
NOT_CODE_BY_DIALECT = {
    "clickhouse": rf"(?:--|//|#[ !])[^\n]*|/\*|{_ESCAPED}|{_ESCAPED_NAMES}|`(?:[^`\\]|\\.)*`"
    r"|‘.*?’|“.*?”|(?<![\w$])(\$\w*\$).*?\1",
    "mysql": rf"(?:--(?![!-~])|#)[^\n]*|/\*(?!M?!).*?\*/|{_ESCAPED}|{_ESCAPED_NAMES}|`[^`]*`",
    "snowflake": rf"(?:--|//)[^\n\r]*|/\*.*?\*/|{_ESCAPED}|{_NAMES}|(?<![\w$])\$\$.*?\$\$",
}
_COMMENT_EDGE = re.compile(r"/\*|\*/")


def mask(text: str, dialect: str | None = None) -> str:
    """Blank out comments and fill quoted text with `'`, keeping offsets.

    With no dialect it reads SQL as PostgreSQL and DuckDB do.
    """
    pattern = re.compile(NOT_CODE_BY_DIALECT[dialect], re.S) if dialect else _STANDARD
    parts, position = [], 0
    while found := pattern.search(text, position):
        start, end = found.span()
        if found[0] == "/*":
            end = _comment_end(text, start)
        parts += [text[position:start], (" " if found[0][0] in "-/#" else "'") * (end - start)]
        position = end
    return "".join(parts) + text[position:]


def one_select(text: str, dialect: str | None = None) -> str:
    """Return a SELECT without its last `;` and comments, or raise EvidenceError for other SQL."""
    code = mask(text, dialect).rstrip("; \t\r\n")
    depths = accumulate(1 if bracket == "(" else -1 for bracket in re.findall(r"[()]", code))
    if any(depth < 0 for depth in depths):  # it could close a bracket that is put around it
        raise EvidenceError("the SQL has a `)` with no `(`")
    reads = re.match(r"[\s(]*(select|with|values|table)\b", code, re.IGNORECASE)
    if not reads or re.search(r";|(?<![\w$.:])into\b", code, re.IGNORECASE):
        raise EvidenceError(NOT_ONE_SELECT)
    return text[: len(code)]


@lru_cache(1000)
def select_of_tables(text: str, dialect: str, file_reader: str) -> str:
    """As `one_select`, but also refuse a call of the engine's function that reads a file."""
    select = one_select(text, dialect)
    for name in re.finditer(r"(\w+|'+)(?:\s|/\*M?!\d*|\*/)*\(", mask(select, dialect)):
        written = select[name.start(1) : name.end(1)]  # bare or quoted
        # An escape in a quoted name could spell anything.
        if re.sub(r"^\d+|\W", "", written).lower() == file_reader or "\\" in written:
            raise EvidenceError("a query may read tables, but not files")
    return select


def limited(select: str, limit: int, dialect: str) -> str:
    """Return a SELECT that stops at `limit` rows, and keeps their order."""
    code, found = mask(select, dialect), 1
    while found:
        code, found = re.subn(r"\([^()]*\)", " ", code)
    # An engine may ignore a subquery's ORDER BY, unless that has a LIMIT.
    if re.search(r"(?i)(?<![\w$.:])(limit\b|fetch\s+(first|next|\d)|top\s+\d)", code):
        return f"SELECT * FROM ({select}\n) AS evidence LIMIT {limit}"
    return f"{select}\nLIMIT {limit}"


def with_backticks(text: str, dialect: str | None = None) -> str:
    """Requote "names" as `names`, which SQLite and MySQL never mistake for strings."""

    def requote(found: re.Match[str]) -> str:
        if not found[0].startswith('"'):
            return found[0]
        return "`" + found[0][1:-1].replace('""', '"').replace("`", "``") + "`"

    return (re.compile(NOT_CODE_BY_DIALECT[dialect], re.S) if dialect else _SQLITE).sub(
        requote, text
    )


def quote_name(name: str) -> str:
    """Quote a table or column name."""
    return '"' + name.replace('"', '""') + '"'


def quote_text(text: str) -> str:
    """Quote a string, for the places where DuckDB takes no parameter."""
    return "'" + text.replace("'", "''") + "'"


def _comment_end(text: str, start: int) -> int:
    depth = 0
    for edge in _COMMENT_EDGE.finditer(text, start):
        depth += 1 if edge[0] == "/*" else -1
        if not depth:
            return edge.end()
    return len(text)
