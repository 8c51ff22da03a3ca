"""A rule that cannot do what it says does not compile, and every command tells the warnings."""

import sqlite3

import pytest

from commands import playbookc
from playbook_runtime import RecordedEvidence, Runner
from projects import check_project, compile_project, errors, rules, write_project

HEAD = "-- catalog_id: logins\n-- version: 1.0.0\n-- columns: failed integer\n"


def test_in_one_text_is_mended_by_its_fix(tmp_path):
    [found] = check_project(tmp_path, rules("input.account_id not in account.email"))
    assert found.severity == "error"
    assert found.fix.replacement == "account.email not contains input.account_id"
    assert check_project(tmp_path, rules(found.fix.replacement, "'US' in logins.country")) == []


@pytest.mark.parametrize(
    ("condition", "fix"),
    [
        ("'@' not in logins.country", "logins.country not contains '@'"),
        ("'casino' in logins.post_body", "logins.post_body contains 'casino'"),
    ],
)
def test_in_is_no_search_even_where_a_query_may_have_many_rows(tmp_path, condition, fix):
    sql = HEAD.replace("failed integer", "country string, post_body string") + "SELECT * FROM t"
    [found] = check_project(tmp_path, rules(condition), {"catalog/logins.sql": sql})
    assert (found.severity, found.help.split("`")[1]) == ("error", fix)


@pytest.mark.parametrize(
    ("test", "is_refused"),
    [
        ("id = ':account_id'", True),
        ("id = '{account_id}'", True),
        ("id LIKE '%:account_id%'", True),
        ("body #>> '{account_id}' = :account_id", False),
        ("names = '{account_id}'::text[]", False),
        ("id = ':' || 'account_id'", False),
    ],
)
def test_a_quoted_parameter(tmp_path, test, is_refused):
    files = {"catalog/logins.sql": f"{HEAD}SELECT failed FROM logins WHERE {test}"}
    expected = ["quoted-parameter"] if is_refused else []
    assert errors(check_project(tmp_path, None, files)) == expected


TABLES = """
CREATE TABLE logins (account_id TEXT, failed INTEGER, device TEXT);
CREATE TABLE known (id TEXT NOT NULL, device TEXT, owner TEXT);
CREATE TABLE keyed (device TEXT, PRIMARY KEY (device));
"""
ROWS = """
INSERT INTO logins VALUES ('a1', 1, 'new'); INSERT INTO keyed VALUES ('k');
INSERT INTO known VALUES ('1', 'old', 'o'), ('2', NULL, 'o');
"""


@pytest.mark.parametrize(
    "test",
    [
        "device NOT IN (SELECT device FROM known)",
        "NOT (device IN (SELECT lower(device) FROM known WHERE owner IS NOT NULL))",
        "device NOT IN (SELECT device FROM known WHERE device IS NOT NULL OR owner = 'o')",
        "device NOT IN (SELECT id FROM known UNION SELECT device FROM known)",
        "device NOT IN (SELECT k.device FROM known LEFT JOIN keyed AS k ON k.device = known.id)",
        "device NOT IN (SELECT d FROM (SELECT device AS d FROM known) AS inside)",
        "device NOT IN (SELECT max(id) FROM known WHERE id = 'none')",
        "device NOT IN (SELECT device FROM known WHERE device IS NOT NULL)",
        "device NOT IN (SELECT lower(k.device) FROM known AS k WHERE owner = 'o' AND device <> '')",
        "device NOT IN (SELECT coalesce(device, '') FROM known)",
        "device NOT IN (SELECT id FROM known UNION ALL SELECT device FROM keyed)",
        "device NOT IN (SELECT d FROM (SELECT id AS d FROM known) AS inside)",
        "device NOT IN (WITH w AS (SELECT id FROM known) SELECT id FROM w)",
        "device NOT IN ('old', 'older')",
        "device NOT IN ('old', NULL)",
        "device IN ('new', NULL)",
        "device NOT IN (SELECT device FROM known WHERE logins.device = 'new')",
        "device NOT IN (SELECT device FROM known WHERE known.device = 'old')",
        "(device IN (SELECT device FROM known)) = false",
        "(device IN (SELECT device FROM known)) <> 1",
        "(device IN (SELECT device FROM known)) IS FALSE",
        "(device IN (SELECT device FROM known)) IS NOT TRUE",
        "device NOT IN (SELECT device FROM known WHERE device NOT IN ('', 'x'))",
        "device NOT IN (SELECT device FROM known WHERE device NOT IN (SELECT '' WHERE 1 = 0))",
        "device NOT IN (SELECT device FROM known WHERE device = 'x' OR device = 'y')",
        "device NOT IN (SELECT device FROM known WHERE NOT (device IS NULL OR owner = 'x'))",
        "device NOT IN (SELECT device FROM known WHERE NOT (device = 'x' AND owner = 'x'))",
        "device NOT IN (SELECT device FROM known WHERE length(trim(device)) - 1 > 0)",
        "device NOT IN (SELECT device FROM known WHERE coalesce(device, '') <> 'x')",
        "device NOT IN (SELECT :account_id)",
        "NOT EXISTS (SELECT 1 FROM known WHERE device IN (SELECT device FROM known) AND id = '9')",
    ],
)
def test_not_in_is_refused_exactly_where_a_null_hides_the_row(tmp_path, test):
    database, select = sqlite3.connect(":memory:"), f"SELECT failed FROM logins WHERE {test}"
    database.executescript(TABLES + ROWS)
    expected = [] if database.execute(select, {"account_id": "a1"}).fetchall() else ["not-in-null"]
    files = {"catalog/logins.sql": HEAD + select, "catalog/schema.sql": TABLES}
    assert errors(check_project(tmp_path, None, files)) == expected


