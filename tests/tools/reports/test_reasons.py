"""A failed test, and a run's text, can speak of any condition."""

from playbook_runtime import RecordedEvidence, Runner
from playbookc.author.testing.reasons import account_for_rules
from projects import compile_project, rules

SCORES = {"risk": [{"signal_id": "s", "when": "sequence(logins then logins)", "points": 5}]}
REASONS = {
    "peak(count(logins) within 1d) >= 3": "peak(count(logins) within 1d) is 1",
    "sequence(logins then logins.vpn)": "`sequence(logins then logins.vpn)` is false",
    "sequence(logins.vpn then no logins within 1h)": "within 1h)` is false",
    "risk > 1": "risk is 0",
    "previous(logins.failed) > 1": "previous(logins.failed) has no value",
    "has_word(logins.ip, ['a', 'b', 'c', 'd', 'e', 'f', 'g'])": "[7 entries])` is false",
}


def test_why_each_newer_form_missed(tmp_path):
    bundle = compile_project(tmp_path, rules(*REASONS, scores=SCORES))
    evidence = RecordedEvidence({"logins": [{"seen": "2026-01-01T00:00:00Z"}]})
    accounts = account_for_rules(bundle.plan, Runner(bundle, evidence).run({"account_id": "a1"}))
    for account, reason in zip(accounts, REASONS.values(), strict=True):
        assert reason in account.because[0]


def test_a_value_whose_digits_never_end_is_shown_rounded(tmp_path):
    bundle = compile_project(tmp_path, rules("avg(logins.failed) > 1"))
    evidence = RecordedEvidence({"logins": [{"failed": 1}, {"failed": 0}, {"failed": 0}]})
    [account] = account_for_rules(bundle.plan, Runner(bundle, evidence).run({"account_id": "a1"}))
    assert account.because == [
        "`avg(logins.failed) > 1` is false: avg(logins.failed) is 0.3333333333333333"
    ]
