"""Editing documents in place, held to PyYAML's reading of the result."""

import copy
import json
import random
import re
from datetime import date
from itertools import count
from pathlib import Path

import pytest
import yaml

from playbook_runtime.errors import PlaybookError
from playbookc.project.document_edits import (
    root_of,
    with_item,
    with_item_moved,
    with_value,
    without,
)

TEXTS = [
    *["no", "007", "a: b", "#", "a #b", "", " x ", "two\nlines", "end\n", "\n", "1e3", "null", "~"],
    *["- x", "[a]", "a, b", "*x", "it's", '"q"', "\\d", "é😀\u200b", "\x85\u2028", "a\r\nb", "\t"],
    *["<<", "2027-01-01", "1:30", "plain", "one two three", "one 2 three\n", "word " * 30 + "end"],
]
VALUES = [*TEXTS, 1, -2.5, 1e-7, True, None, [], {}, ["no", 1], {"on": "a, b"}, [{"a": {"b": [1]}}]]


def load(text):
    return yaml.load(text, yaml.CSafeLoader)


def root(text, name="p.yaml"):
    return root_of(Path(name), text)


class Writer:
    """Writes a random document by hand, with a different comment wherever one can stand."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()

    def comment(self, before="  "):
        return f"{before}# c{next(self.numbers)}." if self.random.random() < 0.3 else ""

    def word(self):
        return self.random.choice(["w{}", "'w{} x'", '"w{}"', "{}", "one w{} three"]).format(
            next(self.numbers)
        )

    def flow(self, pad, depth):
        kind = self.random.choice(["word", "[]", "{}"] if depth else ["word"])
        if kind == "word":
            return self.word()
        keys = [f"k{n}: " if kind == "{}" else "" for n in range(self.random.randrange(4))]
        items = [key + self.flow(pad + "  ", depth - 1) for key in keys]
        if self.random.random() < 0.6 or not items:
            return kind[0] + ", ".join(items) + kind[1]
        commas = [*"," * (len(items) - 1), self.random.choice(["", ","])]
        lines = [f"\n{pad}  {x}{y}{self.comment()}" for x, y in zip(items, commas, strict=True)]
        return f"{kind[0]}{''.join(lines)}\n{pad} {kind[1]}"

    def value(self, pad, depth, after_dash):
        kind = self.random.choice(["flow", "flow", "text", "none", *["keys", "items"] * depth])
        if kind == "flow":
            return f" {self.flow(pad, min(depth, 2))}{self.comment()}\n"
        if kind == "none":
            return f"{self.comment()}\n"
        if kind == "text":
            header = self.random.choice(["|", ">", ">-", "|-"]) + self.comment()
            return f" {header}\n{pad}  one w{next(self.numbers)}\n{pad}  three\n"
        if after_dash and kind == "keys":
            return " " + self.block(pad + "  ", depth - 1, kind, bare=True).lstrip()
        steps = ["  ", "    ", *([""] if kind == "items" and not after_dash else [])]
        inner = self.block(pad + self.random.choice(steps), depth - 1, kind)
        return f"{self.comment()}\n{inner}"

    def block(self, pad, depth, kind, bare=False):
        text = ""
        for n in range(self.random.randint(1, 3)):
            if n or not bare:
                text += self.random.choice(["", "", "\n"])
                text += f"{above}\n" if (above := self.comment(pad)) else ""
            mark = f"k{n}:" if kind == "keys" else "-"
            text += pad + mark + self.value(pad, depth, kind == "items")
        return text


def places(data, path=()):
    yield path, data
    if isinstance(data, dict | list):
        for step in data if isinstance(data, dict) else range(len(data)):
            yield from places(data[step], (*path, step))


def some_edit(chance, text, name):
    """Return a random edit's kind, its place, the new text, and the data that it should hold."""
    data, value, node = load(text), chance.choice(VALUES), root(text, name)
    expected = copy.deepcopy(data)
    found = dict(places(expected))
    path = chance.choice(list(found))
    here, kinds = found[path], ["set", "remove"] if path else []
    kinds += ["key", "key"] if isinstance(here, dict | None) else []
    kinds += ["item", *["move"] * len(here)] if isinstance(here, list) else []
    kind = chance.choice(kinds)
    if kind == "set":
        found[path[:-1]][path[-1]], new = value, with_value(node, path, value)
    elif kind == "remove":
        del found[path[:-1]][path[-1]]
        new = without(node, path)
    elif kind == "key":
        if here is None:
            here = found[path[:-1]][path[-1]] = {}
        here["no"], new = {"b": value}, with_value(node, [*path, "no", "b"], value)
    elif kind == "item":
        here.append(value)
        new = with_item(node, path, value)
    else:
        old, to = chance.randrange(len(here)), chance.randrange(len(here))
        here.insert(to, here.pop(old))
        new = with_item_moved(node, path, old, to)
    return kind, path, new, expected


