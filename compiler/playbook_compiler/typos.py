"""Tells a typo from another name, where an unknown name is no fault in itself.

`closest` is looser, as it only suggests a fix for a name that is already known to be wrong.
"""

import os


def is_typo(written: str, name: str) -> bool:
    """Say whether they differ only by a key or two, or by case, punctuation or a plural."""
    typed, meant = ("".join(filter(str.isalnum, text.lower())) for text in (written, name))
    if typed.removesuffix("s") == meant.removesuffix("s"):
        return True
    if len(meant) <= 4:  # `row` is no typo of `now`, nor `ip` of `id`
        return set(typed) == set(meant) and within_edits(typed, meant, 1)
    return within_edits(typed, meant, 1 if len(meant) < 10 else 2)


def within_edits(a: str, b: str, edits: int) -> bool:
    """Say whether this many insertions, deletions, changes or swaps turn `a` into `b`."""
    if a == b or not edits or abs(len(a) - len(b)) > edits:
        return a == b
    same = len(os.path.commonprefix([a, b]))  # noqa: RUF071 - these are not paths
    a, b = a[same:], b[same:]
    rests = [(a[1:], b), (a, b[1:]), (a[1:], b[1:])]
    if a[:2] == b[1::-1]:
        rests.append((a[2:], b[2:]))
    return any(within_edits(x, y, edits - 1) for x, y in rests)
