"""Unsaved work is never lost, and never reaches a file that it should not."""

import errno
import json
import os
import stat

import pytest

from playbook_runtime.errors import PlaybookError
from playbookc.author.workbench.line_diff import line_diff
from playbookc.author.workbench.own_folder import own_folder
from playbookc.author.workbench.working_copy import WorkingCopy
from playbookc.project.revisions import combined

PLAYBOOK = "use_case_id: a\nlists:\n  words: words.txt\n"


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "project"
    (root / ".playbookc").mkdir(parents=True)
    (root / "playbookc.toml").write_text("")
    (root / "a.playbook.yaml").write_text(PLAYBOOK)
    (root / "words.txt").write_text("one\n")
    return root


def start(root):
    return WorkingCopy(root, root / ".playbookc" / "unsaved.json")


def everything(folder):
    found = (x for x in folder.rglob("*") if x.is_file() and ".playbookc" not in x.parts)
    return {x: x.read_bytes() for x in found}


def test_saving_keeps_the_mark_the_line_ends_the_mode_and_a_link(root):
    (real := root / "real.txt").write_bytes(b"\xef\xbb\xbfone\r\n")
    real.chmod(0o640)
    (link := root / "link.txt").symlink_to("real.txt")
    files = start(root)
    files.change("Add", {link: files.text(link) + "two\r\n"})
    assert real.read_bytes() == b"\xef\xbb\xbfone\r\n"
    files.save()
    assert real.read_bytes() == b"\xef\xbb\xbfone\r\ntwo\r\n"
    assert link.is_symlink()
    assert stat.S_IMODE(real.stat().st_mode) == 0o640
    assert start(root).changes == {}


def test_unsaved_work_outlives_the_program_even_if_the_playbook_is_broken(root):
    texts = {root / "a.playbook.yaml": "a: [", root / "words.txt": "é\n", root / "l/new.txt": "x"}
    start(root).change("Type", texts)
    files = start(root)
    assert (files.unsaved, files.notices) == (texts, [])
    files.save()
    assert (root / "l/new.txt").read_text() == "x"


@pytest.mark.parametrize("disk", [b"theirs\n", b"caf\xe9\n", "one\n".encode("utf-16"), None])
@pytest.mark.parametrize("keeps_mine", [True, False])
def test_a_file_that_changed_on_disk_is_overwritten_only_by_choice(root, disk, keeps_mine):
    files, words = start(root), root / "words.txt"
    files.change("Type", {root / "a.playbook.yaml": PLAYBOOK + "#", words: "mine\n"})
    words.unlink() if disk is None else words.write_bytes(disk)
    before = everything(root)
    with pytest.raises(PlaybookError, match=r"words\.txt has changed on disk"):
        files.save()
    assert everything(root) == before
    [conflict] = files.conflicts()
    assert conflict.is_text == (disk == b"theirs\n")
    files.settle(conflict, "mine\n" if keeps_mine else None)
    start(root).save()
    assert everything(root).get(words) == (b"mine\n" if keeps_mine else disk)


def test_a_choice_holds_only_for_the_version_that_was_shown_and_can_be_undone(root):
    files, words = start(root), root / "words.txt"
    files.change("Type", {words: "mine\n"})
    words.write_bytes(b"\xe9")
    [shown] = files.conflicts()
    words.write_bytes(b"\xe8")
    with pytest.raises(PlaybookError, match="changed again"):
        files.settle(shown, "mine\n")
    files.settle(*files.conflicts(), None)
    assert files.changes == {}
    files.undo()
    files.settle(*files.conflicts(), "mine\n")
    words.write_text("newer\n")
    with pytest.raises(PlaybookError, match="changed on disk"):
        files.save()


def test_a_text_typed_before_the_tab_heard_of_the_disk_is_a_conflict(root):
    files, words = start(root), root / "words.txt"
    shown = files.text(words)
    words.write_text("theirs\n")
    files.change("Type", {words: shown + "two\n"})
    assert [each.disk for each in files.conflicts()] == ["theirs\n"]
    words.write_text("one\ntwo\n")
    files.follow_disk()
    assert files.changes == {}


def test_two_names_of_one_file_do_not_overwrite_each_other(root):
    (root / "link.txt").symlink_to("words.txt")
    files = start(root)
    files.change("Type", {root / "words.txt": "first\n", root / "link.txt": "second\n"})
    with pytest.raises(PlaybookError, match="changed on disk"):
        files.save()
    assert (root / "words.txt").read_text() == "first\n"
    assert files.unsaved == {root / "link.txt": "second\n"}


def test_changes_are_combined_only_if_they_do_not_touch():
    assert combined("a\r\nb\r\nc\r\n", "A\r\nb\r\nc\r\n", "a\r\nb\r\nC\r\n") == "A\r\nb\r\nC\r\n"
    assert combined("a\n", "b\n", "c\n") is None


