"""What cannot mean what it seems gets a warning, and the fix makes the rule do what was meant."""

from textwrap import indent

import pytest

from playbook_compiler import check_playbook, compile_playbook
from playbook_runtime import RecordedEvidence, Runner

PLAYBOOK = """\
use_case_id: p
version: 1.0.0
input_context: [{{field_name: id}}]
baseline_catalog_refs: [q@1.0.0]
labels: [{{label_id: FLAG}}, {{label_id: ALLOW}}]
{definitions}
decision_logic:
  default_label: ALLOW
  hard_rules:
    - rule_id: r
      outcome: FLAG
{condition}
"""
SQL = "-- columns: s string\nSELECT s FROM t WHERE id = :id"
PROVED = {"rule-never-fires", "rule-always-fires"}


def write(folder, condition, sql=SQL, definitions="", schema=None):
    (folder / "catalog").mkdir(exist_ok=True)
    (folder / "catalog/q.sql").write_text(f"-- catalog_id: q\n-- version: 1.0.0\n{sql}", "utf-8")
    if schema:
        (folder / "catalog/schema.sql").write_text(schema)
    condition = indent(f"condition: {condition}", " " * 6)
    path = folder / "p.playbook.yaml"
    path.write_text(PLAYBOOK.format(condition=condition, definitions=definitions), "utf-8")
    return path


def warnings(path):
    return [each for each in check_playbook(path) if each.code not in PROVED]


def codes(path):
    return [each.code for each in warnings(path)]


def apply_fix(path):
    [found] = warnings(path)
    text, place = found.place.source.text, found.place
    mended = text[: place.start] + found.fix.replacement + text[place.end :]
    place.source.path.write_text(mended, "utf-8")


def flags(path, text):
    runner = Runner(compile_playbook(path), RecordedEvidence({"q": [{"s": text}]}))
    return runner.run({"id": "a"}).label == "FLAG"


