"""Opens a playbook as it was in git, with the SQL, imports, schema and settings of that time."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from playbook_compiler import CompileError
from playbook_compiler.project import SETTINGS_FILE, Project, is_playbook
from playbook_compiler.source import MAX_FILE_BYTES
from playbook_runtime import Bundle
from playbook_runtime.adapters.files.names import format_of
from playbook_runtime.errors import PlaybookError, shorten
from playbookc.project.workspace import load_playbook

# A colon in braces is part of the revision, as in `main@{2026-06-01 12:00}`.
_SPELLING = re.compile(r"git:((?:[^:{]|\{[^}]*\}|\{)*+)(?::(.*))?", re.DOTALL)
_LINK, _SUBMODULE = "120000", "160000"


class _Entry(NamedTuple):
    mode: str
    id: str
    size: int


def is_revision(version: Path) -> bool:
    """Say whether an argument is `git:REVISION` or `git:REVISION:PATH`, and not a file."""
    return str(version).startswith("git:") and not os.path.lexists(version)


def load_version(version: Path, other: Path, warn: Callable[[str], None]) -> Bundle:
    """Open a playbook, or a revision. One with no path of its own takes that of `other`."""
    if not is_revision(version):
        return load_playbook(version, warn)
    try:
        return _load_revision(version, other)
    except PlaybookError as error:
        raise PlaybookError(f"{version}: {error}") from None


def last_commit(path: Path) -> str | None:
    """Return the short name of the last commit, if git keeps this file in it."""
    try:
        _git(path.parent, "cat-file", "-e", f"HEAD:./{path.name}")
        return _git(path.parent, "rev-parse", "--short", "HEAD").decode().strip()
    except PlaybookError:
        return None


def why_no_commit(path: Path) -> str:
    """Say in plain words why `last_commit` found none."""
    if shutil.which("git") is None:
        return "git is not installed, so no older version can be read"
    try:
        _git(path.parent, "rev-parse", "--git-dir")
    except PlaybookError as error:
        if any(os.path.lexists(each / ".git") for each in path.absolute().parents):
            return f"git would not read this folder ({error})"
        return "this folder keeps no older versions in git"
    return "it has not been committed to git yet"


def committed_text(path: Path, commit: str) -> str:
    """Return a file's text as a commit has it."""
    found = _git(path.parent, "cat-file", "blob", f"{commit}:./{path.name}")
    return found.decode("utf-8-sig", "replace")


def combined(base: str, one: str, other: str) -> str | None:
    """Return a text with both changes to `base`, or None if they touch or git cannot be run."""
    try:
        with tempfile.TemporaryDirectory(prefix="playbook-") as folder:
            for name, text in {"one": one, "base": base, "other": other}.items():
                Path(folder, name).write_bytes(text.encode(errors="surrogateescape"))
            return _git(Path(folder), "merge-file", "-p", "one", "base", "other").decode()
    except (PlaybookError, OSError, UnicodeError):
        return None


def _split(version: Path) -> tuple[str, str | None]:
    match = _SPELLING.fullmatch(version.as_posix())
    return (match[1], match[2]) if match and is_revision(version) else ("", None)


def _load_revision(version: Path, other: Path) -> Bundle:
    revision, named = _split(version)
    if not revision or revision.startswith("-"):
        raise PlaybookError("a branch, a tag or a commit should follow `git:`, as in `git:main`")
    named = named or _split(other)[1]
    if not named and is_revision(other):
        raise PlaybookError("say which playbook, as in `git:REVISION:PATH`")
    here = Path() if is_revision(other) else other if other.is_dir() else other.parent
    top = Path(os.fsdecode(_git(here, "rev-parse", "--show-toplevel").rstrip(b"\n")))
    if named:  # as in git, from the top unless it starts with `./` or `../`
        today = Path(os.path.abspath(named if re.match(r"\.\.?/", named) else top / named))
    else:
        today = other.resolve() if other.is_dir() else here.resolve() / other.name
    if not today.is_relative_to(top):
        raise PlaybookError(f"{shorten(str(today))} is outside the repository")
    path, tree = PurePosixPath(today.relative_to(top)), _tree(top, _commit(top, revision))
    if not any(each.is_relative_to(path) or each in path.parents for each in tree):
        found = [each for each in tree if is_playbook(Path(each))]
        found.sort(key=lambda each: (each.name != path.name, each.parent != path.parent))
        advice = (
            f"; if it had another name, give that, as in `git:{revision}:{found[0]}`"
            if found
            else ""
        )
        raise PlaybookError(f"there is no `{path}` at that revision{advice}")
    with tempfile.TemporaryDirectory(prefix="playbook-") as folder:
        copy = Path(folder).resolve()
        _write_out(top, _needed(tree, path), copy)
        _keep_private_settings(top, today, copy)
        try:
            return load_playbook(copy / path, lambda _: None)  # nobody can mend the past
        except CompileError as error:
            first = next(each for each in error.diagnostics if each.severity == "error")
            place = f"{first.place.source.path}:{first.place.line}"
            problem = (
                f"the playbook of that revision does not compile: {place}: {first.message}. "
                "Give a bundle that was built from it instead, like `OLD.bundle.json`, or commit "
                "that mend alone and name that commit. To see what an upgrade of playbookc "
                "changes, run `playbookc audit replay`"
            )
        except PlaybookError as error:
            problem = str(error)
        raise PlaybookError(problem.replace(f"{copy}{os.sep}", "").replace(str(copy), "."))


