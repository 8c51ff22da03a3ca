"""The GitHub Actions workflow that every new project gets. Its text is in `workflow.yml`."""

import json
import re
from importlib.metadata import distribution
from pathlib import Path

WORKFLOW = ".github/workflows/playbooks.yml"


def workflow_text(data: str, dialect: str | None = None) -> bytes:
    """Return the workflow of a project whose cases are at `data`, a path from its top or a URL."""
    text = Path(__file__).with_name("workflow.yml").read_text(encoding="utf-8")
    # Only a plain relative path can be in the repository, and is sure to stay text in a workflow.
    path = data if re.fullmatch(r"[\w.][\w ()./-]*", data) else ""
    for key, value in {"PLAYBOOKC_GIT_URL": _origin(), "DATA": path}.items():
        text = text.replace(f'{key}: ""', f'{key}: "{value}"')
    if dialect in distribution("playbookc").metadata.get_all("Provides-Extra", []):
        text = text.replace("playbookc @", f"playbookc[{dialect}] @")
    return text.encode()


def _origin() -> str:
    """Return the git URL and commit that this copy was installed from, if CI could use them."""
    origin = json.loads(distribution("playbookc").read_text("direct_url.json") or "{}")
    url = f"{origin.get('url')}@{origin.get('vcs_info', {}).get('commit_id', '')}"
    # A user name may be a token, so such a URL is left for a person to fill in.
    return url if re.fullmatch(r"https://[\w.:/~-]+@\w+", url) else ""