# The condition as typed, its warning, and a text on which it gives the wrong answer until fixed.
SLIPS = [
    (r""" "q.s matches '\bscam\b'" """, "misread-escape", "a scam here"),
    (r""" "q.s matches 'a\_b'" """, "misread-escape", "a_b"),
    (r""" "q.s contains 'C:\temp'" """, "misread-escape", r"C:\temp"),
    (r""" "q.s matches 'C:\temp'" """, "misread-escape", r"C:\temp"),
    (r""" "q.s contains 'corp\admin'" """, "misread-escape", r"corp\admin"),
    (r"q.s matches 'C:\\bin'", "misread-escape", r"run C:\bin\x"),
    (r"q.s matches 'C:\bin'", "misread-escape", r"run C:\bin\x"),
    (r""" "q.s matches 'C:\\bin'" """, "misread-escape", r"run C:\bin\x"),
    (r"q.s matches '\\Windows\\System32'", "misread-escape", r"C:\Windows\System32"),
    (r"q.s matches 'corp\\admin'", "misread-escape", r"corp\admin"),
    (r"q.s matches '\\temp\\\w+\.exe'", "misread-escape", r"x\temp\a.exe"),
    (r"q.s starts_with '\\host\share'", "misread-escape", r"\\host\share\a"),
    (r"q.s contains '\u200b'", "misread-escape", "ca\u200bsino"),
    (r"q.s contains '\ud83d\ude00'", "misread-escape", "hi \U0001f600"),
    (r"q.s contains 'a.\nb'", "misread-escape", "a.\nb"),
    (r"q.s not ends_with '\t'", "misread-escape", "a\t"),
    (r"q.s=='\x41'", "misread-escape", "A"),
    ("q.s matches 'casino||poker'", "suspicious-pattern", "hello"),
    ("q.s matches '|casino'", "suspicious-pattern", "hello"),
    ("q.s matches '(?i)|casino'", "suspicious-pattern", "hello"),
    (r"q.s matches '\b(casino|poker|)\b'", "suspicious-pattern", "hello"),
    ("q.s matches 'buy (pills|followers|)'", "suspicious-pattern", "buy milk"),
    ("q.s matches 'casino | poker'", "suspicious-pattern", "casino"),
    ("q.s matches '.{0 12}loan'", "suspicious-pattern", "a loan"),
    ("q.s matches 'a{,3}b'", "suspicious-pattern", "ab"),
    (r"q.s matches '\d{3, 4}'", "suspicious-pattern", "1234"),
    (r"q.s matches '\d{3-4}'", "suspicious-pattern", "1234"),
    ("q.s matches '/casino/i'", "suspicious-pattern", "Casino"),
    ("q.s matches '/casino|poker/'", "suspicious-pattern", "poker"),
    ("q.s matches '%casino%'", "suspicious-pattern", "a casino"),
    (r"q.s matches 'win $\d+'", "suspicious-pattern", "win $100"),
    ("q.s matches 'x^2'", "suspicious-pattern", "x^2"),
    (r"q.s matches '\b\$100'", "suspicious-pattern", "win $100"),
    (r"q.s matches '\bc\+\+\b'", "suspicious-pattern", "learn c++ now"),
    (r"q.s matches '\b@everyone'", "suspicious-pattern", "hi @everyone"),
    ("q.s matches '^ass|tit|cum$'", "suspicious-pattern", "title"),
    (r"q.s matches '\bass|tit|cum\b'", "suspicious-pattern", "title"),
    ("q.s matches '[casino|poker]'", "suspicious-pattern", "hello"),
    ("q.s matches '[deleted]'", "suspicious-pattern", "hello"),
    ("q.s matches '^[:digit:]+$'", "suspicious-pattern", "123"),
    ("q.s matches '^[A-z]+$'", "suspicious-pattern", "a_b"),
    ("q.s matches '^[a-z.-_]+$'", "suspicious-pattern", "a@B"),
    (r"q.s contains 'chat\.example/.*'", "pattern-as-text", "chat.example/a"),
    ("q.s contains 'casino|poker'", "pattern-as-text", "poker"),
    ("q.s contains '(?i)casino'", "pattern-as-text", "CASINO"),
    (r"q.s contains '\bscam\b'", "pattern-as-text", "a scam"),
    ("q.s contains '/scam/i'", "pattern-as-text", "SCAM"),
    ("q.s contains '%scam%'", "pattern-as-text", "a scam"),
    ("q.s == '%scam%'", "pattern-as-text", "a scam here"),
    ("q.s == '*.example.com'", "pattern-as-text", "a.example.com"),
    ("q.s != '*@example.com'", "pattern-as-text", "a@example.com"),
    ("q.s starts_with '^admin'", "pattern-as-text", "admin1"),
    ("q.s == 'user[0-9]+'", "pattern-as-text", "user12"),
    (">\n  q.s matches 'casino|poker|\n  roulette'", "wrapped-text", "roulette"),
    (">\n  q.s matches 'casino\n  |poker'", "wrapped-text", "casino"),
    ("|\n  q.s contains 'free\n  money'", "wrapped-text", "free money"),
    ("q.s matches '(casino|\n  poker)'", "wrapped-text", "poker"),
    ("lower(q.s) matches 'Mind(Max|Fuel)'", "letter-case", "MindFuel"),
    ("lower(q.s) matches 'Free [^A-Z]+'", "letter-case", "Free stuff"),
    ("q.s matches 'cash|$$$'", "suspicious-pattern", "hello"),
    ("q.s matches 'earn $$$'", "suspicious-pattern", "earn $$$"),
    (r"q.s matches '(€|$|£)\d'", "suspicious-pattern", "$5"),
    ("q.s matches '[SPAM]'", "suspicious-pattern", "Sunny"),
    ("q.s matches 'Files (x86)'", "suspicious-pattern", "Files (x86)"),
    ("q.s matches 'watch?v=abc'", "suspicious-pattern", "watch?v=abc"),
    ("q.s matches 'https://*.evil'", "suspicious-pattern", "https://a.evil"),
    ("q.s matches 'spam*'", "suspicious-pattern", "spa"),
    (r"q.s matches '\<scam\>'", "suspicious-pattern", "a scam"),
    (r"q.s matches '\.ru|\.cn|\.tk$'", "suspicious-pattern", "www.runners.com"),
    ("q.s matches '^[a-z -_]+$'", "suspicious-pattern", "<"),
    (r"q.s == '*\wlan.dll'", "pattern-as-text", r"c\wlan.dll"),
    ("q.s == 'python*.exe'", "pattern-as-text", "python3.exe"),
    ("q.s == 'RU '", "misread-value", "RU"),
    ("q.s contains 'ca\u200bsino'", "misread-value", "casino"),
    ("q.s == 'a' or q.s == 'b' and length(q.s) > 5", "misread-logic", "a"),
    ("lower(q.s) in ['spam', 'Scam']", "letter-case", "Scam"),
    ("lower(q.s) not contains 'PayPal'", "letter-case", "PayPal"),
    (""" "'Scam' == lower(q.s)" """, "letter-case", "Scam"),
    ("lower(q.s) contains 'canl\u0131'", "letter-case", "CANLI"),
    ("q.s matches '(?i)canl\u0131'", "letter-case", "CANLI"),
]


