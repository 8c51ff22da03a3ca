"""Splits a catalog file into entries, and reads the headers above each one's SQL."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from playbook_compiler.catalog.column_header import DeclaredColumn, read_columns, split_items
from playbook_compiler.diagnostics import Fix, Report
from playbook_compiler.dialect_names import DIALECTS, dialect_named
from playbook_compiler.documents.fields import FLOATING, version_problem
from playbook_compiler.source import Place, Source
from playbook_runtime.errors import closest, shorten

_KEYS = ("catalog_id", "version", "description", "dialect", "columns", "rows", "bundle")
_ALSO_NOTES = ("time", "source", "known_at", "id")  # any text is allowed after these
_COMMENT = re.compile(r"\s*+(?:--(?P<line>[^\r\n]*)|/\*.*?\*/)", re.DOTALL)
_NAME = re.compile(r"[\w-]+")
_HEADER = re.compile(r"\s*([A-Za-z][\w-]*)\s*:\s*(.*)")
_NEARLY_A_HEADER = re.compile(r"(?i)\s*(known[ _-]?at\b(?:\s*[:=])?)\s*(\w+)")
_LATE_HEADER = re.compile(r"(?im)^[ \t]*--[ \t]*(known_at|id)[ \t]*:[ \t]*\w+[ \t\r]*$")
# A further entry starts with its own `catalog_id`, after the semicolon that ends the one before.
_LEXEME = re.compile(
    r"""--[^\r\n]*|/\*.*?(?:\*/|\Z)|'[^']*'?|"[^"]*"?|(\$\w*\$).*?(?:\1|\Z)|;""", re.DOTALL
)


@dataclass
class Entry:
    """A query, or a bundle of queries, as its file has it."""

    id: str
    version: str
    place: Place  # of the id
    sql: Place
    description: str = ""
    dialect: str | None = None
    one_row: bool | None = None
    required: bool = False
    may_be_empty: bool = False  # it says `required: false`
    time: Place | None = None  # the column that orders its rows
    source: Place | None = None  # the database that serves it
    is_history: bool = False  # a table's past, which playbooks read only through `history`
    known_at: Place | None = None  # of a history: the column that says when a row became known
    row_id: Place | None = None  # of a history: the column that tells its rows apart
    known_ahead: list[Place] = field(default_factory=list)  # columns, such as an expiry
    columns: list[DeclaredColumn] = field(default_factory=list)
    members: list[Place] | None = None
    broken: bool = False  # a fault in its headers has been reported

    @property
    def source_name(self) -> str | None:
        """`source: ...` has always been allowed as a note, so only one word names a database."""
        is_name = self.source is not None and _NAME.fullmatch(self.source.text)
        return self.source.text.lower() if self.source and is_name else None


def id_problem(catalog_id: str) -> tuple[str, str, str] | None:
    """Return the code, message and help for text that cannot be a query's id."""
    if catalog_id.lower() in FLOATING:
        help = "name a query and its exact version, like `logins@1.0.0`"
        return "floating-version", f"`{catalog_id}` cannot be a query's id", help
    if catalog_id == "input":
        return (
            "invalid-value",
            "`input` cannot be a query's id",
            "rules use that word; choose another",
        )
    if not re.fullmatch(r"[a-z0-9_]+", catalog_id):
        help = "use small letters, digits and `_`, like `recent_logins`"
        return "invalid-value", f"{shorten(catalog_id)} cannot be a query's id", help
    return None


def read_entries(source: Source, report: Report) -> Iterator[Entry]:
    """Yield the entries of a file. One whose id or version is missing has it empty."""
    start = 0
    while start < len(source.text):
        headers, sql_start, sound = _read_headers(source, start, report)
        ends_at_header = source.text.startswith("--", sql_start)
        start = sql_start if ends_at_header else _end_of_sql(source.text, sql_start)
        sql = Place(source, sql_start, sql_start + len(source.text[sql_start:start].rstrip()))
        if headers or sql.text:
            entry = _entry(headers, sql, report)
            entry.broken |= not sound
            yield entry


