"""`never_store` follows a column into the playbook's other queries."""

import pytest

from projects import compile_project, rules

MINE = " FROM accounts WHERE account_id = :account_id"


@pytest.mark.parametrize(
    ("sql", "hidden"),
    [
        ("SELECT home, email" + MINE, ["email"]),
        ('SELECT lower("Email") AS e, home FROM public.accounts', ["e"]),
        ("SELECT email AS a, lower(a) AS b" + MINE, ["a", "b"]),
        ("SELECT *" + MINE, ["email"]),
        ("SELECT a.*, r.ip FROM reports r JOIN accounts a USING (account_id)", ["email"]),
        ("SELECT max(x) AS e FROM (SELECT email AS x, home" + MINE + ") t", ["e"]),
        ("SELECT email AS e FROM (SELECT *" + MINE + ") t", ["e"]),
        ("WITH t(h, x) AS (SELECT home, email" + MINE + ") SELECT h, x FROM t", ["x"]),
        ("WITH accounts AS (SELECT email" + MINE + ") SELECT email AS e FROM accounts", ["e"]),
        ("SELECT ip, reason FROM reports UNION SELECT home, trim(email)" + MINE, ["reason"]),
        ("SELECT ip, (SELECT email" + MINE + ") AS e FROM reports", ["e"]),
        ("SELECT (SELECT a.email FROM reports LIMIT 1) AS e FROM accounts a", ["e"]),
        ("SELECT string_agg(email, ',' ORDER BY home) AS e" + MINE, ["e"]),
        ("SELECT lag(email) OVER (ORDER BY home) AS e" + MINE, ["e"]),
        (
            "SELECT u.part, home FROM accounts, unnest(string_to_array(email, '@')) u(part)",
            ["part"],
        ),
        ("SELECT to_json(a) AS whole, home FROM accounts a", ["whole"]),
        ("SELECT a.email AS e FROM (reports r JOIN accounts a USING (account_id))", ["e"]),
        ("SELECT j.key AS k FROM accounts a, json_each(a.email) j", ["k"]),
        ("SELECT count(DISTINCT email) AS n, count(*) AS m" + MINE, []),
        ("SELECT email IS NULL AS lacks, length(email) AS n" + MINE, []),
        ("SELECT CASE WHEN email LIKE '%.example' THEN home END AS h" + MINE, []),
        ("SELECT sum(age_days) OVER (PARTITION BY email) AS n" + MINE, []),
        ("SELECT home AS email" + MINE, []),
        ("SELECT r.email FROM reports r JOIN accounts a USING (account_id)", []),
        ("SELECT email FROM reports WHERE account_id IN (SELECT account_id" + MINE + ")", []),
    ],
)
def test_a_column_that_may_carry_the_value(tmp_path, sql, hidden):
    refs = ["account@1.0.0", "twin@1.0.0"]
    patch = rules(never_store=["account.email"], baseline_catalog_refs=refs)
    files = {"catalog/twin.sql": f"-- catalog_id: twin\n-- version: 1.0.0\n{sql}\n"}
    queries = compile_project(tmp_path, patch | {"allowed_catalog_refs": refs}, files).plan.queries
    assert {q.id: list(q.never_store) for q in queries} == {"account": ["email"], "twin": hidden}


def test_the_other_keys_of_a_json_column_are_stored(tmp_path):
    sql = "SELECT data->>'email' AS email, data->>'country' AS country, data FROM events"
    refs = ["event@1.0.0"]
    patch = rules(
        never_store=["event.email"], baseline_catalog_refs=refs, allowed_catalog_refs=refs
    )
    files = {"catalog/event.sql": f"-- catalog_id: event\n-- version: 1.0.0\n{sql}\n"}
    [query] = compile_project(tmp_path, patch, files).plan.queries
    assert query.never_store == ("data", "email")


@pytest.mark.parametrize(
    ("sql", "hidden"),
    [
        ("SELECT email, home FROM accounts WHERE email = :who", ["email"]),
        ("SELECT * FROM accounts WHERE lower(trim(:who)) = lower(email)", ["email"]),
        ("SELECT email AS e, home FROM accounts WHERE home = 'FR' AND email IN (:who)", ["e"]),
        ("SELECT email, home FROM accounts WHERE instr(email, :who) > 0", ["email"]),
        ("SELECT email, home FROM accounts WHERE starts_with(email, :who)", ["email"]),
        ("SELECT email, home FROM accounts WHERE email = ANY(SELECT :who)", ["email"]),
        ("SELECT upper(:who) AS e, :account_id AS a", ["e"]),
        ("WITH p AS (SELECT :who w) SELECT email, home FROM accounts, p WHERE email=w", ["email"]),
        (
            "SELECT r.reason, r.ip FROM reports r JOIN accounts a ON a.email = r.reason "
            "WHERE a.email = :who",
            ["reason"],
        ),
        ("SELECT email, home" + MINE + " AND :who IS NOT NULL", []),
    ],
)  # fmt: skip
def test_a_column_that_may_carry_an_input(tmp_path, sql, hidden):
    refs = ["twin@1.0.0"]
    inputs = [{"field_name": "account_id"}, {"field_name": "mail", "catalog_parameter_name": "who"}]
    patch = rules(never_store=["input.mail"], baseline_catalog_refs=refs, allowed_catalog_refs=refs)
    files = {"catalog/twin.sql": f"-- catalog_id: twin\n-- version: 1.0.0\n{sql}\n"}
    [query] = compile_project(tmp_path, patch | {"input_context": inputs}, files).plan.queries
    assert list(query.never_store) == hidden


@pytest.mark.parametrize(
    ("listed", "hidden"),
    [
        ("input.email", "email copy"),
        ("input.langs", "langs lang"),
        ("input.lang", "langs lang"),
        ("links.URL", "first url"),
        ("input.first", "first url"),
        ("input.links", "first rel url clicks"),
    ],
)
def test_an_input_that_shares_a_part_of_the_event(tmp_path, listed, hidden):
    paths = {"email": "by.email", "copy": "by.email", "name": "by.name", "lang": "langs.0"}
    paths |= {"first": "post.links.0.to.uri", "rel": "post.links.1.rel"}
    items = [{"field_name": "url", "from": "to.uri"}, {"field_name": "clicks"}]
    inputs = [
        {"field_name": "account_id"},
        {"field_name": "langs", "field_type": "string[]"},
        *[{"field_name": name, "from": path} for name, path in paths.items()],
        {"field_name": "links", "from": "post.links", "fields": items},
    ]
    plan = compile_project(tmp_path, {"input_context": inputs, "never_store": [listed]}).plan
    found = [x.name for x in plan.inputs if x.never_store]
    assert {*found, *[name for q in plan.queries for name in q.never_store]} == {*hidden.split()}
