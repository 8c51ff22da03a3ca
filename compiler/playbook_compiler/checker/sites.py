"""Parses the expressions of a playbook, and tells prose from conditions."""

import re
from functools import lru_cache

from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_compiler.documents.tree import Node, Scalar
from playbook_grammar import ParseError, parse_expression

_FIELD = r"(?<![\w.])(?![0-9]+\.[0-9])(\w+)\.\w+"
_FIELD_AND_OPERATOR = re.compile(
    _FIELD + r"\)*\s*(?:[=<>≠≥≤]|!=|[-+*/]\s*[0-9]|(?:not\s+)?(?:in\s*(?:[\[(]|\w+\.\w)"
    r"|(?:contains|starts_with|ends_with|matches)\b)|is\s+(?:not\s+)?null\b)",
    re.IGNORECASE,
)


# An editor checks a playbook again at each keystroke, when all but one expression is unchanged.
parse_cached = lru_cache(maxsize=2048)(parse_expression)


def parse_site(
    node: Node, scope: Scope, may_be_prose: bool = False, span: tuple[int, int] | None = None
) -> Site | None:
    """Parse a scalar, or a span of it. None means that a diagnostic says why it cannot be."""
    if not isinstance(node, Scalar):
        return None
    # Spaces keep each position as it is in the scalar.
    text = node.text if span is None else node.text[slice(*span)].rjust(span[1])
    try:
        site = Site(node, parse_cached(text))
    except ParseError as error:
        if may_be_prose and error.code == "syntax" and _is_prose(node.text, scope):
            message = "this is prose, so it only advises the model"
            help = "to have it enforced, write a condition, like `logins.failed >= 10`"
            scope.report.add(
                "prose-condition", node.place_of(0, len(node.text.rstrip())), message, help
            )
        else:
            _report(node, error, scope)
        return None
    return site


def _is_prose(text: str, scope: Scope) -> bool:
    owners = {owner.lower() for owner in re.findall(_FIELD, text)}
    names_a_column = owners & {*scope.queries, "input"}
    counts = {name.lower() for name in re.findall(r"(?i)\bcount\(\s*(\w+)", text)}
    return not (names_a_column or counts & scope.queries.keys() or _FIELD_AND_OPERATOR.search(text))


def _report(scalar: Scalar, error: ParseError, scope: Scope) -> None:
    message, help, fix = error.message, error.help, None
    if error.replacement is not None:
        fix = Fix(scalar.escape(error.replacement), error.certain)
    cut_short = re.compile(r"[ \t]+#").match(scalar.source.text, scalar.end)
    if cut_short and not scalar.style and error.span.end >= len(scalar.text):
        message += ", because YAML reads ` #` as the start of a comment"
        help = "if the `#` belongs to the condition, put the whole condition in double quotes"
    place = scalar.place_of(*error.span) if scalar.text.strip() else scalar.place
    scope.report.add(error.code, place, message, help, fix)
