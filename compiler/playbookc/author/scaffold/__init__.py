"""The project that `playbookc init` writes. Its files are in `project/`."""

import json
import os
import re
from importlib.metadata import distribution
from pathlib import Path

from playbook_runtime.errors import PlaybookError

NEXT_COMMANDS = (
    "playbookc check",
    "playbookc test --coverage",
    "playbookc run reported_account.playbook.yaml --cases cases.csv",
)
_TEMPLATE = Path(__file__).parent / "project"
# Packaging tools tend to drop hidden folders, so this file gets its place only when written.
_MOVED = {"workflow.yml": ".github/workflows/playbooks.yml"}


def write_project(folder: Path) -> list[Path]:
    """Write the project and return its files. If any is in the way, nothing is written."""
    sources = {
        _MOVED.get(path.name, path.relative_to(_TEMPLATE).as_posix()): path
        for path in _TEMPLATE.rglob("*")
        if path.is_file()
    }
    if os.path.lexists(folder / "README.md"):
        del sources["README.md"]  # most repositories have their own
    files = {name: path.read_bytes() for name, path in sources.items()}
    workflow, line = _MOVED["workflow.yml"], 'PLAYBOOKC_GIT_URL: "{}"'.format
    files[workflow] = files[workflow].replace(line("").encode(), line(_origin()).encode())
    return write_files(folder, files)


def _origin() -> str:
    """Return the git URL and commit that this copy was installed from, if CI could use them."""
    origin = json.loads(distribution("playbookc").read_text("direct_url.json") or "{}")
    url = f"{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id', '')}"
    # A user name may be a token, so such a URL is left for a person to fill in.
    return url if re.fullmatch(r"https://[\w.:/~-]+@\w+", url) else ""


def write_files(folder: Path, files: dict[str, bytes]) -> list[Path]:
    """Write new files and return their paths. If any is in the way, nothing is written."""
    targets = {folder / name: files[name] for name in sorted(files)}
    for target in targets:
        blocked = [p for p in target.parents if os.path.lexists(p) and not os.path.isdir(p)]
        if blocked or os.path.lexists(target):
            obstacle = blocked[0] if blocked else target
            raise PlaybookError(f"{obstacle} already exists, so nothing was written")
    for target, content in targets.items():
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(target, "xb") as file:
            file.write(content)
    return list(targets)