def _read_headers(source: Source, start: int, report: Report) -> tuple[dict[str, Place], int, bool]:
    """Return the place of each header's value, where the SQL starts, and whether all was well."""
    headers: dict[str, Place] = {}
    sound, last, is_history = True, "", _is_for_a_history(source.text, start)
    while comment := _COMMENT.match(source.text, start):
        line, offset = (comment["line"] or "").rstrip(), comment.start("line")
        header = _HEADER.fullmatch(line)
        key = header[1].lower() if header else ""
        if key == "catalog_id" and key in headers and "bundle" in headers:
            return headers, offset - 2, sound
        start = comment.end()
        if is_history and (near := _NEARLY_A_HEADER.fullmatch(line)) and key != "known_at":
            place = Place(source, offset + near.start(1), offset + near.end(1))
            help, fix = f"write `-- known_at: {near[2]}`", Fix("known_at:")
            report.add("catalog-header", place, "this is not quite a header", help, fix)
            sound = False
            continue
        if header is None:
            if line and last in ("columns", "bundle") and headers[last].text.endswith(","):
                headers[last] = Place(source, headers[last].start, offset + len(line))
            continue
        place, last = Place(source, offset + header.start(1), offset + header.end(1)), ""
        if key == "id" and not is_history:
            continue  # it is only a note
        if key == "required" and key in headers:
            if header[2].lower() != "true":
                continue
        elif key in _ALSO_NOTES and key in headers and not (is_history and key != "source"):
            if not _NAME.fullmatch(header[2]):
                continue
            if _NAME.fullmatch(headers[key].text) and headers[key].text != header[2]:
                message = f"a later `{key}` header takes the place of this one"
                report.add("ignored-header", headers[key], message, "keep one of the two")
        elif key in headers:
            help = f"it is also on line {headers[key].line}; keep one of the two"
            report.add("catalog-header", place, f"the header `{key}` is repeated", help)
            sound = False
            continue
        if key not in (*_KEYS, "required", "known_ahead", *_ALSO_NOTES):
            if is_history and (meant := _meant_in_a_history(key, header[2])):
                # Without it, a history would hold rows that were not known yet.
                message = f"`{header[1]}` is not a header"
                report.add("catalog-header", place, message, f"did you mean `{meant}`?", Fix(meant))
                sound = False
                continue
            # Other `name: text` comments are the author's own notes.
            if meant := _meant_header(key, header[2]):
                message = f"`{header[1]}` is not a header, so this line has no effect"
                report.add("ignored-header", place, message, f"did you mean `{meant}`?", Fix(meant))
            if closest(key, _KEYS, 0.8) is None:
                continue
            message = f"`{header[1]}` is not a header"
            key = (
                report.unknown("catalog-header", place, message, header[1], _KEYS, "headers") or ""
            )
            sound = False
        headers[key], last = Place(source, offset + header.start(2), offset + header.end(2)), key
    rest = source.text[start:]
    return headers, start + len(rest) - len(rest.lstrip()), sound


def _meant_in_a_history(key: str, value: str) -> str | None:
    """Return the header that a note looks like, if it names a column."""
    if not value.isidentifier():
        return None
    if re.fullmatch(r"(row|event)[_-]?id|id[_-]?col\w*|ids", key):
        return "id"
    return closest(key, ["known_at", "known_ahead"], 0.6) or closest(key, ["time"], 0.75)


def _is_for_a_history(text: str, start: int) -> bool:
    """Say whether the headers from `start` on have `rows: history`."""
    lines = []
    while comment := _COMMENT.match(text, start):
        lines.append(comment["line"] or "")
        start = comment.end()
    return any(re.fullmatch(r"(?i)\s*rows\s*:\s*history\s*", line) for line in lines)


def _meant_header(key: str, value: str) -> str | None:
    """Return the header that a note looks like, by both its name and its value."""
    if value.lower() == "true":
        return closest(key, ["required"], 0.75)
    return closest(key, ["source", "time", "known_ahead"], 0.8) if _NAME.fullmatch(value) else None


def _end_of_sql(text: str, start: int) -> int:
    for lexeme in _LEXEME.finditer(text, start):
        if lexeme[0] == ";":
            after = lexeme.end()
            while comment := _COMMENT.match(text, after):
                if re.match(r"(?i)\s*catalog_id\s*:", comment["line"] or ""):
                    return lexeme.end()
                after = comment.end()
    return len(text)


