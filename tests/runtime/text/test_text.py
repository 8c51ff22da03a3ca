"""Words, hosts and addresses. The expected values follow the docs and the WHATWG URL standard."""

# ruff: noqa: E501  (a table of disguised texts)

import random
import re
import unicodedata

import pytest

from playbook_runtime import Bundle
from playbook_runtime.expressions import folded
from playbook_runtime.expressions.builtins import builtin, function
from playbook_runtime.text.folding import normalize
from playbook_runtime.text.hosts import host_of, host_problem, path_of
from playbook_runtime.text.links import links_in
from projects import check_project, compile_project, rules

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
        ["not-bank.example/x", "https://bank.example@a.test", "https://bank.example.a.test"],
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
def test_a_character_that_draws_nothing_is_folded_away(blank):
    assert function("fold")(f"a ca{blank}sino") == "a casino"


@pytest.mark.parametrize("host", ["11번가.com", "www.楽天24.jp"])
def test_a_linked_host_may_mix_scripts(host):
    assert list(links_in(f"看https://{host}/x").hosts) == [host.encode("idna").decode()]


# For a function and an entry: the texts on which it holds, and some on which it does not.
AS_READ = {
    ("has_word", "قمار"): (["هذا قِمَار", "قمـــار", "ﻗﻤﺎﺭ"], ["القمار", "قمر"]),
    ("has_word", "سأل"): (["سَأَلَ"], ["سال"]),
    ("has_word", "کازینو"): (["يك كازينو", "کازينو"], ["كازينوها"]),
    ("has_word", "שלום"): (["שָׁלוֹם", "בית־שלום"], ["השלום"]),
    ("has_word", "कम"): (["कम है"], ["कमी", "काम"]),
    ("has_word", "❤️"): (["i❤u", "❤️❤️", "1❤︎"], ["♡"]),
    ("has_word", "don't"): (["don’t", "DON'T"], ["dont"]),
    ("has_lookalike", "don’t"): (["d0n't", "d0n’t"], ["dont"]),
    ("has_word", "#ad"): (["nice#ad", "#ad_1"], ["#ads"]),
    ("has_lookalike", "free money"): (
        ["ꜰʀᴇᴇ ᴍᴏɴᴇʏ", "ғʀᴇᴇ ᴍᴏɴᴇʏ", "🅵🆁🅴🅴 🅼🅾️🅽🅴🆈", "🅕🅡🅔🅔 🅜🅞🅝🅔🅨", "⒡⒭⒠⒠ ⒨⒪⒩⒠⒴", "ƒɍɇɇ møneɏ", "f҉r҉e҉e҉ money", "free **money**", "get_free_money", "f r e e money", "f.r.e.e.m.o.n.e.y"],
        ["free. Money", "c a r e f r e e money", "fr ee money", "free mo ney"],
    ),
    ("has_lookalike", "poker"): (
        ["po||ker", "po**ker**", "p~~ok~~er", "po`ker`", "__po__ker", "po_ker_", "_po_ker", "p o k er", "po.k.e.r", "🇵 🇴 🇰 🇪 🇷", "p0ker🅰"],
        ["po ker", "p o ker", "po_ker", "my_po_ker_x", "po|ker", "s p o k er", "po**kers"],
    ),
    ("has_lookalike", "ass"): (["🅰🆂🆂", "ⓐ$$"], ["🅲🅻🅰🆂🆂", "ⓒⓛⓐⓢⓢ", "🅲 🅻 🅰 🆂 🆂", "a**s", "4*5*5", "as s", "as sss"]),
    ("has_lookalike", "tits"): (["t i ts", "l't.i.t.s"], ["don't it's"]),
    ("has_lookalike", "bs"): (["🅱🆂"], ["🇧🇸"]),
    ("links_to", "prizes.com"): (
        ["at prizes.com today", "//prizes.com", "(PRIZES.COM).", "a.prizes.com", "prizes\\.com\\/x", "kim@prizes.com", "prizes.com.Thanks", "visit prizes.com.It is great", "prizes.com.2 left", "https://prizes.com-wow", "看prizes.com吧", "ｐｒｉｚｅｓ．ｃｏｍ", "pri\u200bzes.com", "https://a.test/?u=https%3A%2F%2Fprizes.com", "https://prizes.com或联系kim@a.test", "https://prizes.com\\.a.test", "[x](https://prizes.com)@kim"],
        ["bigprizes.com", "no-prizes.com", "prizes.community", "prizes.com.au", "Prizes.Com.Au", "prizes.com.it", "prizes.com.2.test", "prizes.com-x.test", "prizes.com@a.test", "https://prizes.com(@a.test", "https://prizes.com가.a.test", "https://a.test/prizes.com", "prizes. com"],
    ),
    ("links_to", "xn--i-7iq.example"): (["http://i❤.example/a", "at i❤️.example", "www.i❤.example"], ["hi❤.example"]),
    ("links_to", "例子.中国"): (["请访问例子.中国吧", "xn--fsqu00a.xn--fiqs8s"], ["例.中国"]),
    ("links_to", "zip"): (["get.zip", "http://a.zip"], ["zip it", "a .zip file", "a.zipper"]),
    ("links_outside", "bank.example"): (
        ["a.shop/x", "a.test:80/x", "//a.shop", "a.com", "A.Com.", "at a.ru.", "a.co.uk", "EVIL.RU", "prizes.shop", "a.to?ref=1", "a.com.Thanks", "socket.io", "https://bank.example/x*https://a.test", "i❤.ws/x", "11번가.com/x", "203.0.113.9/x", "bank.example@a.test/x", "bank.example가.a.test/x", "www.bank.example(@a.test", "https://bank.example,a.test/x", "https://bank.example.a.™", "https://bank.example가.xn--a.a.test", "[x](https://bank.example\\@a.test)", "https://bank.example" + "\u1100\u1161\u11a8" * 90 + ".a.test", "http://" + "0" * 2000 + "177.1"],
        ["Node.js/React", "yes.and/or", "notes.md", "setup.py", "ok.so", "thing.You", "J.Lo", "user.name", "thing.Best", "OK.SO", "thank.you", "bank.example.It is", "https://bank.example/2020*/https://a.test", "v1.2.3.4", "first.co+x@a.com", "https://bank\\.example/x", "🔥bank.example/x🔥", "https://bank.example...wow.", "https://bank.example。好的", '<a href="https://bank.example">@kim</a>', "[https://bank.example](https://bank.example)"],
    ),
    ("in_domain", "burner.example"): (
        ["a.example/x@burner.example", "a.example?@burner.example", "a.example#x@burner.example", "//a.example/@burner.example", "burner.example/@kim", "mailto:k@burner.example?cc=k@a.example"],
        ["burner.example/x@a.example", "https://a.example/x@burner.example", "http://\ud800.burner.example"],
    ),
}  # fmt: skip


