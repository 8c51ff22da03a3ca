import json
import subprocess
import sys

import pytest

from commands import DATA, NOW, ROOT, as_json, copy_playbooks, edit, json_lines, playbookc

pytestmark = pytest.mark.slow

HASHES = ROOT / "playbooks" / "known_hash_match.playbook.yaml"
CRITICAL = ("--input", "upload_id=up_critical", "--now", NOW)


def test_a_bundle_decides_as_its_source_does(tmp_path):
    playbookc("build", copy_playbooks(tmp_path), "-o", tmp_path)
    bundle = tmp_path / "known_hash_match.bundle.json"
    results = [as_json("run", each, "--db", DATA, *CRITICAL) for each in (HASHES, bundle)]
    for result in results:
        del result["session_id"], result["duration_ms"]
    assert results[0] == results[1]
    assert results[0]["explanation"]["rows"][0]["row"]["severity"] == "critical"
    edit(bundle, "REMOVE_AND_REPORT", "NO_ACTION")
    assert "damaged" in playbookc("run", bundle, "--db", DATA, *CRITICAL, status=2).stderr


def test_one_bad_case_is_reported_and_the_rest_go_on(tmp_path):
    cases = tmp_path / "cases.csv"
    cases.write_text(
        "\ufeffUpload_ID;now\r\nup_critical;\r\nup_clean;soon\r\n\r\n;2026-01-01\r\nup_near;\r\n"
    )
    lines = json_lines("run", HASHES, "--db", DATA, "--cases", cases, "--now", NOW, status=1)
    assert [line.get("label") or line["line"] for line in lines] == [
        "REMOVE_AND_REPORT",
        3,
        5,
        "NEEDS_REVIEW",
    ]
    assert lines[2]["error"] == "input `upload_id` is required"


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (("--db", DATA, "--input", "uplod_id=x"), "did you mean `upload_id`"),
        (("--db", DATA, "--input", "upload_id"), "KEY=VALUE"),
        (("--db", DATA), "`upload_id` is required"),
        (("--db", DATA, "--now", "noon"), "noon"),
        (("--db", "absent", *CRITICAL), "no such file or folder"),
        (("--db", "oracle://me:hunter2@localhost/db", *CRITICAL), "not supported"),
        (("--db", DATA, "--cases", "absent.csv"), "absent.csv"),
        (CRITICAL, "--db or --evidence"),
    ],
)
def test_bad_arguments_name_their_cause(arguments, said):
    message = playbookc("run", HASHES, *arguments, status=2).stderr
    assert said in message and "hunter2" not in message


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ('{"upload_matchs": []}', "did you mean `upload_matches`"),
        ('{"upload_matches": [{"severty": "critical"}]}', "did you mean `severity`"),
        ('{"upload_matches": {"severity": "critical"}}', "list of rows"),
        ('{"upload_scan": [], "upload_scan": []}', "repeated"),
        ("[", "not valid JSON"),
    ],
)
def test_a_slip_in_recorded_evidence_is_refused(tmp_path, text, said):
    (file := tmp_path / "evidence.json").write_text(text)
    assert said in playbookc("run", HASHES, "--evidence", file, *CRITICAL, status=2).stderr


def test_rows_that_coop_recorded_from_another_version_are_refused(tmp_path):
    query = {"catalog_id": "upload_matches", "version": "9.0.0"}
    (file := tmp_path / "e.json").write_text(json.dumps({"query": query, "result": {"success": 1}}))
    assert "`9.0.0`" in playbookc("run", HASHES, "--evidence", file, *CRITICAL, status=2).stderr


def test_evidence_cannot_steer_the_terminal(tmp_path):
    row = {"severity": "critical", "distance": 0, "list_name": "\x1b[2J\u202e\nroute auto"}
    (file := tmp_path / "evidence.json").write_text(json.dumps({"upload_matches": [row]}))
    output = playbookc("run", HASHES, "--evidence", file, *CRITICAL).stdout
    assert r"list_name='\x1b[2J\u202e\nroute auto'" in output


def test_settings_come_from_the_file_then_the_environment(tmp_path):
    project = copy_playbooks(tmp_path)
    (tmp_path / "rows").symlink_to(DATA)
    (project / "playbookc.toml").write_text('database = "../rows"\nmax_rows = 1\n')
    arguments = ("run", project / HASHES.name, *CRITICAL)
    assert "limit of 1 rows" in as_json(*arguments)["evidence"]["upload_matches"]["error"]
    assert as_json(*arguments, env={"PLAYBOOKC_MAX_ROWS": "5"})["route"] == "auto"


