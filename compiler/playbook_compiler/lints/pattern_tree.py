"""A pattern as a tree of alternatives, for the checks that read its structure."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from playbook_runtime.patterns.tokens import Anchor, Characters, Repeat, read_tokens

_DEEPEST = 100


class Item(NamedTuple):
    """A part of a branch. `start` and `end` leave out its repeat. `None` is RE2's `\\C`."""

    part: "Characters | Anchor | Group | None"
    start: int
    end: int
    optional: bool = False


class Branch(NamedTuple):
    """One alternative, which starts at `start` in the pattern."""

    items: list[Item]
    start: int


class Group(NamedTuple):
    """What is inside brackets, or a whole pattern."""

    branches: list[Branch]


class Within(NamedTuple):
    """A group, and whether the pattern asks for anything before it and after it."""

    group: Group
    before: bool = False
    after: bool = False


@lru_cache(maxsize=64)
def parse(pattern: str) -> Group | None:
    """Return the tree of a valid pattern, or None if it is nested too deeply to walk."""
    stack = [(Group([Branch([], 0)]), 0)]
    for part, start, end, *_ in read_tokens(pattern):
        branches = stack[-1][0].branches
        if part == "(":
            stack.append((Group([Branch([], end)]), start))
            if len(stack) > _DEEPEST:
                return None
        elif part == ")":
            group, opened = stack.pop()
            stack[-1][0].branches[-1].items.append(Item(group, opened, end))
        elif part == "|":
            branches.append(Branch([], end))
        elif isinstance(part, Repeat):
            items = branches[-1].items
            items[-1] = items[-1]._replace(optional=items[-1].optional or part.least == 0)
        else:
            branches[-1].items.append(Item(None if part == "byte" else part, start, end))
    return stack[0][0]


def groups(within: Within) -> Iterator[Within]:
    """Yield this group, and each group inside it."""
    yield within
    for items, _ in within.group.branches:
        asking = [at for at, item in enumerate(items) if _asks(item)]
        for at, item in enumerate(items):
            if isinstance(item.part, Group):
                before = within.before or (bool(asking) and asking[0] < at)
                after = within.after or (bool(asking) and asking[-1] > at)
                yield from groups(Within(item.part, before, after))


def branches_of(tree: Group) -> Iterator[list[Item]]:
    """Yield the items of every alternative, at any depth."""
    for within in groups(Within(tree)):
        yield from (branch.items for branch in within.group.branches)


def takes_nothing(item: Item) -> bool:
    """Say whether an item holds at any position, with no characters."""
    if isinstance(item.part, Group) and not item.optional:
        return any(all(map(takes_nothing, items)) for items, _ in item.part.branches)
    return item.optional


def edge(items: list[Item], side: int) -> Iterator[Item]:
    """Yield the characters that must come first (0) or last (-1), one for each alternative."""
    if items and not (item := items[side]).optional:
        if isinstance(item.part, Characters):
            yield item
        elif isinstance(item.part, Group):
            for inner, _ in item.part.branches:
                yield from edge(inner, side)


def _asks(item: Item) -> bool:
    return item.part != Anchor("boundary") and not takes_nothing(item)


def escape(text: str) -> str:
    """Return the pattern that finds just this text."""
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