@pytest.mark.parametrize(("name", "entry"), AS_READ)
def test_words_and_links_are_read_as_a_reader_sees_them(name, entry):
    hits, misses = AS_READ[name, entry]
    assert [text for text in hits + misses if function(name)(text, entry)] == hits


ONE_READING = {
    "a.example": ["k@a.example (Kim)", '"Kim" <k@a.example> (work)', "<https://a.example/x>", '"https://a.example/x"', "'k@a.example'", "<a.example>", "Shop.com <k@a.example>", '"j@b.example" <k@a.example>', "k@a.example; j@a.example", "first.co+x@A.example", "a.example/@kim.lee", "@kim@a.example", "https://a.example/u?e=k@b.example", "https://a.example/?to=https://b.example", "https://a.example/my file.zip", "mailto:k@a.example?cc=j@b.example", " a.example:80/x,y\n"],
    None: ["", "n/a", "no host here", "3.14", "use Node.js", "about:blank", "file:///tmp/x"],
}  # fmt: skip
UNCLEAR = ["b.example/u?e=k@a.example", "b.example/@a.team", "b.example#@a.example", "k@b.example, j@a.example", "k@b.example\nj@a.example", "K <k@b.example>, J <j@a.example>", "k@b.example, J <j@a.example>", "k@a.example (j@b.example)", "https://a.example/x https://b.example", "https://a.example,b.example", "a.example/x b.example/y", "see a.example", "k@a.example)", "k@a..example", "hxxp://a[.]example", "[x](https://a.example)"]  # fmt: skip


