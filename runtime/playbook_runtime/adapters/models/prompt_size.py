"""Tells from a server's count of tokens, without its tokenizer, whether it cut a prompt."""

import re

from playbook_runtime.protocols import ModelRequest

# What a tokenizer seldom joins: a word, three digits, a few letters of another script, or a run
# of punctuation. Counting these keeps padding, which takes few tokens, from raising the bound.
_PIECE = re.compile(r"[A-Za-z]{1,16}|[0-9]{1,3}|[^\x00-\x7f]{1,4}|[!-/:-@\[-`{-~]+")
_BYTES_IN_A_TOKEN = 4  # as servers that only estimate their count have it
_MARGIN = 2 / 3
# A smaller cut shows in the count itself. Ollama keeps as much as its context holds, which is a
# power of two, or half of that and up to three tokens more.
_WHERE_CUTS_END = frozenset(2**power + more for power in range(11, 19) for more in range(4))


def was_cut(request: ModelRequest, counted: int, is_own_server: bool) -> bool:
    """Say whether a server that counted so many tokens, or 0 for no count, read only a part."""
    text = "\n".join([request.system, *(message.content for message in request.messages)])
    size = len(text.encode(errors="replace"))
    if is_own_server and counted in _WHERE_CUTS_END and size > 2 * counted:
        return True
    return 0 < counted < _MARGIN * min(len(_PIECE.findall(text)), size / _BYTES_IN_A_TOKEN)
