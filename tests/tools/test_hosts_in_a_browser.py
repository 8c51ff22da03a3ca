"""Hosts and invisible characters, against Chromium. It only parses these URLs, and visits none.

Chromium has a URL parser of its own. Node's would prove little, because it is Ada, as ours is.
"""

import random
import string
import sys

import pytest

from playbook_runtime.expressions.builtins import function
from playbook_runtime.text.folding import without_invisibles

pytestmark = [pytest.mark.long, pytest.mark.slow]

SIGNS = [
    *string.punctuation,
    *"가字é☃❤™∕／＠：？＃。，…（）ⓐ\u200b\u00ad\ufe0f",
    "%40",
    "%2e",
    "%2F",
]
SCHEMES = ["https://", "http://", "HTTP://", "https:", "https:/", "https:\\\\", "ftp://", "wss:///"]
HOSTS = [
    "evil.example", "EVIL.Example.", "a.b.evil.com", "bücher.example", "faß.de", "ｅｖｉｌ．ｃｏｍ",
    "evil。com", "ev%69l.com", "ev\u00adil.com", "i❤.ws", "😀.example", "11번가.com", "пример.рф",
    "例子.中国", "xn--bcher-kva.example", "a_b.example", "ⓔvil.com", "مثال.example", "203.0.113.9",
    "0xcb.0.0161.9", "3405803785", "203.113", "[2001:DB8:0::1]", "[::ffff:203.0.113.9]",
]  # fmt: skip
ENDS = ["", "/", ":8443/a", "?a@bank.example", "#@bank.example", "\\@bank.example", "/bank.example"]
READ_HOSTS = "urls => urls.map(url => URL.parse(url)?.hostname.replace(/\\.$/, ''))"
LIST_INVISIBLES = """() => Array.from({length: 0x110000}, (_, code) => code).filter(
    code => /[\\p{Default_Ignorable_Code_Point}\\p{Cf}]/u.test(String.fromCodePoint(code)))"""


@pytest.fixture(scope="module")
def evaluate(browser):
    return browser.new_context(offline=True).new_page().evaluate


@pytest.fixture(scope="module")
def hosts(evaluate):
    """The browser's host for each of many URLs, most of which pretend to lead to bank.example."""
    rng = random.Random(1)

    def url():
        signs = "".join(rng.choices(SIGNS, k=rng.randint(1, 2))) + rng.choice(["", "login"])
        decoy = rng.choice(["", f"bank.example{signs}@", f"bank.example{signs}.", f"{signs}."])
        return rng.choice(SCHEMES) + decoy + rng.choice(HOSTS) + rng.choice(ENDS)

    urls = [url() for _ in range(6000)]
    found = zip(urls, evaluate(READ_HOSTS, urls), strict=True)
    # No server has a name with an empty label. Chromium alone escapes a space or a `*` in one.
    found = {url: host for url, host in found if host and all(host.split(".")) and "%" not in host}
    assert len(found) > 3000
    return found


def test_domain_gives_the_browsers_host(hosts):
    domain = function("domain")
    assert [(url, host, domain(url)) for url, host in hosts.items() if domain(url) != host] == []


def test_a_link_in_a_sentence_leads_where_the_browser_goes(hosts):
    links_to, links_outside = function("links_to"), function("links_outside")
    real = dict(zip(HOSTS, map(function("domain"), (f"http://{x}" for x in HOSTS)), strict=True))
    wrong, tried = [], 0
    for url, host in hosts.items():
        for meant in {each for each in real.values() if f".{host}".endswith(f".{each}")}:
            for text in (url, f"see {url} now", f"(at {url}).", f"看{url}"):
                tried += 1
                if not (links_to(text, meant) and links_outside(text, "bank.example")):
                    wrong.append((text, host))
    assert wrong == [] and tried > 10_000


def test_a_plain_link_leads_nowhere_else(hosts):
    links_outside = function("links_outside")
    plain = {url: host for url, host in hosts.items() if url.count("bank.example") == 0}
    plain = {url: host for url, host in plain.items() if host.replace(".", "").isalnum()}
    assert len(plain) > 200
    assert [url for url, host in plain.items() if links_outside(f"at {url}, ok", host)] == []


def test_the_invisible_characters_are_those_that_unicode_names(evaluate):
    dropped = [code for code in range(sys.maxunicode + 1) if not without_invisibles(chr(code))]
    assert dropped == evaluate(LIST_INVISIBLES)
