"""The matches of loaded cases are those of a fresh backtest, whatever was asked before."""

import json
import shutil
import sqlite3
from contextlib import closing
from datetime import date

import pytest

from commands import ROOT, as_json, copy_playbooks, edit
from playbook_compiler import CompileError
from playbook_runtime import PlaybookError
from playbookc.actions.fields import fields_of
from playbookc.actions.listener import Listener
from playbookc.actions.matches import Matcher, Question
from playbookc.measure.matches import truths
from playbookc.project.workspace import analyse_playbook
from playbookc.reports.matches import Listing, Value
from posts import EARLIER, PAST, SCHEMA, Posts, write_csv
from projects import rules, write_project
from random_playbooks import COLUMNS, FILES, MANY, NOW, Generator, sound_conditions


class Steps(Listener):
    def __init__(self):
        self.names = []

    def step(self, name, done=0, total=None):
        self.names.append(name)


@pytest.fixture
def posts(tmp_path):
    return Posts(tmp_path)


@pytest.fixture
def ask():
    with Matcher() as matcher:

        def ask(path, *listings, **options):
            steps = Steps()
            report = matcher.answer(Question(path, {}, listings, **options), steps)
            ask.loaded, ask.steps = "Reading the cases" in steps.names, steps.names
            return report

        yield ask


def marks(share):
    return (share["count"], share["of"] - share["count"]) if share else (0, 0)


def assert_as_backtest(report, path):
    summary = as_json("backtest", path, "--per-case", status=int(report.refused > 0))
    expected = {}
    for rule in summary["rules"] + summary["shadow_rules"]:
        before = expected.get(rule["id"], (0, 0, 0))
        counts = rule["hits"], *marks(rule["hit_precision"])
        expected[rule["id"]] = tuple(map(sum, zip(before, counts, strict=True)))
    expected |= {tag["id"]: (tag["hits"], 0, 0) for tag in summary["tags"]}
    assert {name: (x.hits, x.right, x.wrong) for name, x in report.rules.items()} == expected
    for rule in summary["rules"]:
        found = report.rules[rule["id"]]
        assert (found.in_force, found.decided) == (rule["hits"], rule["decided"])
        assert found.in_force < found.hits or found.earlier == rule["lost"]
    statuses = summary["statuses"]
    assert (report.cases, report.labelled) == (summary["cases"], summary["labelled"])
    assert (report.undecided, report.refused) == (statuses["undecided"], statuses["refused"])
    assert {*report.leaks, *report.warnings[bool(report.refused) :]} == {*summary["warnings"]}


@pytest.mark.parametrize("name", ["account_takeover", "comment_spam", "known_hash_match"])
def test_stored_ids_with_sql_and_deep_dives(tmp_path, ask, name):
    path = copy_playbooks(tmp_path) / f"{name}.playbook.yaml"
    data, cases = ROOT / "examples/data", ROOT / f"examples/cases/{name}.csv"
    path.with_name("playbookc.toml").write_text(f'database = "{data}"\ncases = "{cases}"\n')
    report = ask(path)
    assert any(each.hits for each in report.rules.values())
    assert_as_backtest(report, path)


def test_one_edit_after_another_with_no_new_load(posts, ask):
    life = {"rollout": {"percent": 50, "by": "author"}, "expires": "2026-01-04"}
    more = {"history": PAST, "baseline_catalog_refs": ["author@1.0.0"]}
    more["tags"] = [{"tag_id": "long", "when": "length(input.text) > 12"}]
    versions = [
        ["input.score > 60", "count(past) >= 6"],
        ["input.score > 70", {"condition": "sum(past.score within 1d) > 150"} | life],
        ["has_word(input.text, 'free') and not count(past) > 5", "author.age > 30"],
        [{"condition": "has_word(author.bio, 'free') or input.score < 9", "status": "shadow"}],
        ["input.score > 80", "in_network(input.text, '10.0.0.0/8')", "last(past.score) > 50"],
        ["input.score > 60", "count(past) >= 6"],
    ]
    for at, version in enumerate(versions):
        logic = {"unmatched": "default"} if at % 2 else {}
        report = ask(posts.write(*version, logic=logic, **more))
        assert ask.loaded == (at == 0)
        assert report.rules["r0"].hits
        assert_as_backtest(report, posts.path)
    assert "Matching" not in ask.steps  # as it was all worked out before


