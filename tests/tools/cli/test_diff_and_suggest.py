import pytest

from commands import as_json, copy_playbooks, playbookc
from projects import fixture_files, rules, write_project

ALL = ["logins@1.0.0", "account@1.0.0", "reports@1.0.0", "devices@1.0.0"]


@pytest.fixture
def versions(tmp_path):
    return lambda old, new, files=None: (
        write_project(tmp_path / "old", old),
        write_project(tmp_path / "new", new, files),
    )


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (["logins.failed >= 10"], ["max(logins.failed) > 9"]),
        (
            ["logins.vpn or reports.weight > 1"],
            ["reports.weight > 1", "count(logins where logins.vpn) > 0"],
        ),
        (["logins.ip in ['a', 'b']"], ["logins.ip == 'b' || logins.IP == 'a'"]),
        (
            ["not (account.verified and account.age_days > 3)"],
            ["not account.verified", "not account.age_days > 3"],
        ),
        (["logins.ip matches 'a+' and logins.vpn"], ["logins.vpn and logins.ip matches 'a+'"]),
    ],
)
def test_equivalent(versions, old, new):
    report = as_json("diff", *versions(rules(*old), rules(*new)))
    assert (report["equivalent"], report["changes"]) == (True, [])


@pytest.mark.parametrize(
    ("old", "new", "evidence"),
    [
        ("logins.failed >= 10", "logins.failed > 10", {"logins": [{"failed": 10}]}),
        ("count(logins) > 500", "count(logins) > 501", {"logins": [{}] * 501}),
        ("not account.verified", "account.verified == false", {}),
        ("logins.failed != 1", "logins.failed < 1 or logins.failed > 1", {"logins": [{}]}),
    ],
)
def test_a_change_has_a_minimal_witness_that_passes_as_a_test(versions, old, new, evidence):
    paths = versions(rules(old), rules(new))
    [change] = as_json("diff", *paths, status=1)["changes"]
    assert (change["before"], change["after"], change["evidence"]) == ("REMOVE", None, evidence)
    for path, status in zip(paths, (1, 0), strict=True):
        path.with_name("case.tests.yaml").write_text("tests:\n" + change["test"])
        playbookc("test", path, status=status)


def test_a_new_default_is_a_change(versions):
    text = fixture_files()["case.playbook.yaml"].replace("default: 10", "default: 11")
    patch = rules("logins.failed > input.ceiling")
    [change] = as_json("diff", *versions(patch, patch, {"case.playbook.yaml": text}), status=1)[
        "changes"
    ]
    assert (change["evidence"], list(change["input"])) == (
        {"logins": [{"failed": 11}]},
        ["account_id"],
    )


def test_what_cannot_be_shown_is_not_called_equivalent(versions):
    report = as_json(
        "diff", *versions(rules("logins.ip matches 'a+'"), rules("logins.ip matches 'a'")), status=1
    )
    assert report["equivalent"] is None and len(report["unknown"]) == 2


def test_other_changes_are_listed(versions):
    new = rules(
        "logins.vpn", confidence_computation={"llm_uncertainty_alpha": 0.5}, description="New."
    )
    new["decision_logic"]["hard_rules"][0]["bypass_llm"] = False
    files = {"catalog/logins.sql": fixture_files()["catalog/logins.sql"] + " AND failed > 0"}
    report = as_json("diff", *versions(rules("logins.vpn"), new, files), status=1)
    assert report["other_changes"] == [
        "the query `logins` changed: SQL",
        "the rule `r0` now has `bypass_llm: false`",
        "the confidence settings changed: alpha from 0.4 to 0.5",
        "the prompt changed",
    ]


def test_markdown_keeps_text_inside_its_fence(versions):
    paths = versions(rules("logins.ip == '```'"), rules())
    text = playbookc("diff", *paths, "--format", "markdown", status=1).stdout
    assert "### `REMOVE` → the model, for example where the rule `r0` decided\n" in text
    assert "\n\nOne such case, made up and written as a test:\n\n````yaml\n" in text


def test_a_version_that_does_not_compile_is_not_a_difference(versions):
    assert (
        "unknown-column" in playbookc("diff", *versions(None, rules("logins.x")), status=2).stderr
    )


def test_suggest_covers_every_shipped_rule_from_nothing(tmp_path):
    project = copy_playbooks(tmp_path)
    for path in project.glob("*.tests.yaml"):
        path.unlink()
    playbookc("test", project, "--suggest", "--min-coverage", 100)


