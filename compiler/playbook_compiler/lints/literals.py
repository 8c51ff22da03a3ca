"""Values that were read otherwise than they look: merged list items, pasted quotes, days."""

import re
import unicodedata
from collections.abc import Iterable

from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.diagnostics import Fix
from playbook_compiler.documents.tree import Line
from playbook_compiler.lints.uses import Finding, Literal, Use, describe_subject
from playbook_grammar import nodes
from playbook_runtime.errors import shorten

_INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"


def misread_text(use: Use, literal: Literal) -> Finding | None:
    """Find text with something in it that its author did not mean to be there."""
    text, is_whole = literal.text, use.node.op in ("==", "!=", "in")
    is_bare = literal.span is None and not literal.scalar.style and type(literal.scalar) is not Line
    mended: str | None = None
    if use.is_pattern or (use.column and text in use.column.values):
        return None
    own_list = use.scope.follow(use.site, use.node.right)[1]
    if is_bare and text in use.scope.definitions and own_list != nodes.Name(text):
        message = f"in a YAML list, `{text}` is just that word, and not the definition"
        help = "test each list by itself, joined by `or`; if the word is meant, put it in quotes"
    elif is_bare and "\n" in literal.place.text:
        message = f"these lines are read as one item, {shorten(text)}"
        help = "add the missing comma, or line up the `-` of each item"
    elif is_bare and (found := re.fullmatch(r"[“‘](.+)[”’]|(.+),", text)):
        mended, message = found[1] or found[2], f"all of {shorten(text)} is the item, signs and all"
        help = f"write {shorten(mended)}"
    elif use.node.op == "in" and len(use.literals) == 1 and re.fullmatch(r"\w+(, ?\w+){2,}", text):
        message, help = f"{shorten(text)} is one item", "give each item its own quotes"
    elif is_whole and _names_a_value(text, use.scope):
        message, help = f"in quotes, {shorten(text)} is just that text", "remove the quotes"
    elif is_whole and re.fullmatch(r"\w[^ ]* | [^ ]*\w", text):
        mended, message = text.strip(), f"{shorten(text)} has a space at one end"
        help = "remove it"
    elif (
        len(text) > 2 and (found := re.search(_INVISIBLE, text)) and found[0] in literal.place.text
    ):
        mended, name = re.sub(_INVISIBLE, "", text), unicodedata.name(found[0]).lower()
        message = f"this text holds an invisible character, a {name}"
        help = f"remove it; if it is meant, use `matches` with `\\x{{{ord(found[0]):x}}}`"
    else:
        return None
    return Finding("misread-value", message, help, literal.becomes(mended) if mended else None)


def check_numbers_and_days(found: Iterable[tuple[Site, nodes.Comparison]], scope: Scope) -> None:
    """Report `[1,000]`, `[400-499]`, and a time that is compared with a whole day."""
    for site, node in found:
        at, right = scope.follow(site, node.right)
        if isinstance(right, nodes.ListOf):
            for item in right.items:
                _check_item(at, item, scope)
        elif node.op in ("==", "!=", "<="):
            _check_day(site, node, right, scope)


def _check_item(site: Site, item: nodes.Node, scope: Scope) -> None:
    text, start = site.text(item), item.span.start
    if re.fullmatch("0[0-9]{2}", text) and re.search("[0-9],$", site.scalar.text[:start]):
        message = f"the comma makes `{text}` an item of its own"
        help = "write numbers without commas, like `1000`"
    elif re.fullmatch("[0-9]+-[0-9]+", text):
        message, help = f"`{text}` is a subtraction", "for a range, use `>=` and `<=`"
    else:
        return
    scope.report.add("misread-value", site.place(item.span), message, help)


def _check_day(site: Site, node: nodes.Comparison, right: nodes.Node, scope: Scope) -> None:
    is_day = isinstance(right, nodes.Literal) and re.fullmatch(r"\d{4}-\d\d-\d\d", str(right.value))
    is_now = node.op != "<=" and nodes.Name("now") in (right, getattr(right, "left", None))
    column = describe_subject(site, node.left, scope)[0] if is_day or is_now else None
    subject, text = site.text(node.left), site.text(node.right)
    if column and column.type == "datetime" and is_day:
        message = f"{shorten(text)} is the first moment of that day, and not all of it"
        meant = f"{subject} < {text} + 1d"
        if node.op != "<=":
            meant = f"({subject} >= {text} and {meant})"
        if node.op == "!=":
            meant = f"not {meant}"
        help = f"write {shorten(meant, 120)}, or give a time of day"
        fix = Fix(site.scalar.escape(meant)) if node.op != "!=" else None
        scope.report.add("misread-value", site.place(node.span), message, help, fix)
    elif column and column.type == "date" and is_now:
        message = f"`now` has a time of day, so {shorten(subject)} equals this only at midnight"
        help = f"compare with a range, like `{subject} > now - 1d`"
        scope.report.add("misread-value", site.place(node.span), message, help)


def _names_a_value(text: str, scope: Scope) -> bool:
    owner, _, name = text.partition(".")
    query = scope.queries.get(owner)
    return name in (scope.inputs if owner == "input" else query.columns if query else ())
