from xml.etree import ElementTree

import pytest

from commands import ROOT, as_json, edit, playbookc
from playbookc.author.testing.loading import check_test_file
from playbookc.author.testing.running import run_tests

PLAYBOOK = "reported_account.playbook.yaml"
TESTS = "reported_account.tests.yaml"
ROUTE = "expect: {route: review}"
QUIET = "evidence: {account: [{verified: true}]}"
TABLES = """tables: {accounts: [{account_id: 007, age_days: 010, verified: no}], reports: [
      {account_id: 007, reporter_id: 01, reason: NO, status: open},
      {account_id: 007, reporter_id: 1, reason: NULL, status: open}]}"""


@pytest.fixture
def project(tmp_path):
    playbookc("init", tmp_path)
    return tmp_path


def write(project, *lines, name=TESTS, top="input: {account_id: 007}"):
    """Write a file of one test, whose keys start on line 4."""
    body = "".join(f"    {line}\n" for line in lines)
    (project / name).write_text(f"{top}\ntests:\n  - name: one\n{body}")
    return project / name


def run_one(project, *lines, status=0):
    [test] = as_json("test", write(project, *lines), status=status)["tests"]
    return test


def test_shipped_tests_fire_every_rule():
    report = as_json("test", ROOT / "playbooks", "--min-coverage", 100)
    assert [each["unfired"] for each in report["coverage"]["playbooks"]] == [[]] * 4


@pytest.mark.parametrize(
    ("line", "code", "fault", "help"),
    [
        ("evidnce: {}", "unknown-field", "evidnce", "`evidence`"),
        ("input: {acount_id: a}", "unknown-input", "acount_id", "`account_id`"),
        ("input: {account_id: [a]}", "invalid-value", "[a]", ""),
        ("now: 01/02/2026", "invalid-value", "01/02/2026", "2026-01-31"),
        ("evidence: {acount: []}", "unknown-query", "acount", "`account`"),
        ("evidence: {account: [{verifed: true}]}", "unknown-column", "verifed", "`verified`"),
        ("evidence: {account: [{age_days: old}]}", "invalid-value", "old", ""),
        ("evidence: {account: [{}, {age_days: 1}]}", "invalid-value", "{age_days: 1}", "one row"),
        ("evidence: {account: {age_days: 1}}", "invalid-value", "{age_days: 1}", "for rows"),
        ("evidence: {open_reports: [{reason: a, b}]}", "unknown-column", "b", "comma"),
        ("tables: {acounts: []}", "unknown-name", "acounts", "`accounts`"),
        ("tables: {open_reports: []}", "unknown-name", "open_reports", "is a query"),
        ("tables: {reports: [{staus: open}]}", "unknown-column", "staus", "`status`"),
        ("tables: {accounts: [{verified: 2}]}", "invalid-value", "2", ""),
        ("replies: [{verdict: SUSPND}]", "unknown-label", "SUSPND", "`SUSPEND`"),
        ("replies: [{verdct: SUSPEND}]", "missing-field", "verdct", "as text"),
        ("replies: [{request_evidence: [acount]}]", "unknown-query", "acount", "`account`"),
        ("always_ask: true", "missing-field", "always_ask", "`replies`"),
        ("expect: {label: SUSPND}", "unknown-label", "SUSPND", "`SUSPEND`"),
        ("expect: {rule: many_reporter}", "unknown-name", "many_reporter", "`many_reporters`"),
        ("expect: {lable: SUSPEND}", "unknown-field", "lable", "`label`"),
        ("expect: {review_reasons: [no_modl]}", "invalid-value", "no_modl", "`no_model`"),
        ("expect: {}", "missing-field", "{}", "`label`"),
        ("expect: {label: null}", "missing-field", "{label: null}", "`label`"),
        ("expect: {confidence: {}}", "missing-field", "{}", "`min`"),
        ("expect: {confidence: {min: 1, max: 0}}", "invalid-value", "{min: 1, max: 0}", "swap"),
    ],
)
def test_a_slip_is_one_error_at_its_place(project, line, code, fault, help):
    [found] = check_test_file(write(project, line, *[ROUTE] * ("expect" not in line)))
    assert (found.code, found.line, found.place.text) == (code, 4, fault)
    assert help in (found.help or "")


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("", "missing-field"),
        ("- name: a", "invalid-value"),
        ("tests: []", "invalid-value"),
        ("tests: {name: a}", "invalid-value"),
        ("tests: [", "yaml-syntax"),
        ("tests: [{name: a, expect: {rule: none}}]", "missing-field"),
        ("playbook: gone.playbook.yaml\ntests: [{name: a, expect: {rule: ~}}]", "unreadable-file"),
        ("input: {account_id: a}\ntests: [&a {name: a, expect: {rule: ~}}, *a]", "duplicate-id"),
    ],
)
def test_unsaved_text_is_checked(project, text, code):
    found = check_test_file(project / TESTS, {project / TESTS: text})
    assert [each.code for each in found] == [code]


