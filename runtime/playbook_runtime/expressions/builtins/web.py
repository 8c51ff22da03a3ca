"""Domains, links and networks."""

import re
from collections.abc import Collection
from typing import Any

from playbook_runtime.expressions.builtins.prepared import Entries, automaton, prepared
from playbook_runtime.expressions.builtins.record import (
    BY_A_RUN,
    REGISTERED,
    TEXT,
    Builtin,
    Signature,
    is_not,
    usually,
)
from playbook_runtime.text.hosts import host_of, host_problem, is_plain_host, path_of, standard_host
from playbook_runtime.text.links import is_named, links_in, spellings_of

_MOST_LABELS = 128  # that a name in DNS can have
_MAY_HOLD_A_LINK = (
    "[^\t-\r -~\xa0\ufeff]|\ufeff[!-~]|[.][0-9A-Za-z%_-]|[pPsS]:[!-~]|[:.][/\\\\]|[\\\\]:"
)


def _as_domain(entry: str) -> str | None:
    host = standard_host(re.sub(r"^\*?\.", "", entry.strip()))
    return host if host and is_plain_host(host) else None


def _bad_domain(entry: str) -> str | None:
    if _as_domain(entry) and "*" not in entry:
        return None
    hosts = filter(None, map(host_of, reversed(entry.replace("*.", "").split())))
    meant = next(hosts, "example.com")  # the last, as in a line of a hosts file
    return f"is not a domain; write it like `{meant}`, which covers all that is under it"


def _bad_range(entry: str) -> str | None:
    from playbook_runtime.text.networks import range_problem

    return range_problem(entry)


def _no_domain(entry: str) -> str | None:
    return None if _as_domain(entry) else is_not("a domain", entry)


def _no_address(text: str) -> str | None:
    from playbook_runtime.text.networks import address_of

    return is_not("an IP address", text) if address_of(text) is None else None


def _no_range(entry: str) -> str | None:
    from playbook_runtime.text.networks import span_of

    return None if span_of(entry) else is_not("an IP address or a range", entry)


@prepared
def _ranges(entries: Collection[str]) -> Any:
    from playbook_runtime.text.networks import Ranges

    return Ranges(entries)


_domains = prepared(lambda entries: {_as_domain(each): each for each in sorted(entries)})
_DOMAINS = TEXT._replace(takes_list=True, problem=_bad_domain, unreadable=_no_domain)
_HOST = TEXT._replace(unreadable=host_problem)
_ADDRESS = TEXT._replace(unreadable=_no_address)
_RANGES = TEXT._replace(takes_list=True, problem=_bad_range, unreadable=_no_range)


def _above(host: str | None, entries: Entries) -> str | None:
    """Return the entry that a host is, or is under."""
    domains, labels = _domains(entries), host.rsplit(".", _MOST_LABELS) if host else []
    names = (".".join(labels[at:]) for at in range(len(labels)))
    return next((domains[name] for name in names if name in domains), None)


@prepared
def _names(entries: Collection[str]) -> Any:
    hosts = [(host, each) for each in sorted(entries) if (host := _as_domain(each))]
    return automaton([(x, (len(x), each)) for host, each in hosts for x in spellings_of(host)])


def _linked(text: str, entries: Entries) -> str | None:
    hosts, prose = links_in(text)
    for host in hosts:
        if entry := _above(host, entries):
            return entry
    for last, (size, entry) in _names(entries)(prose):
        if is_named(prose, last + 1 - size, last):
            return str(entry)
    return None


def _outside(text: str, entries: Entries) -> str | None:
    return next((host for host in links_in(text).hosts if not _above(host, entries)), None)


BUILTINS = (
    Builtin(
        op="domain",
        usage="domain(text)",
        doc="The host of a URL, an email address or a bare host name; null if there is none.",
        signature=Signature((_HOST,), "string"),
        apply=host_of,
        nulls="gives null",
        sql=usually(BY_A_RUN, sqlite=REGISTERED),
        examples=(
            ("domain('https://a.example@B.example.:80/')", "'b.example'"),
            ("domain('a')", "null"),
        ),
    ),
    Builtin(
        op="url_path",
        usage="url_path(text)",
        doc="The path of a URL, as a browser reads it; null if it is no URL.",
        signature=Signature((TEXT,), "string"),
        apply=path_of,
        nulls="gives null",
        sql=usually(BY_A_RUN, sqlite=REGISTERED),
        examples=(
            ("url_path('https://a.example/x/../log in?to=1#top')", "'/log%20in'"),
            ("url_path('https://a.example')", "'/'"),
            ("url_path('a.example/x')", "null"),
        ),
    ),
    Builtin(
        op="in_domain",
        usage="in_domain(text, domains)",
        doc="Whether that host is an entry, or is under one.",
        signature=Signature((_HOST, _DOMAINS), "boolean"),
        apply=lambda text, entries: _above(host_of(text), entries) is not None,
        nulls="is false",
        sql=BY_A_RUN,
        examples=(
            ("in_domain('kim@mail.a.example', ['a.example'])", "true"),
            ("in_domain('kim@aa.example', 'a.example')", "false"),
        ),
        entry=lambda text, entries: _above(host_of(text), entries),
    ),
    Builtin(
        op="links_to",
        usage="links_to(text, domains)",
        doc="Whether free text links to, or names, a host in those domains.",
        signature=Signature((TEXT, _DOMAINS), "boolean"),
        apply=lambda text, entries: _linked(text, entries) is not None,
        nulls="is false",
        sql="FALSE",
        examples=(
            ("links_to('see www.a.example!', ['a.example'])", "true"),
            ("links_to('at a.example', ['a.example'])", "true"),
            ("links_to('aa.example', ['a.example'])", "false"),
        ),
        unsure_text=_MAY_HOLD_A_LINK,
        entry=_linked,
    ),
    Builtin(
        op="links_outside",
        usage="links_outside(text, domains)",
        doc="Whether some link in free text is not in those domains.",
        signature=Signature((TEXT, _DOMAINS._replace(avoids_list=True)), "boolean"),
        apply=lambda text, entries: _outside(text, entries) is not None,
        nulls="is false",
        sql="FALSE",
        examples=(
            ("links_outside('a.example/x b.example/y', ['a.example'])", "true"),
            ("links_outside('no link', ['a.example'])", "false"),
        ),
        unsure_text=_MAY_HOLD_A_LINK,
        entry=_outside,
    ),
    Builtin(
        op="in_network",
        usage="in_network(address, ranges)",
        doc="Whether an IPv4 or IPv6 address is in one of the ranges.",
        signature=Signature((_ADDRESS, _RANGES), "boolean"),
        apply=lambda text, entries: _ranges(entries).find(text) is not None,
        nulls="is false",
        sql=BY_A_RUN,
        examples=(
            ("in_network('::ffff:10.1.2.3', ['10.0.0.0/8', '2001:db8::/32'])", "true"),
            ("in_network('11.0.0.0', '10.0.0.0/8')", "false"),
        ),
        entry=lambda text, entries: _ranges(entries).find(text),
    ),
)
