"""Mistakes in how the parts of a pattern fit together."""

import re
from collections.abc import Iterator
from itertools import pairwise

from playbook_compiler.lints.pattern_tree import (
    Group,
    Item,
    Within,
    branches_of,
    edge,
    escape,
    groups,
    takes_nothing,
)
from playbook_runtime.errors import shorten
from playbook_runtime.patterns import matcher
from playbook_runtime.patterns.tokens import Anchor, Characters

_Mistake = tuple[str, str, str | None]  # a message, its help, and the mended pattern

_BROKEN_REPEAT = re.compile(
    r"\{(?=[ ,]*[0-9]) *([0-9]*) *([-,.;: ]{0,3}) *([0-9]*) *(?:\}|\)|\]|$)"
)
# From addresses, file names and grep: where to find each, the sign, and how RE2 writes it.
_HABITS = (
    (re.compile(r"\w(?<!https)\?\w+="), "?", r"\?"),
    (re.compile(r"//\*\.|^[\w ]{3,}\*$"), "*", ".*"),
    (re.compile(r"^(?:\(\?i\))?\\<\w[\w ]*\\>$"), r"\<", r"\b"),
)
_STARTS, _ENDS = ("text start", "line start"), ("text end", "line end", "last line end")
# Signs that often begin or end a term. Others, such as the dot of `\b\.com`, follow a word.
_TERM_SIGNS = re.compile(r"[#$+*%!?£€¥₹₿\u2600-\u27bf\U0001f000-\U0001faff]|@(?![\w\\.-]*\.)")


def _alternatives(pattern: str, tree: Group) -> Iterator[_Mistake]:
    for group, before, after in groups(Within(tree)):
        branches = group.branches
        for at, (items, start) in enumerate(branches if len(branches) > 1 else ()):
            # In `colo(u|)r`, an empty alternative is a way to say "optional".
            if not items and (0 < at < len(branches) - 1 or not (before and after)):
                bar = start - 1 if at else branches[1].start - 1
                message = "this pattern has an empty alternative, which fits any text"
                help = "remove the extra `|`; to make a part optional, put `?` after it"
                yield message, help, pattern[:bar] + pattern[bar + 1 :]
        for (left, _), (right, start) in pairwise(branches):
            padded = pattern[start - 2 : start + 1] == " | " and len(left) > 1 and len(right) > 1
            if padded and _literal(branches[0].items[:1]) != " ":
                message = "the spaces around `|` must be in the text too"
                help = "remove them; for whole words use `\\b`, and for the sign itself `\\|`"
                yield message, help, pattern.replace(" | ", "|")


def _matches_everything(pattern: str, tree: Group) -> Iterator[_Mistake]:
    if pattern in (".*", "^.*", "(?s).*"):
        return  # these plainly mean any text
    for items, _ in tree.branches:
        rest = [item for item in items if not takes_nothing(item)]
        kinds = (_STARTS, _ENDS, ("boundary",))
        if any(all(_is_anchor(item, *each) for item in rest) for each in kinds):
            message = "this pattern needs no characters, so it matches any text"
            help = "`*` and `?` allow none, so write `+`; for the signs, write `\\$` and `\\^`"
            yield message, help, None


def _repeats(pattern: str, tree: Group) -> Iterator[_Mistake]:
    for items in branches_of(tree):
        for item in items[1:]:
            is_brace = pattern[item.start : item.end] == "{"
            if is_brace and (found := _BROKEN_REPEAT.match(pattern, item.start)):
                least, separator, most = found.groups()
                comma = "," if separator or most else ""
                meant = f"{{{int(least or 0)}{comma}{most and int(most)}}}"
                message = f"{shorten(found[0])} is not a repeat, so it is looked for as it stands"
                mended = pattern[: item.start] + meant + pattern[found.end() :]
                yield message, f"write `{meant}`, or `\\{{` for the brace itself", mended


def _anchors(pattern: str, tree: Group) -> Iterator[_Mistake]:
    for items in branches_of(tree):
        for at, item in enumerate(items):
            if not isinstance(item.part, Anchor) or item.optional:
                continue
            sign = pattern[item.start : item.end]
            before, after = list(edge(items[:at], -1)), list(edge(items[at + 1 : at + 2], 0))
            beyond = {"$": after, "^": before}.get(sign, [])
            if not all(_may_end_a_line(pattern, each) for each in beyond):
                message = f"`{sign}` is an end of the text, so this part of the pattern never fits"
                mended = pattern[: item.start] + "\\" + pattern[item.start :]
                yield message, f"for the sign itself, write `\\{sign}`", mended
            if sign != r"\b":
                continue
            outer = after if at == 0 else before if at == len(items) - 1 else []
            for each in outer:
                if (found := _literal([each])) and _TERM_SIGNS.match(pattern, each.end - 1):
                    message = f"`\\b` beside `{found}` holds only if a letter or digit touches it"
                    help = "remove that `\\b`, or write `(^|\\s)` before and `(\\s|$)` after"
                    without = pattern[: item.start] + pattern[item.end :]
                    yield message, help, without if len(outer) == 1 else ""


