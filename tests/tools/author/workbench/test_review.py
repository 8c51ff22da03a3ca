"""The verdict on a change, and what it is compared with."""

import pytest

from payment_project import PLAYBOOK, SHADOW, commit, make_project
from playbookc.actions.listener import SILENT
from playbookc.actions.review import measure_change, overall_verdict, prove_change
from playbookc.author.workbench.bench import Bench
from playbookc.project.revisions import last_commit


def weigh(path, text):
    given = (path, {path: text}, last_commit(path), SILENT)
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
    assert overall_verdict(proofs, None).headline.startswith("Cannot tell")


def test_it_is_compared_with_the_last_commit_or_else_with_what_is_saved(tmp_path):
    path, wider = make_project(tmp_path), PLAYBOOK.replace("95", "65")
    assert "last saved, since it is in no git commit" in weigh(path, wider)[0].against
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
    assert "last saved, since the last commit cannot be used" in weigh(path, wider)[0].against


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
