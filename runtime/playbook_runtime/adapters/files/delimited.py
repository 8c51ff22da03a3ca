"""Reading the rows of CSV, workbooks and JSON as people and spreadsheets save them."""

import importlib.util
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Any, cast

from playbook_runtime.adapters.files import layout
from playbook_runtime.adapters.files.layout import Header, Record
from playbook_runtime.adapters.files.names import ending_of, format_of
from playbook_runtime.adapters.files.options import NO_OPTIONS, FileOptions, setting
from playbook_runtime.adapters.files.text import not_text, read_lines
from playbook_runtime.errors import shorten
from playbook_runtime.files import StrPath
from playbook_runtime.strict_json import STRICT_JSON, RepeatedKeyError

Found = tuple[int, Any, str | None]  # a JSON row's line, its object, and any problem
HeaderAt = Callable[[Sequence[Record]], int]  # finds the header among the first rows

_DELIMITERS = ",;\t|"
_SPACE = re.compile(r"\s*")


def _own_csv_module() -> Any:
    """Return a copy of the `csv` module's core, whose limit on a cell is ours alone to raise."""
    spec = importlib.util.find_spec("_csv")
    assert spec is not None and spec.loader is not None
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    module.field_size_limit(2**31 - 1)
    return module


_CSV = _own_csv_module()


def read_table(
    path: StrPath, options: FileOptions = NO_OPTIONS, header_at: HeaderAt = layout.header_at
) -> tuple[Header, Iterator[Record]]:
    """Return the header and the rows of CSV or a workbook. ValueError says why there are none."""
    if format_of(path) == "xlsx":
        records, delimiter, padded = _sheet_rows(path, options), ",", False
    else:
        records, delimiter, padded = _text_rows(path, options, header_at)
    head = list(islice(records, layout.HEAD))
    if not options.header_line and not options.columns:
        head = head[header_at(head) :]
    header = layout.read_header(path, head, options)
    plain = False
    if options.header_line or not options.columns:
        first, *head = head or [Record(0, [])]
        padded = padded or (not options.columns and header.names != first.cells)
        is_utf8 = format_of(path) != "xlsx" and options.encoding is None
        is_reshaped = padded or options.columns or options.totals_row is True
        plain = is_utf8 and first.line == 1 and not is_reshaped
    if layout.starts_with_units(head):
        plain, head = False, head[1:]
    header = header._replace(delimiter=delimiter, plain=plain)
    rows = layout.without_totals(path, chain(head, records), options.totals_row)
    return header, _fitted(path, rows, header, padded, options)


def _sheet_rows(path: StrPath, options: FileOptions) -> Iterator[Record]:
    if importlib.util.find_spec("python_calamine") is None:
        raise ValueError("is a workbook, which needs `pip install python-calamine`")
    from playbook_runtime.adapters.files.workbooks import read_sheet

    return (each for each in read_sheet(path, options) if each.line >= (options.header_line or 1))


def _text_rows(
    path: StrPath, options: FileOptions, header_at: HeaderAt
) -> tuple[Iterator[Record], str, bool]:
    """Return the rows from `header_line` on, the delimiter, and whether it is padded."""
    lines, skipped = read_lines(path, options.encoding), (options.header_line or 1) - 1
    hinted, head = None, list[str]()
    for line in islice(lines, skipped, None):
        if hint := re.fullmatch(r'"?sep=([^"\r\n])"?[,;\t ]*\s*', line, re.IGNORECASE):
            hinted = hint[1]
        elif line.strip(_DELIMITERS + ' "\r\n') and not (options.columns and line[:2] == "# "):
            head = [line, *islice(lines, layout.HEAD)]
            break
        skipped += 1
    if head and "\0" in head[0]:
        raise not_text(path, skipped + 1, options.encoding)
    usual = "\t" if ending_of(path).startswith(".tsv") else ","
    is_first = bool(options.header_line or options.columns)
    delimiter, padded = _dialect(head, hinted or usual + _DELIMITERS, is_first, header_at)
    return _records(chain(head, lines), delimiter, skipped, padded), delimiter, padded


