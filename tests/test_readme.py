"""Types what the README shows, in a folder that has a clone's examples."""

import re
import shutil

import pytest

from commands import ROOT
from following import Reader, blocks


@pytest.mark.slow
def test_the_readme_shows_what_happens(tmp_path, monkeypatch):
    for name in ("velocity", "history"):
        shutil.copytree(ROOT / "examples" / name, tmp_path / "examples" / name)
    monkeypatch.chdir(tmp_path)
    (_, _, make), (_, shipped, playbook), *consoles = blocks("README.md")
    targets = re.findall(r"(?m)^([\w-]+):", (ROOT / "Makefile").read_text())
    assert {line.removeprefix("make ") for line in make.splitlines()} <= set(targets)
    assert playbook == (ROOT / shipped["file"]).read_text()
    with Reader() as reader:
        for block in consoles:
            reader.follow(*block)
    assert reader.address


def test_the_readme_lists_every_page():
    listed = re.findall(
        r"\(docs/([\w-]+\.md)\)", (ROOT / "README.md").read_text().split("## Docs")[1]
    )
    assert sorted(listed) == sorted(page.name for page in ROOT.glob("docs/*.md"))