@pytest.mark.parametrize(("condition", "code", "text"), SLIPS)
def test_a_slip_is_found_and_its_fix_changes_the_answer(tmp_path, condition, code, text):
    path = write(tmp_path, condition.strip())
    assert codes(path) == [code]
    before = flags(path, text)
    apply_fix(path)
    assert codes(path) == []
    assert flags(path, text) != before


@pytest.mark.parametrize(
    ("condition", "code"),
    [
        ("q.s matches '[0-9]*'", "suspicious-pattern"),
        ("q.s matches '^(casino)?'", "suspicious-pattern"),
        ("q.s matches 'casino|x*'", "suspicious-pattern"),
        ("q.s matches ''", "suspicious-pattern"),
        ("q.s contains ''", "suspicious-pattern"),
        (r"q.s matches '\b(free|\$\$\$)\b'", "suspicious-pattern"),
        ("q.s in ['a.example', '*.b.example']", "pattern-as-text"),
        ("q.s in ['203.0.113.0/24']", "pattern-as-text"),
        (r"q.s matches '\w\C'", "ascii-pattern"),
        ("lower(q.s) matches '[A-Z]{3}'", "letter-case"),
        (r"q.s matches '\b(cash)?\b'", "suspicious-pattern"),
        ("q.s in ['RU, KP, IR']", "misread-value"),
        ("q.s == 'input.id'", "misread-value"),
        ("length(q.s) in [1,000]", "misread-value"),
        ("length(q.s) in [400-499]", "misread-value"),
        ("q.s != 'US' or q.s != 'CA'", "misread-logic"),
        ("q.s not ends_with '.gov' or q.s not ends_with '.edu'", "misread-logic"),
        ("length(q.s) >= 13 or length(q.s) <= 17", "misread-logic"),
        ("q.s == 'x' or (q.s == 'US' and q.s == 'CA')", "misread-logic"),
    ],
)
def test_a_slip_with_no_one_fix(tmp_path, condition, code):
    assert codes(write(tmp_path, condition)) == [code]


@pytest.mark.parametrize(
    "condition",
    [
        r"q.s matches '\bfree\b'",
        r"q.s matches '\\bfree\\b'",
        r"q.s matches '\\bfree\\smoney'",
        r"q.s matches '\\d+\\.\\w+'",
        r"q.s matches 'C:\\\\bin'",
        r"q.s matches 'id:\s*\d+'",
        r""" "q.s matches '\\bfree\\b'" """,
        r""" "q.s contains '\u200b' or q.s contains 'a\nb'" """,
        r"q.s contains 'C:\new\table' or q.s contains '\\n' or q.s contains '..\..\x'",
        r"q.s contains '\Users\nina' or q.s contains 'D:\data'",
        "q.s matches 'colo(u|)r' or q.s matches '^(www[.]|m[.]|)example'",
        "q.s matches '(^|[^a-z])sub([^a-z]|$)' or q.s matches '^$' or q.s matches '^ *$'",
        r"q.s matches '[|]{2}|\|\||[i|l1]{2,}' or q.s matches ' ass | cum '",
        r"q.s matches '\{0 12\}' or q.s matches '{name}' or q.s matches 'a{2,}'",
        "q.s matches '/admin/' or q.s matches '/static/img' or q.s matches '/a/|/b/'",
        r"q.s matches '(?m)^a$\n^b' or q.s matches '\$\d' or q.s matches '[$^]'",
        r"q.s matches '\b\.com\b' or q.s matches '\b@example\.com' or q.s matches '\b\d+%'",
        r"q.s matches '^\s|\s$' or q.s matches '^a$|^b$' or q.s matches '^re|fwd'",
        "q.s matches '[aeiou]{3}[ -~][[:alpha:]][!-/:-@][a-z.-]' or q.s matches '.*'",
        "q.s contains '100%' or q.s contains '%20' or q.s contains '$$$' or q.s contains 'f*ck'",
        "q.s contains 'a.b' or q.s contains '(free)' or q.s contains 'c++' or q.s == '*'",
        "q.s contains '^_^' or q.s contains '[deleted]' or q.s starts_with 'auth0|'",
        "q.s contains '%APPDATA%' or q.s contains '/admin/' or q.s == 'a|b' or q.s == '1/2'",
        "q.s contains 'US$' or q.s contains '***' or q.s contains '%2Fetc'",
        ">\n  q.s contains 'free\n  money' or\n  q.s matches 'easy\n  cash'",
        """"q.s matches 'casino|\\\n  poker'" """,
        r"lower(q.s) matches '\S\W\D[A-Za-z][^A-Z]\p{L}' or lower(q.s) matches '(?i)Free'",
        "lower(q.s) matches 'canl[\u0131i]' or lower(q.s) in ['canl\u0131', 'canli']",
        r"q.s matches '\\bfree\s+money\\b' or q.s matches '\\d+\.\\d+'",
        r"q.s ends_with '\rundll32.exe' or q.s contains '% off' or q.s starts_with 'PAYPAL*'",
        "q.s contains 'USD$' or q.s starts_with '/app/ui' or q.s == '/r/g'",
        "q.s matches '[AEIOU]x[IVXLCDM]+' or q.s matches 'a (b)?' or q.s matches 'https?://a'",
        "length(q.s) in [1,100, 5 - 2] or length(q.s) < 3 or length(q.s) > 9",
        "q.s == 'a' or (q.s == 'b' and length(q.s) > 0)",
        "q.s == 'a' and length(q.s) > 0 or q.s == 'b' and length(q.s) < 9",
        "q.s contains 'Free' or q.s contains 'canl\u0131'",
    ],
)
def test_no_false_alarm(tmp_path, condition):
    assert codes(write(tmp_path, condition.strip())) == []


