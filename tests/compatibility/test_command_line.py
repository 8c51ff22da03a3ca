"""Commands, options, settings, exit statuses, diagnostic codes and the keys of JSON output."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import click
import pytest

from commands import NOW, as_json, cli, edit, json_lines, playbookc
from compatibility.surface import BUNDLE, SOURCE, assert_kept, released, shape
from model_servers import ModelServer, openai_answer

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("project")]

RUN = f"run {BUNDLE} --db data --now {NOW}"
BY_RULE = f"{RUN} -i account_id=a1 probe=ge"
BY_MODEL = f"{RUN} -i account_id=a2 --reply request.json --reply verdict.json"
ASK = f"{RUN} -i account_id=a2"
BACKTEST = f"backtest {BUNDLE} --db data --cases cases.csv"
EVAL = f"eval {BUNDLE} --golden operations.golden.jsonl"
GOLDEN = f"golden {BUNDLE} --db data --cases cases.csv"
AUDIT = "--audit audit.sqlite"
PROGRAM = [sys.executable, "-m", "playbookc"]


def describe_command(command, parent=None):
    """What the command's parser accepts. `--help` leaves out most defaults."""
    context = click.Context(command, parent, **command.context_settings)
    found = {"!required": []}
    positions = (f"argument {number}" for number in range(1, 100))
    for parameter in command.get_params(context):
        info = parameter.to_info_dict()
        is_option = isinstance(parameter, click.Option)
        names = [*parameter.opts, *parameter.secondary_opts] if is_option else [next(positions)]
        facts = ["flag" if info.get("is_flag") else "value"]
        facts += [f"also {name}" for name in names]
        facts += ["many"] * (parameter.multiple or parameter.nargs == -1)
        facts += [f"choice {each}" for each in info["type"].get("choices", ())]
        if isinstance(default := info["default"], str | int | float) and default is not False:
            facts.append(f"default {default}")
        else:
            facts.append("unset")
        for name in names:
            found[name] = [fact for fact in facts if fact != f"also {name}"]
        if parameter.required:
            found["!required"].append(max(names, key=len))
    if isinstance(command, click.Group):
        for name in command.list_commands(context):
            found[name] = describe_command(command.get_command(context, name), context)
    return found


def test_commands_and_options():
    assert_kept("command line", "playbookc", describe_command(cli))


def test_no_diagnostic_code_is_lost_or_more_severe():
    order = ["note", "warning", "error"]
    now = {each["code"]: each["severity"] for each in as_json("explain")["codes"]}
    for severity, codes in released()["diagnostics"].items():
        allowed = order[: order.index(severity) + 1]
        assert [code for code in codes if now.get(code) not in allowed] == []


def schema_keys(schema, root, path, found):
    """Note the keys, choices and defaults of a JSON Schema by path, whatever its own layout."""
    if "$ref" in schema:
        schema = root["$defs"][schema["$ref"].rpartition("/")[2]] | schema
    if choices := schema.get("enum", [schema["const"]] if "const" in schema else []):
        found.setdefault(f"{path} is", []).extend(choices)
    if schema.get("default") not in (None, "", [], {}):
        found[f"{path} default"] = schema["default"]
    for name, inner in schema.get("properties", {}).items():
        found.setdefault(path or "top", []).append(name)
        schema_keys(inner, root, f"{path}.{name}".lstrip("."), found)
    for inner in [*schema.get("anyOf", ()), *schema.get("oneOf", ()), schema.get("items")]:
        if isinstance(inner, dict) and path.count(".") < 8:
            schema_keys(inner, root, path, found)
    return found


@pytest.mark.parametrize("kind", ["playbook", "tests", "golden", "result"])
def test_the_keys_of_files(kind):
    schema = as_json("schema", kind)
    found = schema_keys(schema, schema, "", {})
    if kind != "result":
        found["!required"] = schema["required"]
    assert_kept("schemas", kind, found)


def change(old, new, name=SOURCE):
    return lambda: edit(Path(name), old, new)


def write(name, text):
    return lambda: Path(name).write_text(text)


def damage_the_trail():
    with closing(sqlite3.connect("audit.sqlite", isolation_level=None)) as store:
        triggers = store.execute("SELECT name FROM sqlite_master WHERE type = 'trigger'")
        for (name,) in triggers.fetchall():
            store.execute(f"DROP TRIGGER {name}")
        store.execute("UPDATE playbook_audit_records SET body = '{' WHERE sequence = 1")


