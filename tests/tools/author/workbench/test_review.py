"""The verdict on a change, and what it is compared with."""

import pytest

from payment_project import CASES, PLAYBOOK, SHADOW, commit, make_project
from playbookc.actions.listener import SILENT
from playbookc.actions.review import (
    Earlier,
    measure_change,
    overall_verdict,
    prove_change,
    texts_of,
)
from playbookc.author.workbench.bench import Bench
from playbookc.author.workbench.wording import step_words
from playbookc.project.revisions import last_commit, why_no_commit
from playbookc.reports.tables.backtest import shifts


def saved(path):
    return Earlier(texts_of(path), "it began")


def weigh(path, text):
    given = (path, {path: text}, last_commit(path), saved(path), SILENT)
    return prove_change(*given), measure_change(*given)


@pytest.mark.parametrize(
    ("text", "verdict"),
    [
        (PLAYBOOK + "# a remark\n", ("good", "No decision changes")),
        (PLAYBOOK.replace("95", "65"), ("warn", "A trade-off: 2 fixed, 1 broken")),
        (PLAYBOOK.replace("95", "85"), ("bad", "Worse: 0 fixed, 1 broken")),
        (PLAYBOOK.replace("95", "95 or input.amount == 70"), ("good", "Better: 1 fixed, 0 broken")),
        (
            PLAYBOOK.replace("95", "96"),
            ("warn", "Check first: no past case changes, but others may"),
        ),
        (PLAYBOOK.replace("95", "2000"), ("bad", "Do not ship: 1 guarantee broken")),
        (SHADOW, ("warn", "No decision changes: only shadow rules differ")),
        (
            PLAYBOOK.partition("guarantees")[0],
            ("warn", "No decision changes; but it removes or rewords 1 guarantee"),
        ),
        (PLAYBOOK.replace("huge_is", "vast_is"), ("good", "No decision changes")),
        (
            PLAYBOOK
            + "  - {guarantee_id: x, when: 5 < input.amount and input.amount < 3, label: BLOCK}\n",
            ("warn", "No decision changes; but 1 guarantee can never apply"),
        ),
    ],
    ids=lambda each: each[1] if isinstance(each, tuple) else "",
)
def test_the_verdict(tmp_path, text, verdict):
    assert overall_verdict(*weigh(make_project(tmp_path), text)) == verdict


def test_a_better_change_is_not_called_so_while_a_check_fails_or_is_missing(tmp_path):
    proofs, summary = weigh(
        make_project(tmp_path), PLAYBOOK.replace("95", "95 or input.amount == 70")
    )
    assert overall_verdict(proofs, summary, 2) == ("bad", "Do not ship: 2 tests failing")
    assert overall_verdict(proofs, summary, 0, "no tests ran") == (
        "warn",
        "Cannot tell: no tests ran",
    )
    assert overall_verdict(proofs, summary, warnings=1) == (
        "warn",
        "Better: 1 fixed, 0 broken; but it has 1 warning",
    )
    assert overall_verdict(proofs, None).headline.startswith("Cannot tell")


def test_it_is_compared_with_the_last_commit_or_else_with_what_is_saved(tmp_path):
    path, wider = make_project(tmp_path), PLAYBOOK.replace("95", "65")
    assert "it began, since this folder keeps no older versions" in weigh(path, wider)[0].against
    commit(tmp_path)
    path.write_text(wider)
    proofs, summary = weigh(path, wider)
    assert (proofs.against[:30], summary["against"]["fixed"]) == (
        "Compared with the last commit,",
        2,
    )
    path.write_text("a: [")
    commit(tmp_path)
    proofs, summary = weigh(path, wider)
    assert (proofs.differences, summary["against"]) == (None, None)
    assert "no earlier version" in overall_verdict(proofs, summary).headline
    path.write_text(PLAYBOOK)
    assert "it began, since the last commit cannot be used" in weigh(path, wider)[0].against


def test_a_playbook_is_not_compared_with_itself(tmp_path):
    given = (path := make_project(tmp_path), {}, None, saved(path), SILENT)
    verdict = overall_verdict(prove_change(*given), measure_change(*given))
    assert verdict == ("warn", "Cannot tell: there is no earlier version to compare with")


def test_the_verdict_is_not_green_if_cases_or_the_last_commit_could_not_be_used(tmp_path):
    path, better = make_project(tmp_path), PLAYBOOK.replace("95", "95 or input.amount == 70")
    path.write_text("a: [")
    commit(tmp_path)
    path.write_text(PLAYBOOK)
    (tmp_path / "cases.csv").write_text(CASES + "much,ALLOW\n" * 90)
    assert overall_verdict(*weigh(path, better)) == (
        "warn",
        "Better: 1 fixed, 0 broken; but the last commit could not be compared with, "
        "and 90 cases got no answer",
    )


