"""The playbooks in playbooks/, on the invented data and model-labelled cases in examples/."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import as_json, playbookc
from playbook_compiler import check_playbook, compile_playbook
from playbook_runtime import Runner, open_evidence
from playbookc.inputs.cases import read_cases

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
PLAYBOOKS = ROOT / "playbooks"
EXAMPLES = ROOT / "examples"

# The rule that decides each case, or None where it is left to the model.
RULES = {
    "account_takeover": {
        "acct_cashout": "cash_out",
        "acct_guessed": "guessed_and_locked_out",
        "acct_lost_phone": "stranger_changed_recovery",
        "acct_targeted": "guessing_held_off",
        "acct_regular": "familiar_sign_ins",  # has a stranger's sign-in after the clock
        "acct_forgetful": "familiar_sign_ins",
        "acct_traveller": None,
        "acct_newcomer": None,
    },
    "card_testing": {
        "pay_many_cards": "many_cards",
        "pay_guessing": "guessing_details",
        "pay_probe": "probe_then_spend",
        "pay_risky": "high_risk",
        "pay_three_cards": None,  # only the shadow rule matches
        "pay_typo": None,
        "pay_family": None,
    },
    "known_hash_match": {
        "up_critical": "critical_exact_match",
        "up_critical_near": "critical_near_match",  # is an exact standard match too
        "up_standard": "standard_exact_match",
        "up_near": "other_near_match",
        "up_unscanned": "not_scanned",
        "up_clean": "clean_scan",
        "up_distant": "clean_scan",
        "up_withdrawn": "clean_scan",
        "up_second_try": None,
    },
    "comment_spam": {
        "c_subscribe": "asks_for_subscribers",  # is stored twice
        "c_undated": "self_promotion",
        "c_money": "money_offer",
        "c_link": "off_site_link",
        "c_likes": "like_farming",
        "c_chain": "copied_text",
        "c_links": "repeated_links",
        "c_fan": None,
        "c_praise": None,
        "c_disguised": None,
    },
}

each_playbook = pytest.mark.parametrize("name", RULES)


def path_of(name):
    return PLAYBOOKS / f"{name}.playbook.yaml"


def run_cases(name, store, cases=None):
    """Return each case and its result, by the value of the playbook's one input."""
    bundle = compile_playbook(path_of(name))
    runner = Runner(bundle, evidence=store)
    runs = {}
    for case in read_cases(cases or EXAMPLES / "cases" / f"{name}.csv", bundle.plan.inputs):
        assert case.problem is None
        (key,) = case.inputs.values()
        runs[key] = case, runner.run(case.inputs, now=case.now, session_id=key)
    return runs


@pytest.fixture(scope="module")
def duckdb_store():
    with open_evidence(EXAMPLES / "data") as store:
        yield store


@pytest.fixture(scope="module")
def postgres_store(postgres_server):
    import psycopg

    url = postgres_server.create_database((PLAYBOOKS / "catalog" / "schema.sql").read_text())
    with psycopg.connect(url) as connection, connection.cursor() as cursor:
        for path in (EXAMPLES / "data").glob("*.csv"):
            text = path.read_text(encoding="utf-8")
            columns = text.partition("\n")[0]
            with cursor.copy(f"COPY {path.stem} ({columns}) FROM STDIN CSV HEADER") as copy:
                copy.write(text)
    with open_evidence(url) as store:
        yield store


def test_every_playbook_is_covered():
    assert set(PLAYBOOKS.glob("*.playbook.yaml")) == set(map(path_of, RULES))


@each_playbook
def test_no_diagnostics(name):
    assert check_playbook(path_of(name)) == []


@each_playbook
def test_every_rule_has_a_case(name):
    rules = {rule.id for rule in compile_playbook(path_of(name)).plan.rules}
    assert rules == set(RULES[name].values()) - {None}