def _entry(headers: dict[str, Place], sql: Place, report: Report) -> Entry:
    values = {key: place.text for key, place in headers.items()}
    first_word = Place(
        sql.source, sql.start, sql.start + len(re.split(r"\s", sql.text, maxsplit=1)[0])
    )
    place = headers.get("catalog_id") or next(iter(headers.values()), first_word)
    entry = Entry(values.get("catalog_id", ""), values.get("version", ""), place, sql)
    entry.description = values.get("description", "")

    def fault(code: str, where: Place, message: str, help: str | None = None) -> None:
        report.add(code, where, message, help)
        entry.broken = True

    if missing := [key for key in ("catalog_id", "version") if not values.get(key)]:
        example = {"catalog_id": "`-- catalog_id: logins`", "version": "`-- version: 1.0.0`"}
        help = f"add {' and '.join(example[key] for key in missing)} above the SQL"
        fault("catalog-header", place, f"this query has no `{'` or `'.join(missing)}`", help)
    for key, check in (("catalog_id", id_problem), ("version", version_problem)):
        if values.get(key) and (found := check(values[key])):
            code = "catalog-header" if found[0] == "invalid-value" else found[0]
            fault(code, headers[key], *found[1:])
    if "dialect" in headers:
        entry.dialect = dialect_named(name := values["dialect"])
        if entry.dialect is None:
            message = f"{shorten(name)} is not an SQL dialect"
            report.unknown(
                "catalog-header", headers["dialect"], message, name, DIALECTS, "dialects"
            )
            entry.broken = True
    if "rows" in headers:
        entry.one_row = values["rows"].lower() == "one"
        entry.is_history = values["rows"].lower() == "history"
        if values["rows"].lower() not in ("one", "many", "history"):
            help = "write `one` if the query never gives more than one row"
            message = "`rows` should be `one`, `many` or `history`"
            fault("catalog-header", headers["rows"], message, help)
    if "columns" in headers:
        entry.columns, sound = read_columns(headers["columns"], report)
        entry.broken |= not sound
    if "bundle" in headers:
        entry.members = split_items(headers["bundle"])
        if sql.text or not entry.members:
            help = "write `-- bundle: a@1.0.0, b@1.0.0`, and keep each query in a file of its own"
            fault(
                "catalog-header", headers["bundle"], "a bundle lists queries, and has no SQL", help
            )
    elif not sql.text and not missing:
        fault("sql-syntax", place, "there is no SQL below these headers", "add a SELECT statement")
    entry.time, entry.source = headers.get("time"), headers.get("source")
    if "known_ahead" in headers:
        entry.known_ahead = split_items(headers["known_ahead"])
    if entry.is_history:
        entry.known_at, entry.row_id = headers.get("known_at"), headers.get("id")
        for late in _LATE_HEADER.finditer(sql.text):
            where = Place(sql.source, sql.start + late.start(1), sql.start + late.end(1))
            fault("catalog-header", where, "a header counts only above the SQL", "move it there")
    elif "known_at" in headers:
        message = "`known_at` has an effect only on a history"
        help = "add `-- rows: history`, or compare that column with `:now` in the SQL"
        report.add("ignored-header", headers["known_at"], message, help)
    if "required" in headers:
        _read_required(headers["required"], entry, report)
    return entry


def _read_required(header: Place, entry: Entry, report: Report) -> None:
    # `required: ...` has always been allowed as a note, so other values cannot be errors.
    value = header.text.lower()
    entry.required, entry.may_be_empty = value == "true", value == "false"
    if value not in ("true", "false"):
        meant = "false" if value in ("no", "0", "off") else "true"
        help = f"write `-- required: {meant}`, or reword this line if it is only a note"
        message = "`required` should be `true` or `false`, so this line has no effect"
        report.add("ignored-header", header, message, help, Fix(meant))
    elif entry.members is not None:
        entry.required = False
        message = "`required` has no effect on a bundle"
        report.add("ignored-header", header, message, "put it above each query that needs a row")