def test_a_dropped_not_null_is_followed(tmp_path):
    select = "SELECT failed FROM logins WHERE device <> ALL (SELECT id FROM known)"
    schema = TABLES + "ALTER TABLE known ALTER COLUMN id DROP NOT NULL;"
    files = {"catalog/logins.sql": HEAD + select, "catalog/schema.sql": schema}
    assert errors(check_project(tmp_path, None, files)) == ["not-in-null"]


def with_list(name):
    return rules("reports.reason in entries", lists={"entries": name})


@pytest.mark.parametrize(
    "text",
    [
        '"free cash"\n"lottery"\n',
        "“free cash”,\n“lottery”\n",
        "- free cash\n- lottery\n",
        "prize\nwinner\n• free cash\n",
        "1. free cash\n2. lottery\n",
        '["free cash", "lottery"]',
        '[\n  "free cash"\n]',
        "[1, 2]",
        "free cash, lottery",
        "free cash;lottery;prize",
        "free cash | lottery | prize",
        "free cash, lottery, prize\nwinner, casino, poker\n" * 9,
        "free cash\tspam\nlottery\tspam\n",
        "||ads.example^\n||track.example^\n",
        "casino, poker\nslots, bingo\n",
        "prize\n" * 20 + "casino, poker, free cash, slots, bingo\n",
        '{"words": ["casino", "poker"]}',
        "['poker']",
        'prize\n"free money"\nwinner\n',
        "casino #gambling\npoker #gambling\n",
        "-casino\n-poker\n",
        "1.casino\n2.poker\n",
        "a.example b.example c.example\nd.example\ne.example\n",
        "```\ncasino\npoker\nslots\n```\n",
        "1001\n1002\n1.41421E+18\n",
        'a\nb\n="007"\n',
        "free money\ncasino\n127.0.0.1 evil.example\n",
        "0.0.0.0 a.example\n192.0.2.1 video.example\n",
        "#domain,#severity\na.example,suspend\nb*d.example,suspend\n",
    ],
)
@pytest.mark.parametrize("name", ["list.txt", "list"])
def test_a_list_that_cannot_be_meant(tmp_path, text, name):
    assert errors(check_project(tmp_path, with_list(name), {name: text})) == ["unreadable-list"]


@pytest.mark.parametrize(
    "text",
    [
        "Comment\ncasino\n",
        "hash\nweed\n",
        "ID\nNG\nRU\n",
        "casino\nbet.example\n",
        "Casino\nbet.example\n",
        "free money\nbet.example\n",
        'word\n"a\nb"\n',
    ],
)
def test_a_csv_with_two_readings(tmp_path, text):
    found = check_project(tmp_path, with_list("list.csv"), {"list.csv": text})
    assert errors(found) == ["unreadable-list"]


