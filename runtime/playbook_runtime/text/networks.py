"""Ranges of IPv4 and IPv6 addresses, on one number line, where IPv4 comes after all of IPv6."""

import re
from bisect import bisect_right
from collections.abc import Collection
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_interface, ip_network

_IPV4_START = 2**128
# As proxies and URLs write an address: IPv4 with a port, or IPv6 in brackets.
_WITH_PORT = re.compile(r"([0-9.]+):[0-9]{1,5}|\[([^]]+)\](?::[0-9]{1,5})?")


class Ranges:
    """The ranges of one list. An entry that is no range holds nothing."""

    def __init__(self, entries: Collection[str]) -> None:
        spans = sorted((s[0], -s[1], each) for each in entries if (s := span_of(each)))
        self._firsts: list[int] = []
        self._rest: list[tuple[int, str]] = []
        for first, last, entry in spans:
            # Two ranges are apart, or else one is inside the other, and the wider comes first.
            if not self._rest or first > self._rest[-1][0]:
                self._firsts.append(first)
                self._rest.append((-last, entry))

    def find(self, text: str) -> str | None:
        """Return the entry that holds an address, if it is one."""
        if (number := address_of(text)) is None:
            return None
        at = bisect_right(self._firsts, number) - 1
        return self._rest[at][1] if at >= 0 and number <= self._rest[at][0] else None


def range_problem(entry: str) -> str | None:
    """Say why an author's entry is not a range or an address in its plain form."""
    if _is_plain(entry):
        return None
    if _is_plain(first := re.split(r"[\s;,#]", entry.strip())[0]):
        return f"has more than a range; keep only `{first}`, and put a comment on its own line"
    try:
        return f"does not start its range; write `{ip_network(entry.strip(), strict=False)}`"
    except ValueError:
        return "is not an address or a range; write it like `203.0.113.0/24` or `2001:db8::/32`"


@lru_cache(maxsize=4096)
def address_of(text: str) -> int | None:
    """Return the number of one address, which may have a port or its network's length."""
    text = _without_port(text)
    try:
        if "/" not in text:
            return _number(ip_address(text))
        given = ip_interface(text)
    except ValueError:
        return None
    is_a_range = given.network.num_addresses > 1 and given.ip == given.network.network_address
    return None if is_a_range else _number(given.ip)


@lru_cache(maxsize=16_384)
def span_of(entry: str) -> tuple[int, int] | None:
    """Return the first and last number of a range. `10.1.2.3/24` is the range that holds it."""
    try:
        network = ip_network(_without_port(entry), strict=False)
    except ValueError:
        return None
    first = _number(network.network_address)
    return first, first + network.num_addresses - 1


def _is_plain(entry: str) -> bool:
    try:
        ip_network(entry.strip())
    except ValueError:
        return False
    return True


def _without_port(text: str) -> str:
    text = text.strip()
    found = _WITH_PORT.fullmatch(text) if ":" in text or "[" in text else None
    return found[1] or found[2] if found else text


def _number(address: IPv4Address | IPv6Address) -> int:
    four = address if isinstance(address, IPv4Address) else address.ipv4_mapped
    return int(address) if four is None else _IPV4_START + int(four)
