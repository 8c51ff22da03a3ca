"""Values for the text functions. Look-alikes and links keep to what the docs make clear."""

import random
from itertools import product

WORDS = [
    "spam", "SPAM", "café", "cafe", "free cash", "Free  Cash", "strasse", "спам", "买", "パ", "#ad",
    "c++", "a.b", "isim", "σας", "한", "🙂", "قمار", "کازینو", "שלום",
    "it's", "it’s",
]  # fmt: skip
_IN_PROSE = [
    *WORDS, "Ｓｐａｍ", "sp\u200bam", "sp\u00adam", "𝐬𝐩𝐚𝐦", "spàm", "cafe\u0301", "CAFÉ", "Straße",
    "free\u00a0\n cash", "free \u200b cash", "freecash", "İSIM", "ısım", "ΣΑΣ", "スパム", "ﾊﾟ", "ハ",
    "하", "axb", "spa", "sapm", "ﬁve", "कि", "\u200b", "sp\ufe0fam", "sp\u3164am",
    "قِمَـار", "كازينو", "שָׁלוֹם",
]  # fmt: skip
_EDGES = [
    "",
    "",
    "",
    "",
    " ",
    "x",
    "_",
    "1",
    "é",
    "!",
    "-",
    "吧",
    "ส",
    "\u200d",
    "🙂",
    " spam",
    "\t",
]

PLAIN_WORDS = ["casino", "ass", "as", "classic", "scam", "pills", "toast"]
LOOKALIKES = {
    "a": "4@аᴀ", "c": "сᴄ", "e": "3е", "i": "1і", "l": "1ł", "o": "0оοø", "p": "р", "s": "5$ѕ",
    "t": "7ŧ",
}  # fmt: skip
SEPARATORS = " .-*"

DOMAINS = [
    "bank.example", "Bank.Example", "pay.bank.example", "evil.example", "bücher.example",
    "xn--bcher-kva.example", "ank.example",
]  # fmt: skip
_HOSTS = [
    *DOMAINS, "notbank.example", "bank.example.evil.example", "a.b.bank.example", "BÜCHER.example",
]  # fmt: skip
_URLS = [
    "https://{}", "HTTP://{}/a?b=evil.example", "https://{}:8443/", "https://{}./x",
    "https://bank.example@{}/", "https://me:pw@{}", "https://{}#@evil.example",
    "https://{}\\@evil.example", "ftp://{}/", "www.{}", "{}/path", "{}",
    "https://bank.example(@{}",
]  # fmt: skip
_NO_LINKS = ["me@{}", "first.last@{}"]

RANGES = [
    "10.0.0.0/8", "10.1.0.0/16", "10.1.2.3", "192.0.2.0/25", "192.0.2.128/25", "0.0.0.0/0",
    "2001:db8::/32", "2001:db8::1", "::/0", "::1",
]  # fmt: skip
ADDRESSES = [
    "10.0.0.0", "10.1.2.3", "10.255.255.255", "11.0.0.0", "9.255.255.255", "192.0.2.127",
    "192.0.2.128", "0.0.0.1", "::ffff:10.1.2.3", "::FFFF:c000:0280", "2001:db8::1",
    "2001:DB8:0:0:0:0:0:1", "2001:db9::", "::1", "::10.1.2.3", "10.1.2", "10.1.2.256",
    "10.1.2.3/32", "10.0.0.0/8", "unknown", "",
]  # fmt: skip
ZONES = ["UTC", "America/New_York", "Asia/Kathmandu", "Pacific/Kiritimati", "Australia/Lord_Howe"]

_pick = random.Random(0).choice


def _disguised(word):
    letters = [_pick([c, c, c.replace("i", "í"), _pick(LOOKALIKES.get(c, c))]) for c in word]
    at = _pick(range(len(word)))
    match _pick(["same", "same", "repeat", "drop", "spread", "spread", "split", "markup"]):
        case "repeat":
            letters[at] *= _pick((2, 3))
        case "drop":
            del letters[at]
        case "markup":
            letters[at] += _pick(["**", "||", "~~"])
        case "split":
            return "".join(letter + _pick(["", " "]) for letter in letters)
        case "spread":
            return _pick(["", "the "]) + _pick(SEPARATORS).join(letters) + _pick(["", " now"])
    return _pick(["", "", "the ", "un"]) + "".join(letters) + _pick(["", "", " now", ", ok", "ed"])


def _message():
    links = [_pick(_URLS + _NO_LINKS).format(_pick(_HOSTS)) for _ in range(_pick((0, 1, 1, 2)))]
    links += _pick([[], [], [], ["Node.js/React"], [r"evil\.example/a"]])
    return " ".join(_pick(["{}", "see {}", "({})", "{}, ok", "at {}."]).format(x) for x in links)


PROSE = [_pick(_EDGES) + word + _pick(_EDGES) for word in _IN_PROSE * 8]
DISGUISES = [_disguised(word) for word in PLAIN_WORDS * 100]
URLS = [form.format(host) for form, host in product(_URLS + _NO_LINKS, _HOSTS)]
URLS += ["", "hello", "two words", "https://", "/a/b", "bank.example/x@evil.example"] * 4
MESSAGES = [_message() for _ in range(500)]