def write_versions(old, new):
    def prepare():
        for name, condition in (("old", old), ("new", new)):
            rule = {"rule_id": name, "condition": condition, "outcome": "LOCK"}
            playbook = {
                "use_case_id": "small",
                "version": "1.0.0",
                "input_context": [{"field_name": "account_id"}],
                "baseline_catalog_refs": ["logins@1.0.0"],
                "labels": [{"label_id": "LOCK"}, {"label_id": "ALLOW"}],
                "decision_logic": {"hard_rules": [rule], "default_label": "ALLOW"},
            }
            Path(f"{name}.playbook.json").write_text(json.dumps(playbook))

    return prepare


def make_the_query_unsteady():
    """Its rows differ each time that it runs, so the self-check of a backtest must fail."""
    write_versions("logins.failed > 0", "logins.risk > 0.5")()
    Path("playbookc.lock").unlink()
    edit(Path("catalog/queries.sql"), "ip, risk, vpn", "ip, random() AS risk, vpn")
    cases = [f"a2,2026-06-01T12:{minute:02}:00Z\n" for minute in range(60)]
    Path("cases.csv").write_text("account_id,now\n" + "".join(cases))


def add_an_overlap():
    write_versions("logins.failed > 5", "logins.failed > 0")()
    earlier = '{"rule_id": "first", "condition": "logins.vpn", "outcome": "LOCK"}, '
    edit(Path("new.playbook.json"), '"hard_rules": [', f'"hard_rules": [{earlier}')


SLIP = change("logins.failed >= 10", "logins.faild >= 10")
WARNING = change("logins.country == 'FR'", "logins.country == FR")
UNTIDY = change("logins.failed >= 10", "logins.failed>=10")
BROKEN = change("logins.country == ", "logins.country = ")
WRONG_TEST = change("{rule: by_eq}", "{rule: by_ne}", "operations.tests.yaml")
BAD_TEST = change("{rule: by_eq}", "{rule: by_eqq}", "operations.tests.yaml")
BAD_CASE = change("a2,is_true", "nobody,is_true", "cases.csv")
STRICTER = change("sum(payouts.amount) > 0.25", "sum(payouts.amount) > 1000")
FAILED_QUERY = write("e.json", '{"logins": {"error": "timed out"}}')
VERSIONS = write_versions("logins.failed > 5", "logins.failed > 20")
SAME = write_versions("logins.failed > 5", "logins.failed >= 6")
# The same language, in two ways that no prover of patterns is likely to see through.
OPAQUE = write_versions(
    r"logins.ip matches '^(\pL\pL)+$'", r"logins.ip matches '^\pL(\pL\pL)*\pL$'"
)
DIFF = "diff old.playbook.json new.playbook.json"

# A name, the command, its exit status, and what to do to the project first.
OUTPUTS = [
    ("init", "init fresh", 0, None),
    ("check", f"check {SOURCE}", 1, SLIP),
    ("check as sarif", f"check {SOURCE} --format sarif", 1, SLIP),
    ("fmt", "fmt --check", 1, UNTIDY),
    ("fmt of a fault", "fmt", 1, BROKEN),
    ("build", "build . -o built", 0, None),
    ("build of a fault", "build . -o built", 1, SLIP),
    ("test", "test --coverage", 1, WRONG_TEST),
    ("test of a fault", "test", 1, BAD_TEST),
    ("diff", DIFF, 1, VERSIONS),
    ("diff that is unknown", DIFF, 1, OPAQUE),
    ("run by a rule", BY_RULE, 0, None),
    ("run by a model", BY_MODEL, 0, None),
    ("run as coop", f"{BY_MODEL} --format coop", 0, None),
    ("run as coop for review", f"{ASK} --format coop", 0, None),
    ("run of cases", f"{RUN} --cases cases.csv", 1, BAD_CASE),
    ("run of prompts", f"{ASK} --show-prompt", 0, None),
    ("sql", f"sql {BUNDLE}", 0, None),
    ("sql of a backtest", f"sql {BUNDLE} --backtest", 0, None),
    ("backtest", f"{BACKTEST} --against {SOURCE}", 0, STRICTER),
    ("backtest of a refused case", BACKTEST, 1, BAD_CASE),
    (
        "backtest that fails its self-check",
        "backtest new.playbook.json --db data --cases cases.csv", 1, make_the_query_unsteady,
    ),
    (
        "backtest with an overlap", "backtest new.playbook.json --db data --cases cases.csv", 0,
        add_an_overlap,
    ),
    ("eval", f"{EVAL} --record recording.jsonl --max-wrong-automatic 0", 1, None),
    ("golden", f"{GOLDEN} -o new.jsonl", 0, None),
    ("audit list", f"audit list {AUDIT}", 1, damage_the_trail),
    ("audit show", f"audit show two-rounds {AUDIT}", 0, None),
    ("audit verify", f"audit verify {AUDIT}", 1, damage_the_trail),
    ("audit replay", f"audit replay {AUDIT}", 1, damage_the_trail),
    ("audit replay with", f"audit replay sum {AUDIT} --with {SOURCE}", 1, STRICTER),
    ("explain", "explain", 0, None),
    ("explain a code", "explain bare-word", 0, None),
]  # fmt: skip


