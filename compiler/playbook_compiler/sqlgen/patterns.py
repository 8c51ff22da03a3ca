"""Rewrites an RE2 pattern for PostgreSQL or Java, whose shorthands and anchors mean other things.

Everything is spelt out as code points and plain classes. Whatever cannot be is refused.
"""

import re
import warnings
from functools import cache
from importlib import import_module
from itertools import chain
from typing import Any

from playbook_compiler.sqlgen.builder import Inexpressible
from playbook_compiler.sqlgen.dialects.base import Dialect, PatternSyntax
from playbook_runtime.errors import shorten
from playbook_runtime.patterns.kinds import KINDS, UNSPACED
from playbook_runtime.patterns.matching import differences

_PARSER = import_module("re._parser")
_CLASSES = {
    "DIGIT": [(48, 57)],
    "SPACE": [(9, 10), (12, 13), (32, 32)],
    "WORD": [(48, 57), (65, 90), (95, 95), (97, 122)],
}
_WORD = "[0-9A-Z_a-z]"
_ALSO_FOLDS = {"k": 0x212A, "s": 0x17F}  # the Kelvin sign and the long s
_MOST_REPEATS = 255  # PostgreSQL's limit
_Ranges = list[tuple[int, int]]


def portable(pattern: str, dialect: Dialect) -> str:
    """Return a pattern that matches on `dialect` what RE2 alone would, or raise Inexpressible."""
    if not isinstance(syntax := dialect.patterns, PatternSyntax):
        return pattern
    try:
        if re.search(r"\[:\^?[a-z]+:\]|\{,", pattern):
            raise ValueError("a POSIX class or `{,n}`")
        readable = re.sub(r"\\.", lambda m: r"\Z" if m[0] == r"\z" else m[0], pattern)
        with warnings.catch_warnings(action="ignore"):
            parsed = _PARSER.parse(readable)
        return _Writer(syntax).sequence(parsed, parsed.state.flags)
    except (re.error, ValueError) as error:
        what = error if not isinstance(error, re.error) else "syntax that only RE2 has"
        raise Inexpressible(f"the pattern {shorten(pattern)} uses {what}") from None


def doubtful_texts(pattern: str) -> str | None:
    """Return a pattern for the texts on which a run may not give this one its ASCII meaning."""
    causes, found = differences(pattern), []
    for kind in sorted(causes & {"word", "digit", "space"}):
        found.append(f"[{_beyond_ascii(kind)}]")
    if "space" in causes:
        found.append("\x0b")
    if "line end" in causes:
        found += ["\r", "\n\\z"]
    if "dotted i" in causes:
        found.append("İ")
    return "|".join(found) or None


@cache
def _beyond_ascii(kind: str) -> str:
    """Return ranges that hold every character of this kind, and few others."""
    import re2

    last = 0x1FFFF  # what lies beyond is rare, and nearly all letters
    members = {
        "word": f"{KINDS['w']}|{KINDS['d']}|{UNSPACED}",
        "digit": KINDS["d"],
        "space": KINDS[" "],
    }
    # Engines try each range in turn, so a short gap is not worth keeping.
    longest_gap = 12 if kind == "word" else 0
    codes = chain(range(0x80, 0xD800), range(0xE000, 0xFE0E), range(0xFE10, last))  # see KINDS
    spans: list[list[str]] = []
    for run in re2.finditer(f"(?:{members[kind]})+", "".join(map(chr, codes))):
        if spans and ord(run[0][0]) - ord(spans[-1][1]) <= longest_gap:
            spans[-1][1] = run[0][-1]
        else:
            spans.append([run[0][0], run[0][-1]])
    return "".join(map("-".join, [*spans, [chr(last), "\U0010ffff"]]))


class _Writer:
    def __init__(self, syntax: PatternSyntax) -> None:
        self._syntax = syntax

    def sequence(self, items: Any, flags: int) -> str:
        if flags & re.MULTILINE:
            raise ValueError("the flag `m`")
        return "".join(self._item(str(op), argument, flags) for op, argument in items)

    def _item(self, op: str, argument: Any, flags: int) -> str:
        match op:
            case "LITERAL" | "NOT_LITERAL":
                return self._class([(argument, argument)], op == "NOT_LITERAL", flags)
            case "ANY":
                return "(?:[^\\n]|\\n)" if flags & re.DOTALL else "[^\\n]"
            case "IN":
                ranges = [span for kind, value in argument for span in _ranges(str(kind), value)]
                return self._class(ranges, str(argument[0][0]) == "NEGATE", flags)
            case "BRANCH":
                return f"(?:{'|'.join(self.sequence(each, flags) for each in argument[1])})"
            case "SUBPATTERN":
                _, added, removed, body = argument
                return f"(?:{self.sequence(body, (flags | added) & ~removed)})"
            case "MAX_REPEAT" | "MIN_REPEAT":
                least, most, body = argument
                endless = str(most) == "MAXREPEAT"
                if (least if endless else most) > _MOST_REPEATS:
                    raise ValueError(f"a repeat of more than {_MOST_REPEATS}")
                inner = self.sequence(body, flags)
                single = (
                    len(body) == 1 and str(body[0][0]) != "AT" and "REPEAT" not in str(body[0][0])
                )
                return f"{inner if single else f'(?:{inner})'}{{{least},{'' if endless else most}}}"
            case "AT" if "BEGINNING" in str(argument):
                return "\\A"
            case "AT" if "END" in str(argument):
                return self._syntax.end_of_text
            case "AT" if str(argument) == "AT_BOUNDARY":
                return f"(?:(?<={_WORD})(?!{_WORD})|(?<!{_WORD})(?={_WORD}))"
        raise ValueError("`\\B`, or another part that engines read differently")

    def _class(self, ranges: _Ranges, negated: bool, flags: int) -> str:
        if flags & re.IGNORECASE:
            ranges = _folded(ranges)
        if not negated and len(ranges) == 1 and ranges[0][0] == ranges[0][1]:
            return self._character(ranges[0][0])
        spell = self._character
        spelt = "".join(spell(a) if a == b else f"{spell(a)}-{spell(b)}" for a, b in ranges)
        return f"[^{spelt}]" if negated else f"[{spelt}]"

    def _character(self, code: int) -> str:
        if code < 128 and (chr(code).isalnum() or code == 32):
            return chr(code)
        return self._syntax.character.format(code)


def _ranges(kind: str, value: Any) -> _Ranges:
    if kind == "CATEGORY":
        spans = _CLASSES[str(value).split("_")[-1]]
        if "NOT" not in str(value):
            return spans
        starts, ends = [0, *(b + 1 for _, b in spans)], [*(a - 1 for a, _ in spans), 0x10FFFF]
        return list(zip(starts, ends, strict=True))
    return [] if kind == "NEGATE" else [value if kind == "RANGE" else (value, value)]


def _folded(ranges: _Ranges) -> _Ranges:
    added = set()
    for low, high in ranges:
        if high > 127 and (
            high - low > 64
            or any(chr(c).swapcase() != chr(c) for c in range(max(low, 128), high + 1))
        ):
            raise ValueError("`(?i)` with letters or classes beyond ASCII")
        for letter in filter(str.isalpha, map(chr, range(low, min(high, 127) + 1))):
            added |= {ord(letter.swapcase()), _ALSO_FOLDS.get(letter.lower(), ord(letter))}
    return ranges + [(c, c) for c in sorted(added) if not any(a <= c <= b for a, b in ranges)]
