"""Reads the entries of a list file: plain lines, a hosts file, or a CSV of one column."""

import csv
import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import Literal

from playbook_compiler.diagnostics import Report
from playbook_compiler.documents.tree import Line
from playbook_compiler.source import Source
from playbook_runtime.errors import shorten

_LINE = re.compile(r"[^\r\n]+")
# A hosts file blocks names by sending them to an address that leads nowhere.
_BLOCKED_HOST = re.compile(r"(?:0\.0\.0\.0|127\.0\.0\.1|::1?)[ \t]+[\w-]+\.[\w.-]*[a-zA-Z]")
_NOWHERE = re.compile(r"0\.0\.0\.0|127\.[0-9.]+|::1?")
_HOSTS_LINE = re.compile(r"([0-9a-fA-F]*[.:][0-9a-fA-F.:]+)(?:%\w+)?[ \t]+([^#]*)")
_DOMAIN = r"[\w-]+(?:\.[\w-]+)+"
_OWN_MACHINE = re.compile(r"[^.]*|[0-9.]+|localhost\.localdomain")
_MASTODON = re.compile(r'(?i)"?#?domain"?,"?#?severity\b')
# Headings that nobody would list as a word. `hash`, `link` and `ID` may well be entries.
_COLUMN_NAME = re.compile(
    r"(?i)#?(?:\w+_|(?:bad|banned|blocked|allowed|e-?mail|ip) )?(?:domain|host|hostname|url"
    r"|word|keyword|term|phrase|pattern|e-?mail|address|cidr|name|username|(?<=_)id|(?<=_)code"
    r"|country|countrie|value|item|entry|entrie)(?:e?s)?"
)
# These are headings only above addresses or numbers, as elsewhere they may be listed words.
_ADDRESS_COLUMN_NAME = re.compile(
    r"(?i)#?(?:\w+_)?(?:ip|id|bin|asn|number|phone(?: number)?|(?:block|black|deny|allow) ?list)s?"
)
_ADDRESS = re.compile(r"^\S*\w[.@:]\S+$|^[+0-9][0-9 -]*$")  # or a number

# No line like one of these can be meant as an entry.
_NEVER_MEANT = {
    r"^version https://git-lfs": "is Git LFS's pointer, and not the list",
    r"""^\[\s*(?:["'“].*["'”]\s*,\s*["'“]|"[^"]*"\s*\]$|$)|^\[[-0-9., ]*,[-0-9., ]*\]$""": (
        "is a JSON array"
    ),
    r"""^\[\s*'[^']*'\s*\]$|^\{\s*(?:["'].*["']\s*:|$)""": "is JSON",
    r'^["“][^"“”]+["”],?$': "is in quotes",
    r"^[•◦‣▪●]\s*\w": "has a bullet",
    r"^```": "is Markdown",
    r"\S\s+#\s": "has a comment beside it",
    r"""^[0-9]\.[0-9]+E\+[0-9]+$|^="|^'[+=@][^']+$|^#(?:NAME\?|REF!|VALUE!|N/A|DIV/0!)$""": (
        "was changed by a spreadsheet"
    ),
    rf"^{_DOMAIN}(?:\s+{_DOMAIN})+$|^(?:[\w.-]+(?: [\w.-]+)?, ?){{3}}\w": "is several entries",
}
# One line like these may be meant. They are a format when half of the lines are alike.
_FORMATS = {
    r"""^["'“‘].*["'”’],?$""": "is in quotes",
    r"^[-*+·–—](?:\s+\S|[^\W\d])": "has a bullet",
    r"^\(?[0-9]{1,4}[.)]\s+\S|^[0-9][.)][^\W\d]{4,}$": "is numbered",
    r"^\|\|[\w.-]+\^": "is a rule for an ad blocker",
    r",$": "ends with a comma",
    r"\w\s+#\w": "has a comment beside it",
    r"^[^,;\t{\[(\\]+(?:[,;\t]\S|[,;] [^,;]+[,;] \S)|^[a-z]\S*[,;] [a-z]\S*$": (
        "is several entries"
    ),
}
_SEVERAL = re.compile(r"^[^,;{\[(\\]+[,;，、] ?\S|\S \| \S")  # on a file's only line
_LINES_READ = 1000
_LONG = 20_000  # characters


def read_entries(source: Source, report: Report) -> list[Line] | None:
    """Return the entries, or report a file that was saved in a form that would match nothing."""
    if len(source.text) > _LONG and (entries := _remembered(source.path, source.text)):
        return list(entries)
    return _read(source, report)