def _dialect(
    lines: list[str], delimiters: str, is_first: bool, header_at: HeaderAt
) -> tuple[str, bool]:
    """Return the header's delimiter, and whether it is padded. A title may have another."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines] or [""]

    def find_header(delimiter: str) -> tuple[bool, int, str, str]:
        head = list(_records(lines, delimiter, 0, False))
        at = header_at(head)
        width = len(head[at].cells) if head else 0
        fitting = sum(len(each.cells) == width for each in head[at:])
        fits = width > 1 and 2 * fitting > len(head) - at
        return fits, at, delimiter, unquoted[head[at].line - 1 if head else 0]

    delimiter, header = max(delimiters, key=unquoted[0].count), unquoted[0]
    if not is_first:
        fits, _, _, header = find_header(delimiter)
        lower = (
            [] if fits else [each for each in map(find_header, delimiters) if each[0] and each[1]]
        )
        if lower:
            _, _, delimiter, header = max(lower, key=lambda each: each[3].count(each[2]))
    # A padded header shows that the padding in the rows is layout too, and not data.
    return delimiter, f"{delimiter} " in header


def read_json(lines: Iterator[str], decoder: json.JSONDecoder = STRICT_JSON) -> Iterator[Found]:
    """Yield the rows of JSONL or of a JSON array."""
    for line, text in enumerate(lines, 1):
        if not (stripped := text.lstrip("\ufeff").strip()):
            continue
        if stripped.startswith("["):
            whole = "\n" * (line - 1) + text + "".join(lines)
            return _array(re.sub(r"\r\n?", "\n", whole), decoder)
        return _objects(chain([text], lines), line, decoder)
    return iter(())


def _array(text: str, decoder: json.JSONDecoder) -> Iterator[Found]:
    def skip(at: int) -> int:
        return cast(re.Match[str], _SPACE.match(text, at)).end()

    def line_of(at: int) -> int:
        return text.count("\n", 0, at) + 1

    at, line, counted = skip(text.index("[") + 1), 1, 0
    while not text.startswith("]", at):
        line, counted = line + text.count("\n", counted, at), at
        try:
            row, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            yield getattr(error, "lineno", line), None, _json_problem(error)
            return
        yield line, row, None if isinstance(row, dict) else "is not a JSON object"
        end, at = at, skip(at)
        if text.startswith(",", at):
            at = skip(at + 1)
        elif not text.startswith("]", at):
            yield line_of(end), None, "should be followed by `,` or `]`"
            return
    if (at := skip(at + 1)) < len(text):
        yield line_of(at), None, "comes after the end of the array"


def _objects(lines: Iterable[str], first: int, decoder: json.JSONDecoder) -> Iterator[Found]:
    """Yield the number, the object and any problem of each line that is not blank."""
    for line, text in enumerate(lines, first):
        if not (text := text.lstrip("\ufeff").strip()):
            continue
        value, problem = {}, None
        try:
            if not text.startswith("{"):
                problem = "is not a JSON object; write one {...} on each line"
            else:
                value = decoder.decode(text)
        except (ValueError, RecursionError) as error:
            problem = _json_problem(error)
        yield line, value, problem


def _json_problem(error: Exception) -> str:
    """Say why `STRICT_JSON` refused a row."""
    if isinstance(error, json.JSONDecodeError):
        return f"is not valid JSON: {error.msg.lower()} (column {error.colno})"
    if isinstance(error, RepeatedKeyError):
        return f"has the key {shorten(error.args[0])} twice"
    return "holds a value that is too long or too deeply nested"


def _records(lines: Iterable[str], delimiter: str, skipped: int, padded: bool) -> Iterator[Record]:
    lines = _quotes_unpadded(lines, delimiter)
    reader = _CSV.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=padded)
    is_fenced = False
    while True:
        line = skipped + reader.line_num + 1
        try:
            cells = next(reader)
        except StopIteration:
            return
        except _CSV.Error:
            end = skipped + reader.line_num
            reach = f", which takes in the lines up to {end}" if end > line else ""
            yield Record(line, [], f"has a stray or unclosed quote{reach}")
            continue
        text = "".join(cells)
        is_fenced = is_fenced or (reader.line_num == 1 and text.startswith("```"))
        # DOS tools end a file with Ctrl-Z, and a table copied from a chat ends with a code fence.
        if text.strip() not in ("", "\x1a") and (cells != ["```"] or not is_fenced):
            yield Record(line, cells)


def _quotes_unpadded(lines: Iterable[str], delimiter: str) -> Iterator[str]:
    """Drop the spaces around a quoted cell, which Python would take for part of a plain one."""
    mark, inside = re.escape(delimiter), False
    quoted = re.compile(rf'(?<![^{mark}]) *("(?:[^"]|"")*+("?)) *')
    for line in lines:
        if '"' in line and delimiter != " ":
            # With a quote before it, the rest of a cell from an earlier line reads as a whole one.
            parts, start = quoted.split(f'"{line}' if inside else line), int(inside)
            inside = len(parts) > 1 and not parts[-2]
            del parts[2::3]
            line = "".join(parts)[start:]
        yield line


def _fitted(
    path: StrPath, records: Iterable[Record], header: Header, padded: bool, options: FileOptions
) -> Iterator[Record]:
    names = header.names
    width = len(names)
    least = max((index for index, name in enumerate(names, 1) if name), default=0)
    source = "`columns` names" if options.columns else "the header has"
    for number, record in enumerate(records):
        line, cells, problem = record
        if padded:
            cells[:] = [cell.strip() for cell in cells]
        if problem is None and len(cells) != width:
            if len(cells) < least or "".join(cells[width:]).strip():
                count = "1 cell" if len(cells) == 1 else f"{len(cells)} cells"
                problem = f"has {count}, but {source} {width}"
                if not number and len(cells) > width and not options.columns:
                    problem += f"; if the header is lower down, {setting(path, 'header_line = N')}"
                record = Record(line, [], problem)
            else:
                cells[:] = (cells + [""] * width)[:width]
        elif width > 1 and cells[1:] == names[1:] and cells[0].lstrip("\ufeff") == names[0]:
            problem = "repeats the header"
            if options.columns and not number:
                problem = f"is a header, so {setting(path, f'header_line = {line}')}"
            record = Record(line, [], problem)
        yield record