FORBIDDEN = [
    "../outside.playbook.yaml", "out/outside.playbook.yaml", "out.playbook.yaml", ".git/config",
    ".git/x.playbook.yaml", "hook.playbook.yaml", "catalog/q.SQL", "sql.playbook.yaml",
    "playbookc.toml", "playbookc.lock", ".github/workflows/ci.yml", "a\0.txt", "\ud800.txt",
]  # fmt: skip


@pytest.fixture
def trapped(root):
    (root / "out").symlink_to(root.parent)
    (root / "out.playbook.yaml").symlink_to(root.parent / "outside.txt")
    (root / "hook.playbook.yaml").symlink_to(".git/config")
    (root / "sql.playbook.yaml").symlink_to("q.sql")
    return root


@pytest.mark.parametrize("name", FORBIDDEN, ids=ascii)
def test_only_an_authors_files_can_be_changed(trapped, name):
    with pytest.raises(PlaybookError):
        start(trapped).change("Type", {trapped / name: "x"})


@pytest.mark.parametrize(
    "stored",
    [
        *(json.dumps({x: [None, "x"]}) for x in [*FORBIDDEN, "conftest.py", "data/cases.csv", ""]),
        *("", "{", "[]", '{"words.txt": "ab"}', '{"words.txt": [1, "x"]}', "[" * 100_000),
        '{"words.txt": [null, "\\ud800"]}',
    ],
    ids=lambda stored: stored[:40],
)
def test_unsaved_work_that_is_damaged_or_planted_is_set_aside(trapped, stored):
    (trapped / ".playbookc/unsaved.json").write_text(stored)
    files = start(trapped)
    assert files.changes == {}
    assert "set aside as `.playbookc/unsaved.json.set-aside-1`" in files.notices[0]
    assert (trapped / ".playbookc/unsaved.json.set-aside-1").read_text() == stored


@pytest.mark.parametrize("link", [".playbookc", ".playbookc/unsaved.json", ".playbookc/.gitignore"])
def test_nothing_is_written_through_a_link_in_the_own_folder(root, link):
    (outside := root.parent / "outside").mkdir()
    (outside / "file").write_text("{}")
    if link == ".playbookc":
        (root / link).rmdir()
    (root / link).symlink_to(outside if link == ".playbookc" else outside / "file")
    told = []
    with own_folder(root, told.append):
        files = start(root)
        files.change("Type", {root / "words.txt": "x"})
    assert everything(outside) == {outside / "file": b"{}"}
    assert len(told + files.notices) == (0 if link.endswith("ignore") else 1)
    assert start(root).unsaved == {root / "words.txt": "x"}


def test_a_file_that_became_a_link_out_of_the_project_is_not_saved(root):
    files, outside = start(root), root.parent / "outside.txt"
    files.change("Type", {root / "words.txt": "x"})
    (root / "words.txt").rename(outside)
    (root / "words.txt").symlink_to(outside)
    with pytest.raises(PlaybookError, match="outside this project"):
        files.save()
    assert outside.read_text() == "one\n"


def test_a_second_workbench_is_refused_and_old_scratch_files_are_removed(root):
    (root / ".playbookc/scratch-old").mkdir()
    with own_folder(root, print) as (own, scratch):
        with pytest.raises(PlaybookError, match="open in another"), own_folder(root, print):
            pass
        assert list(map(str, own.glob("scratch-*"))) == [scratch]


def failing(code):
    def fail(*_, **__):
        raise OSError(code, os.strerror(code))

    return fail


def test_a_full_disk_is_told_and_loses_nothing(root, monkeypatch):
    files, before = start(root), everything(root)
    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing(errno.ENOSPC))
        files.change("Type", {root / "words.txt": "two\n"})
        assert "no space left on device" in files.problem
        with pytest.raises(PlaybookError, match=r"words\.txt was not saved: no space left"):
            files.save()
    assert everything(root) == before
    files.save()
    assert ((root / "words.txt").read_text(), files.problem) == ("two\n", None)


def test_a_read_only_folder_is_told(root, monkeypatch):
    monkeypatch.setattr(os, "mkdir", failing(errno.EROFS))  # root may write in any real one
    with pytest.raises(PlaybookError, match="read-only file system"), own_folder(root, print):
        pass


def test_a_line_diff_marks_what_changed_and_keeps_text_as_text():
    shown = line_diff("a\r\nif x > 5 <b>\r\n", "a\r\nif x > 70 <b>\r\n")
    assert "if x &gt; <mark>5</mark> &lt;b&gt;</td>" in shown
    assert "if x &gt; <mark>70</mark> &lt;b&gt;</td>" in shown
    assert "and 600 more changed lines" in line_diff("", "x\n" * 1_000)
    assert "<mark>b</mark>" in line_diff("x" * 9_000 + "a", "x" * 9_000 + "b")