def test_evidence_and_tables_exclude_each_other(project):
    path = write(project, "evidence: {}", "tables: {}", ROUTE)
    assert "both `evidence` and `tables`" in playbookc("test", path, status=1).stdout


@pytest.mark.parametrize("engine", ["duckdb", "sqlite", "no schema"])
def test_values_take_the_types_of_their_columns(project, engine):
    if engine == "no schema":
        (project / "catalog/schema.sql").unlink()
    else:
        (project / "playbookc.toml").write_text(f'dialect = "{engine}"')
    tables = TABLES.replace("010", "10") if engine == "no schema" else TABLES
    result = run_one(project, tables, ROUTE)["result"]
    assert result["ran_at"] == "2026-01-01T00:00:00+00:00"
    assert result["evidence"] == {
        "account": [{"age_days": 10, "verified": False}],
        "open_reports": [
            {"reporter_id": "01", "reason": "NO"},
            {"reporter_id": "1", "reason": None},
        ],
    }


def test_without_a_schema_a_near_miss_is_still_caught(project):
    (project / "catalog/schema.sql").unlink()
    [found] = check_test_file(write(project, "tables: {reports: [{staus: open}]}", ROUTE))
    assert found.help == "did you mean `status`?"


def test_another_dialect_is_translated_only_on_request(project):
    (project / "playbookc.toml").write_text('dialect = "postgres"')
    assert "add --transpile" in playbookc("test", project, status=1).stdout
    playbookc("test", project, "--transpile")


def test_a_query_may_fail_only_on_purpose(project):
    result = run_one(project, "tables: {reports: {error: down}}", ROUTE)["result"]
    assert result["evidence"]["open_reports"] == {"error": "down"}
    [problem] = run_one(project, "tables: {}", "expect: {rule: none}", status=1)["problems"]
    assert "declared `required`" in problem
    twice = "tables: {accounts: [{account_id: 007}, {account_id: 007}]}"
    test = run_one(project, twice, ROUTE, status=1)
    assert test["mismatches"] == []
    assert test["problems"][0].startswith("the query `account` failed: returned 2 rows")


@pytest.mark.parametrize(
    ("expect", "message"),
    [
        ("label: SUSPEND", "label: expected SUSPEND, but got NO_ACTION"),
        ("rule: none", "rule: expected none, but got nothing_reported"),
        ("rule: null", "rule: expected none, but got nothing_reported"),
        ("route: review", "route: expected review, but got auto"),
        ("review_reasons: [no_model]", "review_reasons: expected no_model, but got none"),
        ("confidence: {max: 0}", "confidence: expected at most 0, but got 0.5"),
        ("confidence: {min: 0.9}", "confidence: expected at least 0.9, but got 0.5"),
    ],
)
def test_each_expectation_can_fail(project, expect, message):
    path = write(project, QUIET, f"expect: {{{expect}}}")
    assert message in playbookc("test", path, status=1).stdout


