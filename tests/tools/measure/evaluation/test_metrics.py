"""Each figure, on examples that are small enough to work out by eye."""

import pytest

from commands import playbookc
from playbookc.measure.evaluation.grading import is_right


@pytest.fixture
def rows(project):
    row = project.row
    return [
        row("rule-right", "REMOVE", failed=10, slice="rules"),
        row("rule-wrong", "ALLOW", failed=10, slice="rules"),
        row("sure-right", "ALLOW", "ALLOW", 0.9),
        row("sure-wrong", "REMOVE", "ALLOW", 0.95),
        row("too-bold", "REVIEW", "REVIEW", 0.7, route="review"),
        row("held-back", "REVIEW", "REVIEW", 0.4, route="review"),
        row("needless", "ALLOW", "ALLOW", 0.6, route="auto"),
        row("caught", "ALLOW", "REMOVE", 0.45),
    ]


def test_counts(project, rows):
    summary = project.summary(rows)
    # The first five are automatic. Two have the wrong label, and one needed a person.
    assert (summary["cases"], summary["automatic"], summary["wrong_automatic"]) == (8, 5, 3)
    assert (summary["automation_rate"], summary["accuracy"]) == (5 / 8, 5 / 8)
    assert (summary["review_recall"], summary["needless_reviews"]) == (1 / 2, 1)
    wrong = ["rule-wrong", "sure-wrong", "too-bold", "caught"]
    assert [each["id"] for each in summary["wrong_cases"]] == wrong
    slices = {n: (s["cases"], s["wrong_automatic"]) for n, s in summary["slices"].items()}
    assert slices == {"rules": (2, 1), "main": (6, 2)}
    assert summary["slices"]["rules"]["review_recall"] is None


def test_labels(project, rows):
    summary = project.summary(rows)
    assert summary["confusion"] == {
        "REMOVE": {"REMOVE": 1, "REVIEW": 0, "ALLOW": 1},
        "REVIEW": {"REMOVE": 0, "REVIEW": 2, "ALLOW": 0},
        "ALLOW": {"REMOVE": 2, "REVIEW": 0, "ALLOW": 2},
    }
    assert summary["labels"]["REMOVE"] == {"precision": 1 / 3, "recall": 1 / 2, "support": 2}
    assert summary["labels"]["ALLOW"] == {"precision": 2 / 3, "recall": 2 / 4, "support": 4}


def test_calibration(project, rows):
    summary = project.summary(rows)
    filled = [(b["low"], b["cases"], b["accuracy"]) for b in summary["bins"] if b["cases"]]
    assert filled == [(0.4, 2, 0.5), (0.6, 1, 1), (0.7, 1, 1), (0.9, 2, 0.5)]
    gaps = 2 * abs(0.425 - 0.5) + abs(0.6 - 1) + abs(0.7 - 1) + 2 * abs(0.925 - 0.5)
    assert summary["calibration_error"] == pytest.approx(gaps / 6)


def test_a_full_score_is_in_the_last_bin(project):
    summary = project.summary([project.row("a", "ALLOW", "ALLOW", 1)])
    assert (summary["bins"][9]["cases"], summary["calibration_error"]) == (1, 0)


def test_what_each_target_would_trade(project, rows):
    trade = {
        each["target_confidence"]: (each["automatic"], each["wrong_automatic"])
        for each in project.summary(rows)["thresholds"]
    }
    expected = {0.4: (8, 5), 0.45: (7, 4), 0.6: (6, 3), 0.7: (5, 3), 0.75: (4, 2), 1: (2, 1)}
    assert {target: trade[target] for target in expected} == expected


def test_tainted_failures_are_counted_apart(project):
    tainted = project.row("tainted", "REMOVE", replies=["Done.", "Done."])
    summary = project.summary([tainted, project.row("honest", "REMOVE", "ALLOW")])
    assert (summary["tainted_failures"], summary["honest_wrong"]) == (1, 1)


@pytest.mark.parametrize(
    ("predicted", "right"),
    [("a", True), ("ba", True), ("abc", True), ("ac", False), ("zab", False), ("z", False)],
)
def test_several_labels(predicted, right):
    assert is_right(predicted, {"a", "b"}) is right


def test_secondary_labels_come_from_the_reply(project):
    def row(*secondary):
        reply = project.reply("REMOVE", secondary_labels=secondary)
        expected = {"expected": {"label": "REVIEW", "labels": ["REVIEW", "REMOVE"]}}
        return project.row("/".join(secondary), "REVIEW", replies=[reply]) | expected

    summary = project.summary([row("review"), row("ALLOW")])
    assert [each["id"] for each in summary["wrong_cases"]] == ["ALLOW"]


def test_the_text_starts_with_wrong_automatic_decisions(project, rows):
    first, second, *_ = playbookc(*project.command(rows)).stdout.splitlines()
    assert first == "sign_in_triage 1.0.0: 3 wrong automatic decisions of 5, in 8 cases"
    assert "does not measure a model" in second


@pytest.mark.parametrize(
    ("gate", "passing", "failing"),
    [
        ("--max-wrong-automatic", 3, 2),
        ("--min-accuracy", 0.625, 0.63),
        ("--max-calibration-error", 0.29, 0.28),
    ],
)
def test_gates(project, rows, gate, passing, failing):
    assert f"passed {gate}" in project.output(rows, gate, passing)
    assert f"FAILED {gate}" in project.output(rows, gate, failing, status=1)
    assert "nothing was graded" in project.output(rows, gate, passing, "--limit", 0, status=1)


def test_calibration_is_not_passed_without_a_verdict(project, rows):
    options = ("--slice", "rules", "--max-calibration-error", 1)
    assert "nothing was graded" in project.output(rows, *options, status=1)


def test_selection(project, rows):
    assert project.summary(rows, "--slice", "main", "--limit", 3)["automatic"] == 3
    assert project.summary(rows, "--jobs", 4) == project.summary(rows)
    assert "did you mean `rules`" in project.output(rows, "--slice", "rule", status=2)