def test_literals_and_subjects_are_followed_through_definitions(tmp_path):
    definitions = "definitions:\n  text: lower(q.s)\n  words:\n    - spam\n    - Scam\n"
    path = write(tmp_path, "text in words", definitions=definitions)
    assert [(each.code, each.place.text) for each in warnings(path)] == [("letter-case", "Scam")]
    apply_fix(path)
    assert flags(path, "SCAM")
    path = write(tmp_path, "q.s matches bad", definitions="definitions: {bad: \"'a||b'\"}")
    apply_fix(path)
    assert (flags(path, "b"), flags(path, "c")) == (True, False)


@pytest.mark.parametrize(
    "words",
    ["[staff]", "[a.com\n    b.com]", "\n    - a.com\n      - b.com", "\n    - a,", "[“a”]"],
)
def test_items_that_yaml_reads_otherwise(tmp_path, words):
    definitions = f"definitions:\n  staff: [x]\n  words: {words}"
    assert codes(write(tmp_path, "q.s in words", definitions=definitions)) == ["misread-value"]


@pytest.mark.parametrize("op", ["==", "<="])
def test_a_time_against_a_whole_day(tmp_path, op):
    path = write(tmp_path, f"q.s {op} '2026-01-31'", SQL.replace("string", "datetime"))
    apply_fix(path)
    assert [flags(path, f"2026-{day}T12:00:00Z") for day in ("01-31", "02-01")] == [True, False]


@pytest.mark.parametrize(("function", "value"), [("lower", "US"), ("UPPER", "us")])
def test_case_that_the_sql_changed(tmp_path, function, value):
    sql = f"SELECT {function}(s) AS s FROM t"
    assert codes(write(tmp_path, f"q.s == '{value}'", sql)) == ["letter-case"]
    assert codes(write(tmp_path, f"q.s == '{value.swapcase()}'", sql)) == []


@pytest.mark.parametrize(
    ("condition", "warned"),
    [
        ("count(q) >= 6", True),
        ("count(q) > 5", True),
        ("5 < count(q where q.s == 'x')", True),
        ("count_distinct(q.s) < 10", True),
        ("seen >= many", True),
        ("count(q) >= 5", False),
        ("count(q) < 5", False),
        ("count(q) == 5", False),
    ],
)
def test_a_count_past_the_limit(tmp_path, condition, warned):
    definitions = "definitions: {seen: count(q), many: 10}"
    path = write(tmp_path, condition, SQL + " LIMIT 5", definitions)
    assert codes(path) == ["count-past-limit"] * warned


@pytest.mark.parametrize(
    ("where", "mended"),
    [
        ("at > now() - INTERVAL :id", "at > now() - CAST(:id AS INTERVAL)"),
        ("at > now() - interval :id days", "at > now() - (:id * INTERVAL '1 day')"),
    ],
)
def test_a_type_before_a_parameter(tmp_path, where, mended):
    path = write(tmp_path, "count(q) > 0", f"-- dialect: postgres\nSELECT s FROM t WHERE {where}")
    assert codes(path) == ["typed-parameter"]
    apply_fix(path)
    assert (tmp_path / "catalog/q.sql").read_text().endswith(mended)
    assert codes(path) == []


