"""Reading golden sets, building them, and the shipped ones."""

import json

import jsonschema
import pytest

from commands import DATA, ROOT, as_json, edit, playbookc
from test_shipped_playbooks import RULES, path_of

pytestmark = pytest.mark.slow

CASES = ROOT / "examples" / "cases"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": "first"}, "the id `first` is repeated from line 1"),
        ({"id": " "}, "`id` is empty"),
        ({"slice": ""}, "`slice` is empty"),
        ({"provenance": None}, "`provenance` is empty"),
        ({"expected": {"label": "ALOW"}}, "no label `ALOW`; did you mean `ALLOW`"),
        ({"expected": {"label": "ALLOW", "labels": ["NONE"]}}, "no label `NONE`"),
        ({"expected": {"label": "ALLOW", "route": "person"}}, "`auto` or `review`"),
        ({"expected": {}}, "`expected.label` is missing"),
        ({"input": {"account_id": ""}}, "`account_id` is empty"),
        ({"input": {"acount_id": "a1"}}, "did you mean `account_id`"),
        ({"evidence": {"logins": [{"faild": 1}]}}, "did you mean `failed`"),
        ({"evidence": {"logins": [{"failed": "many"}]}}, "column `failed` of row 1"),
        ({"evidence": None}, "the row has no `evidence`; give --db"),
        ({"reply": ["x"]}, "did you mean `replies`"),
        ({"now": "yesterday"}, "`now` should be"),
    ],
)
def test_a_bad_row_is_named(project, change, message):
    rows = [project.row("first", "ALLOW"), project.row("second", "ALLOW") | change]
    output = project.output(rows, status=2)
    assert "set.jsonl, line 2: " in output
    assert message in output


def test_every_saved_form_reads_alike(project):
    rows = [project.row("é", "ALLOW", "REMOVE"), project.row(2, "REMOVE", failed=10)]
    clean = project.summary(rows)
    lines = "\r\n\r\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    for text in (lines, "\n" + json.dumps(rows, indent=2)):
        for encoding in ("utf-8-sig", "utf-16"):
            project.golden.write_bytes(text.encode(encoding))
            assert project.summary(None) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "has no cases"),
        ("[]", "has no cases"),
        ("[\nROW,\nROW\n]", "line 3: the id `a` is repeated from line 2"),
        ("[\nROW\nROW]", "line 2: the row should be followed by `,` or `]`"),
        ('[\nROW,\n{"id": ', "line 3: the row is not valid JSON"),
        ("[ROW]\nmore", "line 2: the row comes after the end"),
        ('ROW\n{"id": 1, "id": 2}', "line 2: the row has the key `id` twice"),
    ],
)
def test_a_bad_file_is_named(project, text, message):
    project.golden.write_text(text.replace("ROW", json.dumps(project.row("a", "ALLOW"))))
    assert message in project.output(None, status=2)


@pytest.mark.parametrize("name", RULES)
def test_a_shipped_set_passes_its_gates(name):
    path = ROOT / "playbooks" / f"{name}.golden.jsonl"
    gates = ("--max-wrong-automatic", 0, "--min-accuracy", 1)
    summary = as_json("eval", path_of(name), "--golden", path, *gates)
    assert list(summary["slices"]) == ["explicit", "positive", "hard-negative", "ambiguous"]
    assert (summary["review_recall"], summary["needless_reviews"]) == (1, 0)
    schema = json.loads((ROOT / "docs" / "schemas" / "golden.schema.json").read_text())
    for row in map(json.loads, path.read_bytes().splitlines()):
        jsonschema.validate(row, schema)
        assert row["provenance"].startswith("model-labelled")


def build(name, out, *more, cases=None, status=0):
    files = ("--cases", cases or CASES / f"{name}.csv", "--db", DATA, "--out", out)
    return playbookc("golden", path_of(name), *files, *more, status=status).output


