"""Splits a pattern that RE2 accepts into its parts, with its flags applied to each."""

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

Range = tuple[int, int]  # of code points, with both ends
AnchorKind = Literal[
    "text start", "line start", "text end", "last line end", "line end", "boundary", "no boundary"
]

LAST_CHARACTER = 0x10FFFF
DOTTED_I = 0x130  # Turkish `İ`, which RE2 does not know to be a capital `i`

_ANCHORS: dict[str, AnchorKind] = {
    "^": "text start", r"\A": "text start", "$": "last line end", r"\z": "text end",
    r"\b": "boundary", r"\B": "no boundary",
}  # fmt: skip
_LINE_ANCHORS: dict[str, AnchorKind] = {"^": "line start", "$": "line end"}
_CONTROLS = {"a": 7, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}
_COUNT = "0|[1-9][0-9]{0,8}"
_NAMED = r"(?P<named>\\[pP](?:\{[^}]*\}|.)"
_CHARACTER = r"\\x\{\w+\}|\\x..|\\[0-7]{1,3}|\\?."
_PART = re.compile(
    r"(?P<flags>\(\?(?P<on>[imsU]*)(?:-(?P<off>[imsU]*))?[:)])|(?P<open>\((?:\?P?<[^>]*>)?)"
    rf"|(?P<repeat>(?:[*+?]|\{{(?P<least>{_COUNT})(?P<comma>,(?P<most>{_COUNT})?)?\}})\??)"
    rf"|\\Q(?P<quoted>.*?)(?:\\E|\Z)|(?P<shorthand>\\[dDsSwW])|{_NAMED})|{_CHARACTER}",
    re.DOTALL,
)
_MEMBER = re.compile(
    rf"(?P<shorthand>\\[dDsSwW])|{_NAMED}|\[:\^?[a-z]+:\])"
    rf"|(?P<low>{_CHARACTER})(?:-(?!\])(?P<high>{_CHARACTER}))?",
    re.DOTALL,
)


class Characters(NamedTuple):
    """Any one character of a set. A lone letter is a set too."""

    ranges: tuple[Range, ...] = ()
    shorthands: str = ""  # `w` for `\w`, `D` for `\D`, and so on
    named: tuple[str, ...] = ()  # such as `\p{Greek}` or `[:alpha:]`, as written
    negated: bool = False
    any_case: bool = False

    @property
    def literal(self) -> str | None:
        """The character, if the set was written as just one."""
        if self.negated or self.shorthands or self.named or len(self.ranges) != 1:
            return None
        low, high = self.ranges[0]
        return chr(low) if low == high else None

    @property
    def all_ranges(self) -> tuple[Range, ...]:
        """The ranges, with `İ` as a capital `i` where case is ignored."""
        if self.any_case:
            for code in (ord("i"), ord("I")):
                if any(low <= code <= high for low, high in self.ranges):
                    return (*self.ranges, (DOTTED_I, DOTTED_I))
        return self.ranges


class Anchor(NamedTuple):
    """A test of the position, which takes no character."""

    kind: AnchorKind


class Repeat(NamedTuple):
    """How often the part before it comes. `most` is None if there is no limit."""

    least: int
    most: int | None


class Token(NamedTuple):
    """A part, and where it stands in the pattern. `byte` is RE2's `\\C`."""

    part: Characters | Anchor | Repeat | Literal["(", ")", "|", "byte"]
    start: int
    end: int
    is_lazy: bool = False  # a repeat that takes as little as it can
    captures: bool = False  # a `(` that starts a numbered or named group


def read_tokens(pattern: str) -> Iterator[Token]:
    """Yield the parts of a valid pattern, in order."""
    flags: list[set[str]] = [set()]  # those of each open group
    end = 0
    while found := _PART.match(pattern, end):
        text, (start, end), any_case = found[0], found.span(), "i" in flags[-1]
        if found["flags"] or found["open"]:
            changed = (flags[-1] | set(found["on"] or "")) - set(found["off"] or "")
            if text.endswith(")"):
                flags[-1] = changed
            else:
                flags.append(changed)
                yield Token("(", start, end, captures=bool(found["open"]))
        elif text == ")":
            flags.pop()
            yield Token(")", start, end)
        elif text in ("|", r"\C"):
            yield Token("|" if text == "|" else "byte", start, end)
        elif found["repeat"]:
            is_marked = len(text) > 1 and text.endswith("?")
            yield Token(_repeat(found), start, end, is_lazy=is_marked != ("U" in flags[-1]))
        elif found["quoted"] is not None:
            for at, each in enumerate(found["quoted"], start + 2):
                yield Token(Characters(((ord(each), ord(each)),), any_case=any_case), at, at + 1)
        elif text in _ANCHORS:
            kinds = _ANCHORS | _LINE_ANCHORS if "m" in flags[-1] else _ANCHORS
            yield Token(Anchor(kinds[text]), start, end)
        elif text == "[":
            members, end = _bracket(pattern, end)
            yield Token(members._replace(any_case=any_case), start, end)
        elif text == ".":
            ranges = ((0, LAST_CHARACTER),) if "s" in flags[-1] else ((0, 9), (11, LAST_CHARACTER))
            yield Token(Characters(ranges), start, end)
        elif found["shorthand"]:
            yield Token(Characters(shorthands=text[1]), start, end)
        elif found["named"]:
            yield Token(Characters(named=(text,), any_case=any_case), start, end)
        else:
            yield Token(Characters(((_code(text), _code(text)),), any_case=any_case), start, end)


def _repeat(found: re.Match[str]) -> Repeat:
    if found["least"] is None:
        return {"*": Repeat(0, None), "+": Repeat(1, None), "?": Repeat(0, 1)}[found[0][0]]
    most = found["most"] if found["comma"] else found["least"]
    return Repeat(int(found["least"]), None if most is None else int(most))


def _bracket(pattern: str, start: int) -> tuple[Characters, int]:
    """Read from just after a `[`, and return the set and the position after its `]`."""
    negated = pattern[start] == "^"
    ranges, shorthands, named = [], "", []
    at = first = start + negated
    while (at == first or pattern[at] != "]") and (found := _MEMBER.match(pattern, at)):
        if found["shorthand"]:
            shorthands += found[0][1]
        elif found["named"]:
            named.append(found[0])
        else:
            ranges.append((_code(found["low"]), _code(found["high"] or found["low"])))
        at = found.end()
    return Characters(tuple(ranges), shorthands, tuple(named), negated), at + 1


def _code(text: str) -> int:
    if len(text) == 1:
        return ord(text)
    if text[1] == "x":
        return int(text[2:].strip("{}"), 16)
    return int(text[1:], 8) if text[1].isdigit() else _CONTROLS.get(text[1], ord(text[1]))