def test_a_failure_accounts_for_every_rule(project):
    more = "    - {{rule_id: {}, condition: {}, outcome: SUSPEND}}\n"
    with open(project / PLAYBOOK, "a") as file:
        file.write(more.format("scam", "open_reports.reason == 'scam'"))
        file.write(more.format("spam", "any(open_reports.reason == 'spam')"))
        file.write(more.format("late", "count(open_reports) > 0"))
        file.write(more.format("young", "account.age_days < 7"))
    evidence = "evidence: {account: {error: down}, open_reports: [{reason: spam}]}"
    rules = run_one(project, evidence, "expect: {route: auto}", status=1)["rules"]
    assert [(rule["status"], *rule["because"]) for rule in rules[2:]] == [
        (
            "no_match",
            "open_reports row 1: `open_reports.reason == 'scam'` is false: "
            "open_reports.reason is 'spam'",
        ),
        (
            "matched",
            "open_reports row 1: `open_reports.reason == 'spam'` is true: "
            "open_reports.reason is 'spam'",
        ),
        ("shadowed", "`count(open_reports) > 0` is true: count(open_reports) is 1"),
        ("undecided", "`account` failed: down"),
    ]


def test_coverage_counts_playbooks_without_tests(project):
    (project / "other.playbook.yaml").write_text((project / PLAYBOOK).read_text())
    output = playbookc("test", project, "--min-coverage", "50.1%", status=1).stdout
    assert "other.playbook.yaml: 0 of 2 rules fired\n  no test fires nothing_reported" in output
    assert "coverage is 50%, below the minimum of 50.1%" in output
    playbookc("test", project, "--min-coverage", 50)


def test_a_playbook_finds_the_tests_that_name_it(project):
    (project / TESTS).unlink()
    assert "no tests found" in playbookc("test", project / PLAYBOOK, status=1).stdout
    assert [each.fired for each in run_tests([project / PLAYBOOK]).coverage.values()] == [set()]
    top = f"{{playbook: ../{PLAYBOOK}, input: {{account_id: a}}, tests: [{{name: a, {QUIET}, "
    (project / "data/more.tests.yml").write_text(top + "expect: {route: auto}}]}")
    [coverage] = run_tests([project / PLAYBOOK]).coverage.values()
    assert coverage.fired == {"nothing_reported"}


def test_a_broken_playbook_is_reported_once(project):
    edit(project / PLAYBOOK, "account.verified", "account.verifed")
    report = as_json("test", project, status=1)
    assert ([each["code"] for each in report["diagnostics"]], report["tests"]) == (
        ["unknown-column"],
        [],
    )


def test_junit_holds_any_text_and_every_kind_of_failure(project):
    hostile = r'"<&]]>\e[2J\uffff é😀"'
    path = write(project, f"evidence: {{account: {{error: {hostile}}}}}", "expect: {route: auto}")
    path.write_text(path.read_text().replace("one", hostile), encoding="utf-8")
    report = project / "out" / "junit.xml"
    shown = playbookc("test", path, "--min-coverage", 100, "--junit", report, status=1).stdout
    assert "\x1b" not in shown
    root = ElementTree.parse(report).getroot()
    assert [case.get("name") for case in root.iter("testcase")] == [
        r"<&]]>\x1b[2J\uffff é😀",
        "coverage",
    ]
    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("2", "2", "0")
    broken = playbookc("test", write(project, "expect: {}"), "--format", "junit", status=1)
    assert ElementTree.fromstring(broken.stdout).get("errors") == "1"


def test_without_a_schema_a_missing_table_or_column_is_explained(project):
    (project / "catalog/schema.sql").unlink()
    problems = run_one(project, "tables: {accounts: [{account_id: 1}]}", ROUTE, status=1)[
        "problems"
    ]
    assert ["add it to a row under `tables`" in problem for problem in problems] == [True, True]