def _reach(pattern: str, tree: Group) -> Iterator[_Mistake]:
    """Find `^a|b$`, where each anchor was meant for all the alternatives."""
    branches = [items for items, _ in tree.branches]
    anchors = [item for items in branches for item in items if isinstance(item.part, Anchor)]
    is_a_list = len(branches) > 2 and all(
        len(items) > 1 and all(_literal([each]) or each in anchors for each in items)
        for items in branches
    )
    if is_a_list and anchors in ([branches[0][0]], [branches[-1][-1]]):
        start, end = anchors[0][1:3]
        message = f"`{pattern[start:end]}` is only for one of these alternatives"
        at_start = anchors == [branches[0][0]]
        mended = (
            f"{pattern[:end]}({pattern[end:]})"
            if at_start
            else f"({pattern[:start]}){pattern[start:]}"
        )
        yield message, "put brackets around all the alternatives, or around that one", mended
    if len(branches) < 2 or not all(branches) or anchors != [branches[0][0], branches[-1][-1]]:
        return
    first, last = anchors
    if all(_literal([each]) for each in (*edge(branches[0][1:], 0), *edge(branches[-1][:-1], -1))):
        left, right = pattern[first.start : first.end], pattern[last.start : last.end]
        message = f"`{left}` is only for the first alternative, and `{right}` only for the last"
        inner = f"({pattern[first.end : last.start]})"
        mended = pattern[: first.end] + inner + pattern[last.start :]
        yield message, "put brackets around all the alternatives, or around each end", mended


def _classes(pattern: str, tree: Group) -> Iterator[_Mistake]:
    for item in (item for items in branches_of(tree) for item in items):
        text = pattern[item.start : item.end]
        if not isinstance(item.part, Characters) or text[0] != "[":
            continue
        meant = None
        if re.fullmatch(r"\[:[a-z]{4,6}:\]", text):
            meant = f"[{text}]"
        elif re.fullmatch(r"\[[^\W\d]{2,}(?:\|[^\W\d]{2,})+\]", text):
            meant = f"({text[1:-1]})"
        elif _is_a_tag(text) and not pattern.startswith(("+", "*", "{", "?"), item.end):
            meant = f"\\[{text[1:-1]}\\]"
        elif re.search("[\U0001f1e6-\U0001f1ff]{2}|[\ufe0f\u200d]", text) and "-" not in text:
            message = f"{shorten(text)} takes these emoji apart, and is any one of their parts"
            yield message, "write them as alternatives, like `(a|b)`", None
        if meant:
            message = f"{shorten(text)} is any one of those characters"
            yield message, f"write {shorten(meant)}", pattern.replace(text, meant, 1)
        for low, high in item.part.ranges:
            span = f"{chr(low)}-{chr(high)}"
            by_accident = re.fullmatch(r"[ -/:-@]-[:-@\[-`]", span) and re.search(
                "[0-9A-Z]", "".join(map(chr, range(low, high)))
            )
            if span in text and (span == "A-z" or by_accident):
                meant = "A-Za-z" if span == "A-z" else span.replace("-", "\\-", 1)
                message = f"the range `{span}` takes in every character between those two"
                yield message, f"write `{meant}`", pattern.replace(span, meant)


def _plain_signs(pattern: str, tree: Group) -> Iterator[_Mistake]:
    """Find signs that were meant as they stand, in text that was pasted into a pattern."""
    for within in groups(Within(tree)):
        options = [
            pattern[items[0].start : items[-1].end] for items, _ in within.group.branches if items
        ]
        if "$" in options and {"€", "£", "¥", "₹"} & set(options):
            message = "among these currency signs, `$` is the end of the text"
            yield message, "write `\\$`", re.sub(r"(?<=[(|:])\$(?=[|)])", r"\\$", pattern)
    for items in branches_of(tree):
        for item, after in pairwise(items):
            text = pattern[item.start : after.end]
            if text == "$$":
                mended = re.sub(r"(?<!\\)\${2,}", lambda run: "\\$" * len(run[0]), pattern)
                yield "`$$` is the end of the text, twice", "for the signs, write `\\$\\$`", mended
            is_once = pattern[after.end : after.end + 1] not in ("?", "*", "+", "{")
            if is_once and re.fullmatch(r" \(\w+\)", text) and _is_plain(pattern):
                message = f"the brackets of {shorten(text[1:])} are not looked for"
                yield message, "write `\\(` and `\\)`, or use `contains`", escape(pattern)
    for habit, sign, meant in _HABITS:
        if (found := habit.search(pattern)) and "[" not in pattern[: found.start()]:
            mended = found[0].replace(sign, meant).replace(r"\>", meant)
            message = f"in {shorten(found[0])}, `{sign}` does not mean what it does elsewhere"
            yield message, f"write `{meant}`", pattern.replace(found[0], mended)


FINDERS = (_alternatives, _plain_signs, _matches_everything, _repeats, _anchors, _reach, _classes)


def _is_plain(pattern: str) -> bool:
    return not re.search(r"[\\|*+?\[{^$]", pattern)


def _is_a_tag(text: str) -> bool:
    """Say whether a class looks like a word in brackets, such as `[deleted]` or `[SPAM]`."""
    word = text[1:-1]
    if not re.fullmatch(r"[^\W\d_]{4,}", word):
        return False
    is_shouted = (word.isupper() or word.istitle()) and re.search("(?i)[aeou]", word)
    return len(set(word)) < len(word) or bool(is_shouted and list(word) != sorted(word))


def _is_anchor(item: Item, *kinds: str) -> bool:
    return isinstance(item.part, Anchor) and item.part.kind in kinds


def _literal(items: list[Item]) -> str | None:
    return items[0].part.literal if items and isinstance(items[0].part, Characters) else None


def _may_end_a_line(pattern: str, item: Item) -> bool:
    assert isinstance(item.part, Characters)
    if item.part.negated or item.part.shorthands or item.part.named:
        return any(map(matcher(pattern[item.start : item.end]), "\r\n"))
    return any(low <= code <= high for low, high in item.part.ranges for code in b"\r\n")
