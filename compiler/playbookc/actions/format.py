"""Rewrites a playbook's expressions in the standard style, and touches nothing else.

Each token is replaced where it stands, and a gap that holds a line break is kept. So comments,
key order, quoting, folding and line ends all survive without being understood.
"""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from playbook_compiler import CompileError
from playbook_compiler.checker.imports import parse_shared
from playbook_compiler.checker.notices import is_in_a_notice
from playbook_compiler.checker.scope import Site
from playbook_compiler.diagnostics import Report
from playbook_compiler.documents import tree
from playbook_compiler.pipeline import analyse
from playbook_compiler.project import is_shared
from playbook_compiler.source import Files
from playbook_grammar import nodes, print_expression
from playbook_runtime.errors import PlaybookError
from playbookc.project.editing import Edit, apply_edits

_TOKEN = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|[\w.]+|[=!<>]=|&&|\|\||\S""", re.S)
_UNPARSED = {"unreadable-file", "yaml-syntax", "duplicate-key", "syntax", "limit-exceeded"}
_Parsed = tuple[tree.Node, list[Site]]  # a file, and the expressions that are its own


def format_playbook(path: Path, text: str) -> str:
    """Return the formatted text. Raises CompileError if any of it does not parse."""
    before = _parse(path, text)
    sites = {site.scalar: site for site in before[1]}
    formatted = apply_edits(text, [_rewrite(site) for site in sites.values()])
    if formatted != text:
        try:
            unchanged = _meaning(_parse(path, formatted)) == _meaning(before)
        except CompileError:
            unchanged = False
        if not unchanged:
            raise PlaybookError(
                f"{path}: formatting would change its meaning, so it is left as it is"
            )
    return formatted


def _parse(path: Path, text: str) -> _Parsed:
    if is_shared(path):
        report = Report()
        root, sites = parse_shared(path, Files({path: text}), report)
    else:
        analysis = analyse(path, unsaved={path: text}, proofs="none")
        report, root = analysis.report, analysis.document.root if analysis.document else None
        placed = analysis.checked.sites if analysis.checked else {}
        # A notice is a user's own words, and stays exactly as it was typed.
        in_notices = {site for at, site in placed.items() if is_in_a_notice(at)}
        sites = [x for x in analysis.scope.sites if x not in in_notices] if analysis.scope else []
    own = [each for each in report.sorted() if each.path == str(path)]
    faults = [d for d in own if d.code in _UNPARSED or root is None]
    if faults or root is None:
        raise CompileError(faults)
    return root, [site for site in sites if site.scalar.source is root.source]


def _rewrite(site: Site) -> Edit:
    scalar, raw = site.scalar, site.scalar.source.text
    mixed = [each.span for each in _mixed(site.tree)]
    opens, closes = Counter(span.start for span in mixed), Counter(span.end for span in mixed)
    old = list(_TOKEN.finditer(scalar.text))
    printed = print_expression(_with_brackets(site.tree))
    new = iter(_TOKEN.finditer(printed))
    start = at = scalar.place_of(*old[0].span()).start
    pieces, printed_to = [], 0
    for token, following in zip(old, [*old[1:], None], strict=True):
        place = scalar.place_of(*token.span())
        gap, at = raw[at : place.start], place.end
        broken = "\n" in gap or "\r" in gap
        if token[0] == "," and following and following[0] == "]":
            pieces.append(gap * broken)
            continue
        before, after = opens[token.start()], closes[token.end()]
        group = [next(new) for _ in range(before + 1 + after)]
        word = _as_typed(group[before][0], scalar)
        if word == token[0] or re.search(r"[\r\n]", place.text):
            word = place.text
        else:
            word = scalar.escape(word)
        space = printed[printed_to : group[0].start()]
        if broken:
            # A line break after a backslash stands for nothing, so it cannot part two words.
            space = gap if scalar.text[token.start() - 1].isspace() else space + gap
        pieces += [space, "(" * before, word, ")" * after]
        printed_to = group[-1].end()
    return Edit(start, at, "".join(pieces))


def _as_typed(token: str, scalar: tree.Scalar) -> str:
    """Inside YAML's single quotes, text goes in double ones, which need no doubling."""
    if scalar.style == "'" and token[0] == "'" and not re.search("['\"]", token[1:-1]):
        return f'"{token[1:-1]}"'
    return token


def _mixed(node: nodes.Node) -> Iterator[nodes.Node]:
    """Yield each `and` that stands in an `or` with no brackets."""
    for each in nodes.descendants(node):
        if isinstance(each, nodes.Logic):
            yield from (part for part in each.operands if isinstance(part, nodes.Logic))


def _with_brackets(node: Any) -> Any:
    if isinstance(node, tuple):
        return tuple([_with_brackets(each) for each in node])
    if not isinstance(node, nodes.Node) or not nodes.children(node):
        return node
    if isinstance(node, nodes.Logic):
        parts = [
            nodes.Group(p) if isinstance(p, nodes.Logic) else p
            for p in _with_brackets(node.operands)
        ]
        return nodes.Logic(node.op, tuple(parts))
    inner = {each.name: getattr(node, each.name) for each in fields(node) if each.compare}
    return replace(node, **{name: _with_brackets(value) for name, value in inner.items()})


def _meaning(parsed: _Parsed) -> Any:
    """Return the document's data, with each expression as its fully bracketed syntax tree."""
    root, sites = parsed
    trees = {site.scalar: _with_brackets(site.tree) for site in sites}
    uses = Counter(site.scalar for site in sites)

    def data(node: tree.Node) -> Any:
        if isinstance(node, tree.Mapping):
            return [(key, data(value)) for key, value in node.values.items()]
        if isinstance(node, tree.Sequence):
            return [data(item) for item in node.items]
        assert isinstance(node, tree.Scalar)
        # An alias may also use an expression's text as something else, which must not change.
        uses[node] -= 1
        return print_expression(trees[node]) if uses[node] >= 0 else node.data()

    return data(root)
