"""A fault inside a condition is underlined exactly, however the file spells the condition."""

import json
import random

import pytest
import yaml

from playbook_compiler import check_playbook
from projects import PLAYBOOK, check_project, fixture_files, merged, rules, write_project

BASE = fixture_files()[PLAYBOOK]
TESTS = [
    "logins.failed > 3", "logins.country == '日本🙂'", 'logins.ip != "a  b"', "account.verified",
    r"account.email matches '\d+\.x'", r"account.home == 'it\'s'", "account.home == 'é\u00a0x'",
]  # fmt: skip
INDENT = "\n" + " " * 10
STYLES = {
    "plain": lambda parts: " ".join(parts),
    "plain-folded": lambda parts: INDENT.join(parts),
    "single": lambda parts: "'" + INDENT.join(p.replace("'", "''") for p in parts) + "'",
    "double": lambda parts: json.dumps(" ".join(parts), ensure_ascii=False),
    "double-escapes": lambda parts: yaml.dump("\t\n".join(parts), default_style='"', width=999),
    "double-continued": lambda parts: (
        '"' + f" \\{INDENT}".join(json.dumps(p, ensure_ascii=False)[1:-1] for p in parts) + '"'
    ),
    "literal": lambda parts: "|" + INDENT + INDENT.join(parts),
    "folded": lambda parts: ">- # it's a 'note'" + INDENT + f"\n{INDENT}".join(parts),
    "anchored": lambda parts: "&shared " + " ".join(parts),
    "anchored-block": lambda parts: "&shared # why" + INDENT + ">" + INDENT + INDENT.join(parts),
}


def parts_with_a_slip(seed):
    chance = random.Random(seed)
    tests = [*chance.sample(TESTS, 4), "logins.faild > 1"]
    chance.shuffle(tests)
    return [f"{test} or" for test in tests[:-1]] + tests[-1:]


def assert_underlined(diagnostics, text):
    [found] = diagnostics
    before = text[: text.index("faild")].split("\n")
    line, column = len(before), len(before[-1]) + 1
    assert found.code == "unknown-column"
    assert (found.line, found.column) == (line, column)
    assert (found.end_line, found.end_column) == (line, column + 5)


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@pytest.mark.parametrize("style", STYLES)
def test_yaml(style, ending, tmp_path):
    for seed in range(4):
        text = BASE.replace("logins.failed >= 10", STYLES[style](parts_with_a_slip(seed)))
        text = f"# 🙂 é\n{text}".replace("\n", ending)
        assert_underlined(check_project(tmp_path, files={PLAYBOOK: text}), text)


@pytest.mark.parametrize("indent", [None, "\t"])
@pytest.mark.parametrize("escaped", [True, False])
def test_json(escaped, indent, tmp_path):
    for seed in range(4):
        playbook = merged(yaml.safe_load(BASE), rules("\n".join(parts_with_a_slip(seed))))
        text = json.dumps(playbook, ensure_ascii=escaped, indent=indent)
        write_project(tmp_path, files={"case.playbook.json": text})
        assert_underlined(check_playbook(tmp_path / "case.playbook.json"), text)
