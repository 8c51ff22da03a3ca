"""Histories and lists of an event that are valid, but may hold other rows than was meant."""

import re
from collections.abc import Iterable

from playbook_compiler.checker.scope import Scope, Site
from playbook_compiler.lints.counts import MIRRORED, counted_query
from playbook_grammar import nodes

_LEARNT_LATER = re.compile(
    r"(?i)report|known|confirm|dispute|charge_?d?_?back|refund|review|resolv|label|flag|ingest"
)


def check_late_rows(scope: Scope) -> None:
    """Note a counted history whose rows seem to become known after their time."""
    parts = [(site, node) for site in scope.sites for node in nodes.descendants(site.tree)]
    read = {(x.owner, x.name.lower()) for _, x in parts if isinstance(x, nodes.Field)}
    counted = (counted_query(site, x, scope) for site, x in parts if isinstance(x, nodes.Call))
    for query in {each.id: each for each in counted if each}.values():
        history = query.history
        if history is None or history.known_at or query.origin == "decisions":
            continue
        for name, column in query.columns.items():
            is_a_time = column.type in ("date", "datetime") and column.name != history.time
            if is_a_time and _LEARNT_LATER.search(name) and (query.id, name) not in read:
                message = (
                    f"`{query.id}` has `{column.name}` but no `known_at`, so a backtest counts "
                    f"each row from its `{history.time}`"
                )
                help = f"if a row is not there until then, add `-- known_at: {column.name}`"
                scope.report.add("doubtful-history", query.place, message, help)
                break


def check_missing_lists(found: Iterable[tuple[Site, nodes.Comparison]], scope: Scope) -> None:
    """Report a test that holds for an empty list, but not for one that an event leaves out."""
    for site, test in found:
        sides = (test.left, test.right, test.op), (test.right, test.left, MIRRORED.get(test.op))
        for subject, other, op in sides:
            at, call = scope.follow(site, subject)
            if not (isinstance(call, nodes.Call) and call.function == "length" and call.arguments):
                continue
            given = scope.follow(at, call.arguments[0])[1]
            if not (isinstance(given, nodes.Field) and given.owner == "input"):
                continue
            field = scope.inputs.get(given.name)
            if not field or field.required or field.default is not None:
                continue
            number = getattr(scope.follow(site, other)[1], "value", None)
            is_about_empty = (op, number) in (("==", 0), ("<=", 0), ("<", 1))
            is_handled = re.search(rf"input\.{given.name}\s+(?i:is|[=!]=)\s", site.scalar.text)
            if field.type.endswith("[]") and is_about_empty and not is_handled:
                message = f"this is false if `{given.name}` is missing, as it is then null"
                help = "for a missing list to count as empty, give the input `default: []`"
                scope.report.add("misread-logic", site.place(test.span), message, help)
