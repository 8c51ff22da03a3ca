"""Finds the links in free text, and the places where it names a listed host.

Nothing marks where a link ends. A sign or a change of script may start the rest of the sentence,
or be part of the address, as in `https://bank.example(@evil.example`. The longest reading that
leads somewhere wins, because that is where a browser would go.
"""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from playbook_runtime.patterns.kinds import KIND_OF
from playbook_runtime.text.folding import joins, normalize, without_invisibles
from playbook_runtime.text.hosts import LONGEST_NAME, has_real_ending, standard_host

# The patterns read a text's shape, in which one character stands for each kind beyond ASCII:
# `é` for a letter, `字` for a letter of a script that puts no space around a link, `、` for what
# ends a clause, `÷` for a wide slash, `★` for a symbol, and `¡` for any other sign.
_LABEL = r"(?:[a-z0-9_é-]++|字++)"
_LAST_LABEL = r"[a-z0-9é]++(?:-++[a-z0-9é]++)*+|字++"
_PLAIN_NAME = re.compile(rf"(?i)\[[0-9a-f:.]+\]|{_LABEL}(?:\.[a-z0-9_é-]++)*+")
_ENDING = re.compile(rf"(?i)\.(?:{_LAST_LABEL})")
_START = r"""(?: (?<![a-z])(?:https?|ftp|wss?):[/\\]*+ | (?:https?|ftp):[/\\]++ | (?<=[a-z0-9])://
    | (?<![a-z0-9é@])(?<![a-z0-9é][.-]) (?=www\.[a-z0-9é字★%_-]) )"""
# With no scheme, a sign or another script ends a name, unless it is the last before a dot.
_BARE = rf"""(?: (?<![a-z0-9é_-])(?!字) | (?<!字)(?=字) ) (?<![a-z0-9é字★_-]\.) [_-]*+
    (?P<bare> (?: (?:{_LABEL}★?|★) \. )+ (?:{_LAST_LABEL}) )
    (?P<slash> (?=(?::[0-9]+)?(?:[/÷]|\?[a-z0-9_]++=)) )?"""
_LINK = re.compile(
    rf"""(?ix) (?<=\]\() {_START} (?P<in_markdown> [^\s/\\?\#()]*+ ) (?=\))
    | (?<==") {_START} (?P<in_html> [^\s/\\?\#"]*+ ) (?=")
    | {_START} (?P<authority> (?: (?!(?:https?|ftp):[/\\]) [^\s/\\?\#] )*+ )
    | {_BARE}"""
)
_BARE_NAME = re.compile(f"(?ix){_BARE}")
_PATH = re.compile(
    r"""(?ix) \.?(?::[0-9]*)? [/÷\\?\#]
    (?: (?![,;|!.](?:https?:|www\.)|[*~_`^$-]https?://) [^\s<>"'()\[\]{}字、★¡] )*+"""
)
_NEW_CLAUSE = re.compile(r"(?i)[,;)\]>、字][(\[<]?[a-z0-9]")
_PASSED_ON = re.compile(r"(?:(?<=[=,;|])|(?<=//))[^/?&#=,;|]+")  # as by a link that redirects
_MAY_NAME_A_HOST = re.compile(r"[.:．：。｡﹒․][^ .\ufeff]|[.:]\ufeff+[^ ]")
_REST_OF_A_USER = re.compile(r"[\w.+-]{0,64}+@")
_MORE_OF_A_NAME = re.compile(r"(?:[.-]-*+[^\W_]++)*+")

# With no scheme and no path, `thing.you`, `notes.md` and `user.name` are likelier a slip, a file
# and a field than links. So are `thing.Best` and `J.Lo`, but `Prizes.Com` is not.
_ALSO_WORDS = re.compile(
    "a[mst]|b[ey]|do|i[dmnst]|m[ey]|no|so|to|us|you|how|now|here|new|next|one"
    "|ai|cc|m[dkl]|p[lmsy]|rs|sh|tf|zip|mov|java|map|name|email|date|data"
)
_NEVER_WORDS = ("com", "net", "org", "edu", "gov", "info", "biz", "xyz", "example")


class Links(NamedTuple):
    """What a text has in it."""

    hosts: tuple[str, ...]  # of its links
    prose: str  # the rest, in small letters; it may name a host with nothing to show that it is one


@lru_cache(maxsize=16)  # many rules read the same few texts
def links_in(text: str) -> Links:
    """Return the links of a text."""
    if not _MAY_NAME_A_HOST.search(text):
        return Links((), "")  # as for most texts, which saves the search
    text = _as_seen(text)
    # Markdown hides a backslash before a sign. Any other reader takes it for the start of a path.
    shown = re.sub(r"\\([!-/:-@]|_)" if "](" in text else r"\\([-./:_])", r"\1", text)
    links = _read(shown)
    if shown == text:
        return links
    return Links((*links.hosts, *filter(has_real_ending, _read(text).hosts)), links.prose)


def spellings_of(host: str) -> set[str]:
    """Return the ways in which prose may name a host."""
    found = {host}
    with suppress(UnicodeError):  # bad punycode has no other spelling
        found.add(re.sub(r"(?<![^.])xn--([^.]+)", lambda x: x[1].encode().decode("punycode"), host))
    # A whole top-level domain, such as `zip`, is named only after a dot.
    return found if "." in host else {f".{each}" for each in found}


def is_named(prose: str, first: int, last: int) -> bool:
    """Say whether the part between these indexes is a whole name, or the last labels of one."""
    return _starts_a_name(prose, first) and _ends_a_name(prose, last)