def test_a_guarantee_that_was_weakened_since_the_last_commit_is_named(tmp_path):
    path, weaker = make_project(tmp_path), PLAYBOOK.replace("1000", "5000")
    commit(tmp_path)
    path.write_text(weaker)
    assert prove_change(path, {}, last_commit(path), saved(path), SILENT).withdrawn == [
        "huge_is_blocked"
    ]


def test_the_playbooks_that_share_a_changed_list_are_found(tmp_path):
    make_project(tmp_path)
    (words := tmp_path / "words.txt").write_text("one\n")
    (tmp_path / "a.definitions.yaml").write_text("lists: {words: words.txt}\n")
    (tmp_path / "direct.playbook.yaml").write_text(PLAYBOOK + "lists: {words: ./words.txt}\n")
    (tmp_path / "imports.playbook.yaml").write_text(PLAYBOOK + "imports: [a.definitions.yaml]\n")
    bench = Bench(tmp_path, tmp_path)
    bench.files.change("Empty the list", {words: ""})
    assert {path.name: files for path, files in bench.touched().items()} == {
        "direct.playbook.yaml": [words],
        "imports.playbook.yaml": [words],
    }


def test_without_git_saving_does_not_change_what_is_compared_with(tmp_path):
    path, amounts = make_project(tmp_path), tmp_path / "amounts.definitions.yaml"
    amounts.write_text("definitions: {odd: [1]}\n")
    text = PLAYBOOK.replace("95", "95 or input.amount in odd")
    path.write_text(f"{text}imports: [{amounts.name}]\n")
    bench = Bench(tmp_path, tmp_path)
    bench.files.change("Add an amount", {amounts: "definitions: {odd: [1, 70]}\n"})
    bench.files.save()
    given = (path, {}, None, bench.earlier(path), SILENT)
    proofs = prove_change(*given)
    assert "as it was when this workbench started" in proofs.against
    assert proofs.rules == [("Changed", ["large"])]
    assert overall_verdict(proofs, measure_change(*given)).headline == "Better: 1 fixed, 0 broken"


def test_the_reason_for_having_no_commit_is_the_true_one(tmp_path, monkeypatch):
    path = make_project(tmp_path)
    (tmp_path / ".git").write_text("damaged")
    assert why_no_commit(path).startswith("git would not read this folder")
    (tmp_path / ".git").unlink()
    commit(tmp_path)
    assert "not been committed" in why_no_commit(tmp_path / "new.playbook.yaml")
    monkeypatch.setenv("PATH", "")
    assert why_no_commit(path).startswith("git is not installed")


def test_every_rule_that_differs_is_named(tmp_path):
    def playbook(*rules):
        lines = "".join(
            f"    - {{rule_id: {name}, condition: input.amount == {n}, "
            f"outcome: BLOCK, status: {x}}}\n"
            for name, n, x in map(str.split, rules)
        )
        return PLAYBOOK.replace("  unmatched:", f"{lines}  unmatched:")

    path = make_project(tmp_path)
    path.write_text(
        playbook(
            "a 1 shadow", "b 2 off", "c 3 live", "d 4 live", "e 5 live", "f 6 live", "g 7 live"
        )
    )
    new = playbook(
        "g 7 live", "a 1 live", "b 2 live", "c 3 off", "d 4 shadow", "e 8 live", "h 9 live"
    )
    assert dict(weigh(path, new)[0].rules) == {
        "Added": ["h"],
        "Removed": ["f"],
        "Made live": ["a", "b"],
        "Made a shadow rule": ["d"],
        "Turned off": ["c"],
        "Changed": ["e"],
        "Moved": ["g"],
    }


def test_a_figure_that_is_new_or_has_hardly_moved_says_so(tmp_path):
    path = make_project(tmp_path)
    (tmp_path / "cases.csv").write_text(CASES + "10,ALLOW\n" * 2000)
    path.write_text(PLAYBOOK.replace("95", "500"))
    block, allow = shifts(weigh(path, PLAYBOOK.replace("95", "85"))[1]).cells()
    assert [x.text for x in block[1:]] == ["50.0% (none before)", "0.0% → 33.3%"]
    assert (allow[2].text, allow[2].tone) == (">99.9% (about the same)", "")


def test_progress_is_in_plain_words():
    assert step_words("Running `pay` on duckdb") == "Trying the rules on the past cases"
    assert step_words("Reading `t.amount`") == "Reading t.amount"