@pytest.mark.parametrize(
    ("name", "command", "status", "prepare"), OUTPUTS, ids=[each[0] for each in OUTPUTS]
)
def test_json_output(name, command, status, prepare):
    if prepare:
        prepare()
    if "--format" not in command:
        command += " --format json"
    output = playbookc(*command.split(), status=status).stdout
    if name == "run of cases":
        output = f"[{','.join(output.splitlines())}]"
    assert_kept("json", name, shape(json.loads(output)))


def test_a_new_record_has_the_keys_of_a_stored_one():
    playbookc(*BY_MODEL.split(), "--audit", "new.db", "--session-id", "s")
    assert_kept("json", "audit show", shape(as_json("audit", "show", "s", "--audit", "new.db")))


def test_a_failed_query_in_a_result():
    FAILED_QUERY()
    result = as_json("run", BUNDLE, "--evidence", "e.json", "-i", "account_id=a1", "probe=ge")
    assert (result["evidence"]["logins"]["error"], result["route"]) == ("timed out", "review")
    assert result["undecided_rules"] == ["by_ge"]


def test_the_words_in_json_output():
    def states(*more, status=0):
        outputs = as_json("build", ".", "-o", "built", *more, status=status)["outputs"]
        return [each["state"] for each in outputs if "bundle" in each["path"]]

    def golden(*more, status=0):
        return as_json(*GOLDEN.split(), "-o", "new.jsonl", *more, status=status)["status"]

    assert (states("--check", status=1), golden("--check", status=1)) == (["missing"], "missing")
    assert (states(), golden()) == (["written"], "written")
    assert (states("--check"), golden("--check")) == (["up to date"], "current")
    STRICTER()
    edit(Path("data/logins.csv"), "FR", "NL")
    assert states("--check", status=1) == ["out of date"]
    assert golden("--check", status=1) == "drifted"
    VERSIONS()
    [found] = as_json(*DIFF.split(), status=1)["changes"]
    assert (found["before"], found["before_rule"], found["after"]) == ("LOCK", "old", None)


def test_the_columns_of_a_backtest():
    playbookc(*BACKTEST.split(), "--against", SOURCE, "--out", "out.csv")
    header = Path("out.csv").read_text().splitlines()[0]
    assert_kept("command line", "backtest --out", header.split(","))


@pytest.mark.parametrize(
    ("command", "status", "prepare"),
    [
        ("--version", 0, None),
        ("-h", 0, None),
        ("nonsense", 2, None),
        ("check --nonsense", 2, None),
        ("check", 0, WARNING),
        ("check --strict", 1, WARNING),
        ("check --fix", 0, BROKEN),
        ("check --format github", 1, SLIP),
        ("check absent.playbook.yaml", 2, None),
        ("check", 2, lambda: [path.unlink() for path in Path().rglob("*.*") if path.is_file()]),
        ("fmt", 0, UNTIDY),
        ("fmt absent", 2, None),
        ("test --min-coverage 100% --junit out.xml", 0, None),
        ("test --min-coverage 101", 2, None),
        ("test", 1, lambda: Path("operations.tests.yaml").unlink()),
        (DIFF, 0, SAME),
        (f"diff {BUNDLE} {SOURCE}", 2, SLIP),
        ("build .", 2, None),
        ("init .", 2, None),
        (f"{BY_RULE} --jobs 1024 --format html", 0, None),
        (f"{BY_RULE} --jobs 0", 2, None),
        (f"{RUN} -i account_id=nobody", 2, None),
        (f"{RUN} -i account_id=a1 typo=1", 2, None),
        (f"run {SOURCE} --db data -i account_id=a1", 1, SLIP),
        (f"run {BUNDLE} --db absent -i account_id=a1", 2, None),
        (f"{BY_RULE} {AUDIT} --session-id sum", 2, None),
        (BY_RULE, 2, write("playbookc.toml", "max_rowz = 1")),
        (f"sql {BUNDLE} --dialect spark", 2, None),
        (f"{BACKTEST} --per-case --sample 0 --report out.html", 0, None),
        (f"backtest {BUNDLE} --db absent --cases cases.csv", 2, None),
        (f"{EVAL} --min-accuracy 0 --limit 1", 0, None),
        (f"{EVAL} --min-accuracy 1", 1, None),
        (f"{EVAL} --slice absent", 2, None),
        (f"{GOLDEN} -o new.jsonl", 2, BAD_CASE),
        (f"audit list {AUDIT}", 0, None),
        (f"audit show absent {AUDIT}", 2, None),
        (f"audit verify {AUDIT} --head {'1' * 64}", 1, None),
        ("audit replay --audit absent.db", 2, None),
        ("explain absent-code", 2, None),
        ("schema -o schemas", 0, None),
        ("serve absent --db data", 2, None),
    ],
)
def test_exit_statuses(command, status, prepare):
    if prepare:
        prepare()
    playbookc(*command.split(), status=status)