DECLARED = (
    "-- columns: s string in ('open', 'it''s, (odd)',\n--   'closed'), n integer in (-1, 2)\n"
)


@pytest.mark.parametrize(
    ("condition", "warned"),
    [
        ("q.s == 'opne'", True),
        ("q.s != 'Open'", True),
        ("q.s not in ['open', 'shut']", True),
        ("q.s starts_with 'x'", True),
        ("q.s matches '^[0-9]'", True),
        ("q.n == 3", True),
        ("""q.s in ['closed', "it's, (odd)"] and q.n in [-1, 2]""", False),
        ("q.s is null or q.s contains 'pen' or q.n > 1", False),
    ],
)
def test_values_from_the_header(tmp_path, condition, warned):
    path = write(tmp_path, condition, DECLARED + "SELECT s, n FROM t")
    assert codes(path) == ["unknown-value"] * warned


@pytest.mark.parametrize(
    "schema",
    [
        "CREATE TYPE public.st AS ENUM ('open', 'shut'); CREATE TABLE t (s public.st);",
        "CREATE TYPE st AS ENUM ('open'); CREATE TABLE t (s st); ALTER TYPE st ADD VALUE 'shut';",
        "CREATE TABLE t (s ENUM('open', 'shut'));",
        "CREATE TABLE t (s TEXT CHECK (s IN ('open', 'shut')));",
        "CREATE TABLE t (s TEXT, CHECK (s IS NULL OR s IN ('open', 'shut')));",
        "CREATE TABLE t (s varchar(9), CONSTRAINT c CHECK (((s)::text = ANY "
        "((ARRAY['open'::character varying, 'shut'::character varying])::text[]))));",
        "CREATE TABLE t (s TEXT); ALTER TABLE t ADD CONSTRAINT c CHECK (s IN ('open', 'shut'));",
    ],
)
@pytest.mark.parametrize(
    "sql", ["SELECT * FROM t", "WITH w AS (SELECT s AS x FROM t) SELECT x::text AS s FROM w"]
)
def test_values_from_the_schema(tmp_path, schema, sql):
    assert codes(write(tmp_path, "q.s == 'shut'", sql, schema=schema)) == []
    path = write(tmp_path, "q.s == 'opne'", sql, schema=schema)
    assert codes(path) == ["unknown-value"]
    apply_fix(path)
    assert flags(path, "open")


@pytest.mark.parametrize(
    ("schema", "sql"),
    [
        ("s TEXT CHECK (s NOT IN ('a'))", "SELECT s FROM t"),
        ("s TEXT, n INT, CHECK (n > 0 OR s IN ('a'))", "SELECT s FROM t"),
        ("s TEXT, n INT, CHECK (n IS NULL OR s IN ('a'))", "SELECT s FROM t"),
        ("s TEXT CHECK (s IN ('a'))", "SELECT coalesce(s, 'x') AS s FROM t"),
        ("s TEXT CHECK (s IN ('a'))", "SELECT s FROM t UNION SELECT 'x'"),
        ("s TEXT, CONSTRAINT c CHECK (s IN ('a'))); ALTER TABLE t DROP CONSTRAINT c; --", "FROM t"),
    ],
)
def test_a_list_that_may_not_hold_is_not_used(tmp_path, schema, sql):
    assert codes(write(tmp_path, "q.s == 'x'", sql, schema=f"CREATE TABLE t ({schema})")) == []


@pytest.mark.parametrize(
    ("dialect", "sql", "warned"),
    [
        ("sqlite", "SELECT m->'a' AS s FROM t", True),
        ("postgres", "SELECT (m->'a')::text AS s FROM t", True),
        ("duckdb", "SELECT CAST(m->'a'->0 AS VARCHAR) AS s FROM t", True),
        ("sqlite", "SELECT s FROM t WHERE m -> 'a' = 'NL'", True),
        ("postgres", "SELECT m->'a' AS s FROM t", False),
        ("sqlite", "SELECT m->'a'->>'b' AS s, m->'c' AS other FROM t", False),
        ("sqlite", "SELECT s FROM t WHERE m->'a' = '\"NL\"' OR m->'b' = 'true'", False),
    ],
)
def test_json_that_would_keep_its_quotes(tmp_path, dialect, sql, warned):
    path = write(tmp_path, "q.s == 'NL'", f"-- dialect: {dialect}\n{sql}")
    assert codes(path) == ["quoted-json"] * warned
