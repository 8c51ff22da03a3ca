"""Writes the fixture project into a folder, with changes."""

from functools import cache
from pathlib import Path

import yaml

from playbook_compiler import check_playbook, compile_playbook

FIXTURE = Path(__file__).parent / "conformance" / "fixture"
PLAYBOOK = "case.playbook.yaml"
_DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@cache
def fixture_files():
    """The text of each file of the fixture, by relative path."""
    paths = sorted(FIXTURE.rglob("*.*"))
    return {p.relative_to(FIXTURE).as_posix(): p.read_text(encoding="utf-8") for p in paths}


def merged(base, patch):
    if not (isinstance(base, dict) and isinstance(patch, dict)):
        return patch
    return base | {key: merged(base.get(key), value) for key, value in patch.items()}


def write_project(folder, patch=None, files=None, encoding="utf-8"):
    """Return the playbook's path. `files` holds text, bytes, or None to leave a file out."""
    files = fixture_files() | (files or {})
    if patch is not None:
        playbook = merged(yaml.load(files[PLAYBOOK], _LOADER), patch)
        files[PLAYBOOK] = yaml.dump(
            playbook, Dumper=_DUMPER, sort_keys=False, allow_unicode=True, width=9999
        )
    for name, content in files.items():
        path = folder / name
        if content is None:
            path.unlink(missing_ok=True)
        else:
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode(encoding))
    return folder / PLAYBOOK


def rules(*conditions, **patch):
    """A patch with a rule for each condition, called r0, r1 and so on."""
    hard_rules = [
        {"rule_id": f"r{index}", "condition": condition, "outcome": "REMOVE"}
        for index, condition in enumerate(conditions)
    ]
    return {"decision_logic": {"hard_rules": hard_rules}, **patch}


def compile_project(folder, patch=None, files=None):
    return compile_playbook(write_project(folder, patch, files))


def check_project(folder, patch=None, files=None):
    return check_playbook(write_project(folder, patch, files))


def errors(diagnostics):
    """The code of each error, in order."""
    return [each.code for each in diagnostics if each.severity == "error"]