def test_a_host_is_read_or_else_said_to_be_unclear():
    for host, texts in ONE_READING.items():
        assert [text for text in texts if host_of(text) != host or host_problem(text)] == []
    assert [text for text in UNCLEAR if not host_problem(text)] == []


@pytest.mark.parametrize("form", ["NFC", "NFKD"])
def test_a_pile_of_marks_is_normalized_as_python_does(form):
    rng = random.Random(1)
    for _ in range(20):
        text = "".join(rng.choices("\u0301\u0316\u0f73\u1dc2\uff9e™e", [20] * 6 + [1], k=600))
        assert normalize(form, text) == unicodedata.normalize(form, text)


def test_a_backtest_leaves_every_text_with_a_link_to_a_run():
    parts = ["a", "a", "com", "www", "http", "1", "%2e", *"...::\ufeff\xa0 \n\\/-_"]
    rng = random.Random(1)
    texts = ["".join(rng.choices(parts, k=rng.randint(2, 6))) for _ in range(20_000)]
    for name, entry in [("links_to", "a.com"), ("links_outside", "z.test")]:
        hits = [text for text in texts if function(name)(text, entry)]
        assert hits and all(re.search(builtin(name).unsure_text, text) for text in hits)


@pytest.mark.parametrize("name", ["has_word", "has_lookalike", "links_to"])
def test_a_list_finds_what_its_entries_do(name):
    """The prover relies on it."""
    entries = ["a.com", "a.a.com", "com", "ass", "as s", "a-s", "sa"]
    parts = ["a", "s", "a.com", "http://", "4", "$", "字", "🅰", "\ud800", *" ..*_-@/\\"]
    rng, test, whole = random.Random(1), function(name), frozenset(entries)
    texts = ["".join(rng.choices(parts, k=rng.randint(1, 8))) for _ in range(2000)]
    found = [text for text in texts if test(text, whole)]
    assert found and found == [text for text in texts if any(test(text, x) for x in entries)]


@pytest.mark.parametrize(
    ("test", "text"),
    [
        ("contains '\u2764\ufe0f'", "I \u2764\ufe0f it"),
        ("contains '1\ufe0f\u20e3'", "1\ufe0f\u20e3"),
        ("contains '\u0645\u06cc\u200c\u0631\u0648'", "\u0645\u06cc\u200c\u0631\u0648"),
        ("== '\u06a9\u062a\u0627\u0628'", "\u06a9\u062a\u0627\u0628"),
        ("in ['\u06a9\u062a\u0627\u0628', 'x']", "\u0643\u062a\u0627\u0628"),
        ("matches '^\u06a9+\u062a'", "\u06a9\u062a\u0627\u0628"),
    ],
)
def test_a_text_that_fold_changes_unseen_still_matches(tmp_path, monkeypatch, test, text):
    patch, rows = rules(f"fold(reports.reason) {test}"), {"reports": [{"reason": text}]}
    assert check_project(tmp_path, patch) == []
    assert compile_project(tmp_path, patch).first_match(rows) == "r0"
    with monkeypatch.context() as earlier:  # an earlier release stored the text as it was typed
        earlier.setattr(folded, "respelt", lambda text, is_pattern: text)
        stored = compile_project(tmp_path, patch)
    assert stored.first_match(rows) is None
    assert Bundle.from_bytes(stored.to_bytes()).first_match(rows) == "r0"


@pytest.mark.parametrize(
    "test",
    [
        "matches 'casino|\u0640\u0640\u0640'",
        "matches '(casino|\ufe0f)'",
        "matches '.\u0301'",
        "contains ['casino', 'a\u200b']",
        "contains 'l\u0640l'",
        "contains '\u0647\u0640'",
    ],
)
def test_an_unseen_character_that_is_looked_for_is_not_dropped(tmp_path, test):
    patch = rules(f"fold(reports.reason) {test}")
    (found,) = check_project(tmp_path, patch)
    assert found.code == "letter-case" and "as it came" in found.help
    rows = {"reports": [{"reason": "hello all \u0647"}]}
    assert compile_project(tmp_path, patch).first_match(rows) is None


@pytest.mark.parametrize("padding", ["\N{SOFT HYPHEN}", "%C2%AD"])
def test_a_padded_host_hides_no_path(padding):
    assert path_of(f"https://a{padding * 5000}.example/login") == "/login"