def test_the_exit_status_when_the_reader_has_gone():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as output:
        assert subprocess.run([*PROGRAM, "explain"], stdout=output).returncode == 141


def test_the_exit_status_of_an_interruption(held_model):
    options, asked, _ = held_model
    # A shell that starts the tests in the background has them ignore the signal.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        process = subprocess.Popen([*PROGRAM, *ASK.split(), *options])
    finally:
        signal.signal(signal.SIGINT, before)
    with process:
        assert asked.wait(60)
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130


@pytest.fixture(params=["file", "environment"])
def settle(request, monkeypatch):
    """Gives settings in one of the two ways."""

    def settle(**settings):
        if request.param == "file":
            lines = [f"{name} = {json.dumps(value)}\n" for name, value in settings.items()]
            Path("playbookc.toml").write_text("".join(lines))
        else:
            for name, value in settings.items():
                monkeypatch.setenv(f"PLAYBOOKC_{name.upper()}", json.dumps(value).strip('"'))

    return settle


@pytest.fixture
def model():
    with ModelServer(openai_answer(Path("verdict.json").read_text())) as server:
        yield server


def test_settings(settle, model):
    settle(
        database="data", audit="new.db", max_rows=1, model="openai:named", base_url=model.url,
        model_timeout=77, evidence_budget=5000, max_tokens=99, structured_output=False,
        token_limit_field="max_completion_tokens", temperature=0.5,
    )  # fmt: skip
    result = as_json("run", BUNDLE, "-i", "account_id=a1", "--session-id", "s")
    assert "error" in result["evidence"]["logins"] and len(result["evidence"]["account"]) == 1
    sent = model.requests[0].body
    assert (sent["model"], sent["max_completion_tokens"], sent["temperature"]) == ("named", 99, 0.5)
    assert "response_format" not in sent
    record = as_json("audit", "show", "s")
    assert (record["exchanges"][0]["timeout"], record["model"]["evidence_budget"]) == (77, 5000)


def test_the_defaults_of_settings(model):
    more = ("--model", "openai:m", "--base-url", model.url, "--audit", "new.db")
    playbookc(*ASK.split(), *more, "--session-id", "s")
    sent = model.requests[0].body
    assert sent["max_tokens"] >= 2048 and "response_format" in sent and "temperature" not in sent
    record = as_json("audit", "show", "s", "--audit", "new.db")
    assert (record["exchanges"][0]["timeout"], record["model"]["evidence_budget"]) == (120, 32000)
    Path("e.json").write_text(json.dumps({"logins": [{}] * 10_000, "payouts": [{}] * 10_001}))
    evidence = as_json("run", BUNDLE, "--evidence", "e.json", "-i", "account_id=a1")["evidence"]
    assert len(evidence["logins"]) == 10_000 and "error" in evidence["payouts"]


def test_the_dialect_setting(settle):
    assert as_json("sql", SOURCE)["dialect"] == "duckdb"
    Path("playbookc.lock").unlink()
    settle(dialect="postgres")
    assert as_json("sql", SOURCE)["dialect"] == "postgres"


def test_the_query_timeout_setting(settle, postgres_server):
    def in_force():
        result = as_json("run", SOURCE, "--db", postgres_server.url, "-i", "account_id=a1")
        return int(result["evidence"]["marks"][0]["given"])

    Path("playbookc.lock").unlink()
    old = "given, held FROM marks WHERE account_id = :account_id"
    new = "setting AS given, name AS held FROM pg_settings WHERE name = 'statement_timeout'"
    edit(Path("catalog/queries.sql"), old, new)
    assert 9000 < in_force() <= 10_000
    settle(query_timeout=7)
    assert 6000 < in_force() <= 7000


def test_an_option_comes_before_the_environment_and_that_before_the_file():
    Path("playbookc.toml").write_text('database = "absent"')
    run = ("run", BUNDLE, "--cases", "cases.csv")
    playbookc(*run, status=2)
    assert len(json_lines(*run, env={"PLAYBOOKC_DATABASE": "data"})) == 4
    assert len(json_lines(*run, "--db", "data", env={"PLAYBOOKC_DATABASE": "absent"})) == 4
