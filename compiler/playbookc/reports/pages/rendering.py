"""Fills templates. Whatever they print is made visible and escaped here, in one place."""

import html
import json
import re
import unicodedata
from base64 import b64encode
from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from playbookc.reports.figures import counted, percent

_LONG_WORD = re.compile(r"\S{33}|\S/\S{12}")  # such as a URL; a table may break it anywhere
Span = tuple[int, int]

_BLANKS = "\u034f\u115f\u1160\u17b4\u17b5\u2800\u3164\uffa0"  # printable, but they print nothing
_EMOJI = "\u2190-\u2bff\ufe0f\U0001f000-\U0001faff"
_ORDINARY = re.compile(
    rf"\r?\n|\t|(?<=[{_EMOJI}])\u200d(?=[{_EMOJI}])|[\U0001f000-\U0001faff]\ufe0f?"
    r"(?:(?<=\U0001f3f4)[\U000e0061-\U000e007a]{4,6}\U000e007f)?"  # the flag of a region
    r"|\A\ufeff|\ufeff\Z"  # left there by an editor or an export
)
_SELECTORS = re.compile("[\ufe00-\ufe0f\U000e0100-\U000e01ef]{2,}")  # a run can hide a message
# Latin, Greek and Cyrillic letters have no variants, and no direction changes inside their words.
_PLAIN = r"[^\W\d_\u0590-\U0010ffff]"
_IN_A_WORD = re.compile(
    rf"(?<={_PLAIN})(?:[\u180b-\u180f\ufe00-\ufe0f\U000e0100-\U000e01ef]|[\u200e\u200f\u061c]+(?={_PLAIN}))"
)
_UNSPACED = re.compile("[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff]")  # Thai, Lao, Myanmar, Khmer
_JOINERS, _DIRECTION_MARKS = "\u200c\u200d", "\u200e\u200f\u061c"
_JOINED = re.compile("[\u0590-\u10ff\u1780-\u18af]")  # the scripts that have a use for joiners

_RTL = "\u0590-\u08ff\ufb1d-\ufdff\ufe70-\ufefc\U00010800-\U00010fff\U0001e800-\U0001efff"
_HAS_RTL = re.compile(f"[{_RTL}]")
_RTL_WORDS = rf"[{_RTL}](?:[{_RTL}\u200c\u200d_ 0-9]*[{_RTL}])?"
_RTL_PHRASE = re.compile(f"({_RTL_WORDS})")
_RTL_IN_CODE = re.compile(rf"""'((?:[^'\\]|\\.)*)'|"((?:[^"\\]|\\.)*)"|([{_RTL}][\w\u200c]*)""")

# How text is shown depends on where it lands, so it is tagged when printed, and shown once the
# page is whole. Users' text is escaped, and so can spell none of these.
_PRINTED = re.compile("<printed>([^<]*)</printed>")
_PLACES = re.compile(
    r'(?P<bare>="[^"]*"|<(title|svg|option|textarea)\b.*?</\2>)'  # no element can stand in these
    rf"|(?P<code><code\b.*?</code>)|{_PRINTED.pattern}",
    re.DOTALL,
)


def render(template: str, **values: Any) -> str:
    """Return a whole page, in ASCII so that no pipe or wrong charset can garble it."""
    page = _environment().get_template(f"{template}.html.j2").render(values)
    if "<printed>" in page:
        page = _PLACES.sub(_show_in_place, page)
    return page.encode("ascii", "xmlcharrefreplace").decode()


def common_style() -> str:
    """Return the colours, and the style of what `readable` and `prose` give."""
    return _sheet("common.css")


def _sheet(name: str) -> str:
    return (files(__package__) / "templates" / name).read_text("ascii")


def _number(value: float | None, places: int | None = None) -> str:
    if value is None:
        return "n/a"
    if places is not None:
        return f"{value:,.{places}f}"
    return f"{value:,}" if isinstance(value, int) else f"{value:g}"


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _shown(value: Any) -> Any:
    if isinstance(value, Markup):
        return value
    text = str(value)
    is_plain = not (_HAS_RTL.search(text) or _deceptive(text))
    return text if is_plain else Markup("<printed>{}</printed>").format(text)


