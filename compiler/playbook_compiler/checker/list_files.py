"""Reads the entries of a list file: plain lines, a hosts file, or a CSV of one column."""

import csv
import re
from collections.abc import Iterator

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Line
from playbook_compiler.source import Source
from playbook_runtime.errors import shorten

_LINE = re.compile(r"[^\r\n]+")
# A hosts file blocks names by sending them to an address that leads nowhere.
_BLOCKED_HOST = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1|::1?)[ \t]+[\w-]+\.[\w.-]*[a-zA-Z]")
_HOSTS_LINE = re.compile(r"[0-9a-fA-F.:]+(?:%\w+)?[ \t]+([^#]*)")
_OWN_MACHINE = re.compile(r"[^.]*|[0-9.]+|localhost\.localdomain")
_MASTODON = re.compile(r'(?i)"?#?domain"?,"?#?severity\b')
_COLUMN_NAME = re.compile(
    r"(?i)#?(?:\w+_|(?:bad|banned|blocked|allowed|e-?mail|ip) )?(?:domain|host|hostname|url|link"
    r"|word|keyword|term|phrase|pattern|e-?mail|address|ip|cidr|range|network|name|id|code|hash"
    r"|country|countrie|value|item|entry|entrie|list)(?:e?s)?"
)
_ADDRESS = re.compile(r"^\S*\w[.@:]\S+$|^[+0-9][0-9 -]*$")  # or a number

# No line like one of these can be meant as an entry.
_NEVER_MEANT = {
    r"^version https://git-lfs": "is Git LFS's pointer, and not the list",
    r"""^\[\s*(?:["'“].*["'”]\s*,\s*["'“]|"[^"]*"\s*\]$|$)|^\[[-0-9., ]*,[-0-9., ]*\]$""": (
        "is a JSON array"
    ),
    r"^[•◦‣▪●]\s*\w": "has a bullet",
    r"\S\s+#\s": "has a comment beside it",
}
# One line like these may be meant. They are a format when half of the lines are alike.
_FORMATS = {
    r"""^["'“‘].*["'”’],?$""": "is in quotes",
    r"^[-*+·–—]\s+\S": "has a bullet",
    r"^\(?[0-9]{1,4}[.)]\s+\S": "is numbered",
    r"^\|\|[\w.-]+\^": "is a rule for an ad blocker",
    r",$": "ends with a comma",
    r"^[^,;\t{\[]+(?:[,;\t]\S|[,;] [^,;]+[,;] \S)": "is several entries",
}
_SEVERAL = re.compile(r"^[^,;{\[]+[,;，、] ?\S|\S \| \S")
_MANY = re.compile(r"^[^,{\[]+(?:, ?[^,]+){3,}$")
_LINES_READ = 1000
_A_SHORT_FILE = 8


def read_entries(source: Source, report: Report) -> list[Line] | None:
    """Return the entries, or report a file that was saved in a form that would match nothing."""
    lines = list(_lines(source))
    if any(_BLOCKED_HOST.match(line.text) for line in lines[:_LINES_READ]):
        return [name for line in lines for name in _host_names(line)]
    is_mastodon = bool(lines and _MASTODON.match(lines[0].text))
    if is_mastodon or source.path.suffix.lower() == ".csv":
        return _first_column(lines, is_mastodon, report)
    return lines if _is_one_entry_each(lines, report) else None


def _lines(source: Source) -> Iterator[Line]:
    for line in _LINE.finditer(source.text):
        # Files that were joined together keep a byte-order mark each.
        text = line[0].lstrip("\ufeff").strip()
        if text and text != "#" and not text.startswith(("# ", "#\t")):
            start = line.start() + line[0].index(text)
            yield Line(source, start, start + len(text), text)


def _part_of(line: Line, text: str) -> Line:
    if (at := line.text.find(text)) < 0:  # as when a cell's quotes were doubled
        return Line(line.source, line.start, line.end, text)
    return Line(line.source, line.start + at, line.start + at + len(text), text)


def _host_names(line: Line) -> list[Line]:
    found = _HOSTS_LINE.match(line.text)
    names = (found[1] if found else line.text.partition("#")[0]).split()
    return [_part_of(line, name) for name in names if not _OWN_MACHINE.fullmatch(name)]


def _first_column(lines: list[Line], is_mastodon: bool, report: Report) -> list[Line] | None:
    entries, unquoted = [], []
    rows = csv.reader((line.text for line in lines), strict=True)
    try:
        for row in rows:
            line, (first, *others) = lines[rows.line_num - 1], [cell.strip() for cell in row]
            if any(others) and not is_mastodon:
                help = "keep one column, and put quotes around an entry that has a comma"
                message = f"{shorten(line.text)} has several columns"
                report.add("unreadable-list", line.place, message, help)
                return None
            if first and others[:1] != ["noop"]:  # which Mastodon lists, and does not block
                entries.append(_part_of(line, first))
                if not line.text.startswith('"'):
                    unquoted.append(entries[-1])
    except csv.Error as error:
        place = lines[rows.line_num - 1].place
        report.add("unreadable-list", place, f"this is not valid CSV: {error}", "mend its quotes")
        return None
    if not _is_one_entry_each(unquoted, report):
        return None
    return entries[1:] if is_mastodon or _has_a_header(entries) else entries


def _has_a_header(entries: list[Line]) -> bool:
    """Say whether the first cell names the column, or is the only plain word among addresses."""
    first, *others = [each.text for each in entries[:_LINES_READ]] or [""]
    is_odd_one = not _ADDRESS.search(first) and all(map(_ADDRESS.search, others))
    return bool(others) and (is_odd_one or _COLUMN_NAME.fullmatch(first) is not None)


def _is_one_entry_each(lines: list[Line], report: Report) -> bool:
    for line, problem in _misread(lines):
        help = (
            "put one plain entry on each line; if all of this is meant as one, "
            "save the list as a .csv file with the entry in double quotes"
        )
        report.add("unreadable-list", line.place, f"{shorten(line.text)} {problem}", help)
        return False
    return True


def _misread(lines: list[Line]) -> Iterator[tuple[Line, str]]:
    any_of_them = re.compile("|".join(_NEVER_MEANT))
    for line in lines:
        if any_of_them.search(line.text):
            yield line, next(why for x, why in _NEVER_MEANT.items() if re.search(x, line.text))
    sample = lines[:_LINES_READ]
    for pattern, problem in _FORMATS.items():
        alike = [line for line in sample if re.search(pattern, line.text)]
        if alike and 2 * len(alike) >= len(sample):
            yield alike[0], problem
    for line in lines if len(lines) <= _A_SHORT_FILE else ():
        if (_SEVERAL if len(lines) == 1 else _MANY).search(line.text):
            yield line, "is several entries"
