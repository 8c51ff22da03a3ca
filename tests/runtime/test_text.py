"""Words, hosts and addresses. The expected values follow the docs and the WHATWG URL standard."""

# ruff: noqa: E501  (a table of disguised texts)

import pytest

from playbook_runtime.text.hosts import linked_hosts
from playbook_runtime.text.lookalikes import Disguises
from projects import compile_project, rules

WORDS = "['ass', 'casino', 'gift card', 'c++', '赌场', 'scam', 'kill']"
SITE = "['bank.example']"
RANGES = "['203.0.113.0/24', '203.0.113.128/25', '2001:db8::/32', '198.51.100.7']"
CASES = {
    f"has_word(logins.ip, {WORDS})": (
        ["CASINO!", "ca\u200bsino", "ｃａｓｉｎｏ", "a gift\n card", "in c++.", "去赌场玩", "来casino玩", "cásino", "casino_1", "_casino_", "c++17"],
        ["classic", "casinos", "giftcard", "abc++", "c4sino", "жcasino", "", None],
    ),
    f"has_lookalike(logins.ip, {WORDS})": (
        ["casino", "c4$1n0", "саsinо", "caaasino", "c.a.s.i.n.o", "s c a m", "@ss", "g1ft c4rd", "kiII", "s c a m 1 week"],
        ["as", "455", "paid 45$", "c l a s s i c", "cl4ssic", "c.1.a.s.s.1.c", "c 1 a s s", "ca sino", "s camera", "it's cam", None],
    ),
    f"in_domain(logins.ip, {SITE})": (
        ["BANK.example.", "https://a.bank.example:8443/x", "Kim <k@bank.example>", "http://bank。example", "http://b%61nk.example"],
        ["notbank.example", "bank.example.evil.test", "https://bank.example@evil.test/", "https://evil.test\\@bank.example", "evil.test/bank.example", "bаnk.example"],
    ),
    f"links_outside(logins.ip, {SITE})": (
        ["bank.example/a evil.test/b", "[bank.example](https://evil.test)", "www.evil.test", "https://bank.example/a,https://evil.test", "http://2130706433", "News:https://evil.test", "seehttps://evil.test"],
        ["(https://bank.example).", "and/or 3.5/5", "Views:100", "News:https://bank.example/x", "_www.bank.example_", "k@evil.test", "https://bank.example/?to=evil.test/x", None],
    ),
    f"links_to(logins.ip, {SITE})": (
        ["Good news:https://bank.example", "-www.bank.example", "__bank.example/x__", "https://a.test/a、https://bank.example", "https://a.test/a。https://bank.example", "https://bank.example™", "https://bank.example🔥now", "(https://bank.example)(bob@a.test)", "https://ⓑank．example", "看https://bank。example吧"],
        ["bank.example", "not-bank.example/x", "https://bank.example@a.test", "https://bank.example.a.test"],
    ),
    "links_outside(logins.ip, [input.account_id])": (["https://a.test"], ["https://bank.example"]),
    f"in_network(logins.ip, {RANGES})": (
        ["203.0.113.0", "203.0.113.255", "::ffff:203.0.113.9", "2001:DB8:0::1", "198.51.100.7/32"],
        ["203.0.114.0", "203.0.112.255", "2001:db9::", "::cb00:7109", "198.51.100.70", "x", None],
    ),
}  # fmt: skip


@pytest.mark.parametrize("condition", CASES)
def test_hits_and_misses(tmp_path, condition):
    bundle, (hits, misses) = compile_project(tmp_path, rules(condition)), CASES[condition]
    inputs = {"account_id": "bank.example"}
    matched = [x for x in hits + misses if bundle.first_match({"logins": [{"ip": x}]}, inputs)]
    assert matched == hits


@pytest.mark.parametrize("blank", "\ufe0f\ufe00\U000e0100\u180b\u17b4\u3164\u115f")
def test_a_character_that_draws_nothing_is_a_disguise(blank):
    assert Disguises(["casino"]).find(f"a ca{blank}sino") == "casino"


@pytest.mark.parametrize("host", ["11번가.com", "www.楽天24.jp"])
def test_a_linked_host_may_mix_scripts(host):
    assert list(linked_hosts(f"看https://{host}/x")) == [host.encode("idna").decode()]