def test_random_conditions_on_random_rows(tmp_path, ask):
    generator = Generator(0)
    evidence = [generator.evidence() for _ in range(30)]
    with closing(sqlite3.connect(tmp_path / "rows.sqlite")) as database, database:
        for query, columns in COLUMNS.items():
            table = query if query in MANY else "accounts"
            database.execute(f"CREATE TABLE {table} (account_id, {', '.join(columns)})")
            database.executemany(
                f"INSERT INTO {table} VALUES (?{', ?' * len(columns)})",
                [
                    (f"a{n}", *map(stored, x.values()))
                    for n, each in enumerate(evidence)
                    for x in each[query]
                ],
            )
    cases = [[f"a{n}", NOW, generator.pick("REMOVE", "ALLOW")] for n in range(30)]
    write_csv(tmp_path / "cases.csv", "account_id now expected_label", cases)
    files = FILES | {"playbookc.toml": 'database = "rows.sqlite"\ncases = "cases.csv"\n'}
    conditions = sound_conditions(tmp_path, generator, 20)
    for start in range(0, len(conditions) - 2, 3):
        patch = rules(*conditions[start : start + 4])
        patch["decision_logic"]["hard_rules"][1]["status"] = "shadow"
        patch["decision_logic"]["hard_rules"][2]["on_failure"] = generator.pick("skip", "match")
        path = write_project(tmp_path, patch, files)
        assert_as_backtest(ask(path, Listing("r0"), Listing("r1", "missed")), path)


def stored(value):
    return str(value) if isinstance(value, date) or value in (2**63, 10**70) else value


def test_earlier_decisions_follow_the_rules(posts, ask):
    again = "any(earlier.label == 'SPAM')"
    hits = []
    for limit in (90, 98):
        report = ask(posts.write(f"input.score > {limit}", again, history=EARLIER), Listing("r1"))
        assert_as_backtest(report, posts.path)
        hits.append(report.pages[Listing("r1")].total)
    assert hits[0] > hits[1]


def test_rows_that_do_not_fit_in_memory_are_fetched_again(posts, ask, monkeypatch):
    monkeypatch.setattr(truths, "_HELD_CELLS", 100)
    monkeypatch.setattr(truths, "_FEW_RUNS", 2)
    more = {"history": PAST, "baseline_catalog_refs": ["author@1.0.0"]}
    for version in (
        ["has_word(input.text, 'free')", "input.score > 50"],
        ["fold(input.text) contains 'ca va'", "any(has_word(past.author, 'a1'))"],
        ["fold(author.bio) contains 'e'"],
    ):
        report = ask(posts.write(*version, **more))
        assert_as_backtest(report, posts.path)


def test_a_rule_that_is_off_counts_as_if_it_were_tried(posts, ask):
    off = {"condition": "author.age >= 30 and input.score > 20", "status": "off"}
    path = posts.write("input.score > 70", off, baseline_catalog_refs=["author@1.0.0"])
    assert list(ask(path).rules) == ["r0"]
    found, tried = (
        ask(path, Listing("r1")).rules["r1"],
        as_json("try", path, off["condition"], status=1),
    )
    assert (found.hits, found.right, found.wrong) == (tried["hits"], tried["right"], tried["wrong"])
    assert (found.precision, found.recall) == (tried["precision"], tried["recall"])
    assert found.earlier == tried["hits"] - tried["new_hits"] > 0


