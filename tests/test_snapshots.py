"""Every message, as an author sees it. Refresh with UPDATE_SNAPSHOTS=1, then read the diff.

A case in `snapshots/*.txt` is `=== title`, a snippet of the playbook, any other files after
`--- NAME`, and the rendered diagnostics after `--- gives`. Snippets are laid over the project in
`playbookc.explanations.base`. `--- NAME (missing)` leaves a file out, `(dangling)` makes it a
broken link, and `(whole)` takes a playbook as it stands.

What cannot be typed goes in guillemets: «U+00A0» is a character, «0xE9» a byte, and «text×3» the
text three times, with any `№` in it counting from 0, and `⁺` one ahead of that.
"""  # noqa: RUF002  (the sign is the syntax)

import ast
import os
import re
from contextlib import chdir
from pathlib import Path

import pytest
from click import unstyle

from playbook_compiler import check_playbook
from playbook_compiler.codes import SEVERITIES
from playbookc.explanations.base import PLAYBOOK, project_with
from playbookc.reports.terminal.diagnostics import render_diagnostic

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
SNAPSHOTS = sorted((ROOT / "tests" / "snapshots").glob("*.txt"))
GIVES = "--- gives\n"
# The functions that take a message, and its position among their arguments.
REPORTERS = {
    "add": 2, "unknown": 2, "error": 2, "fault": 2, "ParseError": 0, "DocumentError": 0,
    "StatementError": 2, "TemplateError": 0, "UnreadableError": 1, "_not_read_only": 1,
}  # fmt: skip


def expand(match):
    if character := re.fullmatch(r"U\+(\w+)", match[1]):
        return chr(int(character[1], 16))
    if byte := re.fullmatch(r"0x(\w\w)", match[1]):
        return chr(0xDC00 + int(byte[1], 16))
    text, _, times = match[1].rpartition("×")
    if "№" not in text:
        return text * int(times)
    return "".join(text.replace("№", str(n)).replace("⁺", str(n + 1)) for n in range(int(times)))


def render_case(source, folder):
    playbook, *rest = re.split(r"(?m)^--- (\S+)(?: \((\w+)\))?\n", source)
    parts = [(PLAYBOOK, None, playbook), *zip(rest[::3], rest[1::3], rest[2::3], strict=True)]
    files = project_with({name: None if mark else text for name, mark, text in parts})
    files |= {name: text for name, mark, text in parts if mark == "whole"}
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        expanded = re.sub(r"«([^»]+)»", expand, text)
        (folder / name).write_bytes(expanded.encode(errors="surrogateescape"))
    for name in [name for name, mark, _ in parts if mark == "dangling"]:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).symlink_to("../nowhere")
    checked = [name for name in files if ".playbook." in name][-1]
    with chdir(folder):
        diagnostics = check_playbook(checked)
    return "\n".join(unstyle(render_diagnostic(each)) for each in diagnostics)


@pytest.mark.parametrize("path", SNAPSHOTS, ids=lambda path: path.stem)
def test_snapshots(path, tmp_path):
    saved, cases, silent = path.read_text(encoding="utf-8"), [], []
    for index, case in enumerate(re.split(r"(?m)^=== ", saved)[1:]):
        title, _, source = case.partition(GIVES)[0].partition("\n")
        rendered = render_case(source, tmp_path / str(index))
        cases.append(f"=== {title}\n{source}{GIVES}{rendered}")
        silent += [] if rendered else [title]
    if os.environ.get("UPDATE_SNAPSHOTS") == "1":
        path.write_text("\n".join(cases), encoding="utf-8")
    else:
        assert "\n".join(cases) == saved, "refresh them with UPDATE_SNAPSHOTS=1"
    assert not silent


def all_snapshots():
    return "".join(path.read_text(encoding="utf-8") for path in SNAPSHOTS)


def test_every_code_has_a_snapshot():
    codes = SEVERITIES.keys() - {"database-drift", "missing-index"}  # of `check --db` alone
    assert set(re.findall(r"(?m)^\w+\[([\w-]+)\]: ", all_snapshots())) == codes


def messages_in(node):
    """The expressions that a piece of the compiler uses as messages."""
    if isinstance(node, ast.Call):
        position = REPORTERS.get(ast.unparse(node.func).rpartition(".")[2])
        return [] if position is None else node.args[position : position + 1]
    if isinstance(node, ast.Assign):
        target, value = node.targets[0], node.value
        paired = isinstance(target, ast.Tuple) and isinstance(value, ast.Tuple)
        pairs = zip(target.elts, value.elts, strict=False) if paired else [(target, value)]
        return [each for name, each in pairs if getattr(name, "id", None) == "message"]
    return []


def patterns_of(message):
    if isinstance(message, ast.IfExp):
        return patterns_of(message.body) + patterns_of(message.orelse)
    if isinstance(message, ast.Constant) and isinstance(message.value, str):
        return [re.escape(message.value)]
    if isinstance(message, ast.JoinedStr):
        return ["".join((patterns_of(part) or [".*"])[0] for part in message.values)]
    return []


def test_every_message_in_the_source_has_a_snapshot():
    shown = "\n".join(re.findall(r"(?m)^\w+\[[\w-]+\]: .*", all_snapshots()))
    missing = [
        f"{path.name}:{message.lineno}: {ast.unparse(message)}"
        for package in ("grammar/playbook_grammar", "compiler/playbook_compiler")
        for path in (ROOT / package).rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8")))
        for message in messages_in(node)
        for pattern in patterns_of(message)
        if not re.search(pattern, shown)
    ]
    assert not missing, "add a case to tests/snapshots for:\n" + "\n".join(missing)