def own_lines(text, path):
    """Return the first and last line of what is at a path, by PyYAML's marks."""
    node = yaml.compose(text, yaml.CSafeLoader)
    first = node.start_mark
    dashes = [
        x.start_mark
        for x in yaml.scan(text, yaml.CSafeLoader)
        if isinstance(x, yaml.BlockEntryToken)
    ]
    for step in path:
        if isinstance(step, str):
            key, node = next(x for x in node.value if x[0].value == step)
            first = key.start_mark
        elif node.flow_style:
            node = node.value[step]
            first = node.start_mark
        else:
            start = node.start_mark
            first = [x for x in dashes if x.index >= start.index and x.column == start.column][step]
            node = node.value[step]
    while isinstance(node.value, list) and not node.flow_style:
        node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
    return first.line, node.end_mark.line


def test_any_edit_of_any_layout(seeds=range(400)):
    for number in seeds:
        writer = Writer(number)
        text, chance = writer.block("", 3, "keys"), writer.random
        end = chance.choice(["\n", "\r\n"])
        text = (text.rstrip("\n") if chance.random() < 0.3 else text).replace("\n", end)
        kind, path, new, expected = some_edit(chance, text, "p.yaml")
        said = f"{number}: {kind} at {path}\n{text}\n----\n{new}"
        assert repr(load(new)) == repr(expected), said
        assert "\n" not in new.replace(end, "") or end not in text, said
        (first, last), lines = own_lines(text, path), text.splitlines()
        is_after_dash = kind == "remove" and re.match(r" *- k", lines[first])
        if kind == "remove":  # the comments above it may be its own
            while first and re.fullmatch(r" *#.*", lines[first - 1]):
                first -= 1
        holds_more = isinstance(dict(places(load(text)))[path], dict | list)
        may_go = kind == "remove" or (kind == "set" and holds_more)
        outside = lines[:first] + lines[last + 1 :]
        comments = re.findall(r"# c\d+\.", "\n".join(outside) if may_go else text)
        assert all(new.count(each) == 1 for each in comments), said
        # A neighbour may lose a comma, a parent gain `[]`, and a last text its line break.
        left = iter(re.sub(r",| \[\]| \{\}|(?<=[|>])-", "", new).splitlines())
        kept = re.sub(r",| \[\]| \{\}|(?<=[|>])-", "", "\n".join(outside)).splitlines()
        if not is_after_dash:
            assert all(line in left for line in kept if line.strip()), said


def test_json_stays_json():
    for number in range(150):
        writer = Writer(number)
        data = yaml.safe_load(writer.block("", 2, "keys"))
        text = json.dumps(data, indent=writer.random.choice([None, 2]))
        _, _, new, expected = some_edit(writer.random, text, "p.json")
        assert repr(json.loads(new)) == repr(expected), text


RULES = """\
rules:
  # Spam
  - id: a  # first
    when: >  # long
      x > 1 and
      y > 2
    # status: off

  # About b
  - id: b
    when: 'it''s'
end: 1
"""
A, B = RULES[7:].removesuffix("end: 1\n").rstrip("\n").split("\n\n")


