"""Finds and parses the `{{ expression }}` parts of notices."""

import re
from collections.abc import Iterator, Mapping

from playbook_compiler.checker.scope import ERROR, Scope, Site
from playbook_compiler.checker.sites import parse_site
from playbook_compiler.documents.tree import Scalar
from playbook_compiler.documents.validation import BROKEN, KeyPath, Validated
from playbook_compiler.playbook import Playbook
from playbook_runtime import plan
from playbook_runtime.expressions.tree import Expr

# A text inside may hold `}}`, as the pattern `'a{2}}'` does.
_PART = re.compile(r"""\{\{((?:'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+"|(?!\}\}).)*+)(\}\})?""", re.S)
_FILTER = re.compile(r"""\s*([^|'"]*[^|'"\s])\s*\|\s*(\w+)(?:\((.*)\))?\s*""")
_ONE_BRACE = re.compile(r"\$?\{\s*((?:\w+\()?(\w+)[.)]\w*\)?)\s*\}")


def is_in_a_notice(path: KeyPath) -> bool:
    """Say whether an expression is a notice's value, and so need not be a condition."""
    return path[-2:-1] == ("notice",)


def value_spans(notice: str) -> list[tuple[int, int]]:
    """Return where each value stands between its brackets. The last may be left open."""
    return [part.span(1) for part in _PART.finditer(notice)]


def parse_notices(document: Validated[Playbook], scope: Scope) -> dict[KeyPath, Site]:
    """Return each value of each notice, by the notice's path and the value's position in it."""
    sites: dict[KeyPath, Site] = {}
    for path, _ in _notices(document.value):
        if not isinstance(node := document.root.at(*path), Scalar):
            continue
        for index, part in enumerate(_PART.finditer(node.text)):
            if not part[2] or not part[1].strip():
                message = (
                    "there is nothing in this `{{ }}`" if part[2] else "this `{{` is never closed"
                )
                help = "write it like `{{ input.id }}`; for the brackets themselves, `{{ '{{' }}`"
                scope.report.add(
                    "syntax", node.place_of(part.start(), part.start(1)), message, help
                )
            elif piped := _FILTER.fullmatch(part[1]):
                value, function, more = piped.groups()
                call = f"{function}({', '.join(filter(None, [value, more]))})"
                place = node.place_of(*part.span(1))
                help = f"call a function, like `{call}`"
                scope.report.add("syntax", place, "a notice has no filters after `|`", help)
            elif site := parse_site(node, scope, span=part.span(1)):
                sites[*path, index] = site
        outside = _PART.sub(lambda part: " " * len(part[0]), node.text)
        if statement := re.search(r"\{%.*?%\}", outside):
            message = "a notice has only values, so this would be shown as it is"
            help = "to choose between words, write `{{ if(CONDITION, 'this', 'that') }}`"
            scope.report.add("misread-value", node.place_of(*statement.span()), message, help)
        for found in _ONE_BRACE.finditer(outside):
            if found[2] == "input" or found[2] in scope.queries:
                message = "this is not filled in, and would be shown as it is"
                help = f"write `{{{{ {found[1]} }}}}`"
                scope.report.add("misread-value", node.place_of(*found.span()), message, help)
    return sites


def assemble_notices(playbook: Playbook, values: Mapping[KeyPath, Expr]) -> tuple[plan.Notice, ...]:
    """Return the notices that have values, and that a result can carry."""
    rules, notices = playbook.decision_logic.hard_rules, {}
    for path, text in _notices(playbook):
        is_live = path[0] == "labels" or rules[int(path[2])].stage == "live"
        if is_live and len(fragments := _PART.split(text)[::3]) > 1:
            found = [values.get((*path, index), ERROR) for index in range(len(fragments) - 1)]
            notices[text] = plan.Notice(text, tuple(fragments), tuple(found))
    return tuple(notices.values())


def _notices(playbook: Playbook) -> Iterator[tuple[KeyPath, str]]:
    owners: list[tuple[KeyPath, str | None]] = [
        (("labels", index), label.notice) for index, label in enumerate(playbook.labels)
    ]
    for index, rule in enumerate(playbook.decision_logic.hard_rules):
        owners.append((("decision_logic", "hard_rules", index), rule.notice))
    return (((*path, "notice"), text) for path, text in owners if text and text != BROKEN)