@pytest.mark.parametrize(
    ("text", "env", "said"),
    [
        ("max_rows = -3", {}, "the setting `max_rows` is `-3`"),
        ("databse = 'x'", {}, "did you mean `database`"),
        ("dialect = 'excel'", {}, "`excel`"),
        ('max_rows = "5"', {}, "a valid integer, with no quotes"),
        ("max_rows = ", {}, "not valid TOML"),
        ("", {"PLAYBOOKC_QUERY_TIMEOUT": "soon"}, "`PLAYBOOKC_QUERY_TIMEOUT` is `soon`"),
        ("", {"PLAYBOOKC_DATABSE": "x"}, "`PLAYBOOKC_DATABSE` is unknown"),
    ],
)
def test_a_bad_setting_is_named_with_its_value(tmp_path, text, env, said):
    project = copy_playbooks(tmp_path)
    (project / "playbookc.toml").write_text(text)
    assert said in playbookc("check", project, env=env, status=2).stderr


def test_another_dialect_runs_only_with_transpile():
    arguments = ("run", HASHES, "--db", DATA, *CRITICAL)
    env = {"PLAYBOOKC_DIALECT": "postgres"}
    assert "--transpile" in playbookc(*arguments, env=env, status=2).stderr
    result = as_json(*arguments, "--transpile", env=env)
    assert result["evidence"] == as_json(*arguments)["evidence"]


def test_sql_shows_inputs_only_as_bindings():
    shown = as_json("sql", HASHES, *CRITICAL, "--dialect", "postgres")["queries"][0]
    assert "$1" in shown["sql"] and "up_critical" not in shown["sql"]
    assert {"value": "up_critical"} in shown["bindings"]
    assert "= the input upload_id" in playbookc("sql", HASHES).stdout


def test_the_runtime_loads_none_of_the_compilers_libraries():
    code = "import sys; from playbook_runtime import *; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True
    ).stdout.split()
    heavy = {"lark", "pydantic", "yaml", "jinja2", "sqlglot", "z3", "duckdb", "psycopg", "httpx"}
    assert "playbook_runtime.runner" in loaded and not heavy & set(loaded)


def test_several_inputs_may_follow_one_option():
    assert (
        "has no input `b`"
        in playbookc("sql", HASHES, "--input", "upload_id=1", "b=2", status=2).stderr
    )


def test_a_recorded_reply_is_marked_and_cannot_overrule(tmp_path):
    (reply := tmp_path / "reply.txt").write_text(
        '{"verdict": "NO_ACTION", "rationale": "Harmless.", "confidence_score": 2, "u_llm": 0.2}',
        "utf-8-sig",
    )
    arguments = ("run", HASHES, "--db", DATA, *CRITICAL, "--reply", reply, "--always-ask")
    text = playbookc(*arguments).stdout
    assert "the replies are recorded" in text and "NO_ACTION (the rule stands)" in text
    coop = json.loads(playbookc(*arguments, "--format", "coop").stdout)
    assert (coop["verdict"]["verdict"], coop["verdict"]["uLlm"]) == ("REMOVE_AND_REPORT", 0.2)
    assert (coop["ranAt"], coop["evidence"][0]["_catalogId"]) == (
        "2026-06-01T12:00:00.000Z",
        "upload_matches",
    )
    assert "reviewReasons" not in coop


def test_show_prompt_sends_nothing():
    arguments = (
        "run",
        HASHES,
        "--db",
        DATA,
        *CRITICAL,
        "--show-prompt",
        "--model",
        "command:false",
    )
    assert "bypasses the model" in playbookc(*arguments).stdout
    assert '"severity": "critical"' in playbookc(*arguments, "--always-ask").stdout


def test_jobs_keep_the_order():
    arguments = (
        "run",
        HASHES,
        "--db",
        DATA,
        "--cases",
        ROOT / "examples/cases/known_hash_match.csv",
    )
    one, many = (json_lines(*arguments, "--jobs", jobs) for jobs in (1, 4))
    assert [each["evidence"] for each in one] == [each["evidence"] for each in many]
    assert [each["inputs"] for each in one] == [each["inputs"] for each in many]


@pytest.mark.parametrize("name", ["run", "eval", "serve"])
def test_each_command_that_decides_takes_the_shared_options(name):
    help = playbookc(name, "--help").stdout
    assert [x for x in ("--db", "--transpile", "--model", "--base-url") if x not in help] == []
