"""Letters that a text cannot hold once its case has been changed."""

import unicodedata
from typing import cast

from playbook_compiler.lints.pattern_tree import escape
from playbook_compiler.lints.uses import Finding, Literal, Recase, Use, as_host, folded
from playbook_runtime.errors import shorten
from playbook_runtime.expressions.builtins.text import lower
from playbook_runtime.expressions.folded import is_unseen, respelt
from playbook_runtime.patterns.tokens import Characters, read_tokens
from playbook_runtime.text.folding import fold
from playbook_runtime.text.hosts import host_of

_DOTLESS = "\N{LATIN SMALL LETTER DOTLESS I}"
_LARGEST_ALPHABET = 100
_NEVER_HAS: dict[Recase, str] = {
    lower: "capitals",
    folded: "capitals, accents or extra space",
    as_host: "capitals, letters beyond ASCII or more than a host",
}


def other_case(use: Use, literal: Literal) -> Finding | None:
    """Find capitals that are looked for in `lower(...)`."""
    text, recase = literal.text, use.recase
    if recase is None:
        return None
    if recase is folded:
        text = respelt(text, use.is_pattern)  # as the checker does
    mended: str | None = recase(text)
    if use.node.op in ("==", "!=", "in") and recase in (folded, as_host):
        mended = fold(text) if recase is folded else host_of(text) or mended
    if mended == text:
        return None
    if use.is_pattern:
        tokens = [t for t in read_tokens(text) if isinstance(t.part, Characters)]
        lost = [t for t in tokens if _is_lost(cast(Characters, t.part), recase)]
        if not lost:
            return None
        letters = list(text)
        for _, start, end, *_ in lost:
            letters[start:end] = map(recase, text[start:end])
        # A class of capitals asks about letter case, which no change to the pattern brings back.
        # Nor can a character just go, since a `?` after it would pass to the one before.
        is_simple = all(end - start == 1 and recase(text[start]) for _, start, end, *_ in lost)
        mended = "".join(letters) if is_simple else None
    if recase is folded and (unseen := next(filter(is_unseen, text), None)):
        name = f"U+{ord(unseen):04X} ({unicodedata.name(unseen, 'invisible').lower()})"
        message = f"{shorten(use.subject)} never has {name}, but {shorten(text)} asks for it"
        # No fix is offered: without the character, the test might hold for every text.
        help = "to look for that character, test the text as it came; else spell it as `fold` does"
        return Finding("letter-case", message, help)
    missing = _NEVER_HAS.get(recase, "small letters")
    message = f"{shorten(use.subject)} never has {missing}, but {shorten(text)} asks for some"
    if mended is None:
        help = "to ask about letter case, test the text as it came; to ignore it, add `(?i)`"
        return Finding("letter-case", message, help)
    return Finding("letter-case", message, f"write {shorten(mended)}", literal.becomes(mended))


def dotless_i(use: Use, literal: Literal) -> Finding | None:
    """Find the Turkish dotless i, whose capital `I` is made small as `i`."""
    text, either = literal.text, f"[{_DOTLESS}i]"
    if _DOTLESS not in text:
        return None
    dotted = text.replace(_DOTLESS, "i")
    if dotted in use.site.scalar.text or any(each.text == dotted for each in use.literals):
        return None
    message = "this misses the same word in capitals, as the small letter for `I` is `i`"
    if not use.is_pattern:
        pattern = escape(text).replace(_DOTLESS, either)
        return (
            use.as_pattern("letter-case", message, literal, pattern)
            if use.recase is lower
            else None
        )
    mended = text
    for part, start, end, *_ in reversed(list(read_tokens(text))):
        in_any_case = isinstance(part, Characters) and (part.any_case or use.recase is lower)
        if in_any_case and text[start:end] == _DOTLESS:
            mended = mended[:start] + either + mended[end:]
    if mended == text:
        return None
    return Finding("letter-case", message, f"write `{either}`", literal.becomes(mended))


def _is_lost(part: Characters, recase: Recase) -> bool:
    """Say whether every character of a set would be changed, so that none can be found."""
    if part.any_case or part.negated or part.shorthands:
        return False
    if part.named:
        return (
            recase in _NEVER_HAS and not part.ranges and set(part.named) <= {r"\p{Lu}", "[:upper:]"}
        )
    return all(
        high - low < _LARGEST_ALPHABET
        and all(recase(chr(c)) != chr(c) for c in range(low, high + 1))
        for low, high in part.ranges
    )
