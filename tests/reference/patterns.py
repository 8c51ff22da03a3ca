"""What `matches` means, for the part of RE2's syntax that Python's `re` shares.

Each class is spelled out as those characters of the text that belong to it, so that nothing
depends on what either library takes a letter or a boundary to be.
"""

import re
import unicodedata
from functools import cache

# The start of a character's Unicode name gives its script.
_UNSPACED = (
    "CJK", "IDEOGRAPHIC ITERATION", "HIRAGANA", "KATAKANA", "HALFWIDTH KATAKANA", "HANGUL", "THAI",
    "LAO", "KHMER", "MYANMAR",
)  # fmt: skip
_CLASSES = {
    "w": lambda c: (
        c not in "\ufe0e\ufe0f\u20e3"
        and (unicodedata.category(c)[0] in "LM" or c.isdecimal() or c == "_")
    ),
    "d": lambda c: unicodedata.category(c) == "Nd",
    "s": lambda c: unicodedata.category(c)[0] == "Z" or c in "\t\n\v\f\r\x85",
}
_TOKEN = re.compile(r"\\.|\[(?:\\.|[^]])+]|.", re.DOTALL)


def stands_alone(character):
    """Whether it is of a script that does not set words apart."""
    return unicodedata.name(character, "").startswith(_UNSPACED)


def matches(text, pattern):
    return _for_text(text, pattern).search(text) is not None


def count_matches(text, pattern):
    return len(_for_text(text, pattern).findall(text))


def extract(text, pattern):
    found = _for_text(text, pattern).search(text)
    return found and found[1 if found.re.groups else 0]


@cache
def _for_text(text, pattern):
    def members(belongs):
        # No text holds U+10FFFF, which keeps the brackets from being empty.
        return "".join(re.escape(c) for c in sorted(set(text)) if belongs(c)) + "\U0010ffff"

    def spell(escape):
        letter = escape[1]
        if letter.lower() not in _CLASSES:
            return escape
        return members(lambda c: _CLASSES[letter.lower()](c) == letter.islower())

    word = "[" + spell(r"\w") + "]"
    alone = "[" + members(stands_alone) + "]"
    boundary = f"(?<={word})(?!{word})|(?<!{word})(?={word})|(?<={alone})|(?={alone})"
    by_line = re.match(r"\(\?[is]*m", pattern)
    anchors = {
        r"\b": f"(?:{boundary})",
        r"\B": f"(?!{boundary})",
        r"\z": r"\Z",
        "$": r"(?=\r?\n|\Z)" if by_line else r"(?=(?:\r?\n)?\Z)",
    }

    def translate(found):
        token = found[0]
        if token[0] == "[":
            return re.sub(r"\\.", lambda escape: spell(escape[0]), token)
        if token[0] == "\\" and token[1].lower() in _CLASSES:
            return f"[{spell(token)}]"
        return anchors.get(token, token)

    return re.compile(_TOKEN.sub(translate, pattern))
