"""Follows the tutorial block by block, in an empty folder."""

import pytest

from commands import playbookc
from following import Reader, assert_shown, blocks


@pytest.mark.slow
def test_the_tutorial_shows_what_happens(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Reader() as reader:
        for block in blocks("docs/tutorial.md"):
            reader.follow(*block)
    assert "author=eve" in playbookc("audit", "list", "--audit", "audit.db").stdout
    playbookc("check", "--strict")
    playbookc("fmt", "--check")


@pytest.mark.parametrize("shown", ["a 2\n...\n", "a ...\n", "...\na 1\n", ""])
def test_other_output_than_a_page_shows_is_noticed(shown):
    with pytest.raises(AssertionError):
        assert_shown("a 1\nb 2\n", shown)


def test_the_example_in_the_reference_passes(tmp_path):
    playbookc("init", tmp_path)
    _, options, body = next(blocks("docs/testing.md"))
    (tmp_path / options["file"]).write_text(body)
    assert playbookc("test", tmp_path).stdout == "2 tests: 2 passed, 0 failed\n"
