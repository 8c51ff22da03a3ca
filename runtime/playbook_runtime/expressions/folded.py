"""Spells the text that `fold(...)` is tested against as folded text has it.

An author cannot see a variation selector, or which keyboard a Persian letter came from. `fold`
drops the one and swaps the other, so a test that kept them would never hold.
"""

import re
import unicodedata

from playbook_runtime.expressions.tree import PATTERN_FUNCTIONS, Expr, tests_a_fold
from playbook_runtime.text.folding import fold

# In a text's kinds, `t` is a letter that has a twin, `x` any other that is seen and beyond ASCII,
# `m` a mark that is dropped, and `j` anything else that is. A mark on such a letter or emoji, or a
# joiner between two, is only spelling. Any other may be what is looked for, so it stays: without
# it, the test would hold for far more. The lint on letter case then says that it never holds.
_SPELLING = re.compile("t|(?<=[tx])(?:[mj]+(?=[tx])|m+)")


def with_texts_as_folded(test: Expr) -> Expr:
    """Return a node that, if it tests a `fold` against constants, has them as folded text does."""
    if not tests_a_fold(test):
        return test
    if test.op == "matches" and isinstance(test.value, str):
        return Expr(test.op, test.type, test.args, respelt(test.value, is_pattern=True))
    is_pattern, args = test.op in ("any_matches", *PATTERN_FUNCTIONS), list(test.args)
    for at, arg in enumerate(args):
        if arg.type == "string" and arg.op == "const":
            args[at] = Expr(arg.op, arg.type, value=respelt(arg.value, is_pattern))
        elif arg.type == "string" and arg.op == "list":
            entries = frozenset(respelt(each, is_pattern) for each in arg.value)
            args[at] = Expr(arg.op, arg.type, value=entries)
    return Expr(test.op, test.type, tuple(args), test.value)


def respelt(text: str, is_pattern: bool) -> str:
    """Return text without what `fold` changes unseen, unless that could change its sense."""
    if text.isascii():
        return text
    parts = list(text)
    kinds = "".join(
        map(_kind, re.sub("[0-9#*](?=\ufe0f\u20e3)", "★", text))
    )  # a keycap is an emoji
    for at in (at for found in _SPELLING.finditer(kinds) for at in range(*found.span())):
        usual = fold(text[at])
        # In a pattern, a `?` would pass to the character before, and a range would change.
        if is_pattern:
            is_one_letter = len(usual) == 1 and usual.isalpha()
            is_repeated = not is_one_letter and re.match(r"[?*+{]", text[at + 1 :])
            if is_repeated or re.search(r"\[[^]]*$", text[:at]) or (usual and not is_one_letter):
                continue
        parts[at] = usual
    return "".join(parts)


def _kind(character: str) -> str:
    if not is_unseen(character):
        return "." if character.isascii() or character.isspace() else "x"
    if fold(character):
        return "t"
    return "m" if unicodedata.category(character) == "Mn" else "j"


def is_unseen(character: str) -> bool:
    """Say whether `fold` drops it, or swaps it for a twin, so that an author sees no difference."""
    is_caseless = unicodedata.category(character) in ("Cf", "Lm", "Lo", "Mn")
    return is_caseless and fold(character) != character