def _show_in_place(place: re.Match[str]) -> str:
    show = _bare if place["bare"] else code if place["code"] else _words
    return _PRINTED.sub(lambda found: show(html.unescape(found[1])), place[0])


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader(__package__),
        autoescape=True,
        finalize=_shown,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
    )
    style = common_style() + _sheet("page.css")
    environment.globals |= {
        "style": Markup(style),
        "style_hash": b64encode(sha256(style.encode()).digest()).decode(),
    }
    environment.filters |= {
        "percent": percent,
        "number": _number,
        "text": _text,
        "counted": counted,
        "readable": readable,
        "prose": prose,
        "code": code,
        "has_long_word": lambda text: _LONG_WORD.search(text) is not None,
    }
    return environment


def readable(text: str, marked: Sequence[Span] = ()) -> Markup:
    """Return text as HTML, with `marked` parts highlighted."""
    odd = _deceptive(text)
    if not (odd or marked):
        return escape(text)
    inside = {at for start, end in marked for at in range(start, end)}
    parts = []
    for at, character in enumerate(text):
        parts.append("<mark>" if at in inside and at - 1 not in inside else "")
        parts.append(_marker(character) if at in odd else escape(character))
        parts.append("</mark>" if at in inside and at + 1 not in inside else "")
    return Markup("".join(parts))


def prose(text: str) -> Markup:
    """Return one of our own messages, with what it puts in backticks set as code."""
    parts = re.split("`([^`]+)`", str(text))
    quoted = Markup("<code>{}</code>").format
    return Markup("").join(quoted(code(x)) if at % 2 else _words(x) for at, x in enumerate(parts))


def code(text: str) -> Markup:
    """Return a condition as HTML that runs left to right, whatever its strings and names do."""
    if not _HAS_RTL.search(text):
        return readable(text)
    is_condition = re.search("[A-Za-z'\"=<>]", text)  # a message also quotes plain values as code
    return _isolated(text, _RTL_IN_CODE) if is_condition else _words(text)


def _words(text: str) -> Markup:
    """Return a user's sentence in its own direction, or one of ours that names what they wrote."""
    words = [word for word in text.split() if any(map(str.isalpha, word))]
    is_rtl = [_HAS_RTL.search(word) is not None for word in words]
    if is_rtl[:2] == [True, True] or 2 * sum(is_rtl) > len(words):
        return Markup('<bdi dir="rtl">{}</bdi>').format(readable(text))
    return _isolated(text, _RTL_PHRASE)


def _isolated(text: str, parts: re.Pattern[str]) -> Markup:
    """Keep each right-to-left part from reordering the numbers and the signs around it."""
    shown, done = [], 0
    for found in parts.finditer(text):
        start, end = found.span(found.lastindex or 0)
        if _HAS_RTL.search(text, start, end):
            part = Markup("<bdi>{}</bdi>").format(readable(text[start:end]))
            shown += [readable(text[done:start]), part]
            done = end
    return Markup("").join([*shown, readable(text[done:])])


def _bare(text: str) -> Markup:
    odd = _deceptive(text)
    return escape("".join(_spelt(x) if at in odd else x for at, x in enumerate(text)))


def _deceptive(text: str) -> set[int]:
    if text.isascii() and text.isprintable():
        return set()
    in_words = {at for found in _IN_A_WORD.finditer(text) for at in range(*found.span())}
    odd = {at for at, each in enumerate(text) if not each.isprintable() or each in _BLANKS}
    odd -= {at for found in _ORDINARY.finditer(text) for at in range(*found.span())}
    odd |= {at for found in _SELECTORS.finditer(text) for at in range(*found.span())}
    is_two_way = any(unicodedata.bidirectional(x) in ("R", "AL") for x in set(text) if x.isalpha())

    def is_at_home(at: int) -> bool:
        character, before = text[at], text[at - 1 : at]
        if character == "\u200b":  # these scripts mark the end of a word with it
            return _UNSPACED.match(before) is not None
        if character in _JOINERS:  # as in Persian or Hindi; in a Latin word it is a disguise
            is_joined = _JOINED.match(unicodedata.normalize("NFKD", before)) is not None
            return is_joined and unicodedata.category(before)[0] in "LM"
        return (character in _DIRECTION_MARKS and is_two_way) or (
            unicodedata.category(character) == "Zs"
        )

    return in_words | {at for at in odd if not is_at_home(at)}


def _marker(character: str) -> str:
    """Content cannot make an element, so this cannot be mistaken for text that spells a code."""
    name = unicodedata.name(character, "a control character").lower()
    return f'<span class="code-point" title="{escape(name)}">{escape(_spelt(character))}</span>'


def _spelt(character: str) -> str:
    return character.encode("unicode_escape").decode()
