r"""Gives `\w`, `\d`, `\s`, `\b` and `$` their Unicode meaning, which RE2 alone cannot.

RE2's anchors look only at the ASCII characters on each side of a position. So the text gets an
ASCII mark before and after each character, and the pattern is rewritten to step over them. The
mark before a character says what kind it is, which is all that a class needs. The two marks
between characters are chosen so that RE2's own anchors hold just where ours should:

    text      é     ,
    marked   wéw   -,-       `w` is a word character to RE2 and `-` is not, so `\b` holds between
"""

from collections.abc import Iterable
from functools import lru_cache
from itertools import chain

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.patterns.plain import USUAL_MEMORY, Test, plain_matcher
from playbook_runtime.patterns.tokens import Anchor, Characters, Repeat, Token, read_tokens

# The mark before a character, for each shorthand that takes it. `o` is no word character, but
# has a boundary on each side, and `\n` is a line break before which `$` holds.
_MARKS = {"w": "wd", "d": "d", "s": " \n", "W": "o- \n", "D": "wo- \n", "S": "wdo-"}
_EVERY_MARK = "wdo- \n"
_LONGEST_TEXT_KEPT = 2000
_ANY = r"(?s:.)"
SKIP = f"(?:{_ANY}{{3}})*?"  # as few marked characters as will do
_ANCHORS = {
    "text start": r"\A", "text end": r"\z", "line start": "(?m:^)", "line end": "(?m:$)",
    "last line end": "(?m:$)", "boundary": r"\b", "no boundary": r"\B",
}  # fmt: skip

# By a character's kind: the four of `KINDS`; `D`, `W` and `O` in scripts with no spaces; `r` and
# `n` for the parts of a line break, or `R` and `N` where `$` holds before them; `.` past an end.
_MARK_BEFORE = dict(zip("dw -DWOrnRN.", [*"dw -dwo  \n\n", ""], strict=True))


class UnsupportedError(ValueError):
    """A pattern that cannot be given the Unicode meaning. The message says what is in the way."""


def unicode_matcher(pattern: str) -> Test:
    """Compile a valid pattern for marked text, or raise UnsupportedError."""
    marked, every_line = mark_pattern(read_tokens(pattern))
    try:
        # The marks make a pattern some ten times larger.
        test = plain_matcher(marked, memory=16 * USUAL_MEMORY)
    except ValueError:
        raise UnsupportedError("it is too large") from None

    def holds(text: str) -> bool:
        mark = _marked_lately if len(text) <= _LONGEST_TEXT_KEPT else _marked
        return test(mark(text, every_line))

    return holds


def _marked(text: str, every_line: bool) -> str:
    return mark_text(text, text.translate(KIND_OF), every_line)


_marked_lately = lru_cache(maxsize=256)(_marked)  # many rules read the same few texts


def mark_pattern(tokens: Iterable[Token]) -> tuple[str, bool]:
    """Return the pattern for marked text, and whether its `$` means the end of any line."""
    body, every_line = mark_parts(tokens)
    return rf"\A{SKIP}(?:{body})", every_line


def mark_parts(tokens: Iterable[Token]) -> tuple[str, bool]:
    """As `mark_pattern`, but it must be tried only where a marked character starts."""
    parts, ends = [], set()
    for token in tokens:
        match part := token.part:
            case Characters():
                parts.append(f"(?:(?:{_one_character(part)}){_ANY})")
            case Anchor(kind):
                parts.append(f"(?:{_ANCHORS[kind]})")
                ends.add(kind)
            case Repeat(least, most):
                # With flags between them, two repeats may follow each other.
                lazy = "?" if token.is_lazy else ""
                parts.append(f"{{{least},{'' if most is None else most}}}{lazy}(?s)")
            case "byte":
                raise UnsupportedError(r"it uses `\C`, which takes part of a character")
            case _:
                parts.append("(?:" if part == "(" and not token.captures else part)
    if {"line end", "last line end"} <= ends:
        raise UnsupportedError("it uses `$` both with and without `(?m)`")
    return "".join(parts), "line end" in ends


def mark_text(text: str, kinds: str, every_line: bool) -> str:
    """Return the marked text, given the kind of each of its characters."""
    if every_line:
        kinds = kinds.replace("rn", "Rn").replace("n", "N")
    else:
        ending = next((len(each) for each in ("rn", "n", "r") if kinds.endswith(each)), 0)
        kinds = kinds[: len(kinds) - ending] + kinds[len(kinds) - ending :].upper()
    between = map(_BETWEEN.__getitem__, zip("." + kinds, kinds + ".", strict=True))
    return "".join(chain.from_iterable(zip(between, [*text, ""], strict=True)))


def _marks_between(before: str, after: str) -> str:
    following = _MARK_BEFORE[after]
    if before == ".":
        return following
    if before in "nN":
        return "\n" + following
    boundary = before in "DWO" or after in "DWO" or (before in "dw") != (after in "dw")
    return ("-" if boundary == following.isalpha() else "w") + following


_BETWEEN = {(a, b): _marks_between(a, b) for a in _MARK_BEFORE for b in _MARK_BEFORE}


def _one_character(part: Characters) -> str:
    """Return a pattern for a character of the set, with the mark before it."""
    marks = {mark for letter in part.shorthands for mark in _MARKS[letter]}
    ranges = "".join(rf"\x{{{low:X}}}-\x{{{high:X}}}" for low, high in part.all_ranges)
    members = f"[{'^' if part.negated else ''}{ranges}{''.join(part.named)}]"
    members = f"(?{'i' if part.any_case else '-i'}:{members})"
    if not (ranges or part.named):
        return _one_of(set(_EVERY_MARK) - marks if part.negated else marks) + _ANY
    if part.negated:
        return _one_of(set(_EVERY_MARK) - marks) + members
    return _one_of(_EVERY_MARK) + members + (f"|{_one_of(marks)}{_ANY}" if marks else "")


def _one_of(marks: Iterable[str]) -> str:
    spelt = "".join(rf"\x{ord(mark):02X}" for mark in sorted(marks))
    return f"[{spelt}]" if spelt else r"[^\x00-\x{10FFFF}]"