HOSTS = """#Blocked
127.0.0.1 localhost localhost.localdomain
255.255.255.255\tbroadcasthost
fe80::1%lo0 localhost
0.0.0.0 0.0.0.0
0.0.0.0 a.example # ads
#0.0.0.0 spared.example
127.0.0.1\tb.example c.example
"""
MASTODON = """#domain,#severity,#reject_media,#reject_reports,#public_comment,#obfuscate
a.example,suspend,false,false,"spam, and
more spam",false
b.example,silence,false,false,,false
spared.example,noop,true,false,,false
c.example,suspend,false,false,,false
"""
THREE = {"a.example", "b.example", "c.example"}


@pytest.mark.parametrize(
    ("name", "text", "entries"),
    [
        ("hosts", HOSTS, THREE),
        ("blocks.csv", MASTODON, THREE),
        ("blocks.txt", MASTODON.replace("#", ""), THREE),
        ("blocks.csv", "a.example\r\nb.example\r\nc.example\r\n", THREE),
        ("blocks.csv", '\ufeff"Block list",\n"a.example",\nb.example,\n,\nc.example,\n', THREE),
        ("ips.csv", "IP\n10.0.0.1\n", {"10.0.0.1"}),
        ("words.csv", 'word\ncasino\n"hi, you, win, now"\n', {"casino", "hi, you, win, now"}),
        ("words.csv", "sep=,\nentry\nhash\nID\n", {"hash", "ID"}),
        ("hosts", "0.0.0.0 a.example\nb.example\n::1 c.example", THREE),
        ("odd.txt", "(a|b)[,;]c\n\\d+,\\d+\n", {"(a|b)[,;]c", "\\d+,\\d+"}),
        ("names.txt", "Smith, John\nDoe, Jane\n#ad\n", {"Smith, John", "Doe, Jane", "#ad"}),
        ("odd.txt", "a{2,3}\n[a-z]+\n1.2.3.4\n", {"a{2,3}", "[a-z]+", "1.2.3.4"}),
    ],
)
def test_an_ordinary_block_list_is_read(tmp_path, name, text, entries):
    bundle = compile_project(tmp_path, with_list(name), {name: text})
    others = {"spared.example", "localhost", "0.0.0.0", "word", "domain", "Block list", "IP"}

    def is_listed(text):
        evidence = RecordedEvidence({"reports": [{"reason": text}]})
        return Runner(bundle, evidence).run({"account_id": "a1"}).label == "REMOVE"

    assert set(filter(is_listed, entries | others)) == entries


def test_a_list_may_be_named_after_its_own_word(tmp_path):
    patch = rules("lower(reports.reason) in casino", definitions={"casino": ["casino", "poker"]})
    assert check_project(tmp_path, patch) == []


@pytest.mark.parametrize(
    "command",
    [
        "run . -i account_id=a1",
        "backtest . --cases cases.csv",
        "try . logins.failed>1 --label REMOVE --cases cases.csv",
        "test .",
        "sql .",
        "golden . --cases cases.csv --out golden.jsonl --now 2026-06-01",
        "diff case.playbook.yaml case.playbook.yaml",
    ],
)
def test_every_command_that_compiles_tells_the_warnings(tmp_path, monkeypatch, command):
    files = {
        "playbookc.toml": 'database = "data"',
        "catalog/logins.sql": f"{HEAD}SELECT failed FROM logins WHERE account_id = :account_id",
        "data/logins.csv": "account_id,failed\na1,3\n",
        "cases.csv": "account_id,expected_label\na1,ALLOW\n",
        "case.tests.yaml": "tests: [{name: t, input: {account_id: a1}, expect: {label: ALLOW}}]",
    }
    patch = rules("hour(now, 'EST') * logins.failed > 99", baseline_catalog_refs=["logins@1.0.0"])
    monkeypatch.chdir(write_project(tmp_path, patch, files).parent)
    assert "`EST` is a fixed offset" in playbookc(*command.split()).stderr