def _git(folder: Path, *arguments: str, given: bytes = b"") -> bytes:
    # In a hook these are set, and relative to a folder that need not be this one.
    hidden = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE")
    environment = {name: value for name, value in os.environ.items() if name not in hidden}
    command = ["git", "-C", str(folder), *arguments]
    try:
        done = subprocess.run(command, input=given, capture_output=True, env=environment)
    except FileNotFoundError:
        raise PlaybookError("git is not installed; install it, or give a file") from None
    if done.returncode:
        said = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise PlaybookError(f"git says: {said.removeprefix('fatal: ')}")
    return done.stdout


def _commit(top: Path, revision: str) -> str:
    try:
        found = _git(top, "rev-parse", "--verify", f"{revision}^{{commit}}").decode().strip()
    except PlaybookError:
        found = ""
    if found.isalnum():  # `^main` verifies, but is no commit
        return found
    advice = ""
    if _git(top, "rev-parse", "--is-shallow-repository").strip() == b"true":
        advice = "; this clone is shallow, so fetch more of it, as with `fetch-depth: 0`"
    raise PlaybookError(f"the repository has no revision {shorten(revision)}{advice}")


def _tree(top: Path, commit: str) -> dict[PurePosixPath, _Entry]:
    tree = {}
    for line in _git(top, "ls-tree", "-r", "-l", "-z", commit).split(b"\0")[:-1]:
        facts, _, name = os.fsdecode(line).partition("\t")
        mode, _, id, size = facts.split()
        if not (size.isdigit() or mode == _SUBMODULE):
            raise PlaybookError(f"git cannot read {shorten(name)} at that revision")
        if (path := PurePosixPath(name)).is_absolute() or ".." in path.parts:
            raise PlaybookError(f"that revision has the unsafe path {shorten(name)}")
        tree[path] = _Entry(mode, id, 0 if mode == _SUBMODULE else int(size))
    return tree


def _needed(tree: dict[PurePosixPath, _Entry], path: PurePosixPath) -> dict[PurePosixPath, _Entry]:
    """Leave out data, and whatever is outside the playbook's project unless a link may reach it."""
    folders = (path, *path.parents)
    root = next((each for each in folders if each / SETTINGS_FILE in tree), PurePosixPath())
    inside = {name: entry for name, entry in tree.items() if name.is_relative_to(root)}
    for name, entry in inside.items():
        holds_queries = any(name.is_relative_to(each / "catalog") for each in folders)
        if entry.mode == _SUBMODULE and (holds_queries or name in folders):
            raise PlaybookError(f"`{name}` is a submodule; check out the old version, and give it")
    has_links = any(entry.mode == _LINK for entry in inside.values())
    return {
        name: entry
        for name, entry in (tree if has_links else inside).items()
        if entry.mode != _SUBMODULE
        and format_of(name) not in ("csv", "parquet", "xlsx")
        # The compiler reads nothing larger, but must meet a schema that is, to say so.
        and (entry.size <= MAX_FILE_BYTES or name == path or name.suffix.lower() == ".sql")
    }


def _write_out(top: Path, files: dict[PurePosixPath, _Entry], copy: Path) -> None:
    (copy / ".git").mkdir()  # where the compiler stops looking upwards
    wanted = "".join(f"{entry.id}\n" for entry in files.values())
    contents, start, links = _git(top, "cat-file", "--batch", given=wanted.encode()), 0, {}
    for name, entry in files.items():
        start = contents.index(b"\n", start) + 1
        content, start = contents[start : start + entry.size], start + entry.size + 1
        (copy / name).parent.mkdir(parents=True, exist_ok=True)
        if entry.mode == _LINK:
            links[name] = os.fsdecode(content)
        else:
            (copy / name).write_bytes(content)
    for name, target in links.items():  # last, so that nothing is written through one
        (copy / name).symlink_to(target)
    for name in links:
        # Git does not know what such a link led to then, and today's files must not stand in.
        if not Path(os.path.realpath(copy / name)).is_relative_to(copy):
            if "catalog" in name.parts or name.suffix.lower() in (".sql", ".toml"):
                raise PlaybookError(f"`{name}` is a link out of the repository")
            (copy / name).unlink()


def _keep_private_settings(top: Path, today: Path, copy: Path) -> None:
    """Settings that are kept out of git, as for a password, hold for every revision."""
    settings = Project.near(today).settings
    if settings and settings.is_relative_to(top):
        name = settings.relative_to(top)
        is_tracked = _git(top, "--literal-pathspecs", "ls-files", "--", str(name))
        folder = Path(os.path.realpath((copy / name).parent))
        is_free = folder.is_relative_to(copy) and not os.path.lexists(copy / name)
        if not is_tracked and is_free and folder.is_dir():
            shutil.copyfile(settings, copy / name)
