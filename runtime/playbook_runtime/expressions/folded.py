"""Spells the text that `fold(...)` is tested against as folded text has it.

An author cannot see a variation selector, or which keyboard a Persian letter came from. `fold`
drops the one and swaps the other, so a test that kept them would never hold.
"""

import re
import unicodedata

from playbook_runtime.expressions.tree import Expr
from playbook_runtime.text.folding import fold


def with_folded_constants(test: Expr) -> Expr:
    """Return a test, one of whose arguments is a `fold`, with its constants respelt."""
    if test.op == "matches" and isinstance(test.value, str):
        return Expr(test.op, test.type, test.args, respelt(test.value, is_pattern=True))
    is_pattern, args = test.op == "any_matches", list(test.args)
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
    parts = []
    for at, character in enumerate(text):
        usual = fold(character) if is_unseen(character) else character
        is_one_letter = len(usual) == 1 and usual.isalpha()
        # In a pattern, a `?` would pass to the character before, and a range would change.
        if is_pattern and usual != character:
            is_repeated = not is_one_letter and re.match(r"[?*+{]", text[at + 1 :])
            if is_repeated or re.search(r"\[[^]]*$", text[:at]) or (usual and not is_one_letter):
                return text
        parts.append(usual)
    return "".join(parts) or text


def is_unseen(character: str) -> bool:
    """Say whether `fold` drops it, or swaps it for a twin, so that an author sees no difference."""
    is_caseless = unicodedata.category(character) in ("Cf", "Lm", "Lo", "Mn")
    return is_caseless and fold(character) != character