def _starts_a_name(text: str, first: int) -> bool:
    before = text[max(first - LONGEST_NAME, 0) : first]
    if text[first] == ".":
        return before[-1:].isalnum()
    return not joins(before.rstrip("-")[-1:], text[first])


def _ends_a_name(text: str, last: int) -> bool:
    after = text[last + 1 : last + 1 + LONGEST_NAME]
    if joins(text[last], after[:1]) or after[:1] == "@":
        return False
    more = _MORE_OF_A_NAME.match(after)
    endings = more[0].split(".")[1:] if more else []
    if text[last].isdigit() and any(map(str.isdigit, endings)):
        return False  # a part of a longer run of numbers
    return not any(has_real_ending(standard_host(f"a.{x}")) for x in endings)


def _read(text: str) -> Links:
    shape = _shape(text)
    hosts: list[str | None] = []
    prose: list[str] = []
    at = kept_from = 0
    while link := _LINK.search(shape, at):
        at = link.end()
        if link["bare"]:
            if not (host := _bare_host(text, link)):
                continue
            hosts.append(host)
            prose.append(text[kept_from:at])
        else:
            authority = text[link.start(link.lastgroup or 0) : at]
            host, rest = _host_and_rest(authority.rpartition("@")[2])
            # The name in `https://a.example,b.example/x` has the slash that comes after it.
            rest += text[at : at + 1]
            hosts += [host, *(_bare_host(rest, x) for x in _BARE_NAME.finditer(_shape(rest)))]
            is_all_address = has_real_ending(host) and not _NEW_CLAUSE.search(_shape(authority))
            prose += [text[kept_from : link.start()], rest if is_all_address else authority]
        if path := _PATH.match(shape, at):
            prose += _PASSED_ON.findall(unquote(text[at : path.end()]))
            at = path.end()
        kept_from = at
    prose.append(text[kept_from:])
    return Links(tuple(filter(None, hosts)), normalize("NFC", " ".join(prose).lower()))


def _host_and_rest(address: str) -> tuple[str | None, str]:
    """Split what follows a scheme and any user into the host, and the text that runs on from it."""
    address = re.sub("[。｡]", ".", _as_seen(unquote(address)))
    shape = _shape(address)
    plain = _PLAIN_NAME.match(shape)
    size = len(plain[0].rstrip("_-.")) if plain else 0
    longest = re.split(r"[:<>\[\]^|]|\.\.", shape[:LONGEST_NAME], maxsplit=1)[0]
    ends = {len(longest.rstrip("!\"'),.;_*~`")), *(x.end() for x in _ENDING.finditer(longest))}
    for end in sorted((end for end in ends if end > size), reverse=True):
        # Anyone can give their domain an odd name below it, but nobody can register one.
        domain = ".".join(address[:end].split(".")[-2:])
        if not re.search(r"[!-,;=`{}~]", domain) and has_real_ending(host := standard_host(domain)):
            return standard_host(address[:end]) or host, address[end:]
    return standard_host(address[:size] or address[: len(longest)]), address[size:]


def _bare_host(text: str, found: re.Match[str]) -> str | None:
    """Return the host of a name with no scheme, if it is written as a link is."""
    start, end = found.span("bare")
    name, before = text[start:end], text[max(start - 2, 0) : start]
    rest, _, ending = name.rpartition(".")
    if name[:4].lower() == "www.":
        return standard_host(name)
    if found["slash"] is None and before != "//":
        if before[-1:] == "@" or _REST_OF_A_USER.match(text, end):
            return None
        # The next sentence may follow with no space, as in `prizes.com.It is great`.
        is_run_on = (ending.istitle() or ending.isdigit()) and rest.rpartition(".")[2].islower()
        return _host_alone(name) or (_host_alone(rest) if is_run_on else None)
    if ending.isdigit():
        return name if found["slash"] is not None and standard_host(name) == name else None
    host = standard_host(name)
    return host if has_real_ending(host) else None


def _host_alone(name: str) -> str | None:
    """Return the host of a name that has only its ending to show that it is one."""
    ending = name.rpartition(".")[2]
    is_word = ending.istitle() or ending.isdigit() or _ALSO_WORDS.fullmatch(ending.lower())
    if is_word and ending.lower() not in _NEVER_WORDS:
        return None
    host = standard_host(name)
    return host if has_real_ending(host) else None


def _as_seen(text: str) -> str:
    """Drop what draws nothing, and make plain the styled letters and dots that browsers do."""
    if (text := text.replace("\ufeff", "")).isascii():
        return text
    text = without_invisibles(text).replace("：／／", "://")
    text = text.translate({ord(c): _plain(c) for c in set(text) if not c.isascii()})
    return re.sub("[。｡](?=[a-zA-Z0-9])(?!https?:)", ".", text)


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)
    return plain if re.fullmatch("[A-Za-z0-9._-]", plain) else character


def _shape(text: str) -> str:
    if text.isascii():
        return text
    return text.translate({ord(c): _kind(c) for c in set(text) if not c.isascii()})


@lru_cache(maxsize=8192)
def _kind(character: str) -> str:
    if character in "，、；。｡！？":
        return "、"
    if character == "／":
        return "÷"
    sign = "★" if unicodedata.category(character)[0] == "S" else "¡"
    return {"w": "é", "d": "é", "W": "字", "D": "字", " ": " "}.get(KIND_OF[ord(character)], sign)