@each_playbook
def test_cases_get_their_rules(name, duckdb_store):
    runs = run_cases(name, duckdb_store)
    assert {key: result.hard_rule_triggered for key, (_, result) in runs.items()} == RULES[name]
    for key, (case, result) in runs.items():
        assert not result.undecided_rules, key
        assert not any(isinstance(rows, dict) for rows in result.evidence.values()), key
        if result.hard_rule_triggered:
            assert result.label == case.expected_label, key
        is_open = RULES[name][key] is None and name != "card_testing"  # which asks no model
        to_person = is_open or result.label in ("SUSPICIOUS", "NEEDS_REVIEW")
        assert result.route == ("review" if to_person else "auto"), key


@each_playbook
def test_postgres_gives_the_same_results(name, duckdb_store, postgres_store):
    def results(store):
        runs = run_cases(name, store)
        return {key: result.to_dict() | {"duration_ms": 0} for key, (_, result) in runs.items()}

    assert results(postgres_store) == results(duckdb_store)


def test_the_query_only_the_model_asks_for_runs_on_both(duckdb_store, postgres_store, tmp_path):
    (tmp_path / "only.catalog.sql").write_text(
        (PLAYBOOKS / "catalog" / "support_messages.sql").read_text()
    )
    (tmp_path / "only.playbook.yaml").write_text(
        "use_case_id: only\nversion: 1.0.0\n"
        "input_context: [{field_name: account_id, field_type: string}]\n"
        "baseline_catalog_refs: [support_messages@1.0.0]\n"
        "labels: [{label_id: A, severity: INFO}]\ndecision_logic: {default_label: A}\n"
    )
    bundle = compile_playbook(tmp_path / "only.playbook.yaml")
    first, second = (
        Runner(bundle, evidence=store)
        .run({"account_id": "acct_traveller"}, now="2026-06-01T12:00:00Z")
        .evidence["support_messages"]
        for store in (duckdb_store, postgres_store)
    )
    assert first == second
    assert "Japan" in first[0]["message"]


def test_youtube_spam_script(tmp_path):
    header = "COMMENT_ID,AUTHOR,DATE,CONTENT,CLASS\n"
    (tmp_path / "Youtube01-One.csv").write_text(
        header + 'a,x,2015-01-02T03:04:05.678000,"Fine,\ntune",0\nb,y,,plz sub to my kazoo,1\n'
    )
    (tmp_path / "Youtube02-Two.csv").write_text(header + "c,z,2015-01-03T00:00:00,Hello,0\n")
    out = tmp_path / "out"
    command = [sys.executable, EXAMPLES / "youtube_spam.py", tmp_path, out, "--videos"]

    refused = subprocess.run([*command, "Three"], capture_output=True, text=True)
    assert refused.returncode == 2
    assert "choose from One, Two" in refused.stderr

    subprocess.run([*command, "One"], check=True, capture_output=True)
    with open_evidence(out / "data") as store:
        runs = run_cases("comment_spam", store, out / "cases.csv")
    assert {key: (case.expected_label, result.label) for key, (case, result) in runs.items()} == {
        "a": ("NOT_SPAM", "NOT_SPAM"),
        "b": ("SPAM", "SPAM"),
    }


def test_the_playbooks_for_events_are_clean_and_tested():
    playbookc("check", EXAMPLES / "events", "--strict")
    playbookc("fmt", EXAMPLES / "events", "--check")
    playbookc("test", EXAMPLES / "events", "--min-coverage", 100)


def test_the_commands_shown_for_events(tmp_path, monkeypatch):
    shutil.copytree(EXAMPLES / "events", tmp_path / "events")
    payment, post = re.findall(r"(?m)^playbookc ([^#\n]*)", (PLAYBOOKS / "README.md").read_text())
    monkeypatch.chdir(tmp_path / "events" / "payments")
    assert as_json(*payment.split())["hard_rule_triggered"] == "unusual_amount"
    monkeypatch.chdir(tmp_path / "events" / "posts")
    assert [as_json(*post.split())["label"] for _ in range(3)] == ["REMOVE", "REMOVE", "SUSPEND"]
