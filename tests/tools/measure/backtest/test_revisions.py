"""`git:REVISION`, in real repositories."""

import os
import shutil
import subprocess

import pytest

from commands import as_json, edit, give_up, playbookc


def git(*arguments):
    if shutil.which("git") is None:
        give_up("git is not installed")
    who = ("-c", "user.name=Test", "-c", "user.email=test@example.test", "-c", "commit.gpgsign=0")
    subprocess.run(["git", *who, *arguments], check=True, capture_output=True)


def commit():
    git("add", "--all", ":/")
    git("commit", "--allow-empty", "-m", "A step")


@pytest.fixture
def shop(shop):
    """The project is in a subfolder of its repository."""
    (shop.folder / "old.playbook.yaml").unlink()
    git("init", "..")
    commit()
    return shop


def moves(shop, *more, revision="git:HEAD"):
    against = as_json(*shop.command, "--against", revision, *more)["against"]
    return against["fixed"], against["broken"]


@pytest.mark.parametrize("mode", [(), ("--per-case",)])
@pytest.mark.parametrize("database", ["data", "data.sqlite"])
def test_the_old_sql_runs_under_the_same_id_and_version(shop, database, mode):
    edit(shop.query, "SELECT amount,", "SELECT amount / 2 AS amount,")
    against = as_json(*shop.command, "--against", "git:HEAD", "--db", database, *mode)["against"]
    assert (against["revision"], against["fixed"], against["broken"]) == ("HEAD", 2, 1)
    [example] = against["changes"][0]["examples"]
    assert [example[key]["orders.amount"] for key in ("old_values", "values")] == [120.5, 60.25]


def test_the_old_imports_and_schema_are_used(shop):
    shared = shop.folder / "shared.definitions.yaml"
    shared.write_text("definitions:\n  is_large: orders.amount > 100\n")
    schema = shop.folder / "catalog" / "schema.sql"
    schema.write_text("CREATE TABLE orders (id TEXT, amount DOUBLE, tries INT, buyer TEXT);")
    edit(shop.playbook, "orders.amount > 100", "is_large")
    edit(shop.playbook, "labels:", f"imports: [{shared.name}]\nlabels:")
    commit()
    edit(shared, "100", "200")
    assert moves(shop) == (2, 1)
    edit(schema, " tries INT,", "")
    commit()
    git("checkout", "HEAD~1", "--", schema)
    said = playbookc(*shop.command, "--against", "git:HEAD", status=2).stderr
    assert (
        "git:HEAD: the playbook of that revision does not compile: shop/catalog/orders.sql:5"
        in said
    )
    assert "`OLD.bundle.json`" in said


def test_a_linked_catalog_is_the_old_one_or_is_refused(shop, tmp_path_factory):
    (shop.folder / "playbookc.toml").write_text("")
    shutil.move("catalog", "../queries")
    os.symlink("../queries", "catalog")
    commit()
    edit(shop.query, "SELECT amount,", "SELECT amount / 2 AS amount,")
    assert moves(shop) == (2, 1)
    os.unlink("catalog")
    os.symlink(shutil.move("../queries", tmp_path_factory.mktemp("outside")), "catalog")
    commit()
    said = playbookc(*shop.command, "--against", "git:HEAD", status=2).stderr
    assert "`shop/catalog` is a link out of the repository" in said


def test_settings_that_git_does_not_hold_apply_to_both(shop):
    (shop.folder / "playbookc.toml").write_text('dialect = "sqlite"')
    assert playbookc("diff", "git:HEAD", shop.playbook).stdout.count("\n") == 1


def test_a_renamed_playbook(shop):
    git("mv", shop.playbook.name, "q.playbook.yaml")
    said = playbookc("diff", "git:HEAD", "q.playbook.yaml", status=2).stderr
    assert "no `shop/q.playbook.yaml` at that revision" in said
    assert "as in `git:HEAD:shop/p.playbook.yaml`" in said
    for old in ("git:HEAD:shop/p.playbook.yaml", "git:HEAD:./p.playbook.yaml"):
        playbookc("diff", old, "q.playbook.yaml")
    playbookc("diff", "git:HEAD", ".")


def test_diff_takes_a_revision_on_either_side(shop, monkeypatch):
    edit(shop.playbook, "> 100", "> 200")
    commit()
    monkeypatch.setenv("GIT_DIR", ".git")  # as in a hook
    for pair, labels in [
        (("git:HEAD~1", shop.playbook), ("FRAUD", None)),
        ((shop.playbook, "git:HEAD~1"), (None, "FRAUD")),
        (("git:HEAD~1", "git:HEAD:shop/p.playbook.yaml"), ("FRAUD", None)),
    ]:
        [change] = as_json("diff", *pair, status=1)["changes"]
        assert (change["before"], change["after"]) == labels
    assert "say which playbook" in playbookc("diff", "git:HEAD~1", "git:HEAD", status=2).stderr


@pytest.mark.parametrize(
    ("revision", "said"),
    [
        ("git:", "should follow `git:`"),
        ("git:--output=x", "should follow `git:`"),
        ("git:absent", "has no revision `absent`"),
        ("git:^HEAD", "has no revision"),
        ("git:HEAD..HEAD", "has no revision"),
        ("git:HEAD:../../../x", "outside the repository"),
    ],
)
def test_a_bad_revision(shop, revision, said):
    assert said in playbookc(*shop.command, "--against", revision, status=2).stderr


def test_a_shallow_clone_no_repository_and_no_git(shop, tmp_path_factory, monkeypatch):
    commit()
    clone = tmp_path_factory.mktemp("clone")
    git("clone", "--depth", "1", shop.folder.parent.as_uri(), clone)
    command = ("diff", "git:HEAD~1", clone / "shop")
    assert "this clone is shallow" in playbookc(*command, status=2).stderr
    shutil.rmtree(clone / ".git")
    assert "not a git repository" in playbookc(*command, status=2, env={"LC_ALL": "C"}).stderr
    monkeypatch.setenv("PATH", "")
    assert "git is not installed" in playbookc(*command, status=2).stderr
