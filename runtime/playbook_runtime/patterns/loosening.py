"""Turns a pattern into a simpler one that matches wherever it does, and perhaps elsewhere.

The simpler one means the same to RE2 on text in any script, so it can say which patterns are
worth trying. It also leaves out gaps like `.*`: a set of patterns must remember each gap that is
open, and with many of them its states multiply until it is slower than trying them one by one.
"""

from collections.abc import Iterator
from typing import NamedTuple

from playbook_runtime.patterns.tokens import DOTTED_I, Characters, Repeat, Token, read_tokens

_LONGEST_HARMLESS_GAP = 4
_BEYOND_ASCII = r"[\v\x{80}-\x{10FFFF}]"  # where Unicode's `\w`, `\d` and `\s` differ from RE2's


class _Item(NamedTuple):
    """A character, a group or a repeat."""

    pattern: str
    letters: int = 0  # the fewest plain characters that it needs; more make it rarer
    takes_space: bool = False
    takes_letters: bool = False
    is_gap: bool = False


def loosen(pattern: str) -> tuple[str, bool]:
    """Return the simpler pattern, and whether a gap was left out of it."""
    choices = _choices(read_tokens(pattern))
    has_gap = any(item.is_gap for items in choices for item in items)
    return "|".join(map(_rarest_piece, choices)), has_gap


def _rarest_piece(items: list[_Item]) -> str:
    pieces: list[list[_Item]] = [[]]
    for item in items:
        if item.is_gap:
            pieces.append([])
        else:
            pieces[-1].append(item)
    rarest = max(pieces, key=lambda piece: sum(item.letters for item in piece))
    return "".join(item.pattern for item in rarest)


def _choices(tokens: Iterator[Token]) -> list[list[_Item]]:
    """Read alternatives, up to the end of the group."""
    choices: list[list[_Item]] = [[]]
    for part, *_ in tokens:
        items = choices[-1]
        match part:
            case ")":
                break
            case "|":
                choices.append([])
            case "(":
                items.append(_group(_choices(tokens)))
            case Characters():
                items.append(_character(part))
            case Repeat() if items:
                items.append(_repeated(items.pop(), part))
            case _:  # an anchor, which is dropped, or a byte, which nothing here can stand for
                items.append(_Item("", is_gap=part == "byte"))
    return choices


def _group(choices: list[list[_Item]]) -> _Item:
    every = [item for items in choices for item in items]
    return _Item(
        f"(?:{'|'.join(''.join(item.pattern for item in items) for items in choices)})",
        min(sum(item.letters for item in items) for items in choices),
        any(item.takes_space for item in every),
        any(item.takes_letters for item in every),
        any(item.is_gap for item in every),
    )


def _repeated(item: _Item, repeat: Repeat) -> _Item:
    least, most = repeat
    is_long = most is None or most > _LONGEST_HARMLESS_GAP
    return item._replace(
        pattern=f"(?:{item.pattern}){{{least},{'' if most is None else most}}}",
        letters=item.letters * least,
        is_gap=item.is_gap or (is_long and item.takes_space and item.takes_letters),
    )


def _character(part: Characters) -> _Item:
    ranges = "".join(rf"\x{{{low:X}}}-\x{{{high:X}}}" for low, high in part.ranges)
    shorthands = "".join(f"\\{letter}" for letter in part.shorthands)
    members = f"[{'^' if part.negated else ''}{ranges}{shorthands}{''.join(part.named)}]"
    members = f"(?i:{members})" if part.any_case else members
    if part.shorthands:
        members = f"(?:{members}|{_BEYOND_ASCII})"
    elif part.all_ranges != part.ranges:
        members = f"(?:{members}|{chr(DOTTED_I)})"
    has_space = any(low <= ord(" ") <= high for low, high in part.ranges)
    has_space |= bool({*part.shorthands} & {*"sWD"})
    has_letters = any(high - low > 20 for low, high in part.ranges) or bool(part.named)
    has_letters |= bool({*part.shorthands} & {*"wSD"})
    is_plain = part.literal is not None
    return _Item(members, is_plain, has_space != part.negated, has_letters != part.negated)
