"""Shortens each history's `within` to what the playbook reads of it, and changes no meaning."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import timedelta
from typing import NamedTuple

from playbook_compiler.checker.checker import Checked
from playbook_compiler.documents import tree
from playbook_runtime.errors import PlaybookError
from playbook_runtime.expressions.describe import literal
from playbook_runtime.expressions.tree import Expr, walk
from playbook_runtime.expressions.windows import split_window
from playbook_runtime.plan import Query
from playbookc.project.document_edits import root_of, with_value


class Narrowing(NamedTuple):
    """The new text, each history's old and new `within`, and the histories that nothing reads."""

    text: str
    changes: dict[str, tuple[str, str]]
    unread: list[str]


def narrowed(root: tree.Node, checked: Checked, kept: Collection[str]) -> Narrowing:
    """Narrow all histories but those that are `kept`."""
    plan, changes, unread = checked.plan, {}, []
    # A model is shown every row, and an evidence type asks whether there is any.
    if plan.unmatched == "ask" or not all(
        rule.bypass_model for rule in plan.rules + plan.shadow_rules
    ):
        return Narrowing(root.source.text, {}, [])
    sources = {source.query for each in plan.evidence_types for source in each.sources}
    named = [each for each in checked.definitions.values() if isinstance(each, Expr)]
    nodes = list(walk(*checked.conditions.values(), *named, *plan.expressions(), *plan.reported()))
    for query in plan.queries:
        if query.history is None or query.id in sources or query.required:
            continue
        whole = timedelta(microseconds=query.history.within_us)
        needed = max(_reaches(query, nodes, whole), default=None)
        if needed is None:
            unread.append(query.id)
        elif timedelta() < needed < whole and query.id not in kept:
            # An alias can make one piece of text the `within` of several histories.
            with suppress(PlaybookError):
                text = with_value(root, ("history", query.id, "within"), literal(needed))
                root = root_of(root.source.path, text)
                changes[query.id] = literal(whole), literal(needed)
    return Narrowing(root.source.text, changes, unread)


def _reaches(query: Query, nodes: list[Expr], whole: timedelta) -> Iterator[timedelta]:
    """Yield how far back each use of a query looks."""
    for node in nodes:
        if node.op == "previous" and node.value == query.id:
            yield whole  # the row before may lie outside any window
        elif node.is_over_rows and node.value == query.id:
            window, _ = split_window(node.args[1] if node.is_aggregate else node.args[0])
            yield window.length if window and window.query == query.id else whole
