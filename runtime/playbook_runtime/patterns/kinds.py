"""Sorts characters into word, digit, space and other, as patterns and word lists both do."""

from playbook_runtime.patterns.plain import plain_matcher

# The kinds of character, as RE2 classes. The first that fits counts. Emoji are often followed by
# a selector or a keycap, which Unicode files under marks, though they belong to no word.
KINDS = {
    "-": r"[\x{FE0E}\x{FE0F}\x{20E3}]",
    "d": r"\p{Nd}",
    "w": r"[\pL\pM_]",
    " ": r"[\t-\r\x{85}\pZ]",
}
# Scripts that set no words apart, and the lengthening and voicing signs that kana share.
UNSPACED = (
    r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\x{3006}\x{3031}-\x{3035}\x{3099}\x{309A}\x{30FC}\x{FF70}\x{FF9E}\x{FF9F}]"
)
_IN_UNSPACED = {"d": "D", "w": "W", "-": "O", " ": "O"}
_MOST_KINDS_KEPT = 50_000


class _Kinds(dict[int, str]):
    """A table for `str.translate`. It asks RE2, so no answer depends on Python's Unicode data."""

    def __missing__(self, code: int) -> str:
        if len(self) > _MOST_KINDS_KEPT:
            self.clear()
        character = chr(code)
        kind = next((kind for kind, fits in KINDS.items() if plain_matcher(fits)(character)), "-")
        if plain_matcher(UNSPACED)(character):
            kind = _IN_UNSPACED[kind]
        kind = self[code] = {"\r": "r", "\n": "n"}.get(character, kind)
        return kind


KIND_OF = _Kinds()