def test_suggest_keeps_what_is_there(tmp_path):
    policy = {"max_rounds": 2, "max_additional_queries": 1}
    conditions = [
        "logins.vpn",
        "logins.vpn and input.strict",
        "devices.model == '007'",
        "logins.seen > now - 1h",
    ]
    write_project(
        tmp_path, rules(*conditions, allowed_catalog_refs=ALL, evidence_request_policy=policy)
    )
    start = "# ours\r\ntests:\r\n- name: t\r\n"
    start += "  evidence: {logins: [{vpn: true}]}\r\n  expect: {rule: r0}  # why"
    end = "\r\ninput: {account_id: a7}\r\n"
    (path := tmp_path / "case.tests.yaml").write_bytes((start + end).encode())
    output = playbookc("test", tmp_path, "--suggest").stdout
    assert "no test of `r1` was added: it can never decide" in output and "3 passed" in output
    text = path.read_bytes().decode()
    assert text.startswith(start) and text.endswith(end)
    playbookc("test", tmp_path, "--suggest")
    assert path.read_bytes().decode() == text


@pytest.mark.parametrize(
    ("query", "edit", "equivalent"),
    [
        ("logins", lambda sql: sql + " AND country = 'nothing'", None),
        ("logins", lambda sql: sql.replace("SELECT", "-- required: true\nSELECT"), None),
        ("logins", lambda sql: sql.replace(" FROM", "  -- a note\n  FROM"), True),
        ("reports", lambda sql: sql + " AND weight > 0", True),
    ],
)
def test_a_change_to_the_sql_behind_a_rule_is_unknown(versions, query, edit, equivalent):
    name = f"catalog/{query}.sql"
    files = {name: edit(fixture_files()[name])}
    assert files[name] != fixture_files()[name]
    paths = versions(rules("logins.vpn"), rules("logins.vpn"), files)
    status = int(not equivalent)
    assert as_json("diff", *paths, status=status)["equivalent"] is equivalent
    assert ("backtest --against" in playbookc("diff", *paths, status=status).stdout) == status


def test_a_deep_dive_that_the_budget_may_stop_is_unknown(versions):
    def version(limit, deep=True):
        entry = {"condition_id": "c", "expression": f"logins.failed > {limit} and input.deep"}
        dives = [
            {"module_id": name, "entry_conditions": [entry], "query_refs": [f"{name}@1.0.0"]}
            for name in ("devices", "reports")
        ]
        settings = {"baseline_catalog_refs": ALL[:1], "phase_budget": {"max_queries": 2}}
        settings["input_context"] = [
            {"field_name": "account_id"},
            {"field_name": "deep", "field_type": "boolean", "default": deep},
        ]
        return rules(
            "devices.rooted", allowed_catalog_refs=ALL, deep_dive_modules=dives, **settings
        )

    assert as_json("diff", *versions(version(5), version(500)), status=1)["equivalent"] is None
    assert as_json("diff", *versions(version(5), version(5)))["equivalent"] is True
    assert as_json("diff", *versions(version(5), version(5, False)), status=1)["equivalent"] is None


@pytest.mark.parametrize(
    ("wide", "narrow"),
    [
        ("hour(logins.seen, 'Asia/Kolkata') < 6", "hour(logins.seen, 'Asia/Kolkata') < 5"),
        ("has_word(logins.ip, ['a', 'b'])", "has_word(logins.ip, 'a')"),
        ("links_outside(logins.ip, 'a.test')", "links_outside(logins.ip, ['a.test', 'b.test'])"),
    ],
)
def test_a_narrower_function_only_loses_cases(versions, wide, narrow):
    report = as_json("diff", *versions(rules(wide), rules(narrow)), status=1)
    assert [(each["before"], each["after"]) for each in report["changes"]] == [("REMOVE", None)]
    assert report["unknown"] == []


def test_previous_by_another_time_is_not_the_same(tmp_path):
    def version(time):
        sql = (
            f"-- catalog_id: logins\n-- version: 1.0.0\n-- time: {time}\n"
            "-- columns: n integer, made datetime, paid datetime\nSELECT n, made, paid FROM t"
        )
        patch = rules("count(logins where logins.n > previous(logins.n)) >= 2")
        return write_project(tmp_path / time, patch, {"catalog/logins.sql": sql})

    assert as_json("diff", version("made"), version("paid"), status=1)["equivalent"] is not True


@pytest.mark.parametrize("before", [r"ip <> 'it\'s -- ok' AND", "/* see logs/* */"])
def test_sql_is_not_taken_for_a_comment_of_another_dialect(tmp_path, before):
    def version(kind):
        sql = (
            "-- catalog_id: logins\n-- version: 1.0.0\n-- dialect: mysql\n-- columns: n integer\n"
            f"SELECT n FROM t WHERE {before} kind = '{kind}'"
        )
        return write_project(tmp_path / kind, rules("logins.n > 0"), {"catalog/logins.sql": sql})

    assert as_json("diff", version("fraud"), version("refund"), status=1)["equivalent"] is None