@lru_cache(maxsize=4)
def _remembered(path: Path, text: str) -> list[Line] | None:
    """An editor checks a playbook at every key, and its long lists are most of that work."""
    return _read(Source(path, text), Report())


def _read(source: Source, report: Report) -> list[Line] | None:
    lines = list(_lines(source))
    form = form_of(source)
    if form == "hosts":
        return _blocked_hosts(lines, report)
    if form != "plain":
        return _first_column(lines, form == "mastodon", report)
    return lines if _is_one_entry_each(lines, report) else None


def form_of(source: Source) -> Literal["plain", "hosts", "mastodon", "csv"]:
    """Tell from its name and its first lines how a list file is written."""
    lines = list(islice(_lines(source), _LINES_READ))
    if any(_BLOCKED_HOST.match(line.text) for line in lines):
        return "hosts"
    if lines and _MASTODON.match(lines[0].text):
        return "mastodon"
    return "csv" if source.path.suffix.lower() == ".csv" else "plain"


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


def _refuse(line: Line, problem: str, help: str, report: Report) -> None:
    report.add("unreadable-list", line.place, f"{shorten(line.text)} {problem}", help)


def _blocked_hosts(lines: list[Line], report: Report) -> list[Line] | None:
    entries = []
    for line in lines:
        if found := _HOSTS_LINE.match(line.text):
            names = [name for name in found[2].split() if not _OWN_MACHINE.fullmatch(name)]
            if names and not _NOWHERE.fullmatch(found[1]):
                help = "delete the line, or write 0.0.0.0 if the name is meant to be listed"
                _refuse(line, "gives a name an address, and does not block it", help, report)
                return None
            entries += [_part_of(line, name) for name in names]
        elif re.fullmatch(_DOMAIN, line.text):
            entries.append(line)
        elif not line.text.startswith("#"):
            help = "keep it in another list, or take the addresses off the other lines"
            _refuse(line, "is no host, but this is a hosts file", help, report)
            return None
    return entries


def _first_column(lines: list[Line], is_mastodon: bool, report: Report) -> list[Line] | None:
    entries, unquoted = [], []
    lines = lines[1:] if lines and lines[0].text == "sep=," else lines  # a hint for Excel
    rows = csv.reader((f"{line.text}\n" for line in lines), strict=True)
    try:
        for row in rows:
            line, (first, *others) = lines[rows.line_num - 1], [cell.strip() for cell in row]
            if fault := _fault_in_row(first, others, is_mastodon):
                _refuse(line, *fault, report)
                return None
            if first and others[:1] != ["noop"]:  # which Mastodon lists, and does not block
                entries.append(_part_of(line, first))
                if not line.text.startswith('"'):
                    unquoted.append(entries[-1])
    except csv.Error as error:
        _refuse(lines[rows.line_num - 1], f"is not valid CSV: {error}", "mend its quotes", report)
        return None
    if not _is_one_entry_each(unquoted, report):
        return None
    return _without_heading(entries, report)


def _fault_in_row(first: str, others: list[str], is_mastodon: bool) -> tuple[str, str] | None:
    if any(others) and not is_mastodon:
        return "has several columns", "keep one, and put quotes around an entry that has a comma"
    if "\n" in first:
        return "ends a cell of several lines", "put each entry on one line"
    if is_mastodon and "*" in first.removeprefix("*."):
        return "has a domain whose letters were hidden", "write it in full, or delete the row"
    return None


def _without_heading(entries: list[Line], report: Report) -> list[Line] | None:
    """Nothing in a CSV marks its heading. A wrong guess would lose an entry, or list a word."""
    if not entries or _ADDRESS.search(entries[0].text):
        return entries
    first, *others = entries
    are_addresses = others and all(_ADDRESS.search(each.text) for each in others[:_LINES_READ])
    if _COLUMN_NAME.fullmatch(first.text) or (
        are_addresses and _ADDRESS_COLUMN_NAME.fullmatch(first.text)
    ):
        return others
    help = "if it is the heading, change it to `entry`; if not, put a line `entry` above it"
    _refuse(first, "may be the column's heading, or an entry", help, report)
    return None


def _is_one_entry_each(lines: list[Line], report: Report) -> bool:
    for line, problem in _misread(lines):
        help = (
            "put one plain entry on each line; if this is meant as it stands, put it in double "
            "quotes, in a .csv file with the heading `entry`"
        )
        _refuse(line, problem, help, report)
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
    if len(lines) == 1 and _SEVERAL.search(lines[0].text):
        yield lines[0], "is several entries"
