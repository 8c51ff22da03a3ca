"""Adds rules to a playbook's text, and leaves every other character as it is."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import count
from typing import Any

from playbook_compiler.checker.resolve import RULES
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.documents.reader import read_document
from playbook_compiler.source import Source
from playbook_runtime.errors import PlaybookError
from playbookc.project.editing import Edit, apply_edits

NewRule = dict[str, str]

_PLAIN = re.compile(r"(?!(?i:null|true|false)$)[^\W\d](?:(?!: | #).)*(?<![\s:])")


def with_rules(root: tree.Node, rules: Sequence[NewRule]) -> str:
    """Return the text with these rules after the last, or raise PlaybookError."""
    source, logic = root.source, root.at(RULES[0])
    assert isinstance(logic, tree.Mapping)
    # Text in braces or brackets stays JSON, which is also YAML.
    is_flow = "{" in (_opening(root), _opening(logic)) or _opening(logic.at(RULES[1])) == "["
    edit = _in_flow(logic, rules) if is_flow else _in_block(logic, rules)
    text = apply_edits(source.text, [edit])
    changed = read_document(Source(source.path, text), Report())
    expected: dict[str, Any] = root.data()
    expected[RULES[0]][RULES[1]] = [*(expected[RULES[0]].get(RULES[1]) or ()), *rules]
    if changed is None or changed.data() != expected:
        raise PlaybookError(
            f"{source.path}: cannot add a rule without changing something else; write "
            "`hard_rules` as a plain list, with no alias or merge key, and no `|` or `>` text last"
        )
    return text


def unused_ids(stem: str, taken: Collection[str]) -> Iterator[str]:
    """Yield `stem_1`, `stem_2` and so on, but for those that are taken."""
    return (name for number in count(1) if (name := f"{stem}_{number}") not in taken)


def as_yaml(rules: Sequence[NewRule], indent: str = "") -> list[str]:
    """Return the lines of some rules, as items of a list."""
    return [
        f"{indent}{'  ' if position else '- '}{key}: {_scalar(value)}"
        for rule in rules
        for position, (key, value) in enumerate(rule.items())
    ]


def _scalar(text: str) -> str:
    return text if text.isprintable() and _PLAIN.fullmatch(text) else _quoted(text)


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=not text.isprintable())


def _opening(node: tree.Node) -> str:
    found = re.compile(r"(?:&\S+\s+)?(.?)").match(node.source.text, node.start)
    return found[1] if found and not isinstance(node, tree.Scalar) else ""


def _in_flow(logic: tree.Mapping, rules: Sequence[NewRule]) -> Edit:
    pairs = (", ".join(f'"{key}": {_quoted(value)}' for key, value in x.items()) for x in rules)
    items, old = [f"{{{each}}}" for each in pairs], logic.child(RULES[1])
    source = logic.source
    if isinstance(old, tree.Sequence) and old.items:
        last = old.items[-1]
        before = source.line(last.place.line)[: source.position(last.start)[1] - 1]
        gap = _line_end(source) + before if before.isspace() else " "
        return Edit(last.end, last.end, "".join(f",{gap}{item}" for item in items))
    if old is None:
        at = next(iter(logic.keys.values())).start
        return Edit(at, at, f'"{RULES[1]}": [{", ".join(items)}], ')
    if isinstance(old, tree.Sequence) and _opening(logic) != "{":
        return _in_block(logic, rules)
    gap = " " if old.start == old.end else ""
    return Edit(old.start, old.end, f"{gap}[{', '.join(items)}]")


def _in_block(logic: tree.Mapping, rules: Sequence[NewRule]) -> Edit:
    source, old = logic.source, logic.child(RULES[1])
    key = logic.keys.get(RULES[1]) or max(logic.keys.values(), key=lambda each: each.start)
    margin = source.position(key.start)[1] - 1
    # The key's block ends with the last line that is further in, or that is an item of its list.
    end, indent = key.start, None
    for line in re.compile(r"( *)([^\r\n]*)").finditer(source.text, key.start):
        is_item = line[2].startswith("-") and line[2][1:2] in " \t"
        if line.start() == key.start or (line[2].strip() and len(line[1]) + is_item > margin):
            end, indent = line.end(), line[1] if is_item and indent is None else indent
        elif line[2].strip()[:1] not in "#":
            break
    lines = [f"{' ' * margin}{RULES[1]}:"] if old is None else []
    lines += as_yaml(rules, " " * (margin + 2) if indent is None or old is None else indent)
    added = "".join(_line_end(source) + line for line in lines)
    if old is not None and not (isinstance(old, tree.Sequence) and old.items):  # `[]` or `null`
        start = len(source.text[: old.start].rstrip(" "))
        return Edit(start, max(old.end, end), source.text[old.end : end] + added)
    return Edit(end, end, added)


def _line_end(source: Source) -> str:
    found = re.search(r"\r\n?|\n", source.text)
    return found[0] if found else "\n"
