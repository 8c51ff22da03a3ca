"""Finds all the patterns that match a text, in one pass over it."""

from collections.abc import Callable, Sequence
from functools import cache

from playbook_runtime.patterns.matching import UNUSUAL_TEXT, differences, matcher
from playbook_runtime.patterns.plain import USUAL_MEMORY, re2_options

Search = Callable[[str], Sequence[int]]

_MEMORY_FOR_EACH = 2**16  # RE2 takes it only as texts lead to new states
_MOST_MEMORY = 2**28
# RE2 reports a set that ran out of memory just as it reports no match. So every set ends with a
# pattern that always matches, and an answer without it is no answer.
_ALWAYS = r"\z"


def pattern_set(patterns: Sequence[str], memory: int | None = None) -> Search:
    """Return a function that gives the positions of the valid patterns that match a text."""
    count = len(patterns)
    memory = memory or min(_MOST_MEMORY, USUAL_MEMORY + _MEMORY_FOR_EACH * count)
    unusual, always = count, count + 1
    nothing = [always]

    def compiled(for_any_text: bool) -> tuple[Callable[[bytes], list[int] | None], set[int]]:
        """Return a set's search, and the patterns for which it only gives a hint."""
        hints = {at: hint for at, x in enumerate(patterns) if (hint := _hint(x, for_any_text))}
        is_fussy = not for_any_text and any(map(differences, patterns))
        members = [hints.get(at, each) for at, each in enumerate(patterns)]
        members += [UNUSUAL_TEXT if is_fussy else r"[^\x00-\x{10FFFF}]", _ALWAYS]
        return _compile(members, memory), set(hints)

    usual_search, usual_hints = compiled(for_any_text=False)
    for_unusual = cache(lambda: compiled(for_any_text=True))

    def search(text: str) -> Sequence[int]:
        data = text.encode("utf-8", "replace")
        found, hints = usual_search(data), usual_hints
        if found == nothing:
            return ()
        if found and unusual in found:
            search_again, hints = for_unusual()
            found = search_again(data)
        if not found or always not in found:
            return [at for at, pattern in enumerate(patterns) if matcher(pattern)(text)]
        return [
            at for at in found if at < count and (at not in hints or matcher(patterns[at])(text))
        ]

    return search


def _hint(pattern: str, for_any_text: bool) -> str | None:
    """Return what stands for a pattern in a set, if it cannot be there itself."""
    # RE2 finds `\B` inside a character of several bytes, even a usual one.
    differs = bool(differences(pattern)) if for_any_text else r"\B" in pattern
    if not differs and {*"*+{"}.isdisjoint(pattern):
        return None
    from playbook_runtime.patterns.loosening import loosen

    try:
        loose, has_gap = loosen(pattern)
    except RecursionError:  # hundreds of groups deep; an empty hint has it tried on every text
        return "(?:)"
    return f"(?:{loose})" if differs or has_gap else None


def _compile(patterns: Sequence[str], memory: int) -> Callable[[bytes], list[int] | None]:
    import re2

    members = re2.Set.SearchSet(re2_options(memory))
    try:
        for pattern in patterns:
            members.Add(pattern.encode())
        members.Compile()
    except re2.error:
        return lambda data: None  # too large, so the patterns are tried one by one
    search: Callable[[bytes], list[int] | None] = members.Match
    return search
