"""Bounds a prompt's tokens from below, without knowing the model's tokenizer."""

import re

from playbook_runtime.protocols import ModelRequest

# What a tokenizer seldom joins: a word, three digits, a few letters of another script, or a run
# of punctuation. Counting these keeps padding, which takes few tokens, from raising the bound.
_PIECE = re.compile(r"[A-Za-z]{1,16}|[0-9]{1,3}|[^\x00-\x7f]{1,4}|[!-/:-@\[-`{-~]+")
_BYTES_IN_A_TOKEN = 4  # as servers that only estimate their count have it
_MARGIN = 2 / 3


def fewest_tokens(request: ModelRequest) -> int:
    """Return a count that a server which read the whole prompt does not fall short of."""
    text = "\n".join([request.system, *(message.content for message in request.messages)])
    size = len(text.encode(errors="replace"))
    return int(_MARGIN * min(len(_PIECE.findall(text)), size / _BYTES_IN_A_TOKEN))
