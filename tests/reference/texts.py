"""What the functions of text, links and addresses mean. `entries` is one text, or a tuple."""

import ipaddress
import re
import unicodedata
from fractions import Fraction
from functools import cache
from itertools import product
from urllib.parse import urlsplit

from reference import departures
from reference.patterns import matches, stands_alone
from reference.samples import LOOKALIKES, SEPARATORS

_SCHEME = r"[a-z]+://"
_HOST = r"[\w-]+(\.[\w-]+)+"


def _each(entries):
    return [entries] if isinstance(entries, str) else entries


def _is_ignored(character):
    """Goes by Unicode's names, and knows only the ignorable characters that have one."""
    name, category = unicodedata.name(character, ""), unicodedata.category(character)
    if category == "Mn" and name.startswith(("HEBREW", "ARABIC")):
        return name not in ("ARABIC MADDAH ABOVE", "ARABIC HAMZA ABOVE", "ARABIC HAMZA BELOW")
    is_blank = re.search("VARIATION SELECTOR|HANGUL.* FILLER|VOWEL INHERENT|^ARABIC TATWEEL$", name)
    return category == "Cf" or "\u0300" <= character <= "\u036f" or bool(is_blank)


@cache
def fold(text):
    kept = "".join(c for c in unicodedata.normalize("NFKD", text) if not _is_ignored(c))
    kept = kept.casefold().translate(str.maketrans("ı\u06a9\u06cc", "i\u0643\u064a"))
    return " ".join(unicodedata.normalize("NFC", kept).split())


def _is_whole(text, start, end, entry):
    def needs_room(character):
        return character != "_" and matches(character, r"\w") and not stands_alone(character)

    sides = [(text[:start][-1:], entry[0]), (text[end:][:1], entry[-1])]
    return not any(needs_room(outside) and needs_room(own) for outside, own in sides)


def _whole_finds(pattern, text, entry):
    """The start and end of each stretch of whole words that fits the pattern."""
    fits = re.compile(pattern)
    return [
        (start, end)
        for start in range(len(text))
        if fits.match(text, start)
        for end in range(start + 1, len(text) + 1)
        if fits.fullmatch(text, start, end) and _is_whole(text, start, end, entry)
    ]


def has_word(text, entries):
    text, *words = (fold(each).replace("’", "'") for each in (text, *_each(entries)))
    return any(_whole_finds(re.escape(word), text, word) for word in words)


@cache
def _is_disguised(text, entry):
    """Tries each way to space the letters. Knows only the look-alikes and marks of the samples."""
    letters = [f"[{re.escape(c + LOOKALIKES.get(c, ''))}]" for c in entry]
    mark, markup = f"[{re.escape(SEPARATORS)}]", r"(?:\*|\|\||~~)*"
    if not re.search(".*".join(letters), text):
        return False
    finds = _whole_finds(markup.join(f"{c}({markup}{c})*" for c in letters), text, entry)
    for joints in product((mark, ""), repeat=len(entry) - 1):
        if joints.count(mark) > joints.count(""):
            spaced = zip(letters, (*joints, ""), strict=True)
            pattern = "".join(f"{c}({mark}?{c})*{joint}" for c, joint in spaced)
            finds += [
                (start, end)
                for start, end in _whole_finds(pattern, text, entry)
                if not re.search(rf"(^|{mark})[\w@$]{mark}$", text[:start])
                and not re.match(rf"{mark}[\w@$]({mark}|$)", text[end:])
            ]
    return any(not re.sub(f"{mark}|~", "", text[start:end]).isdigit() for start, end in finds)


def has_lookalike(text, entries):
    disguised = (_is_disguised(fold(text), fold(entry)) for entry in _each(entries))
    return has_word(text, entries) or any(disguised)


def similarity(a, b):
    a, b = fold(a), fold(b)

    @cache
    def distance(i, j):
        if not (i and j):
            return i + j
        changed = distance(i - 1, j - 1) + (a[i - 1] != b[j - 1])
        return min(changed, distance(i - 1, j) + 1, distance(i, j - 1) + 1)

    return 1 - Fraction(distance(len(a), len(b)), max(len(a), len(b), 1))


@cache
def domain(text):
    # A browser reads a backslash as a slash.
    url = text.replace("\\", "/")
    host = urlsplit(url if re.match(_SCHEME, url, re.I) else "//" + url.split("@")[-1]).hostname
    host = (host or "").removesuffix(".")
    return host.encode("idna").decode() if re.fullmatch(_HOST, host) else None


def in_domain(text, entries):
    host = domain(text)
    return bool(host) and any(f".{host}".endswith(f".{domain(each)}") for each in _each(entries))


def _words(text):
    """Knows only links that have space around them, and Markdown's escaped dot."""
    return [word.strip("(),.").replace("\\.", ".") for word in text.split()]


def _is_link(word):
    if re.match(rf"{_SCHEME}|www\.", word, re.I):
        return True
    # Of the samples' endings, only `example` is a top-level domain.
    return "@" not in word and word.split("/")[0].lower().endswith(".example")


def links_to(text, entries):
    passed_on = [each for word in _words(text) for each in word.split("=")[1:]]
    return any(in_domain(word, entries) for word in _words(text) + passed_on)


def links_outside(text, entries):
    return any(_is_link(word) and not in_domain(word, entries) for word in _words(text))


def in_network(text, entries):
    if departures.A_RANGE_OF_ONE_IS_AN_ADDRESS:
        text = text.removesuffix("/128" if ":" in text else "/32")
    try:
        address = ipaddress.ip_address(text)
    except ValueError:
        return False
    address = getattr(address, "ipv4_mapped", None) or address
    return any(address in ipaddress.ip_network(each) for each in _each(entries))