def test_pages_hold_the_right_cases(posts, ask):
    path = posts.write("input.score > 90", "input.score > 40")
    hits = [x for x in posts.rows if x[3] != "many" and x[3] > 40]
    expected = {
        "all": hits,
        "right": [x for x in hits if x[5] == "SPAM"],
        "wrong": [x for x in hits if x[5] == "OK"],
        "missed": [x for x in posts.rows if x[5] == "SPAM" and x not in hits],
        "undecided": [posts.rows[7]],
    }
    for which, rows in expected.items():
        listings = [Listing("r1", which, page) for page in range((len(rows) + 9) // 10)]
        pages = ask(path, *listings, Listing("r1", which, 99)).pages
        cases = [case for each in listings for case in pages[each].cases]
        assert [case.number - 1 for case in cases] == [row[0] for row in rows]
        assert pages[Listing("r1", which, 99)] == pages[listings[-1]]
        for case, (_, time, _, score, _, label) in zip(cases, rows, strict=True):
            if score == "many":
                assert case.is_refused
                assert "score" in case.problem
                continue
            assert case.read == [Value("input.score", str(score))]
            assert (case.time[:19], case.expected_label) == (time.isoformat(), label or None)
            assert case.decided_by == ("r0" if score > 90 else None)


def test_words_are_marked_in_the_part_of_a_huge_text_that_is_shown(posts, ask):
    posts.rows[0][4] = "la " * 30_000 + "get FREE stuff " + "la " * 9_000
    posts.write_cases()
    report = ask(posts.write("has_word(input.text, ['free', 'gratis'])"), Listing("r0"))
    [value] = report.pages[Listing("r0")].cases[0].read
    assert [value.text[start:end] for start, end in value.marked] == ["FREE"]
    assert len(value.text) < 400


def test_what_is_never_stored_is_never_shown(posts, ask):
    posts.rows[0][4] = "free sesame street"
    posts.write_cases()
    more = {"never_store": ["input.text"], "definitions": {"quiet": "lower(input.text)"}}
    path = posts.write("has_word(input.text, 'free')", "input.score >= 0", **more)
    report = ask(path, Listing("r0"), Listing("r1"), wants_samples=True)
    cases = [case._replace(given=None) for page in report.pages.values() for case in page.cases]
    assert cases[0].number == 1
    assert "sesame" not in repr([cases, report.samples])
    assert report.samples["input.id"][0] == "0"


def test_it_loads_again_when_anything_but_the_rules_changes(posts, ask):
    path = posts.write("author.age > 30", baseline_catalog_refs=["author@1.0.0"])
    changes = [
        lambda: edit(posts.folder / "data/authors.csv", ",10\n", ",100\n"),
        lambda: edit(posts.folder / "catalog/author.sql", "bio, age", "bio, age - 15 AS age"),
        lambda: (posts.rows.__delitem__(slice(60)), posts.write_cases()),
        lambda: (
            write_csv(posts.folder / "one.csv", "id author score text", [[1, "a6", 1, "x"]]),
            edit(posts.folder / "playbookc.toml", "cases.csv", "one.csv"),
        ),
    ]
    seen = [ask(path).rules["r0"].hits]
    for change in changes:
        change()
        report = ask(path)
        assert report.rules["r0"].hits not in seen
        seen.append(report.rules["r0"].hits)
        assert_as_backtest(report, path)
    ask(path, reloads=1)
    assert ask.loaded


def test_a_leak_is_told_once_a_rule_reads_it(posts, ask):
    sql = "-- catalog_id: ever\n-- version: 1.0.0\n"
    sql += "SELECT count(*) AS n FROM posts WHERE author = :author"
    (posts.folder / "catalog/ever.sql").write_text(sql)
    assert not ask(posts.write("input.score > 5", baseline_catalog_refs=["ever@1.0.0"])).leaks
    [leak] = ask(posts.write("ever.n > 14", baseline_catalog_refs=["ever@1.0.0"])).leaks
    assert "`ever`" in leak


def test_lists_in_events_and_in_files(tmp_path, ask):
    folder = shutil.copytree(ROOT / "examples/events/posts", tmp_path / "posts")
    event, path = (folder / "post.json").read_text(), folder / "new_post.playbook.yaml"
    events = [json.loads(event) | {"now": f"2026-01-0{day}T00:00:00Z"} for day in range(1, 6)]
    (folder / "cases.jsonl").write_text("\n".join(map(json.dumps, events)))
    (folder / "playbookc.toml").write_text('cases = "cases.jsonl"\n')
    report = ask(path, wants_samples=True)
    assert any(each.hits for each in report.rules.values())
    assert_as_backtest(report, path)


def test_an_error_or_no_cases_gives_no_figures(posts, ask):
    with pytest.raises(CompileError):
        ask(posts.write("input.scor > 1"))
    (posts.folder / "playbookc.toml").write_text("")
    with pytest.raises(PlaybookError, match="no past cases"):
        ask(posts.write("input.score > 1"))


def test_a_query_that_one_statement_cannot_run_is_run_for_each_case(posts, ask):
    edit(posts.folder / "catalog/author.sql", "bio, age", "CAST(bio AS BIGINT) AS age")
    edit(posts.folder / "data/authors.csv", "a0,free", "a0,50")
    report = ask(posts.write("author.age > 30", baseline_catalog_refs=["author@1.0.0"]))
    valid = [row for row in posts.rows if row[3] != "many"]
    assert report.rules["r0"].hits == sum(row[2] == "a0" for row in valid)
    assert report.undecided == len(valid) - report.rules["r0"].hits
    assert "--per-case" not in str(report.warnings)


def test_every_field_is_listed_and_has_samples(posts, ask):
    named = {"pleas": ["song", "free"], "pace": "count(past) / 2", "idle": "now - max(past.at)"}
    more = {"history": PAST, "baseline_catalog_refs": ["author@1.0.0"], "definitions": named}
    samples = ask(posts.write("input.score > 1", **more), wants_samples=True).samples
    checked = analyse_playbook(posts.write("input.oops >", **more)).checked
    groups = {each.name: each for each in fields_of(checked)}
    assert (groups["author"].has_many_rows, groups["past"].has_many_rows) == (False, True)
    assert "with the same `author`" in groups["past"].description
    fields = {x.spelling: x for group in groups.values() for x in group.fields}
    assert (fields["author.age"].kind, fields["pace"].formula) == ("a whole number", named["pace"])
    assert fields["pleas"][1:] == ("a list of 2 entries", "", "", ("free", "song"))
    assert [name for name in fields if not samples.get(name)] == ["now", "pleas"]
    assert set(samples["author.age"]) <= {str(10 * n) for n in range(7)}
    assert [x.spelling for x in groups["past"].matching("WHOLE sco").fields] == ["past.score"]


@pytest.mark.slow
def test_a_database_that_changes_goes_down_and_comes_back(posts, ask, postgres_server):
    import psycopg

    rows = "INSERT INTO authors SELECT 'a' || n, 'hi', n * 10 FROM generate_series(0, 7) AS n"
    url = postgres_server.create_database(SCHEMA + rows)
    edit(posts.folder / "playbookc.toml", '"data"', f'"{url}"')

    def hits(age, **options):
        path = posts.write(f"author.age > {age}", baseline_catalog_refs=["author@1.0.0"])
        return ask(path, Listing("r0"), **options).rules["r0"].hits

    def posts_by(*authors):
        return sum(x[2] in authors and x[3] != "many" for x in posts.rows)

    assert hits(55) == posts_by("a6", "a7")
    with psycopg.connect(url) as connection:
        connection.execute("UPDATE authors SET age = 0 WHERE author = 'a7'")
    assert hits(55) == posts_by("a6")  # as the page's own cases give it away
    postgres_server.stop()
    try:
        for age in (55, 45):
            with pytest.raises(PlaybookError, match="connect"):
                hits(age)
    finally:
        postgres_server.start()
    assert hits(45) == posts_by("a5", "a6")


def test_a_case_has_its_id_unless_that_is_shared_or_hidden_and_its_text_once(posts, ask):
    for row, id in enumerate([900, 901, 901]):
        posts.rows[row][0], posts.rows[row][4] = id, "Ça VA bien"
    posts.write_cases()
    listing = Listing("r0")
    cases = ask(posts.write("fold(input.text) contains 'va bien'"), listing).pages[listing].cases
    assert [each.id for each in cases] == ["900", None, None]
    assert cases[0].read == [Value("input.text", "Ça VA bien", ((3, 10),))]
    posts.write("input.text contains 'VA bien'", never_store=["input.id"])
    assert [each.id for each in ask(posts.path, listing).pages[listing].cases] == [None] * 3
