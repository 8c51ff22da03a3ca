"""Slips in a pattern that leave it valid, but make it match everything, or nothing."""

import re

from playbook_compiler.lints.pattern_structure import FINDERS
from playbook_compiler.lints.pattern_tree import (
    escape,
    parse,
)
from playbook_compiler.lints.uses import Finding, Literal, Use, is_valid_pattern
from playbook_runtime.errors import shorten
from playbook_runtime.patterns.marking import UnsupportedError, unicode_matcher
from playbook_runtime.patterns.matching import differences

# Flags as people write them, so that a path such as `/static/img` is not taken for a pattern.
_SLASHES = re.compile(r"/((?:[^/\\]|\\.)+)/(g?i?m?s?u?|ig|mi|si)")


def foreign_syntax(use: Use, literal: Literal) -> Finding | None:
    """Find JavaScript's `/x/i` and SQL's `%x%`."""
    text = literal.text
    if not use.is_pattern:
        return None
    if (mended := from_slashes(text)) is not None:
        message = "a pattern has no `/` around it, so these must be in the text too"
    elif text[:1] == text[-1:] == "%" and (mended := from_wildcards(text)) is not None:
        message = "`%` is no wildcard in a pattern, so it must be in the text too"
    else:
        return None
    return Finding(
        "suspicious-pattern", message, f"write {shorten(mended)}", literal.becomes(mended)
    )


def structure(use: Use, literal: Literal) -> Finding | None:
    """Find the first slip in how a pattern's parts fit together."""
    if not use.is_pattern or (tree := parse(literal.text)) is None:
        return None
    for find in FINDERS:
        for message, help, mended in find(literal.text, tree):
            fix = literal.becomes(mended) if mended and is_valid_pattern(mended) else None
            return Finding("suspicious-pattern", message, help, fix)
    return None


def ascii_only(use: Use, literal: Literal) -> Finding | None:
    """Find a pattern that cannot be given the Unicode meaning."""
    try:
        if use.is_pattern and differences(literal.text):
            unicode_matcher(literal.text)
    except UnsupportedError as reason:
        message = f"the classes and anchors of this pattern know only ASCII, because {reason}"
        return Finding("ascii-pattern", message, "split it into simpler patterns, joined by `or`")
    return None


def from_slashes(text: str) -> str | None:
    """Return the pattern that `/x/i` stands for, if the text is written in that way."""
    found = _SLASHES.fullmatch(text)
    if found is None:
        return None
    has_flags = found[2] and len(found[1]) > 2
    if not (has_flags or re.search(r"^\^|\\[bdsw]|\w\|\w|\(\?i|\$$", found[1])):
        return None
    flags = "".join(flag for flag in "ims" if flag in found[2])
    return (f"(?{flags})" if flags else "") + found[1].replace("\\/", "/")


def from_wildcards(text: str) -> str | None:
    """Return the pattern that `%word%` or `*.example.com` stands for, if the text is like them."""
    like = re.search(r"^%(?![0-9A-Fa-f]{2}(?!.*%$))[^% ][^%]{2}|^[^%]*[^\W\d]{2}%$", text)
    # A star after capitals, as in `PAYPAL*`, is how card statements name a shop.
    glob = re.search(
        r"^\*[\w.@\\]\w|^[^*]*\w(?:[^\WA-Z]|\w[./@_-])\*$|[\w/][./@\\]\*[./\\]\w|\w\*\.\w|^@\*:",
        text,
    )
    if not (like or glob) or re.fullmatch("%[A-Z_]+%", text):  # as in `%APPDATA%`
        return None
    parts = text.split("%" if like else "*")
    return ".*".join(map(escape, parts))