@pytest.mark.parametrize("name", RULES)
def test_frozen_evidence_decides_as_the_database_does(name, tmp_path):
    build(name, frozen := tmp_path / "frozen.jsonl")
    rows = [json.loads(line) for line in frozen.read_bytes().splitlines()]
    assert [row["id"] for row in rows] == list(RULES[name])
    live = tmp_path / "live.jsonl"
    live.write_text("\n".join(json.dumps(row | {"evidence": None}) for row in rows))
    command = ("eval", path_of(name), "--golden")
    assert as_json(*command, frozen) == as_json(*command, live, "--db", DATA)


def test_check(tmp_path):
    out = tmp_path / "set.jsonl"
    assert "is missing" in build("comment_spam", out, "--check", status=1)
    assert not out.exists()
    build("comment_spam", out, "--jobs", 4)
    assert "up to date" in build("comment_spam", out, "--check")
    edit(out, '"SPAM"', '"NOT_SPAM"')
    assert "out of date from line" in build("comment_spam", out, "--check", status=1)


def test_no_row_is_skipped(tmp_path):
    cases, out = tmp_path / "cases.csv", tmp_path / "set.jsonl"
    rows = ["c1,2026-06-01,SPAM", "c2,2026-06-01,", "c3,,SPAM", "c1,2026-06-01,SPAM", "c4"]
    cases.write_text("\n".join(["comment_id,now,expected_label", *rows]))
    output = build("comment_spam", out, cases=cases, status=2)
    for part in ("3: `expected_label` is missing", "4: the case has no time", "5: the id", "6: "):
        assert f"line {part}" in output
    assert not out.exists()
    assert "would overwrite" in build("comment_spam", cases, cases=cases, status=2)


def test_one_subject_at_two_times_is_two_cases(tmp_path):
    cases, out = tmp_path / "cases.csv", tmp_path / "set.jsonl"
    cases.write_text("comment_id,now,expected_label\nc1,2026-06-01,SPAM\nc1,2026-06-02,SPAM\n")
    build("comment_spam", out, cases=cases)
    ids = [json.loads(line)["id"] for line in out.read_bytes().splitlines()]
    assert ids == ["c1", "c1@2026-06-02T00:00:00Z"]


@pytest.mark.parametrize(
    ("frozen", "message"),
    [
        ('"comment": "0.9.0", ', "with `comment@0.9.0`, but the playbook has `comment@1.1.0`"),
        ("", "with no such query, but the playbook has `comment@1.1.0`"),
        ('"comment": "1.1.0", "x": "1.0.0", ', "`x@1.0.0`, but the playbook has no such query"),
    ],
)
def test_a_set_frozen_from_other_queries_is_refused(tmp_path, frozen, message):
    build("comment_spam", out := tmp_path / "set.jsonl")
    edit(out, '"comment": "1.1.0", ', frozen)
    assert message in playbookc("eval", path_of("comment_spam"), "--golden", out, status=2).stderr


def test_a_query_that_no_row_mentions_is_named(project):
    warnings = project.summary([project.row("a", "ALLOW", "ALLOW")])["warnings"]
    assert any("no row has `evidence` for `account`" in each for each in warnings)
    assert not any("`logins`" in each for each in warnings)


def test_a_failing_database_passes_no_gate(project):
    (data := project.folder / "data").mkdir()
    (data / "other.csv").write_text("x\n1\n")
    rows, more = [project.row("a", "ALLOW", evidence=None)], ("--max-wrong-automatic", 0)
    output = project.output(rows, "--db", data, *more, status=1)
    assert "a query failed on 1 case; most often: `logins`" in output
    assert "as of this moment for 1 case" in output
    assert "FAILED --max-wrong-automatic 0: the database or the model failed on 1 case" in output
    summary = project.summary(rows, "--db", data)
    assert (summary["failed"], summary["accuracy"], summary["wrong_cases"]) == (1, None, [])
    # A failure that a row records is part of the test.
    project.output([project.row("a", "ALLOW", evidence={"logins": {"error": "down"}})], *more)


def test_a_gate_that_is_missed_by_a_hair_does_not_seem_met(project):
    rows = [project.row(name, "REMOVE", failed=10) for name in "ab"]
    rows.append(project.row("c", "ALLOW", failed=10))
    assert "it is just under 66.7%" in project.output(rows, "--min-accuracy", 0.667, status=1)