@pytest.mark.parametrize(
    ("path", "value", "old", "new"),
    [
        ([0, "when"], "x > 1 and y > 35\n", "y > 2", "y > 35"),
        ([0, "when"], "z", ">  # long\n      x > 1 and\n      y > 2", ">-  # long\n      z"),
        ([1, "when"], "it's 'x'", "'it''s'", "'it''s ''x'''"),
        ([0, "id"], "p\nq", "a  # first", "|-  # first\n      p\n      q"),
        ([1, "expires"], date(2030, 1, 2), "end:", "    expires: 2030-01-02\nend:"),
        (
            [1, "rollout"],
            {"percent": 5, "by": "no"},
            "end:",
            '    rollout: {percent: 5, by: "no"}\nend:',
        ),
    ],
)
def test_a_value_keeps_its_style(path, value, old, new):
    assert with_value(root(RULES), ["rules", *path], value) == RULES.replace(old, new)


def test_comments_go_with_their_item():
    assert with_item_moved(root(RULES), ["rules"], 0, 1) == f"rules:\n{B}\n\n{A}\nend: 1\n"
    assert without(root(RULES), ["rules", 0]) == f"rules:\n{B}\nend: 1\n"
    assert without(root(RULES), ["rules", 1]) == f"rules:\n{A}\nend: 1\n"
    assert without(root("# Both\n- a\n- b\n"), [0]) == "# Both\n- b\n"
    flow = "[\n  # A\n  a,  # one\n  b  # two\n]"
    assert with_item_moved(root(flow), [], 1, 0) == "[\n  b,  # two\n  # A\n  a  # one\n]"


SHARED = "a: &a\n  x: &n 1\n  y: &list\n  - 1\nb:\n  <<: *a\nc: *n\nd: *list\ne: &unused [1]\n"


@pytest.mark.parametrize(
    "edit",
    [
        lambda node: with_value(node, ["a", "x"], 2),
        lambda node: with_value(node, ["a", "z"], 2),
        lambda node: without(node, ["b", "x"]),
        lambda node: without(node, ["a"]),
        lambda node: without(node, ["d", 0]),
    ],
)
def test_what_is_shared_is_refused(edit):
    with pytest.raises(PlaybookError, match="alias"):
        edit(root(SHARED))


def test_one_use_of_what_is_shared_can_be_changed():
    assert with_value(root(SHARED), ["b", "x"], 2) == SHARED.replace("c:", "  x: 2\nc:")
    assert with_value(root(SHARED), ["c"], 2) == SHARED.replace("*n", "2")
    with pytest.raises(PlaybookError, match="alias"):
        with_item(root(SHARED), ["d"], 2)
    assert with_item(root(SHARED), ["e"], 2) == SHARED.replace("[1]", "[1, 2]")
    assert with_item(root("a: &a\n- 1\n"), ["a"], 2) == "a: &a\n- 1\n- 2\n"


def test_an_empty_or_broken_file():
    assert with_item(root("# none"), ["tests"], {"a": 1}) == "# none\ntests:\n  - a: 1"
    with pytest.raises(PlaybookError, match=r"mend line 2 of p\.yaml first"):
        root("a: 1\na: 2\n")


@pytest.mark.parametrize(
    "path", sorted(Path(__file__).parents[3].glob("playbooks/**/*.playbook.yaml"))
)
def test_an_edit_of_a_real_playbook_can_be_taken_back(path):
    text, rules = path.read_text(), ["decision_logic", "hard_rules"]
    last = len(load(text)["decision_logic"]["hard_rules"]) - 1
    moved = with_item_moved(root(text), rules, 0, last)
    assert with_item_moved(root(moved), rules, last, 0) == text
    longer = with_item(root(text), rules, {"rule_id": "new", "condition": "true"})
    assert without(root(longer), [*rules, last + 1]) == text
